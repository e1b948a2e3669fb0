"""Time axes: which columns of a file are one, and the rate and start that they give the others."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import groupby

import numpy as np

from daqmon.base.errors import DaqmonError
from daqmon.base.text import DAY_S
from daqmon.files.formats.dialects import TIME_NAME
from daqmon.files.formats.header import Header
from daqmon.files.recording import SECONDS_PER_UNIT, SIGNAL_UNITS, Samples, Track, unit_key

# Only in a rising column does such a word name an axis: `X105_DE_time` is a signal against time.
_TIME_WORD = re.compile(r"time|zeit|(?<![a-z])t(?![a-z])", re.I)

_FITTED_TIMES = 500_000
_SHAPED_SAMPLES = 60_000  # enough to tell what a column is
_INSPECTED_TIMES = 100
_MOST_DECIMALS = 12
_ROUNDING_ULPS = 2  # of reading a decimal number, and converting its unit
_LEAST_RAMP = 16  # samples; fewer may rise by chance
_RAMP_POINTS = 30
_RAMP_SHARE = 0.8
_CLOCK_SLACK_S = 0.001
_MOST_FALLS = 0.001  # of an axis's steps: a clock that is set back, or blocks that each start again
_USUAL_SHARE = 0.9
_EVEN_SLACK = 0.75  # of a step, or of the last printed digit
_GAP_STEPS = 1.5
_STEADY_SPREAD = 0.25
_THREE_DIGIT_ERROR = 0.005
_LEAST_TICKS = 10  # a clock that ticks less often in the whole recording cannot give the rate
_RATE_SLACK = 0.01


def clock_axis(name: str, offsets_s: Samples, first_time_s: float) -> Track:
    """A time axis made from clock times.

    Its zero is put one day before the first sample, so that it is never mistaken for the time of the command.
    """
    return Track(name, offsets_s + DAY_S, "s", zero_time_s=first_time_s - DAY_S)


def even_rate_hz(times_s: Samples, stated_hz: float | None = None) -> float | None:
    """The sample rate, from a straight line fitted to the rounded times. Raises at a gap or uneven steps."""
    if len(times_s) < 2:
        return stated_hz
    if not np.isfinite(times_s).all():
        raise DaqmonError(f"the time of sample {np.isfinite(times_s).argmin() + 1} is missing")
    stride, steps_s = len(times_s) // _FITTED_TIMES + 1, np.diff(times_s)
    fitted_s = times_s[::stride].astype(np.float64)
    index = stride * (np.arange(len(fitted_s)) - (len(fitted_s) - 1) / 2)
    centered_s = fitted_s - fitted_s.mean()
    step_s, digit_s = float(index @ centered_s / (index @ index)), _last_digit_s(times_s)
    if steps_s.min() == 0 and np.ptp(times_s) < _LEAST_TICKS * digit_s:
        return stated_hz

    short_s, long_s = np.quantile(steps_s[::stride], [0.02, 0.98], method="lower")
    slack_s = _EVEN_SLACK * max(step_s, long_s) + np.zeros(len(fitted_s))
    # A spreadsheet's scientific format keeps three digits, so its later times are the coarser.
    if all(float(f"{time_s:.2e}") == time_s for time_s in times_s[-_INSPECTED_TIMES:]):
        slack_s += _THREE_DIGIT_ERROR * np.abs(fitted_s)
    elif long_s == 0:
        slack_s += _EVEN_SLACK * digit_s
    is_steady = long_s > 0 and long_s - short_s < _STEADY_SPREAD * step_s
    longest_s = _GAP_STEPS * step_s + (0 if is_steady else digit_s)
    if step_s <= 0 or steps_s.max() > longest_s or (np.abs(centered_s - step_s * index) > slack_s).any():
        where = int(np.abs(steps_s - step_s).argmax()) + 2
        raise DaqmonError(f"the times do not rise evenly, worst at sample {where}: rows are missing or out of order")

    # Of the rates that fit to the last sample, the stated one or else the roundest is the instrument's.
    rates_hz = [stated_hz, *(float(f"{1 / step_s:.{digits}g}") for digits in range(5, 12))]
    fitting = (hz for hz in rates_hz if hz and abs(1 / hz - step_s) * len(times_s) < max(step_s, digit_s) / 2)
    return next(fitting, 1 / step_s)


def _last_digit_s(times_s: Samples) -> float:
    """The coarsest resolution of the times. It varies in formats that keep significant digits, not decimals."""
    largest_s = np.abs(times_s[[0, -1]]).max()
    digits_s = [float(np.spacing(largest_s))]
    spread_out = times_s[:: len(times_s) // _INSPECTED_TIMES | 1]
    for part in (spread_out, times_s[:_INSPECTED_TIMES], times_s[-_INSPECTED_TIMES:]):
        part, error_s = part.astype(np.float64), _ROUNDING_ULPS * digits_s[0]
        if np.ptp(part) > 0 or len(digits_s) == 1:
            decimals = (n for n in range(_MOST_DECIMALS) if np.abs(np.round(part, n) - part).max() <= error_s)
            digits_s.append(10.0 ** -next(decimals, _MOST_DECIMALS))
    if np.array_equal(spread_out, spread_out.astype(np.float32)):
        digits_s.append(float(np.spacing(np.float32(largest_s))))
    return max(digits_s)


def _rises(column: Samples) -> bool:
    part = column[:_SHAPED_SAMPLES]
    part = part[np.isfinite(part)]
    falls = np.count_nonzero(part[1:] < part[:-1])
    return bool(len(part) > 2 and part.max() > part[0] and falls <= _MOST_FALLS * len(part))


def _is_row_numbers(column: Track) -> bool:
    if unit_key(column.unit) in SECONDS_PER_UNIT or not _rises(column.samples):
        return False
    return bool(np.mean(np.diff(column.samples[:_SHAPED_SAMPLES]) == 1) > _USUAL_SHARE)


def _is_named_as_time(column: Track) -> bool:
    if unit_key(column.unit) in SECONDS_PER_UNIT:
        return True
    if TIME_NAME.fullmatch(column.name):  # a lone letter may also be an accelerometer's axis, or a temperature
        return len(column.name) > 1 or _rises(column.samples)
    return bool(_TIME_WORD.search(column.name)) and _is_ramp(column)


def _is_ramp(column: Track) -> bool:
    """Whether a column is a straight line, which no sensor gives. It may be rounded, or have a gap."""
    if len(column.samples) < _LEAST_RAMP or not _rises(column.samples):
        return False
    part = column.samples[:_SHAPED_SAMPLES]
    part = part[np.isfinite(part)]
    steps = np.diff(part[:: len(part) // _RAMP_POINTS + 1])
    step = float(np.median(steps))
    return bool(np.mean(np.abs(steps - step) < step / 2) > _RAMP_SHARE)


def is_axis(column: Track) -> bool:
    """Whether a column holds times or row numbers, rather than a signal."""
    if unit_key(column.unit) in SIGNAL_UNITS:
        return False
    return _is_named_as_time(column) or _is_row_numbers(column) or _is_ramp(column)


def with_axis(header: Header, axis: Track) -> Header:
    """The header with an axis's timing, which overrides its own: a user who cuts rows leaves the header as it was."""
    values = axis.samples
    if values.size and np.isnan(values[-1]):  # a rule under the table, or the padding of a shorter column
        values = values[: len(values) - int(np.isnan(values[::-1]).argmin())]
    if not values.size:
        return header
    if _is_row_numbers(axis):
        return _with_row_numbers(header, values)
    second = SECONDS_PER_UNIT.get(unit_key(axis.unit or header.time_unit)) or _fitting_unit_s(values, header)
    if second is None and header.rate_hz and not _is_named_as_time(axis):  # perhaps a frequency or an angle
        if values[0] < 0 and header.start_s is None:
            return replace(header, start_problem=f"{axis.name or 'a column'} may be its time axis, in an unknown unit")
        return header

    times_s = values if second in (None, 1) else values.astype(np.float64) * (second or 1)
    rate_hz, start_s = even_rate_hz(times_s, header.rate_hz), float(times_s[0])
    first_time_s = axis.zero_time_s + start_s if axis.zero_time_s else header.first_time_s
    header = replace(header, rates_hz=(rate_hz,) if rate_hz else header.rates_hz, first_time_s=first_time_s)
    if start_s >= 0 and header.starts_before_zero:
        return header  # the axis counts from the first sample or from midnight, and the settings place the trigger
    trigger_s = header.trigger_clock_s - math.fmod(start_s, DAY_S) if header.trigger_clock_s else 0
    if _CLOCK_SLACK_S < trigger_s <= times_s[-1] - start_s:
        header = replace(header, start_problem=f"its trigger time is {1e3 * trigger_s:.1f} ms after its first sample")
    return replace(header, start_s=start_s, lead_samples=None)


def _fitting_unit_s(values: Samples, header: Header) -> float | None:
    """The unit in which an axis that names none agrees with the stated rate."""
    steps_a_sample = float(values[-1] - values[0]) / max(len(values) - 1, 1) * (header.rate_hz or 0)
    return next((s for s in SECONDS_PER_UNIT.values() if abs(steps_a_sample * s - 1) < _RATE_SLACK), None)


def _with_row_numbers(header: Header, numbers: Samples) -> Header:
    """The header with the start of numbered rows: its own start, plus the first row's number times the step."""
    jumps, first = np.diff(numbers) != 1, float(numbers[0])
    if jumps.any():
        raise DaqmonError(f"the row numbers jump after {numbers[jumps.argmax()]:.0f}: rows are missing or out of order")
    if first < 0:  # they count from the trigger, as a stated start does, so the two must not be added
        return replace(header, start_s=None, lead_samples=-first)
    if first <= 1 or (header.start_s is None and not header.lead_samples):
        return header
    if header.rate_hz and header.start_s is not None and not header.lead_samples:
        return replace(header, start_s=header.start_s + first / header.rate_hz)
    return replace(header, start_s=None, lead_samples=None, start_problem=f"its rows are numbered from {first:.0f}")


def _best_axis(axes: Sequence[Track]) -> Track:
    """Of several axes for the same samples, one that shows time zero, or else the plainest."""

    def rank(axis: Track) -> tuple[bool, ...]:
        rises, is_time = _rises(axis.samples), _is_named_as_time(axis) and not _is_row_numbers(axis)
        return rises, is_time, bool(rises and axis.samples[0] < 0), _is_ramp(axis), _is_row_numbers(axis)

    return max(axes, key=rank)


def signal_columns(columns: Sequence[Track], header: Header) -> list[tuple[Track, Header]]:
    """A table's signals, each with the header of its axis. Where each has times of its own, those stand on its left."""
    axes = [column for column in columns if is_axis(column) and (len(columns) > 1 or _is_named_as_time(column))]
    if not axes:
        return [(column, header) for column in columns]
    best = axis = _best_axis(axes)
    is_in_pairs = columns[0] is axes[0] and columns[-1] is not axes[-1]
    header_of, signals = cache(partial(with_axis, header)), []
    for is_run_of_axes, run in groupby(columns, key=set(axes).__contains__):
        if not is_run_of_axes:
            signals += [(column, header_of(axis)) for column in run]
        elif is_in_pairs:
            own = _best_axis(list(run))
            is_plain = _is_named_as_time(own) and _rises(own.samples) and not _is_row_numbers(own)
            firsts_s, lasts_s = _ends_s(own, best)  # a time of day and a time from the trigger do not overlap
            axis = own if is_plain and firsts_s.max() <= lasts_s.min() else best
    return signals


def _ends_s(*axes: Track) -> tuple[Samples, Samples]:
    """The earliest time on each axis, and the latest."""
    seconds = np.array([SECONDS_PER_UNIT.get(unit_key(axis.unit), 1) for axis in axes])
    return seconds * [np.nanmin(a.samples) for a in axes], seconds * [np.nanmax(a.samples) for a in axes]


def with_own_axis(header: Header, vector: Track, axes: Sequence[Track]) -> Header:
    """The header with the timing of a vector's time axis, for formats that have no column order.

    The axis must be as long as the vector. If several are, one with a matching name is preferred.
    """
    fitting = [axis for axis in axes if len(axis.samples) == len(vector.samples)]
    same_name = [axis for axis in fitting if _stem(axis.name) == _stem(vector.name)]
    candidates = same_name or [axis for axis in fitting if _is_named_as_time(axis)] or fitting
    if not candidates:
        stray = next((axis for axis in axes if _is_named_as_time(axis) and axis.samples[0] < 0), None)
        if stray and header.start_s is None:
            return replace(header, start_problem=f"its time axis {stray.name} differs in length from {vector.name}")
        return header
    if len(time_axes := [axis for axis in candidates if _is_named_as_time(axis) and not axis.zero_time_s]) > 1:
        firsts_s, lasts_s = _ends_s(*time_axes)
        spans_s, zeros_s = lasts_s - firsts_s, np.minimum(firsts_s, 0)
        if np.ptp(spans_s) > _RATE_SLACK * spans_s[0] or np.ptp(zeros_s) > spans_s[0] / len(vector.samples):
            problem = f"either {time_axes[0].name} or {time_axes[-1].name} may be the time axis of {vector.name}"
            header = replace(header, rates_hz=(), start_s=None, lead_samples=None)
            return replace(header, rate_problem=problem, start_problem=problem)
    return with_axis(header, _best_axis(candidates))


def _stem(name: str) -> str:
    """A name without its time word, so that `Data1_time_AI_1` matches `Data1_AI_1`."""
    return re.sub(r"[\W_]", "", _TIME_WORD.sub("", name)).lower()
