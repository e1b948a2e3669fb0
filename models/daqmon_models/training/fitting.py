"""From one sensor's labelled records to its model."""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from daqmon_models.features.observation import Observation, usual_centers_hz
from daqmon_models.features.recipe import Recipe
from daqmon_models.features.views import View
from daqmon_models.gates.boundaries import prediction_factor
from daqmon_models.gates.profile import odd_ones
from daqmon_models.gates.reference import Reference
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
from daqmon_models.waveform import Waveform

Dataset = Mapping[str, Mapping[str, Waveform]]  # by label, then by a name to show, unique across labels
Each = Callable[[Callable[[Any], Any], Sequence[Any], str], list[Any]]  # maps work over items, perhaps on many cores


@dataclass(frozen=True)
class Training:
    model: SensorModel
    left_out: dict[str, str]  # why, by record name
    notes: list[str]


def one_by_one(work: Callable[[Any], Any], items: Sequence[Any], _description: str) -> list[Any]:
    return list(map(work, items))


def train(dataset: Dataset, settings: Settings, each: Each = one_by_one) -> Training:
    classifier = method(settings.method)
    left_out: dict[str, str] = {}
    usable = {label: _usable(label, dataset[label], left_out) for label in sorted(dataset)}
    _require_enough(len(usable.get(HEALTHY, {})), left_out)

    center_hz = usual_centers_hz(np.array([waveform.window for waveform in usable[HEALTHY].values()]))
    windows = [waveform.window for records in usable.values() for waveform in records.values()]
    observed = iter(each(partial(Observation.of, center_hz=center_hz, recipe=Recipe()), windows, "decomposing"))
    classes: dict[str, list[Observation]] = {label: list(islice(observed, len(usable[label]))) for label in usable}
    oddities = each(partial(odd_ones, settings=settings), list(classes.values()), "looking for odd records")
    for (label, records), odd in zip(usable.items(), oddities, strict=True):
        names = list(records)
        left_out |= {names[index]: f"unlike the rest of {label}, in its {found.worst}" for index, found in odd.items()}
        classes[label] = [seen for index, seen in enumerate(classes[label]) if index not in odd]
    healthy = classes.pop(HEALTHY)
    _require_enough(len(healthy), left_out)

    gated = {label: members for label, members in classes.items() if len(members) >= LEAST_FAULT_RECORDS}
    fits = [partial(Reference.fit, healthy, center_hz, settings), partial(classifier.fit, healthy, gated, settings)]
    reference, fitted = each(operator.call, fits, "fitting")
    compared = {
        label: [reference.profile.compare(seen) for seen in members] for label, members in classes.items() if members
    }
    model = SensorModel(
        settings=settings,
        reference=reference,
        classifier=fitted,
        signatures={
            label: np.mean([reference.signature(one) for one in found], axis=0) for label, found in compared.items()
        },
        records={HEALTHY: len(healthy)} | {label: len(found) for label, found in compared.items()},
    )

    notes = [_cost_of_few(len(healthy), settings)] if len(healthy) < ADVISED_HEALTHY_RECORDS else []
    for label, members in classes.items():
        if not members:
            notes.append(f"{label} has no usable record, so the model does not know it")
            continue
        if label not in gated:
            notes.append(
                f"{label} has {len(members)} of the {LEAST_FAULT_RECORDS} examples that naming it needs;"
                f" until then it is reported as new_fault that resembles {label}"
            )
        decisions = map(model.classifier.decide, members, compared[label])
        if hidden := sum(decision.distance <= 1 for decision in decisions):
            notes.append(
                f"{hidden} of {len(members)} examples of {label} lie inside the healthy boundary and read as normal"
            )
    return Training(model, left_out, notes)


def _usable(label: str, records: Mapping[str, Waveform], left_out: dict[str, str]) -> dict[str, Waveform]:
    if label in RESERVED_LABELS:
        raise TrainingError(f"{label!r} is a word that verdicts use, so it cannot be a label")
    if len(records) > MOST_RECORDS_A_CLASS:
        raise TrainingError(f"{label} has {len(records)} records; the limit is {MOST_RECORDS_A_CLASS} a label")
    first_with: dict[bytes, str] = {}
    for name, waveform in records.items():
        if flaw := screen(waveform):
            left_out[name] = f"no movement: {flaw.reason}" if flaw.fault else str(flaw.reason)
        elif still_ringing(waveform):
            left_out[name] = "an earlier movement still rings at the command"
        # A copy would vouch for its original when that is left out, and draw the boundary too tight.
        elif (original := first_with.setdefault(waveform.window.tobytes(), name)) != name:
            left_out[name] = f"a copy of {original}"
    return {name: waveform for name, waveform in records.items() if name not in left_out}


def _require_enough(count: int, left_out: Mapping[str, str]) -> None:
    if count < LEAST_HEALTHY_RECORDS:
        examples = "".join(f"; left out {name}: {why}" for name, why in list(left_out.items())[:3])
        raise TrainingError(
            f"too few healthy records: {count} usable, at least {LEAST_HEALTHY_RECORDS} needed"
            f" and {ADVISED_HEALTHY_RECORDS} advised{examples}"
        )


def _cost_of_few(count: int, settings: Settings) -> str:
    rate = settings.false_alarm_rate / len(View)
    wider = prediction_factor(count, rate) / prediction_factor(ADVISED_HEALTHY_RECORDS, rate) - 1
    return (
        f"with {count} healthy records instead of {ADVISED_HEALTHY_RECORDS}, the boundaries allow {wider:.0%} more"
        " scatter to keep the false-alarm rate, so small faults are missed more often"
    )
