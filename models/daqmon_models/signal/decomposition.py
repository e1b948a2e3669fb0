"""Variational mode decomposition (Dragomiretskiy and Zosso, 2014), and the choice of its mode count.

The usual mirror extension followed by an FFT is a DCT-II, and each update is a real gain. So the
whole iteration runs on N real coefficients and one running residual.
"""

from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft
from scipy.signal import find_peaks, welch

from daqmon_models.arrays import Floats
from daqmon_models.signal.numpy_kernel import TINY, Kernel, numpy_kernel

ALPHA = 2000.0

_compiling = True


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
    sort: bool = True,
) -> Decomposition:
    """Split `signal` into `modes` narrow-band modes, by variational mode decomposition.

    The signal has shape (samples,), in any unit. The method is that of Dragomiretskiy and Zosso (2014).

    `alpha` penalises bandwidth, on vmdpy's scale. `init` starts the centres at the most prominent
    spectral peaks, evenly spaced, or at the given frequencies in Hz. Iteration ends when the modes'
    summed relative change falls below `tolerance`; 0 runs every iteration. The modes come by rising frequency, or with
    `sort=False` in the order of their starting centres.
    """
    samples = np.asarray(signal, dtype=np.float64)
    if samples.ndim != 1 or samples.size < 2:
        raise ValueError("the signal must be one-dimensional, with at least two samples")
    if not np.isfinite(samples).all():
        raise ValueError("the signal holds NaN or infinity")
    if min(modes, max_iterations) < 1 or not (alpha > 0 and sample_rate_hz > 0 and tolerance >= 0):
        raise ValueError("modes, max_iterations, alpha and sample_rate_hz must be positive, and tolerance not negative")

    scale = float(np.abs(samples).max()) or 1.0
    samples = samples / scale
    centers = _starting_centers(samples, sample_rate_hz, modes, init)
    spectra, iterations = kernel()(
        fft.dct(samples, norm="ortho").astype(np.float32), centers, float(alpha), float(tolerance), max_iterations
    )
    order = np.argsort(centers) if sort else np.arange(modes)
    return Decomposition(
        fft.idct(spectra[order], norm="ortho").astype(np.float64) * scale, centers[order] * sample_rate_hz, iterations
    )


def _starting_centers(samples: Floats, rate_hz: float, modes: int, init: str | Floats) -> Floats:
    if not isinstance(init, str):
        if np.shape(init) != (modes,):
            raise ValueError(f"init must hold {modes} frequencies, one for each mode")
        return np.asarray(init, dtype=np.float64) / rate_hz
    if init == "uniform":
        return np.arange(modes) * 0.5 / modes
    if init == "peaks":
        return spectral_peaks(samples, modes)
    raise ValueError(f"init must be 'peaks', 'uniform' or frequencies in Hz, not {init!r}")


def spectral_peaks(signals: Floats, count: int) -> Floats:
    """The most prominent peaks in the mean Welch spectrum of one signal or several, in cycles a sample."""
    cycles, power = welch(np.atleast_2d(signals), nperseg=min(256, signals.shape[-1]))
    peaks, found = find_peaks(power.mean(axis=0), prominence=0)
    centers = np.sort(cycles[peaks[np.argsort(-found["prominences"], kind="stable")[:count]]])
    while centers.size < count:
        edges = np.concatenate([[0.0], centers, [0.5]])
        widest = int(np.diff(edges).argmax())
        centers = np.insert(centers, widest, edges[widest : widest + 2].mean())
    return np.asarray(centers, dtype=np.float64)


def kernel() -> Kernel:
    """The compiled kernel where the `fast` extra is installed, else NumPy's."""
    return (_compiling and _compiled_kernel()) or numpy_kernel


@cache
def _compiled_kernel() -> Kernel | None:
    if find_spec("numba") is None:
        return None
    from daqmon_models.signal.fused_kernel import fused_kernel

    return fused_kernel


def never_compile() -> None:
    """Keep this process to the NumPy kernel. For one record at a time, Numba would cost 120 MB to save 5 ms."""
    global _compiling
    _compiling = False


def normalised_distance(first: Floats, second: Floats) -> float:
    """Equation 8 of the VMD paper: 0 for equal signals, 1 at most."""
    return float(np.linalg.norm(first - second) / max(float(np.linalg.norm(first) + np.linalg.norm(second)), TINY))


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
