"""What the daemon's monitors last reported of their learning, so that no reader has to work it out again."""

from collections.abc import Iterable

from daqmon.archive.database import Db
from daqmon.domain.capture import Kind
from daqmon_models.history import Experience


def put(db: Db, model_version: int, reports: Iterable[tuple[str, Kind, Experience]]) -> None:
    """Store the experience of each pole and kind of operation."""
    rows = [(pole, kind, model_version, report.model_dump_json()) for pole, kind, report in reports]
    db.executemany("INSERT OR REPLACE INTO experience VALUES (?, ?, ?, ?)", rows)


def of_model(db: Db, model_version: int | None) -> dict[tuple[str, Kind], Experience]:
    """Each monitor's experience under this model, by pole and kind of operation, with the openings first."""
    query = "SELECT pole, kind, report FROM experience WHERE model_version = ? ORDER BY kind DESC, pole"
    rows = db.execute(query, (model_version,))
    return {(pole, Kind(kind)): Experience.model_validate_json(report) for pole, kind, report in rows}
