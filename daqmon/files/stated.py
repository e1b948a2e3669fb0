"""What a file states beside its samples: a rate, a start and units, under any of their usual names."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Any, Self

from daqmon.files.clock import clock_s, dated_s
from daqmon.files.units import HERTZ_PER_UNIT, SECONDS_PER_UNIT, SIGNAL_UNITS, unit_key

# These match a name in lower case, without its blanks and marks.
_RATE = re.compile(r"fs|sr|srate|fsamp(le)?|sps|samplespersecond|(sampl(e|ing)|scan)(rate|freq(uency)?)|abtastrate")
_PERHAPS_RATE = re.compile(r"rate")  # a shaft's speed is called that too
_STEP = re.compile(
    r"d[tx]|ts|delta[tx]|hresolution|(sampl(e|ing)|time)period"
    r"|(x|t|time|wf|sampl(e|ing)|horiz(ontal)?)?(interval|increment)|(x|t|time)(incr?|step|delta)"
)
_START = re.compile(r"start|[tx]0|start(time|offset|value|zeit)|(x|t|time)(start|org|origin|zero)|wfstartoffset")
_TRIGGER_TIME = re.compile(r"trig(ger)?(time|timestamp|datetime)")
_LEAD = re.compile(r"pretrig(ger)?(time|length)?(?P<counted>samples|points)?")
_TIME_UNIT = re.compile(r"(wf)?(x|h|time|horizontal)units?(string)?")
_UNIT = re.compile(r"(y|v|vertical)?units?(string|label)?")
_PLACE = r"(pos(ition)?|points?|index|idx|samples?|time|offset|delay|percent|ref(erence)?|location|address|at)"
# Each says that time zero is somewhere, but instruments differ in its sign, unit or reference.
_OTHER_TIMING = re.compile(
    rf".*pretrig.*|.*(trig(ger)?|command|cmd|zero|start|first){_PLACE}+|(.*time|[txh]|horiz(ontal)?)(offset|position)"
    r"|(time|[txh]|horiz(ontal)?|acq(uisition)?)?delay(time)?|(time|[tx])(begin|first|min|trig(ger)?)|leadtime"
    r"|n?pre(fault|event)?(samples|points|time|length|cycles)?|trig(ger)?|begin(time)?|(vorlauf|vorgeschichte).*"
)
_KEY_AND_UNIT = re.compile(r"(.+?)\s*(?:[(\[](.+)[)\]]|[_ ]([kM]?Hz|[mμµun]?s|sec|seconds))", re.I)
_NUMBER_AND_UNIT = re.compile(r"([-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d+)?)[\s,;]*([^\d\s.,;:/-]\S*)?")
_NEGATIVE = re.compile(r"\s*[-−][\d.,]")
_LEAST_RATE_HZ = 1_000
_LONGEST = 100
_RATE_SLACK = 0.005  # a step that is printed with three digits
_START_SLACK_S = 1e-4


@dataclass(frozen=True)
class Stated:
    rates_hz: tuple[float, ...] = ()
    start_s: float | None = None
    lead_samples: float | None = None  # before time zero
    first_time_s: float | None = None  # since 1970
    trigger_clock_s: float | None = None  # since midnight
    time_unit: str | None = None
    unit: str | None = None
    not_understood: str | None = None  # a setting that bears on time zero

    @property
    def rate_hz(self) -> float | None:
        return self.rates_hz[0] if self.rates_hz and not self.rate_doubt else None

    @property
    def rate_doubt(self) -> str | None:
        if self.rates_hz and max(self.rates_hz) > min(self.rates_hz) * (1 + _RATE_SLACK):
            return f"it states two sample rates, {min(self.rates_hz):g} and {max(self.rates_hz):g} S/s"
        return None

    def over(self, general: "Stated") -> Self:
        """With what it leaves open taken from a wider scope."""
        own = {field.name: getattr(self, field.name) for field in fields(self)}
        return type(self)(**{name: getattr(general, name) if own[name] in (None, ()) else own[name] for name in own})


def is_setting(name: str) -> bool:
    key, _ = _key_and_unit(name)
    return any(known.fullmatch(key) for known in (_RATE, _STEP, _START, _LEAD, _TIME_UNIT, _UNIT, _OTHER_TIMING))


def is_time_unit_setting(name: str) -> bool:
    return bool(_TIME_UNIT.fullmatch(_key_and_unit(name)[0]))


def read_settings(settings: Iterable[tuple[str, object]]) -> Stated:
    """Each is a name and its value, which is a number or text. Those that do not bear on the samples are ignored."""
    named = [(name, *_key_and_unit(name), value) for name, value in settings]
    if any(key == "hresolution" for _, key, _, _ in named):  # Yokogawa's; other makers mean something else by HOffset
        named = [(name, "start" if key == "hoffset" else key, unit, value) for name, key, unit, value in named]
    found = _text_settings((key, value) for _, key, _, value in named if isinstance(value, str))
    rates_hz, perhaps_hz = [], []
    for name, key, key_unit, value in named:
        number, own_unit = _number_and_unit(value)
        if number is None:
            if _START.fullmatch(key) and _NEGATIVE.match(str(value)):
                found["not_understood"] = f"it states {name.strip()[:_LONGEST]} as {str(value)[:_LONGEST]!r}"
            continue
        unit = unit_key(own_unit or key_unit)
        second = SECONDS_PER_UNIT.get(unit or unit_key(found.get("time_unit")) or "s")
        lead = _LEAD.fullmatch(key)
        if _RATE.fullmatch(key):
            rates_hz.append(number * HERTZ_PER_UNIT.get(unit, 1))
        elif _PERHAPS_RATE.fullmatch(key):
            perhaps_hz.append(number * HERTZ_PER_UNIT.get(unit, 1))
        elif _STEP.fullmatch(key) and second and number > 0:
            rates_hz.append(float(f"{1 / (number * second):.6g}"))
        elif lead and (lead["counted"] or unit in ("samples", "points")):
            found["lead_samples"] = abs(number)
        elif second and (_START.fullmatch(key) or (lead and unit)):
            start_s = -abs(number) * second if lead else number * second
            if abs(found.setdefault("start_s", start_s) - start_s) > _START_SLACK_S:
                found["not_understood"] = f"it states two starts, {found.pop('start_s'):g} and {start_s:g} s"
        elif _may_move_time_zero(key, number, unit):
            found["not_understood"] = f"it states {name.strip()[:_LONGEST]} as {number:g}, which may move time zero"
    rates_hz = [rate for rate in rates_hz or perhaps_hz if 0 < rate < math.inf]
    # Beside a rate that could be vibration's, a slow one is something else's, such as the interval between records.
    return Stated(tuple([rate for rate in rates_hz if rate >= _LEAST_RATE_HZ] or rates_hz), **found)


def _text_settings(settings: Iterable[tuple[str, str]]) -> dict[str, Any]:
    """The units and clock times, as fields of `Stated`."""
    found: dict[str, Any] = {}
    first_clock_s = None
    for key, value in settings:
        if _TIME_UNIT.fullmatch(key) and unit_key(value) in SECONDS_PER_UNIT:
            found.setdefault("time_unit", value)
        elif value.strip() and _UNIT.fullmatch(key):
            found.setdefault("unit", value.strip())
        elif _START.fullmatch(key):
            found.setdefault("first_time_s", dated_s(value))
            first_clock_s = first_clock_s or clock_s(value.strip())
        elif _TRIGGER_TIME.fullmatch(key):
            found["trigger_clock_s"] = found.get("trigger_clock_s") or clock_s(value.strip())
    if first_clock_s and (lead_s := (found.get("trigger_clock_s") or 0) - first_clock_s) > _START_SLACK_S:
        found["not_understood"] = f"its trigger time is {1e3 * lead_s:.1f} ms after its start time"
    return found


def _may_move_time_zero(key: str, number: float, unit: str) -> bool:
    if not number or unit in SIGNAL_UNITS:  # `Trigger: 2 V` is a level
        return False
    if unit in SECONDS_PER_UNIT and (number < 0 or "offset" in key):  # no length of time is negative
        return True
    return bool(_START.fullmatch(key) or _OTHER_TIMING.fullmatch(key))


def _key_and_unit(name: str) -> tuple[str, str | None]:
    name = name[:_LONGEST].strip("#%:= \t")
    split = _KEY_AND_UNIT.fullmatch(name)
    # The `s` of `f_s` and `T_s` is no unit.
    if split and (len(split[1]) > 1 or not split[3]):
        return _squeezed(split[1]), split[2] or split[3]
    return _squeezed(name), None


def _squeezed(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()


def _number_and_unit(value: object) -> tuple[float | None, str | None]:
    if isinstance(value, int | float):
        return (float(value) if math.isfinite(value) else None), None
    found = _NUMBER_AND_UNIT.fullmatch(str(value)[:_LONGEST].replace("−", "-").strip(' \t",;'))
    return (float(found[1].replace(",", ".")), found[2]) if found else (None, None)
