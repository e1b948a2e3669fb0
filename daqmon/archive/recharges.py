"""How long the drive took to recharge after each closing. It is known only after the closing has its verdict."""

from dataclasses import dataclass

from daqmon.archive.database import Db, insert
from daqmon.domain.event import Event
from daqmon_models.settings import HEALTHY

_FIRST = 3


@dataclass(frozen=True)
class UsualRecharge:
    """The range of a baseline's first recharges, and of those whose closing is labelled healthy."""

    shortest_s: float  # 0 if any was not detected
    longest_s: float
    weakest_g: float


def add(db: Db, closing: Event, seconds: float, level_g: float) -> None:
    """Store a closing's recharge. Both figures are 0 if none was detected."""
    insert(db, "recharges", event_id=closing.id, baseline_id=closing.baseline_id, seconds=seconds, level_g=level_g)


def usual(db: Db, baseline_id: int) -> UsualRecharge | None:
    """What is usual in this baseline; None until enough closings have shown that."""
    first = "SELECT event_id FROM recharges WHERE baseline_id = :baseline ORDER BY event_id LIMIT :first"
    labelled = "SELECT event_id FROM labels WHERE label = :healthy"
    query = f"""SELECT count(*), min(seconds), max(seconds), min(level_g) FROM recharges
        WHERE +baseline_id = :baseline AND (event_id IN ({first}) OR event_id IN ({labelled}))"""
    count, *figures = db.execute(query, {"baseline": baseline_id, "first": _FIRST, "healthy": HEALTHY}).fetchone()
    return UsualRecharge(*figures) if count >= _FIRST else None
