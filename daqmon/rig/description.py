"""A device, and the sensors that it reads."""

from collections.abc import Callable
from dataclasses import dataclass

from daqmon.config import Config
from daqmon.domain.capture import FIELD_SOURCE
from daqmon.domain.channel import Channel
from daqmon_drivers.device import Device
from daqmon_drivers.settings import Sensor


@dataclass(frozen=True)
class Rig:
    """A device with its sensors' set-up."""

    device: Device
    sensors: tuple[Channel, ...]
    simulated: bool
    own_temperature_c: Callable[[], float | None] = lambda: None  # a simulated breaker knows what it was set to
    stepping_device: str | None = None  # the description of one whose sensors show a bias step at every opening

    @property
    def in_field(self) -> bool:
        return self.device.source == FIELD_SOURCE


def sensor_setups(config: Config) -> tuple[Channel, ...]:
    """Each sensor's channel, with an `identity` of every setting that would change its readings."""

    def identity(sensor: Sensor) -> str:
        serial = f", serial {sensor.serial}" if sensor.serial else ""
        wiring = f"{config.device.kind} input {sensor.input}, {config.trigger.mode} trigger"
        if config.trigger.amperes_per_volt:  # it dates the command differently, and scales the coil's readings
            wiring += f", {config.trigger.amperes_per_volt:g} A/V probe"
        return f"{wiring}, {sensor.sensitivity_mv_per_g:g} mV/g{serial}"

    return tuple(
        Channel(
            name=sensor.name,
            identity=identity(sensor),
            range_g=sensor.limit_g,
            position=sensor.position,
            mounting=sensor.mounting,
        )
        for sensor in config.sensor
    )
