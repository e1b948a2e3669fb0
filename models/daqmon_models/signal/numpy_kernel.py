"""The VMD iteration in NumPy, and the form that any other kernel must have."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from daqmon_models.arrays import Floats

# Single precision is as fine as a 24-bit converter, and twice as much of it fits in a cache or a register.
Singles = NDArray[np.float32]
# (spectrum, centres in cycles a sample, alpha, tolerance, most iterations) -> (mode spectra, iterations run).
# The centres are updated in place.
Kernel = Callable[[Singles, Floats, float, float, int], tuple[Singles, int]]

TINY = 1e-30
_MIDDLE = 0.25  # of the band; frequencies that count from here lose less to rounding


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
        np.divide(np.square(modes, out=work) @ cycles, energy, out=centers, where=energy > TINY)
        if previous is not None:
            np.subtract(modes, previous, out=work)
            if (np.vecdot(work, work) / np.maximum(energy_before, TINY, dtype=np.float64)).sum() < tolerance:
                return modes, iteration
    return modes, max_iterations
