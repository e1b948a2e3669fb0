"""Conversion of a caller's records to the sample rate of the analysis."""

from fractions import Fraction
from numbers import Real

import numpy as np
from scipy.signal import resample_poly

from daqmon_models.arrays import RATE_HZ, Floats

WHOLE_BAND_RATE_HZ = 22_000  # a slower record lacks part of the band that is analysed
RATE_RANGE_HZ = (1_000, 10_000_000)


def checked_rate_hz(sample_rate_hz: float) -> float:
    """The rate itself, or a ValueError if no vibration record could have it."""
    lowest, highest = RATE_RANGE_HZ
    if not (isinstance(sample_rate_hz, Real) and lowest <= sample_rate_hz <= highest):
        raise ValueError(f"sample_rate_hz must be from {lowest:,} to {highest:,}, not {sample_rate_hz!r}")
    return float(sample_rate_hz)


def resampled(records: Floats, sample_rate_hz: float) -> Floats:
    """The records at 25.6 kS/s, along their last axis."""
    ratio = Fraction(RATE_HZ / checked_rate_hz(sample_rate_hz)).limit_denominator(10_000)
    if ratio == 1:
        return records
    return np.asarray(resample_poly(records, ratio.numerator, ratio.denominator, axis=-1, padtype="mean"))


def require_length(records: Floats, samples: int, sample_rate_hz: float) -> None:
    """Refuse records of another length. They were most likely taken at another rate, and would read as faults."""
    if records.shape[1] != samples:
        raise ValueError(
            f"X has {records.shape[1]} samples a record, but the model expects {samples} at its sample_rate_hz of"
            f" {sample_rate_hz:g}. Check the records' sample rate, and cut them to that length"
        )
