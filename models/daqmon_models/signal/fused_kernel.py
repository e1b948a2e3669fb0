"""The VMD iteration as one compiled loop. It needs the `fast` extra."""

from contextlib import suppress
from typing import Any

import numba
import numpy as np

from daqmon_models.arrays import Floats, Singles

_TINY = 1e-30


def _iterate(spectrum: Singles, centers: Floats, alpha: float, tolerance: float, max_iterations: int) -> Any:
    size = spectrum.size
    # In this unit of frequency, a mode's filter is 1 / (1 + offset²).
    unit = 1 / np.sqrt(alpha)
    frequencies = (np.arange(size) / (2 * size * unit)).astype(np.float32)
    modes = np.zeros((centers.size, size), dtype=np.float32)
    energies = np.zeros(centers.size)
    residual = spectrum.copy()
    zero, one = np.float32(0), np.float32(1)
    for iteration in range(1, max_iterations + 1):
        relative_change = 0.0
        for k in range(centers.size):
            mode, center = modes[k], np.float32(centers[k] / unit)
            energy = weighted = change = zero
            for i in range(size):
                offset = frequencies[i] - center
                before = mode[i]
                target = residual[i] + before
                value = target / (one + offset * offset)
                mode[i] = value
                residual[i] = target - value
                energy += value * value
                weighted += value * value * offset
                if tolerance > 0:
                    change += (value - before) * (value - before)
            relative_change += float(change) / max(energies[k], _TINY)
            energies[k] = energy
            if energy > _TINY:
                centers[k] = unit * (center + weighted / energy)
        if relative_change < tolerance:
            return modes, iteration
    return modes, max_iterations


# Reassociation lets the sums vectorise.
fused_kernel = numba.njit(fastmath={"reassoc", "contract"}, error_model="numpy", nogil=True)(_iterate)
with suppress(RuntimeError):  # the service's user has nowhere to write a cache, and compiles each time
    fused_kernel.enable_caching()
