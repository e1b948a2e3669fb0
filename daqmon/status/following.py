"""What the readers that follow the archive, unattended, have in common."""

from pydantic import ValidationError

from daqmon.archive import alarms, database, journal
from daqmon.archive.database import Db
from daqmon.domain.alarm import Alarm
from daqmon.status.health import Health
from daqmon.status.source import Source

UNREADABLE = (*database.ERRORS, ValueError)  # the last is from a damaged entry in the journal

_BETWEEN_LOOKS_S = 0.5
_REST_OVER_WORK = 10


def look(source: Source) -> Health:
    """A state directory that cannot be read is something to report, not a reason to stop reporting."""
    try:
        return source.health()
    except OSError as error:
        return Health(running=False, pulse=None, archive_trouble=f"the state directory cannot be read: {error}")


def rest_s(look_cpu_s: float) -> float:
    """Until the next look. An archive of an older schema is copied at each one, and the daemon waits meanwhile."""
    return max(_BETWEEN_LOOKS_S, _REST_OVER_WORK * look_cpu_s)


def entry_at(db: Db, entry_id: int) -> journal.Entry | None:
    """A reader that finds another entry at its place has been given another archive, or a restored one."""
    found = journal.after(db, entry_id - 1, 1)
    return found[0] if found and found[0].id == entry_id else None


def alarm_of(db: Db, entry: journal.Entry) -> Alarm | None:
    """None if its row is damaged or gone, which must not hide those after it."""
    try:
        return alarms.get(db, entry.subject_id)
    except (ValidationError, TypeError):
        return None
