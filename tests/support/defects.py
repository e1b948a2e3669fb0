"""Every open defect of an archive. The product reads only those that can bear on the condition."""

from dataclasses import replace

from daqmon.archive.defects import Defect
from daqmon.condition.record import read_record
from daqmon.condition.rules import open_defects


def defective_operations(db):
    """The event's id and the pole's name of each defect that is still open."""
    every = [Defect(**row) for row in db.execute("SELECT * FROM defects ORDER BY id")]
    record = replace(read_record(db), defects=every)
    return {(one.event_id, pole) for pole in record.poles for one in open_defects(record, pole) if one.event_id}
