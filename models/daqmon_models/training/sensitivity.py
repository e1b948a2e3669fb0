"""The smallest changes that a model detects, found by putting them into its own healthy records."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from daqmon_models.arrays import RATE_HZ, Floats
from daqmon_models.gates.profile import spaced
from daqmon_models.judging.sensor_model import SensorModel
from daqmon_models.waveform import Waveform

_MOST_CHANGE = 25.6  # ms or dB
_FIRST_CHANGE, _GROWTH = 1.0, 1.3
_RESOLUTION = 0.15
_TRIED_RECORDS = 20
_MOST_MISSED = 0.05


@dataclass(frozen=True)
class Sensitivity:
    """Scatter is a standard deviation. A change is detected when it makes 95% of the records faulty."""

    impacts_ms: list[float]
    delay_scatter_ms: float | None  # None where the delay is unknown
    duration_scatter_ms: float
    level_scatter_db: float
    detects_delay_ms: float | None  # None if no delay up to 25 ms is
    detects_level_db: float | None


def sensitivity(model: SensorModel, healthy: Sequence[Waveform]) -> Sensitivity:
    scatter, tried = model.reference.scatter(), spaced(healthy, _TRIED_RECORDS)
    return Sensitivity(
        impacts_ms=model.reference.impact_ms.round(1).tolist(),
        delay_scatter_ms=scatter.delay_ms,
        duration_scatter_ms=scatter.duration_ms or 0.0,
        level_scatter_db=scatter.level_db or 0.0,
        detects_delay_ms=_least_detected(model, tried, _delayed) if model.reference.timed else None,
        detects_level_db=_least_detected(model, tried, _weakened),
    )


def _delayed(samples: Floats, delay_ms: float) -> Floats:
    return np.pad(samples, (round(delay_ms * RATE_HZ / 1e3), 0), mode="median", stat_length=64)


def _weakened(samples: Floats, loss_db: float) -> Floats:
    return np.asarray(samples * 10 ** (-loss_db / 20))


def _least_detected(
    model: SensorModel, healthy: Sequence[Waveform], change: Callable[[Floats, float], Floats]
) -> float | None:
    """By bisection."""

    caught_at = [np.inf] * len(healthy)  # the least size so far, for each record

    def caught(size: float) -> bool:
        missed = 0
        # The hardest records first, since two misses settle it. One that was caught at a smaller size needs no trial.
        for index in sorted(range(len(healthy)), key=lambda index: -caught_at[index]):
            if caught_at[index] <= size:
                break
            if model.is_healthy(replace(healthy[index], samples_g=change(healthy[index].window, size))):
                missed += 1
            else:
                caught_at[index] = size
            if missed > _MOST_MISSED * len(healthy):
                return False
        return True

    # Upward, since a size that is missed is settled in a few trials, and one that is caught takes them all.
    low, high = 0.0, _FIRST_CHANGE
    while not caught(high):
        if high >= _MOST_CHANGE:
            return None
        low, high = high, min(_GROWTH * high, _MOST_CHANGE)
    while high - low > _RESOLUTION:
        middle = (low + high) / 2
        low, high = (low, middle) if caught(middle) else (middle, high)
    return round(high, 1)
