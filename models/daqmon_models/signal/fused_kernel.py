"""The VMD iteration as one compiled loop. It needs the `fast` extra."""

from contextlib import suppress
from typing import Any

import numba
import numpy as np

from daqmon_models.arrays import Floats
from daqmon_models.signal.numpy_kernel import Kernel


def _iterate(spectrum: Floats, centers: Floats, alpha: float, tolerance: float, max_iterations: int) -> Any:
    size = spectrum.size
    cycles = np.arange(size) / (2 * size)
    modes = np.zeros((centers.size, size))
    energies = np.zeros(centers.size)
    residual = spectrum.copy()
    for iteration in range(1, max_iterations + 1):
        relative_change = 0.0
        for k in range(centers.size):
            mode, center = modes[k], centers[k]
            energy = weighted = change = 0.0
            for i in range(size):
                offset = cycles[i] - center
                before = mode[i]
                target = residual[i] + before
                value = target / (1.0 + alpha * offset * offset)
                mode[i] = value
                residual[i] = target - value
                energy += value * value
                weighted += value * value * cycles[i]
                change += (value - before) ** 2
            relative_change += change / max(energies[k], 1e-30)
            energies[k] = energy
            if energy > 1e-300:
                centers[k] = weighted / energy
        if relative_change < tolerance:
            return modes, iteration
    return modes, max_iterations


# Reassociation lets the sums vectorise.
_compiled = numba.njit(fastmath={"reassoc", "contract"}, error_model="numpy", nogil=True)(_iterate)
with suppress(RuntimeError):  # the service's user has nowhere to write a cache, and compiles each time
    _compiled.enable_caching()
fused_kernel: Kernel = _compiled
