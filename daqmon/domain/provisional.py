"""The provisional model: the classifier of a baseline's first operations, for use until a model is approved.

Nobody has reviewed those operations, so it has wider limits, and it never calls an operation normal.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

import numpy as np

from daqmon.domain.allowance import MOST_ALLOWED_DISTANCE, Allowance
from daqmon.domain.capture import Capture, Kind
from daqmon.domain.event import Event
from daqmon.domain.reference import References, ReferenceStroke, Stroke, model_references
from daqmon_models.settings import HEALTHY, Settings
from daqmon_models.waveform import Waveform

if TYPE_CHECKING:
    from daqmon.domain.breaker_model import BreakerModel
    from daqmon_models.classifier.effects import Effect
    from daqmon_models.sensor_model import SensorModel

_LEAST_OPERATIONS = 3  # the fewest of which a majority can outvote one
_LEAST_HELD = 2  # one operation whose command stayed on may have been no stroke at all. Two show that a relay holds it
# Distances, where 1 is the usual boundary. What the weather can cause has a long tail.
_MOST_DISTANCE = 1.3
_MOST_DISTANCE_AS_BY_WEATHER = 2.0
_MOST_KEPT = 16  # fits: of four sensors and two kinds, and of the ones that they replaced
_SURELY_ALIKE = 0.9  # strokes this like the usual one need no second template, which is slow to fit


@dataclass(frozen=True, eq=False)
class FirstOperation:
    """One of a baseline's first operations, with its samples."""

    event: Event
    capture: Capture

    @cached_property
    def strokes(self) -> tuple[Stroke, ...]:
        return tuple(map(Stroke.whole, self.capture.waveforms))


@dataclass(frozen=True)
class _Fit:
    """One sensor's classifier, and the first operations that it leaves out."""

    model: "SensorModel"
    outvoted: Sequence[FirstOperation]
    rhythm: ReferenceStroke | None  # None if one that it keeps differs grossly from the others


class ProvisionalModel:
    """The usual strokes and the classifiers of one kind of operation. Each classifier is fitted when first needed."""

    def __init__(self, operations: Sequence[FirstOperation], sensors: int, settings: Settings) -> None:
        has_relay = sum(one.capture.command_is_held for one in operations) >= _LEAST_HELD
        chosen = [one for one in operations if has_relay or not one.capture.command_is_held]
        # An even number has no majority that one fewer lacks, so one that agrees with the others waits for the next.
        is_even = len(chosen) > _LEAST_OPERATIONS and len(chosen) % 2 == 0
        if is_even and not chosen[-1].event.assessment.is_departure:
            chosen.pop()
        self._operations = tuple(chosen)
        self.event_ids = tuple(one.event.id for one in operations)
        self.settings = settings
        self.command_ends = not has_relay if self._operations else None
        self.references = tuple(
            _usual_stroke(self._operations, sensor) if chosen else None for sensor in range(sensors)
        )

    @property
    def judges(self) -> bool:
        """Whether it has enough operations to judge another by."""
        return len(self._operations) >= _LEAST_OPERATIONS

    def departures(self, sensor: int, waveform: Waveform, kind: Kind, allowance: Allowance | None) -> list[str]:
        """In words, how a stroke departs from the first operations. Empty if it is within the wider limits."""
        if not self.judges:
            return []
        return _departures(self._fit(sensor).model, waveform, kind is Kind.CLOSE_OPEN, allowance)

    def gross_changes(self, sensor: int, stroke: Stroke) -> list[str]:
        """In words, a change of rhythm that the classifier may not see. Empty if the first operations vary as much."""
        rhythm = self._fit(sensor).rhythm if self.judges else None
        return rhythm.gross_changes(stroke) if rhythm else []

    def outliers(self, sensors: Sequence[int]) -> list[tuple[Event, dict[int, list[str]]]]:
        """The first operations that depart from the majority of them, each with its departures by sensor."""
        found: dict[int, tuple[Event, dict[int, list[str]]]] = {}
        for sensor in sensors if self.judges else ():
            fit = self._fit(sensor)
            for operation in fit.outvoted:
                stroke = operation.strokes[sensor]
                if phrases := _departures(fit.model, stroke.waveform) or self.gross_changes(sensor, stroke):
                    _, by_sensor = found.setdefault(operation.event.id, (operation.event, {}))
                    by_sensor[sensor] = phrases
        return [found[event_id] for event_id in sorted(found)]

    def _fit(self, sensor: int) -> _Fit:
        return _fit_majority(self._operations, sensor, self.settings)


@lru_cache(maxsize=_MOST_KEPT)
def _usual_stroke(operations: tuple[FirstOperation, ...], sensor: int) -> ReferenceStroke:
    return ReferenceStroke([one.strokes[sensor] for one in operations])


@lru_cache(maxsize=_MOST_KEPT)
def _fit_majority(operations: tuple[FirstOperation, ...], sensor: int, settings: Settings) -> _Fit:
    """The classifier of the operations that agree, if most do. Otherwise it is of all, and so is wider."""
    from daqmon_models.training.fitting import fit_healthy  # slow to load, and an approved model needs neither
    from daqmon_models.training.outliers import find_outliers

    window_ms = min(one.capture.context.window_ms for one in operations)
    settings = settings.model_copy(update={"window_ms": window_ms})
    shares_coil = len(operations[0].strokes) > 1
    waveforms = [one.capture.waveforms[sensor] for one in operations]
    model = fit_healthy(waveforms, settings, shares_coil=shares_coil)

    records = [model.record(waveform) for waveform in model.waveforms[HEALTHY]]
    strokes = [one.strokes[sensor] for one in operations]
    rhythm, gross = _common_rhythm(strokes, _usual_stroke(operations, sensor))
    outvoted = []
    for index in sorted(gross.union(find_outliers(model.reference, records))):
        event = operations[index].event
        if event.label_of(event.poles[sensor]) != HEALTHY:
            outvoted.append(index)
    if not outvoted or 2 * len(outvoted) >= len(operations):
        return _Fit(model, (), None if gross else rhythm)
    majority = [waveform for index, waveform in enumerate(waveforms) if index not in outvoted]
    model = fit_healthy(majority, settings, shares_coil=shares_coil)
    return _Fit(model, [operations[index] for index in outvoted], rhythm if gross.issubset(outvoted) else None)


def _common_rhythm(strokes: Sequence[Stroke], of_all: ReferenceStroke) -> tuple[ReferenceStroke, set[int]]:
    """The usual stroke, and the positions of the strokes that differ grossly from it."""
    likenesses = [of_all.timing(stroke).likeness for stroke in strokes]
    if min(likenesses) > _SURELY_ALIKE:
        return of_all, set()
    oddest = strokes[int(np.argmin(likenesses))]  # which would match a template that it is part of
    usual = ReferenceStroke([stroke for stroke in strokes if stroke is not oddest])
    return usual, {index for index, stroke in enumerate(strokes) if usual.gross_changes(stroke)}


def _departures(
    model: "SensorModel", waveform: Waveform, after_closing: bool = False, allowance: Allowance | None = None
) -> list[str]:
    """The classifier's evidence, if a record lies beyond the wider limits."""
    from daqmon_models.explain.evidence import describe
    from daqmon_models.explain.findings import findings

    comparison = model.compare(waveform, after_closing, timing_only=allowance is Allowance.RECHARGING)
    if comparison is None:
        return []
    departure = comparison.departure
    effects = model.reference.healthy.effects
    limits = [_most_distance(effect, size) for effect, size in zip(effects, departure.sizes, strict=True)]
    if (departure.distances <= limits).all() or (allowance and departure.distance <= MOST_ALLOWED_DISTANCE):
        return []
    return describe(comparison, findings(comparison))


def _most_distance(effect: "Effect", size: float) -> float:
    """The wider limit on one effect, for a change in this direction."""
    from daqmon_models.classifier.effects import EffectKind
    from daqmon_models.explain.findings import DETAILS

    if effect.kind in DETAILS:
        return np.inf  # a few records cannot show how much one block or one band scatters
    if effect.kind is EffectKind.TILT or np.sign(size) == effect.prior.frost:
        return _MOST_DISTANCE_AS_BY_WEATHER
    return _MOST_DISTANCE


def usual_strokes(
    model: "BreakerModel | None", provisional: Mapping[Kind, ProvisionalModel], sensors: int
) -> References:
    """The model's usual strokes, and those of the first operations where it has none."""
    references = model_references(model, sensors)
    for kind, first in provisional.items():
        references[kind] = tuple(a or b for a, b in zip(references[kind], first.references, strict=True))
    return references
