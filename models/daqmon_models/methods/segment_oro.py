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
from daqmon_models.signal.screening import frame_rms

_SEGMENT_SAMPLES = (64, RECORD_SAMPLES // 2)
_FLOOR_SHARE = 0.02  # of the usual peak
_NOISE = np.random.RandomState(0).standard_normal(RECORD_SAMPLES)  # NumPy keeps this generator's stream for good


def _levelled(seen: Observation, floor_g: float | None) -> Floats:
    """The statistics of a silent segment are those of the day's noise, so every record is given the same amount."""
    if floor_g is None:
        return seen.waveform
    return np.asarray(seen.vibration + _NOISE * np.sqrt(max(floor_g**2 - seen.background.steady.sum(), 0)))


def segment_length(healthy: Sequence[Observation], settings: Settings) -> int:
    """Ts runs from the command to the onset; Tp, to the largest sample."""
    if settings.segment_by == "tp":
        lengths = [float(np.abs(seen.vibration).argmax()) for seen in healthy]
    else:
        lengths = [onset_ms(envelope_db(seen.vibration)) * RATE_HZ / 1e3 for seen in healthy]
    return int(np.clip(np.median(lengths), *_SEGMENT_SAMPLES))


class Classifier(Method):
    healthy_gate = "OCSVM, on the segments' statistics"

    segment_samples: int = Field(ge=_SEGMENT_SAMPLES[0], le=_SEGMENT_SAMPLES[1])
    floor_g: float | None  # the noise that every record is topped up to; None leaves the samples as they were taken
    selected: dict[str, int]  # each feature's name, and its place among all of them
    healthy: OneClassSvm
    forest: Forest | None
    gates: dict[str, OneClassSvm]

    @classmethod
    def fit(cls, healthy: Sequence[Observation], faults: Faults, settings: Settings) -> Self:
        length = segment_length(healthy, settings)
        floor_g = _FLOOR_SHARE * float(np.median([frame_rms(seen.vibration).max() for seen in healthy]))
        classes = {
            name: np.array([feature_row(_levelled(seen, floor_g), length) for seen in members])
            for name, members in {HEALTHY: healthy, **faults}.items()
        }
        chosen = select_features(classes) if faults else list(range(classes[HEALTHY].shape[1]))

        def gate(name: str, rate: float) -> OneClassSvm:
            return OneClassSvm.fit(classes[name][:, chosen], rate, pooled_scale(classes[name])[chosen])

        return cls(
            segment_samples=length,
            floor_g=floor_g,
            selected={feature_name(index, RECORD_SAMPLES // length): index for index in chosen},
            healthy=gate(HEALTHY, settings.false_alarm_rate),
            forest=Forest.fit({name: classes[name][:, chosen] for name in faults}) if faults else None,
            gates={name: gate(name, FAULT_REJECTION_RATE) for name in faults},
        )

    def features(self, seen: Observation) -> Floats:
        return feature_row(_levelled(seen, self.floor_g), self.segment_samples)[list(self.selected.values())]

    def decide(self, seen: Observation, with_reference: Comparison) -> Decision:
        row = self.features(seen)
        distance = self.healthy.distance(row)
        if distance <= 1 or self.forest is None:
            return Decision(distance)
        name = self.forest.name(row)
        confirmed = gate_layer(f"known as {name}? (its OCSVM)", self.gates[name].distance(row))
        layers = (Layer(question="which fault? (random forest)", answer=name), confirmed)
        return Decision(distance, name if confirmed.answer == "yes" else None, layers)
