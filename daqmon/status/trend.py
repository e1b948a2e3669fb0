"""The trend of each pole's operations, the outlook for each measure, and the drift from the baseline."""

import math
import time
from dataclasses import dataclass
from functools import lru_cache
from statistics import fmean
from typing import Any

from daqmon.archive import baselines, database, defects, events, facts, history_queries, labels, model_versions
from daqmon.archive.database import Db
from daqmon.archive.history_queries import ALL_TIME, NO_ID, Measured
from daqmon.base.text import counted, utc
from daqmon.condition.record import breaker_condition
from daqmon.condition.rules import KINDS, Cause
from daqmon.domain.capture import Kind
from daqmon.domain.label import SENSOR_PROBLEM, TEST
from daqmon.status.archive_reader import ArchiveReader
from daqmon.status.health import Health
from daqmon_models.explain.trend import LEAST_OPERATIONS, Outlook, outlooks
from daqmon_models.measures import DISTANCE, MEASURES, Measure, Measures

RECENT_OPENINGS = 10
_MOST_SEARCHED = 200


def drift(db: Db, health: Health) -> dict[Measure, dict[str, float]]:
    """Each sensor's mean over its latest normal openings. A fault has its own alarm, and would pass for drift."""
    found: dict[Measure, dict[str, float]] = {measure: {} for measure in MEASURES}
    for channel, sensor in enumerate(health.last.context.sensors if health.last else ()):
        baseline_id = baselines.of_sensor(db, channel)
        openings = history_queries.measured(db, channel, Kind.OPENING, ALL_TIME, range(NO_ID), _MOST_SEARCHED)
        # An opening with no distance was made while learning, and timed against the baseline before.
        judged = [one for one in openings if one.baseline_id == baseline_id and one.measures.distance is not None]
        recent = [one.measures for one in judged if one.normal][-RECENT_OPENINGS:]
        for measure in MEASURES:
            values = [value for value in map(measure.of, recent) if value is not None]
            if values:
                found[measure][sensor.name] = fmean(values)
    return found


_MOST_LISTED = 1_000  # operations of each pole and kind
_MOST_FOLLOWED = 200
_HORIZON_OPERATIONS = 10_000  # a breaker's rated mechanical life; a crossing beyond it is not forecast
_DRIFTING_SHARE = 0.3  # of its limit: a measure that has moved less is no part of a lasting change


@dataclass(frozen=True)
class History:
    """One pole's measured operations of one kind, through every baseline, oldest first."""

    kind: Kind
    sensor: int
    name: str  # the sensor's
    operations: list[Measured]
    followed: list[Measured]  # the latest since the last repair, less any labelled as a sensor problem or a test

    @property
    def subject(self) -> str:
        return f"the {self.kind}s of pole {self.name}"

    @property
    def interval_s(self) -> float | None:
        """The breaker's usual duty, as the mean time between these operations."""
        latest = self.operations[-_MOST_FOLLOWED:]
        span_s = latest[-1].time_s - latest[0].time_s if latest else 0
        return span_s / (len(latest) - 1) if span_s > 0 else None


@dataclass(frozen=True)
class PoleTrend:
    """A history with its limits and its outlooks, the nearest crossing first."""

    history: History
    limits: Measures
    outlooks: list[Outlook]
    has_changed: bool  # whether the pole's monitor finds a lasting change, or a marginal fault

    def is_drifting(self, outlook: Outlook) -> bool:
        """Whether this measure is part of the pole's change. The distance stands for one that no other shows."""
        if outlook.rate is not None and outlook.operations_left == 0:
            return True  # it has gone all the way, and so the pole is past a watch
        moved = [one for one in self.outlooks if one.measure.signed and abs(one.value) >= _DRIFTING_SHARE * one.limit]
        return self.has_changed and (outlook in moved if moved else outlook.measure is DISTANCE)

    def date_s(self, operations: float) -> float | None:
        """When so many more operations will have been made, at the usual duty."""
        interval_s = self.history.interval_s
        if interval_s is None or operations > _HORIZON_OPERATIONS:
            return None
        return time.time() + operations * interval_s

    def lines(self) -> list[str]:
        """A line for each drifting measure. With none, a line for the nearest trend, or to say that there is none."""
        shown = [one for one in self.outlooks if self.is_drifting(one)]
        if shown:
            return [f"warning: {self.describe(one)}" for one in shown]
        if nearest := next((one for one in self.outlooks if one.rate is not None), None):
            return [self.describe(nearest)]
        count = counted(len(self.history.followed), "operation")
        if self.outlooks:
            return [f"no trend in {self.history.subject}, over {count}"]
        return [f"too few operations for a trend in {self.history.subject}: {count} of {LEAST_OPERATIONS}"]

    def describe(self, outlook: Outlook) -> str:
        """One sentence on a measure's value, limit and rate, and when it will reach the limit."""
        measure, unit = outlook.measure, f" {outlook.measure.unit}".rstrip()
        sign, either_way = ("+", "±") if measure.signed else ("", "")
        verb = "drifted" if self.is_drifting(outlook) else "moved"
        words = (
            f"{measure.name} has {verb} to {outlook.value:{sign}.2f}{unit}"
            f" in {self.history.subject}; the boundary is at {either_way}{outlook.limit:.2f}{unit}; "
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
            return f"it reaches it in {math.floor(first)} operations or more" + (
                f" (from {first_day})" if first_day else ""
            )
        days = f" ({first_day} to {last_day})" if first_day else ""
        return f"it reaches it in {math.floor(first)} to {math.ceil(last)} operations{days}"

    def _day(self, operations: float) -> str | None:
        date_s = self.date_s(operations)
        return None if date_s is None else utc(date_s).partition("T")[0]

    def public(self) -> list[dict[str, Any]]:
        """One object for each measure, or a single one that says that there are too few operations."""
        history = self.history
        place = {"sensor": history.name, "kind": history.kind, "operations": len(history.followed)}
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


def _history(db: Db, kind: Kind, sensor: int, name: str, most: int) -> History:
    operations = history_queries.measured(
        db, sensor, kind, history_queries.ALL_TIME, range(history_queries.NO_ID), most
    )
    repair, labelled = defects.last_repair(db, name), labels.labelled_ids(db)
    after_id = repair.after_event_id if repair else 0
    latest = operations[-_MOST_FOLLOWED:]
    with_labels = events.several(db, [one.event_id for one in latest if one.event_id in labelled])
    spoilt = {event.id for event in with_labels if event.label_of(name) in (SENSOR_PROBLEM, TEST)}
    followed = [one for one in latest if one.event_id > after_id and one.event_id not in spoilt]
    return History(kind, sensor, name, operations, followed)


def _limits_and_scatter(
    source: ArchiveReader, version: int, sensor: int, name: str, kind: Kind
) -> tuple[Measures, Measures] | None:
    """A pole's limits and scatter under one model, with what it last had learned. None if it has no such part."""
    with source.reading() as db:
        learned = facts.experience_of_model(db, version).get((name, kind))
    if learned:
        return learned.limits, learned.scatter
    model = source.model(version)
    part = model.part(sensor, kind) if sensor < len(model.sensors) else None
    return (part.reference.usual_limits, part.reference.scatter()) if part else None


def _trend(history: History, limits: Measures, scatter: Measures, has_changed: bool) -> PoleTrend:
    references = [(one.baseline_id, one.model_version) for one in history.followed]
    found = outlooks([one.measures for one in history.followed], limits, scatter, references)
    return PoleTrend(history, limits, sorted(found, key=lambda outlook: outlook.operations_left), has_changed)


def breaker_trends(source: ArchiveReader) -> list[PoleTrend]:
    """The trend of each pole and kind that a model has learned; empty if there has been no model."""
    with source.reading() as db:
        revision = history_queries.revision(db), events.last_time_s(db)
    return _breaker_trends(source, revision)


@lru_cache(maxsize=1)  # the page and every scrape ask again, though the archive seldom changes
def _breaker_trends(source: ArchiveReader, _revision: object) -> list[PoleTrend]:
    with source.reading() as db:
        in_use = model_versions.in_use(db)
        condition = breaker_condition(db)
    names = [pole.name for pole in condition.poles]
    changed = {(one.pole, one.kinds) for one in condition.reasons if one.cause in (Cause.CHANGE, Cause.MARGINAL)}
    if in_use and not names:
        names = [sensor.name for sensor in source.model(in_use).sensors]
    found = []
    for kind in KINDS:
        for sensor, name in enumerate(names):
            with source.reading() as db:
                history = _history(db, kind, sensor, name, _MOST_LISTED)
            # While a pole learns a new baseline, the limits are those of the model that last measured it.
            earlier = (one.model_version for one in reversed(history.operations))
            for version in filter(None, dict.fromkeys([in_use, *earlier])):
                if known := _limits_and_scatter(source, version, sensor, name, kind):
                    found.append(_trend(history, *known, (name, (kind,)) in changed))
                    break
    return found


def nearest_limit_s(source: ArchiveReader) -> float | None:
    """The most likely date on which the first measure reaches its limit; None with no trend, or no readable archive."""
    try:
        trends = breaker_trends(source)
    except database.ERRORS:
        return None
    dates_s = [trend.date_s(one.operations_left) for trend in trends for one in trend.outlooks if one.rate is not None]
    return min(filter(None, dates_s), default=None)
