import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import gaussian_filter1d
from scipy.optimize import nnls
from scipy.signal import find_peaks
from scipy.signal.windows import tukey
from threadpoolctl import threadpool_info, threadpool_limits

from daqmon_models.arrays import nonnegative_least_squares, padded, peaks, smoothed, windows
from daqmon_models.features.spectra import _tukey
from daqmon_models.threads import one_blas_thread

VALUES = np.random.default_rng(0).normal(size=(3, 40))


def test_the_quick_helpers_give_what_numpy_and_scipy_give():
    assert np.array_equal(padded(VALUES[0], 2, 5, np.inf), np.pad(VALUES[0], (2, 5), constant_values=np.inf))
    assert np.array_equal(windows(VALUES[:, ::2], 7), sliding_window_view(VALUES[:, ::2], 7, axis=-1))
    assert _tukey(257, 0.4) == pytest.approx(tukey(257, 0.4))
    for sd in (0.1, 1.0, 3.7, 25.0):  # the last reaches past both ends
        assert smoothed(VALUES, sd) == pytest.approx(gaussian_filter1d(VALUES, sd))
        assert smoothed(VALUES[0], sd) == pytest.approx(gaussian_filter1d(VALUES[0], sd))


def test_peaks_and_nonnegative_least_squares_are_scipys():
    rng = np.random.default_rng(1)
    for _ in range(100):
        curve = rng.random(200)
        assert np.array_equal(peaks(curve, 0.6, 8), find_peaks(np.pad(curve, 1), height=0.6, distance=8)[0] - 1)
        matrix, wanted = rng.normal(size=(40, 19)) + rng.normal(size=(40, 1)), rng.normal(size=40)
        found = nonnegative_least_squares(matrix.T @ matrix, matrix.T @ wanted)
        assert found == pytest.approx(nnls(matrix, wanted)[0])


def blas_threads():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


def test_the_callers_threads_come_back_when_the_last_of_two_overlapping_analyses_ends():
    first, second = one_blas_thread(), one_blas_thread()
    with threadpool_limits(2, "blas"):
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert blas_threads() == {1}
        second.__exit__(None, None, None)
        assert blas_threads() == {2}
