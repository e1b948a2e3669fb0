"""Checks of the device, the sensors and the command wiring. Each failure says what to do."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from daqmon.base.errors import DaqmonError
from daqmon.config import Config
from daqmon.domain.levels import LiveLevels
from daqmon.rig import sensor_watch, warm_start
from daqmon.rig.cable_watch import NO_BIAS_STEP, CableFault, switch_on_v
from daqmon.rig.configured import configured_rig
from daqmon.rig.level_meter import LevelMeter
from daqmon.status import health
from daqmon.status.status_file import is_running
from daqmon.workflows.check_result import CheckResult, check
from daqmon.workflows.simulator_control import with_simulator_script
from daqmon.workflows.tap_test import STEP_S, SUBJECTS, check_commands, check_taps, published_levels, watch
from daqmon_drivers.device import RATE_HZ, Block, Command, Device, DeviceError, Floats, Inspectable, to_samples
from daqmon_drivers.settings import Trigger
from daqmon_drivers.trigger.cutter import Cutter, Window
from daqmon_drivers.trigger.lines import WiringFault
from daqmon_models.signal.screening import moved, rest_noise_g, screen
from daqmon_models.waveform import Waveform

_REST_S = 2
_WARM_START_S = 0.5
_SURE_STEP_V = 0.2  # ten times what counts as a step, so that no later start falls short of that
_SETTLING_STEP_S = 0.1
_SETTLED_SHARE = 0.1  # of the offset that raises an alarm
_NOISE_PEAK = 6  # times its rms
_PROBE_NOISE_PEAK = 4  # a lone sample past the threshold is debounced, so a probe needs less room
_MISWIRING_ADVICE = {
    WiringFault.CHATTER: "chattered; check the relay's contact and the terminals",
    WiringFault.REVERSED: "went the wrong way; swap the isolator's leads, turn the probe round, or change trigger.edge",
}


def check_rig(config: Config, state_dir: Path, live_s: float, show: Callable[[str], None]) -> Iterator[CheckResult]:
    """Check the rig, through the daemon if one is running. With `live_s`, run the tap test for that long."""
    if is_running(state_dir):
        yield from _check_through_daemon(config, state_dir, live_s, show)
        return
    config = with_simulator_script(config, taps=True)
    try:
        rig = configured_rig(config, None, paced=True)
    except DaqmonError as error:
        yield CheckResult("FAIL", "device", str(error))
        return
    device = rig.device
    try:
        description = device.open()
        yield CheckResult("ok", "device", description)
        if rig.in_field:
            yield CheckResult(
                "ok", "settings", "rate, 2 mA excitation, sensitivity, range and coupling read back as set"
            )
        began_s = time.monotonic()
        block = _read(device, device.settle_samples + to_samples(_REST_S))
        yield CheckResult("note", "stream", f"{block.length} samples arrived in {time.monotonic() - began_s:.1f} s")
        if isinstance(device, Inspectable):
            yield from _inspect(device, config)
        for sensor, row in zip(config.sensor, block.sensors_g, strict=True):
            levels = sensor_watch.measure(sensor.name, row[-RATE_HZ:])
            yield check(f"sensor {sensor.name}", levels.summary, sensor_watch.problem(levels, sensor, config.limits))
        if config.trigger.mode == "analog":
            for command, volts in zip(Command, block.commands_v, strict=False):
                yield _check_rest(SUBJECTS[command], volts[-RATE_HZ:], config.trigger)
        # Before the warm start, after which the sensors would have to settle again.
        tap_results = list(_run_tap_test(device, config, block, live_s, show)) if live_s else []
        if device.settle_samples:
            yield from _check_switch_on(device, description, block, config, state_dir)
        elif rig.in_field:
            yield CheckResult("warn", "device", "an empty input cannot be noticed while device.settle_s is 0; raise it")
        yield from tap_results
    except DeviceError as error:
        yield CheckResult("FAIL", "device", str(error))
    finally:
        device.close()


def _check_through_daemon(
    config: Config, state_dir: Path, live_s: float, show: Callable[[str], None]
) -> Iterator[CheckResult]:
    """Check the rig by what the running daemon publishes. It stays armed meanwhile."""
    state = health.check(state_dir)
    if not (state.armed and state.daemon_status):
        yield CheckResult("FAIL", "device", f"the daemon holds it, and is not armed: {state.monitor_state.words}")
        return
    yield CheckResult("ok", "device", "the daemon holds it, and is armed; stop the service to read its settings back")
    for levels in state.daemon_status.sensors:
        yield CheckResult("note", f"sensor {levels.name}", levels.summary)
    if live_s:
        # A daemon that was found by its state directory alone may have other wiring than the default.
        trigger = config.trigger if config.model_fields_set & {"trigger", "device"} else None
        seen = watch(published_levels(state_dir, live_s), len(state.daemon_status.live.commands), show)
        after = health.check(state_dir)
        if not (seen and after.armed and after.daemon_status):
            yield CheckResult("FAIL", "device", f"the daemon stopped listening: {after.monitor_state.words}")
            return
        yield from check_taps(seen, after.daemon_status.sensors)
        yield from check_commands(seen, state.daemon_status.live, trigger)
        state = after
    for alarm in state.monitor_alarms:
        yield CheckResult("FAIL" if alarm.critical else "warn", "monitor", alarm.message)


def _read(device: Device, count: int) -> Block:
    blocks: list[Block] = []
    while count > 0:
        blocks.append(device.read())
        count -= blocks[-1].length
    return Block(np.hstack([block.sensors_g for block in blocks]), np.hstack([block.commands_v for block in blocks]))


def _inspect(device: Inspectable, config: Config) -> Iterator[CheckResult]:
    """Report the device's read-backs, and any input that it finds open."""
    for name, answer in device.facts().items():
        yield CheckResult("note", name, answer)
    open_inputs = device.open_inputs()
    yield CheckResult("note", "open-sensor detection", "not reported by this device" if open_inputs is None else "on")
    for sensor in config.sensor:
        if sensor.input in (open_inputs or []):
            problem = f"the module finds input {sensor.input} open; check the sensor and its cable"
            yield CheckResult("FAIL", f"sensor {sensor.name}", problem)


def _check_switch_on(
    device: Device, description: str, first: Block, config: Config, state_dir: Path
) -> Iterator[CheckResult]:
    """Open the device again at once, keep whether its sensors step then, and judge each one's step at the start."""
    device.close()
    device.open()
    again = _read(device, to_samples(_WARM_START_S))
    first_v = list(map(switch_on_v, first.sensors_g, config.sensor))
    again_v = list(map(switch_on_v, again.sensors_g, config.sensor))
    if any(first_v) or any(again_v):
        steps = any(step_v and step_v >= _SURE_STEP_V for step_v in again_v)
        try:
            warm_start.remember(state_dir, description, steps)
        except OSError as error:
            yield CheckResult("warn", "warm start", f"cannot keep the result in {state_dir}: {error.strerror}")
    else:  # which shows nothing, since every input may be empty
        steps = warm_start.stepping_device(state_dir) == description
    if steps:
        yield CheckResult("ok", "warm start", "this rig gives a bias step, so a sensor that shows none is an alarm")
    else:
        yield CheckResult("note", "warm start", "no bias step, so only a tap or an operation shows an empty input")
    for sensor, row_g, step_v in zip(config.sensor, first.sensors_g, first_v, strict=True):
        subject = f"sensor {sensor.name}"
        if step_v:
            yield CheckResult("ok", subject, f"a {step_v:.1f} V bias step at switch-on shows it is powered")
            yield _check_settling(subject, row_g, config)
        elif steps:
            yield CheckResult("FAIL", subject, CableFault.ABSENT.value)
        else:
            yield CheckResult("note", subject, NO_BIAS_STEP)


def _check_settling(subject: str, row_g: Floats, config: Config) -> CheckResult:
    step = to_samples(_SETTLING_STEP_S)
    offsets_g = np.median(row_g[: len(row_g) // step * step].reshape(-1, step), axis=1) - np.median(row_g[-RATE_HZ:])
    unsettled = np.flatnonzero(np.abs(offsets_g) > _SETTLED_SHARE * config.limits.rest_offset_g)
    settled_s = (unsettled.max(initial=-1) + 1) * _SETTLING_STEP_S
    advice = f"took {settled_s:.1f} s to settle; raise device.settle_s above that"
    return check(subject, f"settled within {settled_s:.1f} s", advice if settled_s > config.device.settle_s else None)


def _check_rest(subject: str, volts: Floats, trigger: Trigger) -> CheckResult:
    """Check the resting level and noise of a command input."""
    rest_v, noise_v = float(np.median(volts)), float(volts.std())
    if scale := trigger.amperes_per_volt:
        rests = f"rests at {rest_v * scale:.2f} A, with noise of {noise_v * scale:.2g} A rms"
        if abs(rest_v) > trigger.most_zero_v:
            return CheckResult("FAIL", subject, f"{rests}; zero the probe, and check its battery")
        advice = f"{rests}, too near the threshold; fit a more sensitive probe, or raise trigger.threshold_v"
        return check(subject, rests, advice if _PROBE_NOISE_PEAK * noise_v > trigger.on_v else None)
    level_v = abs(rest_v) if trigger.is_shared else trigger.sign * rest_v
    released = level_v + _NOISE_PEAK * (rest_noise_g(volts) or 0) < trigger.off_v
    advice = (
        f"rests at {rest_v:.2f} V, which never releases the trigger; check the isolator, trigger.edge and threshold_v"
    )
    return check(subject, f"rests at {rest_v:z.2f} V", None if released else advice)


def _run_tap_test(
    device: Device, config: Config, resting: Block, seconds: float, show: Callable[[str], None]
) -> Iterator[CheckResult]:
    """Run the tap test on an open device, and check the wiring and the headroom by what it captures."""
    cutter, meter = Cutter(len(config.sensor), config.trigger), LevelMeter(config)
    last_windows: dict[Command, Window] = {}

    def readings() -> Iterator[LiveLevels]:
        for _ in range(max(round(seconds / STEP_S), 1)):
            block = _read(device, to_samples(STEP_S))
            last_windows.update((window.command, window) for window in cutter.feed(block) if window.command)
            meter.feed(block, cutter.lines)
            yield meter.levels

    seen = watch(readings(), len(cutter.lines.detectors), show)
    rows = zip(config.sensor, resting.sensors_g, strict=True)
    yield from check_taps(seen, [sensor_watch.measure(sensor.name, row_g[-RATE_HZ:]) for sensor, row_g in rows])
    for command, trouble in dict.fromkeys((one.command, one.trouble) for one in cutter.lines.take_miswirings()):
        yield CheckResult("FAIL", SUBJECTS[command], _MISWIRING_ADVICE[trouble])
    yield from check_commands(seen, LiveLevels(), config.trigger)
    for window in last_windows.values():
        yield from _check_headroom(window, config)


def _check_headroom(window: Window, config: Config) -> Iterator[CheckResult]:
    after = window.sensors_g[:, window.pre_samples :].astype(np.float64)
    for sensor, row, history in zip(config.sensor, after, window.history.astype(np.float64), strict=True):
        waveform = Waveform(row, rest_noise_g=rest_noise_g(history), range_g=sensor.limit_g)
        if moved(waveform):
            flaw = screen(waveform)
            remedy = f"{flaw.reason}; move the sensor further away, or fit a less sensitive one" if flaw else None
            yield check(f"sensor {sensor.name}", f"peaks at {np.abs(row).max():.0f} of {sensor.limit_g:g} g", remedy)
