"""The classifiers. Each module here is one method: it is named after it and defines `Classifier`."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import ClassVar, Self

from daqmon_models.arrays import Stored
from daqmon_models.diagnosis import Layer
from daqmon_models.features.observation import Observation
from daqmon_models.gates.profile import Comparison
from daqmon_models.settings import Settings, TrainingError, method_names

Faults = Mapping[str, Sequence[Observation]]


@dataclass(frozen=True)
class Decision:
    distance: float  # from the healthy records; 1 or less is normal
    fault: str | None = None
    layers: tuple[Layer, ...] = ()  # those after "healthy?"


class Method(Stored, ABC):
    """Decides whether a record is healthy, and if not, which known fault it is."""

    healthy_gate: ClassVar[str | None] = None  # its name, where the reference's gates are not what decides
    names_by_example: ClassVar[bool] = False  # whether one like example is enough for a name, or only for a resemblance

    @classmethod
    @abstractmethod
    def fit(cls, healthy: Sequence[Observation], faults: Faults, settings: Settings) -> Self:
        """`faults` may be empty."""

    def narrowed(self, faults: Collection[str]) -> Self:
        """One that need consider no other faults, where that saves it work."""
        return self

    @abstractmethod
    def decide(self, seen: Observation, with_reference: Comparison) -> Decision: ...


def gate_layer(question: str, distance: float) -> Layer:
    return Layer(question=question, answer="yes" if distance <= 1 else "no", distance=distance)


def method(name: str) -> type[Method]:
    if name not in method_names():
        raise TrainingError(f"unknown method {name!r}; choose from {', '.join(method_names())}")
    found: type[Method] = import_module(f"{__name__}.{name.replace('-', '_')}").Classifier
    return found
