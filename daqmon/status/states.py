"""The states that a station can be in, which it exports as metrics for the fleet's list."""

from enum import Enum

from daqmon.domain.alarm import TREND
from daqmon.status.health import Health, Level
from daqmon_models.diagnosis import Grade


class StationState(Enum):
    """A state with its level and its words, from the worst to the best."""

    UNREACHABLE = Level.CRITICAL, "not answering"
    NO_MOVEMENT = Level.CRITICAL, "failed to operate"
    FAULT = Level.CRITICAL, "fault"
    DEFECTIVE = Level.WARNING, "defective, and not yet repaired"
    MONITOR_FAILED = Level.CRITICAL, "monitor failed"
    DRIFTING = Level.WARNING, "drifting toward a boundary"
    WATCH = Level.WARNING, "to be watched"
    BREAKER_WARNING = Level.WARNING, "breaker warning"
    NOTIFICATIONS_FAILING = Level.WARNING, "notifications are failing"
    MONITOR_WARNING = Level.WARNING, "monitor warning"
    MAINTENANCE = Level.WARNING, "in maintenance"
    NO_MODEL = Level.WARNING, "a sensor has no model"
    OK = Level.OK, "OK"

    def __init__(self, level: Level, words: str) -> None:
        self.level, self.words = level, words

    @property
    def key(self) -> str:
        """Its name in metrics and in JSON."""
        return self.name.lower()


def station_states(health: Health, notifications_failing: bool) -> list[StationState]:
    """Every state that holds, the worst first."""
    other_warnings = health.open_warnings - health.open_counts[TREND]
    is_unassessed = health.unassessed and health.judging_every_sensor
    holds = {
        StationState.NO_MOVEMENT: health.open_no_movement,
        StationState.FAULT: health.open_faults,
        StationState.DEFECTIVE: health.condition.grade is Grade.DEFECTIVE,
        StationState.MONITOR_FAILED: health.monitor_failure,
        StationState.DRIFTING: health.trend_warning,
        StationState.WATCH: health.condition.grade is Grade.WATCH,
        StationState.BREAKER_WARNING: other_warnings or health.exercise_overdue or is_unassessed,
        StationState.NOTIFICATIONS_FAILING: notifications_failing,
        StationState.MONITOR_WARNING: any(not alarm.critical for alarm in health.monitor_alarms),
        StationState.MAINTENANCE: health.maintenance_until_s,
        StationState.NO_MODEL: health.daemon_status and not health.judging_every_sensor,
    }
    return [state for state in StationState if holds.get(state)] or [StationState.OK]
