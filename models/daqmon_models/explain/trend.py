"""The outlook for each measure: its rate of change, and when it will reach its limit.

A measure at operation n, as a share of its limit, is taken to be

    y(n) = a + b · max(n − onset, 0)^p + noise

Each onset and exponent p of a small grid is fitted by Bayesian linear regression, and weighted by its marginal
likelihood. b = 0 is no change, p = 0 a step, p = 1 steady wear and p > 1 accelerating wear. The level, the rate and
the range of the crossing are all read from that one posterior.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from daqmon_models.arrays import Floats
from daqmon_models.measures import MAIN_MEASURES, Measure, Measures

LEAST_OPERATIONS = 6  # for a trend
RANGE_PERCENT = 80

_EXPONENT_PRIOR = {0.0: 0.2, 0.5: 0.05, 1.0: 0.25, 1.5: 0.1, 2.0: 0.1, 3.0: 0.1, 5.0: 0.1, 8.0: 0.1}
_ONSETS = 32
_OLDEST_ONSET = 4  # times the length of the series: wear may have begun before it
_MOST_MISFIT = 1.5  # a curve describes a series if it leaves no more than this many times the noise's variance
_TINY = 1e-12
_NO_CHANGE_PRIOR = 0.9
_RISE_PRIOR_SD = 1.0  # of the whole change so far, in limits
_LEAST_NOISE_SD = 0.01  # in limits
_LEAST_WEIGHT = 1e-4
_OUTLIER_SDS = 3.0
_MEDIAN_OF = 3  # operations: the fewest among which a stray one can be told
_FUTURE_LOG_SD = 0.15  # of the operations left, since wear need not keep to its past curve
_DRAWS = np.random.default_rng(0).standard_normal((3, 100))
_DRAWS = np.hstack([_DRAWS, -_DRAWS])  # fixed, so that one history always gives one outlook

_TREND_PROBABILITY = 0.8


@dataclass(frozen=True)
class Outlook:
    """Where one measure is heading. Figures are in the measure's own unit."""

    measure: Measure
    value: float  # now, without the scatter
    limit: float
    rate: float | None  # for each operation, now; None if there is no trend
    # How many more operations until it reaches its limit: the median, and the range that holds it RANGE_PERCENT of the
    # time. 0 if it is there already, and infinite if it may never be.
    operations_left: float
    operations_range: tuple[float, float]


@dataclass(frozen=True)
class _Posterior:
    """Weighted curves through one measure's series, in shares of its limit. Each array has one value a curve."""

    weight: Floats
    age: Floats  # operations since the onset
    exponent: Floats
    rise: Floats  # since the onset
    level: Floats  # at the latest operation
    future_factor: Floats  # on the operations left

    @property
    def mean_level(self) -> float:
        return float(self.weight @ self.level)

    @property
    def rate(self) -> Floats:
        return self.rise * self.exponent / self.age

    def operations_left(self) -> Floats:
        """The number of operations until each curve reaches the limit that it is heading for."""
        gap = np.maximum(1 - self.level * np.sign(self.rise), 0)
        with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
            left = self.age * ((1 + gap / np.abs(self.rise)) ** (1 / self.exponent) - 1)
        return np.where(np.abs(self.level) >= 1, 0.0, left * self.future_factor)


def outlooks(
    history: Sequence[Measures], limits: Measures, scatter: Measures, references: Sequence[Hashable] | None = None
) -> list[Outlook]:
    """The outlook of each measure that has a limit and at least LEAST_OPERATIONS values.

    `history` is one sensor's operations of one kind, oldest first, faulty ones included. `scatter` holds the standard
    deviations of healthy operations. `references` says what each operation was measured against: where that changes,
    the measures get a new zero, and their rate runs on.
    """
    references = references or [None] * len(history)
    found = []
    for measure in sorted(MAIN_MEASURES, key=lambda one: not one.signed):  # the distance says least, so it is last
        limit, usual_sd, *values = np.array([measure.judged(row) for row in (limits, scatter, *history)], np.float64)
        known = np.flatnonzero(np.isfinite(values)).tolist()
        if 0 < limit < np.inf and len(known) >= LEAST_OPERATIONS:
            scatter_sd = float(np.fmax(usual_sd / limit, _LEAST_NOISE_SD))
            zeros = [references[index] for index in known]
            parts = np.split(np.take(values, known) / limit, _changes_of(zeros))
            shares = np.concatenate([_without_outliers(part, scatter_sd) for part in parts])
            posterior = _fit(shares, zeros, scatter_sd, _noise_variance(shares, scatter_sd))
            found.append(_outlook(measure, posterior, float(limit)))
    return found


def _changes_of(references: Sequence[Hashable]) -> list[int]:
    """The positions at which the reference differs from the one before."""
    return [index for index in range(1, len(references)) if references[index] != references[index - 1]]


def _noise_variance(shares: Floats, least_sd: float) -> float:
    """The variance of a series about any smooth trend, from its second differences."""
    bends = np.diff(shares, 2)
    return max(least_sd**2, float(bends @ bends) / max(6 * bends.size, 1))


def _without_outliers(shares: Floats, noise_sd: float) -> Floats:
    """Each value held near the median of three around it, so that one stray operation makes no trend."""
    if shares.size < _MEDIAN_OF:
        return shares
    medians = np.pad(np.median(sliding_window_view(shares, _MEDIAN_OF), axis=1), 1, mode="edge")
    steps = np.diff(shares)
    usual_step = np.median(np.abs(steps))
    margin = _OUTLIER_SDS * max(noise_sd, usual_step)
    return np.clip(shares, medians - margin, medians + margin)


def _fit(values: Floats, references: Sequence[Hashable], scatter_sd: float, noise_variance: float) -> _Posterior:
    """Fit the longest run of latest operations that one curve describes, so that an old excursion hides no new one."""
    count = len(values)
    while True:
        posterior, variance = _regress(values[-count:], references[-count:], scatter_sd)
        if variance <= _MOST_MISFIT * noise_variance or count <= 2 * LEAST_OPERATIONS:
            return posterior
        count = count * 3 // 4


def _grid(values: Floats) -> tuple[Floats, Floats, Floats]:
    """Each curve's age in operations, its exponent and its prior probability. The first is the curve of no change."""
    count = len(values)
    largest_step_age = count - 1 - np.argmax(np.abs(np.diff(values)))
    ages = np.union1d(np.geomspace(1, _OLDEST_ONSET * count, _ONSETS).round(), largest_step_age)
    # A curve that does most of its rising in the last few operations would only fit their scatter, or a step.
    grid = [
        (age, p, prior)
        for age in ages
        for p, prior in _EXPONENT_PRIOR.items()
        if p == 0 or age / max(p, 1) >= LEAST_OPERATIONS
    ]
    age, exponent, prior = np.array([(np.inf, 0.0, 0.0), *grid]).T
    prior *= (1 - _NO_CHANGE_PRIOR) / prior.sum()
    prior[0] = _NO_CHANGE_PRIOR
    return age, exponent, prior


def _regress(values: Floats, references: Sequence[Hashable], scatter_sd: float) -> tuple[_Posterior, float]:
    """The posterior over the grid, and the variance that its best curve leaves."""
    count = len(values)
    age, exponent, prior = _grid(values)
    progress = np.maximum(1 - np.arange(count)[::-1] / age[:, None], 0)
    curves = np.where(progress > 0, progress ** exponent[:, None], 0)  # each is 1 at the latest operation

    # Taking out each reference's own mean gives it its own intercept.
    starts = _changes_of(references)
    latest = np.split(values, starts)[-1]
    y = np.concatenate([part - part.mean() for part in np.split(values, starts)])
    x = np.hstack([part - part.mean(axis=1, keepdims=True) for part in np.split(curves, starts, axis=1)])
    xx, xy = np.sum(x * x, axis=1), x @ y
    least_residual = y @ y - np.max(xy**2 / np.maximum(xx, _TINY))
    variance = max(scatter_sd**2, least_residual / max(count - len(starts) - 3, 1))

    precision = xx / variance + _RISE_PRIOR_SD**-2
    mean_rise = xy / variance / precision
    log_weight = np.log(prior) + (mean_rise**2 * precision - np.log(precision)) / 2
    weight = np.exp(log_weight - np.logaddexp.reduce(log_weight, axis=None))
    rise_sd = np.where(xx > _TINY, precision**-0.5, 0)  # a curve that is flat in these data is no change

    # Each likely curve is spread over draws of its rise, its intercept and its future.
    likely = weight > _LEAST_WEIGHT
    rise = mean_rise[likely, None] + _DRAWS[0] * rise_sd[likely, None]
    level = latest.mean() + rise * x[likely, -1:] + _DRAWS[1] * np.sqrt(variance / len(latest))
    share = weight[likely, None] / weight[likely].sum() / _DRAWS.shape[1]
    columns = (share, age[likely, None], exponent[likely, None], rise, level, np.exp(_FUTURE_LOG_SD * _DRAWS[2]))
    return _Posterior(*(column.ravel() for column in np.broadcast_arrays(*columns))), variance


def _outlook(measure: Measure, posterior: _Posterior, limit: float) -> Outlook:
    weight, rate = posterior.weight, posterior.rate
    direction = np.sign(weight @ rate) if measure.signed else 1
    is_heading_there = rate * direction > 0
    has_trend = weight[is_heading_there].sum() >= _TREND_PROBABILITY
    first = median = last = 0.0 if abs(posterior.mean_level) >= 1 else np.inf
    if has_trend:
        tail = (1 - RANGE_PERCENT / 100) / 2
        left = posterior.operations_left()[is_heading_there]
        first, median, last = np.quantile(
            left, [tail, 0.5, 1 - tail], weights=weight[is_heading_there], method="inverted_cdf"
        )
    return Outlook(
        measure=measure,
        value=limit * posterior.mean_level,
        limit=limit,
        rate=limit * float(weight @ rate) if has_trend else None,
        operations_left=float(median),
        operations_range=(float(first), float(last)),
    )
