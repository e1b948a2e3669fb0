"""The one table of the points that daqmon reports to the control room, with each point's address in every protocol.

Masters are configured by hand, so no address ever changes. docs/control-room.md lists them.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum

from daqmon.domain.alarm import BREAKER_CAUSES, NO_MOVEMENT, TREND
from daqmon.status.concerns import Level
from daqmon.status.health import Health
from daqmon_models.diagnosis import Grade, Verdict
from daqmon_models.measures import Measure

WORD = 2**16
_TENTHS = 10
_URGENT = [key for key, cause in BREAKER_CAUSES.items() if cause.urgent]
VERDICT_CODES = {Verdict.NORMAL: 1, Verdict.KNOWN_FAULT: 2, Verdict.NEW_FAULT: 3, Verdict.UNASSESSED: 4}
CONDITION_CODES = {Grade.GOOD: 0, Grade.WATCH: 1, Grade.DEFECTIVE: 2, Grade.UNKNOWN: 3}


class Quality(StrEnum):
    """Whether a reading can be relied on."""

    GOOD = "good"
    INVALID = "invalid"  # not measured, or no longer to be relied on


class PointKind(StrEnum):
    """The three kinds of SCADA point: binary, analog and counter."""

    FLAG = "flag"
    NUMBER = "number"
    COUNT = "count"  # unsigned, in 32 bits


FLAG, NUMBER, COUNT = PointKind


@dataclass(frozen=True)
class Point:
    """One value that other systems read: where they find it, and how it follows from the station's health."""

    name: str
    kind: PointKind
    index: int  # in DNP3, from which its IEC 104 address follows
    register: int  # in Modbus; a count takes the next one too
    metric: str | None  # in Prometheus
    read: Callable[[Health], float | None]  # None where nothing has been measured
    meaning: str


@dataclass(frozen=True)
class Reading:
    """A point's value and quality at one time."""

    point: str
    value: float | None
    quality: Quality
    time_s: float

    @property
    def kind(self) -> PointKind:
        return POINTS[self.point].kind


def _last_verdict(health: Health) -> int | None:
    if health.archive_trouble:
        return None
    return VERDICT_CODES[health.reported.assessment.verdict] if health.reported else 0


def _last_fault(health: Health) -> int | None:
    if health.archive_trouble:
        return None
    fault = health.reported.assessment.fault if health.reported else None
    return health.fault_codes.get(fault, 0) if fault else 0


def _last_delay_ms(health: Health) -> float | None:
    measures = health.reported.assessment.measures if health.reported else None
    return measures.delay_ms if measures else None


def _last_time_s(health: Health) -> float | None:
    return health.last.time_s if health.last else None


def _operations(health: Health) -> int | None:
    return None if health.archive_trouble else sum(health.tallies.values())


def _heartbeat(health: Health) -> float:
    return health.daemon_status.monotonic_s if health.daemon_status else 0


# fmt: off
# These are invalid while the daemon is dead or the archive cannot be read.
_OF_BREAKER = (
    Point("breaker_alarm", FLAG, 0, 0, None, lambda h: h.open_faults > 0,
          "1 while a fault is unacknowledged."),
    Point("trend_warning", FLAG, 3, 11, "daqmon_trend_warning", lambda h: h.open_counts[TREND] > 0,
          "1 while a drift warning is unacknowledged."),
    Point("breaker_warning", FLAG, 6, 14, "daqmon_breaker_warning", lambda h: h.open_counts.total() > h.open_faults,
          "1 while a breaker warning is unacknowledged."),
    Point("no_movement", FLAG, 7, 15, "daqmon_no_movement", lambda h: h.open_counts[NO_MOVEMENT] > 0,
          "1 while a failure to trip or close is unacknowledged."),
    Point("urgent_warning", FLAG, 8, 19, "daqmon_urgent_warning", lambda h: any(h.open_counts[key] for key in _URGENT),
          "1 while a warning that cannot wait until morning is unacknowledged."),
    Point("last_verdict", NUMBER, 0, 2, "daqmon_last_verdict", _last_verdict,
          "0 none, 1 normal, 2 known_fault, 3 new_fault, 4 unassessed."),
    Point("last_fault", NUMBER, 1, 3, "daqmon_last_fault", _last_fault,
          "The last opening's fault code, or a faulty closing's; else 0."),
    Point("last_delay_ms", NUMBER, 2, 4, None, _last_delay_ms,
          "The last opening's delay, or a faulty closing's."),
    Point("breaker_alarms", NUMBER, 4, 16, "daqmon_breaker_alarms", lambda h: h.open_faults,
          "Fault alarms that nobody has acknowledged."),
    Point("breaker_level", NUMBER, 5, 17, "daqmon_breaker_level", lambda h: h.breaker_level,
          "0 OK, 1 warning, 2 critical, 3 unknown."),
    Point("condition", NUMBER, 6, 18, "daqmon_condition", lambda h: CONDITION_CODES[h.condition.grade],
          "0 good, 1 watch, 2 defective, 3 unknown."),
    Point("operations", COUNT, 0, 5, None, _operations,
          "Operations in all."),
    Point("last_operation_s", COUNT, 1, 7, "daqmon_last_operation_timestamp_seconds", _last_time_s,
          "When the breaker last operated."),
)
_OF_MONITOR = (
    Point("monitor_failed", FLAG, 1, 1, "daqmon_monitor_failed", lambda h: h.monitor_state.level is Level.CRITICAL,
          "1 while the monitor cannot be relied on."),
    Point("simulated", FLAG, 2, 10, "daqmon_simulated", lambda h: h.simulated,
          "1 if the data is simulated."),
    Point("monitor_warning", FLAG, 4, 12, "daqmon_monitor_warning", lambda h: h.monitor_state.level is Level.WARNING,
          "1 while the monitor has a warning."),
    Point("maintenance", FLAG, 5, 13, "daqmon_maintenance", lambda h: h.maintenance_until_s is not None,
          "1 in maintenance mode."),
    Point("heartbeat", NUMBER, 3, 9, None, _heartbeat,
          "Rises by one a second while the daemon lives."),
)
# fmt: on
POINTS = {point.name: point for point in (*_OF_BREAKER, *_OF_MONITOR)}
_BY_INDEX = sorted(POINTS.values(), key=lambda point: point.index)
NAMES = {kind: [point.name for point in _BY_INDEX if point.kind is kind] for kind in PointKind}  # each at its index


def readings(health: Health, time_s: float | None = None) -> dict[str, Reading]:
    """The reading of every point, dated now or at `time_s`."""
    time_s = time.time() if time_s is None else time_s
    breaker_is_known = health.alive and not health.archive_trouble
    found = {}
    for point in POINTS.values():
        value = point.read(health)
        quality = Quality.GOOD if value is not None and (breaker_is_known or point in _OF_MONITOR) else Quality.INVALID
        found[point.name] = Reading(point.name, None if value is None else float(value), quality, time_s)
    return found


def as_integer(reading: Reading) -> int:
    """A reading's value for a protocol that has only integers. A point with no value reads 0."""
    value = reading.value or 0
    if reading.point == "last_delay_ms":
        return round(_TENTHS * value)
    if reading.point == "heartbeat":
        return int(value) % WORD
    return int(value) % WORD**2


def drift_metric(measure: Measure) -> str:
    """The name under which a station exports a measure's drift, and the fleet asks for it."""
    return f"daqmon_drift_{measure.metric.removeprefix('last_')}"
