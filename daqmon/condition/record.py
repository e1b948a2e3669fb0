"""Read from the archive the record that the condition follows from."""

from collections.abc import Iterable

from daqmon.archive import defects, events, facts, verdicts
from daqmon.archive.database import Db
from daqmon.archive.defects import Defect
from daqmon.condition.rules import BreakerCondition, Record, condition_of, open_defects
from daqmon.domain.alarm import NO_MOVEMENT
from daqmon.domain.breaker_model import LEARNED_KINDS


def breaker_condition(db: Db) -> BreakerCondition:
    """The condition, as the archive alone gives it."""
    return condition_of(read_record(db))


def defects_to_remember(db: Db) -> list[Defect]:
    """Each pole's latest open failure to move and its latest other defect, of each kind of operation."""
    record, latest = read_record(db), {}
    for pole in record.poles:
        for defect in open_defects(record, pole):
            latest[pole, defect.kind, defect.key == NO_MOVEMENT] = defect
    return list(dict.fromkeys(latest.values()))


def read_record(db: Db, remembered: Iterable[Defect] = ()) -> Record:
    """The record, with only those operations and defects that can bear on the condition.

    `remembered` are the defects that the daemon knows of, which the archive may lack.
    """
    last = events.existing(db, [verdicts.last_operation_id(db, kind) for kind in LEARNED_KINDS])
    poles = last[-1].poles if last else ()
    repairs = defects.repairs(db)
    ids = [event.id for event in last]
    for pole in poles:
        repair = defects.last_of([one for one in repairs if one.kinds], pole)
        ids += verdicts.deciding_ids(db, pole, repair.after_event_id if repair else 0)
    return Record(
        operations=events.existing(db, ids),
        defects=[*defects.deciding(db), *defects.lacking(db, remembered)],
        labelled={event.id: event for event in defects.labelled_events(db)},
        repairs=repairs,
        lost_after_id=int(facts.get(db, facts.LOST_AFTER_EVENT_ID) or 0),
    )
