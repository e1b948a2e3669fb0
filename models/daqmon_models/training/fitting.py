"""From the labelled records of one kind of operation to a model for each pole."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from daqmon_models.arrays import Floats, samples_in, spaced
from daqmon_models.classifier.known_faults import FaultExample
from daqmon_models.classifier.reference import Reference
from daqmon_models.classifier.signature import signature_of
from daqmon_models.features.record import CleanedRecord
from daqmon_models.features.spectral_lines import mean_lines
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
from daqmon_models.signal.screening import Flaw, flaw_of, screen, still_ringing
from daqmon_models.training.outliers import GROUP_SHARE, find_outliers
from daqmon_models.training.window import needed_window_ms
from daqmon_models.waveform import Waveform

Dataset = Mapping[str, Mapping[str, Waveform]]  # by label, then by a name to show, unique across labels
Each = Callable[[Callable[[Any], Any], Sequence[Any], str], list[Any]]  # maps work over items, perhaps on many cores

# A model file keeps this many waveforms of a label, evenly spaced. Every record of a fault still becomes an example.
_MOST_HEALTHY, _MOST_OF_A_FAULT = 200, 40

_MOST_DELAY_SCATTER_MS = 2.0  # a standard deviation. A healthy year outdoors gives half of this
_MOST_LISTED = 30


@dataclass(frozen=True)
class ExampleSource:
    """Where a labelled record came from."""

    origin: str
    note: str = ""
    digest: str = ""
    breaker: str = ""
    pinned: bool = False  # whether its poles were named, rather than left to be the abnormal ones


@dataclass(frozen=True)
class Pole:
    """What training is given for one sensor."""

    dataset: Dataset
    prefix: str = ""  # of what is said about it
    kept: SensorModel | None = None  # a model that is to learn no more than the other poles' examples


@dataclass
class Remarks:
    """What training has to say about the records."""

    left_out: dict[str, str] = field(default_factory=dict)  # why, by record name
    notes: list[str] = field(default_factory=list)

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)


@dataclass(frozen=True)
class _Measured:
    """One pole's view of one labelled fault."""

    label: str
    signature: Floats
    lines: Floats
    abnormal: bool


def one_by_one(work: Callable[[Any], Any], items: Sequence[Any], _description: str) -> list[Any]:
    return list(map(work, items))


def train_poles(
    poles: Sequence[Pole],
    settings: Settings,
    each: Each = one_by_one,
    sources: Mapping[str, ExampleSource] | None = None,
    inherited: Sequence[FaultExample] = (),
    approved: bool = False,
) -> tuple[list[SensorModel], Remarks]:
    """A model for each pole. A record that is left out on one is left out on all, and an example from one serves all.

    `approved` says that a person has already accepted these healthy records, so that none is questioned.
    """
    remarks, poles = Remarks(), [_in_window(pole, settings) for pole in poles]
    for pole in poles:
        remarks.left_out = _unusable(pole) | remarks.left_out
    models = _healthy_models(poles, settings, each, remarks, approved)
    measured = [_measured_faults(pole, model, each, remarks) for pole, model in zip(poles, models, strict=True)]

    # A label goes to the poles that were abnormal, or to all if none was.
    abnormal = {name for faults in measured for name, fault in faults.items() if fault.abnormal}
    examples = list(inherited)
    for index, (pole, faults) in enumerate(zip(poles, measured, strict=True)):
        own = {}
        for name, fault in faults.items():
            source = (sources or {}).get(name, ExampleSource(name))
            if fault.abnormal or source.pinned or name not in abnormal:
                own[name] = fault
                about = (source.origin, source.breaker, source.note, source.digest)
                examples.append(FaultExample(fault.label, fault.signature, *about, rough=not fault.abnormal))
        if pole.kept is None:
            models[index] = _with_faults(pole, models[index], own, remarks)

    taught = {example.fault for example in examples}
    for label in sorted({label for pole in poles for label in pole.dataset} - {HEALTHY} - taught):
        remarks.note(f"{label} has no usable record, so the model does not know it")
    return [replace(model, examples=tuple(examples)) for model in models], remarks


def _in_window(pole: Pole, settings: Settings) -> Pole:
    """The pole with each record taken to the model's window, whatever window it was captured with."""
    length = samples_in(settings.window_ms)
    dataset = {
        label: {name: replace(one, window_samples=length) for name, one in records.items()}
        for label, records in pole.dataset.items()
    }
    return replace(pole, dataset=dataset)


def _unusable(pole: Pole) -> dict[str, str]:
    left_out = {}
    for label, records in sorted(pole.dataset.items()):
        if label in RESERVED_LABELS:
            raise TrainingError(f"{label!r} is a word that verdicts use, so it cannot be a label")
        if len(records) > MOST_RECORDS_A_CLASS:
            raise TrainingError(f"{label} has {len(records)} records; the limit is {MOST_RECORDS_A_CLASS} a label")
        first_with: dict[bytes, str] = {}
        for name, waveform in records.items():
            flaw = screen(waveform)
            # A fault may clip every time that it occurs, and is then known by what clipping leaves.
            if flaw and (label == HEALTHY or flaw_of(waveform) is not Flaw.CLIPPED):
                left_out[name] = f"no movement: {flaw.reason}" if flaw.fault else str(flaw.reason)
            elif waveform.timed and still_ringing(waveform):
                left_out[name] = "an earlier movement still rings at the command"
            # A copy would vouch for its original when that is left out, and draw the boundary too tight.
            elif (original := first_with.setdefault(waveform.window.tobytes(), name)) != name:
                left_out[name] = f"a copy of {original}"
    return {name: pole.prefix + why for name, why in left_out.items()}


def _usable(pole: Pole, label: str, remarks: Remarks) -> dict[str, Waveform]:
    return {name: one for name, one in pole.dataset.get(label, {}).items() if name not in remarks.left_out}


def _healthy_models(
    poles: Sequence[Pole], settings: Settings, each: Each, remarks: Remarks, approved: bool
) -> list[SensorModel]:
    """Each pole's model with no known faults yet. It is fitted again if any pole finds outliers."""

    def fitted(pole: Pole) -> tuple[list[str], list[CleanedRecord], SensorModel]:
        names = spaced(list(_usable(pole, HEALTHY, remarks)), _MOST_HEALTHY)
        _require_enough(len(names), pole, remarks)
        waveforms = [pole.dataset[HEALTHY][name] for name in names]
        if not all(one.timed for one in waveforms):
            waveforms = [replace(one, timed=False) for one in waveforms]
        records = each(CleanedRecord.of, waveforms, "cleaning")
        reference = replace(Reference.fit(records, settings), shares_coil=len(poles) > 1)
        if not approved and (needed_ms := needed_window_ms(waveforms, reference.template, records[0].length_ms)):
            raise TrainingError(
                f"{pole.prefix}the stroke's impacts run to or past the end of the {settings.window_ms:g} ms window, so"
                f" a fault there would go unseen. Set trigger.window_ms, or --window-ms for files, to {needed_ms:g}"
                " and use records of that length"
            )
        return names, records, SensorModel(reference, {HEALTHY: waveforms}, {HEALTHY: len(names)})

    first = {index: fitted(pole) for index, pole in enumerate(poles) if pole.kept is None}
    for index, (names, records, model) in first.items():
        outliers = {} if approved else find_outliers(model.reference, records)
        effects = {names[position]: effect.name for position, effect in outliers.items()}
        if len(effects) > GROUP_SHARE * len(names):
            raise TrainingError(poles[index].prefix + _two_groups(names, effects))
        for name, effect in effects.items():
            remarks.left_out[name] = f"{poles[index].prefix}unlike the rest of {HEALTHY}, in its {effect}"

    models = []
    for index, pole in enumerate(poles):
        if pole.kept:
            models.append(pole.kept)
            continue
        names, _, model = first[index] if remarks.left_out.keys().isdisjoint(first[index][0]) else fitted(pole)
        if len(names) < ADVISED_HEALTHY_RECORDS:
            remarks.note(
                f"with {len(names)} healthy records instead of {ADVISED_HEALTHY_RECORDS}, the boundary is less well"
                " known, so false alarms and misses of small faults are both more likely"
            )
        if (scatter_ms := model.reference.scatter().delay_ms or 0) > _MOST_DELAY_SCATTER_MS:
            remarks.note(
                f"{pole.prefix}the healthy records' start times scatter by {scatter_ms:.1f} ms, so a jam may read as"
                " normal. Check their time zero, and label or leave out any that started late"
            )
        models.append(model)
    return models


def _two_groups(names: Sequence[str], effects: Mapping[str, str]) -> str:
    def listed(some: Sequence[str]) -> str:
        return ", ".join(some[:_MOST_LISTED]) + (f" and {len(some) - _MOST_LISTED} more" if some[_MOST_LISTED:] else "")

    fewer, more = list(effects), [name for name in names if name not in effects]
    how = " and ".join(list(dict.fromkeys(effects.values()))[:2])
    return (
        f"the healthy records fall into two groups that differ in their {how}, so one of them is not healthy."
        f" One has {len(more)}: {listed(more)}. The other has {len(fewer)}: {listed(fewer)}."
        " Label the faulty group, or leave it out, and try again"
    )


def _require_enough(count: int, pole: Pole, remarks: Remarks) -> None:
    if count < LEAST_HEALTHY_RECORDS:
        examples = "".join(f"; left out {name}: {why}" for name, why in list(remarks.left_out.items())[:3])
        raise TrainingError(
            f"{pole.prefix}too few healthy records: {count} usable, at least {LEAST_HEALTHY_RECORDS} needed"
            f" and {ADVISED_HEALTHY_RECORDS} advised{examples}"
        )


def _measure(model: SensorModel, labelled: tuple[str, Waveform]) -> _Measured | None:
    comparison = model.compare(labelled[1])
    if comparison is None:
        return None
    return _Measured(labelled[0], signature_of(comparison).round(2), comparison.features.lines, comparison.distance > 1)


def _measured_faults(pole: Pole, model: SensorModel, each: Each, remarks: Remarks) -> dict[str, _Measured]:
    """Every record that is labelled with a fault, by name."""
    faulty = {
        name: (label, waveform)
        for label in sorted(pole.dataset.keys() - {HEALTHY})
        for name, waveform in _usable(pole, label, remarks).items()
    }
    without_waveforms = replace(model, waveforms={})  # so that little is sent to each worker
    found = each(partial(_measure, without_waveforms), list(faulty.values()), "measuring the labelled faults")
    return {name: one for name, one in zip(faulty, found, strict=True) if one}


def _with_faults(pole: Pole, model: SensorModel, own: Mapping[str, _Measured], remarks: Remarks) -> SensorModel:
    waveforms, records, lines = dict(model.waveforms), dict(model.records), {}
    for label in dict.fromkeys(fault.label for fault in own.values()):
        names = [name for name, fault in own.items() if fault.label == label]
        kept = spaced(names, _MOST_OF_A_FAULT)
        waveforms[label], records[label] = [pole.dataset[label][name] for name in kept], len(names)
        lines[label] = mean_lines([own[name].lines for name in kept])
        if model.settings.method != DEFAULT_METHOD and len(names) < LEAST_FAULT_RECORDS:
            remarks.note(
                f"{pole.prefix}{label} has {len(names)} of the {LEAST_FAULT_RECORDS} examples that"
                f" {model.settings.method} needs to name it; until then it is reported as new_fault that resembles it"
            )
        if hidden := sum(not own[name].abnormal for name in names):
            remarks.note(
                f"{pole.prefix}{hidden} of {len(names)} examples of {label} lie inside the healthy boundary"
                " and read as normal"
            )
    return replace(model, waveforms=waveforms, records=records, fault_lines=lines)
