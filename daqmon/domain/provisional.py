"""The provisional model: the classifier of a baseline's first operations, for use until a model is approved.

Nobody has reviewed those operations, so it has wider limits, and it never calls an operation normal.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from daqmon.domain.alarm import DEPARTURE, MARGINAL
from daqmon.domain.assessment import Allowance, Finding
from daqmon.domain.breaker_model import LEARNED_KINDS, BreakerModel
from daqmon.domain.capture import Capture, Channel, Kind
from daqmon.domain.event import Event
from daqmon.domain.reference import References, ReferenceStroke, Stroke, usual_stroke_of
from daqmon_models.classifier.effects import Effect, EffectKind
from daqmon_models.classifier.reference import WHOLE, Scope
from daqmon_models.explain.evidence import describe
from daqmon_models.explain.main_effects import DETAILS, main_effects
from daqmon_models.monitor import CLEAR_DISTANCE
from daqmon_models.sensor_model import SensorModel
from daqmon_models.settings import HEALTHY, Settings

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
class Departure:
    """How one pole's stroke is unlike the first operations, or unlike its baseline before."""

    phrases: Sequence[str]
    is_marginal: bool = False  # by the same threshold as an approved model's fault
    from_earlier_baseline: bool = False


def departure_findings(departures: Mapping[int, Departure], others: str, sensors: Sequence[Channel]) -> list[Finding]:
    """One finding for the poles that depart alike. `others` names the first operations that they were compared with."""
    alike: dict[tuple[bool, bool], dict[int, str]] = {}
    for sensor, one in departures.items():
        where = f"on {sensors[sensor].name} " if len(sensors) > 1 else ""
        alike.setdefault((one.is_marginal, one.from_earlier_baseline), {})[sensor] = where + ", ".join(one.phrases)
    return [
        Finding(
            key=MARGINAL if is_marginal else DEPARTURE,
            message=f"unlike {'the baseline before' if is_earlier else others}: {'; '.join(words.values())}",
            sensors=tuple(words),
            from_earlier_baseline=is_earlier,
        )
        for (is_marginal, is_earlier), words in alike.items()
    ]


@dataclass(frozen=True)
class _Fit:
    """One sensor's classifier, and the first operations that it leaves out."""

    model: SensorModel
    outvoted: Sequence[FirstOperation]
    rhythm: ReferenceStroke | None  # None if one that it keeps differs grossly from the others

    def departure(self, stroke: Stroke, scope: Scope, allowance: Allowance | None) -> Departure | None:
        """How a stroke departs from these operations, by the classifier or by its rhythm."""
        found = self._by_classifier(stroke, scope)
        if found and not found.is_marginal:
            return found
        if self.rhythm and not scope.is_overlapped and (changes := self.rhythm.gross_changes(stroke)):
            return Departure(changes)
        if found and allowance:  # which may explain so small a change, except in the timing
            return self._by_classifier(stroke, replace(scope, other_levels=True))
        return found

    def _by_classifier(self, stroke: Stroke, scope: Scope) -> Departure | None:
        comparison = self.model.compare(stroke.waveform, scope)
        if comparison is None:
            return None
        distances, effects = comparison.departure.distances, self.model.reference.healthy.effects
        beyond = distances[distances > list(map(_most_distance, effects, comparison.departure.sizes))]
        if not beyond.size and not comparison.may_have_stalled:
            return None
        is_clear = beyond.max(initial=0) > CLEAR_DISTANCE
        return Departure(describe(comparison, main_effects(comparison)), is_marginal=not is_clear)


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

    def departure(self, sensor: int, stroke: Stroke, scope: Scope, allowance: Allowance | None) -> Departure | None:
        """How a stroke departs from the first operations. None if it is within the wider limits."""
        return _fit_majority(self._operations, sensor, self.settings).departure(stroke, scope, allowance)

    def outliers(self, sensors: Sequence[int]) -> list[tuple[Event, dict[int, Departure]]]:
        """The first operations that depart from the majority of them, each with its departures by sensor."""
        found: dict[FirstOperation, dict[int, Departure]] = {}
        for sensor in sensors if self.judges else ():
            fit = _fit_majority(self._operations, sensor, self.settings)
            for operation in fit.outvoted:
                if departure := fit.departure(operation.strokes[sensor], WHOLE, None):
                    found.setdefault(operation, {})[sensor] = departure
        return [(operation.event, found[operation]) for operation in self._operations if operation in found]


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


def _most_distance(effect: Effect, size: float) -> float:
    """The wider limit on one effect, for a change in this direction."""
    if effect.kind in DETAILS:
        return np.inf  # a few records cannot show how much one block or one band scatters
    if effect.kind is EffectKind.TILT or np.sign(size) == effect.prior.frost:
        return _MOST_DISTANCE_AS_BY_WEATHER
    return _MOST_DISTANCE


def usual_strokes(model: BreakerModel | None, provisional: Mapping[Kind, ProvisionalModel], sensors: int) -> References:
    """The model's usual strokes, and those of the first operations where it has none."""

    def usual(kind: Kind, sensor: int) -> ReferenceStroke | None:
        part = model.part(sensor, kind) if model else None
        of_model = usual_stroke_of(part) if part else None
        return of_model or (provisional[kind].references[sensor] if kind in provisional else None)

    return {kind: tuple(usual(kind, sensor) for sensor in range(sensors)) for kind in LEARNED_KINDS}
