"""Early warning of steady drift toward a boundary."""

from collections.abc import Sequence

import numpy as np
from scipy.stats import kendalltau

from daqmon_models.arrays import Floats
from daqmon_models.features.views import View
from daqmon_models.judging.evidence import signed
from daqmon_models.judging.sensor_model import SensorModel
from daqmon_models.measures import DELAY, DURATION, LEVEL, Measure, Measures

_RECENT = 10


def drifts(history: Sequence[Measures], model: SensorModel) -> list[str]:
    """What has crept most of the way to its boundary, given the normal operations, oldest first.

    A season's turn is as steady as wear, so steadiness alone says nothing: the recent mean must also
    have left the part of the tolerance that is meant for seasons.
    """
    if len(history) < _RECENT + 5:
        return []
    limits = model.reference.limits()
    found = []
    for measure, warn_at in _warning_levels(model).items():
        values = np.array([getattr(measures, measure.key) for measures in history])
        recent, limit = float(values[-_RECENT:].mean()), getattr(limits, measure.key)
        if abs(recent) > min(warn_at, 0.8 * limit) and _rising(values * np.sign(recent)):
            name, unit = measure.name, measure.unit
            found.append(f"{name} has drifted to {signed(recent)} {unit}; the boundary is at ±{limit:.1f} {unit}")
    distances = np.array([measures.distance for measures in history])
    at_first, recent = float(np.median(distances[:-_RECENT][:20])), float(distances[-_RECENT:].mean())
    if not found and recent > max((at_first + 1) / 2, 0.8) and _rising(distances):
        found.append(f"distance has drifted from {at_first:.2f} to {recent:.2f}; the boundary is at 1")
    return found


def _warning_levels(model: SensorModel) -> dict[Measure, float]:
    def level(view: View, tolerance: float) -> float:
        # 1.2 standard deviations of one record are three of a ten-record mean against a twenty-record baseline.
        return 0.6 * tolerance + 1.2 * float(model.reference.profile.scalars[view].spread[0])

    settings = model.settings
    return {
        DELAY: level(View.DELAY, settings.delay_tolerance_ms),
        DURATION: level(View.STROKE, settings.stroke_tolerance_percent) / 100 * model.reference.stroke_ms,
        LEVEL: level(View.LEVEL, settings.level_tolerance_db),
    }


def _rising(values: Floats) -> bool:
    """By Kendall's test, lately or over the whole history."""
    return any(
        kendalltau(range(len(part)), part, alternative="greater").pvalue < 0.01 for part in (values[-30:], values)
    )
