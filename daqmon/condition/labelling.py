"""Record what an inspection found."""

import time
from collections.abc import Sequence

from daqmon.archive import audit, defects, events, labels
from daqmon.archive.database import Db
from daqmon.archive.defects import LABELLED, Defect
from daqmon.domain.alarm import NO_MOVEMENT
from daqmon.domain.event import Event
from daqmon.domain.label import NOT_AT_FAULT, UNDETERMINED, Poles, canonical, is_fault, refuse_misspelling
from daqmon.domain.poles import sensor_positions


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


def _names_a_fault(label: str) -> bool:
    return is_fault(label) or label == NO_MOVEMENT


def _poles(db: Db, event: Event, label: str, sensor_names: Sequence[str]) -> Poles:
    """The poles that a label goes to: those named, or for a fault the abnormal ones. None means all."""
    if sensor_names:
        return sensor_positions(event.poles, sensor_names)
    # A departure that was found in hindsight is not in the event's own assessment.
    defective = frozenset(sensor for sensor, pole in enumerate(event.poles) if pole in defects.poles_of(db, event.id))
    abnormal = event.assessment.abnormal_poles or defective
    return abnormal if abnormal and _names_a_fault(label) and len(event.poles) > 1 else None


def _begins_defect(db: Db, event: Event, pole: str, label: str) -> bool:
    """Whether the label finds a fault in the monitored breaker, or withdraws a label that had ended a defect."""
    if label == UNDETERMINED:
        return event.label_of(pole) in NOT_AT_FAULT and pole in defects.poles_of(db, event.id)
    return _names_a_fault(label) and not event.context.imported
