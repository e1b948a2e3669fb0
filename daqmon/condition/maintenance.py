"""Maintenance, which changes who is woken and never what is recorded.

While it is on, `archive.alarms` shelves the alarms of operations, except a failure to move. One alarm at its end tells
of those that still matter.
"""

import time

from daqmon.archive import alarms, audit, defects, events, maintenance
from daqmon.archive.database import Db
from daqmon.base.errors import DaqmonError
from daqmon.base.text import counted, utc
from daqmon.domain.alarm import DEFECT_IN_MAINTENANCE, WARNING_IN_MAINTENANCE, Alarm, breaker_alarm
from daqmon.domain.capture import Kind
from daqmon.domain.label import NOT_AT_FAULT

_TIMER = "daqmon run"  # the author in the audit trail when maintenance ends by itself


def start_maintenance(db: Db, hours: float, author: str, note: str) -> float:
    """Begin maintenance, or move its end if it is on already, and return its end. The caller holds the transaction."""
    if is_due_to_end(db):
        end_maintenance(db)
    end_s = maintenance.start(db, hours)
    audit.record(db, author, "maintenance start", f"until {utc(end_s, 'seconds')}", note)
    return end_s


def is_due_to_end(db: Db) -> bool:
    """Whether maintenance is on and its time is up, or the clock has gone back to before its start."""
    return maintenance.is_on(db) and maintenance.until(db, time.time()) is None


def maintenance_summary(db: Db) -> list[str]:
    """A line for the openings and one for the closings of the maintenance that is on."""
    if not maintenance.is_on(db):
        raise DaqmonError("maintenance mode is not on")
    lines = []
    for kind in (Kind.OPENING, Kind.CLOSING):
        every = events.every(db, events.CONCLUDED, maintenance.last_event_before(db))
        if operations := [event for event in every if event.direction is kind]:
            faults = sum(event.assessment.verdict.is_fault for event in operations)
            first, last = operations[0], operations[-1]
            lines.append(
                f"{counted(len(operations), kind)}, {faults} faulty: as found {first.assessment.answer}"
                f" (event {first.id}), as left {last.assessment.answer} (event {last.id})"
            )
    return lines or ["no operation was assessed"]


def end_maintenance(db: Db, author: str = _TIMER) -> Alarm | None:
    """End maintenance, and return the alarm that sums it up, if one is needed. The caller holds the transaction."""
    audit.record(db, author, "maintenance stop", "; ".join(maintenance_summary(db)))
    shelved = alarms.shelved_after(db, maintenance.last_event_before(db))
    maintenance.end(db)
    standing = {alarm.id: poles for alarm in shelved if (poles := _poles_not_attended_to(db, alarm))}
    left = [alarm for alarm in shelved if alarm.id in standing]
    if not left:
        return None
    worst = max(reversed(left), key=lambda alarm: alarm.critical)
    message = f"maintenance left {counted(len(left), 'alarm')} standing; the worst is {worst.subject}: {worst.message}"
    poles = sorted({pole for some in standing.values() for pole in some})
    key = DEFECT_IN_MAINTENANCE if worst.critical else WARNING_IN_MAINTENANCE
    summary = breaker_alarm(key, message, time.time(), worst.event_id, poles)
    alarms.add(db, summary)
    return summary


def _poles_not_attended_to(db: Db, alarm: Alarm) -> list[str]:
    """The alarm's poles that have not since been repaired, or labelled as not at fault."""
    event, poles = events.get(db, alarm.event_id or 0), []
    for pole in alarm.poles or event.poles:
        repair = defects.last_repair(db, pole)
        is_repaired = repair is not None and event.id <= repair.after_event_id
        if not is_repaired and event.label_of(pole) not in NOT_AT_FAULT:
            poles.append(pole)
    return poles
