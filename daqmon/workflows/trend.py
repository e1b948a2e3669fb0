"""The trend of each pole's openings and closings: their outlooks, and the drift warnings that follow from them."""

import math
import time
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from daqmon.archive import alarms, baselines, database, defects, drifts, events, history_queries, labels, model_versions
from daqmon.archive.database import Db
from daqmon.archive.drifts import DriftRecord
from daqmon.archive.history_queries import Measured
from daqmon.base.text import counted, utc
from daqmon.condition.record import breaker_condition
from daqmon.domain.alarm import TREND, Alarm, breaker_alarm
from daqmon.domain.breaker_model import BreakerModel
from daqmon.domain.capture import Kind
from daqmon.domain.event import Event
from daqmon.domain.label import SENSOR_PROBLEM, TEST
from daqmon.status.archive_reader import ArchiveReader
from daqmon_models.diagnosis import Verdict
from daqmon_models.explain.trend import LEAST_OPERATIONS, Outlook, outlooks
from daqmon_models.measures import Measures

if TYPE_CHECKING:
    from daqmon.domain.pole_diagnosis import EarlierParts
    from daqmon_models.sensor_model import SensorModel

_MOST_LISTED = 1_000  # operations of each pole and kind
_MOST_FOLLOWED = 200  # which bounds the daemon's work after each operation
_HORIZON_OPERATIONS = 10_000  # a breaker's rated mechanical life; a crossing beyond it is not forecast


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

    def date_s(self, operations: float) -> float | None:
        """When so many more operations will have been made, at the usual duty."""
        interval_s = self.history.interval_s
        if interval_s is None or operations > _HORIZON_OPERATIONS:
            return None
        return time.time() + operations * interval_s

    def lines(self) -> list[str]:
        """A line for each drifting measure. With none, a line for the nearest trend, or to say that there is none."""
        shown = [one for one in self.outlooks if one.is_drifting]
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
        words = (
            f"{measure.name} has {'drifted' if outlook.is_drifting else 'moved'} to {outlook.value:{sign}.2f}{unit}"
            f" in {self.history.subject}; the boundary is at {either_way}{outlook.limit:.2f}{unit}; "
        )
        if outlook.rate is None:
            return words + "no trend now"
        words += f"at {outlook.rate:+.2g}{unit} an operation, {self._crossing(outlook)}"
        if outlook.is_within_weather and not outlook.is_drifting:
            return f"{words}; so far the weather could explain it"
        return words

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
                "drifting": one.is_drifting,
                "operations_left": [None if n > _HORIZON_OPERATIONS else round(n) for n in one.operations_range],
                "dates": [self._day(n) for n in one.operations_range],
            }
            for one in self.outlooks
        ] or [{**place, "state": "too few operations"}]


def _history(db: Db, kind: Kind, sensor: int, name: str, most: int) -> History:
    operations = history_queries.measured(
        db, sensor, kind, history_queries.ALL_TIME, range(history_queries.NO_ID), most
    )
    repair, labelled = defects.last_repair(db, name), labels.in_force(db)
    after_id = repair.after_event_id if repair else 0
    latest = operations[-_MOST_FOLLOWED:]
    with_labels = events.several(db, [one.event_id for one in latest if one.event_id in labelled])
    spoilt = {event.id for event in with_labels if event.label_of(name) in (SENSOR_PROBLEM, TEST)}
    followed = [one for one in latest if one.event_id > after_id and one.event_id not in spoilt]
    return History(kind, sensor, name, operations, followed)


def _part(model: BreakerModel | None, sensor: int, kind: Kind) -> "SensorModel | None":
    return model.part(sensor, kind) if model and sensor < len(model.sensors) else None


def _trend(history: History, part: "SensorModel") -> PoleTrend:
    """A history's trend, against the limits of this classifier."""
    limits, followed = part.reference.usual_limits, history.followed
    references = [(one.baseline_id, one.model_version) for one in followed]
    found = outlooks([one.measures for one in followed], limits, part.reference.scatter(), references)
    return PoleTrend(history, limits, sorted(found, key=lambda outlook: outlook.operations_left))


def breaker_trends(source: ArchiveReader) -> list[PoleTrend]:
    """The trend of each pole and kind that a model has learned; empty if there has been no model."""
    with source.reading() as db:
        revision = history_queries.revision(db), events.last_time_s(db)
    return _breaker_trends(source, revision)


@lru_cache(maxsize=1)  # the page and every scrape ask again, though the archive seldom changes
def _breaker_trends(source: ArchiveReader, _revision: object) -> list[PoleTrend]:
    with source.reading() as db:
        in_use = model_versions.in_use(db)
        names = [pole.name for pole in breaker_condition(db).poles]
    if in_use and not names:
        names = [sensor.name for sensor in source.model(in_use).sensors]
    found = []
    for kind in (Kind.OPENING, Kind.CLOSING):
        for sensor, name in enumerate(names):
            with source.reading() as db:
                history = _history(db, kind, sensor, name, _MOST_LISTED)
            # While a pole learns a new baseline, the limits are those of the model that last measured it.
            earlier = (one.model_version for one in reversed(history.operations))
            versions = filter(None, dict.fromkeys([in_use, *earlier]))
            parts = (_part(source.model(version), sensor, kind) for version in versions)
            if part := next(filter(None, parts), None):
                found.append(_trend(history, part))
    return found


def nearest_limit_s(source: ArchiveReader) -> float | None:
    """The most likely date on which the first measure reaches its limit; None with no trend, or no readable archive."""
    try:
        trends = breaker_trends(source)
    except database.ERRORS:
        return None
    dates_s = [trend.date_s(one.operations_left) for trend in trends for one in trend.outlooks if one.rate is not None]
    return min(filter(None, dates_s), default=None)


def follow_drift(db: Db, model: BreakerModel | None, event: Event, earlier: "EarlierParts") -> list[Alarm]:
    """Begin and end drifts after this operation, and return the warnings raised. The caller holds the transaction.

    A sensor that is learning is followed by its timing, against its `earlier` classifier.
    """
    if event.maintenance:
        return []
    raised, kind = [], event.direction
    for sensor, channel in enumerate(event.context.sensors):
        is_learning = (sensor, kind) in earlier
        if part := earlier[sensor, kind][1] if is_learning else _part(model, sensor, kind):
            trend = _trend(_history(db, kind, sensor, channel.name, _MOST_FOLLOWED), part)
            if trend.outlooks and (alarm := _update_drifts(db, trend, event, is_learning)):
                raised.append(alarm)
    return raised


def _was_found_while_learning(db: Db, drift: DriftRecord) -> bool:
    """Whether the operation that brought a drift's warning had only its timing measured."""
    event = events.get(db, alarms.get(db, drift.alarm_id).event_id or 0)
    poles = list(event.assessment.channels.values())[drift.sensor :][:1]
    return any(pole.verdict is not Verdict.NORMAL and not (pole.measures and pole.measures.distance) for pole in poles)


def _update_drifts(db: Db, trend: PoleTrend, event: Event, is_learning: bool) -> Alarm | None:
    """Begin or end a pole's drift, and return any new warning.

    A pole and kind get one warning for as long as any of their measures drifts.
    """
    kind, sensor = trend.history.kind, trend.history.sensor
    ongoing = [drift for drift in drifts.ongoing(db, sensor) if drift.kind is kind]
    # A new baseline's model gives the measures a new zero, which repairs nothing: only a repair ends an older drift.
    baseline_id = baselines.of_sensor(db, sensor)
    from_same_zero = [
        drift
        for drift in ongoing
        if baselines.of_sensor(db, sensor, drifts.baseline_id(db, drift)) == baseline_id
        and _was_found_while_learning(db, drift) == is_learning
    ]
    if all(one.is_quiet for one in trend.outlooks):
        for drift in from_same_zero:
            # Signs of weather come and go, so they end no drift while its own measure stays where it was.
            if all(one.has_returned for one in trend.outlooks if one.measure.key == drift.measure):
                drifts.end(db, drift)
    drifting = [one for one in trend.outlooks if one.is_drifting]
    if from_same_zero or (ongoing and is_learning) or not drifting:
        return None
    alarm = breaker_alarm(TREND, trend.describe(drifting[0]), time.time(), event.id, [trend.history.name])
    drifts.add(db, alarms.add(db, alarm), kind, sensor, drifting[0].measure.key)
    return alarm
