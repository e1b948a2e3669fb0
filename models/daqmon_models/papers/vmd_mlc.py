"""The pipeline of "Mechanical Fault Diagnosis of High Voltage Circuit Breakers Based on Variational Mode Decomposition
and Multi-Layer Classifier": VMD, LSVD, two one-class SVMs and an SVM."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import fft
from sklearn.svm import SVC

from daqmon_models.arrays import Floats
from daqmon_models.features.levels import BLOCKS, lsvd
from daqmon_models.papers.novelty import (
    FAULT_REJECTION_RATE,
    Labels,
    LayerAnswers,
    LayeredClassifier,
    WaveformTransformer,
)
from daqmon_models.signal.decomposition import ALPHA, spectral_peaks, vmd

_ITERATIONS = 8  # few, since each record starts from centres that have already converged
_SVM_C = 10.0


class VmdLsvd(WaveformTransformer):
    """The VMD-LSVD features of the VMD and multi-layer classifier paper.

    Each record is split into `modes` modes with bandwidth penalty `alpha`. The (modes, samples) matrix is cut into
    `blocks` blocks in time, and each block's largest singular value is one feature, in the unit of the records.
    `transform` takes (records, samples) at `sample_rate_hz`, and gives (records, blocks). `fit` finds the modes' usual
    centres, `center_hz_`, so that every record is split alike.
    """

    def __init__(
        self, sample_rate_hz: float = 25_600, *, modes: int = 10, blocks: int = BLOCKS, alpha: float = ALPHA
    ) -> None:
        self.sample_rate_hz = sample_rate_hz
        self.modes = modes
        self.blocks = blocks
        self.alpha = alpha

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Find the modes' centres from records of shape (records, samples). `y` is ignored."""
        records = self._records(X, fitting=True)
        records = records / np.maximum(records.std(axis=1, keepdims=True), 1e-100)
        # VMD's centres depend on the power spectrum alone, so one signal with the mean spectrum stands for all.
        typical = fft.idct(np.sqrt(np.mean(fft.dct(records) ** 2, axis=0)))
        start_hz = spectral_peaks(records, self.modes) * self.sample_rate_hz
        self.center_hz_ = vmd(typical, self.sample_rate_hz, self.modes, self.alpha, start_hz, 1e-5, 100).center_hz
        return self

    def transform(self, X: ArrayLike) -> Floats:
        """The features of each record, of shape (records, blocks)."""
        found = (
            vmd(record, self.sample_rate_hz, self.modes, self.alpha, self.center_hz_, 0, _ITERATIONS)
            for record in self._records(X, fitting=False)
        )
        return np.array([lsvd(one.modes, self.blocks) for one in found])

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """`lsvd_1` to `lsvd_30`, in order of time."""
        return np.array([f"lsvd_{block + 1}" for block in range(self.blocks)], dtype=object)


class MultiLayerClassifier(LayeredClassifier):
    """The classifier of the VMD and multi-layer classifier paper, for features of shape (records, features).

    One one-class SVM says whether a record is healthy, a second whether its fault is known, and an SVM names it.
    The parameters are `LayeredClassifier`'s. All features share one scale, as singular values share a unit.
    """

    def _fit_layers(self, rows: Floats, labels: Labels, healthy: NDArray[np.bool_]) -> None:
        self.healthy_ = self._boundary(rows[healthy], common_scale(rows[healthy]), self.false_alarm_percent / 100)
        faulty, faults = rows[~healthy], labels[~healthy]
        self.faults_, self.known_, self.svm_ = np.unique(faults), None, None
        if self.faults_.size:
            within = np.concatenate(
                [faulty[faults == one] - faulty[faults == one].mean(axis=0) for one in self.faults_]
            )
            self.known_ = self._boundary(faulty, common_scale(within), FAULT_REJECTION_RATE)
        if self.faults_.size > 1:
            self.svm_ = SVC(C=_SVM_C, gamma=1 / np.sum(common_scale(faulty) ** 2)).fit(faulty, faults)

    def _decide(self, rows: Floats) -> LayerAnswers:
        if self.known_ is None:
            return LayerAnswers(self.healthy_.distances(rows), None, None)
        faults = self.svm_.predict(rows) if self.svm_ else self.faults_.repeat(len(rows))
        return LayerAnswers(self.healthy_.distances(rows), self.known_.distances(rows), faults)


def common_scale(rows: Floats) -> Floats:
    """One scale for all features, so that a quiet block counts for little."""
    return np.full(rows.shape[1], max(float(np.sqrt(rows.var(axis=0).mean())), 1e-12))
