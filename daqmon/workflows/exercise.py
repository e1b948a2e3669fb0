"""The warning that the breaker is due for exercise."""

from daqmon.archive import alarms
from daqmon.archive.database import Db
from daqmon.domain.alarm import EXERCISE, Alarm, breaker_alarm
from daqmon.status.exercise import DAY_S, overdue_message


def exercise_warning(db: Db, exercise_days: float, now_s: float) -> Alarm | None:
    """The exercise alarm to latch now, if any. While the breaker is idle it comes once in every `exercise_days`."""
    message, last = overdue_message(db, exercise_days, now_s), alarms.latest(db, EXERCISE)
    if message is None or (last and (last.closed_s is None or now_s - last.raised_s < exercise_days * DAY_S)):
        return None
    return breaker_alarm(EXERCISE, message, now_s)
