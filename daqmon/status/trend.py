"""The trend of each pole's operations, the outlook for each measure, and the drift from the baseline."""

import math
import time
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import product
from statistics import fmean
from typing import Any

from daqmon.archive import baselines, database, defects, events, facts, history_queries, model_versions
from daqmon.archive.database import Db
from daqmon.archive.history_queries import Measured
from daqmon.base.text import counted, utc
from daqmon.condition.record import read_record
from daqmon.condition.rules import Cause, condition_of
from daqmon.domain.breaker_model import LEARNED_KINDS
from daqmon.domain.capture import Kind
from daqmon.domain.label import SET_ASIDE
from daqmon.status.archive_reader import ArchiveReader
from daqmon_models.explain.trend import LEAST_OPERATIONS, Outlook, outlooks
from daqmon_models.measures import DISTANCE, MEASURES, Measure, Measures

RECENT_OPENINGS = 10

_MOST_LISTED = 1_000  # operations of each pole and kind
_MOST_FOLLOWED = 200
_HORIZON_OPERATIONS = 10_000  # a breaker's rated mechanical life; a crossing beyond it is not forecast
_DRIFTING_SHARE = 0.3  # of its limit: a measure that has moved less is no part of a lasting change


@dataclass(frozen=True)
class PoleTrend:
    """One pole's measured operations of one kind, with their limits and outlooks."""

    kind: Kind
    name: str  # the sensor's
    baseline_id: int  # the sensor's present one
    operations: list[Measured]  # through every baseline, oldest first
    followed: list[Measured]  # the latest since the last repair, less any labelled as a sensor problem or a test
    limits: Measures
    scatter: Measures
    has_changed: bool  # whether the pole's monitor finds a lasting change, or a marginal fault

    @cached_property
    def outlooks(self) -> list[Outlook]:
        """Each measure's outlook, the nearest crossing first."""
        references = [(one.baseline_id, one.model_version) for one in self.followed]
        found = outlooks([one.measures for one in self.followed], self.limits, self.scatter, references)
        return sorted(found, key=lambda outlook: outlook.operations_left)

    @property
    def subject(self) -> str:
        return f"the {self.kind}s of pole {self.name}"

    def is_drifting(self, outlook: Outlook) -> bool:
        """Whether this measure is part of the pole's change. The distance stands for one that no other shows."""
        if outlook.rate is not None and outlook.operations_left == 0:
            return True  # it has gone all the way, and so the pole is past a watch
        moved = [one for one in self.outlooks if one.measure.signed and abs(one.value) >= _DRIFTING_SHARE * one.limit]
        return self.has_changed and (outlook in moved if moved else outlook.measure is DISTANCE)

    def date_s(self, operations: float) -> float | None:
        """When so many more operations will have been made, at the mean interval of the latest."""
        latest = self.operations[-_MOST_FOLLOWED:]
        span_s = latest[-1].time_s - latest[0].time_s if latest else 0
        if span_s <= 0 or operations > _HORIZON_OPERATIONS:
            return None
        return time.time() + operations * span_s / (len(latest) - 1)

    def lines(self) -> list[str]:
        """A line for each drifting measure. With none, a line for the nearest trend, or to say that there is none."""
        shown = [one for one in self.outlooks if self.is_drifting(one)]
        if shown:
            return [f"warning: {self.describe(one)}" for one in shown]
        if nearest := next((one for one in self.outlooks if one.rate is not None), None):
            return [self.describe(nearest)]
        count = counted(len(self.followed), "operation")
        if self.outlooks:
            return [f"no trend in {self.subject}, over {count}"]
        return [f"too few operations for a trend in {self.subject}: {count} of {LEAST_OPERATIONS}"]

    def describe(self, outlook: Outlook) -> str:
        """One sentence on a measure's value, limit and rate, and when it will reach the limit."""
        measure, unit = outlook.measure, f" {outlook.measure.unit}".rstrip()
        sign, either_way = ("+", "±") if measure.signed else ("", "")
        verb = "drifted" if self.is_drifting(outlook) else "moved"
        words = (
            f"{measure.name} has {verb} to {outlook.value:{sign}.2f}{unit}"
            f" in {self.subject}; the boundary is at {either_way}{outlook.limit:.2f}{unit}; "
        )
        if outlook.rate is None:
            return words + "no trend now"
        return words + f"at {outlook.rate:+.2g}{unit} an operation, {self._crossing(outlook)}"

    def _crossing(self, outlook: Outlook) -> str:
        first, last = outlook.operations_range
        if outlook.operations_left == 0:
            return "it has reached it"
        if first > _HORIZON_OPERATIONS:
            return f"it will not reach it in {_HORIZON_OPERATIONS} operations"
        first_day, last_day = map(self._day, (first, last))
        if last > _HORIZON_OPERATIONS:
            day = f" (from {first_day})" if first_day else ""
            return f"it reaches it in {math.floor(first)} operations or more{day}"
        days = f" ({first_day} to {last_day})" if first_day else ""
        return f"it reaches it in {math.floor(first)} to {math.ceil(last)} operations{days}"

    def _day(self, operations: float) -> str | None:
        date_s = self.date_s(operations)
        return None if date_s is None else utc(date_s).partition("T")[0]

    def public(self) -> list[dict[str, Any]]:
        """One object for each measure, or a single one that says that there are too few operations."""
        place = {"sensor": self.name, "kind": self.kind, "operations": len(self.followed)}
        return [
            {
                **place,
                "state": "no trend" if one.rate is None else "trend",
                "measure": one.measure.key,
                "value": one.value,
                "limit": one.limit,
                "rate": one.rate,
                "drifting": self.is_drifting(one),
                "operations_left": [None if n > _HORIZON_OPERATIONS else round(n) for n in one.operations_range],
                "dates": [self._day(n) for n in one.operations_range],
            }
            for one in self.outlooks
        ] or [{**place, "state": "too few operations"}]


def limits_and_scatter(
    source: ArchiveReader, version: int, sensor: int, name: str, kind: Kind
) -> tuple[Measures, Measures] | None:
    """A pole's limits and scatter under one model, with what it last had learned. None if it has no such part."""
    with source.reading() as db:
        learned = facts.experience_of_model(db, version).get((name, kind))
    if learned:
        return learned.limits, learned.scatter
    return _as_trained(source, version, source.model_digest(version)).get((sensor, kind))


@lru_cache(maxsize=256)  # ten years' models would take seconds to read again
def _as_trained(
    source: ArchiveReader, version: int, _digest: str | None
) -> dict[tuple[int, Kind], tuple[Measures, Measures]]:
    """The limits and the scatter of each of a model's parts."""
    model = source.model(version)
    parts = {(sensor, kind): part for kind in LEARNED_KINDS for sensor, part in enumerate(model.parts(kind)) if part}
    return {key: (part.reference.usual_limits, part.reference.scatter()) for key, part in parts.items()}


def breaker_trends(source: ArchiveReader) -> list[PoleTrend]:
    """The trend of each pole and kind that a model has learned; empty if there has been no model."""
    with source.reading() as db:
        revision = history_queries.revision(db), events.last_time_s(db)
    return _breaker_trends(source, revision)


@lru_cache(maxsize=1)  # the page and every scrape ask again, though the archive seldom changes
def _breaker_trends(source: ArchiveReader, _revision: object) -> list[PoleTrend]:
    with source.reading() as db:
        in_use = model_versions.in_use(db)
        record = read_record(db)
    names, reasons = record.monitored, condition_of(record).reasons
    changed = {(one.pole, one.kinds) for one in reasons if one.cause in (Cause.CHANGE, Cause.MARGINAL)}
    if in_use and not names:
        names = tuple(sensor.name for sensor in source.model(in_use).sensors)
    found = []
    for kind, (sensor, name) in product(LEARNED_KINDS, enumerate(names)):
        with source.reading() as db:
            operations = history_queries.measured(db, names, sensor, kind, _MOST_LISTED)
            followed, baseline_id = _followed(db, name, operations), baselines.of_sensor(db, sensor)
        has_changed = (name, (kind,)) in changed
        # While a pole learns a new baseline, the limits are those of the model that last measured it.
        earlier = (one.model_version for one in reversed(operations))
        for version in filter(None, dict.fromkeys([in_use, *earlier])):
            if known := limits_and_scatter(source, version, sensor, name, kind):
                found.append(PoleTrend(kind, name, baseline_id, operations, followed, *known, has_changed))
                break
    return found


def _followed(db: Db, pole: str, operations: list[Measured]) -> list[Measured]:
    repair = defects.last_repair(db, pole)
    after_id = repair.after_event_id if repair else 0
    return [one for one in operations[-_MOST_FOLLOWED:] if one.event_id > after_id and one.label not in SET_ASIDE]


def drift(source: ArchiveReader) -> dict[Measure, dict[str, float]]:
    """Each sensor's mean over its latest normal openings. A fault has its own alarm, and would pass for drift."""
    found: dict[Measure, dict[str, float]] = {measure: {} for measure in MEASURES}
    for pole in breaker_trends(source):
        normal = [one for one in pole.followed if one.normal and one.baseline_id == pole.baseline_id]
        # An opening with no distance was made while learning, and timed against the baseline before.
        recent = [one.measures for one in normal if one.measures.distance is not None][-RECENT_OPENINGS:]
        for measure in MEASURES:
            values = [value for value in map(measure.of, recent) if value is not None]
            if values and pole.kind is Kind.OPENING:
                found[measure][pole.name] = fmean(values)
    return found


def nearest_limit_s(source: ArchiveReader) -> float | None:
    """The most likely date on which the first measure reaches its limit; None with no trend, or no readable archive."""
    try:
        trends = breaker_trends(source)
    except database.ERRORS:
        return None
    dates_s = [trend.date_s(one.operations_left) for trend in trends for one in trend.outlooks if one.rate is not None]
    return min(filter(None, dates_s), default=None)
