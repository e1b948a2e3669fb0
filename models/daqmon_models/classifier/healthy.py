"""The statistical model of healthy records: one Gaussian, whose mean and covariance follow the conditions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cholesky, lapack, solve_triangular
from scipy.special import ndtr

from daqmon_models.arrays import Floats, finite_median, nonnegative_least_squares
from daqmon_models.classifier.covariates import (
    AGE,
    CLIMATE,
    COVARIATES,
    IN_SERVICE,
    REST,
    SEASON,
    SISTERS_CLIMATE,
    SUPPLY,
    TEMPERATURE,
    VISCOSITY,
    Covariates,
)
from daqmon_models.classifier.effects import Effect, EffectKind
from daqmon_models.settings import Settings

_PRIOR_RECORDS = 80  # the weight of the structured covariance against the records' own
_OWN_VARIANCE = 0.35  # the rest of a feature's variance is that of its kind
# The most by which a limit widens on the side to which frost moves it: in a known frost, and with no thermometer.
_FROST_TAIL, _POSSIBLE_FROST_TAIL = 0.8, 0.3
_MEASURED_SHARE = 0.8  # of the training records must have a feature for it to be judged

# The columns of the table of effects that say how much a circumstance may cause. Wear is measured in tolerances.
_CAUSES = ("temperature", "rest", "supply", "day", "tolerance")
# With no thermometer, the weather's variance has three parts: the climate, the season, and spells of a few days.
_CLIMATE_SHARE, _SEASON_SHARE, _SPELL_SHARE = 0.3, 0.4, 0.3
_SERVICE_SHARE = 0.5  # of the variance between days is common to all days in service
_SERVICE_SD = 0.25  # the tolerances that service may add to the baseline, once it has been learned
_AGE_SD = (0.3, 0.1)  # the tolerances that a year, and its square, may add
_SPELL_PRIOR_DAYS, _DAY_PRIOR_DAYS = 6, 10  # so many days in service halve what is assumed of spells, and of days
_WEATHER_FACTORS = 2
_FACTOR_SHARE = 0.85  # of a record's part along a factor is weather; the rest is ordinary scatter
_FACTOR_MARGIN = 1.5  # on the factors' variance, for weather that is more extreme than any so far
_CONFIRMED_DISTANCE = 0.7  # at most, of a record that a person has found healthy
_MOST_CONFIRMED_EFFECTS = 4
# Neighbouring operations share this much of a spell's variance, and of the scatter's, so averaging cannot remove it.
_SHARED_SPELL, _SHARED_SCATTER = 0.15, 0.02
# A mean has little scatter to hide a wrong slope, and breakers differ in their slopes more than a Gaussian prior says.
_LASTING_SLOPE_MARGIN = 2.3
_LASTING_TOLERANCE = 0.5  # the share of a tolerance that holds for the mean of several operations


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

    @cached_property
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
class ServiceRows:
    """Healthy operations in service, as rows to add to a baseline's."""

    rows: Floats  # (records, features), with NaN where one was not measured
    design: Floats  # (records, covariates)
    is_confirmed: NDArray[np.bool_]  # by a person, after it had raised an alarm
    days: int  # how many different ones they fell on


@dataclass(frozen=True)
class HealthyModel:
    """x = center + slopes · covariates + weather + scatter, with a prior on the slopes from the table of effects."""

    effects: list[Effect]
    patterns: Floats  # (effects, features)
    known: NDArray[np.bool_]  # the features that training measured
    mean: Floats  # of the baseline's records. Every change is measured from it
    center: Floats  # the mean of those and of the records from service
    usual: Floats  # their mean covariates
    most_viscosity: float  # the highest of that covariate among them
    slopes: Floats  # (features, covariates)
    slope_covariance: Floats  # (features, covariates, covariates)
    causes: Floats  # (causes, features, features): the covariance that one unit of each may add
    scatter: Floats  # (features, features), of the records about the regression, less the weather
    covariance: Floats  # that, regularised
    weather: Floats  # the covariance that the weather has been found to add, beyond the covariates
    confirmed: Floats  # the covariance that keeps the confirmed records inside the boundary
    unlearned: float  # the share of the assumed spells of weather that is still allowed for
    tolerances: Floats  # of each effect
    threshold: float  # in standard deviations

    @classmethod
    def fit(cls, rows: Floats, design: Floats, effects: Sequence[Effect], settings: Settings) -> Self:
        """Fit to a baseline's (records, features), with NaN where one was not measured. The delay comes first."""
        patterns = np.array([effect.pattern for effect in effects])
        tolerances = np.array([effect.tolerance(settings) for effect in effects])
        sizes = np.array([*([effect.prior_sd(cause) for effect in effects] for cause in _CAUSES[:-1]), tolerances])
        causes = patterns.T @ (sizes[..., None] ** 2 * patterns)
        known = np.isfinite(rows).mean(axis=0) >= _MEASURED_SHARE
        rows = _without_gaps(rows)
        slopes, slope_covariance, residuals = _fitted_slopes(rows, design, _prior_variance(causes), patterns[0])
        scatter, covariance = _scatter_and_covariance(residuals, effects)
        return cls(
            effects=list(effects),
            patterns=patterns,
            known=known,
            mean=rows.mean(axis=0),
            center=rows.mean(axis=0),
            usual=design.mean(axis=0),
            most_viscosity=float(design[:, VISCOSITY].max()),
            slopes=slopes,
            slope_covariance=slope_covariance,
            causes=causes,
            scatter=scatter,
            covariance=covariance + _between_days(causes, design),
            weather=np.zeros_like(scatter),
            confirmed=np.zeros_like(scatter),
            unlearned=1.0,
            tolerances=tolerances,
            threshold=_threshold(effects, settings.false_alarm_rate),
        )

    def with_service(self, rows: Floats, design: Floats, service: ServiceRows) -> "HealthyModel":
        """This model of a baseline's rows and design, fitted again together with records from service."""
        between_days = _between_days(self.causes, design) * _DAY_PRIOR_DAYS / (_DAY_PRIOR_DAYS + service.days)
        in_service = slice(len(rows), None)
        rows = _without_gaps(np.vstack([rows, np.where(self.known, service.rows, np.nan)]))
        design = np.vstack([design, service.design])
        # A difference that is there from the first operation in service is one of service, such as breaking current.
        prior_variance = _prior_variance(self.causes)
        prior_variance[:, IN_SERVICE] += _SERVICE_SD**2 * np.diag(self.causes[_CAUSES.index("tolerance")])
        slopes, slope_covariance, residuals = _fitted_slopes(rows, design, prior_variance, self.patterns[0])

        of_weather = _principal_part(residuals[in_service], self.covariance)
        residuals[in_service] -= _FACTOR_SHARE * of_weather
        scatter, covariance = _scatter_and_covariance(residuals, self.effects)

        # Age is allowed for in the fit and never in a test, so it cannot be what explains a confirmed record.
        when_new = service.design.copy()
        when_new[:, AGE] = 0
        unexplained = rows[in_service] - rows.mean(axis=0) - (when_new - design.mean(axis=0)) @ slopes.T
        allowed = [change for one in unexplained[service.is_confirmed] for change in (one, *self._main_effects(one))]
        confirmed = np.reshape(allowed, (-1, len(scatter))) / (_CONFIRMED_DISTANCE * self.threshold)
        return replace(
            self,
            center=rows.mean(axis=0),
            usual=design.mean(axis=0),
            most_viscosity=float(design[:, VISCOSITY].max()),
            slopes=slopes,
            slope_covariance=slope_covariance,
            scatter=scatter,
            covariance=covariance + between_days,
            weather=_FACTOR_MARGIN * of_weather.T @ of_weather / len(of_weather),
            confirmed=confirmed.T @ confirmed,
            unlearned=_SPELL_PRIOR_DAYS / (_SPELL_PRIOR_DAYS + service.days),
        )

    def _main_effects(self, residual: Floats) -> Iterator[Floats]:
        """The few effects that stand out in a residual, each as a change of the features, by matching pursuit.

        A residual has its own scatter, so allowing for it alone would not let the same change pass a second time.
        """
        weights = _solved(self.covariance, self.patterns)
        precisions = np.maximum(np.vecdot(weights, self.patterns), 1e-30)
        for _ in range(_MOST_CONFIRMED_EFFECTS):
            sigmas = np.abs(weights @ residual) / np.sqrt(precisions)
            best = sigmas.argmax()
            if sigmas[best] <= self.threshold:
                return
            change = self.patterns[best] * (weights[best] @ residual) / precisions[best]
            residual = residual - change
            yield change

    @cached_property
    def kinds(self) -> list[EffectKind]:
        return [effect.kind for effect in self.effects]

    @cached_property
    def tails(self) -> Floats:
        """Each effect's `EffectPrior.tail`."""
        return np.array([effect.prior.tail for effect in self.effects])

    @cached_property
    def _frost_signs(self) -> Floats:
        return np.array([effect.prior.frost for effect in self.effects], dtype=np.float64)

    @property
    def familiar(self) -> Covariates:
        """Conditions that are known, and are those of the training records."""
        return Covariates(self.usual, np.zeros_like(self.usual), None)

    def pattern(self, kind: EffectKind) -> Floats:
        """The pattern of the first effect of this kind."""
        return self.effects[self.kinds.index(kind)].pattern

    def patterns_of(self, kind: EffectKind) -> Floats:
        """The patterns of every effect of this kind, (effects, features)."""
        return self.patterns[[one is kind for one in self.kinds]]

    def _away(self, covariates: Covariates) -> Floats:
        """Each covariate's difference from the usual, and zero where it is unknown."""
        return np.where(covariates.unknown == 0, covariates.values - self.usual, 0)

    def expected(self, covariates: Covariates) -> Floats:
        """The change from the mean that these conditions account for."""
        return np.asarray(self.center - self.mean + self.slopes @ self._away(covariates))

    def _assumed(self, variances: Floats) -> Floats:
        """The covariance that the table of effects assumes for these squares of the covariates."""
        flat = variances @ _PRIOR_SHARES @ self.causes.reshape(len(_CAUSES), -1)
        return np.asarray(flat.reshape(self.covariance.shape))

    def _slope_uncertainty(self, away: Floats) -> Floats:
        """D W D, where W is assumed for covariates so far from the usual, and D is what the fit has left of it."""
        prior = self._assumed(away**2)
        left = np.sqrt(self.slope_covariance @ away @ away / np.maximum(np.diag(prior), 1e-30))
        return np.asarray(prior * np.outer(left, left))

    def _covariance_of_mean(self, covariates: Sequence[Covariates], own: Floats | float) -> Floats:
        """The covariance of the mean of records in these conditions, each of which adds `own` to the scatter."""
        count = len(covariates)
        away = np.sum([self._away(one) for one in covariates], axis=0) / count
        unknown = np.sum([one.unknown for one in covariates], axis=0) / count
        scatter = (self.covariance + own) * (_SHARED_SCATTER + (1 - _SHARED_SCATTER) / count)
        slopes = self._slope_uncertainty(away)
        if count > 1:
            slopes *= 1 + _LASTING_SLOPE_MARGIN * self.unlearned

        # The unknown covariates may have any value. For the temperature, that is the spells of weather from day to day,
        # since the climate and the season have covariates of their own. Part is assumed, and part has been learned.
        spell_share = _SHARED_SPELL + (1 - _SHARED_SPELL) / count
        variances = unknown**2
        variances[TEMPERATURE] *= _SPELL_SHARE * spell_share * self.unlearned
        variances[SEASON] *= self.unlearned
        learned = self.slopes * (unknown / self.threshold)  # so that their learned effect just reaches the boundary
        unknowns = self._assumed(variances) + learned @ learned.T + spell_share * self.weather
        return np.asarray(scatter + slopes + unknowns + self.confirmed)

    def _frost_factors(self, sizes: Floats, covariates: Covariates) -> Floats:
        """The factor on each effect's limit, for a size like that of oil thicker than any that has been learned."""
        if covariates.unknown[VISCOSITY]:
            widening = _POSSIBLE_FROST_TAIL * self.unlearned * min(covariates.unknown[VISCOSITY], 1)
        else:
            widening = _FROST_TAIL * np.clip(covariates.values[VISCOSITY] - self.most_viscosity, 0, 1)
        is_like_frost = np.sign(sizes) == self._frost_signs
        return np.asarray(1 + is_like_frost * widening)

    def _with_supply_as_seen(self, covariates: Covariates, values: Floats, judged: NDArray[np.bool_]) -> Covariates:
        """The covariates with only that share of the supply's effect, from 0 to 1, which the plunger itself shows.

        A drive with its own regulator or capacitor slows less than a plain coil does, or not at all. Its low supply
        must not excuse a slow latch.
        """
        of_supply = np.eye(COVARIATES)[SUPPLY] * (covariates.values - self.usual)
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
        return self.mean_departure(values[None], [covariates], extra)

    def mean_departure(self, rows: Floats, covariates: Sequence[Covariates], extra: Floats | float) -> Departure:
        """Test the mean of consecutive records, on the features that the last of them shows."""
        is_measured = self.known & np.isfinite(rows)
        covariates = list(map(self._with_supply_as_seen, covariates, rows, is_measured))
        expected = np.array([self.expected(one) for one in covariates])
        residuals = np.where(is_measured & is_measured[-1], rows - self.mean - expected, 0.0)
        tolerances = self.tolerances if len(rows) == 1 else _LASTING_TOLERANCE * self.tolerances
        judged = is_measured[-1]
        covariance, weights, limits = self._tests(self._covariance_of_mean(covariates, extra), judged, tolerances)

        sizes = _central(weights @ residuals[:, judged].T)
        limits = limits * self._frost_factors(sizes, covariates[-1])
        if len(rows) > 1:  # an effect with heavy tails, such as a rebound's level, also comes and goes for a season
            limits = limits * np.sqrt(self.tails)
        worse = (np.abs(sizes) / limits).argmax(axis=0), np.arange(len(self.effects))
        residual = _central(residuals.T)
        return Departure(
            residual, expected.mean(axis=0), judged, covariance, weights[worse], sizes[worse], limits[worse]
        )

    def distances_of(self, changes: Floats, covariates: Covariates) -> Floats:
        """The distance that each of these (changes, features) would give a record in these conditions."""
        _, weights, limits = self._tests(self._covariance_of_mean([covariates], 0.0), self.known, self.tolerances)
        sizes = np.moveaxis(weights @ changes[:, self.known].T, -1, 0)
        return np.asarray((np.abs(sizes) / (limits * self._frost_factors(sizes, covariates))).max(axis=(1, 2)))

    def _tests(
        self, covariance: Floats, judged: NDArray[np.bool_], tolerances: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """The judged features' covariance with the tolerances, and the weights and limits of each effect's two tests.

        An effect's size is estimated from its own features alone, and then given all the others.
        """
        covariance, patterns = covariance[judged][:, judged], self.patterns[:, judged]
        # Each effect's variance is raised, if need be, so that a change within its tolerance passes every test.
        whitened = patterns @ _whitener(covariance).T
        variances = 1 / np.maximum(np.vecdot(whitened, whitened), 1e-30)
        shortfalls = (tolerances / self.threshold) ** 2 - variances
        raised = patterns[shortfalls > 0]
        covariance += raised.T @ (shortfalls[shortfalls > 0, None] * raised)

        alone, given_others = patterns / covariance.diagonal(), _solved(covariance, patterns)
        weights = np.array([alone, given_others])
        gains = np.maximum(np.vecdot(weights, patterns), 1e-30)
        weights /= gains[..., None]
        # The variance of a size is w' C w. For the second test, C w is the pattern itself, over its gain.
        variances = np.array(
            [np.vecdot(weights[0] @ covariance, weights[0]), np.vecdot(weights[1], patterns) / gains[1]]
        )
        limits = self.threshold * self.tails * np.sqrt(variances)
        limits[limits == 0] = np.inf
        return covariance, weights, limits


def _prior_shares() -> Floats:
    """(covariates, causes): the share of each cause's variance that one unit of each covariate may add."""
    temperature, rest, supply, day, tolerance = np.eye(len(_CAUSES))
    shares = np.zeros((COVARIATES, len(_CAUSES)))
    shares[TEMPERATURE] = temperature
    shares[REST] = rest
    shares[SUPPLY] = supply
    shares[IN_SERVICE] = _SERVICE_SHARE * day
    shares[[CLIMATE, SISTERS_CLIMATE]] = _CLIMATE_SHARE * temperature
    shares[SEASON] = _SEASON_SHARE * temperature
    shares[AGE] = np.outer(np.square(_AGE_SD), tolerance)
    return shares


_PRIOR_SHARES = _prior_shares()


def _central(sizes: Floats) -> Floats:
    """The mean along the last axis. Of three or more values it drops both extremes, so that no stray one decides."""
    if sizes.shape[-1] >= 3:
        sizes = np.sort(sizes)[..., 1:-1]
    return np.asarray(sizes.mean(axis=-1))


def _without_gaps(rows: Floats) -> Floats:
    return np.where(np.isfinite(rows), rows, finite_median(rows))


def _prior_variance(causes: Floats) -> Floats:
    """The variance that is assumed for each slope, (features, covariates)."""
    return np.asarray((_PRIOR_SHARES @ np.einsum("cff->cf", causes)).T)


def _fitted_slopes(
    rows: Floats, design: Floats, prior_variance: Floats, delay: Floats
) -> tuple[Floats, Floats, Floats]:
    """The slopes, their covariance and the residuals. Only the supply's prior has a mean, which is a plain delay."""
    prior_slopes = np.zeros((rows.shape[1], COVARIATES))
    prior_slopes[:, SUPPLY] = delay
    centered = design - design.mean(axis=0)
    changes = rows - rows.mean(axis=0) - centered @ prior_slopes.T
    slopes, slope_covariance, residuals = _regression(changes, centered, prior_variance)
    return prior_slopes + slopes, slope_covariance, residuals


def _between_days(causes: Floats, design: Floats) -> Floats:
    """The scatter between days that a baseline lacks. Records from many temperatures have it already."""
    warmth = design[:, 0] - design[:, 0].mean()
    return np.asarray((1 - _SERVICE_SHARE) * causes[_CAUSES.index("day")] / (1 + warmth @ warmth))


def _scatter_and_covariance(residuals: Floats, effects: Sequence[Effect]) -> tuple[Floats, Floats]:
    """The residuals' scatter, and the covariance that it suggests for a new record."""
    count = len(residuals)
    scatter = residuals.T @ residuals / count
    return scatter, (1 + 1 / count) * _shrunk(scatter, count, effects)


def _principal_part(residuals: Floats, covariance: Floats) -> Floats:
    """The residuals' part along their first principal components, with `covariance` as the measure of length.

    Weather moves many features together, so these components are the breaker's own response to it.
    """
    root = np.linalg.cholesky(covariance)
    whitened = solve_triangular(root, residuals.T, lower=True).T
    components = np.linalg.svd(whitened, full_matrices=False).Vh[:_WEATHER_FACTORS]
    return np.asarray(whitened @ components.T @ components @ root.T)


def _threshold(effects: Sequence[Effect], rate: float) -> float:
    """The number of standard deviations at which all the tests' false-alarm rates add up to `rate` (Bonferroni).

    Each effect is tested twice, and in both directions.
    """
    tails, counts = np.unique([effect.prior.tail for effect in effects], return_counts=True)
    sigmas = np.linspace(10, 0, 1001)
    rates = 4 * ndtr(-np.outer(sigmas, tails)) @ counts
    return float(np.interp(np.log(rate), np.log(rates), sigmas))


def _whitener(covariance: Floats) -> Floats:
    """The inverse of the covariance's Cholesky factor. Multiplying by it is quicker than solving for many vectors."""
    return np.asarray(lapack.dtrtri(cholesky(covariance, lower=True, check_finite=False), lower=True)[0])


def _solved(covariance: Floats, patterns: Floats) -> Floats:
    """Each of the (patterns, features) times the covariance's inverse."""
    whitener = _whitener(covariance)
    return patterns @ whitener.T @ whitener


def _shrunk(scatter: Floats, count: int, effects: Sequence[Effect]) -> Floats:
    """The scatter, shrunk toward the closest covariance that has one variance for each kind of effect.

    Twenty records cannot fix the covariance of seventy features, but they do fix a dozen such variances.
    """
    by_kind = [
        np.array([one.pattern for one in effects if one.kind is kind]) for kind in {one.kind: 0 for one in effects}
    ]
    components = np.array([(patterns.T @ patterns).ravel() for patterns in by_kind])
    gram = components @ components.T + 1e-9 * np.eye(len(components))
    variances = nonnegative_least_squares(gram, components @ scatter.ravel())
    target = (variances @ components).reshape(scatter.shape) + 1e-9 * np.eye(len(scatter))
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
