"""The record of defects and repairs. Both name their poles, and neither is ever deleted."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace

from daqmon.archive import events
from daqmon.archive.database import Db, column, insert, scalar
from daqmon.domain.alarm import Alarm
from daqmon.domain.assessment import summary
from daqmon.domain.capture import Kind
from daqmon.domain.event import Event

LABELLED = "labelled"  # the key of a defect that a label began


@dataclass(frozen=True)
class Defect:
    """One critical alarm, or one fault's label, on one pole. `condition.rules` says whether it is still open."""

    pole: str | None  # None if it is not known, and then it counts for every pole
    key: str  # its alarm's, or `LABELLED`
    time_s: float
    words: str
    fault: str | None = None  # its name, if it is known
    kind: Kind = Kind.OPENING  # of the operation that must be normal to confirm its repair
    event_id: int | None = None  # None if the archive lacks its event
    id: int | None = None  # None until it is archived


@dataclass(frozen=True)
class Repair:
    """A recorded repair, and how far the events and the defects had come when it was recorded."""

    time_s: float
    author: str
    note: str
    poles: list[str] | None  # None for the whole breaker
    kinds: list[Kind]  # of the operations that must be normal to confirm it
    after_event_id: int
    after_defect_id: int

    def includes(self, pole: str) -> bool:
        return self.poles is None or pole in self.poles


def of_alarm(alarm: Alarm, event: Event | None = None) -> list[Defect]:
    """The defects that an alarm begins, each in its own pole's figures if the alarm's event is given."""
    if not alarm.begins_defect:
        return []
    if event is None:
        return [Defect(pole, alarm.key, alarm.raised_s, alarm.message) for pole in alarm.poles or [None]]
    found = []
    for pole in alarm.poles or event.poles:
        diagnosis = event.diagnosis_of(pole)
        words = f"{event.name}, {summary(diagnosis, None) if diagnosis.verdict.is_fault else alarm.message}"
        found.append(Defect(pole, alarm.key, alarm.raised_s, words, diagnosis.fault, event.direction, event.id))
    return found


def add(db: Db, defect: Defect) -> None:
    """Record a defect. One that was recorded before its event could be archived is given that event."""
    query = """UPDATE defects SET event_id = :event_id, kind = :kind, words = :words, fault = :fault
        WHERE time_s = :time_s AND pole IS :pole AND key = :key AND event_id IS NULL"""
    if not db.execute(query, asdict(defect)).rowcount:
        insert(db, "defects", **asdict(defect))


def add_those_of(db: Db, alarm: Alarm, event: Event | None) -> None:
    for defect in of_alarm(alarm, event):
        add(db, defect)


def lacking(db: Db, remembered: Iterable[Defect]) -> list[Defect]:
    """Those of the daemon's defects that the archive lacks, without the ids that another archive gave them."""
    query = "SELECT id FROM defects WHERE time_s = ? AND pole IS ? AND key = ?"
    missing = [one for one in remembered if not scalar(db, query, one.time_s, one.pole, one.key)]
    return [replace(one, id=None, event_id=None) for one in missing]


def adopt(db: Db, remembered: Iterable[Defect]) -> None:
    """Record those of the daemon's defects that the archive lacks."""
    for defect in lacking(db, remembered):
        add(db, defect)


def revision(db: Db) -> tuple[int, ...]:
    """A token that changes whenever a defect may have begun or ended."""
    return tuple(scalar(db, f"SELECT max(id) FROM {table}") for table in ("defects", "labels", "repairs"))


def last_id(db: Db) -> int:
    return scalar(db, "SELECT max(id) FROM defects")


def deciding(db: Db) -> list[Defect]:
    """The defects that can bear on the condition, oldest first.

    Of those that are alike and that no label or repair concerns, it gives only the first and the latest.
    """
    query = """SELECT min(id), max(id) FROM defects
        WHERE pole = ? AND id > ?
            AND (event_id IS NULL OR event_id > ? AND event_id NOT IN (SELECT event_id FROM labels))
        GROUP BY key, fault, kind"""
    ids = []
    for pole in column(db, "SELECT DISTINCT pole FROM defects WHERE pole NOT NULL"):
        repair = last_repair(db, pole)
        after = (repair.after_defect_id, repair.after_event_id) if repair else (0, 0)
        for first_and_latest in db.execute(query, (pole, *after)):
            ids += first_and_latest
    where = "id IN (SELECT value FROM json_each(?)) OR pole IS NULL OR event_id IN (SELECT event_id FROM labels)"
    rows = db.execute(f"SELECT * FROM defects WHERE {where} ORDER BY id", (json.dumps(ids),))
    return [replace(Defect(**row), kind=Kind(row["kind"])) for row in rows]


def labelled_events(db: Db) -> list[Event]:
    """The events that have both a defect and a label."""
    query = "SELECT DISTINCT event_id FROM labels WHERE event_id IN (SELECT event_id FROM defects)"
    return events.several(db, column(db, query))


def poles_of(db: Db, event_id: int) -> set[str]:
    """The poles on which this event has ever had a defect."""
    return set(column(db, "SELECT pole FROM defects WHERE event_id = ? AND pole NOT NULL", event_id))


def add_repair(db: Db, repair: Repair) -> None:
    poles = None if repair.poles is None else json.dumps(repair.poles)
    insert(db, "repairs", **asdict(repair) | {"poles": poles, "kinds": json.dumps(repair.kinds)})


def repairs(db: Db) -> list[Repair]:
    """Every repair, oldest first."""
    query = "SELECT time_s, author, note, poles, kinds, after_event_id, after_defect_id FROM repairs ORDER BY id"
    found = []
    for time_s, author, note, poles_json, kinds_json, after_event_id, after_defect_id in db.execute(query):
        poles = json.loads(poles_json or "null")
        kinds = [Kind(kind) for kind in json.loads(kinds_json)]
        found.append(Repair(time_s, author, note, poles, kinds, after_event_id, after_defect_id))
    return found


def repair_count(db: Db) -> int:
    return scalar(db, "SELECT count(*) FROM repairs")


def last_repair(db: Db, pole: str) -> Repair | None:
    return last_of(repairs(db), pole)


def last_of(repairs: Sequence[Repair], pole: str) -> Repair | None:
    """The last of these repairs that covered the pole."""
    return next((repair for repair in reversed(repairs) if repair.includes(pole)), None)
