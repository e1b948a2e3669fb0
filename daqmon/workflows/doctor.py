"""Checks of the host and the rig. Each failure says what to do."""

import ctypes
import os
import shutil
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from daqmon.archive import database, events
from daqmon.base.text import utc
from daqmon.config import Config
from daqmon.rig import sensor_watch
from daqmon.rig.description import Rig
from daqmon.status.pulse import is_running
from daqmon_drivers.device import RATE_HZ, Block, Device, DeviceError, Floats, to_samples
from daqmon_drivers.settings import FULL_SCALE_V, Sensor
from daqmon_drivers.trigger.cutter import Cutter, Window
from daqmon_models.signal.screening import moved, rest_noise_g, screen
from daqmon_models.waveform import Waveform

_TIME_ERROR = 5  # adjtimex(2): the clock is not synchronised
_REST_S = 2


@dataclass(frozen=True)
class Finding:
    state: Literal["ok", "note", "warn", "FAIL"]
    subject: str
    text: str


def _check(subject: str, good: str, problem: str | None, state: Literal["warn", "FAIL"] = "FAIL") -> Finding:
    return Finding(state, subject, problem) if problem else Finding("ok", subject, good)


def check_host(config: Config, state_dir: Path) -> Iterator[Finding]:
    existing = next(folder for folder in (state_dir.absolute(), *state_dir.absolute().parents) if folder.exists())
    for path in filter(None, [existing, state_dir / database.FILE_NAME, config.log.file and config.log.file.parent]):
        if path.exists() or path.name != database.FILE_NAME:
            advice = f"cannot write to {path}; run this as the service's user, or create it and correct its owner"
            yield _check("permissions", f"{path} is writable", None if os.access(path, os.W_OK) else advice)
    free_mb = shutil.disk_usage(existing).free / 1e6
    low = f"only {free_mb:.0f} MB is free; clear space on {existing}" if free_mb < config.limits.free_disk_mb else None
    yield _check("disk", f"{free_mb:,.0f} MB free", low)
    # All zeros asks for the state and sets nothing; 512 bytes hold a struct timex on any Linux.
    synchronised = ctypes.CDLL(None).adjtimex(ctypes.create_string_buffer(512)) not in (-1, _TIME_ERROR)
    advice = "not synchronised; point chrony or systemd-timesyncd at the station's time source"
    yield _check("clock", f"synchronised, {utc(time.time(), 'seconds')}", None if synchronised else advice, "warn")
    if (state_dir / database.FILE_NAME).exists():
        yield _check_archive(state_dir)


def _check_archive(state_dir: Path) -> Finding:
    try:
        with database.opened(state_dir) as db:
            damage, last = database.damage(db), events.latest(db, 1, events.Filter(imported=False))
    except database.ERRORS as error:
        return Finding("FAIL", "archive", database.trouble(error))
    if last and last[0].time_s > time.time() + 60:
        return Finding("FAIL", "clock", f"it is behind the last operation, at {utc(last[0].time_s)}; set the time")
    return _check("archive", "sound", damage and f"damaged ({damage}); move it away and restore a backup")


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
        for name, answer in getattr(device, "facts", dict)().items():
            yield Finding("note", name, answer)
        began_s = time.monotonic()
        block = _read(device, device.settle_samples + to_samples(_REST_S))
        yield Finding("note", "stream", f"{block.length} samples arrived in {time.monotonic() - began_s:.1f} s")
        for sensor, row in zip(config.sensor, block.sensors_g, strict=True):
            yield from _check_sensor(sensor, row, device.settle_samples, config)
        if config.trigger.mode == "analog":
            yield _check_resting_command(block.commands_v[0, -RATE_HZ:], config)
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


def _check_sensor(sensor: Sensor, row_g: Floats, settle_samples: int, config: Config) -> Iterator[Finding]:
    subject, levels = f"sensor {sensor.name}", sensor_watch.measure(sensor.name, row_g[-RATE_HZ:])
    yield _check(subject, levels.summary, sensor_watch.problem(levels, sensor, config.limits))
    if not settle_samples:
        return
    tenth = RATE_HZ // 10
    offsets_g = np.abs(
        np.median(row_g[: len(row_g) // tenth * tenth].reshape(-1, tenth), axis=1) - (levels.offset_g or 0)
    )
    settled_s = (np.flatnonzero(offsets_g > 0.1 * config.limits.rest_offset_g).max(initial=-1) + 1) / 10
    slow = (
        f"took {settled_s:.1f} s to settle; raise device.settle_s above that"
        if settled_s > config.device.settle_s
        else None
    )
    yield _check(subject, f"settled within {settled_s:.1f} s", slow)
    step_v = offsets_g.max() * sensor.sensitivity_mv_per_g / 1e3
    absent = "no bias step at switch-on: the input is open, or was already powered; confirm by tapping, with --live"
    yield _check(
        subject,
        f"a {step_v:.1f} V bias step at switch-on shows it is powered",
        absent if step_v < 0.5 else None,
        "warn",
    )


def _check_resting_command(volts: Floats, config: Config) -> Finding:
    trigger = config.trigger
    sign = 1 if trigger.edge == "rising" else -1
    rest_v = float(np.median(volts))
    released = sign * (trigger.threshold_v - rest_v) > trigger.hysteresis_v + 6 * (rest_noise_g(volts) or 0)
    advice = (
        f"rests at {rest_v:.2f} V, which never releases the trigger; check the isolator, trigger.edge and threshold_v"
    )
    return _check("command", f"rests at {rest_v:.2f} V", None if released else advice)


def _live(device: Device, config: Config, seconds: float, show: Callable[[str], None]) -> Iterator[Finding]:
    """The tap and trigger test."""
    show(f"For {seconds:g} s: tap beside each sensor, and apply an opening command to the isolator.")
    cutter, windows = Cutter(len(config.sensor), config.trigger), []
    tapped = [False] * len(config.sensor)
    for _ in range(max(round(2 * seconds), 1)):
        block = _read(device, RATE_HZ // 2)
        windows += [window for window in cutter.feed(block) if window.commanded]
        peaks_g = np.abs(block.sensors_g - np.median(block.sensors_g, axis=1, keepdims=True)).max(axis=1)
        tapped = [
            was or peak > 20 * (rest_noise_g(row) or np.inf)
            for was, peak, row in zip(tapped, peaks_g, block.sensors_g, strict=True)
        ]
        levels = "  ".join(f"{sensor.name} {peak:7.2f} g" for sensor, peak in zip(config.sensor, peaks_g, strict=True))
        command = f"command {block.commands_v.min():5.2f} to {block.commands_v.max():5.2f} V"
        show(f"{levels}  {command}  triggers {len(windows)}")
    for sensor, felt in zip(config.sensor, tapped, strict=True):
        yield _check(
            f"sensor {sensor.name}", "felt a tap", None if felt else "felt no tap; check its input, cable and mounting"
        )
    yield _check(
        "trigger",
        f"{len(windows)} command(s) seen",
        None if windows else "no command seen; check the isolator and [trigger]",
    )
    if windows:
        yield from _check_operation(windows[-1], config)


def _check_operation(window: Window, config: Config) -> Iterator[Finding]:
    after = window.sensors_g[:, window.pre_samples :].astype(np.float64)
    command_v = window.command_v[window.pre_samples :]
    if config.trigger.mode == "analog":
        level_v = float(command_v.max() if config.trigger.edge == "rising" else command_v.min())
        poor = abs(level_v - config.trigger.threshold_v) < 0.5 or abs(level_v) > 0.99 * FULL_SCALE_V
        advice = f"reaches {level_v:.2f} V, close to the threshold or to the 5 V limit; adjust the divider"
        yield _check("command", f"reaches {level_v:.2f} V", advice if poor else None, "warn")
    for sensor, row, history in zip(config.sensor, after, window.history.astype(np.float64), strict=False):
        waveform = Waveform(row, rest_noise_g=rest_noise_g(history), range_g=sensor.limit_g)
        if moved(waveform):
            flaw = screen(waveform)
            remedy = f"{flaw.reason}; move the sensor further away, or fit a less sensitive one" if flaw else None
            yield _check(f"sensor {sensor.name}", f"peaks at {np.abs(row).max():.0f} of {sensor.limit_g:g} g", remedy)
