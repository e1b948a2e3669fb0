"""The default: the reference's gates say healthy or not, then a fault's own gates or an example names it."""

from collections.abc import Collection, Sequence
from typing import Self

from daqmon_models.diagnosis import Layer
from daqmon_models.features.observation import Observation
from daqmon_models.gates.profile import Comparison, Profile
from daqmon_models.methods import Decision, Faults, Method, gate_layer
from daqmon_models.settings import Settings

# How often a true example falls outside its fault's gates. It can be rare, since another fault lies far outside.
_REJECTION_RATE = 0.001


class Classifier(Method):
    names_by_example = True

    faults: dict[str, Profile]

    @classmethod
    def fit(cls, healthy: Sequence[Observation], faults: Faults, settings: Settings) -> Self:
        return cls(faults={name: Profile.fit(members, settings, _REJECTION_RATE) for name, members in faults.items()})

    def narrowed(self, faults: Collection[str]) -> Self:
        return self.model_copy(update={"faults": {name: one for name, one in self.faults.items() if name in faults}})

    def decide(self, seen: Observation, with_reference: Comparison) -> Decision:
        # No fault has a say in this layer, so labelling one can never turn a faulty record normal.
        if with_reference.distance <= 1:
            return Decision(with_reference.distance)
        distances = {name: profile.compare(seen).distance for name, profile in self.faults.items()}
        layers = tuple(gate_layer(f"known as {name}?", distance) for name, distance in distances.items())
        inside = [name for name, distance in distances.items() if distance <= 1]
        if not inside:
            return Decision(with_reference.distance, None, layers)
        nearest = min(inside, key=distances.__getitem__)
        return Decision(with_reference.distance, nearest, (*layers, Layer(question="which fault?", answer=nearest)))
