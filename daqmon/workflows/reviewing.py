"""What a person sees of a model before approving it."""

from dataclasses import asdict, replace

from daqmon.archive import events
from daqmon.archive.database import Db
from daqmon.archive.model_versions import Change, Repeatability
from daqmon.base.errors import DaqmonError
from daqmon.base.parallel import each
from daqmon.domain.assessing import assess
from daqmon.domain.breaker_model import BreakerModel
from daqmon.domain.capture import Kind
from daqmon.workflows.evaluation import folds, run_trials
from daqmon.workflows.lessons import Lessons
from daqmon.workflows.training import LEARNED_KINDS, Trained
from daqmon_models.settings import HEALTHY
from daqmon_models.training.evaluation import confusion
from daqmon_models.training.sensitivity import sensitivity

_PREVIEWED = 250  # years of operations, on most breakers


def held_out(lessons: Lessons, trained: Trained, baseline_id: int) -> tuple[dict[str, dict[str, int]], bool]:
    """The answers by label, and whether any trial had too few records. Only whole operations can be tried."""
    used = {
        label: {
            name: capture
            for name, capture in members.items()
            if name not in trained.left_out and lessons.events[name].baseline_id == baseline_id
        }
        for label, members in lessons.captures.items()
    }
    if not used[HEALTHY]:
        return {}, True
    about = {name: one for name, one in lessons.about.items() if name not in used[HEALTHY]}
    outcomes, skipped = run_trials(used, folds(used), trained.model.settings, about)
    return confusion(outcomes), bool(skipped)


def repeatability(lessons: Lessons, trained: Trained) -> list[Repeatability]:
    jobs = []
    for kind in LEARNED_KINDS:
        for index, sensor in enumerate(trained.model.sensors):
            healthy = [
                replace(capture.waveforms[index], timed=capture.context.commanded)
                for name, capture in lessons.captures[HEALTHY].items()
                if capture.kind is kind
                and name not in trained.left_out
                and index in (lessons.about[name].sensors or [index])
            ]
            if healthy and (part := trained.model.part(index, kind)):
                jobs.append((sensor.name, kind, part, healthy))
    found = each(lambda job: sensitivity(*job[2:]), jobs, "finding the smallest changes detected")
    return [Repeatability(sensor=job[0], kind=job[1], **asdict(one)) for job, one in zip(jobs, found, strict=True)]


def preview(db: Db, model: BreakerModel, baseline_id: int) -> tuple[int, list[Change]]:
    """How many of the latest judged operations were tried, and those that this model would judge otherwise."""
    latest = events.latest(db, _PREVIEWED, events.Filter(baseline_id=baseline_id))
    latest += events.latest(db, _PREVIEWED, events.Filter(baseline_id=baseline_id, vibration=True, kind=Kind.CLOSING))
    past = []
    for event in sorted(latest, key=lambda event: event.id)[-_PREVIEWED:]:
        if event.assessment.measures:
            try:
                past.append((event, events.capture(db, event)))
            except DaqmonError:
                continue  # a damaged waveform has no verdict to preview
    answers = each(
        lambda pair: assess(pair[1], model, expectation=pair[0].assessment.expectation).answer,
        past,
        "previewing past verdicts",
    )
    changes = [
        Change(event_id=event.id, before=event.assessment.answer, after=answer)
        for (event, _), answer in zip(past, answers, strict=True)
        if answer != event.assessment.answer
    ]
    return len(past), changes
