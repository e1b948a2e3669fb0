"""Named values that the archive keeps, such as when the breaker last moved and what the monitors have learned."""

from collections.abc import Iterable

from daqmon.archive import database
from daqmon.archive.database import Db
from daqmon.domain.capture import Kind
from daqmon_models.history import Experience


def put_experience(db: Db, model_version: int, reports: Iterable[tuple[str, Kind, Experience]]) -> None:
    """Store the experience of each pole and kind of operation."""
    rows = [(pole, kind, model_version, report.model_dump_json()) for pole, kind, report in reports]
    db.executemany("INSERT OR REPLACE INTO experience VALUES (?, ?, ?, ?)", rows)


def experience_of_model(db: Db, model_version: int | None) -> dict[tuple[str, Kind], Experience]:
    """Each monitor's experience under this model, by pole and kind of operation, with the openings first."""
    query = "SELECT pole, kind, report FROM experience WHERE model_version = ? ORDER BY kind DESC, pole"
    rows = db.execute(query, (model_version,))
    return {(pole, Kind(kind)): Experience.model_validate_json(report) for pole, kind, report in rows}


LAST_MOVED_S = "last_moved_s"
HIGHEST_EVENT_ID = "highest_event_id"  # that was given out before this archive replaced another
LOST_AFTER_EVENT_ID = "lost_after_event_id"  # the last event before operations went missing
BACKED_UP_S = "backed_up_s"  # only a backup has it, until a daemon runs on that backup


def get(db: Db, name: str) -> float | None:
    return database.value(db, float, "SELECT value FROM facts WHERE name = ?", name)


def put(db: Db, name: str, value: float) -> None:
    db.execute("INSERT OR REPLACE INTO facts VALUES (?, ?)", (name, value))


def forget(db: Db, name: str) -> None:
    db.execute("DELETE FROM facts WHERE name = ?", (name,))
