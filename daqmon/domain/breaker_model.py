"""A breaker's model, one part for each sensor."""

from typing import Self

from pydantic import Field, model_validator

from daqmon.domain.capture import FIELD_SOURCE
from daqmon.domain.channel import Channel, setup_difference
from daqmon_models.arrays import Stored
from daqmon_models.judging.sensor_model import SensorModel
from daqmon_models.settings import Settings


class BreakerModel(Stored):
    sensors: tuple[Channel, ...]
    channels: tuple[SensorModel, ...] = Field(min_length=1)
    rest_noise_g: tuple[float | None, ...]
    simulated: bool

    @model_validator(mode="after")
    def _has_a_part_for_each_sensor(self) -> Self:
        if not len(self.sensors) == len(self.channels) == len(self.rest_noise_g):
            raise ValueError("its sensors and channels differ in number")
        return self

    @property
    def settings(self) -> Settings:
        return self.channels[0].settings

    @property
    def summary(self) -> str:
        counts = ", ".join(f"{count} {label}" for label, count in self.channels[0].records.items())
        return f"{self.settings.method} from {counts}"

    def refusal(self, sensors: tuple[Channel, ...], source: str) -> str | None:
        """Why this model must not judge such captures."""
        if self.simulated and source == FIELD_SOURCE:
            return "the model was trained on simulated data"
        difference = setup_difference(self.sensors, sensors)
        return difference and f"the model is for another sensor set-up: {difference}"
