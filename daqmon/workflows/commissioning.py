"""Build a candidate model from the archive, with all that a person needs to approve it."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import asdict
from itertools import islice
from pathlib import Path

from daqmon.archive import baselines, events, labels, model_versions
from daqmon.archive.database import Db, transaction
from daqmon.archive.model_versions import Change, Repeatability, Review
from daqmon.base.errors import DaqmonError
from daqmon.base.parallel import each
from daqmon.base.text import printable
from daqmon.domain.assessing import assess
from daqmon.domain.breaker_model import BreakerModel
from daqmon.domain.capture import Capture
from daqmon.domain.channel import setup_difference
from daqmon.domain.event import Event
from daqmon.domain.label import NOT_LEARNED
from daqmon.files.model_file import model_document, read_model
from daqmon.workflows.evaluation import folds, run_trials
from daqmon.workflows.recompute import load_model
from daqmon.workflows.training import train_model
from daqmon_models.settings import HEALTHY, LEAST_HEALTHY_RECORDS, MOST_RECORDS_A_CLASS, Settings
from daqmon_models.training.evaluation import confusion
from daqmon_models.training.sensitivity import sensitivity

_MOST_UNLABELLED = 100
_PREVIEWED = 1_000
_NO_SPARE = "held-out results are missing or partial, since too few healthy records remain once some are held out"


def build_baseline(db: Db, settings: Settings, author: str, first_id: int = 0, last_id: int | None = None) -> int:
    """Takes the earliest operations of the present baseline as healthy, as wear has had least time to enter them."""
    only = events.Filter(baseline_id=baselines.current(db), imported=False)
    candidates = (e for e in events.every(db, only, first_id - 1) if last_id is None or e.id <= last_id)
    presumed: list[int] = []
    left_out = {}
    newest = events.latest(db, 1, only)
    for event in islice(candidates, 10 * _MOST_UNLABELLED):
        if why := _unfit(event, newest[0]):
            left_out[_name(event.id)] = why
        elif len(presumed) < _MOST_UNLABELLED:
            presumed.append(event.id)
    return _candidate(db, presumed, left_out, settings, author, "baseline")


def _unfit(event: Event, newest: Event) -> str | None:
    if event.label:
        return None if event.label == HEALTHY else f"labelled {event.label}"
    if not event.assessment.usable:
        return event.assessment.summary
    if event.assessment.verdict.is_fault:
        return f"judged {event.assessment.answer}; label it healthy to include it"
    difference = setup_difference(newest.context.sensors, event.context.sensors)
    return difference and f"an earlier sensor set-up: {difference}"


def retrain(db: Db, settings: Callable[[Settings], Settings], author: str) -> int:
    """The active model's healthy operations, with every label since. Nothing unlabelled is added."""
    active = model_versions.active(db)
    if active is None:
        raise DaqmonError("there is no approved model to retrain; use `daqmon baseline build`")
    healthy = model_versions.get(db, active).review.events.get(HEALTHY)
    if not healthy:
        raise DaqmonError(f"model {active} was not built from this archive; use `daqmon baseline build`")
    return _candidate(
        db, healthy, {}, settings(load_model(db, active).settings), author, f"retrained from model {active}"
    )


def adopt(db: Db, file: Path, author: str) -> int:
    """A model trained elsewhere."""
    model = read_model(file)
    for event in events.latest(db, 1, events.Filter(baseline_id=baselines.current(db), imported=False)):
        if refusal := model.refusal(event.context.sensors, event.context.source):
            raise DaqmonError(f"{file}: {refusal}")
    previewed, changes = _preview(db, model, baselines.current(db))
    summary = f"the file {printable(file.name)}, {model.summary}"
    review = Review(summary=summary, simulated=model.simulated, previewed=previewed, changes=changes)
    with transaction(db):
        return model_versions.add(db, model_document(model), review, author)


def _name(event_id: int) -> str:
    return f"event {event_id}"


def _candidate(
    db: Db, healthy_ids: Sequence[int], left_out: dict[str, str], settings: Settings, author: str, origin: str
) -> int:
    baseline_id = baselines.current(db)
    captures: dict[str, dict[str, Capture]] = defaultdict(dict)
    ids: dict[str, list[int]] = defaultdict(list)
    for event_id, label in sorted((dict.fromkeys(healthy_ids, HEALTHY) | labels.in_force(db)).items()):
        event, name = events.get(db, event_id), _name(event_id)
        if event.baseline_id != baseline_id:
            continue
        try:
            capture = events.capture(db, event)
        except DaqmonError as error:
            left_out[name] = str(error)
            continue
        if label in NOT_LEARNED:
            left_out[name] = f"labelled {label}"
        elif event.kind != "opening" or event.context.flaw:
            left_out[name] = event.context.flaw or "not a plain opening"
        elif len(ids[label]) < MOST_RECORDS_A_CLASS:
            left_out.pop(name, None)
            captures[label][name] = capture
            ids[label].append(event_id)
    if (count := len(captures.get(HEALTHY, {}))) < LEAST_HEALTHY_RECORDS:
        raise DaqmonError(
            f"too few healthy operations: {count} usable, at least {LEAST_HEALTHY_RECORDS} needed and 20 advised"
        )

    trained = train_model(captures, settings, each)
    used = {
        label: {n: c for n, c in members.items() if n not in trained.left_out} for label, members in captures.items()
    }
    held_out, skipped = run_trials(used, folds(used), settings)
    previewed, changes = _preview(db, trained.model, baseline_id)

    def repeatability(index: int) -> Repeatability:
        healthy = [capture.waveforms[index] for capture in used[HEALTHY].values()]
        found = sensitivity(trained.model.channels[index], healthy)
        return Repeatability(sensor=trained.model.sensors[index].name, **asdict(found))

    review = Review(
        summary=f"{origin}, {trained.model.summary}",
        simulated=trained.model.simulated,
        events=ids,
        left_out=left_out | trained.left_out,
        notes=[*trained.notes, _NO_SPARE] if skipped else trained.notes,
        sensors=each(repeatability, range(len(trained.model.sensors)), "finding the smallest changes detected"),
        held_out=confusion(held_out),
        previewed=previewed,
        changes=changes,
    )
    with transaction(db):
        if baselines.current(db) != baseline_id:
            raise DaqmonError("a new baseline was started meanwhile, so this model was not kept")
        return model_versions.add(db, model_document(trained.model), review, author)


def _preview(db: Db, model: BreakerModel, baseline_id: int) -> tuple[int, list[Change]]:
    """How the latest judged operations would be judged by this model."""
    past = []
    for event in reversed(events.latest(db, _PREVIEWED, events.Filter(baseline_id=baseline_id))):
        if event.assessment.measures:
            try:
                past.append((event, events.capture(db, event)))
            except DaqmonError:
                continue  # a damaged waveform has no verdict to preview
    answers = each(lambda pair: assess(pair[1], model).answer, past, "previewing past verdicts")
    changes = [
        Change(event_id=event.id, before=event.assessment.answer, after=answer)
        for (event, _), answer in zip(past, answers, strict=True)
        if answer != event.assessment.answer
    ]
    return len(past), changes
