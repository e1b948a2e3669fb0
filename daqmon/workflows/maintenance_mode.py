"""Which operations in maintenance latch alarms.

The first opening and the first closing show the breaker as found, and latch at once. The last ones show it as left,
and their faults latch when maintenance ends. Those between are tests, where only a failure to move gets a warning.
"""

import time
from collections.abc import Iterable, Iterator
from heapq import merge

from daqmon.archive import alarms, audit, defects, events, maintenance, pole_verdicts
from daqmon.archive.database import Db
from daqmon.base.text import counted
from daqmon.domain.alarm import FAILED_IN_MAINTENANCE, NO_MOVEMENT, Alarm, breaker_alarm
from daqmon.domain.alarm_rules import alarms_of
from daqmon.domain.capture import Kind
from daqmon.domain.event import Event
from daqmon_models.diagnosis import Verdict

_TIMER = "daqmon run"  # the author in the audit trail when maintenance ends by itself
_LIVE = (events.CONCLUDED, events.Filter(vibration=True, imported=False, concluded=True))


def _test_events(db: Db) -> Iterator[Event]:
    """The judged events of the maintenance that is on, oldest first."""
    after_id = maintenance.last_event_before(db)
    found = merge(*(events.every(db, only, after_id) for only in _LIVE), key=lambda event: event.id)
    return (event for event in found if event.maintenance)


def _operations(found: Iterable[Event], kind: Kind) -> Iterator[Event]:
    """The operations of this kind that show the breaker's state, leaving out any that could not be judged."""
    for event in found:
        assessment = event.assessment
        is_informative = assessment.usable or assessment.findings or assessment.verdict is not Verdict.UNASSESSED
        if event.kind is not Kind.VIBRATION and event.direction is kind and is_informative:
            yield event


def is_excused(db: Db, event: Event) -> bool:
    """Whether maintenance keeps this event from latching its alarms now."""
    # Maintenance that ended before the verdict came will not review this event, so it must latch now.
    if not (event.maintenance and maintenance.is_on(db)):
        return False
    if event.kind is Kind.VIBRATION:
        return True
    first = next(_operations(_test_events(db), event.direction), None)
    return first is not None and first.id < event.id


def was_a_test(db: Db, event: Event) -> bool:
    """Whether an operation lay between two others of its kind in one maintenance, even one that has ended."""
    if not event.maintenance:
        return False
    before_id, after_id = pole_verdicts.neighbour_ids(db, event.direction, event.id)
    if not (events.exists(db, after_id) and events.get(db, after_id).maintenance):
        return False
    return maintenance.period_of(db, before_id) == maintenance.period_of(db, after_id)


def is_due_to_end(db: Db) -> bool:
    """Whether maintenance is on and its time is up, or the clock has gone back to before its start."""
    return maintenance.is_on(db) and maintenance.until(db, time.time()) is None


def maintenance_summary(db: Db) -> list[str]:
    """A line for the openings and one for the closings of the maintenance that is on."""
    found, lines = list(_test_events(db)), []
    for kind in (Kind.OPENING, Kind.CLOSING):
        if operations := list(_operations(found, kind)):
            faults = sum(event.assessment.verdict.is_fault for event in operations)
            first, last = operations[0], operations[-1]
            lines.append(
                f"{counted(len(operations), kind)}, {faults} faulty: as found {first.assessment.answer}"
                f" (event {first.id}), as left {last.assessment.answer} (event {last.id})"
            )
    return lines or ["no operation was assessed"]


def end_maintenance(db: Db, author: str = _TIMER) -> list[Alarm]:
    """End maintenance, audit its summary, and return the alarms latched. The caller holds the transaction."""
    audit.record(db, author, "maintenance stop", "; ".join(maintenance_summary(db)))
    found, now_s = list(_test_events(db)), time.time()
    as_left = {event.id for kind in (Kind.OPENING, Kind.CLOSING) for event in list(_operations(found, kind))[-1:]}
    latched = []
    for event in found:
        if any(alarm.critical for alarm in alarms.of_event(db, event.id)) or defects.is_cleared(db, event.id):
            continue
        for alarm in alarms_of(event.assessment, now_s, event.id):
            if alarm.critical and event.id in as_left:
                latched.append(breaker_alarm(alarm.key, f"at the end of maintenance: {alarm.message}", now_s, event.id))
            elif alarm.key == NO_MOVEMENT:
                latched.append(
                    breaker_alarm(FAILED_IN_MAINTENANCE, f"during maintenance: {alarm.message}", now_s, event.id)
                )
    for alarm in latched:
        alarms.add(db, alarm)
    maintenance.end(db)
    return latched
