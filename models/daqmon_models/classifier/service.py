"""Healthy operations in service, a breaker's own or a sister's, as rows for the model of healthy records."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from daqmon_models.arrays import Floats, spaced
from daqmon_models.classifier.covariates import AGE, CLIMATE, SISTERS_CLIMATE, YEAR_S, Covariates, NominalConditions
from daqmon_models.classifier.healthy import ServiceRows
from daqmon_models.waveform import Conditions

DAY_S = 86_400
MOST_BORROWED = 48

_OWN_WEIGHT = 0.5  # each of a breaker's own records replaces so many of a sister's
# A breaker ages by the calendar and by use, so each record counts for two weeks at least. The cap is for a wrong clock.
_AGEING_YEARS = (1 / 24, 1.0)
_SISTERS_ERROR = 1.0  # how far a sister's zero may be off where both have a thermometer, in units of the climate


@dataclass(frozen=True, eq=False)
class ServiceRecord:
    """The features and circumstances of one operation in service."""

    values: Floats  # NaN where a feature was not judged
    noise_sd: Floats  # the standard deviation that its own noise adds to each
    conditions: Conditions
    supply: float | None  # as a share of the usual
    time_s: float  # since 1970
    is_whole: bool  # whether it was judged in full, and so can be learned from
    is_confirmed: bool = False  # a person found it healthy, though it had raised an alarm

    def covariates(self, nominal: NominalConditions) -> Covariates:
        return nominal.covariates(self.conditions, self.supply, self.time_s)


def still_borrowed(borrowed: Sequence[ServiceRecord], own_count: int) -> list[ServiceRecord]:
    """Those of a sister's records that so many of the breaker's own have not yet replaced."""
    return spaced(borrowed, max(MOST_BORROWED - int(_OWN_WEIGHT * own_count), 0))


def service_rows(
    own: Sequence[ServiceRecord], borrowed: Sequence[ServiceRecord], nominal: NominalConditions
) -> ServiceRows:
    """The rows of a breaker's own records, oldest first, and of a sister's."""
    records = [*own, *borrowed]
    design = np.array([record.covariates(nominal).values for record in records])
    own_design, borrowed_design = design[: len(own)], design[len(own) :]

    gaps_years = np.diff([record.time_s for record in own]) / YEAR_S
    age_years = np.cumsum([0, *np.clip(gaps_years, *_AGEING_YEARS)])[: len(own)]
    own_design[:, AGE] = np.column_stack([age_years, age_years**2])

    # A sister was commissioned on another day, so her records have an offset of their own.
    borrowed_design[:, SISTERS_CLIMATE] = np.maximum(borrowed_design[:, CLIMATE], _SISTERS_ERROR)
    borrowed_design[:, CLIMATE] = 0
    return ServiceRows(
        rows=np.array([record.values for record in records]),
        design=design,
        is_confirmed=np.array([record.is_confirmed for record in records]),
        days=len({record.time_s // DAY_S for record in records}),
    )
