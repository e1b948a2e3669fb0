"""The VMD iteration in NumPy, and the form that any other kernel must have."""

from collections.abc import Callable

import numpy as np

from daqmon_models.arrays import Floats

# (spectrum, centres in cycles a sample, alpha, tolerance, most iterations) -> (mode spectra, iterations run).
# The centres are updated in place.
Kernel = Callable[[Floats, Floats, float, float, int], tuple[Floats, int]]

TINY = 1e-300


def numpy_kernel(
    spectrum: Floats, centers: Floats, alpha: float, tolerance: float, max_iterations: int
) -> tuple[Floats, int]:
    cycles = np.arange(spectrum.size) / (2 * spectrum.size)
    powers = np.stack([np.ones_like(cycles), cycles, cycles**2])
    moments = powers[:2].T
    coefficients = np.full((centers.size, 3), alpha)
    modes, previous, work = np.zeros((3, centers.size, spectrum.size))
    residual = spectrum.copy()
    energy = np.zeros(centers.size)
    for iteration in range(1, max_iterations + 1):
        modes, previous = previous, modes
        # A mode's filter depends on its own centre alone, so one product gives every 1 + alpha (f - centre)².
        coefficients[:, 0] = 1 + alpha * centers**2
        coefficients[:, 1] = -2 * alpha * centers
        np.matmul(coefficients, powers, out=work)
        for mode, before, denominator in zip(modes, previous, work, strict=True):
            residual += before
            np.divide(residual, denominator, out=mode)
            residual -= mode
        energy_before = energy
        energy, weighted = (np.square(modes, out=work) @ moments).T
        np.divide(weighted, energy, out=centers, where=energy > TINY)
        if tolerance > 0:
            np.subtract(modes, previous, out=work)
            if (np.vecdot(work, work) / np.maximum(energy_before, 1e-30)).sum() < tolerance:
                return modes, iteration
    return modes, max_iterations
