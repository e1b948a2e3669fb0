"""Variational mode decomposition (Dragomiretskiy and Zosso, 2014), and the choice of its mode count.

The usual mirror extension followed by an FFT is a DCT-II, and each update is a real gain. So the
whole iteration runs on N real coefficients and one running residual.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from typing import Literal

import numpy as np
import scipy  # `scipy.signal` is slow to load, and so is left until it is used
from numpy.typing import ArrayLike
from scipy import fft

from daqmon_models.arrays import Floats, Singles, finite_array

ALPHA = 2000.0

_TINY = 1e-30
_MIDDLE = 0.25  # of the band; frequencies that count from here lose less to rounding
# Loading Numba takes a second and 120 MB. A diagnosis runs a few iterations, and would gain a fraction of a ms.
_MOST_PLAIN_ITERATIONS = 50

# (spectrum, centres in cycles a sample, alpha, tolerance, most iterations) -> (mode spectra, iterations run).
# The centres are updated in place.
Kernel = Callable[[Singles, Floats, float, float, int], tuple[Singles, int]]


@dataclass(frozen=True)
class Decomposition:
    """What `vmd` finds: modes of shape (K, N) in the signal's unit, their K centres in Hz, and the iterations run."""

    modes: Floats  # (K, N)
    center_hz: Floats
    iterations: int


def vmd(
    signal: ArrayLike,
    sample_rate_hz: float,
    modes: int = 10,
    alpha: float = ALPHA,
    init: Literal["peaks", "uniform"] | Floats = "peaks",
    tolerance: float = 1e-6,
    max_iterations: int = 499,
) -> Decomposition:
    """Split `signal` into `modes` narrow-band modes, by variational mode decomposition.

    The signal has shape (samples,), in any unit. The method is that of Dragomiretskiy and Zosso (2014).

    `alpha` penalises bandwidth, on vmdpy's scale. `init` starts the centres at the most prominent
    spectral peaks, evenly spaced, or at the given frequencies in Hz. Iteration ends when the modes'
    summed relative change falls below `tolerance`; 0 runs every iteration. The modes come by rising frequency.
    """
    samples = finite_array(signal, "signal", "(samples,)")
    if samples.size < 2:
        raise ValueError("the signal must have at least two samples")
    if min(modes, max_iterations) < 1 or not (alpha > 0 and sample_rate_hz > 0 and tolerance >= 0):
        raise ValueError("modes, max_iterations, alpha and sample_rate_hz must be positive, and tolerance not negative")

    start_hz = _start_hz(samples, sample_rate_hz, modes, init)
    found = vmd_of_spectrum(fft.dct(samples, norm="ortho"), sample_rate_hz, start_hz, alpha, tolerance, max_iterations)
    order = np.argsort(found.center_hz)
    return Decomposition(found.modes[order], found.center_hz[order], found.iterations)


def vmd_of_spectrum(
    spectrum: Floats, rate_hz: float, start_hz: Floats, alpha: float, tolerance: float, max_iterations: int
) -> Decomposition:
    """`vmd` of a signal's orthonormal DCT-II. The modes come in the order of their starting centres."""
    scale = float(np.abs(spectrum).max()) or 1.0
    centers = start_hz / rate_hz
    spectra, iterations = kernel(max_iterations)(
        (spectrum / scale).astype(np.float32), centers, float(alpha), float(tolerance), max_iterations
    )
    modes = np.multiply(fft.idct(spectra, norm="ortho", overwrite_x=True), scale, dtype=np.float64)
    return Decomposition(modes, centers * rate_hz, iterations)


def _start_hz(samples: Floats, rate_hz: float, modes: int, init: str | Floats) -> Floats:
    if not isinstance(init, str):
        if np.shape(init) != (modes,):
            raise ValueError(f"init must hold {modes} frequencies, one for each mode")
        return np.asarray(init, dtype=np.float64)
    if init == "uniform":
        return np.arange(modes) * rate_hz / 2 / modes
    if init == "peaks":
        return rate_hz * spectral_peaks(samples / (np.abs(samples).max() or 1.0), modes)
    raise ValueError(f"init must be 'peaks', 'uniform' or frequencies in Hz, not {init!r}")


def spectral_peaks(signals: Floats, count: int) -> Floats:
    """The most prominent peaks in the mean Welch spectrum of one signal or several, in cycles a sample."""
    cycles, power = scipy.signal.welch(np.atleast_2d(signals), nperseg=min(256, signals.shape[-1]))
    peaks, found = scipy.signal.find_peaks(power.mean(axis=0), prominence=0)
    centers = np.sort(cycles[peaks[np.argsort(-found["prominences"], kind="stable")[:count]]])
    while centers.size < count:
        edges = np.concatenate([[0.0], centers, [0.5]])
        widest = int(np.diff(edges).argmax())
        centers = np.insert(centers, widest, edges[widest : widest + 2].mean())
    return np.asarray(centers, dtype=np.float64)


def kernel(max_iterations: int) -> Kernel:
    """The compiled kernel for a long run, where the `fast` extra is installed; otherwise NumPy's."""
    if max_iterations <= _MOST_PLAIN_ITERATIONS or not _has_numba():
        return numpy_kernel
    from daqmon_models.signal.fused_kernel import fused_kernel

    compiled: Kernel = fused_kernel
    return compiled


@cache
def _has_numba() -> bool:
    return find_spec("numba") is not None


def numpy_kernel(
    spectrum: Singles, centers: Floats, alpha: float, tolerance: float, max_iterations: int
) -> tuple[Singles, int]:
    """Run the VMD iteration on a DCT spectrum. Gives the modes' spectra, and the number of iterations."""
    cycles = (np.arange(spectrum.size) / (2 * spectrum.size)).astype(np.float32)
    offsets = cycles - np.float32(_MIDDLE)
    powers = np.stack([np.ones_like(offsets), offsets, offsets**2])
    coefficients = np.full((centers.size, 3), alpha, dtype=np.float32)
    modes, work = np.zeros((2, centers.size, spectrum.size), dtype=np.float32)
    rows = list(zip(modes, work, strict=True))
    residual = spectrum.copy()
    energy = np.zeros(centers.size, dtype=np.float32)
    for iteration in range(1, max_iterations + 1):
        previous = modes.copy() if tolerance > 0 else None
        # A mode's filter depends on its own centre alone, so one product gives every 1 + alpha (f - centre)².
        away = centers - _MIDDLE
        coefficients[:, 0] = 1 + alpha * away**2
        coefficients[:, 1] = -2 * alpha * away
        np.matmul(coefficients, powers, out=work)
        for mode, denominator in rows:
            np.add(residual, mode, residual)
            np.divide(residual, denominator, mode)
            np.subtract(residual, mode, residual)
        energy_before, energy = energy, np.vecdot(modes, modes)
        np.divide(np.square(modes, out=work) @ cycles, energy, out=centers, where=energy > _TINY)
        if previous is not None:
            np.subtract(modes, previous, out=work)
            if (np.vecdot(work, work) / np.maximum(energy_before, _TINY, dtype=np.float64)).sum() < tolerance:
                return modes, iteration
    return modes, max_iterations


def normalised_distance(first: Floats, second: Floats) -> float:
    """Equation 8 of the VMD paper: 0 for equal signals, 1 at most."""
    return float(np.linalg.norm(first - second) / max(float(np.linalg.norm(first) + np.linalg.norm(second)), _TINY))


def choose_modes(signals: ArrayLike, sample_rate_hz: float, most: int = 12, plateau: float = 0.01) -> int:
    """The fewest modes after which no further mode lowers the mean reconstruction distance by `plateau`.

    `signals` has shape (samples,) or (records, samples). The distance is equation 8 of the VMD and multi-layer
    classifier paper, from 0 to 1.
    """
    rows = np.atleast_2d(np.asarray(signals, dtype=np.float64))
    distances = [
        np.mean([normalised_distance(row, vmd(row, sample_rate_hz, count).modes.sum(axis=0)) for row in rows])
        for count in range(1, most + 1)
    ]
    gains = np.flatnonzero(-np.diff(np.minimum.accumulate(distances)) >= plateau)
    return int(gains[-1]) + 2 if gains.size else 1
