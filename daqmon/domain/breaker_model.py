"""A breaker's model: a part for each sensor and each kind of operation that has been learned."""

from typing import Self

from pydantic import model_validator

from daqmon.domain.capture import FIELD_SOURCE, Kind
from daqmon.domain.channel import Channel, setup_difference
from daqmon_models.arrays import Stored
from daqmon_models.diagnosis import Diagnosis, unassessed
from daqmon_models.features.recipe import Recipe
from daqmon_models.judging.sensor_model import SensorModel
from daqmon_models.settings import Settings
from daqmon_models.waveform import Waveform

Parts = tuple[SensorModel | None, ...]  # one for each sensor, or none at all


class BreakerModel(Stored):
    sensors: tuple[Channel, ...]
    openings: Parts = ()
    closings: Parts = ()
    rest_noise_g: tuple[float | None, ...]
    simulated: bool

    @model_validator(mode="after")
    def _has_a_place_for_each_sensor(self) -> Self:
        if any(len(each) != len(self.sensors) for each in (self.openings, self.closings, self.rest_noise_g) if each):
            raise ValueError("its sensors and parts differ in number")
        if not self.channels:
            raise ValueError("it has learned nothing")
        return self

    def part(self, sensor_index: int, kind: Kind = Kind.OPENING) -> SensorModel | None:
        """What judges this sensor's view of such an operation, if that has been learned."""
        parts = self._parts(kind)
        return parts[sensor_index] if parts else None

    def judges(self, kind: Kind) -> bool:
        return any(self._parts(kind))

    def _parts(self, kind: Kind) -> Parts:
        return {Kind.OPENING: self.openings, Kind.CLOSE_OPEN: self.openings, Kind.CLOSING: self.closings}.get(kind, ())

    @property
    def main_kind(self) -> Kind:
        """What a file is taken for when it does not say."""
        return Kind.OPENING if self.judges(Kind.OPENING) else Kind.CLOSING

    @property
    def channels(self) -> tuple[SensorModel, ...]:
        """The parts that there are of the main kind. Use `part` to find a given sensor's."""
        return tuple(part for part in self._parts(self.main_kind) if part)

    @property
    def settings(self) -> Settings:
        return self.channels[0].settings

    @property
    def outdated(self) -> bool:
        """Whether an earlier release fitted it, so that retraining would improve it."""
        return any(part.reference.recipe != Recipe() for part in (*self.openings, *self.closings) if part)

    @property
    def summary(self) -> str:
        counts = ", ".join(f"{count} {label}" for label, count in self.channels[0].records.items())
        return f"{self.settings.method} from {counts}"

    def diagnose(self, sensor_index: int, waveform: Waveform, kind: Kind, timed: bool = True) -> Diagnosis:
        """`timed` says that the waveform starts at the command, rather than at its own onset."""
        part = self.part(sensor_index, kind)
        if part is None:
            return unassessed(f"this sensor has no baseline of {'closings' if kind is Kind.CLOSING else 'openings'}")
        if kind is Kind.CLOSE_OPEN or not timed:
            return unassessed("it is not judged against plain commanded operations")
        return part.diagnose(waveform)

    def refusal(self, sensors: tuple[Channel, ...], source: str) -> str | None:
        """Why this model must not judge such captures."""
        if self.simulated and source == FIELD_SOURCE:
            return "the model was trained on simulated data"
        difference = setup_difference(self.sensors, sensors)
        return difference and f"the model is for another sensor set-up: {difference}"
