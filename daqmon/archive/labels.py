"""Labels: what an inspection found each event to be. They are appended, and each pole's latest one counts."""

import time

from daqmon.archive.database import NO_ID, Db, column, insert, poles_as_json, poles_from_json, scalar
from daqmon.domain.label import Label, Poles, in_force, is_fault, label_for


def add(db: Db, event_id: int, label: str, author: str, note: str, sensors: Poles = None) -> None:
    if is_fault(label):
        register_fault(db, label)
    poles = poles_as_json(sensors)
    insert(db, "labels", event_id=event_id, time_s=time.time(), label=label, author=author, note=note, sensors=poles)


def history(db: Db, event_id: int) -> list[Label]:
    """Every label that an event has been given, oldest first."""
    return _histories(db, "event_id = ?", event_id).get(event_id, [])


def of_sensor(db: Db, sensor: int, last_label_id: int = NO_ID) -> dict[int, str]:
    """A sensor's label in force on each event that has one, once the labels up to this one had been given."""
    found = {}
    for event_id, given in _histories(db, "id <= ?", last_label_id).items():
        if label := label_for(in_force(given, sensor + 1), sensor):
            found[event_id] = label
    return found


def _histories(db: Db, where: str, value: int) -> dict[int, list[Label]]:
    query = f"SELECT event_id, time_s, label, author, note, sensors FROM labels WHERE {where} ORDER BY id"
    found: dict[int, list[Label]] = {}
    for event_id, time_s, label, author, note, sensors in db.execute(query, (value,)).fetchall():
        found.setdefault(event_id, []).append(Label(time_s, label, author, note, poles_from_json(sensors)))
    return found


def last_id(db: Db) -> int:
    return scalar(db, "SELECT max(id) FROM labels")


def labelled_ids(db: Db) -> set[int]:
    """The ids of the events that have a label. `Event.label_of` gives the one in force."""
    return set(column(db, "SELECT event_id FROM labels"))


def baselines_labelled(db: Db) -> list[int]:
    """The ids of the baselines that have a labelled event."""
    query = "SELECT DISTINCT baseline_id FROM labels JOIN events e ON e.id = event_id ORDER BY baseline_id"
    return column(db, query)


def register_fault(db: Db, name: str) -> None:
    """Give a new fault its code. Codes never change, so SCADA's tables outlive retraining."""
    if not scalar(db, "SELECT code FROM fault_codes WHERE name = ?", name):
        insert(db, "fault_codes", name=name)


def fault_codes(db: Db) -> dict[str, int]:
    """The SCADA code of each fault, by name."""
    return dict(db.execute("SELECT name, code FROM fault_codes ORDER BY code").fetchall())
