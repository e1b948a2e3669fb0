"""Model versions, their approval, and which one is in force."""

import hashlib
import re
import sqlite3
import time
from dataclasses import dataclass

from pydantic import BaseModel

from daqmon import __version__
from daqmon.archive import audit, baselines
from daqmon.archive.database import Db, column, insert, is_damage, scalar, value
from daqmon.base.errors import DaqmonError
from daqmon_models.settings import DEFAULT_METHOD

DAEMON_AUTHOR = "daqmon run"
_UPGRADE_AUTHOR = "daqmon migrate"
_FORMAT = 4  # of the documents that are written now


class DetectionLimits(BaseModel):
    """The change in each measure that alone raises an alarm."""

    delay_ms: float | None  # None for closings with no command
    duration_ms: float
    level_db: float

    def __str__(self) -> str:
        delay = "" if self.delay_ms is None else f"delay {self.delay_ms:.1f} ms, "
        return f"{delay}duration {self.duration_ms:.1f} ms, level {self.level_db:.1f} dB"


class Repeatability(BaseModel):
    """One sensor's scatter (a standard deviation), and the smallest changes that raise an alarm."""

    sensor: str
    kind: str = "opening"
    impacts_ms: list[float]
    delay_scatter_ms: float | None  # None for closings with no command
    duration_scatter_ms: float
    level_scatter_db: float
    detects_delay_ms: float | None
    detects_level_db: float | None
    # Earlier releases did not store these.
    detects_duration_ms: float | None = None
    in_other_conditions: dict[str, DetectionLimits] = {}
    peak_g: float | None = None
    suggested_latest_start_ms: float | None = None

    @property
    def heading(self) -> str:
        return f"sensor {self.sensor}" if self.kind == "opening" else f"sensor {self.sensor}, {self.kind}s"

    def facts(self) -> dict[str, str]:
        """The review's lines for this sensor."""

        def least(size: float | None, unit: str) -> str:
            return f"none up to 25 {unit}" if size is None else f"{size:.1f} {unit}"

        facts = {
            "impacts at": f"{', '.join(f'{at_ms:.1f}' for at_ms in self.impacts_ms)} ms",
            "scatter of delay": f"{self.delay_scatter_ms or 0:.2f} ms",
            "scatter of duration": f"{self.duration_scatter_ms:.2f} ms",
            "scatter of level": f"{self.level_scatter_db:.2f} dB",
            "smallest delay detected": least(self.detects_delay_ms, "ms"),
        }
        if self.delay_scatter_ms is None:
            facts["scatter of delay"] = facts["smallest delay detected"] = "unknown, since no command is wired"
        if self.detects_duration_ms:
            facts["smallest change of duration detected"] = least(self.detects_duration_ms, "ms")
        facts["smallest level change detected"] = least(self.detects_level_db, "dB")
        facts |= {conditions: str(limits) for conditions, limits in self.in_other_conditions.items()}
        if self.peak_g:
            facts["highest peak"] = f"{self.peak_g:.0f} g"
        if self.suggested_latest_start_ms:
            facts["suggested limits.latest_start_ms"] = (
                f"{self.suggested_latest_start_ms:g}, unless the maker gives one"
            )
        return facts


class VerdictChange(BaseModel):
    """A past verdict that a candidate model would change."""

    event_id: int
    before: str
    after: str


class KeptZero(BaseModel):
    """How late one part's own healthy records are, counted from the zero of the model before it."""

    sensor: int
    kind: str
    is_relearned: bool  # and so given a new zero instead by `--accept-change`
    delay_ms: float
    duration_ms: float
    armature_ms: float


class Review(BaseModel):
    """What a person sees before approving a model."""

    summary: str
    simulated: bool = False
    events: dict[str, list[int]] = {}  # offered for training, by label
    healthy_poles: dict[int, list[int]] = {}  # of the healthy events that count for only some sensors
    left_out: dict[str, str] = {}
    notes: list[str] = []
    sensors: list[Repeatability] = []
    held_out: dict[str, dict[str, int]] = {}  # answers by label
    previewed: int = 0
    changes: list[VerdictChange] = []
    against_earlier: list[str] = []  # how its timing compares with that of the baseline before
    timing_changed: bool = False
    kept_zeros: list[KeptZero] = []  # until its approval, those that it is to get; from then on, those that it has
    too_loose: list[str] = []  # where its healthy records scatter so widely that it would miss a plain fault
    started_sooner: list[str] = []  # the left-out openings that suggest that the learned ones were late
    retrained: bool = False  # whether its healthy operations are those of an approved model
    format: int | None = None  # of its document; None before format 3
    earlier_digest: str | None = None  # of its document before it was refitted


@dataclass(frozen=True)
class Version:
    """One stored model, without its document."""

    version: int
    time_s: float
    author: str
    baseline_id: int
    approved_by: str | None
    review: Review


def add(db: Db, document: str, review: Review, author: str) -> int:
    """Store a model as a new, unapproved version, and return its number."""
    version = insert(
        db,
        "models",
        time_s=time.time(),
        author=author,
        baseline_id=baselines.current(db),
        digest=digest(document),
        review=review.model_copy(update={"format": _FORMAT}).model_dump_json(),
        document=document,
    )
    audit.record(db, author, "model add", f"model {version}: {review.summary}", models=[version])
    return version


def with_digest(db: Db, wanted: str) -> int | None:
    """The version whose document has, or had before its refit, this digest. The active one is preferred."""
    query = """SELECT version FROM models WHERE ? IN (digest, json_extract(review, '$.earlier_digest'))
        ORDER BY version IS ? DESC, version DESC"""
    return scalar(db, query, wanted, active(db)) or None


def of_older_formats(db: Db) -> list[int]:
    """The versions that an earlier release fitted, with the active one first."""
    query = """SELECT version FROM models WHERE coalesce(json_extract(review, '$.format'), 0) < ?
        ORDER BY version IS ? DESC, version DESC"""
    return column(db, query, _FORMAT, active(db))


def method(db: Db, version: int) -> str:
    """The method that a version's document names, whatever its format."""
    named = re.search(r'"method":"([a-z-]+)"', document(db, version))
    return named[1] if named else DEFAULT_METHOD


def replace_document(db: Db, version: int, refitted: str | None) -> None:
    """Replace an older version's document by its refit, or record that it has none.

    A rescue file may still name the version by its earlier digest.
    """
    if version not in of_older_formats(db):
        return  # another process was first
    review, earlier = get(db, version).review, stored_digest(db, version)
    done = f"was refitted from its training records by daqmon {__version__}, and keeps any approval"
    if refitted is None:
        done = "could not be refitted from this archive's events, so it calls nothing normal; train another"
    else:
        db.execute(
            "UPDATE models SET document = ?, digest = ? WHERE version = ?", (refitted, digest(refitted), version)
        )
    notes = [*review.notes, f"it {done}. The figures of this review are those of the earlier fit"]
    review = review.model_copy(update={"format": _FORMAT, "earlier_digest": earlier, "notes": notes})
    db.execute("UPDATE models SET review = ? WHERE version = ?", (review.model_dump_json(), version))
    audit.record(db, _UPGRADE_AUTHOR, "model refit", f"model {version} {done}", models=[version])


def revise(db: Db, version: int, document: str, review: Review) -> None:
    """Change a version that nobody has approved yet."""
    query = "UPDATE models SET document = ?, digest = ?, review = ? WHERE version = ? AND approved_by IS NULL"
    db.execute(query, (document, digest(document), review.model_dump_json(), version))


def digest(document: str) -> str:
    return hashlib.sha256(document.encode()).hexdigest()


def stored_digest(db: Db, version: int) -> str | None:
    return value(db, str, "SELECT digest FROM models WHERE version = ?", version)


def _row(db: Db, columns: str, version: int) -> sqlite3.Row:
    row: sqlite3.Row | None = db.execute(f"SELECT {columns} FROM models WHERE version = ?", (version,)).fetchone()
    if row is None:
        raise DaqmonError(f"there is no model {version}; `daqmon model list` shows them")
    return row


def get(db: Db, version: int) -> Version:
    row = _row(db, "version, time_s, author, baseline_id, approved_by, review", version)
    return Version(row[0], row[1], row[2], row[3], row[4], Review.model_validate_json(row[5]))


def every(db: Db) -> list[Version]:
    return [get(db, version) for version in column(db, "SELECT version FROM models ORDER BY version")]


def document(db: Db, version: int) -> str:
    """The text of a version's model file."""
    try:
        return str(_row(db, "document", version)[0])
    except sqlite3.DatabaseError as error:
        if not is_damage(error):
            raise
        raise DaqmonError(f"model {version} is damaged in the archive, which a backup would mend") from error


def active(db: Db) -> int | None:
    """The version that is in force, if any."""
    return scalar(db, "SELECT version FROM activations ORDER BY id DESC LIMIT 1") or None


def last_in_force(db: Db, baseline_id: int | None = None) -> int | None:
    """The active version, or else the last that was; in the given baseline, or in any."""
    query = """SELECT version FROM activations JOIN models USING (version)
        WHERE baseline_id = coalesce(?, baseline_id) ORDER BY id DESC LIMIT 1"""
    return scalar(db, query, baseline_id) or None


def latest_in_force(db: Db, count: int) -> list[int]:
    """The version that was last in force in each of the latest baselines, newest first."""
    query = """SELECT version, max(id) FROM activations JOIN models USING (version)
        GROUP BY baseline_id ORDER BY baseline_id DESC LIMIT ?"""
    return column(db, query, count)


def awaiting_approval(db: Db) -> int | None:
    """The latest version of the present baseline, if nobody has approved it."""
    # One that the daemon stored to account for its verdicts was never offered for approval.
    query = """SELECT version FROM models WHERE version = (SELECT max(version) FROM models WHERE baseline_id = ?)
        AND approved_by IS NULL AND author != ?"""
    return value(db, int, query, baselines.current(db), DAEMON_AUTHOR)


def in_use(db: Db) -> int | None:
    """The active version, or else the one that judged the last operation, as under `run --model`."""
    query = (
        "SELECT model_version FROM verdicts JOIN events ON id = event_id WHERE baseline_id = ? ORDER BY id DESC LIMIT 1"
    )
    return active(db) or scalar(db, query, baselines.current(db)) or None


def approve(db: Db, version: int, author: str, note: str) -> None:
    """Record a version's approval, and put it in force."""
    if by := get(db, version).approved_by:
        raise DaqmonError(f"model {version} was already approved by {by}; use `daqmon model activate {version}`")
    db.execute("UPDATE models SET approved_by = ? WHERE version = ?", (author, version))
    audit.record(db, author, "model approve", f"model {version}", note, [version])
    activate(db, version, author)


def activate(db: Db, version: int, author: str) -> None:
    """Put an approved version of the present baseline in force."""
    chosen = get(db, version)
    if chosen.approved_by is None:
        raise DaqmonError(f"model {version} is not approved; use `daqmon model approve {version} --by NAME`")
    if chosen.baseline_id != baselines.current(db):
        raise DaqmonError(f"model {version} belongs to an earlier baseline; use `daqmon baseline build`")
    if version != active(db):
        insert(db, "activations", version=version, previous=scalar(db, "SELECT max(id) FROM activations") or None)
        audit.record(db, author, "model activate", f"model {version}", models=[version])


def roll_back(db: Db, author: str, note: str) -> int:
    """Undo the last activation, and return the version now in force. Doing it again goes further back."""
    earlier = db.execute(
        "SELECT version, previous FROM activations"
        " WHERE id = (SELECT previous FROM activations ORDER BY id DESC LIMIT 1)"
    ).fetchone()
    if earlier is None or earlier["version"] is None:
        raise DaqmonError("there is no earlier model of this baseline to go back to")
    left, back = active(db) or 0, earlier["version"]
    audit.record(db, author, "model rollback", f"from model {left} to {back}", note, [left, back])
    insert(db, "activations", version=back, previous=earlier["previous"])
    return int(back)
