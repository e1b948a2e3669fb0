"""What a person records of the breaker: an inspection's label, a repair, and maintenance.

While maintenance is on, `archive.alarms` shelves the alarms of operations, except a failure to move. One alarm at its
end tells of those that still matter.
"""

import time
from collections.abc import Sequence

from daqmon.archive import alarms, audit, defects, events, labels, maintenance
from daqmon.archive.database import Db
from daqmon.archive.defects import LABELLED, Defect, Repair
from daqmon.archive.model_versions import DAEMON_AUTHOR
from daqmon.base.errors import DaqmonError
from daqmon.base.text import counted, utc
from daqmon.condition.record import breaker_condition
from daqmon.condition.rules import Cause, Reason, is_attended_to
from daqmon.domain.alarm import DEFECT_IN_MAINTENANCE, WARNING_IN_MAINTENANCE, Alarm, breaker_alarm
from daqmon.domain.breaker_model import LEARNED_KINDS
from daqmon.domain.capture import Kind, sensor_positions
from daqmon.domain.event import Event
from daqmon.domain.label import NOT_AT_FAULT, UNDETERMINED, Poles, begins_defect, canonical, refuse_misspelling


def checked_label(db: Db, text: str, is_new: bool) -> str:
    """The canonical form of a label. Unless `is_new`, one that looks like a misspelt known fault is refused."""
    known = labels.fault_codes(db)
    label = canonical(text, known)
    if not is_new:
        refuse_misspelling(label, known)
    return label


def label_events(
    db: Db, event_ids: Sequence[int], label: str, author: str, note: str, sensor_names: Sequence[str] = ()
) -> list[Event]:
    """Label the events, and return them as they are afterwards. The caller holds the transaction."""
    chosen = events.several(db, event_ids)
    for event in chosen:
        positions = _poles(db, event, label, sensor_names)
        labels.add(db, event.id, label, author, note, positions)
        for sensor, pole in enumerate(event.poles):
            if (positions is None or sensor in positions) and _begins_defect(db, event, pole, label):
                words = f"{event.name}, labelled {label}"
                defects.add(db, Defect(pole, LABELLED, time.time(), words, label, event.direction, event.id))
    where = f" on {', '.join(sensor_names)}" if sensor_names else ""
    audit.record(db, author, "label", f"event {', '.join(str(event.id) for event in chosen)} as {label}{where}", note)
    return events.several(db, event_ids)


def _poles(db: Db, event: Event, label: str, sensor_names: Sequence[str]) -> Poles:
    """The poles that a label goes to: those named, or for a fault the abnormal ones. None means all."""
    if sensor_names:
        return sensor_positions(event.poles, sensor_names)
    # A departure that was found in hindsight is not in the event's own assessment.
    defective = frozenset(sensor for sensor, pole in enumerate(event.poles) if pole in defects.poles_of(db, event.id))
    abnormal = event.assessment.abnormal_poles or defective
    return abnormal if abnormal and begins_defect(label) and len(event.poles) > 1 else None


def _begins_defect(db: Db, event: Event, pole: str, label: str) -> bool:
    """Whether the label finds a fault in the monitored breaker, or withdraws a label that had ended a defect."""
    if label == UNDETERMINED:
        return event.label_of(pole) in NOT_AT_FAULT and pole in defects.poles_of(db, event.id)
    return begins_defect(label) and not event.context.imported


def record_repair(db: Db, author: str, note: str, sensor_names: Sequence[str] = ()) -> list[Reason]:
    """Record a repair of the named poles, or with none of the whole breaker, and return what it ends.

    The caller holds the transaction.
    """
    if not note.strip():
        raise DaqmonError("--note must say what was done")
    before = breaker_condition(db)
    names = [pole.name for pole in before.poles]
    positions = sorted(sensor_positions(names, sensor_names)) if sensor_names else range(len(names))
    poles = [names[sensor] for sensor in positions] if sensor_names else None
    ended = [one for one in before.reasons if one.cause is not Cause.NOT_KNOWN and (not poles or one.pole in poles)]
    kinds = [kind for kind in LEARNED_KINDS if any(kind in reason.kinds for reason in ended)]
    audit.record(db, author, "repair", f"pole {', '.join(poles)}" if poles else "breaker", note)
    defects.add_repair(db, Repair(time.time(), author, note, poles, kinds, events.highest_id(db), defects.last_id(db)))
    return [reason for reason in ended if reason.cause is not Cause.REPAIR]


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


def end_maintenance(db: Db, author: str = DAEMON_AUTHOR) -> Alarm | None:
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
    event, repairs = events.get(db, alarm.event_id or 0), defects.repairs(db)
    return [pole for pole in alarm.poles or event.poles if not is_attended_to(event, pole, repairs)]
