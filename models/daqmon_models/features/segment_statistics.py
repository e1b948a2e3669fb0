"""The second paper's features: 17 statistics of each time segment."""

import numpy as np

from daqmon_models.arrays import Floats

STATISTICS = (
    "mean", "standard deviation", "variance", "skewness", "kurtosis", "peak-to-peak", "square-root amplitude",
    "mean amplitude", "peak", "shape factor", "crest factor", "impulse factor", "margin factor",
    "Shannon entropy", "Renyi entropy", "Tsallis entropy", "rms",
)  # fmt: skip

_ENTROPY_ORDER = 2.0


def segment_statistics(waveform: Floats, segment_samples: int) -> Floats:
    """(17, segments), in the order of `STATISTICS`. A sample's probability is its share of the segment's energy."""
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


def feature_row(waveform: Floats, segment_samples: int) -> Floats:
    """All the statistics, the one-signed ones as logarithms.

    On a linear scale, one healthy onset that strays over a segment's edge outweighs any fault.
    """
    table = segment_statistics(waveform, segment_samples)
    signed = np.isin(STATISTICS, ["mean", "skewness"])[:, None]
    return np.where(signed, table, np.log(np.abs(table) + 1e-12)).ravel()


def pooled_scale(rows: Floats) -> Floats:
    """Each feature's spread, with half its variance taken from the same statistic in all segments."""
    variance = rows.var(axis=0).reshape(len(STATISTICS), -1)
    return np.asarray(np.sqrt((variance + variance.mean(axis=1, keepdims=True)) / 2).ravel() + 1e-12)


def feature_name(index: int, segments: int) -> str:
    return f"{STATISTICS[index // segments]} of segment {index % segments + 1}"
