"""What a sister breaker lends: how its healthy operations answer to weather and rest."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag

from daqmon_models.arrays import Floats, spaced
from daqmon_models.classifier.reference import Reference
from daqmon_models.classifier.service import MOST_BORROWED, ServiceRecord
from daqmon_models.features.extraction import Extractor, Feature
from daqmon_models.features.levels import GROUPS


def with_borrowed(reference: Reference, sisters: Sequence[Reference]) -> Reference:
    """The reference with the operations that its sisters have learned in service, as if they had been its own."""
    borrowed = [record for sister in sisters for record in _carried_over(sister, reference)]
    return replace(reference, borrowed=tuple(spaced(borrowed, MOST_BORROWED)))


def _carried_over(sister: Reference, own: Reference) -> list[ServiceRecord]:
    """A sister's records from service: each one's change from her baseline, added to this sensor's baseline."""
    zero = sister.healthy.mean
    if sister.nominal.temperature_c is not None and own.nominal.temperature_c is not None:
        zero = zero + sister.healthy.expected(sister.nominal.at(own.nominal.temperature_c))
    matrix = _interpolation(sister.extractor, own.extractor)
    records = []
    for record in sister.learned:
        if not record.is_confirmed:  # a false alarm is likely to be the sister's own peculiarity
            values = own.healthy.mean + matrix @ np.nan_to_num(record.values - zero)
            values[matrix @ np.isnan(record.values) > 0] = np.nan
            records.append(replace(record, values=values, noise_sd=matrix @ record.noise_sd))
    return records


def _interpolation(sister: Extractor, own: Extractor) -> Floats:
    """The matrix that takes a change in a sister's features to this sensor's impacts, spans and modes."""

    def between(own_at: Floats, sisters_at: Floats) -> Floats:
        return np.column_stack([np.interp(own_at, sisters_at, one) for one in np.eye(sisters_at.size)])

    later_ms = own.template.start_ms - sister.template.start_ms
    impacts = between(own.template.impact_ms, sister.template.impact_ms + later_ms)
    parts = {
        Feature.SHIFT: impacts,
        Feature.SPECTRUM: impacts,
        Feature.LSVD: np.kron(np.eye(len(GROUPS)), between(own.span_ms, sister.span_ms + later_ms)),
        Feature.MODE: between(own.bank.center_hz, sister.bank.center_hz),
    }
    return np.asarray(block_diag(*(parts.get(kind, np.eye(np.sum(own.kinds == kind))) for kind in Feature)))
