"""The warning that the breaker has been idle for so long that it should be exercised."""

from daqmon.archive import alarms, blind_intervals, facts
from daqmon.archive.database import Db
from daqmon.base.text import utc
from daqmon.domain.alarm import EXERCISE, Alarm, breaker_alarm

DAY_S = 86_400


def still_since_s(db: Db) -> float | None:
    """When the breaker last moved or, if it has not been seen to, when monitoring began."""
    return facts.get(db, facts.LAST_MOVED_S) or blind_intervals.first_start_s(db)


def overdue_message(db: Db, exercise_days: float, now_s: float) -> str | None:
    """The warning's text; None if the breaker has moved within `exercise_days`, or if that is 0."""
    since_s = still_since_s(db)
    if not exercise_days or since_s is None or now_s - since_s <= exercise_days * DAY_S:
        return None
    return (
        f"it has not been seen to move since {utc(since_s, 'seconds')}, and is due for exercise"
        f" after {exercise_days:g} days"
    )


def exercise_warning(db: Db, exercise_days: float, now_s: float) -> Alarm | None:
    """The exercise alarm to latch now, if any. While the breaker is idle it comes once in every `exercise_days`."""
    message, last = overdue_message(db, exercise_days, now_s), alarms.latest(db, EXERCISE)
    if message is None or (last and last.closed_s is None):
        return None
    period_s = exercise_days * DAY_S
    due_s = (still_since_s(db) or now_s) + period_s
    # One from before it was due, or from the future, came from a wrong clock and does not count.
    if last and max(due_s, now_s - period_s) < last.raised_s <= now_s:
        return None
    return breaker_alarm(EXERCISE, message, now_s)
