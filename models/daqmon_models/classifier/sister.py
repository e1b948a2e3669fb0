"""What a sister breaker lends: how its healthy operations answer to weather and rest."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag

from daqmon_models.arrays import Floats, spaced
from daqmon_models.classifier.reference import Reference
from daqmon_models.classifier.service import MOST_BORROWED, ServiceRecord
from daqmon_models.features.aligner import Alignment, align_curves
from daqmon_models.features.extraction import Feature
from daqmon_models.features.levels import GROUPS

# Units of one design have the same impacts at nearly the same times, though their resonances differ.
_LEAST_MATCH = 0.8
_MOST_SHIFT_MS = 3.5  # rms over the impacts


def other_design(sister: Reference, own: Reference) -> str | None:
    """How a sister's usual stroke shows that she is of another design; None if it does not."""
    alignment = _alignment(sister, own)
    shift_ms = alignment.shift_ms
    if not (sister.timed and own.timed):
        shift_ms = shift_ms - alignment.delay_ms
    rms_ms = float(np.sqrt(np.mean(shift_ms**2)))
    if alignment.match < _LEAST_MATCH or not alignment.is_regular:
        return "its impacts come in another pattern"
    if rms_ms > _MOST_SHIFT_MS:
        return f"its impacts come about {rms_ms:.0f} ms from this breaker's"
    return None


def with_borrowed(reference: Reference, sisters: Sequence[Reference]) -> Reference:
    """The reference with the operations that its sisters have learned in service, as if they had been its own."""
    borrowed = [record for sister in sisters for record in _carried_over(sister, reference)]
    if not borrowed:
        return reference
    return replace(reference, borrowed=tuple(spaced(borrowed, MOST_BORROWED)))


def with_borrowed_by(reference: Reference, earlier: Reference) -> Reference:
    """The reference with the operations that an earlier one of the same sensor had borrowed."""
    return with_borrowed(reference, [replace(earlier, learned=earlier.borrowed, borrowed=())])


def _alignment(sister: Reference, own: Reference) -> Alignment:
    """Where this sensor's impacts lie in the sister's usual stroke."""
    return align_curves(sister.template.curves, own.template)


def _carried_over(sister: Reference, own: Reference) -> list[ServiceRecord]:
    """A sister's records from service: each one's change from her baseline, added to this sensor's baseline."""
    if not sister.learned or sister.timed != own.timed:
        return []
    zero = sister.healthy.mean
    if sister.nominal.temperature_c is not None and own.nominal.temperature_c is not None:
        zero = zero + sister.healthy.expected(sister.nominal.at(own.nominal.temperature_c))
    matrix = _interpolation(sister, own)
    records = []
    for record in sister.learned:
        if not record.is_confirmed:  # a false alarm is likely to be the sister's own peculiarity
            values = own.healthy.mean + matrix @ np.nan_to_num(record.values - zero)
            values[matrix @ np.isnan(record.values) > 0] = np.nan
            records.append(replace(record, values=values, noise_sd=matrix @ record.noise_sd))
    return records


def _interpolation(sister: Reference, own: Reference) -> Floats:
    """The matrix that takes a change in a sister's features to this sensor's impacts, spans and modes."""

    def between(own_at: Floats, sisters_at: Floats) -> Floats:
        return np.column_stack([np.interp(own_at, sisters_at, one) for one in np.eye(sisters_at.size)])

    impact_ms, shift_ms = own.template.impact_ms, _alignment(sister, own).shift_ms
    span_ms = own.extractor.span_ms + np.interp(own.extractor.span_ms, impact_ms, shift_ms)
    impacts = between(impact_ms + shift_ms, sister.template.impact_ms)
    matrices = {
        Feature.SHIFT: impacts,
        Feature.SPECTRUM: impacts,
        Feature.LSVD: np.kron(np.eye(len(GROUPS)), between(span_ms, sister.extractor.span_ms)),
        Feature.MODE: between(own.extractor.bank.center_hz, sister.extractor.bank.center_hz),
    }
    for kind in set(Feature) - matrices.keys():
        matrices[kind] = np.eye(np.sum(own.extractor.kinds == kind))
    return np.asarray(block_diag(*(matrices[kind] for kind in Feature)))
