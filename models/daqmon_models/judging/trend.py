"""Early warning of steady drift toward a boundary."""

from collections.abc import Sequence

import numpy as np
from scipy.stats import kendalltau

from daqmon_models.arrays import Floats
from daqmon_models.judging.sensor_model import SensorModel
from daqmon_models.judging.words import signed
from daqmon_models.measures import (
    COMPENSATED_DELAY,
    COMPENSATED_DURATION,
    COMPENSATED_LEVEL,
    DAMPING,
    DELAY,
    DURATION,
    LAST_IMPACT,
    LEVEL,
    TILT,
    Measure,
    Measures,
)

_LEAST_HISTORY = 5
_SPANS = (5, 10, 20)  # of the latest operations: a quick drift shows in a few, and a slow one in many
_SIGNIFICANCE = 0.01
_SIGMAS = 2.5
_MOST_OF_LIMIT = 0.8
# The share of its tolerance that a season may use: when a figure moves alone, and when its partner moves with it.
_ALONE, _WITH_THE_SEASON = 0.5, 0.75
_PARTNERS = {DELAY: DURATION, DURATION: DELAY}
_COMPENSATED = {DELAY: COMPENSATED_DELAY, DURATION: COMPENSATED_DURATION, LEVEL: COMPENSATED_LEVEL}
_SEASONS = {DAMPING: 3.0, TILT: 0.1, LAST_IMPACT: 0.3}  # how far these stray on a healthy breaker, in their units
_DAMPING_A_PITCH = 25.0  # percent for each percent: the most by which the cold changes one along with the other
_OF_THE_WAY, _LEAST_DISTANCE = 1 / 3, 0.75  # from the first distances to the boundary
_RECENT, _FIRST = 10, 20  # operations whose distances are compared


def drifts(history: Sequence[Measures], model: SensorModel) -> list[str]:
    """What has crept toward its boundary, given the normal operations, oldest first.

    A season's turn is as steady as wear, so steadiness alone says nothing. The figure must also have gone further than
    a season takes it, which is less far if it has gone alone: cold delays the start and slows the stroke together.
    """
    limits, scatter = model.limits(), model.reference.scatter()
    found = []
    for measure in (DELAY, DURATION, LEVEL, *_SEASONS):
        values, limit, spread = _judged(history, measure), measure.of(limits), measure.of(scatter)
        if not (values.size >= _LEAST_HISTORY and limit and spread):
            continue
        for span in _SPANS:
            latest = _latest(values[-span:])
            # The end of a fitted line is twice as unsure as a mean, and the baseline's own mean adds a little.
            unsure = spread * np.sqrt(4 / min(span, values.size) + 1 / _FIRST)
            warn_at = min(_seasonal(history[-span:], measure, latest, model) + _SIGMAS * unsure, _MOST_OF_LIMIT * limit)
            if abs(latest) > max(warn_at, _misjudged(history, measure) + _SIGMAS * unsure) and _rising(
                values * np.sign(latest)
            ):
                name, unit = measure.name, measure.unit
                found.append(f"{name} has drifted to {signed(latest)} {unit}; the boundary is at ±{limit:.1f} {unit}")
                break
    return found or _distance_drift(np.array([measures.distance for measures in history]))


def _figure(measures: Measures, measure: Measure) -> float | None:
    compensated = _COMPENSATED.get(measure, measure).of(measures)
    return measure.of(measures) if compensated is None else compensated


def _judged(history: Sequence[Measures], measure: Measure) -> Floats:
    return np.array([value for measures in history if (value := _figure(measures, measure)) is not None])


def _latest(values: Floats) -> float:
    """Where a line through them ends, since a mean would lag. Two of the last few must have gone as far."""
    steps = np.arange(values.size) - (values.size - 1) / 2
    end = values.mean() + steps[-1] * (steps @ values) / max(steps @ steps, 1)
    return float(np.clip(end, *np.sort(values[-_LEAST_HISTORY:])[[1, -2]]))


def _tolerance(measure: Measure, model: SensorModel) -> float:
    settings = model.settings
    stroke_ms = settings.stroke_tolerance_percent / 100 * model.reference.stroke_ms
    return {DELAY: settings.delay_tolerance_ms, DURATION: stroke_ms, LEVEL: settings.level_tolerance_db}[measure]


def _seasonal(recent: Sequence[Measures], measure: Measure, latest: float, model: SensorModel) -> float:
    """How far a season that nothing measures could have taken this figure."""
    if measure in _SEASONS:
        return _SEASONS[measure]
    share, partner = _WITH_THE_SEASON, _PARTNERS.get(measure)
    if partner and _tolerance(partner, model) and (theirs := _judged(recent, partner)).size:
        along = _latest(theirs) * np.sign(latest) / _tolerance(partner, model)
        share = float(np.clip(_ALONE + along, _ALONE, _WITH_THE_SEASON))
    return share * _tolerance(measure, model)


def _misjudged(history: Sequence[Measures], measure: Measure) -> float:
    """How far the weather that was measured could have. This breaker may answer it twice as much as was allowed for."""
    recent = history[-_LEAST_HISTORY:]
    if measure is DAMPING:
        return _SEASONS[DAMPING] + _DAMPING_A_PITCH * max(abs(one.pitch_percent or 0) for one in recent)
    return max(abs((measure.of(one) or 0) - (_figure(one, measure) or 0)) for one in recent)


def _distance_drift(distances: Floats) -> list[str]:
    """For wear that no one figure describes."""
    if distances.size < _RECENT + _LEAST_HISTORY:
        return []
    at_first, recent = float(np.median(distances[:-_RECENT][:_FIRST])), float(distances[-_RECENT:].mean())
    if recent > max(at_first + _OF_THE_WAY * (1 - at_first), _LEAST_DISTANCE) and _rising(distances):
        return [f"distance has drifted from {at_first:.2f} to {recent:.2f}; the boundary is at 1"]
    return []


def _rising(values: Floats) -> bool:
    """By Kendall's test, lately or over the whole history."""
    parts = (values[-span:] for span in (10, 30, values.size))
    return any(kendalltau(range(len(part)), part, alternative="greater").pvalue < _SIGNIFICANCE for part in parts)
