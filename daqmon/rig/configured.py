"""The rig: a device with its sensors, as a configuration or a recording describes it."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from daqmon.base.disk import write_text
from daqmon.base.errors import DaqmonError, error_prefix
from daqmon.config import Config
from daqmon.domain.capture import Channel, is_field_source
from daqmon.files.read_options import ReadOptions
from daqmon_drivers.device import Device
from daqmon_drivers.replay import ReplayDevice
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
        return is_field_source(self.device.source)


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


@contextmanager
def _in_the_root_folder() -> Iterator[None]:
    """Work in `/` for a while. Under sudo, the present folder may be one that this user cannot use."""
    left = None
    with suppress(OSError):
        left = Path.cwd()
    os.chdir("/")
    try:
        yield
    finally:
        if left:
            with suppress(OSError):
                os.chdir(left)


def configured_rig(config: Config, state_dir: Path | None, paced: bool) -> Rig:
    """The rig that a configuration describes. A simulated device takes requests through `state_dir`."""
    if config.device.kind == "simulated":
        from daqmon.rig.simulated import simulated_device  # a field daemon never loads the simulator

        sim = simulated_device(config, state_dir, paced)
        return Rig(sim, sensor_setups(config), simulated=True, own_temperature_c=lambda: sim.temperature_c)
    try:
        # Importing nidaqmx looks for a .env file in and above the working folder, and fails where it may not.
        with _in_the_root_folder():
            from daqmon_drivers.ni9234 import ni9234
    except (ValueError, OSError) as error:
        raise DaqmonError(
            f"nidaqmx does not load; it reads any .env file in or above the program's folder: {error}"
        ) from error
    device = ni9234(config.device, config.sensor, config.trigger)
    stepping = stepping_device(state_dir or config.state_path)
    return Rig(device, sensor_setups(config), simulated=False, stepping_device=stepping)


def replay_rig(path: Path, read: ReadOptions, config: Config, paced: bool) -> tuple[Rig, Config]:
    """A rig that plays a recording, and the configuration changed to that recording's sensors and wiring."""
    from daqmon.files.replay import read_playback  # a field daemon never loads the file libraries

    listed = config.sensor if "sensor" in config.model_fields_set else ()
    with error_prefix(path):
        playback = read_playback(path, read, config.trigger, [sensor.name for sensor in listed])
    known = {sensor.name: sensor for sensor in listed}
    sensors = tuple(known.get(one.name) or Sensor.model_construct(name=one.name) for one in playback.sensors)
    rig = Rig(ReplayDevice(path.name, playback.chunks, paced), playback.sensors, playback.simulated)
    return rig, config.model_copy(update={"sensor": sensors, "trigger": playback.trigger})
