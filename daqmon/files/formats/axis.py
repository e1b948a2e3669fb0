"""Time axes: which columns of a file are one, and the rate and start that they give the others."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from daqmon.base.errors import DaqmonError
from daqmon.files.clock import DAY_S
from daqmon.files.formats.dialects import TIME_NAME
from daqmon.files.formats.header import Header
from daqmon.files.recording import Samples, Track
from daqmon.files.units import SECONDS_PER_UNIT, SIGNAL_UNITS, unit_key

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


@dataclass(frozen=True)
class Timing:
    """The fields of a `Track` that say when its samples were taken."""

    rate_hz: float | None = None
    start_s: float | None = None
    zero_time_s: float | None = None
    rate_problem: str | None = None
    start_problem: str | None = None
    lead_samples: float | None = None

    def on(self, track: Track) -> Track:
        return replace(track, **vars(self))


def clock_axis(name: str, offsets_s: Samples, first_time_s: float) -> Track:
    """An axis of clock times. It counts from a day earlier, so that it does not seem to start just after a trigger."""
    return Track(name, offsets_s + DAY_S, "s", zero_time_s=first_time_s - DAY_S)


def even_rate_hz(times_s: Samples, stated_hz: float | None = None) -> float | None:
    """The rate of a straight line fitted to the times, each of which is rounded. A gap is refused."""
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
    """What the times are rounded to, where that is coarsest: some formats keep significant digits, not decimals."""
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


def _numbers_rows(column: Track) -> bool:
    if unit_key(column.unit) in SECONDS_PER_UNIT or not _rises(column.samples):
        return False
    return bool(np.mean(np.diff(column.samples[:_SHAPED_SAMPLES]) == 1) > _USUAL_SHARE)


def _is_named_as_time(column: Track) -> bool:
    if unit_key(column.unit) in SECONDS_PER_UNIT:
        return True
    is_time_name = bool(TIME_NAME.fullmatch(column.name))
    if is_time_name and len(column.name) > 1:  # a lone letter may also be an accelerometer's axis, or a temperature
        return True
    if is_time_name:
        return _rises(column.samples)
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
    if unit_key(column.unit) in SIGNAL_UNITS:
        return False
    return _is_named_as_time(column) or _numbers_rows(column) or _is_ramp(column)


def header_timing(header: Header) -> Timing:
    start_s, lead_samples = header.start_s, None
    if header.lead_samples and not start_s:
        if header.rate_hz:
            start_s = -header.lead_samples / header.rate_hz
        else:
            lead_samples = header.lead_samples
    zero_time_s = None if header.first_time_s is None else header.first_time_s - (start_s or 0)
    return Timing(header.rate_hz, start_s, zero_time_s, header.rate_problem, header.start_problem, lead_samples)


def axis_timing(axis: Track, header: Header) -> Timing:
    """The timing that an axis gives. It outranks the header, which a user who cuts the rows leaves as it was."""
    values = axis.samples
    if values.size and np.isnan(values[-1]):  # a rule under the table, or the padding of a shorter column
        values = values[: len(values) - int(np.isnan(values[::-1]).argmin())]
    if not values.size:
        return header_timing(header)
    if _numbers_rows(axis):
        return _row_number_timing(values, header)
    second = SECONDS_PER_UNIT.get(unit_key(axis.unit or header.time_unit)) or _fitting_unit_s(values, header)
    if second is None and header.rate_hz and not _is_named_as_time(axis):
        timing = header_timing(header)  # perhaps a frequency or an angle
        if values[0] < 0 and timing.start_s is None:
            return replace(timing, start_problem=f"{axis.name or 'a column'} may be its time axis, in an unknown unit")
        return timing

    times_s = values if second in (None, 1) else values.astype(np.float64) * (second or 1)
    rate_hz, start_s = even_rate_hz(times_s, header.rate_hz), float(times_s[0])
    timing = header_timing(replace(header, rates_hz=(rate_hz,)) if rate_hz else header)
    if start_s >= 0 and timing.start_s is not None and timing.start_s < 0:
        # The axis counts from the first sample or from midnight, and the settings say where the trigger is.
        shift_s = start_s - timing.start_s
        return replace(timing, zero_time_s=axis.zero_time_s + shift_s if axis.zero_time_s else timing.zero_time_s)
    if header.trigger_clock_s and start_s + _CLOCK_SLACK_S < header.trigger_clock_s <= times_s[-1]:
        after_ms = 1e3 * (header.trigger_clock_s - start_s)
        timing = replace(timing, start_problem=f"its trigger time is {after_ms:.1f} ms after its first sample")
    first_time_s = header.first_time_s
    zero_time_s = axis.zero_time_s or (None if first_time_s is None else first_time_s - start_s)
    return replace(timing, start_s=start_s, zero_time_s=zero_time_s)


def _fitting_unit_s(values: Samples, header: Header) -> float | None:
    """The unit in which an axis that names none agrees with the stated rate."""
    if not header.rate_hz or len(values) < 2:
        return None
    step = float(values[-1] - values[0]) / (len(values) - 1)
    fitting = (unit_s for unit_s in SECONDS_PER_UNIT.values() if abs(step * unit_s * header.rate_hz - 1) < _RATE_SLACK)
    return next(fitting, None)


def _row_number_timing(numbers: Samples, header: Header) -> Timing:
    """The timing of numbered rows: the header's start, plus a row's number times the step."""
    jumps = np.diff(numbers) != 1
    if jumps.any():
        raise DaqmonError(f"the row numbers jump after {numbers[jumps.argmax()]:.0f}: rows are missing or out of order")
    timing, first = header_timing(header), float(numbers[0])
    if first in (0, 1) or (first > 0 and timing.start_s is None):
        return timing
    if not timing.rate_hz and first < 0:
        return replace(timing, lead_samples=-first)
    if not timing.rate_hz:
        return replace(timing, start_s=None, start_problem=f"its rows are numbered from {first:.0f}, at no stated rate")
    if first < 0 and timing.start_s:  # both count from the trigger, so they must not be added
        return replace(timing, start_s=first / timing.rate_hz)
    return replace(timing, start_s=(timing.start_s or 0) + first / timing.rate_hz)


def best_axis(axes: Sequence[Track]) -> Track:
    """Of several axes for the same samples, one that shows time zero, or else the plainest."""

    def merit(axis: Track) -> tuple[bool, ...]:
        rises, is_time = _rises(axis.samples), _is_named_as_time(axis) and not _numbers_rows(axis)
        return rises, is_time, bool(rises and axis.samples[0] < 0), _is_ramp(axis), _numbers_rows(axis)

    return max(axes, key=merit)


def timed_columns(columns: Sequence[Track], header: Header) -> list[Track]:
    """The signal columns, with their timing. Where each channel has times of its own, those stand on its left."""
    axes = [column for column in columns if is_axis(column)]
    if len(columns) == 1 and not _is_named_as_time(columns[0]):
        axes = []
    best = best_axis(axes) if axes else None
    is_in_pairs = bool(axes) and columns[0] is axes[0] and columns[-1] is not axes[-1]
    timings: dict[Track | None, Timing] = {None: header_timing(header)}
    timed: list[Track] = []
    axis = best
    for is_run_of_axes, run in groupby(columns, key=set(axes).__contains__):
        if is_run_of_axes:
            own = best_axis(list(run))
            is_plain = _is_named_as_time(own) and _rises(own.samples) and not _numbers_rows(own)
            axis = own if is_in_pairs and is_plain and best and _overlap(own, best) else best
            continue
        if axis and axis not in timings:
            timings[axis] = axis_timing(axis, header)
        timed += map(timings[axis].on, run)
    return timed


def _ends_s(axis: Track) -> tuple[float, float]:
    second = SECONDS_PER_UNIT.get(unit_key(axis.unit), 1)
    return float(np.nanmin(axis.samples)) * second, float(np.nanmax(axis.samples)) * second


def _overlap(one: Track, other: Track) -> bool:
    """Whether two axes share any time. A time of day and a time from the trigger do not."""
    firsts_s, lasts_s = zip(_ends_s(one), _ends_s(other), strict=True)
    return max(firsts_s) <= min(lasts_s)


def own_axis_timing(column: Track, axes: Sequence[Track], header: Header) -> Timing:
    """The timing of a vector in a format with no column order. Its axis has its length and, if several do, its name."""
    fitting = [axis for axis in axes if len(axis.samples) == len(column.samples)]
    namesakes = [axis for axis in fitting if _stem(axis.name) == _stem(column.name)]
    candidates = namesakes or [axis for axis in fitting if _is_named_as_time(axis)] or fitting
    if not candidates:
        timing = header_timing(header)
        stray = next((axis for axis in axes if _is_named_as_time(axis) and axis.samples[0] < 0), None)
        if stray and timing.start_s is None:
            return replace(timing, start_problem=f"its time axis {stray.name} differs in length from {column.name}")
        return timing
    ramps = [axis for axis in candidates if _is_named_as_time(axis) and not axis.zero_time_s]
    rival = next((axis for axis in ramps[1:] if _differ(axis, ramps[0])), None)
    if rival:
        problem = f"either {ramps[0].name} or {rival.name} may be the time axis of {column.name}"
        return Timing(rate_problem=problem, start_problem=problem)
    return axis_timing(best_axis(candidates), header)


def _differ(one: Track, other: Track) -> bool:
    """Whether two axes differ in their duration, or in where they put time zero."""
    ends_s = [_ends_s(one), _ends_s(other)]
    zero_s, span_s = np.transpose([(min(first_s, 0), last_s - first_s) for first_s, last_s in ends_s])
    return bool(np.ptp(span_s) > _RATE_SLACK * span_s[0] or np.ptp(zero_s) > span_s[0] / len(one.samples))


def _stem(name: str) -> str:
    """What `Data1_time_AI_1` shares with `Data1_AI_1`."""
    return re.sub(r"[\W_]", "", _TIME_WORD.sub("", name)).lower()
