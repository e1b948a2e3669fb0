"""The values of one event's page and report. A part that cannot be read is reported, and the rest is still shown."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

from daqmon.archive import alarms, database, events, labels
from daqmon.archive.database import Db
from daqmon.archive.events import Filter
from daqmon.commissioning.similarity import most_similar
from daqmon.condition.learning import monitors_before
from daqmon.domain.breaker_model import BreakerModel
from daqmon.domain.capture import Capture, Kind
from daqmon.domain.event import Event
from daqmon.domain.pole_diagnosis import scope_of
from daqmon.domain.reference import Stroke
from daqmon.status.archive_reader import ArchiveReader
from daqmon.web.analysis import plots_of, waveform_plots
from daqmon.web.plot import Plot, on_one_scale
from daqmon_models.diagnosis import NO_MOVEMENT, Diagnosis, Verdict
from daqmon_models.explain.plot_data import comparison_plots, record_plots
from daqmon_models.features.record import CleanedRecord
from daqmon_models.measures import Measures
from daqmon_models.signal.screening import screen

OPERATIONS = Filter(imported=False, kinds=(Kind.OPENING, Kind.CLOSE_OPEN, Kind.CLOSING))

_LISTED_CHECKS = 8  # those nearest their limits, or more if more are outside


@dataclass(frozen=True)
class Limit:
    """One row of the "What decided" table: a test, the value found, and the range allowed."""

    name: str
    found: str
    allowed: str
    outside: bool


@dataclass
class SensorView:
    """One sensor's part of an event's page."""

    name: str
    diagnosis: Diagnosis | None
    plots: list[Plot] = field(default_factory=list)
    limits: list[Limit] = field(default_factory=list)
    allowed: Measures | None = None  # the changes that, each alone, reach the boundary in its conditions


def operation_view(source: ArchiveReader, event_id: int, other_id: int | None = None) -> dict[str, Any]:
    """The values of an event's page or report. `other_id` is an event to overlay on it."""
    troubles: list[str] = []
    with source.reading() as db:
        event = events.get(db, event_id)
        in_sequence = event.sequence and event.sequence.step.continues
        like_it = Filter(imported=False, kinds=(event.kind,), verdict=Verdict.NORMAL)
        view = {
            "event": event,
            "alarms": alarms.of_event(db, event_id),
            "labels": labels.history(db, event_id),
            "members": events.sequence_of(db, event) if in_sequence else [],
            "similar": most_similar(db, event),
            "normal_id": next(iter(events.ids_before(db, like_it, event_id, 1)), None),
        }
        own = _stored(db, event_id, troubles)
        other = _stored(db, other_id, troubles) if other_id else None
    model = None
    try:
        model = _model_of(source, event)
    except database.ERRORS as error:
        troubles.append(f"the baseline cannot be drawn: {database.describe_error(error)}")
    capture = own[1] if own else None
    return view | {
        "troubles": troubles,
        "other_id": other_id,
        "other": other and other[0],
        "waveforms": waveform_plots(event, capture, other) if capture else [],
        "sensors": _on_one_scale(
            [_sensor(event, capture, index, model) for index in range(len(event.context.sensors))]
        ),
    }


def leading_plot(source: ArchiveReader, event: Event) -> Plot | None:
    """The envelope of the sensor that decided, if it can be drawn."""
    try:
        return _leading_plot(source, event.id, event.time_s) if event.software else None
    except database.ERRORS:
        return None


@lru_cache(maxsize=2)  # the overview asks every two seconds
def _leading_plot(source: ArchiveReader, event_id: int, _time_s: float) -> Plot | None:
    """The cached plot. `_time_s` is part of the key, since a restored archive may reuse an event's id."""
    with source.reading() as db:
        event = events.get(db, event_id)
        capture = events.capture(db, event)
    pole = event.assessment.deciding_pole
    index = event.poles.index(pole) if pole in event.poles else 0
    plots = _sensor(event, capture, index, _model_of(source, event)).plots
    return plots[0].of_sensor(event.poles[index], len(event.poles)) if plots else waveform_plots(event, capture)[index]


def _stored(db: Db, event_id: int, troubles: list[str]) -> tuple[Event, Capture] | None:
    try:
        event = events.get(db, event_id)
        return event, events.capture(db, event)
    except database.ERRORS as error:
        troubles.append(database.describe_error(error))
        return None


def _model_of(source: ArchiveReader, event: Event) -> BreakerModel | None:
    """The model that judged an event, with what it had learned by then, and without the sensors it did not judge."""
    if not (event.model_version and event.assessment.channels):
        return None
    model = source.model(event.model_version).for_sensors(event.context.sensors, event.context.source)
    with source.reading() as db:
        monitors = monitors_before(db, event, model, {})
        return monitors.learned_model() if monitors else model


def _sensor(event: Event, capture: Capture | None, index: int, model: BreakerModel | None) -> SensorView:
    """One sensor's curves and limits, as they were when it was judged. A record that is too spoilt has no curves."""
    name = event.poles[index]
    diagnosis = event.assessment.channels.get(name)
    view = SensorView(name, diagnosis)
    if capture is None or event.kind is Kind.VIBRATION:
        return view
    waveform = replace(capture.waveforms[index], timed=capture.context.commanded)
    is_judged = diagnosis and diagnosis.measures and diagnosis.measures.distance is not None
    part = model.part(index, capture.kind) if model and is_judged else None
    scope = scope_of(capture, index, event.assessment.expectation)
    if part is None:
        view.plots = [] if screen(waveform) else plots_of(event, record_plots(CleanedRecord.of(waveform)))
    elif comparison := part.compare(waveform, scope, event.time_s):
        data, decision = comparison_plots(comparison), part.paper_decision(comparison)
        if part.paper_method and decision:  # which has one test of its own, and so other limits than those drawn
            view.plots = plots_of(event, data, "usual range")
            view.limits = _model_limits({part.paper_method.gate: decision.distance})
        else:
            view.plots, view.limits = plots_of(event, data), _model_limits(data.checks)
            view.allowed = comparison.reference.limits(comparison.covariates)
    is_stuck = diagnosis is not None and diagnosis.fault == NO_MOVEMENT
    view.limits = _start_limits(event, capture, index, moved=bool(view.plots) and not is_stuck) + view.limits
    return view


def _start_limits(event: Event, capture: Capture, sensor: int, moved: bool) -> list[Limit]:
    """The limits on the start, which hold whatever the model says."""
    expectation = event.assessment.expectation
    late_ms = next(iter(expectation.late_start_ms[sensor:]), None)
    if late_ms is not None and expectation.is_late(sensor):
        return [Limit("start after the command", f"{late_ms:.0f} ms", f"up to {event.context.window_ms:g} ms", True)]
    latest_ms = expectation.latest_start_ms
    if not moved or latest_ms is None or event.kind is not Kind.OPENING or not event.context.commanded:
        return []
    measures = list(event.assessment.channels.values())[sensor].measures
    # An earlier release archived no start for each sensor.
    start_ms = (measures and measures.start_ms) or Stroke(capture.waveforms[sensor]).movement.start_ms
    return [Limit("start, by the maker's limit", f"{start_ms:.1f} ms", f"up to {latest_ms:g} ms", start_ms > latest_ms)]


def _model_limits(distances: dict[str, float]) -> list[Limit]:
    """The rows of tests that are given by name, the furthest out first.

    They give no size, which would be a second estimate of one that the evidence and the figures give.
    """
    checks = list(distances.items())
    listed = max(_LISTED_CHECKS, sum(distance > 1 for distance in distances.values()))
    if others := checks[listed:]:
        checks[listed:] = [(f"the furthest of {len(others)} more", others[0][1])]
    return [Limit(name, f"distance {distance:.2f}", "up to 1", distance > 1) for name, distance in checks]


def _on_one_scale(sensors: list[SensorView]) -> list[SensorView]:
    """The sensors, with like plots on one scale, and each named for its sensor."""
    by_title = defaultdict(list)
    for sensor in sensors:
        for plot in sensor.plots:
            by_title[plot.title].append(plot)
    scaled = {title: iter(on_one_scale(plots)) for title, plots in by_title.items()}
    for sensor in sensors:
        sensor.plots = [next(scaled[plot.title]).of_sensor(sensor.name, len(sensors)) for plot in sensor.plots]
    return sensors
