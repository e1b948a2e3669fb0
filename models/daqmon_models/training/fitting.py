"""From the labelled records of one kind of operation to a model for each pole."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from daqmon_models.arrays import Floats
from daqmon_models.features.observation import Observation, from_onset, usual_centers_hz
from daqmon_models.features.recipe import Recipe
from daqmon_models.gates.boundaries import FAULT_REJECTION_RATE, prediction_factor
from daqmon_models.gates.profile import SHARE_OF_RATE, spaced
from daqmon_models.gates.reference import Reference
from daqmon_models.gates.signature import signature
from daqmon_models.judging.naming import FaultExample
from daqmon_models.judging.sensor_model import SensorModel
from daqmon_models.methods import method
from daqmon_models.settings import (
    ADVISED_HEALTHY_RECORDS,
    HEALTHY,
    LEAST_FAULT_RECORDS,
    LEAST_HEALTHY_RECORDS,
    MOST_RECORDS_A_CLASS,
    RESERVED_LABELS,
    Settings,
    TrainingError,
)
from daqmon_models.signal.screening import screen, still_ringing
from daqmon_models.training.sorting import LEAST_TO_SORT, Strays, Survey, strays
from daqmon_models.waveform import Waveform

Dataset = Mapping[str, Mapping[str, Waveform]]  # by label, then by a name to show, unique across labels
Each = Callable[[Callable[[Any], Any], Sequence[Any], str], list[Any]]  # maps work over items, perhaps on many cores

_UNTIMED_LEAD_MS = 10.0  # where the onset of an operation with no command is put
_MOST_CLASSIFIER_RECORDS = 40  # of a fault. Every record still becomes an example.
_MOST_LISTED = 30


@dataclass(frozen=True)
class Source:
    """Where a labelled record came from."""

    origin: str
    note: str = ""
    digest: str = ""
    breaker: str = ""
    pinned: bool = False  # whether its poles were named, rather than left to be the abnormal ones


@dataclass(frozen=True)
class Pole:
    dataset: Dataset
    prefix: str = ""  # of what is said about it
    kept: SensorModel | None = None  # a model that is to learn no more than the other poles' examples


@dataclass
class Remarks:
    left_out: dict[str, str] = field(default_factory=dict)  # why, by record name
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Training:
    model: SensorModel
    left_out: dict[str, str]
    notes: list[str]


def one_by_one(work: Callable[[Any], Any], items: Sequence[Any], _description: str) -> list[Any]:
    return list(map(work, items))


def train(dataset: Dataset, settings: Settings, each: Each = one_by_one) -> Training:
    [model], remarks = train_poles([Pole(dataset)], settings, each)
    return Training(model, remarks.left_out, remarks.notes)


def train_poles(
    poles: Sequence[Pole],
    settings: Settings,
    each: Each = one_by_one,
    sources: Mapping[str, Source] | None = None,
    inherited: Sequence[FaultExample] = (),
) -> tuple[list[SensorModel], Remarks]:
    """A record that is left out on one pole is left out on all, and an example from one pole serves all."""
    method(settings.method)
    remarks = Remarks()
    for pole in poles:
        remarks.left_out = _unusable(pole) | remarks.left_out
    bases = _healthy_bases(poles, settings, each, remarks)
    departures = [_departures(pole, base, each, remarks) for pole, base in zip(poles, bases, strict=True)]
    lessons = _lessons(departures, sources or {})
    examples = (*inherited, *(lesson.example for own in lessons for lesson in own))

    models = []
    for pole, base, own in zip(poles, bases, lessons, strict=True):
        model = pole.kept or _with_faults(pole, base, own, each, remarks)
        models.append(model.model_copy(update={"examples": examples}))
    taught = {example.fault for example in examples}
    for label in sorted({label for pole in poles for label in pole.dataset} - {HEALTHY} - taught):
        remarks.notes.append(f"{label} has no usable record, so the model does not know it")
    return models, remarks


def _unusable(pole: Pole) -> dict[str, str]:
    left_out = {}
    for label, records in sorted(pole.dataset.items()):
        if label in RESERVED_LABELS:
            raise TrainingError(f"{label!r} is a word that verdicts use, so it cannot be a label")
        if len(records) > MOST_RECORDS_A_CLASS:
            raise TrainingError(f"{label} has {len(records)} records; the limit is {MOST_RECORDS_A_CLASS} a label")
        first_with: dict[bytes, str] = {}
        for name, waveform in records.items():
            if flaw := screen(waveform):
                left_out[name] = f"no movement: {flaw.reason}" if flaw.fault else str(flaw.reason)
            elif waveform.timed and still_ringing(waveform):
                left_out[name] = "an earlier movement still rings at the command"
            # A copy would vouch for its original when that is left out, and draw the boundary too tight.
            elif (original := first_with.setdefault(waveform.window.tobytes(), name)) != name:
                left_out[name] = f"a copy of {original}"
    return {name: pole.prefix + why for name, why in left_out.items()}


def _usable(pole: Pole, label: str, remarks: Remarks) -> dict[str, Waveform]:
    return {name: one for name, one in pole.dataset.get(label, {}).items() if name not in remarks.left_out}


@dataclass(frozen=True)
class _Base:
    """A pole's model of health alone."""

    model: SensorModel
    healthy: Sequence[Observation]


def _healthy_bases(poles: Sequence[Pole], settings: Settings, each: Each, remarks: Remarks) -> list[_Base]:
    first_looks = {}
    for index, pole in enumerate(poles):
        if pole.kept is None:
            first_looks[index] = _first_look(pole, settings, each, remarks)
    bases = []
    for index, pole in enumerate(poles):
        if pole.kept:
            bases.append(_Base(pole.kept, []))
            continue
        names, center_hz, survey = first_looks[index]
        healthy = [seen for name, seen in zip(names, survey.members, strict=True) if name not in remarks.left_out]
        _require_enough(len(healthy), pole, remarks)
        if len(healthy) < len(names):
            survey = Survey.of(healthy, settings, settings.false_alarm_rate)
        if (
            len(healthy) < ADVISED_HEALTHY_RECORDS
            and (note := _cost_of_few(len(healthy), settings)) not in remarks.notes
        ):
            remarks.notes.append(note)
        profile = survey.profile.sharing_its_coil() if len(poles) > 1 else survey.profile
        model = SensorModel(
            settings=settings,
            reference=Reference.of(profile, healthy, survey.readings, center_hz),
            classifier=method(settings.method).fit(healthy, {}, settings),
            examples=(),
            records={HEALTHY: len(healthy)},
        )
        bases.append(_Base(model, healthy))
    return bases


def _first_look(pole: Pole, settings: Settings, each: Each, remarks: Remarks) -> tuple[list[str], Floats, Survey]:
    """Survey the healthy records, and leave out the odd ones. Gives their names, the modes' centres and the survey."""
    records = _usable(pole, HEALTHY, remarks)
    mostly_timed = 2 * sum(waveform.timed for waveform in records.values()) > len(records)
    for name, waveform in records.items():
        if not (mostly_timed and waveform.timed):
            records[name] = from_onset(waveform, _UNTIMED_LEAD_MS)
    _require_enough(len(records), pole, remarks)
    center_hz = usual_centers_hz(np.array([waveform.window for waveform in records.values()]))
    observe = partial(Observation.of, center_hz=center_hz, recipe=Recipe())
    survey = Survey.of(each(observe, list(records.values()), "decomposing"), settings, settings.false_alarm_rate)
    names, found = list(records), strays(survey, settings)
    if found.second_group:
        raise TrainingError(pole.prefix + _two_groups(names, found))
    for index, view in found.views.items():
        remarks.left_out[names[index]] = f"{pole.prefix}unlike the rest of {HEALTHY}, in its {view}"
    return names, center_hz, survey


def _two_groups(names: Sequence[str], found: Strays) -> str:
    def listed(some: Sequence[str]) -> str:
        return ", ".join(some[:_MOST_LISTED]) + (f" and {len(some) - _MOST_LISTED} more" if some[_MOST_LISTED:] else "")

    fewer = [names[index] for index in found.views]
    more = [name for index, name in enumerate(names) if index not in found.views]
    views = " and ".join(dict.fromkeys(found.views.values()))
    return (
        f"the healthy records fall into two groups that differ in their {views}, so one of them is not healthy."
        f" One has {len(more)}: {listed(more)}. The other has {len(fewer)}: {listed(fewer)}."
        " Label the faulty group, or leave it out, and try again"
    )


@dataclass(frozen=True)
class _Departure:
    label: str
    signature: Floats
    abnormal: bool


def _departure(model: SensorModel, labelled: tuple[str, Waveform]) -> _Departure:
    comparison = model.reference.profile.compare(model.observe(labelled[1]))
    return _Departure(labelled[0], signature(comparison).round(2), comparison.distance > 1)


def _departures(pole: Pole, base: _Base, each: Each, remarks: Remarks) -> dict[str, _Departure]:
    """Of every record that is labelled with a fault, by name."""
    faulty = {
        name: (label, waveform)
        for label in sorted(pole.dataset.keys() - {HEALTHY})
        for name, waveform in _usable(pole, label, remarks).items()
    }
    found = each(partial(_departure, base.model), list(faulty.values()), "measuring the labelled faults")
    return dict(zip(faulty, found, strict=True))


@dataclass(frozen=True)
class _Lesson:
    name: str
    example: FaultExample


def _lessons(departures: Sequence[Mapping[str, _Departure]], sources: Mapping[str, Source]) -> list[list[_Lesson]]:
    """For each pole. A label goes to the poles that were abnormal, or to all if none was."""
    abnormal = {name for own in departures for name, departure in own.items() if departure.abnormal}
    lessons: list[list[_Lesson]] = []
    for own in departures:
        lessons.append([])
        for name, departure in own.items():
            source = sources.get(name, Source(name))
            if departure.abnormal or source.pinned or name not in abnormal:
                example = FaultExample(
                    fault=departure.label,
                    signature=departure.signature,
                    origin=source.origin,
                    note=source.note,
                    digest=source.digest,
                    breaker=source.breaker,
                    rough=not departure.abnormal,
                )
                lessons[-1].append(_Lesson(name, example))
    return lessons


def _with_faults(pole: Pole, base: _Base, lessons: Sequence[_Lesson], each: Each, remarks: Remarks) -> SensorModel:
    """With a classifier of the faults that this pole has shown often enough."""
    model, settings = base.model, base.model.settings
    by_fault: dict[str, list[_Lesson]] = {}
    for lesson in lessons:
        by_fault.setdefault(lesson.example.fault, []).append(lesson)
    often = {
        fault: [pole.dataset[fault][lesson.name] for lesson in spaced(own, _MOST_CLASSIFIER_RECORDS)]
        for fault, own in by_fault.items()
        if len(own) >= LEAST_FAULT_RECORDS
    }
    classifier = model.classifier
    if often:
        typical = each(partial(_typical, model), list(often.values()), "looking for odd records")
        classifier = classifier.fit(base.healthy, dict(zip(often, typical, strict=True)), settings)
    for fault, own in by_fault.items():
        if fault not in often and not classifier.names_by_example:
            remarks.notes.append(
                f"{pole.prefix}{fault} has {len(own)} of the {LEAST_FAULT_RECORDS} examples that {settings.method}"
                f" needs to name it; until then it is reported as new_fault that resembles {fault}"
            )
        if hidden := sum(lesson.example.rough for lesson in own):
            remarks.notes.append(
                f"{pole.prefix}{hidden} of {len(own)} examples of {fault} lie inside the healthy boundary"
                " and read as normal"
            )
    records = model.records | {fault: len(own) for fault, own in by_fault.items()}
    return model.model_copy(update={"classifier": classifier, "records": records})


def _typical(model: SensorModel, waveforms: Sequence[Waveform]) -> list[Observation]:
    """A boundary that took in an odd record would take in much else. That record still serves as an example."""
    members = list(map(model.observe, waveforms))
    if len(members) < LEAST_TO_SORT:
        return members
    found = strays(Survey.of(members, model.settings, FAULT_REJECTION_RATE), model.settings)
    return [seen for index, seen in enumerate(members) if index not in found.views]


def _require_enough(count: int, pole: Pole, remarks: Remarks) -> None:
    if count < LEAST_HEALTHY_RECORDS:
        examples = "".join(f"; left out {name}: {why}" for name, why in list(remarks.left_out.items())[:3])
        raise TrainingError(
            f"{pole.prefix}too few healthy records: {count} usable, at least {LEAST_HEALTHY_RECORDS} needed"
            f" and {ADVISED_HEALTHY_RECORDS} advised{examples}"
        )


def _cost_of_few(count: int, settings: Settings) -> str:
    rate = settings.false_alarm_rate * SHARE_OF_RATE
    wider = prediction_factor(count, rate) / prediction_factor(ADVISED_HEALTHY_RECORDS, rate) - 1
    return (
        f"with {count} healthy records instead of {ADVISED_HEALTHY_RECORDS}, the boundaries allow {wider:.0%} more"
        " scatter to keep the false-alarm rate, so small faults are missed more often"
    )
