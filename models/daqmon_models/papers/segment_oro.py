"""The pipeline of "A Novel Mechanical Fault Feature Selection and Diagnosis Approach for High-Voltage Circuit Breakers
Using Features Extracted without Signal Processing": segment statistics, then one-class SVM, forest, one-class SVM.
"""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.ensemble import RandomForestClassifier

from daqmon_models.arrays import Floats, finite_array
from daqmon_models.papers.novelty import (
    FAULT_REJECTION_RATE,
    NU,
    Boundary,
    Labels,
    LayerAnswers,
    LayeredClassifier,
    WaveformTransformer,
)
from daqmon_models.settings import HEALTHY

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
    by_name = {
        "mean": mean,
        "standard deviation": deviation,
        "variance": deviation**2,
        "skewness": (z * z * z).mean(axis=1),
        "kurtosis": ((z * z) ** 2).mean(axis=1),
        "peak-to-peak": np.ptp(x, axis=1),
        "square-root amplitude": root,
        "mean amplitude": average,
        "peak": peak,
        "shape factor": rms / (average + tiny),
        "crest factor": peak / (rms + tiny),
        "impulse factor": peak / (average + tiny),
        "margin factor": peak / (root + tiny),
        "Shannon entropy": -(p * np.log(p)).sum(axis=1),
        "Renyi entropy": np.log(moment) / (1 - _ENTROPY_ORDER),
        "Tsallis entropy": (1 - moment) / (_ENTROPY_ORDER - 1),
        "rms": rms,
    }
    return np.array([by_name[name] for name in STATISTICS])


_ONSET_SHARE = 0.05  # of the largest sample
_MOST_SEGMENTS = 60
_SIGNED = ("mean", "skewness")
_CANDIDATES = 50
_LEAST_SELECTED = 10  # where the paper's accuracy levels off; the criterion alone often stops at one feature
_REGULARISATION = 0.1


class SegmentStatistics(WaveformTransformer):
    """The 17 statistics of each time segment, from the time-segment and random forest paper.

    `fit` sets the segments' length, `segment_samples_`: the healthy records' median time from the command to the onset
    (`segment_by="ts"`) or to the largest sample (`"tp"`). `transform` takes (records, samples), and gives
    (records, 17 × segments). Statistics of one sign are given as logarithms, since otherwise one onset that strays over
    a segment's edge outweighs any fault.
    """

    def __init__(self, sample_rate_hz: float = 25_600, *, segment_by: str = "ts") -> None:
        self.sample_rate_hz = sample_rate_hz
        self.segment_by = segment_by

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Find the segments' length: from the records labelled "normal" if there are any, and else from all."""
        records = self._records(X, fitting=True)
        if self.segment_by not in ("ts", "tp"):
            raise ValueError(f"segment_by must be 'ts' or 'tp', not {self.segment_by!r}")
        if y is not None and (healthy := np.asarray(y, dtype=object) == HEALTHY).any():
            records = records[healthy]
        sizes = np.abs(records - np.median(records, axis=1, keepdims=True))
        share = _ONSET_SHARE if self.segment_by == "ts" else 1.0
        length = np.median(np.argmax(sizes >= share * sizes.max(axis=1, keepdims=True), axis=1))
        self.segment_samples_ = int(np.clip(length, records.shape[1] // _MOST_SEGMENTS, records.shape[1] // 2))
        return self

    def transform(self, X: ArrayLike) -> Floats:
        """The features of each record: every segment's first statistic, then every segment's second, and so on."""
        records = self._records(X, fitting=False)
        tables = np.array([segment_statistics(record, self.segment_samples_) for record in records])
        signed = np.isin(STATISTICS, _SIGNED)[:, None]
        return np.where(signed, tables, np.log(np.abs(tables) + 1e-12)).reshape(len(records), -1)

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """The features' names, such as `mean of segment 1` and `log kurtosis of segment 3`."""
        segments = range(1, self.n_features_in_ // self.segment_samples_ + 1)
        names = [name if name in _SIGNED else f"log {name}" for name in STATISTICS]
        return np.array([f"{name} of segment {segment}" for name in names for segment in segments], dtype=object)


class OroClassifier(LayeredClassifier):
    """The O-R-O classifier of the time-segment and random forest paper, for features of shape (records, features).

    A random forest ranks the features by their Gini `importances_`. `fisher_` is the Fisher criterion of the top 1, 2,
    and so on to 50, and the best such subset is kept, as `selected_`. With no faults, the first two are None and all
    are kept. A one-class SVM then says whether a record is healthy, a forest names its fault, and that fault's own
    one-class SVM confirms the name or calls it new. The naming forest has `trees` trees, and the ranking one three
    times as many. The other parameters are `LayeredClassifier`'s.
    """

    def __init__(
        self,
        *,
        false_alarm_percent: float = 0.5,
        healthy_label: Any = None,
        nu: float = NU,
        kernel_width: float = 1.0,
        trees: int = 100,
    ) -> None:
        super().__init__(
            false_alarm_percent=false_alarm_percent, healthy_label=healthy_label, nu=nu, kernel_width=kernel_width
        )
        self.trees = trees

    def _fit_layers(self, rows: Floats, labels: Labels, healthy: NDArray[np.bool_]) -> None:
        self.importances_, self.fisher_, self.selected_ = None, None, np.arange(rows.shape[1])
        if not healthy.all():
            self.importances_ = _forest(rows, labels, 3 * self.trees).feature_importances_
            ranked = np.argsort(-self.importances_, kind="stable")[:_CANDIDATES]
            self.fisher_ = _fisher_curve(rows[:, ranked], labels)
            least = min(_LEAST_SELECTED, ranked.size)
            self.selected_ = ranked[: least + int(np.argmax(self.fisher_[least - 1 :]))]

        def boundary(members: Floats, rate: float) -> Boundary:
            return self._boundary(members[:, self.selected_], _scale(members)[self.selected_], rate)

        self.healthy_ = boundary(rows[healthy], self.false_alarm_percent / 100)
        self.known_ = {one: boundary(rows[labels == one], FAULT_REJECTION_RATE) for one in np.unique(labels[~healthy])}
        self.forest_ = _forest(rows[~healthy][:, self.selected_], labels[~healthy], self.trees) if self.known_ else None

    def _decide(self, rows: Floats) -> LayerAnswers:
        rows = rows[:, self.selected_]
        if self.forest_ is None:
            return LayerAnswers(self.healthy_.distances(rows), None, None)
        faults = self.forest_.predict(rows)
        known = [self.known_[fault].distances(row[None])[0] for fault, row in zip(faults, rows, strict=True)]
        return LayerAnswers(self.healthy_.distances(rows), np.array(known), faults)


def _forest(rows: Floats, labels: Labels, trees: int) -> RandomForestClassifier:
    return RandomForestClassifier(trees, random_state=0).fit(rows, labels)


def _scale(rows: Floats) -> Floats:
    """Each feature's spread. In a table of segment statistics, half the variance is that of all segments."""
    variance = rows.var(axis=0)
    if variance.size % len(STATISTICS) == 0:
        table = variance.reshape(len(STATISTICS), -1)
        variance = ((table + table.mean(axis=1, keepdims=True)) / 2).ravel()
    return np.asarray(np.sqrt(variance) + 1e-12)


def _fisher_curve(rows: Floats, labels: Labels) -> Floats:
    """The criterion tr(Sb) / tr(Sw + λI) of the first column, of the first two, and so on."""
    standard = (rows - rows.mean(axis=0)) / (rows.std(axis=0) + 1e-12)
    classes = [standard[labels == label] for label in np.unique(labels)]
    between = np.cumsum(sum(len(members) * members.mean(axis=0) ** 2 for members in classes))
    within = np.cumsum(sum(members.var(axis=0) for members in classes) + _REGULARISATION)
    return np.asarray(between / within)
