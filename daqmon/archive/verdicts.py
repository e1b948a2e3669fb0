"""Verdicts, and the figures kept with them."""

import json
import math
from dataclasses import dataclass

import numpy as np

from daqmon import __version__
from daqmon.archive import baselines, journal, labels, stored_assessment, stored_diagnosis
from daqmon.archive.database import Db, insert, scalar
from daqmon.domain.assessment import Assessment
from daqmon.domain.capture import Kind
from daqmon.domain.event import Event
from daqmon_models.arrays import Floats
from daqmon_models.diagnosis import Verdict
from daqmon_models.measures import Measures
from daqmon_models.settings import ADVISED_HEALTHY_RECORDS

TREND_OPERATIONS = 1_000


def add(db: Db, event: Event, assessment: Assessment, model_version: int | None) -> bool:
    """False, with nothing changed, if the event already has its verdict."""
    if not db.execute("DELETE FROM unjudged WHERE event_id = ?", (event.id,)).rowcount:
        return False
    seen_live = not event.context.imported
    insert(
        db,
        "verdicts",
        event_id=event.id,
        verdict=assessment.verdict,
        learnable_for=event.baseline_id if assessment.usable and seen_live else None,
        model_version=model_version,
        software=__version__,
        signature=np.clip(assessment.signature, -6e4, 6e4).astype("<f2").tobytes(),
        assessment=stored_assessment.dumps(assessment, signatures=False),
    )
    if assessment.fault:
        labels.register_fault(db, assessment.fault)
    if seen_live:
        db.execute(
            "INSERT INTO tallies VALUES (?, 1) ON CONFLICT DO UPDATE SET count = count + 1", (assessment.verdict,)
        )
        _add_measures(db, event, assessment)
        journal.judged(db, event.id, event.time_s)
    return True


def _add_measures(db: Db, event: Event, assessment: Assessment) -> None:
    for channel, diagnosis in enumerate(assessment.channels.values()):
        if diagnosis.measures:
            insert(
                db,
                "measures",
                baseline_id=event.baseline_id,
                kind=event.kind,
                channel=channel,
                event_id=event.id,
                normal=diagnosis.verdict is Verdict.NORMAL,
                figures=json.dumps(stored_diagnosis.measures_to_stored(diagnosis.measures)),
            )


def unjudged(db: Db) -> list[int]:
    return [row[0] for row in db.execute("SELECT event_id FROM unjudged ORDER BY event_id")]


def count_retry(db: Db, event_id: int) -> int:
    db.execute("UPDATE unjudged SET retries = retries + 1 WHERE event_id = ?", (event_id,))
    return scalar(db, "SELECT retries FROM unjudged WHERE event_id = ?", event_id)


def learnable(db: Db) -> int:
    """Sound openings since the baseline began, counted as far as a baseline needs."""
    query = "SELECT count(*) FROM (SELECT 1 FROM verdicts WHERE learnable_for = ? LIMIT ?)"
    return scalar(db, query, baselines.current(db), ADVISED_HEALTHY_RECORDS)


def tallies(db: Db) -> dict[str, int]:
    return {verdict.value: 0 for verdict in Verdict} | dict(db.execute("SELECT verdict, count FROM tallies").fetchall())


def signatures(db: Db, verdict: str, count: int, before_id: int = 2**62) -> dict[int, Floats]:
    """Of the latest events with this verdict, by id."""
    query = "SELECT event_id, signature FROM verdicts WHERE verdict = ? AND event_id < ? ORDER BY event_id DESC LIMIT ?"
    rows = db.execute(query, (verdict, before_id, count)).fetchall()
    return {event_id: np.frombuffer(blob, "<f2").astype(np.float64) for event_id, blob in rows if blob}


@dataclass(frozen=True)
class TrendEntry:
    event_id: int
    time_s: float
    idle_s: float | None
    normal: bool
    measures: Measures


def trend(
    db: Db, channel: int, since_s: float = -math.inf, until_s: float = math.inf, kind: Kind = Kind.OPENING
) -> list[TrendEntry]:
    """One sensor's latest measures against the present baseline, oldest first."""
    rows = db.execute(
        """SELECT event_id, time_s, idle_s, normal, figures FROM measures m JOIN events e ON e.id = m.event_id
           WHERE m.baseline_id = ? AND m.kind = ? AND channel = ? AND time_s >= ? AND time_s < ?
           ORDER BY event_id DESC LIMIT ?""",
        (baselines.current(db), kind, channel, since_s, until_s, TREND_OPERATIONS),
    ).fetchall()
    return [
        TrendEntry(event_id, time_s, idle_s, bool(normal), Measures.model_validate_json(figures))
        for event_id, time_s, idle_s, normal, figures in reversed(rows)
    ]
