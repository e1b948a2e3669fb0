"""The second paper's features: 17 statistics of each time segment."""

import numpy as np
from numpy.typing import ArrayLike

from daqmon_models.arrays import Floats, finite_array

STATISTICS = (
    "mean", "standard deviation", "variance", "skewness", "kurtosis", "peak-to-peak", "square-root amplitude",
    "mean amplitude", "peak", "shape factor", "crest factor", "impulse factor", "margin factor",
    "Shannon entropy", "Renyi entropy", "Tsallis entropy", "rms",
)  # fmt: skip

_ENTROPY_ORDER = 2.0


def segment_statistics(record: ArrayLike, segment_samples: int) -> Floats:
    """The 17 statistics of the time-segment and random forest paper, for each segment of a record of shape (samples,).

    The result has shape (17, segments), in the order of `STATISTICS`, and amplitudes keep the record's unit. Samples
    that do not fill a segment are left out. In the entropies, a sample's probability is its share of the energy.
    """
    waveform = finite_array(record, "record", "(samples,)")
    if not 2 <= segment_samples <= waveform.size:
        raise ValueError(f"segment_samples must be from 2 to the number of samples, {waveform.size}")
    x = waveform[: len(waveform) // segment_samples * segment_samples].reshape(-1, segment_samples)
    tiny = 1e-12
    mean, deviation, size = x.mean(axis=1), x.std(axis=1), np.abs(x)
    z = (x - mean[:, None]) / (deviation[:, None] + tiny)
    root, average, peak = np.sqrt(size).mean(axis=1) ** 2, size.mean(axis=1), size.max(axis=1)
    rms = np.sqrt(np.mean(x**2, axis=1))
    p = (x**2 + tiny**2) / (x**2 + tiny**2).sum(axis=1, keepdims=True)
    moment = (p**_ENTROPY_ORDER).sum(axis=1)
    return np.array(
        [
            *(mean, deviation, deviation**2, (z * z * z).mean(axis=1), ((z * z) ** 2).mean(axis=1), np.ptp(x, axis=1)),
            *(root, average, peak, rms / (average + tiny), peak / (rms + tiny), peak / (average + tiny)),
            peak / (root + tiny),
            -(p * np.log(p)).sum(axis=1),
            np.log(moment) / (1 - _ENTROPY_ORDER),
            (1 - moment) / (_ENTROPY_ORDER - 1),
            rms,
        ]
    )
