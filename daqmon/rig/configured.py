"""Choose and build the device."""

from pathlib import Path

from daqmon.base.errors import DaqmonError, about
from daqmon.config import Config
from daqmon.files.read_options import ReadOptions
from daqmon.rig.description import Rig, sensor_setups
from daqmon_drivers.replay import ReplayDevice
from daqmon_drivers.settings import Sensor


def configured_rig(config: Config, state_dir: Path | None, paced: bool) -> Rig:
    """A simulated device takes requests through `state_dir`."""
    if config.device.kind == "simulated":
        from daqmon.rig.simulated import simulated_device  # a field daemon never loads the simulator

        return Rig(simulated_device(config, state_dir, paced), sensor_setups(config), simulated=True)
    try:
        from daqmon_drivers.ni9234 import ni9234
    except (ValueError, OSError) as error:
        raise DaqmonError(f"nidaqmx does not load; it reads any .env file in or above this folder: {error}") from error
    return Rig(ni9234(config.device, config.sensor, config.trigger), sensor_setups(config), simulated=False)


def replay_rig(path: Path, read: ReadOptions, config: Config, paced: bool) -> tuple[Rig, Config]:
    """With the configuration changed to list the recording's sensors."""
    from daqmon.files.replay import read_playback  # a field daemon never loads the file libraries

    with about(path):
        playback = read_playback(path, read)
    sensors = tuple(Sensor.model_construct(name=sensor.name) for sensor in playback.sensors)
    rig = Rig(ReplayDevice(path.name, playback.chunks, paced), playback.sensors, playback.simulated)
    return rig, config.model_copy(update={"sensor": sensors})
