"""Codes and enumerations are checked against the `nidaqmx` package's own."""

from contextlib import closing

import numpy as np
import pytest
from nidaqmx import constants

from daqmon_drivers.device import DeviceError
from daqmon_drivers.ni9234 import REARMING, ni9234
from daqmon_drivers.settings import DeviceSettings, Sensor, Trigger
from daqmon_drivers.trigger.cutter import Cutter
from tests.support.standin import frames
from tests.support.station import DIGITAL


def device(*sensors, module="cDAQ1Mod1", **trigger):
    return closing(ni9234(DeviceSettings(module=module), sensors or [Sensor()], Trigger(**trigger)))


def test_it_overrides_the_library_defaults_that_would_spoil_the_data(ni):
    with device(Sensor(input=2, sensitivity_mv_per_g=100)) as module:
        module.open()
    [sensor] = ni.calls("accelerometer")
    assert sensor == {
        "name": "cDAQ1Mod1/ai2",
        "low": -50,
        "high": 50,
        "unit": constants.AccelUnits.G.value,
        "sensitivity": 100,
        "sensitivity_unit": constants.AccelSensitivityUnits.MILLIVOLTS_PER_G.value,
        "source": constants.ExcitationSource.INTERNAL.value,
        "excitation": 0.002,
    }
    assert {"name": "cDAQ1Mod1/ai3", "value": constants.Coupling.DC.value} in ni.calls("coupling")
    assert ni.calls("timing")[0]["mode"] == constants.AcquisitionType.CONTINUOUS.value
    assert ni.calls("buffer")[0]["samples"] >= 256_000
    assert ni.calls("auto_start") == [{"value": 0}]
    assert len(ni.calls("clear")) == 1


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"rate": 17_066.67}, "sample rate to 17066.7 instead of 25600"),
        ({"excitation": 0.004}, "excitation of A to 0.004"),
        ({"simulated": 1}, "simulated"),
        ({"absent": 1}, "not there"),
        ({"commit_error": -50103}, "another program has reserved"),
        ({"network": 1, "reserve_error": -201420}, "another host"),
        ({"network": 1, "reserve_error": -201252}, "unreachable"),
        ({"commit_error": -200077}, "-200077: check the configuration"),
    ],
)
def test_a_device_that_is_not_as_asked_is_refused(ni, settings, cause):
    ni.set(**settings)
    with device() as module, pytest.raises(DeviceError, match=cause):
        module.open()


def test_a_wrong_terminal_names_its_key(ni):
    with (
        device(mode="digital", terminal="/cDAQ1/PFI9") as module,
        pytest.raises(DeviceError, match=r"trigger\.terminal"),
    ):
        module.open()


def test_a_network_chassis_is_reserved_without_overriding(ni):
    ni.set(network=1)
    with device() as module:
        module.open()
    assert ni.calls("reserve") == [{"name": "cDAQ1", "override": 0}]


def test_a_short_read_keeps_each_channel_whole(ni):
    ramp = np.zeros((3_000, 5))
    ramp[:, 0], ramp[:, 3] = np.arange(3_000) / 100, -1
    ni.do("sensor 0 0 0 0", "short 100", ni.stored(ramp))
    with device() as module:
        module.open()
        blocks = [module.read() for _ in range(3)]
    assert [block.length for block in blocks] == [1_280, 100, 1_280]
    assert np.hstack([block.sensors_g[0] for block in blocks]) == pytest.approx(ramp[:2_660, 0])
    assert np.hstack([block.commands_v[0] for block in blocks]) == pytest.approx(-1, abs=0.02)


@pytest.mark.parametrize("lead", [1, 150, 700, 1_250])
def test_both_triggers_cut_the_same_samples(ni, lead):
    """The lead moves the task's end through a block. The digital edge comes a filter delay early."""
    signal = np.arange(1, 5_001) / 100
    for trigger in ({}, DIGITAL):
        ni.do("sensor 0 0 0 0", f"rest {lead}", ni.stored(frames(signal)))
        with device(**trigger) as module:
            module.open()
            cutter, cuts = Cutter(1, Trigger(**trigger)), []
            while not cuts:
                cuts = cutter.feed(module.read())
            assert module.read().gap == (REARMING if trigger else None)
        assert cuts[0].sensors_g[0, cuts[0].pre_samples :] == pytest.approx(signal[:3_840])
