"""End maintenance. The breaker goes back into service as its last operations left it, so their faults latch."""

import time

from daqmon.archive import alarms, events, maintenance
from daqmon.archive.database import Db
from daqmon.domain.alarm import Alarm
from daqmon.domain.capture import Kind
from daqmon.domain.event import Event
from daqmon.domain.latching import alarms_of
from daqmon_models.diagnosis import Verdict

_MOST_SEARCHED = 50  # for the last of each kind, in operations that alternate


def is_due_to_end(db: Db) -> bool:
    """Also when the clock has gone back to before its start, since it would then last too long."""
    return maintenance.is_on(db) and maintenance.until(db, time.time()) is None


def end_maintenance(db: Db) -> list[Alarm]:
    """The alarms that it latched. The caller holds the transaction."""
    after_id = maintenance.end(db)
    latest = events.latest(db, _MOST_SEARCHED, events.CONCLUDED)
    latest += events.latest(db, _MOST_SEARCHED, events.Filter(vibration=True, kind=Kind.CLOSING))
    last: dict[Kind, Event] = {}
    for event in sorted(latest, key=lambda event: event.id):
        found = event.assessment
        # One that could not be judged does not show that an earlier fault was put right.
        tells = found.usable or found.findings or found.verdict is not Verdict.UNASSESSED
        if event.id > after_id and event.maintenance and tells:
            last[event.direction] = event
    latched = []
    for event in last.values():
        for alarm in alarms_of(event.assessment, time.time(), event.id):
            if alarm.critical:
                latched.append(alarm.model_copy(update={"message": f"at the end of maintenance: {alarm.message}"}))
                alarms.add(db, latched[-1])
    return latched
