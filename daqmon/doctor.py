"""The checks of `daqmon doctor`: the host, the device, the sensors and the wiring. Each failure says what to do."""

import os
import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from daqmon.archive import database, events
from daqmon.base.errors import DaqmonError
from daqmon.base.system import clock_is_synchronised
from daqmon.base.text import utc
from daqmon.config import Config
from daqmon.domain.levels import LiveLevels, SensorLevels
from daqmon.rig import sensor_watch
from daqmon.rig.cable_watch import NO_BIAS_STEP, CableFault, switch_on_v
from daqmon.rig.configured import configured_rig, remember, stepping_device
from daqmon.rig.sensor_watch import LevelMeter
from daqmon.rig.simulator_control import with_simulator_script
from daqmon.rig.thermometer import read_temperature_c
from daqmon.status import health
from daqmon.status.status_file import is_running, read_status
from daqmon_drivers.device import RATE_HZ, Block, Command, Device, DeviceError, Floats, Inspectable, to_samples
from daqmon_drivers.settings import FULL_SCALE_V, Trigger
from daqmon_drivers.trigger.cutter import Cutter, Window
from daqmon_drivers.trigger.lines import WiringFault
from daqmon_models.signal.screening import moved, rest_noise_g, screen
from daqmon_models.waveform import Waveform


@dataclass(frozen=True)
class CheckResult:
    """What one check found, about the host, the device, a sensor or a command."""

    state: Literal["ok", "note", "warn", "FAIL"]
    subject: str
    text: str


def check(subject: str, good: str, problem: str | None, state: Literal["warn", "FAIL"] = "FAIL") -> CheckResult:
    """A result with `state` if there is a problem, and else an `ok` with the words `good`."""
    return CheckResult(state, subject, problem) if problem else CheckResult("ok", subject, good)


_CLOCK_SLACK_S = 60


def check_host(config: Config, state_dir: Path) -> Iterator[CheckResult]:
    """Check the permissions, the disk, the clock, the archive and the thermometer."""
    existing = next(folder for folder in (state_dir.absolute(), *state_dir.absolute().parents) if folder.exists())
    for path in filter(None, [existing, state_dir / database.FILE_NAME, config.log.file and config.log.file.parent]):
        if path.exists() or path.name != database.FILE_NAME:
            advice = f"cannot write to {path}; run this as the service's user, or create it and correct its owner"
            yield check("permissions", f"{path} is writable", None if os.access(path, os.W_OK) else advice)
    free_mb = shutil.disk_usage(existing).free / 1e6
    low = f"only {free_mb:.0f} MB is free; clear space on {existing}" if free_mb < config.limits.free_disk_mb else None
    yield check("disk", f"{free_mb:,.0f} MB free", low)
    yield _check_clock()
    if (state_dir / database.FILE_NAME).exists():
        yield _check_archive(state_dir)
    if config.conditions.temperature_file:
        yield _check_thermometer(config.conditions.temperature_file)


def _check_clock() -> CheckResult:
    now, synchronised = utc(time.time(), "seconds"), clock_is_synchronised()
    if synchronised is None:
        return CheckResult("note", "clock", f"{now}; check that this is right, since operations are dated by it")
    advice = "not synchronised; point chrony or systemd-timesyncd at the station's time source"
    return check("clock", f"synchronised, {now}", None if synchronised else advice, "warn")


def _check_thermometer(path: Path) -> CheckResult:
    try:
        return CheckResult("ok", "thermometer", f"{read_temperature_c(path):.1f} °C")
    except DaqmonError as error:
        return CheckResult("FAIL", "thermometer", f"{path}: {error}; check the sensor and conditions.temperature_file")


def _check_archive(state_dir: Path) -> CheckResult:
    try:
        with database.opened(state_dir) as db:
            damage, last_s = database.damage(db), events.last_time_s(db)
    except database.ERRORS as error:
        return CheckResult("FAIL", "archive", database.describe_error(error))
    if last_s and last_s > time.time() + _CLOCK_SLACK_S:
        return CheckResult("FAIL", "clock", f"it is behind the last operation, at {utc(last_s)}; set the time")
    return check("archive", "undamaged", damage and f"damaged ({damage}); move it away and restore a backup")


STEP_S = 0.5  # between two lines of levels
SUBJECTS = {Command.OPEN: "command", Command.CLOSE: "closing command"}

_TAP_RATIO = 20  # over the resting noise
_HUM_PEAK = 2  # times the amplitude of its fundamental
_LOWEST_SUPPLY = 0.7  # of the usual; a trip coil must still work there
_DIP_SHARE = 0.5  # of the steady current, at the bottom of the armature's dip
_CLIPPED_V = 0.99 * FULL_SCALE_V


def published_levels(state_dir: Path, seconds: float) -> Iterator[LiveLevels]:
    """The running daemon's levels, every `STEP_S`. They end early if it stops listening."""
    for _ in range(max(round(seconds / STEP_S), 1)):
        time.sleep(STEP_S)
        daemon_status = read_status(state_dir)
        if not (daemon_status and daemon_status.armed and is_running(state_dir)):
            return
        yield daemon_status.live


def watch(readings: Iterable[LiveLevels], commands: int, show: Callable[[str], None]) -> list[LiveLevels]:
    """Prompt the user, show each reading as it comes, and return them all. `commands` is how many are wired."""
    wanted = "an opening and a closing command" if commands > 1 else "an opening command"
    show(f"Tap beside each sensor, and apply {wanted}.")
    seen = []
    for levels in readings:
        show(str(levels))
        seen.append(levels)
    return seen


def check_taps(seen: Sequence[LiveLevels], at_rest: Sequence[SensorLevels]) -> Iterator[CheckResult]:
    """Check that each sensor rose clear of its noise and hum."""
    for index, rest in enumerate(at_rest):
        peak_g = max(levels.sensors[index].peak_g for levels in seen)
        is_detected = bool(rest.noise_g) and peak_g > _TAP_RATIO * (rest.noise_g or 0) + _HUM_PEAK * (rest.hum_g or 0)
        advice = "felt no tap; check its input, cable and mounting"
        yield check(f"sensor {rest.name}", f"felt a tap, of {peak_g:.3g} g", None if is_detected else advice)


def check_commands(seen: Sequence[LiveLevels], start: LiveLevels, trigger: Trigger | None) -> Iterator[CheckResult]:
    """Check that each command came after the reading `start` and, where the wiring is known, at a good level."""
    counts_before, levels_v = {one.name: one.count for one in start.commands}, {}
    for states in zip(*(levels.commands for levels in seen), strict=True):
        command, count = Command(states[-1].name), states[-1].count - counts_before.get(states[-1].name, 0)
        subject = SUBJECTS[command]
        advice = f"no {subject} seen; check the isolator or probe, and [trigger]"
        yield check("trigger", f"{count} {subject}(s) seen", None if count > 0 else advice)
        if count > 0 and trigger and trigger.mode == "analog":
            levels_v[command] = max(trigger.sign * state.peak_v for state in states)
            yield _check_level(subject, levels_v[command], trigger)
    if trigger and trigger.is_shared and not trigger.amperes_per_volt and len(levels_v) == len(Command):
        both_v = levels_v[Command.OPEN] - levels_v[Command.CLOSE]
        advice = (
            f"the two commands at once would give {both_v:.2f} V, so an opening that overlaps a closing command"
            " cannot be timed; if they can overlap, make the opening's level exceed the closing's by threshold_v"
        )
        problem = None if both_v > trigger.on_v else advice
        yield check("shared input", "an opening shows through a closing", problem, "warn")


def _check_level(subject: str, level_v: float, trigger: Trigger) -> CheckResult:
    """Check a command's margins to the threshold and to full scale. `level_v` is positive in its direction."""
    if scale := trigger.amperes_per_volt:
        reaches, remedy = f"reaches {level_v * scale:.2f} A", "use another range of the probe, or set threshold_v"
        is_weak = _LOWEST_SUPPLY * _DIP_SHARE * level_v < trigger.on_v
    else:
        reaches, remedy = f"reaches {trigger.sign * level_v:.2f} V", "adjust the divider"
        is_weak = level_v - (1 - _LOWEST_SUPPLY) * abs(level_v) < trigger.on_v
    advice = f"{reaches}, close to the threshold or to the {FULL_SCALE_V:g} V limit; {remedy}"
    return check(subject, reaches, advice if is_weak or abs(level_v) > _CLIPPED_V else None, "warn")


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
            remember(state_dir, description, steps)
        except OSError as error:
            yield CheckResult("warn", "warm start", f"cannot keep the result in {state_dir}: {error.strerror}")
    else:  # which shows nothing, since every input may be empty
        steps = stepping_device(state_dir) == description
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
