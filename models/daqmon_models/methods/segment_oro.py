"""The second paper: statistics of time segments, then an OCSVM, a random forest and each fault's own OCSVM."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import Field

from daqmon_models.arrays import RATE_HZ, RECORD_SAMPLES, Floats
from daqmon_models.diagnosis import Layer
from daqmon_models.features.observation import Observation, envelope_db, onset_ms
from daqmon_models.features.segment_statistics import feature_name, feature_row, pooled_scale
from daqmon_models.gates.boundaries import FAULT_REJECTION_RATE
from daqmon_models.gates.machines import Forest, OneClassSvm
from daqmon_models.gates.profile import Comparison
from daqmon_models.gates.selection import select_features
from daqmon_models.methods import Decision, Faults, Method, gate_layer
from daqmon_models.settings import HEALTHY, Settings

_SEGMENT_SAMPLES = (64, RECORD_SAMPLES // 2)


def segment_length(healthy: Sequence[Observation], settings: Settings) -> int:
    """Ts runs from the command to the onset; Tp, to the largest sample."""
    if settings.segment_by == "tp":
        lengths = [float(np.abs(seen.vibration).argmax()) for seen in healthy]
    else:
        lengths = [onset_ms(envelope_db(seen.vibration)) * RATE_HZ / 1e3 for seen in healthy]
    return int(np.clip(np.median(lengths), *_SEGMENT_SAMPLES))


class Classifier(Method):
    segment_samples: int = Field(ge=_SEGMENT_SAMPLES[0], le=_SEGMENT_SAMPLES[1])
    selected: dict[str, int]  # each feature's name, and its place among all of them
    healthy: OneClassSvm
    forest: Forest | None
    gates: dict[str, OneClassSvm]

    @classmethod
    def fit(cls, healthy: Sequence[Observation], faults: Faults, settings: Settings) -> Self:
        length = segment_length(healthy, settings)
        classes = {
            name: np.array([feature_row(seen.waveform, length) for seen in members])
            for name, members in {HEALTHY: healthy, **faults}.items()
        }
        chosen = select_features(classes) if faults else list(range(classes[HEALTHY].shape[1]))

        def gate(name: str, rate: float) -> OneClassSvm:
            return OneClassSvm.fit(classes[name][:, chosen], rate, pooled_scale(classes[name])[chosen])

        return cls(
            segment_samples=length,
            selected={feature_name(index, RECORD_SAMPLES // length): index for index in chosen},
            healthy=gate(HEALTHY, settings.false_alarm_rate),
            forest=Forest.fit({name: classes[name][:, chosen] for name in faults}) if faults else None,
            gates={name: gate(name, FAULT_REJECTION_RATE) for name in faults},
        )

    def features(self, waveform: Floats) -> Floats:
        return feature_row(waveform, self.segment_samples)[list(self.selected.values())]

    def decide(self, seen: Observation, with_reference: Comparison) -> Decision:
        row = self.features(seen.waveform)
        distance = self.healthy.distance(row)
        if distance <= 1 or self.forest is None:
            return Decision(distance)
        name = self.forest.name(row)
        confirmed = gate_layer(f"known as {name}? (its OCSVM)", self.gates[name].distance(row))
        layers = (Layer(question="which fault? (random forest)", answer=name), confirmed)
        return Decision(distance, name if confirmed.answer == "yes" else None, layers)
