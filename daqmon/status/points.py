"""The one table of what daqmon reports to other systems. The page and every protocol read it."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import partial

from daqmon.status.health import Health, Level
from daqmon_models.diagnosis import Grade, Verdict
from daqmon_models.measures import MEASURES, Measure

VERDICT_CODES = {Verdict.NORMAL: 1, Verdict.KNOWN_FAULT: 2, Verdict.NEW_FAULT: 3, Verdict.UNASSESSED: 4}
CONDITION_CODES = {Grade.GOOD: 0, Grade.WATCH: 1, Grade.DEFECTIVE: 2, Grade.UNKNOWN: 3}


class Quality(StrEnum):
    """Whether a reading can be relied on."""

    GOOD = "good"
    INVALID = "invalid"  # not measured, or no longer to be relied on


@dataclass(frozen=True)
class Point:
    """One value that other systems read, and how it follows from the station's health."""

    name: str
    meaning: str
    read: Callable[[Health], float | None]  # None where nothing has been measured
    of_breaker: bool = False  # such a point is invalid while the daemon is dead or the archive cannot be read


@dataclass(frozen=True)
class Family:
    """A point with one value for each sensor, or each verdict."""

    name: str
    meaning: str
    label: str
    read: Callable[[Health], Mapping[str, float | None]]


@dataclass(frozen=True)
class Reading:
    """A point's value and quality at one time."""

    point: str
    value: float | None
    quality: Quality
    time_s: float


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


def _breaker_level(health: Health) -> Level:
    """The breaker's level. With no alarm or defect, it is unknown unless the next operation would be judged."""
    watched = health.judging_every_sensor and not health.monitor_failure
    needs_attention = health.open_counts.total() or health.condition.grade in (Grade.DEFECTIVE, Grade.WATCH)
    return health.breaker_state.level if watched or needs_attention else Level.UNKNOWN


def _condition(health: Health) -> int:
    return CONDITION_CODES[health.condition.grade]


def _no_movement(health: Health) -> bool:
    return health.open_no_movement > 0


def _breaker_warning(health: Health) -> bool:
    return health.open_warnings > 0


def _last_measure(measure: Measure, health: Health) -> dict[str, float | None]:
    channels = health.reported.assessment.channels if health.reported else {}
    return {name: measure.of(diagnosis.measures) for name, diagnosis in channels.items() if diagnosis.measures}


def _sensor_noise_g(health: Health) -> dict[str, float | None]:
    return (
        {sensor.name: sensor.noise_g for sensor in health.daemon_status.sensors}
        if health.daemon_status and health.alive
        else {}
    )


_POINTS = (
    Point("breaker_alarm", "1 while a fault is unacknowledged.", lambda h: h.open_faults > 0, of_breaker=True),
    Point("breaker_alarms", "Fault alarms that nobody has acknowledged.", lambda h: h.open_faults, of_breaker=True),
    Point("no_movement", "1 while a failure to trip or close is unacknowledged.", _no_movement, of_breaker=True),
    Point("breaker_warning", "1 while a breaker warning is unacknowledged.", _breaker_warning, of_breaker=True),
    Point("breaker_level", "0 OK, 1 warning, 2 critical, 3 unknown.", _breaker_level, of_breaker=True),
    Point("condition", "0 good, 1 watch, 2 defective, 3 unknown.", _condition, of_breaker=True),
    Point("trend_warning", "1 while a drift warning is unacknowledged.", lambda h: h.trend_warning, of_breaker=True),
    Point(
        "last_verdict", "0 none, 1 normal, 2 known_fault, 3 new_fault, 4 unassessed.", _last_verdict, of_breaker=True
    ),
    Point("last_fault", "The last opening's fault code, or a faulty closing's; else 0.", _last_fault, of_breaker=True),
    Point("last_delay_ms", "The last opening's delay, or a faulty closing's.", _last_delay_ms, of_breaker=True),
    Point("last_operation_s", "When the breaker last operated.", _last_time_s, of_breaker=True),
    Point("operations", "Operations in all.", _operations, of_breaker=True),
    Point("monitor_failed", "1 while the monitor cannot be relied on.", lambda h: h.monitor_failure is not None),
    Point("monitor_warning", "1 while the monitor has a warning.", lambda h: h.monitor_state.level is Level.WARNING),
    Point("monitor_level", "0 OK, 1 warning, 2 critical.", lambda h: h.monitor_state.level),
    Point("monitor_alarms", "Open monitor alarms, warnings included.", lambda h: len(h.monitor_alarms)),
    Point("up", "1 while the daemon is running and responding.", lambda h: h.alive),
    Point("armed", "1 while an opening command would be captured.", lambda h: h.armed),
    Point(
        "heartbeat",
        "Rises by one a second while the daemon lives.",
        lambda h: h.daemon_status.monotonic_s if h.daemon_status else 0,
    ),
    Point("model_active", "1 while a model is in force.", lambda h: h.judging),
    Point("maintenance", "1 in maintenance mode.", lambda h: h.maintenance_until_s is not None),
    Point("simulated", "1 if the data is simulated.", lambda h: h.simulated),
    Point("blind_s", "Time blind in the last 30 days.", lambda h: None if h.archive_trouble else h.blind_s),
)
POINTS = {point.name: point for point in _POINTS}

OPERATIONS = Family("operations_by_verdict", "Operations, by verdict.", "verdict", lambda h: h.tallies)
SENSOR_NOISE = Family("sensor_noise_g", "Resting noise, rms.", "sensor", _sensor_noise_g)
LAST_MEASURES = {
    measure: Family(measure.key, f"The last opening's {measure.name}.", "sensor", partial(_last_measure, measure))
    for measure in MEASURES
}


def readings(health: Health, time_s: float | None = None) -> dict[str, Reading]:
    """The reading of every point, dated now or at `time_s`."""
    time_s = time.time() if time_s is None else time_s
    breaker_is_known = health.alive and not health.archive_trouble
    found = {}
    for point in _POINTS:
        value = point.read(health)
        quality = Quality.GOOD if value is not None and (breaker_is_known or not point.of_breaker) else Quality.INVALID
        found[point.name] = Reading(point.name, None if value is None else float(value), quality, time_s)
    return found
