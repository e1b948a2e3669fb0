"""The statistical model of healthy records: one Gaussian, whose mean and covariance follow the conditions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import brentq, nnls
from scipy.special import ndtr

from daqmon_models.arrays import Floats, finite_median
from daqmon_models.classifier.covariates import CAUSES, SUPPLY, VISCOSITY, Covariates
from daqmon_models.classifier.effects import Effect, EffectKind
from daqmon_models.settings import Settings

_PRIOR_RECORDS = 80  # the weight of the structured covariance against the records' own
_OWN_VARIANCE = 0.35  # the rest of a feature's variance is that of its kind
# The most by which a limit widens on the side to which frost moves it: in a known frost, and with no thermometer.
_FROST_TAIL, _POSSIBLE_FROST_TAIL = 0.8, 0.3
_MEASURED_SHARE = 0.8  # of the training records must have a feature for it to be judged


@dataclass(frozen=True)
class Departure:
    """A record's difference from the healthy mean for its conditions, and the test of each effect."""

    residual: Floats  # zero where a feature is not judged
    expected: Floats  # the change from the mean that the conditions account for
    judged: NDArray[np.bool_]
    covariance: Floats  # of the judged features
    weights: Floats  # (effects, judged features): they give each effect's size from the residual
    sizes: Floats  # of each effect, in its unit, if it were the only one
    limits: Floats  # the size at which each reaches the boundary

    @property
    def distances(self) -> Floats:
        return np.asarray(np.abs(self.sizes) / self.limits)

    @property
    def distance(self) -> float:
        """The largest size of any effect, as a share of its limit. It is 1 on the boundary."""
        return float(self.distances.max())

    def sizes_without(self, patterns: Floats) -> Floats:
        """Each effect's size in what remains after a least-squares fit of these (patterns, features)."""
        residual, patterns = self.residual[self.judged], patterns[:, self.judged]
        weighted = _solved(self.covariance, patterns)
        fitted = np.linalg.lstsq(weighted @ patterns.T, weighted @ residual)[0]
        return np.asarray(self.weights @ (residual - fitted @ patterns))


@dataclass(frozen=True)
class HealthyModel:
    """x = mean + slopes · covariates + scatter, with a Gaussian prior on the slopes from the table of effects."""

    effects: list[Effect]
    patterns: Floats  # (effects, features)
    known: NDArray[np.bool_]  # the features that training measured
    mean: Floats
    usual: Floats  # the training records' mean covariates
    most_viscosity: float  # the highest of that covariate among them
    slopes: Floats  # (features, covariates)
    slope_covariance: Floats  # (features, covariates, covariates)
    priors: Floats  # (covariates, features, features): the covariance that one unit of each may cause
    scatter: Floats  # (features, features), of the training records about the regression
    covariance: Floats  # that, regularised, with the tolerances
    tolerances: Floats  # of each effect
    threshold: float  # in standard deviations

    @classmethod
    def fit(cls, rows: Floats, design: Floats, effects: Sequence[Effect], settings: Settings) -> Self:
        """Fit to (records, features), with NaN where one was not measured. The first effect must be the delay."""
        count = len(rows)
        known = np.isfinite(rows).mean(axis=0) >= _MEASURED_SHARE
        rows = np.where(np.isfinite(rows), rows, finite_median(rows))
        patterns = np.array([effect.pattern for effect in effects])

        def covariance_of(sizes: Sequence[float]) -> Floats:
            return np.asarray(patterns.T @ (np.square(sizes)[:, None] * patterns))

        priors = np.array([covariance_of([effect.prior_sd(cause) for effect in effects]) for cause in CAUSES])
        prior_slopes = np.zeros((rows.shape[1], len(CAUSES)))
        prior_slopes[:, SUPPLY] = patterns[0]
        centered = design - design.mean(axis=0)
        changes = rows - rows.mean(axis=0) - centered @ prior_slopes.T
        slopes, slope_covariance, residuals = _regression(changes, centered, np.einsum("cff->fc", priors))

        scatter = residuals.T @ residuals / count
        covariance = (1 + 1 / count) * _shrunk(scatter, count, effects)
        # One day's records lack the scatter between days. Records from many temperatures have it already.
        covariance += covariance_of([one.prior_sd("day") for one in effects]) / (1 + np.sum(centered[:, 0] ** 2))
        return cls(
            effects=list(effects),
            patterns=patterns,
            known=known,
            mean=rows.mean(axis=0),
            usual=design.mean(axis=0),
            most_viscosity=float(design[:, VISCOSITY].max()),
            slopes=prior_slopes + slopes,
            slope_covariance=slope_covariance,
            priors=priors,
            scatter=scatter,
            covariance=covariance,
            tolerances=np.array([effect.tolerance(settings) for effect in effects]),
            threshold=_threshold(effects, settings.false_alarm_rate),
        )

    @property
    def kinds(self) -> list[EffectKind]:
        return [effect.kind for effect in self.effects]

    @property
    def familiar(self) -> Covariates:
        """Conditions that are known, and are those of the training records."""
        return Covariates(self.usual, np.zeros_like(self.usual), None)

    def pattern(self, kind: EffectKind) -> Floats:
        """The pattern of the first effect of this kind."""
        return self.effects[self.kinds.index(kind)].pattern

    def allowance(self, covariates: Covariates) -> Floats:
        """The covariance that these conditions add. It grows with their distance from those of training."""
        away = np.where(covariates.unknown == 0, covariates.values - self.usual, 0)
        prior = np.tensordot(away**2, self.priors, 1)
        # Each feature keeps as much of its prior variance as the regression has left.
        left = np.sqrt(np.einsum("c,fcd,d->f", away, self.slope_covariance, away) / np.maximum(np.diag(prior), 1e-30))
        learned = self.slopes * covariates.unknown
        unknown = np.tensordot(covariates.unknown**2, self.priors, 1) + learned @ learned.T / self.threshold**2
        return np.asarray(prior * np.outer(left, left) + unknown)

    def _frost_widening(self, covariates: Covariates) -> float:
        """The share that is added to a limit where the oil may be thicker than any that training has seen."""
        if covariates.unknown[VISCOSITY]:
            return _POSSIBLE_FROST_TAIL * min(float(covariates.unknown[VISCOSITY]), 1)
        return _FROST_TAIL * float(np.clip(covariates.values[VISCOSITY] - self.most_viscosity, 0, 1))

    def expected(self, covariates: Covariates) -> Floats:
        """The change from the mean that these conditions account for."""
        return np.asarray(self.slopes @ np.where(covariates.unknown == 0, covariates.values - self.usual, 0))

    def _with_supply_as_seen(self, covariates: Covariates, values: Floats, judged: NDArray[np.bool_]) -> Covariates:
        """The covariates with only that share of the supply's effect, from 0 to 1, which the plunger itself shows.

        A drive with its own regulator or capacitor slows less than a plain coil does, or not at all. Its low supply
        must not excuse a slow latch.
        """
        of_supply = np.eye(len(CAUSES))[SUPPLY] * (covariates.values - self.usual)
        of_plunger = judged & (self.pattern(EffectKind.DELAY) != self.pattern(EffectKind.RELEASE))
        witnesses = of_plunger if of_plunger.any() else judged
        predicted = (self.slopes @ of_supply)[witnesses]
        if covariates.unknown[SUPPLY] or not predicted.any():
            return covariates
        unexplained = (values - self.mean - self.expected(covariates))[witnesses]
        weights = predicted / np.diag(self.covariance)[witnesses]
        unseen_share = np.clip(-(weights @ unexplained) / (weights @ predicted), 0, 1)
        return replace(covariates, values=covariates.values - unseen_share * of_supply)

    def departure(self, values: Floats, covariates: Covariates, extra: Floats | float = 0.0) -> Departure:
        """Test a feature vector, whose NaNs are not judged. `extra` is any covariance that is the record's own."""
        judged = self.known & np.isfinite(values)
        covariates = self._with_supply_as_seen(covariates, values, judged)
        expected = self.expected(covariates)
        covariance = (self.covariance + self.allowance(covariates) + extra)[np.ix_(judged, judged)]
        residual = np.where(judged, values - self.mean - expected, 0.0)
        patterns = self.patterns[:, judged]
        # Each effect's variance is raised, if need be, so that a change within its tolerance passes every test.
        variances = 1 / np.maximum(np.vecdot(_solved(covariance, patterns), patterns), 1e-30)
        shortfalls = np.maximum((self.tolerances / self.threshold) ** 2 - variances, 0)
        covariance += patterns.T @ (shortfalls[:, None] * patterns)

        # Each effect's size is estimated from its own features alone, and then given all the others.
        alone = patterns / np.diag(covariance)
        weights = np.array([alone, _solved(covariance, patterns)])
        weights /= np.maximum(np.vecdot(weights, patterns), 1e-30)[..., None]
        sizes = weights @ residual[judged]
        limits = self.threshold * np.sqrt(np.vecdot(weights @ covariance, weights))
        limits *= [effect.prior.tail for effect in self.effects]
        frost = np.sign(sizes) == [effect.prior.frost for effect in self.effects]
        limits *= 1 + frost * self._frost_widening(covariates)
        limits[limits == 0] = np.inf
        worse = (np.abs(sizes) / limits).argmax(axis=0), np.arange(len(patterns))
        return Departure(residual, expected, judged, covariance, weights[worse], sizes[worse], limits[worse])


def _threshold(effects: Sequence[Effect], rate: float) -> float:
    """The number of standard deviations at which all the tests' false-alarm rates add up to `rate` (Bonferroni).

    Each effect is tested twice, and in both directions.
    """
    tails = np.array([effect.prior.tail for effect in effects])
    return float(brentq(lambda sigmas: 4 * ndtr(-sigmas * tails).sum() - rate, 0, 10))


def _solved(covariance: Floats, patterns: Floats) -> Floats:
    return np.asarray(cho_solve(cho_factor(covariance, check_finite=False), patterns.T, check_finite=False).T)


def _shrunk(scatter: Floats, count: int, effects: Sequence[Effect]) -> Floats:
    """The scatter, shrunk toward the closest covariance that has one variance for each kind of effect.

    Twenty records cannot fix the covariance of seventy features, but they do fix a dozen such variances.
    """
    by_kind = [
        np.array([one.pattern for one in effects if one.kind is kind]) for kind in {one.kind: 0 for one in effects}
    ]
    components = np.array([(patterns.T @ patterns).ravel() for patterns in by_kind])
    target = (nnls(components.T, scatter.ravel())[0] @ components).reshape(scatter.shape) + 1e-9 * np.eye(len(scatter))
    # Each feature keeps part of its own variance, since some impacts and bands are steadier than others.
    scale = np.sqrt(1 - _OWN_VARIANCE + _OWN_VARIANCE * np.diag(scatter) / np.diag(target))
    weight = _PRIOR_RECORDS / (_PRIOR_RECORDS + count)
    return np.asarray(weight * target * np.outer(scale, scale) + (1 - weight) * scatter)


def _regression(changes: Floats, design: Floats, prior_variance: Floats) -> tuple[Floats, Floats, Floats]:
    """Bayesian linear regression of each feature: its slopes, their covariance, and the residuals.

    The residuals are raised by their leverage, so that they are as large as a new record's would be.
    """
    count, identity = len(design), np.eye(design.shape[1])
    residuals, prior_sd = changes, np.sqrt(prior_variance)
    scaled = design * prior_sd[:, None, :]  # (features, records, covariates)
    for _ in range(3):
        noise = np.maximum(np.mean(residuals**2, axis=0), 1e-9)[:, None, None]
        covariance = np.linalg.inv(identity + scaled.mT @ scaled / noise)
        solver = covariance @ scaled.mT / noise
        slopes = (solver @ changes.T[..., None])[..., 0] * prior_sd
        leverage = 1 / count + np.vecdot(scaled, solver.mT).T
        residuals = (changes - design @ slopes.T) / np.sqrt(np.maximum(1 - leverage, 1 / count))
    return slopes, covariance * prior_sd[:, :, None] * prior_sd[:, None, :], residuals
