"""Units, as files spell them."""

import math
import re
import unicodedata

COIL_NAME = "coil"

_STANDARD_GRAVITY = 9.80665
G_PER_UNIT = {"g": 1.0, "gs": 1.0, "g's": 1.0, "gravities": 1.0, "mg": 1e-3} | dict.fromkeys(
    ("m/s^2", "m/s2", "m/s/s", "ms-2", "ms^-2", "m/s**2", "mps2", "m/sec^2", "m/sec2"),
    1 / _STANDARD_GRAVITY,
)
VOLTS_PER_UNIT = {"v": 1.0, "volt": 1.0, "volts": 1.0, "mv": 1e-3}
AMPERES_PER_UNIT = dict.fromkeys(("a", "amp", "amps", "ampere", "amperes"), 1.0) | {"ma": 1e-3}
SECONDS_PER_UNIT = (
    dict.fromkeys(("s", "sec", "secs", "second", "seconds", "秒"), 1.0)
    | dict.fromkeys(("ms", "msec", "millisecond", "milliseconds", "мс", "毫秒"), 1e-3)
    | dict.fromkeys(("us", "μs", "usec", "microsecond", "microseconds", "мкс"), 1e-6)
    | {"ns": 1e-9}
)
HERTZ_PER_UNIT = {
    prefix + unit: factor
    for prefix, factor in {"": 1.0, "k": 1e3, "m": 1e6, "g": 1e9}.items()
    for unit in ("hz", "s/s", "sa/s", "sps", "samples/s")
}
DECIBELS = ("db", "dba", "dbfs", "dbg", "dbm", "dbu", "dbv")
# Without amperes, since a lone `A` is more often a pole's name.
KNOWN_UNITS = (*G_PER_UNIT, *VOLTS_PER_UNIT, *SECONDS_PER_UNIT, *DECIBELS)
SIGNAL_UNITS = G_PER_UNIT | VOLTS_PER_UNIT | AMPERES_PER_UNIT

_GRAVITY_DB = 20 * math.log10(_STANDARD_GRAVITY)
_HINT_WITHIN_DB = 4.0  # which allows for a sensor that was mounted afresh
_LONGEST_HEADING = 200
_FULL_WIDTH_BRACKETS = str.maketrans("\uff08\uff09\uff3b\uff3d\u3010\u3011", "()[][]")


def unit_key(unit: str | None) -> str:
    """Normalise a unit for look-up, so that `m/s²` and `[M/S2]` are the same."""
    return re.sub(r"[\s()\[\]]", "", unicodedata.normalize("NFKC", unit or "")).casefold()


def split_unit(heading: str) -> tuple[str, str | None]:
    """Split a heading into its name and unit.

    `accel (g)`, `accel [g]`, `accel_g`, `accel - g`, `accel/g` and `accel in g` are all `accel` in `g`.
    """
    heading = " ".join(heading[:_LONGEST_HEADING].translate(_FULL_WIDTH_BRACKETS).split())
    bracketed = re.fullmatch(r"(.*?) ?[(\[]([^()\[\]]+)[)\]]", heading)
    if bracketed and not bracketed[2].isdecimal():  # LabVIEW numbers its channels as `Y[0]`
        return bracketed[1], bracketed[2].removeprefix("in ")
    for mark in re.finditer(r"[_/ ]", heading):
        name = re.sub(r"(?i)(^| )in$", "", heading[: mark.start()].rstrip(" ,-"))
        unit = heading[mark.end() :].strip(" <>{}")
        if unit_key(unit) in KNOWN_UNITS or (name.lower() == COIL_NAME and unit_key(unit) in AMPERES_PER_UNIT):
            return name, unit
    return heading, None


def unit_hint(level_db: float | None) -> str | None:
    """A warning of mixed units, if a change in level is about the factor between m/s² and g; else None."""
    if level_db is None or abs(abs(level_db) - _GRAVITY_DB) > _HINT_WITHIN_DB:
        return None
    if level_db > 0:
        return "its level is about 9.81 times the baseline's, so it may be in m/s² and read as g; see --unit"
    return "the baseline's level is about 9.81 times its own, so the baseline may be in m/s² and read as g; see --unit"
