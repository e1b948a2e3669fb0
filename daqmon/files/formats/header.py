"""What a file's settings say of its samples: their rate, start, date, names, units and scale."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from daqmon.files import clock
from daqmon.files.formats.dialects import PLAIN, TIME_NAME, Dialect, SettingRole, recognise
from daqmon.files.recording import (
    G_PER_UNIT,
    HERTZ_PER_UNIT,
    SECONDS_PER_UNIT,
    SIGNAL_UNITS,
    VOLTS_PER_UNIT,
    Track,
    unit_key,
)

Setting = tuple[str, object]  # a name, and a number or text
_Value = TypeVar("_Value")

_NAME_AND_UNIT = re.compile(r"(.+?)\s*(?:[(\[](.+)[)\]]|[_ ]([kM]?Hz|[mμµun]?s|sec|seconds))", re.I)
_NUMBER_AND_UNIT = re.compile(r"([-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d+)?)[\s,;]*([^\d\s.,;:/-]\S*)?")
_NO_UNIT = re.compile(r"\d+|peak|pk|rms", re.I)  # what may follow a unit, as in `Units,g,peak`
_LONGEST = 100
_LEAST_RATE_HZ = 1_000
_SAME_RATE = 1.005  # as a ratio; a step may be printed with three digits
_START_SLACK_S = 1e-4
_MOST_DIVISIONS = 40  # from ground, which may lie far off the screen; larger counts are of a finer converter
_MOST_DATES = 50  # of each role, since they are slow to parse
_INSPECTED_SAMPLES = 1_000_000


@dataclass(frozen=True)
class Header:
    """The settings that bear on the samples. Those in tuples are for each channel in turn, or for all."""

    dialect: Dialect = PLAIN
    rates_hz: tuple[float, ...] = ()
    start_s: float | None = None
    lead_samples: float | None = None  # before time zero
    first_time_s: float | None = None  # of the first sample, since 1970
    trigger_clock_s: float | None = None  # since midnight
    stamp: str | None = None  # the recording's date and time of day; midnight if only the date is given
    time_unit: str | None = None
    units: tuple[str, ...] = ()
    names: tuple[str, ...] = ()
    units_per_division: tuple[float, ...] = ()
    multiplier: str | None = None  # this and the rest are clauses for a message
    gain: str | None = None
    count_scale: str | None = None
    rate_problem: str | None = None
    start_problem: str | None = None
    defect: str | None = None

    @property
    def rate_hz(self) -> float | None:
        """The sample rate, unless there is none or there are two."""
        return self.rates_hz[0] if self.rates_hz and max(self.rates_hz) <= min(self.rates_hz) * _SAME_RATE else None

    @property
    def starts_before_zero(self) -> bool:
        return self.start_s < 0 if self.start_s else bool(self.lead_samples)

    def timed(self, track: Track) -> Track:
        """The track with this header's rate, start and clock time."""
        start_s, lead_samples = self.start_s, None if self.start_s else self.lead_samples
        if lead_samples and self.rate_hz:
            start_s, lead_samples = -lead_samples / self.rate_hz, None
        if not self.rate_hz and self.rate_problem:
            track = replace(track, rate_problem=self.rate_problem)
        zero_time_s = None if self.first_time_s is None else self.first_time_s - (start_s or 0)
        track = replace(track, start_s=start_s, lead_samples=lead_samples, start_problem=self.start_problem)
        return replace(track, rate_hz=self.rate_hz, zero_time_s=zero_time_s)

    def over(self, general: "Header") -> "Header":
        """This header, with its unset fields taken from one of wider scope."""
        return replace(general, **{name: value for name, value in vars(self).items() if value not in (None, (), PLAIN)})


def split_key(name: str) -> tuple[str, str | None]:
    """The key and the unit in a setting's name: `Sample rate (kHz)` gives `samplerate` and `kHz`."""
    name, unit = name[:_LONGEST].strip("#%:= \t"), None
    split = _NAME_AND_UNIT.fullmatch(name)
    if split and (len(split[1]) > 1 or not split[3]):  # the `s` of `f_s` and `T_s` is no unit
        name, unit = split[1], split[2] or split[3]
    return re.sub(r"[\W_]", "", name).lower(), unit


def read_header(settings: Iterable[Setting]) -> Header:
    """Interpret settings in the dialect that they show. Those that do not bear on the samples are ignored."""
    keyed = [(name, *split_key(name), value) for name, value in settings]
    keys = {key for _, key, _, _ in keyed}
    dialect = recognise(keys)
    roles = {key: dialect.role(key) for key in keys}
    texts: dict[SettingRole | None, list[str]] = defaultdict(list)
    # Of several times of day, the plainest key's comes first: `Record time` may be a duration.
    for _, key, _, value in sorted(keyed, key=lambda one: len(one[1]) if roles[one[1]] is SettingRole.DATE else 0):
        if isinstance(value, str) and value.strip():
            texts[roles[key]].append(value.strip()[:_LONGEST])
    found = _dates(texts, dialect.date_order) | _labels(texts)
    if layouts := texts[SettingRole.LAYOUT]:
        found["defect"] = f"cannot be told from the others ({layouts[0]}); save a column for each channel"

    numbers: dict[SettingRole | None, list[float]] = defaultdict(list)
    for name, key, name_unit, value in keyed:
        role, (number, own_unit) = roles[key], _number_and_unit(value)
        unit = unit_key(own_unit or name_unit)
        second = SECONDS_PER_UNIT.get(unit or unit_key(found["time_unit"]) or "s")
        clause = f"it states {name.strip()[:_LONGEST]} as {repr(value)[:_LONGEST] if number is None else f'{number:g}'}"
        if number is None:
            if role is SettingRole.START and re.match(r"\s*[-−][\d.,]", str(value)):
                found["start_problem"] = clause
        elif role in (SettingRole.RATE, SettingRole.OTHER_RATE):
            numbers[role].append(number * HERTZ_PER_UNIT.get(unit, 1))
        elif role is SettingRole.STEP and second and number > 0:
            numbers[SettingRole.RATE].append(float(f"{1 / (number * second):.6g}"))
        elif role is SettingRole.LEAD and (key + unit).endswith(("samples", "points")):
            found["lead_samples"] = abs(number)
        elif second and (role is SettingRole.START or (role is SettingRole.LEAD and unit)):
            numbers[SettingRole.START].append(second * (number if role is SettingRole.START else -abs(number)))
        elif role is SettingRole.UNITS_PER_DIVISION and not unit:
            numbers[role].append(number)
        elif role in (SettingRole.COUNT_SCALE, SettingRole.UNITS_PER_DIVISION):
            found["count_scale"] = clause
        elif role in (SettingRole.MULTIPLIER, SettingRole.GAIN) and number not in (0, 1):
            found["gain" if role is SettingRole.GAIN else "multiplier"] = found["count_scale"] = clause
        elif _may_move_time_zero(role, key, number, unit):
            found["start_problem"] = f"{clause}, which may move time zero"

    if starts_s := numbers[SettingRole.START]:
        if max(starts_s) - min(starts_s) > _START_SLACK_S:
            found["start_problem"] = f"it states two starts, {min(starts_s):g} and {max(starts_s):g} s"
        else:
            found["start_s"] = starts_s[0]
    if dialect.trigger_is_unstated:
        found.setdefault("start_problem", f"{dialect.name} does not say which sample is the trigger's")
    rates_hz = [rate for rate in numbers[SettingRole.RATE] or numbers[SettingRole.OTHER_RATE] if 0 < rate < math.inf]
    # Beside a rate that could be vibration's, a slow one is something else's, such as the interval between records.
    rates_hz = [rate for rate in rates_hz if rate >= _LEAST_RATE_HZ] or rates_hz
    if rates_hz and max(rates_hz) > min(rates_hz) * _SAME_RATE:
        found["rate_problem"] = f"it states two sample rates, {min(rates_hz):g} and {max(rates_hz):g} S/s"
    return Header(dialect, tuple(rates_hz), units_per_division=tuple(numbers[SettingRole.UNITS_PER_DIVISION]), **found)


def _labels(texts: dict[SettingRole | None, list[str]]) -> dict[str, Any]:
    """The names and units, as fields of `Header`. A list of either may begin with the time column's."""
    time_units = [
        unit for unit in texts[SettingRole.TIME_UNIT] + texts[SettingRole.UNIT] if unit_key(unit) in SECONDS_PER_UNIT
    ]
    return {
        "time_unit": next(iter(time_units), None),
        "units": tuple(
            unit for unit in texts[SettingRole.UNIT] if unit not in time_units and not _NO_UNIT.fullmatch(unit)
        ),
        "names": tuple(name for name in texts[SettingRole.CHANNEL_NAME] if not TIME_NAME.fullmatch(name)),
    }


def _dates(texts: dict[SettingRole | None, list[str]], order: str | None) -> dict[str, Any]:
    """The dates and clock times, as fields of `Header`. A date and its time of day may be separate settings."""
    triggers, starts, others = (
        texts[role][:_MOST_DATES] for role in (SettingRole.TRIGGER_TIME, SettingRole.START, SettingRole.DATE)
    )
    stamps = [*triggers, *starts, *others]
    first_s, trigger_s = (next(filter(None, map(clock.clock_s, some)), None) for some in (starts, triggers))
    first_time_s = next(filter(None, (clock.timestamp_s(text, order) for text in starts)), None)
    found: dict[str, Any] = {"first_time_s": first_time_s, "trigger_clock_s": trigger_s}
    if dated := {text: days for text in stamps if (days := clock.possible_days(text, order))}:
        best = min(dated, key=lambda text: (len(dated[text]), ":" not in text))
        day = dated[best].pop() if len(dated[best]) == 1 else clock.split_stamp(best)[0]
        times = (clock.split_stamp(text)[1] for text in [best, *stamps])
        found["stamp"] = f"{day} {next(filter(None, times), '00:00:00')}"
    if first_s and trigger_s and trigger_s - first_s > _START_SLACK_S:
        found["start_problem"] = f"its trigger time is {1e3 * (trigger_s - first_s):.1f} ms after its start time"
    return found


def _may_move_time_zero(role: SettingRole | None, key: str, number: float, unit: str) -> bool:
    if not number or unit in SIGNAL_UNITS:  # `Trigger: 2 V` is a level
        return False
    if unit in SECONDS_PER_UNIT and (number < 0 or "offset" in key):  # no length of time is negative
        return True
    return role in (SettingRole.START, SettingRole.LEAD, SettingRole.TRIGGER_TIME, SettingRole.UNKNOWN_TIMING)


def _number_and_unit(value: object) -> tuple[float | None, str | None]:
    if isinstance(value, int | float):
        return (float(value) if math.isfinite(value) else None), None
    found = _NUMBER_AND_UNIT.fullmatch(str(value)[:_LONGEST].replace("−", "-").strip(' \t",;()'))
    return (float(found[1].replace(",", ".")), found[2]) if found else (None, None)


def describe(track: Track, header: Header, position: int = 0, count: int = 1) -> Track:
    """The track with the timing, name, unit and scale that a header gives the channel at `position` among `count`."""
    if len(set(header.names)) == count and track.name in header.names:  # it may list them in another order
        position = header.names.index(track.name)
    unit = track.unit or (_of_channel(header.units, position, count) or "").strip("-") or None
    name = track.name or (header.names[position] if len(header.names) == count else "")
    track = header.timed(replace(track, name=name, unit=unit, defect=track.defect or header.defect))
    if multiplier := header.multiplier or (unit_key(unit) not in G_PER_UNIT and header.gain):
        return replace(track, scale_problem=f"{multiplier}, which may not have been applied")
    is_in_volts = VOLTS_PER_UNIT.get(unit_key(unit)) == 1
    part = track.samples[:_INSPECTED_SAMPLES]
    if not (header.count_scale or is_in_volts or header.units_per_division) or (np.abs(part - part.round()) > 0).any():
        return track

    # The samples are whole numbers, and so are counts or screen points.
    peak, per_division = track.peak or 0, _of_channel(header.units_per_division, position, count)
    points = header.dialect.points_per_division
    if per_division and points and peak <= _MOST_DIVISIONS * points and track.start_s is None:  # with no time column
        return replace(track, ratio=per_division / points)
    if not peak or unit_key(unit) == "mg":  # digital accelerometers give whole thousandths of g
        return track
    clue = header.count_scale or f"it is in {unit}"
    return replace(track, scale_problem=f"{clue}, and its samples are whole numbers")


def _of_channel(values: Sequence[_Value], position: int, count: int) -> _Value | None:
    """One channel's value, from a list that has one for each channel or the same for all."""
    if len(values) == count:
        return values[position]
    return values[0] if len(set(values)) == 1 else None
