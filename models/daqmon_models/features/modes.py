"""The VMD modes in a class's time: each one's energy along the stroke, and how fast it dies away."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from daqmon_models.arrays import RATE_HZ, RECORD_MS, RECORD_SAMPLES, Floats, decibels
from daqmon_models.features.alignment import Warp
from daqmon_models.features.observation import Observation
from daqmon_models.signal.interference import NOISE_HZ

CELLS = 120
_CELL_MS = RECORD_MS / CELLS
CELL_MS = (np.arange(CELLS) + 0.5) * _CELL_MS
_SAMPLES = np.arange(RECORD_SAMPLES)
_A_MS = RATE_HZ / 1e3  # samples
_CHATTER_MS = 1.25  # after an impact, before it rings freely
_NULL_FILL = 0.3
_LEANING = 0.3
_SLOWEST_DB_A_MS = 0.05  # a slower decay than this is no yardstick for a change


@dataclass(frozen=True)
class AlignedModes:
    """Cut before each impact and moved, so that each impact falls at the template's time and rings at its own pace."""

    vibration: Floats
    modes: Floats  # (modes, samples)
    power: Floats  # (modes, cells), in g², less the steady noise
    noise: Floats  # that each mode may hold
    free: NDArray[np.bool_]  # cells in which an impact rings freely, both here and in the template

    @classmethod
    def of(cls, seen: Observation, warp: Warp, splice_ms: float) -> Self:
        cuts = np.round((warp.impact_ms - splice_ms) * _A_MS).astype(int)
        shifts = np.round(warp.shift_ms(warp.impact_ms) * _A_MS).astype(int)
        piece = np.maximum(np.searchsorted(cuts, _SAMPLES, "right") - 1, 0)
        wanted = _SAMPLES + shifts[piece]
        # Where the next impact comes early, the piece runs out, and is filled with its own mirror image.
        last = np.minimum(np.append((cuts + shifts)[1:], RECORD_SAMPLES), RECORD_SAMPLES)[piece] - 1
        source = np.minimum(np.abs(last - np.abs(wanted - last)), RECORD_SAMPLES - 1)
        modes = seen.decomposition.modes.take(source, axis=1)

        width = RECORD_SAMPLES // CELLS
        impact = piece[::width]
        whole = (piece[width - 1 :: width] == impact) & (wanted <= last)[width - 1 :: width]
        free = whole & (CELL_MS - warp.impact_ms[impact] > _CHATTER_MS)
        gains = mode_gains(seen)
        cells = modes.reshape(len(modes), CELLS, width)
        power = np.vecdot(cells, cells) / width - (gains @ seen.background.steady)[:, None]
        return cls(seen.vibration[source], modes, np.maximum(power, 0), gains @ seen.background.possible, free)

    def decays(self, usual: Floats, starts_ms: Floats, range_db: float, margin: float) -> tuple[float, Floats]:
        """How much faster than the `usual` power the modes die away, in percent: all together, and each.

        Each run of cells from one of `starts_ms` to the next keeps its own level. Only cells that are clear of this
        record's noise count, so noise does not bias the change.
        """
        expected = usual * self.power.sum() / max(float(usual.sum()), 1e-300)
        expected += 1e-12 * expected.max() + 1e-100
        floor = np.maximum(margin * self.noise, expected.max(axis=1) * 10 ** (-range_db / 10))[:, None]
        since_start_ms = CELL_MS[:, None] - starts_ms
        settled = self.free & (np.abs(since_start_ms) > _CHATTER_MS).all(axis=1)
        weights = settled * (expected > floor) * expected / (expected + floor)
        run = (since_start_ms > 0).sum(axis=1)
        same_run = (run[:, None] == np.arange(run[-1] + 1)).astype(float)

        def run_mean(values: Floats) -> Floats:
            return np.asarray(((weights * values) @ same_run / np.maximum(weights @ same_run, 1e-12))[:, run])

        ratio = self.power / expected
        # Two resonances beat, and the logarithm of a null is wild, so a share of the run's level is added first.
        change_db = decibels(ratio / np.maximum(run_mean(ratio), 1e-12) + _NULL_FILL) * (1 + 1.3 * _NULL_FILL)
        levers = weights * (CELL_MS - run_mean(CELL_MS))
        faster = -(levers * change_db).sum(axis=1)
        usual_fall = -(levers * decibels(expected)).sum(axis=1)
        usual_fall = np.maximum(usual_fall, _SLOWEST_DB_A_MS * (levers @ CELL_MS) + 1e-9)
        together = faster.sum() / usual_fall.sum()
        # A mode with few clear cells says little, and leans on the others.
        leaning = _LEANING * usual_fall.mean()
        return 100 * float(together), 100 * (faster + leaning * together) / (usual_fall + leaning)


def mode_gains(seen: Observation) -> Floats:
    """(modes, `NOISE_HZ`): the share of power at each frequency that ends in each mode, once VMD has settled."""
    offsets = (NOISE_HZ - seen.decomposition.center_hz[:, None]) / RATE_HZ
    pull = 1 / (seen.recipe.vmd_alpha * offsets**2 + 1e-9)
    return np.asarray((pull / (1 + pull.sum(axis=0))) ** 2)
