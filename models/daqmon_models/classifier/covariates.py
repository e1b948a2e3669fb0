"""The circumstances of an operation as covariates: temperature, rest, control supply, season and age."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from daqmon_models.arrays import Floats
from daqmon_models.features.aligner import Template
from daqmon_models.features.record import CleanedRecord
from daqmon_models.waveform import Conditions

# The places in a vector of covariates. Those from IN_SERVICE on are zero for a baseline's own records.
TEMPERATURE = slice(0, 3)  # a line, a parabola and a lubricant's viscosity
VISCOSITY, REST, SUPPLY = 2, 3, 4
IN_SERVICE = 5
# With no thermometer, these stand in for the temperature:
CLIMATE = 6  # the year's mean weather, against that of the baseline's day
SISTERS_CLIMATE = 7  # the same for records that a sister has lent
SEASON = slice(8, 10)  # the cosine and the sine of the day of the year
AGE = slice(10, 12)  # years in service, and their square. Both are zero for a record that is judged
COVARIATES = 12

YEAR_S = 365.25 * 86_400

_LOW_SUPPLY = 0.9  # of the usual
_UNIT_C = 20.0
_CURVATURE = 0.25
_VISCOSITY_C = 25.0  # oil and grease thicken e-fold over about this many degrees
_HALF_REST_H = 48.0
_COPPER_ZERO_C = -234.5  # copper's resistance is proportional to the distance from here
_SUPPLY_RANGE = (0.6, 1.2)  # beyond which no timing is excused
_USUAL_ARMATURE_MS = 7.0
# Errors of measurement. Training records that differ by no more than these teach nothing.
_TEMPERATURE_ERROR_C, _REST_ERROR, _SUPPLY_ERROR = 3.0, 0.05, 0.03


@dataclass(frozen=True)
class Covariates:
    """One operation's covariates. A value is zero in the usual conditions, and where its condition is unknown."""

    values: Floats
    unknown: Floats  # the likely size of each that is unknown, and zero for the others
    supply: float | None  # as a share of the usual

    @property
    def is_low(self) -> bool:
        return self.supply is not None and self.supply < _LOW_SUPPLY

    def with_unsure_supply(self) -> "Covariates":
        """The same, with the supply's effect allowed for as an uncertainty, and not subtracted."""
        is_supply = np.arange(COVARIATES) == SUPPLY
        return replace(self, unknown=np.where(is_supply, np.abs(self.values), self.unknown))


@dataclass(frozen=True)
class NominalConditions:
    """The conditions of the training records. Each is None if most of them lacked it."""

    temperature_c: float | None
    rest: float | None
    command_v: float | None
    coil_a: float | None  # the steady current, at `temperature_c`
    coil_rise_ms: float | None
    armature_ms: float  # the coil's share of the start, which a low supply lengthens
    range_c: tuple[float, float]

    @classmethod
    def fit(cls, records: Sequence[CleanedRecord], template: Template, range_c: tuple[float, float]) -> Self:
        """The median conditions of the training records."""

        def median(values: Sequence[float | None]) -> float | None:
            known = [value for value in values if value is not None]
            return float(np.median(known)) if 2 * len(known) > len(values) else None

        temperature_c = median([record.conditions.temperature_c for record in records])
        currents_a = [
            record.coil.steady_a * (_resistance_ratio(record.conditions.temperature_c, temperature_c) or 1)
            if record.coil
            else None
            for record in records
        ]
        dip_ms = median([record.coil.armature_ms if record.coil else None for record in records])
        return cls(
            temperature_c=temperature_c,
            rest=median([_rest_share(record.conditions) for record in records]),
            command_v=median([record.conditions.command_v for record in records]),
            coil_a=median(currents_a),
            coil_rise_ms=median([record.coil_rise_ms for record in records]),
            armature_ms=_armature_ms(dip_ms, template),
            range_c=range_c,
        )

    def supply(self, record: CleanedRecord) -> float | None:
        """The control voltage as a share of the usual: from the coil's current, or else a linear isolator's level."""
        if record.coil and self.coil_a:
            resistance = _resistance_ratio(record.conditions.temperature_c, self.temperature_c)
            if resistance is None and record.coil_rise_ms and self.coil_rise_ms:
                most = _resistance_ratio(self.range_c[1], self.range_c[0]) or 1
                resistance = float(np.clip(self.coil_rise_ms / record.coil_rise_ms, 1 / most, most))
            return record.coil.steady_a * (resistance or 1) / self.coil_a
        if record.conditions.command_v and self.command_v:
            return abs(record.conditions.command_v / self.command_v)
        return None

    def covariates(self, conditions: Conditions, supply: float | None, time_s: float | None) -> Covariates:
        """The covariates of an operation in service. `time_s` counts from 1970, and is None if its date is unknown."""
        return self._covariates(conditions.temperature_c, _rest_share(conditions), supply, time_s)

    def at(self, temperature_c: float | None, time_s: float | None = None) -> Covariates:
        """The covariates at this temperature and date, with the usual rest and supply."""
        return self._covariates(temperature_c, self.rest, None, time_s)

    def in_any_weather(self, values: Floats) -> Covariates:
        """These covariates of a training record, with its temperature and rest taken as unknown."""
        anywhen = self._covariates(None, None, None, None)
        anywhen.values[SUPPLY] = values[SUPPLY]
        return anywhen

    def design(self, records: Sequence[CleanedRecord]) -> Floats:
        """The training records' covariates, (records, `COVARIATES`).

        Each condition is first drawn toward its mean by its error of measurement (regression calibration). Otherwise
        one afternoon's noisy thermometer would seem to prove that temperature has no effect.
        """
        columns = zip(
            _calibrated([record.conditions.temperature_c for record in records], _TEMPERATURE_ERROR_C),
            _calibrated([_rest_share(record.conditions) for record in records], _REST_ERROR),
            _calibrated([self.supply(record) for record in records], _SUPPLY_ERROR),
            strict=True,
        )
        design = np.array([self._covariates(*conditions, time_s=None).values for conditions in columns])
        design[:, IN_SERVICE:] = 0
        return design

    def _covariates(
        self, temperature_c: float | None, rest: float | None, supply: float | None, time_s: float | None
    ) -> Covariates:
        values, unknown = np.zeros((2, COVARIATES))
        values[IN_SERVICE] = 1
        if temperature_c is None or self.temperature_c is None:
            low_c, high_c = self.range_c
            unknown[TEMPERATURE] = _temperature_basis(low_c, (low_c + high_c) / 2)
            extreme = np.linalg.norm(unknown[TEMPERATURE])
            values[CLIMATE] = extreme
            if time_s is None:
                unknown[SEASON] = extreme / np.sqrt(2)
            else:
                angle = 2 * np.pi * time_s / YEAR_S
                values[SEASON] = extreme * np.cos(angle), extreme * np.sin(angle)
        else:
            values[TEMPERATURE] = _temperature_basis(temperature_c, self.temperature_c)
        if rest is None or self.rest is None:
            unknown[REST] = 1.0
        else:
            values[REST] = rest - self.rest
        if supply is not None:
            # The armature's time goes as 1/V.
            values[SUPPLY] = self.armature_ms * (1 / np.clip(supply, *_SUPPLY_RANGE) - 1)
        return Covariates(values, unknown, supply)


def _armature_ms(dip_ms: float | None, template: Template) -> float:
    """The time until the current's dip or the first impact, whichever is sooner."""
    first_impact_ms = float(template.impact_ms[0])
    if dip_ms:
        return min(dip_ms, first_impact_ms)
    if template.first_main:
        return first_impact_ms
    # With no dip and no click, the time until the stroke also holds the latch's, which the supply does not change.
    return min(first_impact_ms, _USUAL_ARMATURE_MS)


def _temperature_basis(temperature_c: float, usual_c: float) -> Floats:
    """The three covariates of temperature: a line, a parabola and a lubricant's viscosity."""
    change = (temperature_c - usual_c) / _UNIT_C
    viscosity = np.exp(-np.clip([temperature_c, usual_c], -60, None) / _VISCOSITY_C)
    return np.array([change, _CURVATURE * change**2, (viscosity[0] - viscosity[1]) / 2])


def _rest_share(conditions: Conditions) -> float | None:
    """The covariate for idle time: 0 just after an operation, and 1 after a long rest."""
    idle_h = conditions.idle_h
    return None if idle_h is None else max(idle_h, 0) / (max(idle_h, 0) + _HALF_REST_H)


def _resistance_ratio(temperature_c: float | None, usual_c: float | None) -> float | None:
    """The coil's resistance as a share of the usual."""
    if temperature_c is None or usual_c is None:
        return None
    return (temperature_c - _COPPER_ZERO_C) / (usual_c - _COPPER_ZERO_C)


def _calibrated(values: Sequence[float | None], error: float) -> list[float | None]:
    known = np.array([value for value in values if value is not None] or [0.0])
    reliability = 1 - error**2 / max(float(known.var()), error**2)
    return [None if value is None else known.mean() + reliability * (value - known.mean()) for value in values]
