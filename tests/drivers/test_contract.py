"""What every device promises. `pytest tests/drivers/test_contract.py --hardware CONFIG` adds a real rig,
or one of NI's simulated devices.
"""

from contextlib import closing

import numpy as np
import pytest

from daqmon.config import load_config
from daqmon_drivers.device import RATE_HZ, Block, DeviceError
from daqmon_drivers.ni9234 import ni9234
from daqmon_drivers.replay import ReplayDevice
from daqmon_drivers.settings import DeviceSettings, Scenario, Sensor, Trigger
from daqmon_drivers.sim.device import SimulatedDevice
from daqmon_drivers.trigger.cutter import Cutter
from tests.support.signals import made
from tests.support.standin import frames
from tests.support.station import DIGITAL


def pytest_generate_tests(metafunc):
    real = metafunc.config.getoption("--hardware")
    metafunc.parametrize("rig", ["hardware"] if real else ["analog", "digital", "simulated", "replay"], indirect=True)


@pytest.fixture
def rig(request):
    """A device whose breaker operates soon, its sensors and its trigger."""
    sensors, trigger = (Sensor(), Sensor(name="B", input=1)), Trigger(**DIGITAL if request.param == "digital" else {})
    operation = frames(*made("normal", 2), samples=RATE_HZ)
    if request.param == "hardware":
        config = load_config(request.config.getoption("--hardware"))
        sensors, trigger = config.sensor, config.trigger
        device = ni9234(config.device, sensors, trigger, allow_simulated=True)
    elif request.param == "simulated":
        device = SimulatedDevice(sensors, trigger, Scenario(), paced=False)
    elif request.param == "replay":
        device = ReplayDevice(
            "tape", lambda: [Block(*np.split(operation.T[[0, 1, 3]].astype(np.float64), [2]))], paced=False
        )
    else:
        request.getfixturevalue("ni").play(operation)
        device = ni9234(DeviceSettings(settle_s=0), sensors, trigger)
    with closing(device):
        yield device, sensors, trigger


def test_blocks_have_a_row_for_each_sensor_and_the_command(rig):
    device, sensors, trigger = rig
    assert device.open()
    blocks = [device.read() for _ in range(20)]
    sensors_g, commands_v = np.hstack([b.sensors_g for b in blocks]), np.hstack([b.commands_v for b in blocks])
    assert sensors_g.dtype == commands_v.dtype == np.float64
    assert (len(sensors_g), len(commands_v)) == (len(sensors), len(trigger.inputs))
    assert sensors_g.shape[1] == commands_v.shape[1] > RATE_HZ // 4
    assert np.isfinite([*sensors_g, *commands_v]).all()
    assert sensors_g.std(axis=1).all()


def test_reading_a_closed_device_is_an_error(rig):
    device = rig[0]
    device.close()
    with pytest.raises(DeviceError, match="not open"):
        device.read()


def test_a_device_opens_again_after_closing_twice(rig):
    device = rig[0]
    description = device.open()
    device.read()
    device.close()
    device.close()
    assert device.open() == description
    assert device.read().gap is None


def test_a_command_gives_a_whole_capture(rig):
    """On hardware, apply a command within a minute."""
    device, sensors, trigger = rig
    device.open()
    cutter, cuts = Cutter(len(sensors), trigger), []
    while not cuts and cutter.end < 60 * RATE_HZ:
        cuts = [cut for cut in cutter.feed(device.read()) if cut.commanded]
    assert cuts[0].sensors_g[:, cuts[0].pre_samples :].shape == (len(sensors), 3_840)
