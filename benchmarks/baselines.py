"""How often training refuses a healthy afternoon, or leaves out one of its records. All figures are synthetic."""

from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.common import table
from benchmarks.field import Site
from daqmon.base.batches import parallel_map
from daqmon_models.settings import HEALTHY, Settings, TrainingError
from daqmon_models.training.fitting import train_sensor
from daqmon_models.waveform import Conditions, Row

GENERATORS = ("drawn", "spring", "hydraulic", "magnetic", "pneumatic")
DESIGNS = range(20, 50)
SIZES = (5, 10, 20)


def afternoon(generator, design):
    site = Site(generator, design, True, np.random.default_rng([design, 2]))
    return [waveform for _, waveform in site.afternoon()]


def outcome(name, waveforms):
    """Whether the set was refused, and how many of its records were left out. It prints the reason for either."""
    rows = [Row(HEALTHY, str(number), [waveform]) for number, waveform in enumerate(waveforms)]
    try:
        left_out = train_sensor(rows, Settings())[1].left_out_by_name
    except TrainingError as refusal:
        print(f"{name}: refused: {refusal}", flush=True)
        return 1, 0
    if left_out:
        print(f"{name}: left out {left_out}", flush=True)
    return 0, len(left_out)


def outcomes(generator, design):
    """The outcome of each size of set on each rig. Both rigs see the same operations."""
    full = afternoon(generator, design)
    bare = [replace(waveform, coil_a=None, conditions=Conditions()) for waveform in full]
    return [
        outcome(f"{generator} {design}, {size} records, {rig} rig", waveforms[:size])
        for size in SIZES
        for rig, waveforms in {"bare": bare, "full": full}.items()
    ]


def row(generator):
    totals = np.sum(parallel_map(partial(outcomes, generator), DESIGNS, generator), axis=0)
    return [f"`{generator}`", *(f"{refused} / {left_out}" for refused, left_out in totals)]


if __name__ == "__main__":
    table(
        f"Healthy sets refused / records left out, over {len(DESIGNS)} designs (synthetic)",
        ["Generator", *(f"{size}, {rig} rig" for size in SIZES for rig in ("bare", "full"))],
        [row(generator) for generator in GENERATORS],
    )
