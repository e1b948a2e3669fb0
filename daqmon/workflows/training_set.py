"""Select a training set from the archive: the healthy operations, and the faults with their poles."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import islice

from daqmon.archive import baselines, events, labels
from daqmon.archive.database import Db
from daqmon.archive.model_versions import Review
from daqmon.base.errors import DaqmonError
from daqmon.domain.assessment import Outcome
from daqmon.domain.capture import Capture, Kind
from daqmon.domain.channel import setup_difference
from daqmon.domain.event import Event
from daqmon.domain.label import Label, Poles, is_fault, means_no_fault
from daqmon.workflows.training import CaptureInfo
from daqmon_models.settings import HEALTHY, LEAST_HEALTHY_RECORDS, MOST_RECORDS_A_CLASS

Healthy = dict[int, Poles]  # events that are taken as healthy with no label, and the poles that each counts for

_MOST_UNLABELLED = 100  # of each kind
_MOST_TRIED = 1_000


@dataclass
class TrainingSet:
    """The labelled captures to train on, and why any others were left out."""

    captures: dict[str, dict[str, Capture]] = field(default_factory=lambda: defaultdict(dict))  # by label, then name
    about: dict[str, CaptureInfo] = field(default_factory=dict)  # by name, as are the next two
    events: dict[str, Event] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    labelled_digests: set[str] = field(default_factory=set)

    @property
    def event_ids(self) -> dict[str, list[int]]:
        return {label: [self.events[name].id for name in members] for label, members in self.captures.items()}

    @property
    def healthy_poles(self) -> dict[int, list[int]]:
        """The poles of each healthy event that counts for only some, by event id."""
        pinned = {self.events[name].id: self.about[name].sensors for name in self.captures[HEALTHY]}
        return {event_id: sorted(poles) for event_id, poles in pinned.items() if poles is not None}


def _name(event: Event) -> str:
    return f"event {event.id}"


def healthy_in(review: Review) -> Healthy:
    """The healthy events that a model was trained on, from its review."""
    poles = {event_id: frozenset(positions) for event_id, positions in review.healthy_poles.items()}
    return {event_id: poles.get(event_id) for event_id in review.events.get(HEALTHY, [])}


def presumed_healthy(
    db: Db, baseline_id: int, first_id: int = 0, last_id: int | None = None
) -> tuple[list[int], dict[str, str]]:
    """The ids of a baseline's earliest usable operations, and why others were left out.

    The earliest are taken because they have the least wear.
    """
    commanded = events.Filter(baseline_id=baseline_id, imported=False)
    unwired = events.Filter(baseline_id=baseline_id, imported=False, vibration=True, kind=Kind.CLOSING)
    closings = events.Filter(baseline_id=baseline_id, imported=False, kind=Kind.CLOSING)
    newest = events.latest(db, 1, commanded) or events.latest(db, 1, unwired)
    presumed, left_out, counts = [], {}, Counter[Kind]()
    # Once enough closings have had their command, those that were timed from their own onset are of no more use.
    wired = len(events.latest(db, LEAST_HEALTHY_RECORDS, closings))
    is_wired = wired == LEAST_HEALTHY_RECORDS or not events.latest(db, 1, unwired)
    for only in [commanded] if is_wired else [commanded, unwired]:
        for event in islice(events.every(db, only, first_id - 1), _MOST_TRIED):
            if (last_id is not None and event.id > last_id) or event.assessment.outcome is Outcome.REPEATED:
                continue
            if event.context.command is Kind.CLOSING and not is_wired:
                left_out[_name(event)] = "too few closings have had their command wired yet"
            elif why := _why_unusable(event, newest[0]):
                left_out[_name(event)] = why
            elif counts[event.kind] < _MOST_UNLABELLED:
                counts[event.kind] += 1
                presumed.append(event.id)
    return presumed, left_out


def _why_unusable(event: Event, newest: Event) -> str | None:
    """Why an event cannot be presumed healthy; None if it can."""
    if event.labels:
        return None if all(label.label == HEALTHY for label in event.labels) else f"labelled {event.label_text}"
    if not event.assessment.usable:
        return "the opening of a close-open" if event.kind is Kind.CLOSE_OPEN else event.assessment.summary
    if event.assessment.verdict.is_fault:
        return f"judged {event.assessment.answer}; label it healthy to include it"
    difference = setup_difference(newest.context.sensors, event.context.sensors)
    return difference and f"an earlier sensor set-up: {difference}"


def build_training_set(db: Db, baseline_id: int, healthy: Mapping[int, Poles]) -> TrainingSet:
    """Build the training set from the given healthy events and every label that bears on this baseline."""
    training_set = TrainingSet()
    for event in events.several(db, sorted(healthy.keys() | labels.in_force(db).keys())):
        same_poles = _poles_unchanged(db, event, baseline_id)
        if event.baseline_id > baseline_id or same_poles == frozenset():
            continue
        try:
            capture = events.capture(db, event)
        except DaqmonError as error:
            training_set.left_out[_name(event)] = str(error)
            continue
        if event.labels and event.baseline_id == baseline_id:
            training_set.labelled_digests.add(capture.digest)
        # An event with anything wrong on one pole is no example of health for the others.
        not_healthy = [label for label in event.labels if label.label != HEALTHY]
        if not not_healthy:
            poles = event.labels[-1].sensors if event.labels and event.id not in healthy else healthy.get(event.id)
            _add(
                training_set, event, capture, Label(0, HEALTHY, "", "", _intersection(poles, same_poles)), _name(event)
            )
        elif event.baseline_id == baseline_id:  # an earlier baseline's faults are measured against its own reference
            for label in not_healthy:
                name = _name(event) if len(not_healthy) == 1 else f"{_name(event)} as {event.with_poles(label)}"
                _add(training_set, event, capture, label, name)
    return training_set


def _poles_unchanged(db: Db, event: Event, baseline_id: int) -> Poles:
    """The poles that have begun no new baseline between the event and `baseline_id`. None means all."""
    if event.baseline_id == baseline_id:
        return None
    return frozenset(
        index
        for index in range(len(event.context.sensors))
        if baselines.of_sensor(db, index, event.baseline_id) == baselines.of_sensor(db, index, baseline_id)
    )


def _intersection(some: Poles, others: Poles) -> Poles:
    """The poles that are in both sets, where None means all."""
    if some is None or others is None:
        return others if some is None else some
    return some & others


def _add(training_set: TrainingSet, event: Event, capture: Capture, label: Label, name: str) -> None:
    if means_no_fault(label.label):
        training_set.left_out[name] = f"labelled {label.label}, which is no fault; label it healthy to include it"
    elif label.label != HEALTHY and not is_fault(label.label):
        training_set.left_out[name] = f"labelled {label.label}"
    elif event.context.flaw or (event.kind is Kind.CLOSING and event.context.next_command_ms is not None):
        training_set.left_out[name] = event.context.flaw or "a trip cut this closing short"
    elif label.sensors != frozenset() and len(training_set.captures[label.label]) < MOST_RECORDS_A_CLASS:
        training_set.captures[label.label][name] = capture
        origin = f"{_name(event)} on {event.context.breaker}" if event.context.breaker else _name(event)
        training_set.about[name], training_set.events[name] = CaptureInfo(origin, label.note, label.sensors), event
