"""Baselines: the spans of a breaker's life between overhauls and sensor changes."""

import time
from dataclasses import dataclass

from daqmon.archive.database import Db, insert, poles_as_json, poles_from_json, scalar
from daqmon.domain.label import Poles


@dataclass(frozen=True)
class Baseline:
    """One baseline, and the sensors for which it began."""

    id: int
    time_s: float
    reason: str
    sensors: Poles

    def includes(self, sensor: int) -> bool:
        return self.sensors is None or sensor in self.sensors


def every(db: Db) -> list[Baseline]:
    """All baselines, oldest first."""
    rows = db.execute("SELECT id, time_s, reason, sensors FROM baselines ORDER BY id")
    return [Baseline(number, time_s, reason, poles_from_json(sensors)) for number, time_s, reason, sensors in rows]


def current(db: Db) -> int:
    """The id of the present baseline."""
    return scalar(db, "SELECT max(id) FROM baselines")


def is_partial(db: Db) -> bool:
    """Whether the present baseline began for only some sensors."""
    return bool(scalar(db, "SELECT sensors IS NOT NULL FROM baselines ORDER BY id DESC LIMIT 1"))


def of_sensor(db: Db, sensor: int, as_of: int | None = None) -> int:
    """The latest baseline that includes this sensor, now or as of the baseline `as_of`."""
    return max(one.id for one in every(db) if one.id <= (as_of or one.id) and one.includes(sensor))


def start(db: Db, reason: str, sensors: Poles = None) -> int:
    """Begin a baseline with no model in force, and return its id. Earlier events and models are kept."""
    baseline_id = insert(db, "baselines", time_s=time.time(), reason=reason, sensors=poles_as_json(sensors))
    insert(db, "activations", version=None, previous=None)
    return baseline_id
