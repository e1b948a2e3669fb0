"""Conversion of records to the sample rate of the analysis."""

import math
from fractions import Fraction
from numbers import Real

import numpy as np

from daqmon_models.arrays import RATE_HZ, Floats

WHOLE_BAND_RATE_HZ = 22_000  # a slower record lacks part of the band that is analysed
RATE_RANGE_HZ = (1_000, 10_000_000)
_LARGEST_FACTOR = 20_000  # of a resampling ratio


def checked_rate_hz(sample_rate_hz: float) -> float:
    """The rate itself, or a ValueError if no vibration record could have it."""
    lowest, highest = RATE_RANGE_HZ
    if not (isinstance(sample_rate_hz, Real) and lowest <= sample_rate_hz <= highest):
        raise ValueError(f"sample_rate_hz must be from {lowest:,} to {highest:,}, not {sample_rate_hz!r}")
    return float(sample_rate_hz)


def resampling_ratio(sample_rate_hz: float) -> Fraction:
    """How many samples at 25.6 kS/s `resampled` gives for each one at this rate."""
    if sample_rate_hz > RATE_HZ:
        return Fraction(RATE_HZ / sample_rate_hz).limit_denominator(_LARGEST_FACTOR)
    return 1 / Fraction(sample_rate_hz / RATE_HZ).limit_denominator(_LARGEST_FACTOR)


def resampled(records: Floats, sample_rate_hz: float, anchor: int = 0) -> Floats:
    """The records at 25.6 kS/s, along their last axis.

    A new sample falls exactly on the old one at index `anchor`. Its index is `anchor` times the ratio, rounded down.
    """
    ratio = resampling_ratio(sample_rate_hz)
    if ratio == 1:
        return records
    from scipy.signal import resample_poly  # here, since it takes longer to load than all the rest of a diagnosis

    lead = -anchor % ratio.denominator
    padded = np.concatenate([np.repeat(records[..., :1], lead, axis=-1), records], axis=-1)
    result = resample_poly(padded, ratio.numerator, ratio.denominator, axis=-1, padtype="edge")
    return np.asarray(result[..., math.ceil(lead * ratio) :])


def require_length(records: Floats, samples: int, sample_rate_hz: float) -> None:
    """Refuse records of another length. They were most likely taken at another rate, and would read as faults."""
    if records.shape[1] != samples:
        raise ValueError(
            f"X has {records.shape[1]} samples a record, but the model expects {samples} at its sample_rate_hz of"
            f" {sample_rate_hz:g}. Check the records' sample rate, and cut them to that length"
        )
