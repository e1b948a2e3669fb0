"""Checks of the device, the sensors and the command wiring. Each failure says what to do."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from daqmon.config import Config
from daqmon.rig import sensor_watch
from daqmon.rig.cable_watch import CableFault, switch_on_v
from daqmon.rig.description import Rig
from daqmon.status.pulse import is_running
from daqmon.workflows.findings import Finding, check
from daqmon_drivers.device import RATE_HZ, Block, Command, Device, DeviceError, Floats, Inspectable, to_samples
from daqmon_drivers.settings import FULL_SCALE_V, Sensor, Trigger
from daqmon_drivers.trigger.cutter import Cutter, Window
from daqmon_drivers.trigger.lines import Trouble
from daqmon_models.signal.screening import moved, rest_noise_g, screen
from daqmon_models.waveform import Waveform

_REST_S = 2
_SETTLING_STEP_S = 0.1
_SETTLED_SHARE = 0.1  # of the offset that raises an alarm
_NOISE_PEAK = 6  # times its rms
_PROBE_NOISE_PEAK = 4  # a lone sample past the threshold is debounced, so a probe needs less room
_LIVE_STEP_S = 0.5
_TAP_RATIO = 20  # over the resting noise
_LOWEST_SUPPLY = 0.7  # of the usual; a trip coil must still work there
_DIP_SHARE = 0.5  # of the steady current, at the bottom of the armature's dip
_CLIPPED_V = 0.99 * FULL_SCALE_V
_SUBJECTS = {Command.OPEN: "command", Command.CLOSE: "closing command"}
_TROUBLES = {
    Trouble.CHATTER: "chattered; check the relay's contact and the terminals",
    Trouble.REVERSED: "went the wrong way; swap the isolator's leads, turn the probe round, or change trigger.edge",
}


def check_rig(
    rig: Rig, config: Config, state_dir: Path, live_s: float, show: Callable[[str], None]
) -> Iterator[Finding]:
    if is_running(state_dir):
        yield Finding("FAIL", "device", "the daemon holds it; see `daqmon status`, or stop the service to test the rig")
        return
    device = rig.device
    try:
        yield Finding("ok", "device", device.open())
        if rig.in_field:
            yield Finding("ok", "settings", "rate, 2 mA excitation, sensitivity, range and coupling read back as set")
        began_s = time.monotonic()
        block = _read(device, device.settle_samples + to_samples(_REST_S))
        yield Finding("note", "stream", f"{block.length} samples arrived in {time.monotonic() - began_s:.1f} s")
        if isinstance(device, Inspectable):
            yield from _inspect(device, config)
        for sensor, row in zip(config.sensor, block.sensors_g, strict=True):
            yield from _check_sensor(sensor, row, rig, config)
        if config.trigger.mode == "analog":
            for command, volts in zip(Command, block.commands_v, strict=False):
                yield _check_rest(_SUBJECTS[command], volts[-RATE_HZ:], config.trigger)
        if live_s:
            yield from _live(device, config, live_s, show)
    except DeviceError as error:
        yield Finding("FAIL", "device", str(error))
    finally:
        device.close()


def _read(device: Device, count: int) -> Block:
    blocks: list[Block] = []
    while count > 0:
        blocks.append(device.read())
        count -= blocks[-1].length
    return Block(np.hstack([block.sensors_g for block in blocks]), np.hstack([block.commands_v for block in blocks]))


def _inspect(device: Inspectable, config: Config) -> Iterator[Finding]:
    for name, answer in device.facts().items():
        yield Finding("note", name, answer)
    open_inputs = device.open_inputs()
    yield Finding("note", "open-sensor detection", "not reported by this device" if open_inputs is None else "on")
    for sensor in config.sensor:
        if sensor.input in (open_inputs or []):
            problem = f"the module finds input {sensor.input} open; check the sensor and its cable"
            yield Finding("FAIL", f"sensor {sensor.name}", problem)


def _check_sensor(sensor: Sensor, row_g: Floats, rig: Rig, config: Config) -> Iterator[Finding]:
    subject, levels = f"sensor {sensor.name}", sensor_watch.measure(sensor.name, row_g[-RATE_HZ:])
    yield check(subject, levels.summary, sensor_watch.problem(levels, sensor, config.limits))
    if not rig.device.settle_samples:
        if rig.in_field:
            yield Finding("warn", subject, "an empty input cannot be noticed while device.settle_s is 0; raise it")
        return
    step_v = switch_on_v(row_g, sensor)
    if step_v is None:
        yield Finding("FAIL", subject, CableFault.ABSENT.value)
        return
    yield Finding("ok", subject, f"a {step_v:.1f} V bias step at switch-on shows it is powered")
    step = to_samples(_SETTLING_STEP_S)
    offsets_g = np.median(row_g[: len(row_g) // step * step].reshape(-1, step), axis=1) - (levels.offset_g or 0)
    unsettled = np.flatnonzero(np.abs(offsets_g) > _SETTLED_SHARE * config.limits.rest_offset_g)
    settled_s = (unsettled.max(initial=-1) + 1) * _SETTLING_STEP_S
    advice = f"took {settled_s:.1f} s to settle; raise device.settle_s above that"
    yield check(subject, f"settled within {settled_s:.1f} s", advice if settled_s > config.device.settle_s else None)


def _check_rest(subject: str, volts: Floats, trigger: Trigger) -> Finding:
    rest_v, noise_v = float(np.median(volts)), float(volts.std())
    if scale := trigger.amperes_per_volt:
        rests = f"rests at {rest_v * scale:.2f} A, with noise of {noise_v * scale:.2g} A rms"
        if abs(rest_v) > trigger.most_zero_v:
            return Finding("FAIL", subject, f"{rests}; zero the probe, and check its battery")
        advice = f"{rests}, too near the threshold; fit a more sensitive probe, or raise trigger.threshold_v"
        return check(subject, rests, advice if _PROBE_NOISE_PEAK * noise_v > trigger.on_v else None)
    level_v = abs(rest_v) if trigger.is_shared else trigger.sign * rest_v
    released = level_v + _NOISE_PEAK * (rest_noise_g(volts) or 0) < trigger.off_v
    advice = (
        f"rests at {rest_v:.2f} V, which never releases the trigger; check the isolator, trigger.edge and threshold_v"
    )
    return check(subject, f"rests at {rest_v:.2f} V", None if released else advice)


def _live(device: Device, config: Config, seconds: float, show: Callable[[str], None]) -> Iterator[Finding]:
    """The tap and trigger test."""
    wanted = "an opening command" if config.trigger.closing_input is None else "an opening and a closing command"
    show(f"For {seconds:g} s: tap beside each sensor, and apply {wanted}.")
    cutter, windows = Cutter(len(config.sensor), config.trigger), []
    tapped = np.zeros(len(config.sensor), dtype=bool)
    for _ in range(max(round(seconds / _LIVE_STEP_S), 1)):
        block = _read(device, to_samples(_LIVE_STEP_S))
        windows += [window for window in cutter.feed(block) if window.commanded]
        peaks_g = np.abs(block.sensors_g - np.median(block.sensors_g, axis=1, keepdims=True)).max(axis=1)
        tapped |= peaks_g > [_TAP_RATIO * (rest_noise_g(row) or np.inf) for row in block.sensors_g]
        levels = [f"{sensor.name} {peak:7.2f} g" for sensor, peak in zip(config.sensor, peaks_g, strict=True)]
        for command, volts in zip(Command, block.commands_v, strict=False):
            levels.append(f"{_SUBJECTS[command]} {volts.min():5.2f} to {volts.max():5.2f} V")
        show("  ".join([*levels, f"triggers {len(windows)}"]))
    for sensor, felt in zip(config.sensor, tapped, strict=True):
        advice = "felt no tap; check its input, cable and mounting"
        yield check(f"sensor {sensor.name}", "felt a tap", None if felt else advice)
    for command, trouble in dict.fromkeys((one.command, one.trouble) for one in cutter.lines.take_miswirings()):
        yield Finding("FAIL", _SUBJECTS[command], _TROUBLES[trouble])
    yield from _check_commands(
        {one: [w for w in windows if w.command is one] for one in cutter.lines.detectors}, config
    )


def _check_commands(seen: dict[Command, list[Window]], config: Config) -> Iterator[Finding]:
    trigger, levels_v = config.trigger, {}
    for command, windows in seen.items():
        subject = _SUBJECTS[command]
        advice = f"no {subject} seen; check the isolator or probe, and [trigger]"
        yield check("trigger", f"{len(windows)} {subject}(s) seen", None if windows else advice)
        if not windows:
            continue
        last = windows[-1]
        if trigger.mode == "analog":
            levels_v[command] = float((trigger.sign * last.command_v[last.pre_samples :]).max())
            yield _check_level(subject, levels_v[command], trigger)
        yield from _check_headroom(last, config)
    if trigger.is_shared and not trigger.amperes_per_volt and len(levels_v) == len(Command):
        both_v = levels_v[Command.OPEN] - levels_v[Command.CLOSE]
        advice = (
            f"the two commands at once would give {both_v:.2f} V, so an opening that overlaps a closing command"
            " cannot be timed; if they can overlap, make the opening's level exceed the closing's by threshold_v"
        )
        yield check(
            "shared input", "an opening shows through a closing", None if both_v > trigger.on_v else advice, "warn"
        )


def _check_level(subject: str, level_v: float, trigger: Trigger) -> Finding:
    """`level_v` is in the direction of the command."""
    if scale := trigger.amperes_per_volt:
        reaches, remedy = f"reaches {level_v * scale:.2f} A", "use another range of the probe, or set threshold_v"
        is_weak = _LOWEST_SUPPLY * _DIP_SHARE * level_v < trigger.on_v
    else:
        reaches, remedy = f"reaches {trigger.sign * level_v:.2f} V", "adjust the divider"
        is_weak = level_v - (1 - _LOWEST_SUPPLY) * abs(level_v) < trigger.on_v
    advice = f"{reaches}, close to the threshold or to the {FULL_SCALE_V:g} V limit; {remedy}"
    return check(subject, reaches, advice if is_weak or abs(level_v) > _CLIPPED_V else None, "warn")


def _check_headroom(window: Window, config: Config) -> Iterator[Finding]:
    after = window.sensors_g[:, window.pre_samples :].astype(np.float64)
    for sensor, row, history in zip(config.sensor, after, window.history.astype(np.float64), strict=True):
        waveform = Waveform(row, rest_noise_g=rest_noise_g(history), range_g=sensor.limit_g)
        if moved(waveform):
            flaw = screen(waveform)
            remedy = f"{flaw.reason}; move the sensor further away, or fit a less sensitive one" if flaw else None
            yield check(f"sensor {sensor.name}", f"peaks at {np.abs(row).max():.0f} of {sensor.limit_g:g} g", remedy)
