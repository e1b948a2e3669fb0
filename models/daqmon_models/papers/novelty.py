"""What both papers' pipelines share: the base of their transformers, one-class SVM boundaries, and their layers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.spatial.distance import cdist
from scipy.special import logsumexp, stdtrit
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.svm import OneClassSVM
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from daqmon_models.arrays import Floats, finite_array
from daqmon_models.diagnosis import Verdict
from daqmon_models.settings import HEALTHY
from daqmon_models.signal.resampling import checked_rate_hz, require_length

_LEAST_SAMPLES = 256


class WaveformTransformer(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """A transformer of records of shape (records, samples), all taken at `sample_rate_hz`."""

    sample_rate_hz: float

    def _records(self, X: ArrayLike, fitting: bool) -> Floats:
        checked_rate_hz(self.sample_rate_hz)
        records = finite_array(X, "X", "(records, samples)")
        if fitting:
            if records.shape[1] < _LEAST_SAMPLES:
                raise ValueError(f"X has {records.shape[1]} samples a record, and needs at least {_LEAST_SAMPLES}")
            self.n_features_in_ = records.shape[1]
        else:
            check_is_fitted(self)
            require_length(records, self.n_features_in_, self.sample_rate_hz)
        return records


FAULT_REJECTION_RATE = 0.005  # how often a true example of a known fault may be called new
NU = 0.1

_MOST_FOLDS = 20
_LEAST_COUNT = 10  # of records, as Student's factor sees them
_LEAST_LOG_SPREAD = 0.06

Labels = NDArray[Any]


@dataclass(frozen=True)
class Boundary:
    """A one-class SVM whose limit is set on records that it was not fitted to.

    Its own boundary is far too tight with 20 records. Even the worst of 20 held-out scores would be passed once in 21,
    so the limit comes from a log-normal model of those scores.
    """

    svm: OneClassSVM
    scale: Floats
    limit: float

    @classmethod
    def fit(cls, rows: Floats, scale: Floats, rate: float, nu: float = NU) -> "Boundary":
        def unlimited(members: Floats) -> Boundary:
            return Boundary(OneClassSVM(nu=nu, gamma="auto").fit(members / scale), scale, 1.0)

        count, folds = len(rows), np.arange(len(rows)) % _MOST_FOLDS
        if count < 2:
            return unlimited(rows)
        scores = [unlimited(rows[folds != fold]).distances(rows[folds == fold]) for fold in np.unique(folds)]
        logs = np.log(np.maximum(np.concatenate(scores), 1e-3))
        # With a handful of examples, Student's factor would admit nearly anything.
        factor = -stdtrit(max(count, _LEAST_COUNT) - 1, rate) * np.sqrt(1 + 1 / count)
        limit = np.exp(logs.mean() + factor * max(logs.std(ddof=1), _LEAST_LOG_SPREAD))
        return cls(unlimited(rows).svm, scale, float(limit))

    def distances(self, rows: Floats) -> Floats:
        """Each row's distance, which is 1 on the boundary. Unlike the SVM's decision value, it grows without limit."""
        exponents = -cdist(rows / self.scale, self.svm.support_vectors_, "sqeuclidean") / rows.shape[1]
        weights = self.svm.dual_coef_[0] / self.svm.dual_coef_.sum()
        return np.asarray(np.sqrt(np.maximum(-logsumexp(exponents, axis=1, b=weights), 0)) / self.limit)


@dataclass(frozen=True)
class LayerAnswers:
    """Each layer's answer for each row. The last two are None if no fault was learned."""

    healthy_distance: Floats
    known_distance: Floats | None
    fault: Labels | None


class LayeredClassifier(ClassifierMixin, BaseEstimator, ABC):  # type: ignore[misc]
    """A classifier that asks in turn whether a row is healthy, whether its fault is known, and which it is.

    `false_alarm_percent` sets the first boundary. The healthy class is `healthy_label`: by default "normal", or else
    the first in sorted order. Every one-class SVM has the parameter `nu`, and the kernel exp(−d² / `kernel_width`²),
    where d is the rms difference between two rows' features, in units of their scatter.
    """

    def __init__(
        self, *, false_alarm_percent: float = 0.5, healthy_label: Any = None, nu: float = NU, kernel_width: float = 1.0
    ) -> None:
        self.false_alarm_percent = false_alarm_percent
        self.healthy_label = healthy_label
        self.nu = nu
        self.kernel_width = kernel_width

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit to features of shape (records, features) and their labels. Healthy records alone are enough."""
        rows, labels = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(labels)
        if not 0 < self.false_alarm_percent < 50:
            raise ValueError(f"false_alarm_percent must be above 0 and below 50, not {self.false_alarm_percent}")
        if not 0 < self.nu < 1:
            raise ValueError(f"nu must be above 0 and below 1, not {self.nu}")
        if not 0.01 <= self.kernel_width <= 100:
            raise ValueError(f"kernel_width must be from 0.01 to 100, not {self.kernel_width}")
        self.classes_ = np.unique(labels)
        known = self.classes_.tolist()
        self.healthy_label_ = self.healthy_label
        if self.healthy_label is None:
            self.healthy_label_ = HEALTHY if HEALTHY in known else known[0]
        if self.healthy_label_ not in known:
            raise ValueError(f"no record has the healthy label {self.healthy_label_!r}")
        self.new_label_ = Verdict.NEW_FAULT.value if isinstance(known[0], str) else min(known[0], 0) - 1
        self._fit_layers(rows, labels, labels == self.healthy_label_)
        return self

    def decide(self, X: ArrayLike) -> LayerAnswers:
        """Each layer's answer for features of shape (records, features)."""
        check_is_fitted(self)
        return self._decide(validate_data(self, X, reset=False, dtype=np.float64))

    def predict(self, X: ArrayLike) -> Labels:
        """The healthy label, a known fault's label, or "new_fault"; with numbers for labels, -1 for a new fault."""
        found = self.decide(X)
        faults = self.new_label_
        if found.known_distance is not None and found.fault is not None:
            faults = np.where(found.known_distance <= 1, found.fault, self.new_label_)
        return np.where(found.healthy_distance <= 1, self.healthy_label_, faults)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        # Where a fault overlaps the healthy class, the false-alarm rate decides, and not the accuracy.
        tags.classifier_tags.poor_score = True
        return tags

    def _boundary(self, rows: Floats, scatter: Floats, rate: float) -> Boundary:
        return Boundary.fit(rows, self.kernel_width * scatter, rate, self.nu)

    @abstractmethod
    def _fit_layers(self, rows: Floats, labels: Labels, healthy: NDArray[np.bool_]) -> None: ...

    @abstractmethod
    def _decide(self, rows: Floats) -> LayerAnswers: ...
