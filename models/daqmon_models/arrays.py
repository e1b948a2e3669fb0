"""The sample rate and window that the analysis works on, and helpers for arrays."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

RATE_HZ = 25_600
RECORD_SAMPLES = 3_840
RECORD_MS = 1e3 * RECORD_SAMPLES / RATE_HZ
LONGEST_RECORD_MS = 500.0

_ROUNDING_STEPS = 2.5  # one to each side, and a margin
_MOST_PIVOTS = 200  # far more than a solution takes, unless rounding makes it circle among equally good ones

Floats = NDArray[np.float64]
# Single precision is as fine as a 24-bit converter, and twice as much of it fits in a cache or a register.
Singles = NDArray[np.float32]
Item = TypeVar("Item")


def samples_in(duration_ms: float) -> int:
    """The number of samples that span `duration_ms` at `RATE_HZ`."""
    return round(duration_ms * RATE_HZ / 1e3)


def decibels(power: Floats) -> Floats:
    return 10 * np.log10(np.maximum(power, 1e-300))


def squared_magnitude(spectrum: NDArray[Any]) -> Floats:
    return np.asarray(spectrum.real**2 + spectrum.imag**2)


# A diagnosis is hundreds of operations on small arrays, so its time is mostly that of NumPy's checks of arguments.
# These do the work of `np.pad`, `sliding_window_view` and `gaussian_filter1d` in a fraction of their time.


def padded(values: NDArray[Any], before: int, after: int, fill: float = 0) -> NDArray[Any]:
    """A one-dimensional array with so many elements of `fill` at each end."""
    result = np.empty(before + values.size + after, dtype=values.dtype)
    result.fill(fill)
    result[before : before + values.size] = values
    return result


def windows(values: NDArray[Any], width: int) -> NDArray[Any]:
    """A view of every run of `width` elements along the last axis, of shape (..., runs, width)."""
    values = np.ascontiguousarray(values)
    shape = (*values.shape[:-1], values.shape[-1] - width + 1, width)
    return np.ndarray(shape, values.dtype, values, strides=(*values.strides, values.itemsize))


def smoothed(values: Floats, sd: float) -> Floats:
    """The values convolved along the last axis with a Gaussian of `sd` elements, and reflected at the ends."""
    kernel, extended = _gaussian(sd, values.shape[-1])
    rows = values.take(extended, axis=-1)
    # All rows are convolved as one. What straddles two of them falls in the margins, which are cut off.
    joined = np.convolve(rows.ravel(), kernel)[kernel.size - 1 :]
    return joined.reshape(rows.shape)[..., : values.shape[-1]]


@lru_cache(maxsize=32)
def _gaussian(sd: float, size: int) -> tuple[Floats, NDArray[np.intp]]:
    """A Gaussian kernel out to four standard deviations, and the indices that extend `size` values by its reach."""
    reach = int(4 * sd + 0.5)
    kernel = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sd) ** 2)
    return kernel / kernel.sum(), np.pad(np.arange(size), reach, mode="symmetric")


# The next two are in `scipy.signal` and `scipy.optimize`, which would add 40 MB to the daemon and 0.3 s to a command.


def peaks(values: Floats, least: float, spacing: int) -> NDArray[np.intp]:
    """The local maxima that reach `least`, in order. Of two that are nearer than `spacing`, the higher is kept."""
    around = padded(values, 1, 1)
    candidates = np.flatnonzero((values > around[:-2]) & (values >= around[2:]) & (values >= least))
    kept: list[int] = []
    for at in candidates[np.argsort(-values[candidates])].tolist():
        if all(abs(at - other) >= spacing for other in kept):
            kept.append(at)
    return np.array(sorted(kept), dtype=np.intp)


def nonnegative_least_squares(gram: Floats, products: Floats) -> Floats:
    """The x ≥ 0 that minimises |Ax − b|, from A'A and A'b, by Murty's principal pivoting."""
    is_free = np.ones(products.size, dtype=np.bool_)
    for _ in range(_MOST_PIVOTS):
        solution = np.zeros(products.size)
        solution[is_free] = np.linalg.solve(gram[is_free][:, is_free], products[is_free])
        # A free element must not be negative, and raising one that is held at zero must not lower the error.
        is_wrong = np.where(is_free, solution, gram @ solution - products) < 0
        if not is_wrong.any():
            break
        is_free[is_wrong.argmax()] ^= True
    return np.maximum(solution, 0)


def finite_median(rows: Floats) -> Floats:
    """The median along the first axis, without the NaNs; 0 where there is nothing else."""
    return np.asarray(np.nanmedian(np.where(np.isnan(rows).all(axis=0), 0.0, rows), axis=0))


def rounding_swing(signal: Floats) -> float:
    """The largest swing that a coarse converter's rounding alone can make. Zero if the signal never stands still."""
    steps = np.abs(np.diff(signal))
    if steps.all() or not steps.any():
        return 0.0
    return _ROUNDING_STEPS * float(steps[steps > 0].min())


def spaced(items: Sequence[Item], most: int) -> list[Item]:
    """At most `most` of the items, evenly spaced and in order."""
    return [items[index] for index in np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int)]


def vertex(costs: Floats, at: int) -> float:
    """The offset of a minimum from its index, by the parabola through it and its neighbours."""
    if not 0 < at < costs.size - 1:
        return 0.0
    before, middle, after = costs[at - 1 : at + 2].tolist()
    curvature = before - 2 * middle + after
    if not 0 < curvature < np.inf:
        return 0.0
    offset = (before - after) / (2 * curvature)
    return float(max(-1, min(offset, 1)))


def finite_array(values: ArrayLike, name: str, shape: str) -> Floats:
    """A caller's values as floats. A ValueError says why they lack `shape`, such as "(records, samples)"."""
    try:
        if np.iscomplexobj(values):
            raise TypeError("they are complex")
        array = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be real numbers of shape {shape}, in rows of one length: {error}") from error
    if array.ndim != len(shape.strip("(),").split(",")) or not array.size:
        raise ValueError(f"{name} must have shape {shape}, not {array.shape}")
    if not np.isfinite(array).all():
        place = ", ".join(map(str, np.argwhere(~np.isfinite(array))[0]))
        raise ValueError(f"{name}[{place}] is NaN or infinite")
    return array
