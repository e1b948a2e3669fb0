"""Local singular value decomposition (LSVD) of a matrix of modes."""

import numpy as np
from numpy.typing import ArrayLike

from daqmon_models.arrays import Floats, finite_array

BLOCKS = 30


def largest_singular_values(blocks: Floats) -> Floats:
    """The largest singular value of each (K, n) matrix in a stack, by way of its small K × K Gram matrix."""
    return np.asarray(np.sqrt(np.maximum(np.linalg.eigvalsh(blocks @ blocks.mT)[:, -1], 0)))


def lsvd(modes: ArrayLike, blocks: int = BLOCKS) -> Floats:
    """Cut a (modes, samples) matrix into equal blocks in time, and give each block's largest singular value.

    The result has shape (blocks,) and the unit of the modes. Samples that do not fill a block are left out. This is the
    feature of the VMD and multi-layer classifier paper, which uses 30 blocks.
    """
    matrix = finite_array(modes, "modes", "(modes, samples)")
    if not 1 <= blocks <= matrix.shape[1]:
        raise ValueError(f"blocks must be from 1 to the number of samples, {matrix.shape[1]}")
    width = matrix.shape[1] // blocks
    return largest_singular_values(matrix[:, : width * blocks].reshape(len(matrix), blocks, width).transpose(1, 0, 2))
