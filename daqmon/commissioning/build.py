"""Begin a baseline, and build candidate models from the archive."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from daqmon.archive import audit, baselines, events, labels, model_versions
from daqmon.archive.database import Db, transaction
from daqmon.archive.model_versions import Review
from daqmon.base.batches import parallel_map
from daqmon.base.errors import DaqmonError
from daqmon.base.text import printable
from daqmon.commissioning import review as reviews
from daqmon.commissioning.rows import Healthy, archived_rows, healthy_in, list_rows, presumed_healthy
from daqmon.commissioning.stored_models import load_model
from daqmon.commissioning.training import read_sister, train_model
from daqmon.domain.breaker_model import LEARNED_KINDS, BreakerModel, Example
from daqmon.domain.capture import Kind, sensor_positions
from daqmon.domain.label import is_fault
from daqmon.files.model_file import model_document, read_model
from daqmon_models.classifier.sister import with_borrowed_by
from daqmon_models.settings import HEALTHY, Settings
from daqmon_models.training.fitting import require_enough


@dataclass(frozen=True)
class _Plan:
    """What a candidate model is to be built from."""

    origin: str
    healthy: Healthy
    settings: Settings
    most_spread_ms: float  # between the poles, past which the review warns
    left_out: dict[int, str] = field(default_factory=dict)  # why, by event
    sisters: Sequence[Path] = ()
    keep: BreakerModel | None = None
    relearned: frozenset[int] | None = frozenset()  # the sensors that get a new baseline; None for all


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


def build_baseline(
    db: Db, settings: Settings, most_spread_ms: float, author: str, first_id: int = 0, last_id: int | None = None
) -> int:
    """Build a candidate model from the present baseline's operations, and return its version.

    After a new baseline for some sensors, only those are learned, and the others stay as they are.
    """
    presumed, left_out = presumed_healthy(db, baselines.current(db), first_id, last_id)
    plan = _Plan("baseline", dict.fromkeys(presumed), settings, most_spread_ms, left_out, relearned=None)
    active = model_versions.active(db)
    if active and baselines.is_partial(db):
        model = load_model(db, active)
        kinds = list(filter(model.judges, LEARNED_KINDS))
        poles = range(len(model.sensors))
        if waiting := frozenset(index for index in poles if not all(model.part(index, kind) for kind in kinds)):
            require_enough(len(presumed), _by_name(left_out), noun="operations")
            healthy = healthy_in(model_versions.get(db, active).review) | dict.fromkeys(presumed, waiting)
            origin = f"model {active} and a new baseline"
            plan = _Plan(origin, healthy, model.settings, most_spread_ms, left_out, keep=model, relearned=waiting)
    return _build_candidate(db, plan, author)


def retrain(
    db: Db, settings: Callable[[Settings], Settings], most_spread_ms: float, author: str, sisters: Sequence[Path] = ()
) -> int:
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
    plan = _Plan(f"retrained from model {active}", healthy, chosen, most_spread_ms, sisters=sisters)
    return _build_candidate(db, plan, author)


def adopt(db: Db, file: Path, most_spread_ms: float, author: str) -> int:
    """Store a model file that was trained elsewhere as a candidate, and return its version."""
    model = read_model(file)
    last = events.last(db, events.Filter(baseline_id=baselines.current(db), imported=False, commanded=True))
    if last and (refusal := model.refusal(last.context.sensors, last.context.source)):
        raise DaqmonError(f"{file}: {refusal}")
    review = reviews.review_of(db, model, f"the file {printable(file.name)}", range(len(model.sensors)), most_spread_ms)
    with transaction(db):
        return model_versions.add(db, model_document(model), review, author)


def _build_candidate(db: Db, plan: _Plan, author: str) -> int:
    """Train and review a model, store it for approval, and return its version."""
    baseline_id = baselines.current(db)
    rows, unreadable = archived_rows(db, baseline_id, plan.healthy)
    offered = {row.event.id for row in rows if row.event}
    never_offered = {event_id: why for event_id, why in plan.left_out.items() if event_id not in offered}
    left_out = _by_name(never_offered | unreadable)
    counts = Counter(row.capture.kind for row in rows if row.label == HEALTHY)
    # Healthy closings are no baseline for a breaker whose openings are not healthy.
    openings = events.Filter(baseline_id=baseline_id, imported=False, commanded=True, kinds=(Kind.OPENING,))
    has_opened = events.last(db, openings)
    count = counts[Kind.OPENING] if has_opened else max(counts.values(), default=0)
    require_enough(count, left_out, noun="operations")

    sisters = [read_sister(path) for path in plan.sisters]
    notes: list[str] = []
    inherited, renewed = _earlier_faults(db, plan.settings, notes)
    renewed |= {example.departure.digest for sister in sisters for example in sister.examples}
    # Whatever else the last model knew came from a sister or a file, and stays.
    last = _last_in_force(db, notes)
    simulated = any(row.capture.context.simulated for row in rows if row.label == HEALTHY)
    for example in last.examples if last else ():
        if example.departure.digest not in renewed and (simulated or not example.simulated):
            inherited.append(example)
    for path, sister in zip(plan.sisters, sisters, strict=True):
        if not sister.examples:
            notes.append(f"{path.name} knows no fault by example; retrain it on its own breaker first")
        if not any(part and part.reference.learned for part in (*sister.openings, *sister.closings)):
            notes.append(f"{path.name} has learned nothing in service, so it lends no response to the weather")
    model, remarks = train_model(
        rows, plan.settings, parallel_map, sisters=sisters, inherited=inherited, keep=plan.keep, may_be_loose=True
    )
    if last and last.simulated == model.simulated:
        model = _still_borrowing(model, last)

    relearned = range(len(model.sensors)) if plan.relearned is None else plan.relearned
    review = reviews.review_of(db, model, plan.origin, relearned, plan.most_spread_ms)
    list_rows(review, rows)
    review.left_out = left_out | remarks.left_out_by_name
    not_learned = never_offered.keys() | {row.event.id for row in rows if row.event and row in remarks.left_out}
    review.started_sooner = reviews.started_sooner(db, model, not_learned, relearned)
    used = [row for row in rows if row not in remarks.left_out and row.event and row.event.baseline_id == baseline_id]
    review.held_out, is_partial = reviews.held_out(used, model.settings)
    if is_partial:
        notes.append(
            "held-out results are missing or partial, since too few healthy records remain once some are held out"
        )
    review.notes = [*remarks.notes, *notes, *review.notes]
    with transaction(db):
        if baselines.current(db) != baseline_id:
            raise DaqmonError("a new baseline was started meanwhile, so this model was not kept")
        for example in model.examples:  # a sister's names too, so that a misspelling of one is caught
            labels.register_fault(db, example.departure.fault)
        return model_versions.add(db, model_document(model), review, author)


def _last_in_force(db: Db, notes: list[str]) -> BreakerModel | None:
    """The model that was last in force. If that cannot be read, a note is added."""
    version = model_versions.last_in_force(db)
    try:
        return load_model(db, version) if version else None
    except DaqmonError as error:
        notes.append(f"any faults that it took from sisters are not carried over: {error}")
        return None


def _still_borrowing(model: BreakerModel, last: BreakerModel) -> BreakerModel:
    """The model in which each part that no sister lends to now has what the last one in force had borrowed."""
    for kind in LEARNED_KINDS:
        for sensor, (part, before) in enumerate(zip(model.parts(kind), last.parts(kind), strict=False)):
            if part and before and not part.reference.borrowed:
                reference = with_borrowed_by(part.reference, before.reference)
                model = model.with_part(sensor, kind, replace(part, reference=reference))
    return model


def _by_name(by_event: dict[int, str]) -> dict[str, str]:
    return {f"event {event_id}": why for event_id, why in by_event.items()}


def _earlier_faults(db: Db, settings: Settings, notes: list[str]) -> tuple[list[Example], set[str]]:
    """The faults of earlier baselines, and the digests of all their rows. A baseline that fails adds a note.

    They are measured afresh, since one may have been labelled after its baseline's last model was built.
    """
    examples: list[Example] = []
    digests = set()
    for baseline_id in sorted(set(labels.baselines_labelled(db)) - {baselines.current(db)}):
        version = model_versions.last_in_force(db, baseline_id)
        healthy = healthy_in(model_versions.get(db, version).review) if version else {}
        rows, _ = archived_rows(db, baseline_id, healthy or dict.fromkeys(presumed_healthy(db, baseline_id)[0]))
        try:
            if any(is_fault(row.label) for row in rows):
                examples += train_model(rows, settings, parallel_map, may_be_loose=True)[0].examples
            digests |= {row.digest for row in rows}
        except DaqmonError as error:
            notes.append(f"the faults of baseline {baseline_id} could not be measured again: {error}")
    return examples, digests
