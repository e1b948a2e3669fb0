"""Begin a baseline, and build candidate models from the archive."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from daqmon.archive import audit, baselines, events, labels, model_versions
from daqmon.archive.database import Db, transaction
from daqmon.archive.model_versions import Review
from daqmon.base.errors import DaqmonError
from daqmon.base.parallel import parallel_map
from daqmon.base.text import printable
from daqmon.domain.breaker_model import BreakerModel
from daqmon.domain.poles import sensor_positions
from daqmon.files.model_file import model_document, read_model
from daqmon.workflows import model_review
from daqmon.workflows.baseline_change import earlier_parts, review_against
from daqmon.workflows.inherited_faults import inherit
from daqmon.workflows.stored_models import load_model
from daqmon.workflows.training import LEARNED_KINDS, train_model
from daqmon.workflows.training_set import Healthy, build_training_set, healthy_in, presumed_healthy
from daqmon_models.settings import ADVISED_HEALTHY_RECORDS, HEALTHY, LEAST_HEALTHY_RECORDS, Settings

_PARTIAL_HELD_OUT_NOTE = (
    "held-out results are missing or partial, since too few healthy records remain once some are held out"
)


@dataclass(frozen=True)
class _Plan:
    """What a candidate model is to be built from."""

    origin: str
    healthy: Healthy
    settings: Settings
    left_out: dict[str, str] = field(default_factory=dict)
    sisters: Sequence[Path] = ()
    keep: BreakerModel | None = None
    relearned: Collection[int] | None = ()  # the sensors that get a new baseline; None for all


def begin_baseline(db: Db, author: str, reason: str, sensor_names: Sequence[str]) -> tuple[int, int | None]:
    """Begin a baseline.

    Returns its id, and the version that goes on judging any other poles. The caller holds the transaction.
    """
    active, poles, rest = model_versions.active(db), None, None
    if sensor_names:
        if active is None:
            raise DaqmonError("no model is in force, so no other pole could go on; leave out --sensor")
        model = load_model(db, active)
        # The names are the rig's, which a model trained from files does not know.
        sensors = next((event.context.sensors for event in events.latest(db, 1, events.CONCLUDED)), model.sensors)
        poles = sensor_positions([sensor.name for sensor in sensors], sensor_names)
        rest = model.without_sensors(poles)
    baseline_id = baselines.start(db, reason, poles if rest else None)
    where = f" for {', '.join(sensor_names)}" if rest else ""
    audit.record(db, author, "baseline new", f"baseline {baseline_id}{where}", reason)
    if rest is None or active is None:
        return baseline_id, None
    before = model_versions.get(db, active).review
    summary = f"model {active} without {', '.join(sensor_names)}"
    review = Review(summary=summary, simulated=rest.simulated, events=before.events, healthy_poles=before.healthy_poles)
    version = model_versions.add(db, model_document(rest), review, author)
    model_versions.approve(db, version, author, "the other poles go on as they were approved")
    return baseline_id, version


def build_baseline(db: Db, settings: Settings, author: str, first_id: int = 0, last_id: int | None = None) -> int:
    """Build a candidate model from the present baseline's operations, and return its version.

    After a new baseline for some sensors, only those are learned, and the others stay as they are.
    """
    presumed, left_out = presumed_healthy(db, baselines.current(db), first_id, last_id)
    active = model_versions.active(db)
    if active and baselines.is_partial(db):
        model = load_model(db, active)
        kinds = list(filter(model.judges, LEARNED_KINDS))
        poles = range(len(model.sensors))
        if waiting := frozenset(index for index in poles if not all(model.part(index, kind) for kind in kinds)):
            healthy = healthy_in(model_versions.get(db, active).review) | dict.fromkeys(presumed, waiting)
            _require_enough(len(presumed))
            return _build_candidate(
                db,
                _Plan(
                    f"model {active} and a new baseline",
                    healthy,
                    model.settings,
                    left_out,
                    keep=model,
                    relearned=waiting,
                ),
                author,
            )
    return _build_candidate(db, _Plan("baseline", dict.fromkeys(presumed), settings, left_out, relearned=None), author)


def retrain(db: Db, settings: Callable[[Settings], Settings], author: str, sisters: Sequence[Path] = ()) -> int:
    """Build a candidate from the active model's healthy operations and all labels, and return its version.

    Nothing unlabelled is added.
    """
    active = model_versions.active(db)
    if active is None:
        raise DaqmonError("there is no approved model to retrain; use `daqmon baseline build`")
    healthy = healthy_in(model_versions.get(db, active).review)
    if not healthy:
        raise DaqmonError(f"model {active} was not built from this archive; use `daqmon baseline build`")
    chosen = settings(load_model(db, active).settings)
    return _build_candidate(db, _Plan(f"retrained from model {active}", healthy, chosen, sisters=sisters), author)


def adopt(db: Db, file: Path, author: str) -> int:
    """Store a model file that was trained elsewhere as a candidate, and return its version."""
    model = read_model(file)
    for event in events.latest(db, 1, events.Filter(baseline_id=baselines.current(db), imported=False)):
        if refusal := model.refusal(event.context.sensors, event.context.source):
            raise DaqmonError(f"{file}: {refusal}")
    previewed, changes = model_review.preview(db, model, baselines.current(db))
    summary = f"the file {printable(file.name)}, {model.summary}"
    against_earlier, timing_changed = _against_earlier(db, model, None)
    review = Review(
        summary=summary,
        simulated=model.simulated,
        previewed=previewed,
        changes=changes,
        against_earlier=against_earlier,
        timing_changed=timing_changed,
    )
    with transaction(db):
        return model_versions.add(db, model_document(model), review, author)


def _against_earlier(db: Db, model: BreakerModel, sensors: Collection[int] | None) -> tuple[list[str], bool]:
    count = len(model.sensors)
    return review_against(model, earlier_parts(db, count, range(count) if sensors is None else sensors))


def _require_enough(count: int) -> None:
    if count < LEAST_HEALTHY_RECORDS:
        raise DaqmonError(
            f"too few healthy operations: {count} usable, at least {LEAST_HEALTHY_RECORDS} needed"
            f" and {ADVISED_HEALTHY_RECORDS} advised"
        )


def _build_candidate(db: Db, plan: _Plan, author: str) -> int:
    """Train and review a model, store it for approval, and return its version."""
    baseline_id = baselines.current(db)
    training_set = build_training_set(db, baseline_id, plan.healthy)
    _require_enough(
        max(Counter(capture.kind for capture in training_set.captures[HEALTHY].values()).values(), default=0)
    )
    inherited = inherit(db, training_set, plan.sisters, plan.settings)
    trained = train_model(
        training_set.captures, plan.settings, parallel_map, training_set.about, inherited.examples, plan.keep
    )
    held_out, is_partial = model_review.held_out(training_set, trained, baseline_id)
    previewed, changes = model_review.preview(db, trained.model, baseline_id)
    against_earlier, timing_changed = _against_earlier(db, trained.model, plan.relearned)
    offered = {f"event {event.id}" for event in training_set.events.values()}
    review = Review(
        summary=f"{plan.origin}, {trained.model.summary}",
        simulated=trained.model.simulated,
        events=training_set.event_ids,
        healthy_poles=training_set.healthy_poles,
        left_out={n: why for n, why in plan.left_out.items() if n not in offered}
        | training_set.left_out
        | trained.left_out,
        notes=[*trained.notes, *inherited.notes, *([_PARTIAL_HELD_OUT_NOTE] if is_partial else [])],
        sensors=model_review.repeatability(trained.model),
        held_out=held_out,
        previewed=previewed,
        changes=changes,
        against_earlier=against_earlier,
        timing_changed=timing_changed,
    )
    with transaction(db):
        if baselines.current(db) != baseline_id:
            raise DaqmonError("a new baseline was started meanwhile, so this model was not kept")
        for example in trained.model.examples:  # a sister's names too, so that a misspelling of one is caught
            labels.register_fault(db, example.departure.fault)
        return model_versions.add(db, model_document(trained.model), review, author)
