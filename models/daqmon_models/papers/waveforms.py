"""The base of the papers' transformers, which take whole records as rows."""

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from daqmon_models.arrays import Floats, finite_array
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
