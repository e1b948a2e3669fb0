"""Cut the capture that follows a recording's command."""

import math
from pathlib import Path
from typing import cast

import numpy as np

from daqmon.base.errors import DaqmonError
from daqmon.base.text import DAY_S, HOUR_S
from daqmon.domain.breaker_model import BreakerModel
from daqmon.domain.capture import COIL_CHANNEL, COMMAND_CHANNEL, IMPORT_SOURCE, Capture, Context, Kind
from daqmon.files import clock, convert
from daqmon.files.formats import read_recording
from daqmon.files.read_options import ReadOptions
from daqmon.files.recording import Recording, Track
from daqmon.files.time_zero import CommandLocator
from daqmon_drivers.trigger.cutter import PRE_SAMPLES
from daqmon_models.arrays import RATE_HZ, RECORD_MS, Floats, samples_in
from daqmon_models.signal.screening import pinned_level, rest_noise_g
from daqmon_models.waveform import UNKNOWN_CONDITIONS

_HISTORY_S = 1.0  # in which to find the resting noise
_SETTLING_S = 0.01  # read past the window, for the resampling filter
_MOST_MISSING_S = 0.001  # at the start of a sensor that is timed from another


@np.errstate(all="ignore")  # samples that overflow are found, and reported, when the capture is screened
def read_capture(path: Path, options: ReadOptions, model: BreakerModel | None = None) -> Capture:
    """Read a file's capture, in g at 25.6 kS/s. It is an opening, unless the file or the options say otherwise."""
    recording = read_recording(path, options.decimal_mark)
    locator = CommandLocator(recording, options, model)
    sensors, command, coil = locator.sensors, locator.command, locator.coil
    rate = convert.rate_hz(sensors[0], options)
    command_s, _ = locator.locate()
    indices = _command_indices(sensors, command_s, rate)
    own_window_ms = recording.note.window_ms if recording.note else RECORD_MS
    window_ms = model.window_ms if model else options.window_ms or own_window_ms
    read_s = window_ms / 1e3 + _SETTLING_S
    excerpts = [convert.excerpt_g(s, options, at, _HISTORY_S, read_s) for s, at in zip(sensors, indices, strict=True)]
    pre = min(PRE_SAMPLES, *(anchor for _, anchor in excerpts))
    post = min(samples_in(window_ms), *(len(row) - anchor for row, anchor in excerpts))
    if recording.gap and post < samples_in(window_ms):
        raise DaqmonError(recording.gap)
    rows = [row[anchor - pre : anchor + post] for row, anchor in excerpts]
    channels = [
        convert.setup(s, options, _range_g(s, options, at, read_s)) for s, at in zip(sensors, indices, strict=True)
    ]

    for track, channel in ((command, COMMAND_CHANNEL), (coil, COIL_CHANNEL)):
        if not track:
            continue
        line = _auxiliary_row(track, options, indices[0] / rate - convert.lag_s(sensors[0], track), pre, post)
        # A coil current is measured, so it must be whole. A command is only shown.
        if line is not None and (track is command or np.isfinite(line[pre:]).all()):
            rows.append(line)
            channels.append(channel)

    known = recording.note.conditions if recording.note else UNKNOWN_CONDITIONS
    if options.conditions:  # the user's table outranks an export's note
        known = known.model_copy(update=options.conditions.of(path).model_dump(exclude_none=True))
    context = Context(
        time_s=command_time_s(path, recording, sensors[0], indices[0] / rate, options)[0],
        source=IMPORT_SOURCE,
        simulated=recording.simulated,
        channels=tuple(channels),
        command=Kind(options.kind or Kind.OPENING),
        trigger_sample=max(indices[0], 0),
        pre_samples=pre,
        window_ms=window_ms,
        rest_noise_g=tuple(_rest_noise_g(row, anchor) for row, anchor in excerpts),
        conditions=known,
        origin=path.name.encode(errors="replace").decode(),
        later_stroke_s=locator.later_stroke_s(command_s, window_ms / 1e3),
    )
    capture = Capture(context, np.array(rows, dtype=np.float32))
    return capture.with_context(**recording.note.context_fields()) if recording.note else capture


def _command_indices(sensors: list[Track], command_s: float, rate: float) -> list[int]:
    """The index of the command's sample in each sensor's track."""
    indices = []
    for sensor in sensors:
        own_s, end_s = command_s - convert.lag_s(sensors[0], sensor), len(sensor.samples) / rate
        if not own_s < end_s - 0.5 / rate:
            raise DaqmonError(
                f"the command at {1e3 * own_s:.6g} ms lies past its end, at {1e3 * end_s:.1f} ms; give --command-at MS"
            )
        if own_s < min(command_s, 0) - _MOST_MISSING_S:
            raise DaqmonError(
                f"channel {sensor.name} starts {-1e3 * own_s:.6g} ms after the command; choose with --channel"
            )
        indices.append(round(own_s * rate))
    return indices


def _auxiliary_row(track: Track, options: ReadOptions, command_s: float, pre: int, post: int) -> Floats | None:
    """A command in volts or a coil current in amperes, cut to the window; None if the track does not cover it."""
    if track.defect or not convert.has_usable_rate(track, options):
        return None
    rate = convert.rate_hz(track, options)
    if not track.samples.size or not -_MOST_MISSING_S <= command_s < len(track.samples) / rate:
        return None
    line = convert.resampled_command(track.samples, rate, round(command_s * rate), pre, pre + post)
    return line * convert.si_per_value(track)


def _range_g(sensor: Track, options: ReadOptions, at: int, duration_s: float) -> float | None:
    """The level at which a sensor clipped, found before resampling rounds off its flat tops."""
    rate = convert.rate_hz(sensor, options)
    window = sensor.samples[max(at, 0) :][: math.ceil(duration_s * rate)]
    level = pinned_level(cast(Floats, window)) if rate != RATE_HZ else None
    return level and level * abs(convert.g_per_value(sensor, options))


def _rest_noise_g(row: Floats, anchor: int) -> float | None:
    """The resting noise: from before the command, or from the record's tail if that is quieter, as in a close-open."""
    before_g = rest_noise_g(row[:anchor])
    return before_g and min(before_g, rest_noise_g(row[anchor:]) or before_g)


def command_time_s(
    path: Path, recording: Recording, sensor: Track, command_s: float, options: ReadOptions
) -> tuple[float, str]:
    """The command's time since 1970, and the source of that time. `command_s` counts from the sensor's first sample."""
    after_zero_s = (sensor.start_s or 0) + command_s
    if abs(after_zero_s) < 1 / RATE_HZ:
        after_zero_s = 0  # the nearest sample stands for time zero
    zero_time_s = (recording.note and recording.note.time_s) or sensor.zero_time_s
    header_time_s = clock.timestamp_s(recording.stamp or "", options.date_order)
    if zero_time_s is not None and not clock.is_unset(zero_time_s):
        time_s, source = zero_time_s + after_zero_s, "its own clock"
    elif header_time_s and clock.YEAR_S < header_time_s < clock.LATEST_S:
        counts_from_header = abs(after_zero_s) < HOUR_S  # and not from midnight, or from 1970
        time_s, source = header_time_s + (after_zero_s if counts_from_header else command_s), "the date that it states"
    elif options.needs_date and len(days := clock.possible_days(recording.stamp or "")) > 1:
        readings = " or ".join(map(str, sorted(days)))
        raise DaqmonError(f"its date {recording.stamp!r} may be {readings}; give --date-order dmy, mdy or ymd")
    else:
        time_s, source = path.stat().st_mtime, "when the file was saved, since it has no usable date"
    if not -DAY_S <= time_s < clock.LATEST_S:
        year = 1970 + time_s // clock.YEAR_S
        raise DaqmonError(f"its time is absurd: about the year {year:.6g}, which is outside 1970 to 2099")
    return time_s, source
