"""The labelled rows that training takes from the archive."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from daqmon.archive import baselines, defects, events, labels
from daqmon.archive.database import Db
from daqmon.archive.model_versions import Review
from daqmon.base.errors import DaqmonError
from daqmon.domain.assessment import Outcome
from daqmon.domain.capture import Capture, Kind, setup_difference
from daqmon.domain.event import Event
from daqmon.domain.label import Poles, is_fault
from daqmon.files.dataset import CaptureRow
from daqmon_models.diagnosis import Grade
from daqmon_models.settings import HEALTHY, LEAST_HEALTHY_RECORDS, MOST_RECORDS_A_CLASS

Healthy = dict[int, Poles]  # events that are taken as healthy with no label, and the poles that each counts for

_MOST_UNLABELLED = 100  # of each kind
_MOST_TRIED = 1_000


def with_captures(db: Db, some: Iterable[Event]) -> Iterator[tuple[Event, Capture]]:
    """Each event with its samples. One whose samples are damaged is left out."""
    for event in some:
        with suppress(DaqmonError):
            yield event, events.capture(db, event)


def healthy_in(review: Review) -> Healthy:
    """The healthy events that a model was trained on, from its review."""
    poles = {event_id: frozenset(positions) for event_id, positions in review.healthy_poles.items()}
    return {event_id: poles.get(event_id) for event_id in review.events.get(HEALTHY, [])}


def list_rows(review: Review, rows: Sequence[CaptureRow]) -> None:
    """List in a review the events that were offered for training, so that `healthy_in` can give them again."""
    for row in rows:
        if row.event and (row.label == HEALTHY or is_fault(row.label)):
            review.events.setdefault(row.label, []).append(row.event.id)
            if row.label == HEALTHY and row.poles:
                review.healthy_poles[row.event.id] = sorted(row.poles)


def presumed_healthy(
    db: Db, baseline_id: int, first_id: int = 0, last_id: int | None = None
) -> tuple[list[int], dict[int, str]]:
    """The ids of a baseline's earliest operations that nothing speaks against, and why others were left out.

    The earliest are taken because they have the least wear.
    """
    commanded = events.Filter(baseline_id=baseline_id, imported=False, commanded=True)
    closings = replace(commanded, kinds=(Kind.CLOSING,))
    unwired = replace(closings, commanded=False)
    newest = events.latest(db, 1, commanded) or events.latest(db, 1, unwired)
    usable: dict[Kind, list[Event]] = defaultdict(list)
    left_out = {}
    # Once enough closings have had their command, those that were timed from their own onset are of no more use.
    is_wired = events.count(db, closings) >= LEAST_HEALTHY_RECORDS or not events.count(db, unwired)
    for only in [commanded] if is_wired else [commanded, unwired]:
        for event in islice(events.every(db, only, first_id - 1), _MOST_TRIED):
            if (last_id is not None and event.id > last_id) or event.assessment.outcome is Outcome.REPEATED:
                continue
            if event.context.command is Kind.CLOSING and not is_wired:
                left_out[event.id] = "too few closings have had their command wired yet"
            elif why := _why_unusable(event, newest[0]):
                left_out[event.id] = why
            else:
                usable[event.kind].append(event)

    presumed = []
    for own in usable.values():
        # Timing that has changed in every operation may be meant, so the approval decides on it.
        is_changed = all(map(_unlike_earlier_baseline, own))
        healthy = []
        for event in own:
            if doubt := _doubt(db, event, _unlike_earlier_baseline(event) if is_changed else ()):
                left_out[event.id] = f"{doubt}; label it healthy to include it"
            else:
                healthy.append(event.id)
        presumed += healthy[:_MOST_UNLABELLED]
    return sorted(presumed), dict(sorted(left_out.items()))


def _why_unusable(event: Event, newest: Event) -> str | None:
    """Why an event is no example of health, whatever its verdict; None if it may be one."""
    if any(label.label != HEALTHY for label in event.labels):
        return f"labelled {event.label_text}"
    if event.labels:
        return None
    if not event.assessment.usable:
        return "the opening of a close-open" if event.kind is Kind.CLOSE_OPEN else event.assessment.summary
    difference = setup_difference(newest.context.sensors, event.context.sensors)
    return difference and f"an earlier sensor set-up: {difference}"


def _doubt(db: Db, event: Event, accepted: Collection[str] = ()) -> str | None:
    """What was found against any pole that nobody has labelled healthy. A repair since does not remove it.

    The findings on the `accepted` poles do not count, though their verdicts do.
    """
    with_findings = {event.poles[pole] for pole in event.assessment.abnormal_poles} | defects.poles_of(db, event.id)
    for pole in event.poles:
        if event.label_of(pole) == HEALTHY:
            continue
        diagnosis = event.diagnosis_of(pole)
        if diagnosis.verdict.is_fault:
            return f"judged {diagnosis.answer}"
        if pole in accepted:
            continue
        if diagnosis.grade in (Grade.WATCH, Grade.DEFECTIVE):
            return f"graded {diagnosis.grade}"
        if pole in with_findings:
            return "it raised an alarm"
    return None


def _unlike_earlier_baseline(event: Event) -> list[str]:
    """The poles whose timing was unlike that of their baseline before."""
    findings = [finding for finding in event.assessment.findings if finding.from_earlier_baseline]
    return [event.poles[pole] for finding in findings for pole in finding.sensors]


def archived_rows(db: Db, baseline_id: int, healthy: Healthy) -> tuple[list[CaptureRow], dict[int, str]]:
    """The rows of these healthy events and of every label that bears on this baseline, and why any is unreadable."""
    rows, unreadable, counts = [], {}, Counter[str]()
    for event in events.several(db, sorted(healthy.keys() | labels.labelled_ids(db))):
        same_poles = _poles_unchanged(db, event, baseline_id)
        if event.baseline_id > baseline_id or same_poles == frozenset():
            continue
        try:
            capture = events.capture(db, event)
        except DaqmonError as error:
            unreadable[event.id] = str(error)
            continue
        name = f"event {event.id}"
        origin = f"{name} on {event.context.breaker}" if event.context.breaker else name
        found = []
        # An event with anything wrong on one pole is no example of health for the others.
        not_healthy = [label for label in event.labels if label.label != HEALTHY]
        if not not_healthy:
            poles = healthy[event.id] if event.id in healthy else _labelled_healthy(event)
            found.append(CaptureRow.of(HEALTHY, name, capture, event=event, poles=_intersection(poles, same_poles)))
        elif event.baseline_id == baseline_id:  # an earlier baseline's faults are measured against its own reference
            for label in not_healthy:
                shown = name if len(not_healthy) == 1 else f"{name} as {event.with_poles(label)}"
                about = {"event": event, "poles": label.sensors, "origin": origin, "note": label.note}
                found.append(CaptureRow.of(label.label, shown, capture, **about))
        for row in found:
            if row.poles != frozenset() and counts[row.label] < MOST_RECORDS_A_CLASS:
                counts[row.label] += 1
                rows.append(row)
    return rows, unreadable


def _labelled_healthy(event: Event) -> Poles:
    """The poles that are labelled healthy. None means all."""
    poles = frozenset(index for index, pole in enumerate(event.poles) if event.label_of(pole) == HEALTHY)
    return None if len(poles) == len(event.poles) else poles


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
