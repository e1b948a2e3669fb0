"""Real accelerometers on circuit boards that are dropped until a part fails. It is no breaker.

Clone Dataset-11-rectangular-electronic-SMD-assembly-under-repeated-5-kg-impacts from
github.com/High-Rate-SHM-Working-Group, and run `python -m benchmarks.drops CLONE`.

The data is by Trotter Roberts, Joud N. Satme and Austin R. J. Downey, under CC BY-SA 4.0. Each record is taken at half
speed, so that its 100 ms fill the window, and is cut just before its blow. A board's first 20 drops are its baseline.
"""

import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np

from benchmarks.common import table
from daqmon.base.batches import parallel_map
from daqmon_models import BreakerClassifier, BreakerMonitor

RATE_HZ = 100_000  # half the true rate
BEFORE, SAMPLES = 1_000, 15_000  # 10 ms and 150 ms
BOARD_COLUMN = 2  # the accelerometer that rings
BASELINE_DROPS, LAST_DROPS = 20, 5  # mid-life lies between them
BLOW_SHARE, LEAST_CREST = 0.2, 8.0
DROP_FILES = "*_[0-9][0-9].lvm"
START = datetime(2030, 1, 1, 9, tzinfo=UTC)  # the files have no dates, so each drop counts as a minute after the last
LABORATORY = {"temperature_range_c": (15, 25)}


def record(path):
    """The drop from just before its blow, or None if the record missed the blow."""
    samples = np.loadtxt(path, usecols=BOARD_COLUMN)
    samples -= np.median(samples)
    size = np.abs(samples)
    start = int(np.argmax(size > BLOW_SHARE * size.max())) - BEFORE
    if start < -BEFORE / 2 or size.max() < LEAST_CREST * np.median(size) or start + SAMPLES / 2 > samples.size:
        return None
    # A late blow leaves the record short, and its quiet start fills the rest.
    quiet = np.resize(samples[: (start + BEFORE) // 2], SAMPLES)
    return np.concatenate([quiet[: max(-start, 0)], samples[max(start, 0) :], quiet])[:SAMPLES]


def board(folder):
    numbered = sorted((int(path.stem.rpartition("_")[2]), path) for path in folder.glob(DROP_FILES))
    drops = [(number, samples) for number, path in numbered if (samples := record(path)) is not None]
    row, later = [folder.name.removeprefix("Board "), numbered[-1][0]], drops[BASELINE_DROPS:]
    if not later:
        return [*row, "too few drops", "", "", ""]
    try:
        model = BreakerClassifier(RATE_HZ, **LABORATORY).fit([samples for _, samples in drops[:BASELINE_DROPS]])
    except ValueError:
        return [*row, "training refused", "", "", ""]
    monitor = BreakerMonitor(model)
    found = [monitor.observe(samples, time=START + timedelta(minutes=number)) for number, samples in later]
    warned = next((number for (number, _), one in zip(later, found, strict=True) if one.is_lasting_change), "never")
    flags = [one.verdict.is_fault for one in found]
    first = later[flags.index(True)][0] if any(flags) else "never"
    middle = flags[:-LAST_DROPS]
    return [*row, warned, first, f"{sum(middle)} of {len(middle)}", found[-1].verdict]


if __name__ == "__main__":
    folders = []
    if len(sys.argv) == 2:
        folders = sorted({path.parent for path in Path(sys.argv[1]).glob(f"Data/Board */{DROP_FILES}")})
    if not folders:
        sys.exit(__doc__)
    headings = [
        "Board",
        "Last drop",
        "First warned of",
        "First flagged",
        "Flagged in mid-life",
        "The last drop's verdict",
    ]
    table("Drops to failure (real non-breaker data)", headings, parallel_map(board, folders, "boards"))
