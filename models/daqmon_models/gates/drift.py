"""How a healthy breaker's figures move with the cold, the supply and a long rest.

Each figure follows each cause along a slope. The slopes start from physics, loosely held, and are refined from the
healthy records by Bayesian regression. One afternoon teaches nothing, and a year of service teaches most of it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from daqmon_models.arrays import RECORD_MS, Floats, Stored, StoredFloats
from daqmon_models.features.observation import Observation
from daqmon_models.features.views import Reading, View

COLD, SUPPLY, REST = range(3)  # degrees colder; 1/V less 1; and the share of a long rest's effect

# Each slope's mean and standard deviation, in the view's unit for each degree colder.
_COLD_SLOPES = {
    View.DELAY: (0.025, 0.02),  # grease stiffens
    View.RELEASE: (0.03, 0.02),
    View.STROKE: (0.06, 0.035),
    View.LEVEL: (-0.015, 0.015),
    View.STRENGTH: (-0.015, 0.015),
    View.PITCH: (0.014, 0.005),  # steel stiffens by about 0.03% a degree, and pitch goes as the root of that
    View.DAMPING: (0.0, 0.15),
    View.ARMATURE: (-0.005, 0.01),
    View.COIL_RESISTANCE: (-0.39, 0.15),
}
_SUPPLY_SLOPE = (1.0, 0.2)  # as a share of the armature's time, which goes about as 1/V
_REST_SLOPE_MS = (0.75, 0.3)
MOST_REST_MS = 1.5  # a first trip that is slower than this after a rest is never put down to the rest
_HALF_REST_H = 48.0
_COPPER_A_DEGREE = 0.0039

SEASONAL_PITCH_PERCENT = 1.0  # 70 degrees either way
_PITCH_SIGMAS = 5.0
_MOST_COLD_C = 80.0  # either way, beyond which nothing more is excused
_SEASONS_C = 18.0  # the standard deviation of the weather, where nothing tells it
_THERMOMETER_C = 3.0  # the error of a thermometer in the cabinet, or of the pitch as one
_OTHER_ERRORS = (0.02, 0.05)  # of the supply and the rest, as causes
LOW_SUPPLY = 0.9
_SEASONED_C = 8.0  # the standard deviation of the records' temperatures, at which they have shown the seasons
_SEASONED_CORRELATION = 0.45  # of pitch with timing, without which a wide scatter of pitch is only scatter
_SUPPLY_RANGE = (0.6, 1.3)  # beyond which nothing more is excused
_DEAD_PROBE = 0.2  # of the usual current


@dataclass(frozen=True)
class Causes:
    """Of one operation, from the middle of the healthy ones."""

    values: Floats
    doubts: Floats  # the standard deviation of each
    thermometer: bool
    supply: float | None  # as a share of the usual

    @property
    def low_supply(self) -> bool:
        return self.supply is not None and bool(self.supply + self.doubts[SUPPLY] < LOW_SUPPLY)


class Usual(Stored):
    """The middle of the conditions in which a class was recorded. Each is None if it was not measured."""

    temperature_c: float | None
    steady_a: float | None  # at that temperature
    command_v: float | None
    rest: float
    pitch_percent: float
    pitch_error_c: float  # of the pitch as a thermometer
    seasoned: bool  # whether the records span the seasons

    @property
    def seasonal_pitch_percent(self) -> float:
        """As far as weather and scatter together move the pitch."""
        return float(np.hypot(SEASONAL_PITCH_PERCENT, _PITCH_SIGMAS * self.pitch_error_c * _COLD_SLOPES[View.PITCH][0]))

    def coil_is_live(self, seen: Observation) -> bool:
        return bool(seen.coil and self.steady_a and seen.coil.steady_a > _DEAD_PROBE * self.steady_a)

    def causes(self, seen: Observation, reading: Reading, pitch_slope: float) -> Causes:
        values, doubts = np.zeros(3), np.zeros(3)
        thermometer = False
        pitch_percent = float(reading.values[View.PITCH][0]) - self.pitch_percent
        if self.temperature_c is not None and seen.conditions.temperature_c is not None:
            values[COLD], doubts[COLD] = self.temperature_c - seen.conditions.temperature_c, _THERMOMETER_C
            thermometer = True
        elif abs(pitch_percent) <= self.seasonal_pitch_percent:
            trust = 1 / (1 + (self.pitch_error_c / _SEASONS_C) ** 2)
            values[COLD] = trust * pitch_percent / pitch_slope  # its error is part of every gate's own scatter
        else:
            doubts[COLD] = _SEASONS_C

        values[COLD] = np.clip(values[COLD], -_MOST_COLD_C, _MOST_COLD_C)

        supply = None
        if seen.coil and self.steady_a and self.coil_is_live(seen):
            supply = seen.coil.steady_a / self.steady_a * self.resistance(values[COLD])
            doubts[SUPPLY] = _COPPER_A_DEGREE * (_THERMOMETER_C if thermometer else _SEASONS_C)
        elif self.command_v and seen.conditions.command_v:
            supply = abs(seen.conditions.command_v / self.command_v)
        if supply is not None:
            values[SUPPLY] = 1 / np.clip(supply, *_SUPPLY_RANGE) - 1
        if seen.conditions.idle_h is not None:
            values[REST] = _rest(seen.conditions.idle_h) - self.rest
        return Causes(values, doubts, thermometer, supply)

    def resistance(self, cold_c: float) -> float:
        """The coil's, as a share of the usual."""
        usual = 1 + _COPPER_A_DEGREE * ((20.0 if self.temperature_c is None else self.temperature_c) - 20)
        return 1 - _COPPER_A_DEGREE * cold_c / usual


class Response(Stored):
    """One figure's slope along each cause, and their covariance."""

    slopes: StoredFloats
    covariance: StoredFloats

    @classmethod
    def fit(cls, causes: Floats, values: Floats, prior: Floats, errors: Floats) -> Self:
        """`prior` holds a mean and a standard deviation for each cause, and `errors` that of its measurement."""
        x, y = causes - causes.mean(axis=0), values - values.mean()
        # A cause is itself measured with an error, and variation within that would only teach that it has no effect.
        x *= np.maximum(1 - errors**2 / np.maximum(x.var(axis=0), 1e-12), 0)
        slopes, precision = prior[:, 0], 1 / np.maximum(prior[:, 1], 1e-6) ** 2
        for _ in range(3):
            variance = max(float(np.sum((y - x @ slopes) ** 2)) / max(len(y) - 2, 1), 1e-6)
            covariance = np.linalg.inv(np.diag(precision) + x.T @ x / variance)
            slopes = covariance @ (precision * prior[:, 0] + x.T @ y / variance)
        slopes[REST] = np.clip(slopes[REST], 0, MOST_REST_MS)
        return cls(slopes=slopes, covariance=covariance)

    def expected(self, causes: Causes) -> float:
        return float(self.slopes @ causes.values)

    def doubt(self, causes: Causes) -> float:
        """The standard deviation of what is expected. A rest adds none, so that its allowance stays as stated."""
        x = causes.values[:REST]
        slopes_squared = self.slopes**2 + np.diag(self.covariance)
        return float(np.sqrt(x @ self.covariance[:REST, :REST] @ x + slopes_squared @ causes.doubts**2))


class Drift(Stored):
    usual: Usual
    responses: dict[View, Response]

    @classmethod
    def fit(cls, members: Sequence[Observation], readings: Sequence[Reading]) -> Self:
        usual = _usual(members, readings)
        pairs = zip(members, readings, strict=True)
        causes = [usual.causes(*pair, _COLD_SLOPES[View.PITCH][0]) for pair in pairs]
        armature_ms = _middle([seen.coil.armature_ms for seen in members if seen.coil])
        armature_ms = armature_ms or min(float(readings[0].warp.impact_ms[0]), RECORD_MS / 5)
        errors = np.array([usual.pitch_error_c if usual.temperature_c is None else _THERMOMETER_C, *_OTHER_ERRORS])
        responses = {}
        for view in _COLD_SLOPES:
            known = [
                (one.values, reading.values[view][0])
                for one, reading in zip(causes, readings, strict=True)
                # Pitch that stood in for a thermometer cannot also teach how pitch follows one.
                if view in reading.values and (one.thermometer or view is not View.PITCH)
            ]
            if known:
                x, y = (np.array(column) for column in zip(*known, strict=True))
                responses[view] = Response.fit(x, y, _prior(view, armature_ms), errors)
        return cls(usual=usual, responses=responses)

    def causes(self, seen: Observation, reading: Reading) -> Causes:
        slope = _COLD_SLOPES[View.PITCH][0]
        if View.PITCH in self.responses:
            slope = max(float(self.responses[View.PITCH].slopes[COLD]), slope / 2)
        return self.usual.causes(seen, reading, slope)

    def response(self, view: View, causes: Causes) -> Response | None:
        if view is View.PITCH and not causes.thermometer:
            return None
        return self.responses.get(view)


def _prior(view: View, armature_ms: float) -> Floats:
    prior = np.zeros((3, 2))
    prior[COLD] = _COLD_SLOPES[view]
    if view in (View.DELAY, View.ARMATURE):
        prior[SUPPLY] = np.multiply(_SUPPLY_SLOPE, armature_ms)
    if view in (View.DELAY, View.RELEASE):
        prior[REST] = _REST_SLOPE_MS
    return prior


def _rest(idle_h: float) -> float:
    return max(idle_h, 0) / (max(idle_h, 0) + _HALF_REST_H)


def _usual(members: Sequence[Observation], readings: Sequence[Reading]) -> Usual:
    pitches = np.array([reading.values[View.PITCH][0] for reading in readings])
    pitch_spread_c = float(pitches.std(ddof=1)) / _COLD_SLOPES[View.PITCH][0]
    ends_ms = [reading.warp.record_ms(reading.warp.impact_ms)[-1] for reading in readings]
    seasons_in_pitch = pitch_spread_c >= _SEASONED_C and _correlation(pitches, ends_ms) >= _SEASONED_CORRELATION
    measured_c = [seen.conditions.temperature_c for seen in members if seen.conditions.temperature_c is not None]
    usual = Usual(
        pitch_error_c=_THERMOMETER_C if seasons_in_pitch else max(pitch_spread_c, _THERMOMETER_C),
        seasoned=bool(np.std(measured_c) >= _SEASONED_C if 2 * len(measured_c) > len(members) else seasons_in_pitch),
        temperature_c=_middle([seen.conditions.temperature_c for seen in members]),
        steady_a=None,
        command_v=_middle([seen.conditions.command_v for seen in members]),
        rest=_middle([None if s.conditions.idle_h is None else _rest(s.conditions.idle_h) for s in members]) or 0.0,
        pitch_percent=float(np.median(pitches)),
    )
    currents_a: list[float | None] = []
    for seen, reading in zip(members, readings, strict=True):
        cold_c = usual.causes(seen, reading, _COLD_SLOPES[View.PITCH][0]).values[COLD]
        currents_a.append(seen.coil.steady_a * usual.resistance(cold_c) if seen.coil else None)
    return usual.model_copy(update={"steady_a": _middle(currents_a)})


def _correlation(first: Floats, second: Sequence[float]) -> float:
    """Less one standard error, so that a few records do not agree by chance."""
    covariance = np.cov(first, second)
    return float(covariance[0, 1] / max(np.sqrt(covariance[0, 0] * covariance[1, 1]), 1e-12) - len(first) ** -0.5)


def _middle(values: Sequence[float | None]) -> float | None:
    """The median, if most are known."""
    known = [value for value in values if value is not None]
    return float(np.median(known)) if 2 * len(known) > len(values) else None
