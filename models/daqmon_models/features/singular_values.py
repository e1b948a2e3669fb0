"""Singular-value features of a mode matrix."""

import numpy as np

from daqmon_models.arrays import Floats

BLOCKS = 30


def largest_singular_values(blocks: Floats) -> Floats:
    """Of each (K, n) matrix in a stack, by way of its small K × K Gram matrix."""
    return np.asarray(np.sqrt(np.maximum(np.linalg.eigvalsh(blocks @ blocks.transpose(0, 2, 1))[:, -1], 0)))


def lsvd(modes: Floats, blocks: int = BLOCKS) -> Floats:
    """Local SVD: cut the (K, N) matrix into equal blocks in time and keep each one's largest singular value."""
    width = modes.shape[1] // blocks
    return largest_singular_values(modes[:, : width * blocks].reshape(len(modes), blocks, width).transpose(1, 0, 2))
