"""Boundaries around a few records. Each gives a distance that is 1 on the boundary."""

from collections.abc import Callable, Sequence
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import fdtri, stdtrit

from daqmon_models.arrays import Floats, Stored, StoredFloats
from daqmon_models.settings import LEAST_HEALTHY_RECORDS

# How often a true example of a known fault may fall outside its gate, and so be called `new_fault`.
FAULT_REJECTION_RATE = 0.005

_MOST_FOLDS = 20
_MOST_DIRECTIONS = 24
_SHRINKAGE = 0.2


def prediction_factor(count: int, rate: float) -> float:
    """Standard deviations above the mean of `count` normal values that the next one exceeds at `rate`.

    With a handful of fault examples Student's factor would open a gate to nearly anything, so it is
    held at its value for the smallest baseline.
    """
    return float(-stdtrit(max(count, LEAST_HEALTHY_RECORDS) - 1, rate) * np.sqrt(1 + 1 / count))


def held_out_limit(count: int, score: Callable[[NDArray[np.bool_]], Sequence[float] | Floats], rate: float) -> float:
    """A limit that a new record's score exceeds at `rate`. `score(out)` fits without `out`, and scores those.

    The worst of 20 scores would still be exceeded once in 21, so their tail needs a model. A squared
    distance is close to a scaled chi-square, whose cube root is close to normal (Wilson and Hilferty).
    """
    folds = np.arange(count) % _MOST_FOLDS
    roots = np.maximum(np.concatenate([score(folds == fold) for fold in np.unique(folds)]), 1e-3) ** (2 / 3)
    spread = max(roots.std(ddof=1), 0.04 * roots.mean())
    return float((roots.mean() + prediction_factor(count, rate) * spread) ** 1.5)


class ScalarGate(Stored):
    """A prediction ellipsoid for one physical quantity, or one for each impact, widened by a tolerance."""

    mean: StoredFloats
    spread: StoredFloats
    half_width: StoredFloats

    @classmethod
    def fit(cls, rows: Floats, tolerance: float, rate: float) -> Self:
        count, width = rows.shape
        variance = rows.var(axis=0, ddof=1)
        # Impacts scatter much alike, so each borrows half its variance from the others.
        spread = np.sqrt((variance + variance.mean()) / 2)
        freedom = (max(count, LEAST_HEALTHY_RECORDS) - 1) * (width + 1) / 2
        factor = np.sqrt(width * fdtri(width, freedom, 1 - rate) * (1 + 1 / count))
        return cls(mean=rows.mean(axis=0), spread=spread, half_width=np.hypot(tolerance, factor * spread))

    def distances(self, values: Floats) -> Floats:
        return np.atleast_1d(np.linalg.norm((values - self.mean) / self.half_width))


class Cloud(Stored):
    """Mean and shrunk covariance of feature vectors that far outnumber the records."""

    mean: StoredFloats
    scale: StoredFloats
    directions: StoredFloats  # in which the records themselves vary, each weighted by how much it is forgiven

    @classmethod
    def fit(cls, rows: Floats, least_spread: float) -> Self:
        mean, variance = rows.mean(axis=0), rows.var(axis=0, ddof=1)
        scale = np.sqrt(0.6 * variance + 0.4 * variance.mean() + least_spread**2)
        _, strengths, directions = np.linalg.svd((rows - mean) / scale / np.sqrt(len(rows) - 1), full_matrices=False)
        seen = (1 - _SHRINKAGE) * strengths**2
        weighted = directions * np.sqrt(seen / (seen + _SHRINKAGE))[:, None]
        return cls(mean=mean, scale=scale, directions=weighted[:_MOST_DIRECTIONS].round(6))

    def distance(self, vectors: Floats) -> Floats:
        """Mahalanobis distance, by the Woodbury identity."""
        z = (vectors - self.mean) / self.scale
        return np.asarray(np.sqrt(np.maximum((z**2).sum(-1) - ((z @ self.directions.T) ** 2).sum(-1), 0) / z.shape[-1]))


class ShapeGate(Stored):
    """A boundary for curves in dB, shaped (variants, windows, values).

    Variants are readings of one record that the tolerances allow, the nominal one first. Each window
    is judged alone, by the variant that suits it best, so a change in one is not diluted by the others.
    """

    clouds: list[Cloud]
    limit: float

    @classmethod
    def fit(cls, shapes: Floats, least_spread_db: float, tolerance_db: float, rate: float) -> Self:
        """`tolerance_db` is an rms change of shape that is allowed beyond what the records themselves show."""

        def clouds(members: Floats) -> list[Cloud]:
            return [Cloud.fit(window, least_spread_db) for window in members[:, 0].swapaxes(0, 1)]

        limit = held_out_limit(len(shapes), lambda out: _by_window(clouds(shapes[~out]), shapes[out]).max(axis=0), rate)
        fitted = clouds(shapes)
        scale_db = np.sqrt(np.mean([cloud.scale**2 for cloud in fitted]))
        return cls(clouds=fitted, limit=float(np.hypot(limit, tolerance_db / scale_db)))

    @property
    def mean(self) -> Floats:
        return np.array([cloud.mean for cloud in self.clouds])

    def distances(self, values: Floats) -> Floats:
        return _by_window(self.clouds, values) / self.limit


def _by_window(clouds: list[Cloud], shapes: Floats) -> Floats:
    return np.array([cloud.distance(shapes[..., index, :]).min(axis=-1) for index, cloud in enumerate(clouds)])
