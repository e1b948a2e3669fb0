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
from daqmon.domain.assessing import for_these_sensors
from daqmon.domain.breaker_model import BreakerModel
from daqmon.domain.capture import Capture, Kind
from daqmon.domain.event import Event
from daqmon.status.archive_reader import ArchiveReader
from daqmon.web import analysis, findings
from daqmon.web.analysis import waveform_plots
from daqmon.web.plot import Plot, on_one_scale
from daqmon_models.diagnosis import NO_MOVEMENT, Diagnosis, Verdict


@dataclass(frozen=True)
class SensorView:
    """One sensor's part of an event's page."""

    name: str
    diagnosis: Diagnosis | None
    figures: list[findings.Figure]
    plots: list[Plot] = field(default_factory=list)
    limits: list[analysis.Limit] = field(default_factory=list)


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
        "sensors": _as_poles([_sensor(event, capture, index, model) for index in range(len(event.context.sensors))]),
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
    names = [sensor.name for sensor in event.context.sensors]
    index = names.index(event.assessment.deciding_pole) if event.assessment.deciding_pole in names else 0
    seen = _analysis(event, capture, index, _model_of(source, event))
    plot = analysis.plots_of(event, seen)[0] if seen else waveform_plots(event, capture)[index]
    return plot.of_sensor(names[index]) if seen and len(names) > 1 else plot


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
    model = for_these_sensors(source.model(event.model_version), event.context.sensors, event.context.source)
    with source.reading() as db:
        monitors = monitors_before(db, event, model, {})
        return monitors.learned_model() if monitors else model


def _analysis(event: Event, capture: Capture, index: int, model: BreakerModel | None) -> analysis.Analysis | None:
    """A sensor's analysis, which is against the baseline only if the model judged that sensor."""
    diagnosis = event.assessment.channels.get(event.context.sensors[index].name)
    is_judged = diagnosis and diagnosis.measures and diagnosis.measures.distance is not None
    return analysis.analysis_of(capture, index, model if is_judged else None)


def _sensor(event: Event, capture: Capture | None, index: int, model: BreakerModel | None) -> SensorView:
    name = event.context.sensors[index].name
    diagnosis = event.assessment.channels.get(name)
    is_operation = capture is not None and event.kind is not Kind.VIBRATION
    seen = _analysis(event, capture, index, model) if capture and is_operation else None
    figures = findings.figures(diagnosis, seen.allowed if seen else None) if diagnosis else []
    view = SensorView(name, diagnosis, figures)
    if capture is None or not is_operation:
        return view
    stuck = diagnosis is not None and diagnosis.fault == NO_MOVEMENT
    limits = analysis.start_limits(event, capture, index, moved=seen is not None and not stuck)
    if seen is None:
        return replace(view, limits=limits)
    return replace(view, plots=analysis.plots_of(event, seen), limits=limits + analysis.model_limits(seen))


def _as_poles(sensors: list[SensorView]) -> list[SensorView]:
    """Several sensors' plots on one scale, each with its sensor's name."""
    if len(sensors) == 1:
        return sensors
    by_title = defaultdict(list)
    for sensor in sensors:
        for plot in sensor.plots:
            by_title[plot.title].append(plot)
    scaled = {title: iter(on_one_scale(plots)) for title, plots in by_title.items()}
    return [replace(one, plots=[next(scaled[plot.title]).of_sensor(one.name) for plot in one.plots]) for one in sensors]
