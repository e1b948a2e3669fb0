"""The first paper: VMD, LSVD, then OCSVM 1 (healthy?), OCSVM 2 (known?) and an SVM (which?)."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from daqmon_models.arrays import Floats
from daqmon_models.diagnosis import Layer
from daqmon_models.features.observation import Observation
from daqmon_models.features.singular_values import lsvd
from daqmon_models.gates.boundaries import FAULT_REJECTION_RATE
from daqmon_models.gates.machines import Classes, OneClassSvm, Svm, stacked
from daqmon_models.gates.profile import Comparison
from daqmon_models.methods import Decision, Faults, Method, gate_layer
from daqmon_models.settings import Settings


def common_scale(rows: Floats) -> Floats:
    """One scale for all singular values, as they share a unit: a quiet block then counts for little."""
    return np.full(rows.shape[1], max(float(np.sqrt(rows.var(axis=0).mean())), 1e-12))


class Classifier(Method):
    healthy_gate = "OCSVM 1, on the LSVD features"

    healthy: OneClassSvm
    known: OneClassSvm | None
    which: Svm | None

    @classmethod
    def fit(cls, healthy: Sequence[Observation], faults: Faults, settings: Settings) -> Self:
        def rows(members: Sequence[Observation]) -> Floats:
            return np.array([lsvd(seen.decomposition.modes) for seen in members])

        return cls.from_features(rows(healthy), {name: rows(members) for name, members in faults.items()}, settings)

    @classmethod
    def from_features(cls, healthy: Floats, faults: Classes, settings: Settings) -> Self:
        first = OneClassSvm.fit(healthy, settings.false_alarm_rate, common_scale(healthy))
        if not faults:
            return cls(healthy=first, known=None, which=None)
        rows, _ = stacked(faults)
        scale = common_scale(np.concatenate([members - members.mean(axis=0) for members in faults.values()]))
        known = OneClassSvm.fit(rows, FAULT_REJECTION_RATE, scale)
        return cls(healthy=first, known=known, which=Svm.fit(faults, common_scale(rows)))

    def decide(self, seen: Observation, with_reference: Comparison) -> Decision:
        return self.decide_features(lsvd(seen.decomposition.modes))

    def decide_features(self, row: Floats) -> Decision:
        distance = self.healthy.distance(row)
        if distance <= 1 or self.known is None or self.which is None:
            return Decision(distance)
        known = gate_layer("a known fault? (OCSVM 2)", self.known.distance(row))
        if known.answer == "no":
            return Decision(distance, None, (known,))
        name = self.which.name(row)
        return Decision(distance, name, (known, Layer(question="which fault? (SVM)", answer=name)))
