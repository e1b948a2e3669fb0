"""Train a breaker's model from labelled rows."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from daqmon.base.errors import DaqmonError
from daqmon.base.text import printable
from daqmon.domain.breaker_model import LEARNED_KINDS, BreakerModel, Example, Parts
from daqmon.domain.capture import Channel, Kind, setup_difference
from daqmon.domain.label import is_fault, means_no_fault
from daqmon.files.dataset import CaptureRow
from daqmon.files.model_file import read_model
from daqmon_models.classifier.known_faults import FaultExample
from daqmon_models.classifier.sister import other_design, with_borrowed
from daqmon_models.sensor_model import SensorModel
from daqmon_models.settings import HEALTHY, LEAST_HEALTHY_RECORDS, Settings, TrainingError
from daqmon_models.training.fitting import Each, Remarks, one_by_one, train_poles


def read_sister(path: Path) -> BreakerModel:
    """Another breaker's model. An example that names no breaker is given the file's name."""

    def named(example: FaultExample) -> FaultExample:
        return example if example.breaker else replace(example, breaker=printable(path.name))

    def with_names(parts: Parts) -> Parts:
        return tuple(part and replace(part, examples=tuple(map(named, part.examples))) for part in parts)

    model = read_model(path)
    return replace(model, openings=with_names(model.openings), closings=with_names(model.closings))


def train_model(
    rows: Sequence[CaptureRow],
    settings: Settings,
    each: Each = one_by_one,
    *,
    sisters: Sequence[BreakerModel] = (),
    inherited: Sequence[Example] = (),
    keep: BreakerModel | None = None,
    approved: bool = False,
    may_be_loose: bool = False,
) -> tuple[BreakerModel, Remarks]:
    """Train a part for each sensor and each kind of operation that has enough healthy rows.

    It takes the faults and the experience of `sisters`, and the `inherited` faults of earlier models. The parts that
    `keep` has are not fitted again. `approved` and `may_be_loose` are as for `train_poles`.
    """
    sensors, remarks = _shared_setup(rows), Remarks()
    simulated = _all_simulated([row for row in rows if not _why_no_label(row)], keep)
    for row in rows:
        if why := _why_no_label(row) or _why_unusable(row, sensors):
            remarks.left_out[row] = why
    offered = [example for sister in sisters for example in sister.examples]
    offered += [*inherited, *(keep.examples if keep else ())]
    examples = _distinct_inherited(offered, rows, simulated)

    parts: dict[Kind, Parts] = {}
    for kind in _kinds_to_learn(rows, keep, remarks):
        own = [row for row in rows if row.capture.kind is kind and row not in remarks.left_out]
        kept = {pole: part for pole in range(len(sensors)) if keep and (part := keep.part(pole, kind))}
        prefixes = _poles_to_learn(own, sensors, kind, kept, remarks)
        departures = [example.departure for example in examples if example.kind is kind]
        try:
            models, said = train_poles(
                own,
                prefixes,
                settings,
                each,
                kept=kept,
                inherited=departures,
                approved=approved,
                may_be_loose=may_be_loose,
            )
        except TrainingError as error:
            if Kind.OPENING not in parts:
                first = "".join(f"; left out {row.name}: {why}" for row, why in list(remarks.left_out.items())[:1])
                raise DaqmonError(f"{error}{first}") from error
            # Trouble with the closings does not cost the openings their model.
            models = kept
            said = Remarks(dict.fromkeys(own, "closings are not learned yet"), [f"not learned: {error}"])
        models = {pole: _with_sisters(model, pole, kind, sisters, simulated) for pole, model in models.items()}
        remarks.left_out |= said.left_out
        for note in said.notes:
            remarks.note(note)
        parts[kind] = tuple(models.get(pole) for pole in range(len(sensors))) if models else ()
    model = BreakerModel(
        sensors=sensors,
        openings=parts.get(Kind.OPENING, ()),
        closings=parts.get(Kind.CLOSING, ()),
        rest_noise_g=tuple(_rest_noise_g(rows, pole, sensor) for pole, sensor in enumerate(sensors)),
        simulated=simulated,
    )
    return model, remarks


def _with_sisters(
    model: SensorModel, pole: int, kind: Kind, sisters: Sequence[BreakerModel], simulated: bool
) -> SensorModel:
    """A pole's model with what the same pole of each sister, or else her first, has learned in service."""
    lenders = []
    for number, sister in enumerate(sisters, 1):
        parts = sister.parts(kind)
        if part := next(filter(None, [*parts[pole : pole + 1], *parts]), None):
            if difference := other_design(part.reference, model.reference):
                which = f"sister {number}" if len(sisters) > 1 else "the sister"
                raise DaqmonError(f"{which} is of another design: in her {kind}s, {difference}")
            if part.reference.learned and sister.simulated and not simulated:
                raise DaqmonError("a sister's simulated operations never enter a field model")
            lenders.append(part.reference)
    return replace(model, reference=with_borrowed(model.reference, lenders))


def _shared_setup(rows: Sequence[CaptureRow]) -> tuple[Channel, ...]:
    """The sensor set-up that most healthy rows share.

    Those that count for only some poles are from before a change of sensor, and are not counted.
    """
    healthy = [row for row in rows if row.label == HEALTHY]
    if not healthy:
        raise DaqmonError("there are no healthy records to learn from")
    for_all = [row for row in healthy if row.poles is None] or healthy[-1:]
    setups = [row.capture.context.sensors for row in for_all]

    def support(candidate: tuple[Channel, ...]) -> tuple[int, bool]:
        return sum(not setup_difference(candidate, other) for other in setups), bool(candidate[0].identity)

    return max(dict.fromkeys(setups), key=support)


def _all_simulated(rows: Sequence[CaptureRow], keep: BreakerModel | None) -> bool:
    """Whether the rows are simulated. Raises if only some are."""
    marks = [(row.name, row.capture.context.simulated) for row in rows]
    if keep:
        marks.append(("the model that is kept", keep.simulated))
    simulated = [name for name, mark in marks if mark]
    if 0 < len(simulated) < len(marks):
        raise DaqmonError(f"{simulated[0]} is simulated and others are not; simulated data never enters a field model")
    return bool(simulated)


def _why_no_label(row: CaptureRow) -> str | None:
    """Why a row's label teaches nothing; None if it is healthy or names a fault."""
    if means_no_fault(row.label):
        return f"labelled {row.label}, which is no fault; label it healthy to include it"
    if row.label != HEALTHY and not is_fault(row.label):
        return f"labelled {row.label}"
    return None


def _why_unusable(row: CaptureRow, sensors: tuple[Channel, ...]) -> str | None:
    """Why a row's capture cannot train a model of these sensors; None if it can."""
    context, found = row.capture.context, row.capture.context.sensors
    if len(found) == len(sensors):
        poles = list(filter(row.counts_for, range(len(sensors))))
        sensors, found = tuple(sensors[pole] for pole in poles), tuple(found[pole] for pole in poles)
    if difference := setup_difference(sensors, found):
        return f"another sensor set-up: {difference}"
    if row.capture.kind not in LEARNED_KINDS:
        return "neither a plain opening nor a closing"
    if row.capture.kind is Kind.CLOSING and context.next_command_ms is not None:
        return "a trip cut this closing short"
    return context.flaw


def _kinds_to_learn(rows: Sequence[CaptureRow], keep: BreakerModel | None, remarks: Remarks) -> list[Kind]:
    """The kinds of operation that have enough healthy rows, or that the kept model already judges.

    If there is none, it returns the kind with the most, so that training it reports what is missing.
    """
    usable = [row for row in rows if row not in remarks.left_out]
    counts = {kind: sum(row.label == HEALTHY and row.capture.kind is kind for row in usable) for kind in LEARNED_KINDS}
    kinds = [kind for kind in counts if counts[kind] >= LEAST_HEALTHY_RECORDS or (keep and keep.judges(kind))]
    kinds = kinds or [max(counts, key=counts.__getitem__)]
    for row in usable:
        if (kind := row.capture.kind) not in kinds:
            remarks.left_out[row] = f"{kind}s are not learned yet"
            remarks.note(f"{kind}s are not judged: {counts[kind]} are healthy, and {LEAST_HEALTHY_RECORDS} are needed")
    return kinds


def _poles_to_learn(
    rows: Sequence[CaptureRow], sensors: tuple[Channel, ...], kind: Kind, kept: dict[int, SensorModel], remarks: Remarks
) -> dict[int, str]:
    """The poles that get a part, each with the text that begins any remark on it.

    A replaced sensor waits for its own healthy rows, while the others go on. If none is ready, it returns all, so that
    training them reports what is missing.
    """
    ready, waiting = {}, {}
    for pole, sensor in enumerate(sensors):
        prefix = "closings: " if kind is Kind.CLOSING else ""
        if len(sensors) > 1:
            prefix += f"sensor {sensor.name}: "
        count = sum(row.label == HEALTHY and row.counts_for(pole) for row in rows)
        if pole in kept or count >= LEAST_HEALTHY_RECORDS:
            ready[pole] = prefix
        else:
            waiting[pole] = prefix
    if not ready:
        return waiting
    for prefix in waiting.values():
        remarks.note(f"{prefix}too few healthy records, so it is not judged yet")
    return ready


def _rest_noise_g(rows: Sequence[CaptureRow], pole: int, sensor: Channel) -> float | None:
    """A sensor's median resting noise, from the healthy captures that the rig itself made with it."""
    noises_g = []
    for row in rows:
        context = row.capture.context
        is_own = bool(sensor.identity) and context.sensors[pole : pole + 1] == (sensor,)
        if row.label == HEALTHY and is_own and (noise_g := context.rest_noise_g[pole]):
            noises_g.append(noise_g)
    return float(np.median(noises_g)) if noises_g else None


def _distinct_inherited(examples: Sequence[Example], rows: Sequence[CaptureRow], simulated: bool) -> list[Example]:
    """The inherited examples, each once, less those of events that are labelled here, since that label is newer."""
    labelled_here = {row.digest for row in rows}
    distinct: dict[object, Example] = {}
    for example in examples:
        departure = example.departure
        if example.simulated and not simulated:
            raise DaqmonError(f"{departure.source} is a simulated fault, and those never enter a field model")
        if departure.digest not in labelled_here:
            distinct.setdefault((example.kind, departure.digest, departure.signature.tobytes()), example)
    return list(distinct.values())
