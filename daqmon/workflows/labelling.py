"""Record what an inspection found."""

from collections.abc import Sequence

from daqmon.archive import audit, defects, events, labels
from daqmon.archive.database import Db
from daqmon.domain.event import Event
from daqmon.domain.label import Poles, canonical, is_fault, refuse_misspelling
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
        labels.add(db, event.id, label, author, note, _poles(db, event, label, sensor_names))
    where = f" on {', '.join(sensor_names)}" if sensor_names else ""
    audit.record(db, author, "label", f"event {', '.join(str(event.id) for event in chosen)} as {label}{where}", note)
    return events.several(db, event_ids)


def _poles(db: Db, event: Event, label: str, sensor_names: Sequence[str]) -> Poles:
    """The poles that a label goes to: those named, or for a fault the abnormal ones. None means all."""
    if sensor_names:
        return sensor_positions([sensor.name for sensor in event.context.sensors], sensor_names)
    # A departure that was found in hindsight is not in the event's own assessment.
    abnormal = event.assessment.abnormal_poles or defects.poles_of(db, event.id)
    return abnormal if abnormal and is_fault(label) and len(event.assessment.channels) > 1 else None
