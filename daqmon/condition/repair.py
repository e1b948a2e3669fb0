"""Record a repair, which ends the defects and the changes of the poles that it covers."""

import time
from collections.abc import Sequence

from daqmon.archive import audit, defects, events
from daqmon.archive.database import Db
from daqmon.archive.defects import Repair
from daqmon.base.errors import DaqmonError
from daqmon.condition.record import breaker_condition
from daqmon.condition.rules import KINDS, Cause, Reason
from daqmon.domain.poles import sensor_positions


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
    kinds = [kind for kind in KINDS if any(kind in reason.kinds for reason in ended)]
    audit.record(db, author, "repair", f"pole {', '.join(poles)}" if poles else "breaker", note)
    defects.add_repair(db, Repair(time.time(), author, note, poles, kinds, events.highest_id(db), defects.last_id(db)))
    return [reason for reason in ended if reason.cause is not Cause.REPAIR]
