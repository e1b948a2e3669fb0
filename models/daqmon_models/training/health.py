"""From each pole's healthy records to its model of health."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from daqmon_models.arrays import Floats
from daqmon_models.features.observation import Observation, from_onset, usual_centers_hz
from daqmon_models.features.recipe import Recipe
from daqmon_models.gates.boundaries import prediction_factor
from daqmon_models.gates.profile import SHARE_OF_RATE
from daqmon_models.gates.reference import Reference
from daqmon_models.judging.sensor_model import SensorModel
from daqmon_models.methods import method
from daqmon_models.settings import (
    ADVISED_HEALTHY_RECORDS,
    HEALTHY,
    LEAST_HEALTHY_RECORDS,
    Settings,
    TrainingError,
)
from daqmon_models.training.poles import Each, Pole, Remarks, usable
from daqmon_models.training.sorting import Strays, Survey, strays

_UNTIMED_LEAD_MS = 10.0  # where the onset of an operation with no command is put
_MOST_LISTED = 30


@dataclass(frozen=True)
class Base:
    """A pole's model of health alone."""

    model: SensorModel
    healthy: Sequence[Observation]


def healthy_bases(poles: Sequence[Pole], settings: Settings, each: Each, remarks: Remarks) -> list[Base]:
    first_looks = {}
    for index, pole in enumerate(poles):
        if pole.kept is None:
            first_looks[index] = _first_look(pole, settings, each, remarks)
    bases = []
    for index, pole in enumerate(poles):
        if pole.kept:
            bases.append(Base(pole.kept, []))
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
        bases.append(Base(model, healthy))
    return bases


def _first_look(pole: Pole, settings: Settings, each: Each, remarks: Remarks) -> tuple[list[str], Floats, Survey]:
    """Survey the healthy records, and leave out the odd ones. Gives their names, the modes' centres and the survey."""
    records = usable(pole, HEALTHY, remarks)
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
