"""Choose and build the device."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from daqmon.base.errors import DaqmonError, error_prefix
from daqmon.config import Config
from daqmon.files.read_options import ReadOptions
from daqmon.rig.description import Rig, sensor_setups, stepping_device
from daqmon_drivers.replay import ReplayDevice
from daqmon_drivers.settings import Sensor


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
