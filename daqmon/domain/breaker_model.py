"""A breaker's model: a sensor model, called a part, for each sensor and each kind of operation that is learned."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from daqmon.domain.capture import Channel, Kind, is_field_source, setup_difference
from daqmon_models.settings import Settings

if TYPE_CHECKING:
    from daqmon_models.classifier.known_faults import FaultExample
    from daqmon_models.sensor_model import SensorModel

Parts = tuple["SensorModel | None", ...]  # one for each sensor, or none at all
LEARNED_KINDS = (Kind.OPENING, Kind.CLOSING)


@dataclass(frozen=True)
class Example:
    """A labelled fault, as it passes from one model to a later one or to a sister's."""

    departure: "FaultExample"
    kind: Kind
    simulated: bool


@dataclass(frozen=True, kw_only=True)
class BreakerModel:
    """The sensor models of one breaker, and the set-up of the sensors that they were trained on."""

    sensors: tuple[Channel, ...]
    openings: Parts = ()
    closings: Parts = ()
    rest_noise_g: tuple[float | None, ...]
    simulated: bool

    def part(self, sensor_index: int, kind: Kind = Kind.OPENING) -> "SensorModel | None":
        """The model for this sensor and kind of operation; None if that has not been learned."""
        parts = self.parts(kind)
        return parts[sensor_index] if parts else None

    def judges(self, kind: Kind) -> bool:
        return any(self.parts(kind))

    def parts(self, kind: Kind) -> Parts:
        """Each sensor's part for this kind of operation; empty if none has one."""
        return {Kind.OPENING: self.openings, Kind.CLOSE_OPEN: self.openings, Kind.CLOSING: self.closings}.get(kind, ())

    @property
    def main_kind(self) -> Kind:
        """The kind of operation that a file is taken to be when it does not say."""
        return Kind.OPENING if self.judges(Kind.OPENING) else Kind.CLOSING

    @property
    def settings(self) -> Settings:
        return next(part for part in (*self.openings, *self.closings) if part).settings

    @property
    def window_ms(self) -> float:
        """The length of the records that it judges, from the command on."""
        return self.settings.window_ms

    @property
    def outdated(self) -> bool:
        """Whether it was converted from an earlier release's file, so that training it again would improve it."""
        return any(part.converted for part in (*self.openings, *self.closings) if part)

    @property
    def summary(self) -> str:
        learned = []
        for kind in filter(self.judges, LEARNED_KINDS):
            counts: dict[str, int] = {}
            for part in filter(None, self.parts(kind)):
                counts |= {label: max(count, counts.get(label, 0)) for label, count in part.records.items()}
            listed = ", ".join(f"{count} {label}" for label, count in counts.items())
            learned.append(f"closings: {listed}" if kind is Kind.CLOSING else listed)
        own = {label for part in (*self.openings, *self.closings) if part for label in part.records}
        if inherited := sorted({example.departure.fault for example in self.examples} - own):
            learned.append(f"inherited: {', '.join(inherited)}")
        return f"{self.settings.method} from {'; '.join(learned)}"

    @property
    def examples(self) -> tuple[Example, ...]:
        """Every labelled fault that it knows. Poles share theirs, so each is given once."""
        found = {
            (kind, example.origin, example.signature.tobytes()): Example(example, kind, self.simulated)
            for kind in LEARNED_KINDS
            for part in filter(None, self.parts(kind))
            for example in part.examples
        }
        return tuple(found.values())

    def with_part(self, sensor_index: int, kind: Kind, part: "SensorModel") -> "BreakerModel":
        """A copy in which this part replaces that of the sensor and kind."""
        parts = tuple(part if index == sensor_index else one for index, one in enumerate(self.parts(kind)))
        return replace(self, closings=parts) if kind is Kind.CLOSING else replace(self, openings=parts)

    def without_sensors(self, indices: Collection[int]) -> "BreakerModel | None":
        """A copy with no part for those sensors; None if no other sensor has one."""

        def kept(parts: Parts) -> Parts:
            return tuple(None if index in indices else part for index, part in enumerate(parts))

        openings, closings = kept(self.openings), kept(self.closings)
        if not any((*openings, *closings)):
            return None
        return replace(self, openings=openings, closings=closings)

    @property
    def sensors_learning(self) -> list[int]:
        """The sensors that have begun a new baseline, while the model goes on judging the others."""
        return [index for index, part in enumerate(self.parts(self.main_kind)) if part is None]

    def changed_sensors(self, sensors: tuple[Channel, ...]) -> list[int]:
        """The sensors whose set-up is not the one that the model learned; all of them if their number differs."""
        if len(sensors) != len(self.sensors):
            return list(range(len(self.sensors)))
        return [index for index, now in enumerate(sensors) if setup_difference((self.sensors[index],), (now,))]

    def for_sensors(self, sensors: tuple[Channel, ...], source: str) -> "BreakerModel | None":
        """The model without any sensor whose set-up has changed, so that the other poles are still judged."""
        if not self.refusal(sensors, source):
            return self
        rest = self.without_sensors(self.changed_sensors(sensors))
        return None if rest is None or rest.refusal(sensors, source) else rest

    def refusal(self, sensors: tuple[Channel, ...], source: str) -> str | None:
        """Why this model must not judge captures from these sensors and this source; None if it may."""
        if self.simulated and is_field_source(source):
            return "the model was trained on simulated data"
        known = self.sensors
        if len(known) == len(sensors):
            # A sensor with no part has been replaced, and may be set up in any way.
            learned = [any(self.part(i, kind) for kind in LEARNED_KINDS) for i in range(len(known))]
            known = tuple(was if kept else now for was, now, kept in zip(known, sensors, learned, strict=True))
        difference = setup_difference(known, sensors)
        were, are = [one.identity for one in known], [one.identity for one in sensors]
        if difference and were != are and Counter(were) == Counter(are):
            difference = f"it knows these sensors in the order {', '.join(one.name for one in known)}"
        return difference and f"the model is for another sensor set-up: {difference}"
