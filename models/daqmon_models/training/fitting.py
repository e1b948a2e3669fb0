"""From the labelled records of one kind of operation to a model for each pole."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from daqmon_models.arrays import Floats
from daqmon_models.features.observation import Observation
from daqmon_models.gates.boundaries import FAULT_REJECTION_RATE
from daqmon_models.gates.profile import spaced
from daqmon_models.gates.signature import signature
from daqmon_models.judging.naming import FaultExample
from daqmon_models.judging.sensor_model import SensorModel
from daqmon_models.methods import method
from daqmon_models.settings import (
    HEALTHY,
    LEAST_FAULT_RECORDS,
    Settings,
)
from daqmon_models.training.health import Base, healthy_bases
from daqmon_models.training.poles import Dataset, Each, Pole, Remarks, Source, unusable, usable
from daqmon_models.training.sorting import LEAST_TO_SORT, Survey, strays
from daqmon_models.waveform import Waveform

_MOST_CLASSIFIER_RECORDS = 40  # of a fault. Every record still becomes an example.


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
        remarks.left_out = unusable(pole) | remarks.left_out
    bases = healthy_bases(poles, settings, each, remarks)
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


@dataclass(frozen=True)
class _Departure:
    label: str
    signature: Floats
    abnormal: bool


def _departure(model: SensorModel, labelled: tuple[str, Waveform]) -> _Departure:
    comparison = model.reference.profile.compare(model.observe(labelled[1]))
    return _Departure(labelled[0], signature(comparison).round(2), comparison.distance > 1)


def _departures(pole: Pole, base: Base, each: Each, remarks: Remarks) -> dict[str, _Departure]:
    """Of every record that is labelled with a fault, by name."""
    faulty = {
        name: (label, waveform)
        for label in sorted(pole.dataset.keys() - {HEALTHY})
        for name, waveform in usable(pole, label, remarks).items()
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


def _with_faults(pole: Pole, base: Base, lessons: Sequence[_Lesson], each: Each, remarks: Remarks) -> SensorModel:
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
