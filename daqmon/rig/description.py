"""A device, the sensors that it reads, and whether `doctor` has found a bias step when it is opened.

An input's coupling may stay charged for minutes, and a healthy sensor then shows none. So the lack of a step is a fault
only on the device that the file names.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from daqmon.base.disk import write_text
from daqmon.config import Config
from daqmon.domain.capture import FIELD_SOURCE, Channel
from daqmon_drivers.device import Device
from daqmon_drivers.settings import Sensor

_FILE_NAME = "warm-start.txt"


def stepping_device(state_dir: Path) -> str | None:
    """The description of the device on which `doctor` has found a bias step at a warm start, if any.

    An input's coupling may stay charged for minutes, and a healthy sensor then shows no step. So the lack of one is a
    fault only on this device.
    """
    try:
        return (state_dir / _FILE_NAME).read_text(encoding="utf-8", errors="replace").strip()
    except OSError:
        return None


def remember(state_dir: Path, device: str, steps: bool) -> None:
    """Keep the result for the device of this description."""
    if steps:
        state_dir.mkdir(parents=True, exist_ok=True)
        write_text(state_dir / _FILE_NAME, f"{device}\n")
    else:
        (state_dir / _FILE_NAME).unlink(missing_ok=True)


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
