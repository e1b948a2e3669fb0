"""Codes and enumerations are checked against the `nidaqmx` package's own."""

import warnings
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import pytest
from nidaqmx import constants
from nidaqmx._linux_installation_commands import LINUX_COMMANDS
from nidaqmx.error_codes import DAQmxWarnings

from daqmon_drivers.device import Command, DeviceError
from daqmon_drivers.ni9234 import REARMING, ni9234
from daqmon_drivers.settings import DeviceSettings, Sensor, Trigger
from daqmon_drivers.trigger.cutter import Cutter
from tests.support.standin import frames, operation
from tests.support.station import DIGITAL


def device(*sensors, module="cDAQ1Mod1", **trigger):
    return closing(ni9234(DeviceSettings(module=module, settle_s=0), sensors or [Sensor()], Trigger(**trigger)))


def test_the_driver_overrides_the_library_defaults_that_would_spoil_the_data(ni):
    with device(Sensor(input=2, sensitivity_mv_per_g=100)) as module:
        module.open()
    [sensor] = ni.calls("accelerometer")
    assert sensor == {
        "name": "cDAQ1Mod1/ai2",
        "low": -49.95,
        "high": 49.95,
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
        *(({"commit_error": code}, "unreachable") for code in (-201250, -201251, -201253, -201401)),
        ({"commit_error": -50400}, "transfer from the chassis timed out"),
        ({"commit_error": -50152}, "hardware fault"),
        ({"commit_error": -88708}, "lost track"),
        ({"commit_error": -50808}, "USB transfer failed"),
        ({"commit_error": -200283}, "overflow"),
        ({"commit_error": -200022}, "another program has reserved"),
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


@pytest.mark.parametrize("unreserve_error", [0, -201252])
@pytest.mark.parametrize("trigger", [{}, DIGITAL], ids=["analog", "digital"])
def test_a_network_chassis_is_released_on_a_clean_stop_and_kept_after_a_failure(ni, trigger, unreserve_error):
    ni.set(network=1, unreserve_error=unreserve_error)
    ni.do("fail -200279 0 0 0", "rest 5000")
    with device(**trigger) as module:
        module.open()
        with pytest.raises(DeviceError, match="overflow"):
            [module.read() for _ in range(2)]
        module.close()
        assert ni.calls("unreserve") == []
        module.open()
        module.read()
        module.close()
    assert ni.calls("unreserve") == [{"name": "cDAQ1", "running": 0}]


@pytest.mark.parametrize("settings", [{}, {"network": 1, "commit_error": -50103}], ids=["on USB", "in use"])
def test_no_other_chassis_is_released(ni, settings):
    ni.set(**settings)
    with device() as module, suppress(DeviceError):
        module.open()
    assert ni.calls("control")
    assert ni.calls("unreserve") == []


@pytest.mark.parametrize(("fixed_buffer", "buffer"), [(0, "10.00 s"), (1, "0.15 s"), (2, "0.15 s")])
def test_the_digital_trigger_falls_back_to_the_default_buffer(ni, fixed_buffer, buffer):
    ni.set(fixed_buffer=fixed_buffer)
    ni.play(operation(trigger=DIGITAL))
    with device(**DIGITAL) as module:
        module.open()
        assert module.facts()["buffer"] == buffer
        cutter = Cutter(1, Trigger(**DIGITAL))
        cuts = [cut for _ in range(6) for cut in cutter.feed(module.read())]
    assert [cut.command for cut in cuts] == [Command.OPEN]
    assert len(ni.calls("clear")) == len(ni.calls("create"))


def test_a_network_chassis_is_self_tested_after_a_lost_link(ni):
    ni.set(network=1)
    ni.do("fail -201390 0 0 0", "rest 5000")
    with device() as module:
        module.open()
        with pytest.raises(DeviceError, match="unreachable"):
            [module.read() for _ in range(2)]
        module.close()
        module.open()
        assert module.read().length
    assert ni.calls("self_test")[-1] == {"name": "cDAQ1"}


def test_the_range_asked_for_is_within_the_modules_at_any_sensitivity(ni):
    for sensitivity in (20.3, 49.7, 98.1, 101.3):
        with device(Sensor(sensitivity_mv_per_g=sensitivity)) as module:
            module.open()
    assert all(4_990 < call["high"] * call["sensitivity"] < 4_999 for call in ni.calls("accelerometer"))


def test_a_simulated_device_is_allowed_only_when_asked(ni):
    ni.set(simulated=1)
    with closing(ni9234(DeviceSettings(settle_s=0), [Sensor()], Trigger(), allow_simulated=True)) as module:
        assert "NI 9234" in module.open()


def test_a_lasting_warning_is_shown_once_and_costs_no_samples(ni):
    ni.do(f"warn {DAQmxWarnings.PLL_UNLOCKED.value} 5", "rest 10000")
    with warnings.catch_warnings(record=True) as shown, device(**DIGITAL) as module:
        module.open()
        assert sum(module.read().length for _ in range(6)) == 6 * 1_280 - 3_840
    assert [one.message.error_type for one in shown] == [DAQmxWarnings.PLL_UNLOCKED]


def test_a_closing_input_of_its_own_is_a_second_dc_row(ni):
    levels = np.tile([0, 0, 1.0, 3.0, 0], (2_000, 1))
    ni.play(levels)
    with device(closing_input=2) as module:
        module.open()
        assert module.read().commands_v.mean(axis=1) == pytest.approx([3, 1], abs=0.01)
    assert {"name": "cDAQ1Mod1/ai2", "value": constants.Coupling.DC.value} in ni.calls("coupling")


@pytest.mark.parametrize("probe", [{}, {"amperes_per_volt": 10}], ids=["isolator", "probe"])
def test_three_poles_and_both_commands_of_a_reclose_fit_one_module(ni, probe):
    trigger = {"closing_input": 3} | probe
    ni.play(operation(action="reclose", poles="ABC", trigger=trigger))
    with device(*(Sensor(name=name, input=number) for number, name in enumerate("ABC")), **trigger) as module:
        module.open()
        cutter = Cutter(3, Trigger(**trigger))
        cuts = [cut for _ in range(20) for cut in cutter.feed(module.read())]
    assert [cut.command for cut in cuts] == [Command.OPEN, Command.CLOSE, Command.OPEN]
    assert cuts[0].trigger_sample == pytest.approx(2_560, abs=3)
    assert all(np.abs(cut.sensors_g).max(axis=1).min() > 20 for cut in cuts)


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


@pytest.mark.parametrize("end", [{}, {"all_or_none": 1}, {"quiet_end": 1}], ids=str)
@pytest.mark.parametrize("lead", [0, 1, 150, 700, 1_250])
def test_both_triggers_cut_the_same_samples(ni, lead, end):
    """The lead moves the task's end through a block. The digital edge comes a filter delay early."""
    ni.set(**end)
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


def test_a_capture_is_cut_at_its_last_sample_and_not_at_the_end_of_a_block(ni):
    ni.do("rest 333", ni.stored(frames()))
    with device() as module:
        module.open()
        cutter, windows = Cutter(1, Trigger()), []
        while not windows:
            windows = cutter.feed(module.read(cutter.enough_samples))
    assert cutter.end == windows[0].trigger_sample + 3_840


def test_the_manual_has_the_last_step_of_nis_own_installer():
    manual = (Path(__file__).parents[2] / "docs/installing.md").read_text()
    for distribution in LINUX_COMMANDS.values():
        assert f"`{' '.join(distribution.install_commands[-1])}`" in manual
