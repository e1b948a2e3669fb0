"""Baselines: the spans of a breaker's life between overhauls and sensor changes."""

import json
import time

from daqmon.archive.database import Db, insert, scalar
from daqmon.domain.label import Poles


def current(db: Db) -> int:
    """The id of the present baseline."""
    return scalar(db, "SELECT max(id) FROM baselines")


def is_partial(db: Db) -> bool:
    """Whether the present baseline began for only some sensors."""
    return bool(scalar(db, "SELECT sensors IS NOT NULL FROM baselines ORDER BY id DESC LIMIT 1"))


def of_sensor(db: Db, sensor: int, as_of: int | None = None) -> int:
    """The latest baseline that includes this sensor, now or as of the baseline `as_of`."""
    query = "SELECT id, sensors FROM baselines WHERE id <= ? ORDER BY id DESC"
    rows = db.execute(query, (as_of or current(db),)).fetchall()
    return int(next(row["id"] for row in rows if row["sensors"] is None or sensor in json.loads(row["sensors"])))


def start(db: Db, reason: str, sensors: Poles = None) -> int:
    """Begin a baseline with no model in force, and return its id. Earlier events and models are kept."""
    poles = None if sensors is None else json.dumps(sorted(sensors))
    baseline_id = insert(db, "baselines", time_s=time.time(), reason=reason, sensors=poles)
    insert(db, "activations", version=None, previous=None)
    return baseline_id
