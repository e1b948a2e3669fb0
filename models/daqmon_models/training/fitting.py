"""From the labelled rows of one kind of operation to a model for each pole."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from daqmon_models.arrays import Floats, spaced
from daqmon_models.classifier.known_faults import FaultExample, signature_of
from daqmon_models.classifier.reference import Reference
from daqmon_models.features.record import CleanedRecord
from daqmon_models.features.spectra import mean_lines
from daqmon_models.sensor_model import SensorModel
from daqmon_models.settings import (
    ADVISED_HEALTHY_RECORDS,
    DEFAULT_METHOD,
    HEALTHY,
    LEAST_FAULT_RECORDS,
    LEAST_HEALTHY_RECORDS,
    MOST_RECORDS_A_CLASS,
    RESERVED_LABELS,
    Settings,
    TrainingError,
)
from daqmon_models.signal.screening import screen, still_ringing
from daqmon_models.training.outliers import GROUP_SHARE, find_outliers, timing_spread, timing_trend
from daqmon_models.training.window import window_note, window_problem
from daqmon_models.waveform import Row, Waveform

Each = Callable[[Callable[[Any], Any], Sequence[Any], str], list[Any]]  # maps work over items, perhaps on many cores

# A model file keeps this many waveforms of a label, evenly spaced. Every record of a fault still becomes an example.
_MOST_HEALTHY, _MOST_OF_A_FAULT = 200, 40

_MOST_DELAY_SCATTER_MS = 2.0  # a standard deviation. A healthy year outdoors gives half of this
_MOST_LISTED = 30


@dataclass
class Remarks:
    """What training has to say about the rows."""

    left_out: dict[Row, str] = field(default_factory=dict)  # why
    notes: list[str] = field(default_factory=list)

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    @property
    def left_out_by_name(self) -> dict[str, str]:
        return {row.name: why for row, why in self.left_out.items()}


@dataclass(frozen=True)
class _Measured:
    """One pole's view of one labelled fault."""

    signature: Floats
    lines: Floats
    abnormal: bool


_Records = dict[Row, Waveform]  # one pole's part of some rows


def one_by_one(work: Callable[[Any], Any], items: Sequence[Any], _description: str) -> list[Any]:
    return list(map(work, items))


def fit_healthy(waveforms: Sequence[Waveform], settings: Settings, shares_coil: bool = False) -> SensorModel:
    """The model of one or more records that are all taken as healthy. None is screened, and none is left out."""
    return _fitted(waveforms, settings, shares_coil)[0]


def _fitted(
    waveforms: Sequence[Waveform], settings: Settings, shares_coil: bool
) -> tuple[SensorModel, list[CleanedRecord]]:
    timed = all(waveform.timed for waveform in waveforms)
    waveforms = [replace(waveform.in_window(settings.window_ms), timed=timed) for waveform in waveforms]
    records = [CleanedRecord.of(waveform) for waveform in waveforms]
    reference = replace(Reference.fit(records, settings), shares_coil=shares_coil)
    return SensorModel(reference, {HEALTHY: waveforms}, {HEALTHY: len(waveforms)}), records


def train_sensor(
    rows: Sequence[Row], settings: Settings, inherited: Sequence[FaultExample] = ()
) -> tuple[SensorModel, Remarks]:
    """The model of rows that have one waveform each."""
    models, remarks = train_poles(rows, {0: ""}, settings, inherited=inherited)
    return models[0], remarks


def train_poles(
    rows: Sequence[Row],
    prefixes: Mapping[int, str],
    settings: Settings,
    each: Each = one_by_one,
    *,
    kept: Mapping[int, SensorModel] | None = None,
    inherited: Sequence[FaultExample] = (),
    approved: bool = False,
    may_be_loose: bool = False,
) -> tuple[dict[int, SensorModel], Remarks]:
    """A model for each pole. A row that is left out on one is left out on all, and an example from one serves all.

    `prefixes` names the poles to train, each with the text that begins any remark on it. A model in `kept` learns no
    more than the examples. `approved` says that a person has accepted the healthy rows, so that none is questioned.
    `may_be_loose` says that a person will decide on starts that spread widely, so that those are not refused.
    """
    kept, remarks = kept or {}, Remarks()
    _check_labels(rows)
    records = {pole: _records_of(pole, rows, settings) for pole in prefixes}
    for pole, prefix in prefixes.items():
        for row, why in _unusable(records[pole]).items():
            remarks.left_out.setdefault(row, prefix + why)

    to_fit = {pole: own for pole, own in records.items() if pole not in kept}
    fitted = _healthy_models(to_fit, prefixes, settings, remarks, approved)
    for pole, model in fitted.items():
        if not (approved or may_be_loose) and (spread := timing_spread(model.reference)):
            raise TrainingError(prefixes[pole] + spread)
    models = {pole: kept.get(pole) or fitted[pole] for pole in prefixes}
    measured = {pole: _measured_faults(models[pole], records[pole], each, remarks) for pole in prefixes}

    # A label that names no poles goes to those that were abnormal, or to all if none was.
    abnormal = {row for faults in measured.values() for row, fault in faults.items() if fault.abnormal}
    examples = list(inherited)
    for pole, faults in measured.items():
        own = {row: one for row, one in faults.items() if one.abnormal or row.poles is not None or row not in abnormal}
        examples += [_example(row, fault) for row, fault in own.items()]
        if pole not in kept:
            models[pole] = _with_faults(models[pole], records[pole], own, prefixes[pole], remarks)

    taught = {example.fault for example in examples}
    for label in sorted({row.label for row in rows} - {HEALTHY} - taught):
        remarks.note(f"{label} has no usable record, so the model does not know it")
    return {pole: replace(model, examples=tuple(examples)) for pole, model in models.items()}, remarks


def _check_labels(rows: Sequence[Row]) -> None:
    for label, count in Counter(row.label for row in rows).items():
        if label in RESERVED_LABELS:
            raise TrainingError(f"{label!r} is a word that verdicts use, so it cannot be a label")
        if count > MOST_RECORDS_A_CLASS:
            raise TrainingError(f"{label} has {count} records; the limit is {MOST_RECORDS_A_CLASS} a label")


def _records_of(pole: int, rows: Sequence[Row], settings: Settings) -> _Records:
    own = sorted((row for row in rows if row.counts_for(pole)), key=lambda row: row.label)
    return {row: row.waveforms[pole].in_window(settings.window_ms) for row in own}


def _unusable(records: _Records) -> dict[Row, str]:
    left_out = {}
    first_with: dict[tuple[str, bytes], Row] = {}
    for row, waveform in records.items():
        # A fault may clip every time that it occurs, and is then known by what clipping leaves.
        if flaw := screen(waveform, may_clip=row.label != HEALTHY):
            left_out[row] = f"no movement: {flaw.reason}" if flaw.fault else str(flaw.reason)
        elif waveform.timed and still_ringing(waveform):
            left_out[row] = "an earlier movement still rings at the command"
        # A copy would vouch for its original when that is left out, and draw the boundary too tight.
        elif (original := first_with.setdefault((row.label, waveform.window.tobytes()), row)) is not row:
            left_out[row] = f"a copy of {original.name}"
    return left_out


def _healthy_models(
    records: Mapping[int, _Records], prefixes: Mapping[int, str], settings: Settings, remarks: Remarks, approved: bool
) -> dict[int, SensorModel]:
    """Each pole's model with no known faults yet. It is fitted again if any pole finds outliers."""

    def fitted(pole: int) -> tuple[list[Row], list[CleanedRecord], SensorModel]:
        rows = [row for row in records[pole] if row.label == HEALTHY and row not in remarks.left_out]
        require_enough(len(rows), remarks.left_out_by_name, prefixes[pole])
        rows = spaced(rows, _MOST_HEALTHY)
        model, cleaned = _fitted([records[pole][row] for row in rows], settings, len(prefixes) > 1)
        if not approved and (problem := window_problem(model.waveforms[HEALTHY])):
            raise TrainingError(prefixes[pole] + problem)
        return rows, cleaned, model

    first = {pole: fitted(pole) for pole in records}
    for pole, (rows, cleaned, model) in first.items():
        if not approved and (trend := timing_trend(model.reference)):
            raise TrainingError(prefixes[pole] + trend)
        outliers = {} if approved else find_outliers(model.reference, cleaned)
        effects = {rows[position]: effect.name for position, effect in outliers.items()}
        if len(effects) > GROUP_SHARE * len(rows):
            raise TrainingError(prefixes[pole] + _two_groups(rows, effects))
        for row, effect in effects.items():
            remarks.left_out[row] = f"{prefixes[pole]}unlike the rest of {HEALTHY}, in its {effect}"

    models = {}
    for pole, (rows, _, model) in first.items():
        if any(row in remarks.left_out for row in rows):
            rows, _, model = fitted(pole)
        if len(rows) < ADVISED_HEALTHY_RECORDS:
            remarks.note(
                f"with {len(rows)} healthy records instead of {ADVISED_HEALTHY_RECORDS}, the boundary is less well"
                " known, so false alarms and misses of small faults are both more likely"
            )
        if note := window_note(model.waveforms[HEALTHY]):
            remarks.note(prefixes[pole] + note)
        if (scatter_ms := model.reference.scatter().delay_ms or 0) > _MOST_DELAY_SCATTER_MS:
            remarks.note(
                f"{prefixes[pole]}the healthy records' start times scatter by {scatter_ms:.1f} ms, so a jam may read as"
                " normal. Check their time zero, and label or leave out any that started late"
            )
        models[pole] = model
    return models


def _two_groups(rows: Sequence[Row], effects: Mapping[Row, str]) -> str:
    def listed(some: Sequence[Row]) -> str:
        names = ", ".join(row.name for row in some[:_MOST_LISTED])
        return f"{names} and {len(some) - _MOST_LISTED} more" if len(some) > _MOST_LISTED else names

    fewer, more = list(effects), [row for row in rows if row not in effects]
    how = " and ".join(list(dict.fromkeys(effects.values()))[:2])
    return (
        f"the healthy records fall into two groups that differ in their {how}, so one of them is not healthy."
        f" One has {len(more)}: {listed(more)}. The other has {len(fewer)}: {listed(fewer)}."
        " Label the faulty group, or leave it out, and try again"
    )


def require_enough(count: int, left_out: Mapping[str, str], prefix: str = "", noun: str = "records") -> None:
    """Refuse too few healthy records. `left_out` says, by name, why there are no more."""
    if count < LEAST_HEALTHY_RECORDS:
        examples = "".join(f"; left out {name}: {why}" for name, why in list(left_out.items())[:3])
        raise TrainingError(
            f"{prefix}too few healthy {noun}: {count} usable, at least {LEAST_HEALTHY_RECORDS} needed"
            f" and {ADVISED_HEALTHY_RECORDS} advised{examples}"
        )


def _measure(model: SensorModel, waveform: Waveform) -> _Measured | None:
    comparison = model.compare(waveform)
    if comparison is None:
        return None
    return _Measured(signature_of(comparison).round(2), comparison.features.lines, comparison.distance > 1)


def _measured_faults(model: SensorModel, records: _Records, each: Each, remarks: Remarks) -> dict[Row, _Measured]:
    """Every usable row that is labelled with a fault, as this pole's model measures it."""
    rows = [row for row in records if row.label != HEALTHY and row not in remarks.left_out]
    without_waveforms = replace(model, waveforms={})  # so that little is sent to each worker
    found = each(partial(_measure, without_waveforms), [records[row] for row in rows], "measuring the labelled faults")
    return {row: one for row, one in zip(rows, found, strict=True) if one}


def _example(row: Row, fault: _Measured) -> FaultExample:
    origin = row.origin or row.name
    return FaultExample(row.label, fault.signature, origin, row.breaker, row.note, row.digest, rough=not fault.abnormal)


def _with_faults(
    model: SensorModel, records: _Records, own: Mapping[Row, _Measured], prefix: str, remarks: Remarks
) -> SensorModel:
    waveforms, counts, lines = dict(model.waveforms), dict(model.records), {}
    for label in dict.fromkeys(row.label for row in own):
        faults = [row for row in own if row.label == label]
        kept = spaced(faults, _MOST_OF_A_FAULT)
        waveforms[label], counts[label] = [records[row] for row in kept], len(faults)
        lines[label] = mean_lines([own[row].lines for row in kept])
        if model.settings.method != DEFAULT_METHOD and len(faults) < LEAST_FAULT_RECORDS:
            remarks.note(
                f"{prefix}{label} has {len(faults)} of the {LEAST_FAULT_RECORDS} examples that"
                f" {model.settings.method} needs to name it; until then it is reported as new_fault that resembles it"
            )
        if hidden := sum(not own[row].abnormal for row in faults):
            remarks.note(
                f"{prefix}{hidden} of {len(faults)} examples of {label} lie inside the healthy boundary"
                " and read as normal"
            )
    return replace(model, waveforms=waveforms, records=counts, fault_lines=lines)
