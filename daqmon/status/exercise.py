"""Whether the breaker has stood still for so long that it should be exercised."""

from daqmon.archive import blind, facts
from daqmon.archive.database import Db
from daqmon.base.text import utc

DAY_S = 86_400


def still_since_s(db: Db) -> float | None:
    """When the breaker last moved or, if it has not been seen to, when monitoring began."""
    return facts.get(db, facts.LAST_MOVED_S) or blind.first_start_s(db)


def overdue_message(db: Db, exercise_days: float, now_s: float) -> str | None:
    """None if the breaker has moved within `exercise_days`, or if that is 0."""
    since_s = still_since_s(db)
    if not exercise_days or since_s is None or now_s - since_s <= exercise_days * DAY_S:
        return None
    return (
        f"it has not been seen to move since {utc(since_s, 'seconds')}, and is due for exercise"
        f" after {exercise_days:g} days"
    )
