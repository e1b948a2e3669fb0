"""A gate on the changes that one part makes: to one impact, or to every impact from some point of the stroke on.

It looks for each such change in level and in time together. That finds a smaller one than a gate on any change can.
"""

from typing import Self

import numpy as np
from scipy.special import fdtri

from daqmon_models.arrays import Floats, Stored, StoredFloats

LEAST_IMPACTS = 4
_MOST_FREEDOM = 100


def candidates(count: int) -> Floats:
    """A row for each change that is looked for, with 1 for the impacts that it touches."""
    return np.vstack([np.eye(count), np.triu(np.ones((count, count)))[2:-1]])


class ImpactGate(Stored):
    """Each row weighs the impacts for one of the `candidates`, and is scaled so that 1 is its boundary."""

    level_weights: StoredFloats
    time_weights: StoredFloats

    @classmethod
    def fit(
        cls, levels_db: Floats, shifts_ms: Floats, stretch_ms: Floats, tolerances: tuple[float, float], rate: float
    ) -> Self:
        """The first two are (records, impacts), and the tolerances are in their units.

        `stretch_ms` is each impact's shift at one standard deviation of a healthy stroke's stretch.
        """
        count, width = levels_db.shape
        changes = candidates(width)
        freedom = min((count - 1) * (width + 1) / 2, _MOST_FREEDOM)
        factor = np.sqrt(2 * fdtri(2, freedom, 1 - rate / len(changes)) * (1 + 1 / count))
        # The overall level and the delay have gates of their own. A stretch is discounted as far as it is likely.
        level = changes - changes.mean(axis=1, keepdims=True)
        stretch_ms = stretch_ms - stretch_ms.mean()
        along = shifts_ms - shifts_ms.mean(axis=1, keepdims=True)
        jitter = np.sum((along - np.outer(along @ stretch_ms, stretch_ms) / (stretch_ms @ stretch_ms)) ** 2)
        time = level - np.outer(level @ stretch_ms, stretch_ms) / (
            stretch_ms @ stretch_ms + jitter / count / (width - 2)
        )
        return cls(
            level_weights=_scaled(level, levels_db, factor, tolerances[0]),
            time_weights=_scaled(time, shifts_ms, factor, tolerances[1]),
        )

    def distances(self, levels_db: Floats, shifts_ms: Floats) -> Floats:
        return np.asarray(np.hypot(self.level_weights @ levels_db, self.time_weights @ shifts_ms))


def _scaled(contrasts: Floats, rows: Floats, factor: float, tolerance: float) -> Floats:
    contrasts = contrasts / np.maximum(np.linalg.norm(contrasts, axis=1, keepdims=True), 1e-9)
    variance = (rows @ contrasts.T).var(axis=0, ddof=1)
    spread = np.sqrt((variance + 2 * variance.mean()) / 3)
    return np.asarray(contrasts / np.maximum(factor * spread, tolerance)[:, None])
