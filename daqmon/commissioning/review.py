"""A model's review (held-out results, repeatability and the past verdicts that it changes), and its approval."""

import math
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from daqmon.archive import baselines, events, model_versions
from daqmon.archive.database import Db
from daqmon.archive.model_versions import DetectionLimits, Repeatability, Review, VerdictChange
from daqmon.base.batches import parallel_map
from daqmon.base.errors import DaqmonError
from daqmon.commissioning.evaluation import NOT_TRAINED, confusion, folds, run_trials
from daqmon.commissioning.stored_models import load_model
from daqmon.commissioning.timing import review_timing, with_zeros
from daqmon.condition.approval import changes_to_accept
from daqmon.domain.assessing import assess
from daqmon.domain.breaker_model import LEARNED_KINDS, BreakerModel
from daqmon.domain.capture import Kind
from daqmon.files.dataset import CaptureRow
from daqmon.files.model_file import model_document
from daqmon_models.arrays import spaced
from daqmon_models.features.aligner import align_curves
from daqmon_models.measures import Measures
from daqmon_models.sensor_model import SensorModel
from daqmon_models.settings import HEALTHY, SMALLEST_JAM_MS, Settings
from daqmon_models.training.outliers import unseen_faults


def approve(db: Db, version: int, author: str, note: str, accept_change: bool) -> None:
    """Approve a version, and give its timing the earlier zero unless the change is accepted.

    The caller holds the transaction.
    """
    reasons = changes_to_accept(db, version)
    if reasons and not accept_change:
        raise DaqmonError(
            f"model {version} may take a fault as healthy, since {', and '.join(reasons)}."
            " Start a new baseline once the breaker is in good order, or add --accept-change if that is intended"
        )
    accepted = [f"accepted that {reason}" for reason in reasons]
    review = model_versions.get(db, version).review
    if review.kept_zeros:
        if accept_change and any(zero.is_relearned for zero in review.kept_zeros):
            review.kept_zeros = [zero for zero in review.kept_zeros if not zero.is_relearned]
            accepted.append("gave the timing a new zero")
        model = with_zeros(load_model(db, version), review.kept_zeros)
        model_versions.revise(db, version, model_document(model), review)
    model_versions.approve(db, version, author, "; ".join(filter(None, [note, *accepted])))


_LATEST_START_SHARE = 1.2  # of the latest healthy start, for a supply at the low end of its range
_SOONER_MS = SMALLEST_JAM_MS / 2  # from here, a start is nearer to one without a jam than to one with it
_MOST_LEFT_OUT_TIMED = 20
_PREVIEWED = 250  # years of operations, on most breakers


def review_of(
    db: Db, model: BreakerModel, origin: str, relearned: Collection[int] | None, most_spread_ms: float
) -> Review:
    """The part of a review that needs no training rows. `relearned` are the sensors with a new baseline, or all."""
    relearned = range(len(model.sensors)) if relearned is None else relearned
    previewed, changes = preview(db, model, baselines.current(db))
    review = Review(
        summary=f"{origin}, {model.summary}",
        simulated=model.simulated,
        sensors=repeatability(model),
        previewed=previewed,
        changes=changes,
        retrained=not relearned,
    )
    review_timing(db, model, relearned, review)
    for kind in LEARNED_KINDS:
        parts = {sensor.name: part for pole, sensor in enumerate(model.sensors) if (part := model.part(pole, kind))}
        timed = {name: part for name, part in parts.items() if part.reference.timed}
        for name, part in timed.items():
            for fault in unseen_faults(part.reference):
                review.too_loose.append(f"sensor {name}'s {kind}s may {fault} and read as normal")
        if len(timed) > 1:
            review.notes += _pole_spread(timed, kind, most_spread_ms)
    return review


def started_sooner(
    db: Db, model: BreakerModel, left_out: Collection[int], relearned: Collection[int] | None
) -> list[str]:
    """In words, the left-out openings that started clearly sooner than those that the model learned.

    Faults delay a start, so it may be these that were healthy.
    """
    found = []
    for event in events.several(db, spaced(sorted(left_out), _MOST_LEFT_OUT_TIMED)):
        is_explained = any(label.label != HEALTHY for label in event.labels)
        if event.kind is not Kind.OPENING or is_explained or not event.assessment.usable:
            continue
        try:
            waveforms = events.capture(db, event).waveforms
        except DaqmonError:
            continue
        if len(waveforms) != len(model.sensors):
            continue
        for sensor in range(len(waveforms)) if relearned is None else sorted(relearned):
            part = model.part(sensor, Kind.OPENING)
            timing = part and part.diagnose(waveforms[sensor], timing_only=True)
            delay_ms = timing.measures.compensated_delay_ms if timing and timing.measures else None
            if timing and timing.verdict.is_fault and delay_ms is not None and delay_ms < -_SOONER_MS:
                found.append(f"event {event.id} by {-delay_ms:.1f} ms on {model.sensors[sensor].name}")
    return found


def _pole_spread(parts: Mapping[str, SensorModel], kind: Kind, most_ms: float) -> list[str]:
    """Notes on how far apart the poles start. Whole strokes are aligned, since a pole's first impact may be faint."""
    templates = {name: part.reference.template for name, part in parts.items()}
    common = next(iter(templates.values()))
    delays_ms = {}
    for name, template in templates.items():
        alignment = align_curves(template.curves, common)
        delays_ms[name] = alignment.delay_ms if alignment.sure else template.start_ms - common.start_ms
    first_ms, last = min(delays_ms.values()), max(delays_ms, key=delays_ms.__getitem__)
    spread_ms = delays_ms[last] - first_ms
    behind = ", ".join(f"{name} +{delay_ms - first_ms:.1f}" for name, delay_ms in delays_ms.items())
    notes = [f"pole spread {spread_ms:.1f} ms in the {kind}s ({behind})"]
    if spread_ms > most_ms:
        notes.append(
            f"warning: pole {last} starts its {kind}s {spread_ms:.1f} ms after the first pole, more than the limit of"
            f" {most_ms:g} ms. The model would take that as healthy, so time the poles before you approve it"
        )
    return notes


def held_out(rows: Sequence[CaptureRow], settings: Settings) -> tuple[dict[str, dict[str, int]], bool]:
    """Cross-validate the rows. Returns the count of each answer by label, and whether any trial had too few."""
    if not any(row.label == HEALTHY for row in rows):
        return {}, True
    outcomes, skipped = run_trials(folds(rows), settings)
    return confusion([outcome for outcome in outcomes if outcome.answer != NOT_TRAINED]), bool(skipped)


def repeatability(model: BreakerModel) -> list[Repeatability]:
    """Each sensor's scatter and detection limits: now, and with a thermometer or a year in service."""
    return [
        _repeatability(sensor.name, kind, part)
        for kind in LEARNED_KINDS
        for index, sensor in enumerate(model.sensors)
        if (part := model.part(index, kind))
    ]


def _repeatability(sensor: str, kind: Kind, part: SensorModel) -> Repeatability:
    reference = part.reference
    scatter, now = reference.scatter(), _limits(reference.usual_limits)
    nominal = reference.nominal
    coldest = _limits(reference.limits(nominal.at(nominal.range_c[0])))
    familiar = _limits(reference.limits(reference.healthy.familiar))
    if nominal.temperature_c is None:
        others = {"with a thermometer, near today's temperature, and after a year at any": familiar}
    else:
        others = {f"at {nominal.range_c[0]:g} °C": coldest, "at any temperature that a year has taught it": familiar}
    latest_ms = None
    if kind is Kind.OPENING and coldest.delay_ms is not None:
        latest_ms = math.ceil(_LATEST_START_SHARE * reference.template.start_ms + coldest.delay_ms)
    return Repeatability(
        sensor=sensor,
        kind=kind,
        impacts_ms=reference.template.impact_ms.round(1).tolist(),
        delay_scatter_ms=scatter.delay_ms,
        duration_scatter_ms=scatter.duration_ms or 0.0,
        level_scatter_db=scatter.level_db or 0.0,
        detects_delay_ms=now.delay_ms,
        detects_duration_ms=now.duration_ms,
        detects_level_db=now.level_db,
        in_other_conditions=others,
        peak_g=max((float(np.abs(one.window).max()) for one in part.waveforms[HEALTHY]), default=None),
        suggested_latest_start_ms=latest_ms,
    )


def _limits(limits: Measures) -> DetectionLimits:
    return DetectionLimits(
        delay_ms=limits.delay_ms, duration_ms=limits.duration_ms or 0.0, level_db=limits.level_db or 0.0
    )


def preview(db: Db, model: BreakerModel, baseline_id: int) -> tuple[int, list[VerdictChange]]:
    """Judge the latest operations by this model. Returns how many were tried, and the verdicts that would change."""
    latest = events.latest(db, _PREVIEWED, events.Filter(baseline_id=baseline_id, operations=True))
    past = []
    for event in reversed(latest):
        if event.assessment.measures and event.assessment.measures.distance is not None:
            try:
                past.append((event, events.capture(db, event)))
            except DaqmonError:
                continue  # a damaged waveform has no verdict to preview
    answers = parallel_map(
        lambda pair: assess(pair[1], model, expectation=pair[0].assessment.expectation).answer,
        past,
        "previewing past verdicts",
    )
    changes = [
        VerdictChange(event_id=event.id, before=event.assessment.answer, after=answer)
        for (event, _), answer in zip(past, answers, strict=True)
        if answer != event.assessment.answer
    ]
    return len(past), changes
