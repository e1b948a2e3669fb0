"""VMD-LSVD levels: the largest singular value of the modes in each block of the aligned stroke."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import fft

from daqmon_models.arrays import RATE_HZ, Floats, finite_array, samples_in, smoothed, windows
from daqmon_models.features.aligner import Template
from daqmon_models.signal.cleaning import NOISE_HZ
from daqmon_models.signal.decomposition import ALPHA, Decomposition, vmd, vmd_of_spectrum

BLOCKS = 30  # as in the paper
MODES = 10
BLOCK_MS = 2.0
GROUPS = {"low": slice(0, 3), "middle": slice(3, 6), "high": slice(6, 10)}  # of the modes, by frequency

_ITERATIONS = 4  # few, since they start from centres that have already converged
_WHITENING_HZ = 500.0  # the breadth over which the usual spectrum is smoothed
_WHITENING_RANGE = 1e-3  # in power; weaker bands are not raised further
_PASSBAND_EDGE_HZ = (10_000.0, 11_000.0)  # a spike rings for long at the edge of the anti-alias filter
_LEAD_MS = 0.6  # a block starts this long before its impact's steepest rise
_FIRST_SPAN_BLOCKS = 2
_USED_SHARE = 0.9  # of the time to the next impact, which may come early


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


@dataclass(frozen=True)
class Blocks:
    """The blocks of the aligned stroke, in the template's time. Each follows one impact, and moves with it.

    Consecutive blocks form spans, which lengthen as the ringing decays. A span's level is the median of its blocks',
    so that a burst of interference in one block does not count.
    """

    impact: NDArray[np.intp]
    span: NDArray[np.intp]
    start_ms: Floats

    @classmethod
    def of(cls, template: Template, length_ms: float) -> Self:
        rows, span = [], 0
        for impact, (at_ms, next_ms) in enumerate(pairwise([*template.impact_ms, length_ms])):
            count = max(int(_USED_SHARE * (next_ms - at_ms) / BLOCK_MS), 1)
            first, size = 0, _FIRST_SPAN_BLOCKS
            while first < count:
                # What is left over joins the last span.
                end = first + size if first + 2 * size <= count else count
                rows += [(impact, span, at_ms - _LEAD_MS + BLOCK_MS * block) for block in range(first, end)]
                first, size, span = end, size + 1, span + 1
        impacts, spans, starts_ms = np.transpose(rows)
        return cls(impacts.astype(np.intp), spans.astype(np.intp), starts_ms)

    @cached_property
    def span_starts(self) -> NDArray[np.intp]:
        """The first block of each span."""
        return np.flatnonzero(np.diff(self.span, prepend=-1))

    @cached_property
    def is_first(self) -> NDArray[np.bool_]:
        """Whether each block is the first of its impact."""
        return np.diff(self.impact, prepend=-1) > 0

    def holding(self, times_ms: Sequence[float], shift_ms: Floats) -> NDArray[np.bool_]:
        """For each block of a record with these shifts, whether any of the record's `times_ms` falls in it."""
        since_ms = np.array(times_ms)[:, None] - (self.start_ms + shift_ms[self.impact])
        return np.asarray(((since_ms >= 0) & (since_ms < BLOCK_MS)).any(axis=0))

    def span_means(self, values: Floats) -> Floats:
        """The mean over each span, along the last axis."""
        return np.asarray(np.add.reduceat(values, self.span_starts, axis=-1) / np.bincount(self.span))

    def span_medians(self, values: Floats) -> Floats:
        """The median over each span of (groups, blocks) values. NaNs are left out, unless a span has nothing else."""
        place = np.arange(self.span.size) - self.span_starts[self.span]
        table = np.full((len(values), self.span_starts.size, place.max() + 1), np.nan)
        table[:, self.span, place] = values
        table.sort()
        count = np.isfinite(table).sum(axis=-1)
        group, span = np.indices(count.shape, sparse=True)
        return np.asarray((table[group, span, (count - 1) // 2] + table[group, span, count // 2]) / 2)


@dataclass(frozen=True)
class ModeBank:
    """How every record of one sensor is split into the same modes.

    The record is whitened by the usual spectrum first. Otherwise VMD would spend its modes on the few loudest lines.
    """

    gain: Floats  # at each of `NOISE_HZ`
    center_hz: Floats

    @classmethod
    def fit(cls, records_g: Sequence[Floats]) -> Self:
        """Learn the whitening and the modes' centres from healthy records."""
        length = min(map(len, records_g))
        spectra = fft.dct(np.array([record[:length] for record in records_g])) ** 2
        power = np.mean(spectra / spectra.mean(axis=1, keepdims=True), axis=0)
        hz = _dct_hz(length)
        smooth = smoothed(power, _WHITENING_HZ / hz[1])
        gain = (smooth + _WHITENING_RANGE * smooth.max()) ** -0.5 * np.interp(hz, _PASSBAND_EDGE_HZ, (1, 0))
        # VMD's centres depend on the power spectrum alone, so one signal with the mean spectrum stands for all.
        whitened = power * gain**2
        start_hz = np.interp((np.arange(MODES) + 0.5) / MODES, np.cumsum(whitened) / whitened.sum(), hz)
        found = vmd(fft.idct(np.sqrt(whitened)), RATE_HZ, MODES, init=start_hz, tolerance=1e-4, max_iterations=50)
        return cls(np.interp(NOISE_HZ, hz, gain), found.center_hz)

    def decompose(self, vibration_g: Floats) -> Decomposition:
        """The modes of a record, in the order of `center_hz`.

        Two modes on one line may end in either order, and sorting would then swap their levels between records.
        """
        whitened = fft.dct(vibration_g, norm="ortho") * np.interp(_dct_hz(vibration_g.size), NOISE_HZ, self.gain)
        return vmd_of_spectrum(whitened, RATE_HZ, self.center_hz, ALPHA, 0, _ITERATIONS)

    @cached_property
    def power_response(self) -> Floats:
        """The share of the power at each of `NOISE_HZ` (columns) that each mode takes, by VMD's Wiener filters."""
        pull = 1 / (ALPHA * ((NOISE_HZ - self.center_hz[:, None]) / RATE_HZ) ** 2 + 1e-9)
        return np.asarray((self.gain * pull / (1 + pull.sum(axis=0))) ** 2)


def _dct_hz(length: int) -> Floats:
    return np.arange(length) * RATE_HZ / (2 * length)


def block_powers(modes: Floats, blocks: Blocks, template: Template, shift_ms: Floats) -> Floats:
    """LSVD² per sample, for each group of modes (rows) and block (columns).

    It is NaN where the record lacks the block, or the next impact has come so early as to fall in it.
    """
    width = samples_in(BLOCK_MS)
    starts_ms = blocks.start_ms + shift_ms[blocks.impact]
    next_ms = np.append((template.impact_ms + shift_ms)[1:], np.inf)[blocks.impact]
    starts = np.round(starts_ms * RATE_HZ / 1e3).astype(np.intp)
    is_recorded = (starts > -width / 2) & (starts + width <= modes.shape[1])
    is_clear = blocks.is_first | (starts_ms + BLOCK_MS < next_ms)
    stack = windows(modes, width).transpose(1, 0, 2)[starts.clip(0, modes.shape[1] - width)]
    values = np.array([largest_singular_values(stack[:, group]) for group in GROUPS.values()])
    return np.where(is_recorded & is_clear, values**2 / width, np.nan)
