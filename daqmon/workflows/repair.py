"""Record a repair, which ends the defects and drifts of the poles that it covers."""

from collections.abc import Sequence

from daqmon.archive import audit, defects, drifts
from daqmon.archive.database import Db
from daqmon.base.errors import DaqmonError
from daqmon.domain.capture import Kind
from daqmon.domain.poles import sensor_positions
from daqmon.status.condition import breaker_condition, unproven_kinds


def record_repair(db: Db, author: str, note: str, sensor_names: Sequence[str] = ()) -> None:
    """Record a repair of the named poles, or with none of the whole breaker. The caller holds the transaction."""
    if not note.strip():
        raise DaqmonError("--note must say what was done")
    names = [pole.name for pole in breaker_condition(db).poles]
    poles = sensor_positions(names, sensor_names) if sensor_names else None
    affected: set[Kind] = set()
    for sensor in poles or range(max(len(names), defects.pole_count(db), 1)):
        affected.update(defects.unrepaired_kinds(db, sensor), unproven_kinds(db, sensor))
        for drift in drifts.ongoing(db, sensor):
            affected.add(drift.kind)
            drifts.end(db, drift)
    audit.record(db, author, "repair", f"pole {', '.join(sensor_names)}" if sensor_names else "breaker", note)
    defects.add_repair(db, author, note, poles, affected)
