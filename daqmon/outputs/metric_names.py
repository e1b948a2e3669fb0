"""The names that stations give their metrics, and that the fleet asks for."""

from daqmon_models.measures import Measure

# Each point's metric.
GAUGES = {
    "up": "daqmon_up",
    "armed": "daqmon_armed",
    "monitor_failed": "daqmon_monitor_failed",
    "monitor_warning": "daqmon_monitor_warning",
    "monitor_alarms": "daqmon_monitor_alarms",
    "breaker_alarms": "daqmon_breaker_alarms",
    "no_movement": "daqmon_no_movement",
    "breaker_warning": "daqmon_breaker_warning",
    "breaker_level": "daqmon_breaker_level",
    "condition": "daqmon_condition",
    "trend_warning": "daqmon_trend_warning",
    "model_active": "daqmon_model_active",
    "maintenance": "daqmon_maintenance",
    "simulated": "daqmon_simulated",
    "blind_s": "daqmon_blind_seconds",
    "last_verdict": "daqmon_last_verdict",
    "last_fault": "daqmon_last_fault",
    "last_operation_s": "daqmon_last_operation_timestamp_seconds",
}
LIMIT_REACHED = "daqmon_limit_reached_timestamp_seconds"
STATE = "daqmon_state"
MONITOR_INFO = "daqmon_monitor_info"
ANSWERED = "daqmon_answered_timestamp_seconds"
INFO = "daqmon_station_info"
NOTIFICATIONS_FAILING = "daqmon_notifications_failing"


def drift_metric(measure: Measure) -> str:
    return f"daqmon_drift_{measure.metric.removeprefix('last_')}"
