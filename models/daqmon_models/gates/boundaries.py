"""Boundaries around a few records. Each gives a distance that is 1 on the boundary."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import fdtri, stdtrit

from daqmon_models.arrays import Floats, Stored, StoredFloats, decibels
from daqmon_models.features.views import Shape
from daqmon_models.settings import LEAST_HEALTHY_RECORDS

# How often a true example of a known fault may fall outside its gate, and so be called `new_fault`.
FAULT_REJECTION_RATE = 0.005

_MOST_FOLDS = 20
_MOST_DIRECTIONS = 24
_SHRINKAGE = 0.2
_LEAST_LOG_SPREAD = 0.06
# Real scatter has heavier tails than a Gaussian's, however many records there are: Student's, with this freedom.
_TAIL_FREEDOM = 30


def prediction_factor(count: int, rate: float) -> float:
    """Standard deviations above the mean of `count` normal values that the next one exceeds at `rate`.

    With a handful of fault examples Student's factor would open a gate to nearly anything, so it is
    held at its value for the smallest baseline.
    """
    return float(-stdtrit(max(count, LEAST_HEALTHY_RECORDS) - 1, rate) * np.sqrt(1 + 1 / count))


def held_out_limit(count: int, score: Callable[[NDArray[np.bool_]], Sequence[float] | Floats], rate: float) -> float:
    """A limit that a new record's score exceeds at `rate`. `score(out)` fits without `out`, and scores those.

    The worst of 20 scores would still be exceeded once in 21, so their tail needs a model. It is log-normal:
    close to normal where the scores are alike, and heavy where they scatter widely, as real records' do.
    """
    folds = np.arange(count) % _MOST_FOLDS
    logs = np.log(np.maximum(np.concatenate([score(folds == fold) for fold in np.unique(folds)]), 1e-3))
    return float(np.exp(logs.mean() + prediction_factor(count, rate) * max(logs.std(ddof=1), _LEAST_LOG_SPREAD)))


class ScalarGate(Stored):
    """A prediction ellipsoid for one physical quantity, or one for each impact or mode, widened by a tolerance."""

    mean: StoredFloats
    spread: StoredFloats
    half_width: StoredFloats

    @classmethod
    def fit(cls, rows: Floats, tolerance: float | Floats, rate: float, seasoned: bool = False) -> Self:
        """The tolerance is for seasons not yet seen. Where the rows are `seasoned`, it is only the least width."""
        count, width = rows.shape
        variance = rows.var(axis=0, ddof=1)
        # Impacts scatter much alike, so each borrows half its variance from the others.
        spread = np.sqrt((variance + variance.mean()) / 2)
        freedom = (max(count, LEAST_HEALTHY_RECORDS) - 1) * (width + 1) / 2
        factor = np.sqrt(width * fdtri(width, min(freedom, _TAIL_FREEDOM), 1 - rate) * (1 + 1 / count))
        half_width = np.maximum(tolerance, factor * spread) if seasoned else np.hypot(tolerance, factor * spread)
        return cls(mean=rows.mean(axis=0), spread=spread, half_width=half_width)


class Cloud(Stored):
    """Mean and shrunk covariance of feature vectors that far outnumber the records."""

    mean: StoredFloats
    scale: StoredFloats
    directions: StoredFloats  # in which the records themselves vary, each weighted by how much it is forgiven

    @classmethod
    def fit(cls, rows: Floats, least_spread: float) -> Self:
        mean, variance = rows.mean(axis=0), rows.var(axis=0, ddof=1)
        scale = np.sqrt(0.6 * variance + 0.4 * variance.mean() + least_spread**2)
        z = (rows - mean) / scale / np.sqrt(len(rows) - 1)
        # By way of the records' Gram matrix, which is far smaller than their covariance.
        powers, mixes = (part[..., -_MOST_DIRECTIONS:] for part in np.linalg.eigh(z @ z.T))
        weights = np.sqrt((1 - _SHRINKAGE) / ((1 - _SHRINKAGE) * np.maximum(powers, 0) + _SHRINKAGE))
        return cls(mean=mean, scale=scale, directions=(weights[:, None] * (mixes.T @ z)).round(6))

    def distance(self, vectors: Floats) -> Floats:
        """Mahalanobis distance, by the Woodbury identity."""
        z = (vectors - self.mean) / self.scale
        return np.asarray(np.sqrt(np.maximum((z**2).sum(-1) - ((z @ self.directions.T) ** 2).sum(-1), 0) / z.shape[-1]))


class ShapeGate(Stored):
    """A boundary for curves in dB.

    Each window is judged alone, at the pitch that suits it best, so a change in one is not diluted by the others.
    """

    usual_db: StoredFloats  # (windows, values)
    floor: StoredFloats  # the noise of the records that it was fitted to, below which it knows nothing
    centered: bool  # whether a curve's mean in dB is ignored
    clouds: list[Cloud]  # of the changes from the usual
    limit: float

    @classmethod
    def fit(cls, shapes: Sequence[Shape], style: "ShapeStyle", margin: float, rate: float) -> Self:
        curves_db, noises = np.array([shape.curves_db[0] for shape in shapes]), np.array([s.noise for s in shapes])
        # A noisy record says little of the usual curve where that lies under its noise.
        weights = 1 / (1 + margin * noises / 10 ** (np.median(curves_db, axis=0) / 10)) ** 2
        usual_db = np.average(curves_db, axis=0, weights=weights + 1e-12)
        floor = margin * np.median(noises, axis=0)
        changes = np.array([_change_db(shape, usual_db, floor, margin, style.centered) for shape in shapes])

        def clouds(members: Floats) -> list[Cloud]:
            return [Cloud.fit(window, style.least_spread_db) for window in members[:, 0].swapaxes(0, 1)]

        def held_out(out: NDArray[np.bool_]) -> Floats:
            return np.asarray(_by_window(clouds(changes[~out]), changes[out]).max(axis=0))

        fitted = clouds(changes)
        scale_db = np.sqrt(np.mean([cloud.scale**2 for cloud in fitted]))
        limit = float(np.hypot(held_out_limit(len(shapes), held_out, rate), style.tolerance_db / scale_db))
        return cls(usual_db=usual_db, floor=floor, centered=style.centered, clouds=fitted, limit=limit)

    def change_db(self, shape: Shape, margin: float) -> Floats:
        return _change_db(shape, self.usual_db, self.floor, margin, self.centered)

    def distances(self, change_db: Floats) -> Floats:
        return _by_window(self.clouds, change_db) / self.limit


@dataclass(frozen=True)
class ShapeStyle:
    least_spread_db: float
    tolerance_db: float  # an rms change that is allowed beyond what the records themselves show
    centered: bool


def _change_db(shape: Shape, usual_db: Floats, least_floor: Floats, margin: float, centered: bool) -> Floats:
    """Both curves are raised by the same floor, above the noise of either, so only what stands clear of it counts."""
    floor = np.maximum(margin * shape.noise, least_floor)
    change_db = decibels((10 ** (shape.curves_db / 10) + floor) / (10 ** (usual_db / 10) + floor))
    return change_db - change_db.mean(axis=-1, keepdims=True) if centered else change_db


def _by_window(clouds: list[Cloud], shapes: Floats) -> Floats:
    return np.array([cloud.distance(shapes[..., index, :]).min(axis=-1) for index, cloud in enumerate(clouds)])
