"""Every accuracy figure of the README. All are synthetic."""

from functools import partial

import numpy as np

from benchmarks.common import table
from benchmarks.field import naming, year
from benchmarks.life import life_tables
from daqmon.base.batches import parallel_map

DESIGNS = range(8)  # development used designs from 20 on
# Each generator, with the severity at which it is scored.
GENERATORS = {"spring": 2.0, "magnetic": 2.0, "hydraulic": 2.0, "drawn": 1.0, "pneumatic": 2.0}
NAMING_SEVERITY = {"spring": 1.5, "magnetic": 1.5, "pneumatic": 1.5}


def percents(trial, description):
    results = parallel_map(trial, DESIGNS, description)
    return " / ".join(f"{100 * np.concatenate(column).mean():.1f}" for column in zip(*results, strict=True))


def year_row(generator, severity):
    bare = partial(year, generator, full_rig=False, severity=severity)
    full = partial(year, generator, full_rig=True, severity=1.0, history=30)
    return [f"`{generator}`", f"{severity:g}", percents(bare, generator), percents(full, generator)]


def naming_row(generator, severity):
    trials = [partial(naming, generator, severity=severity, sister=sister) for sister in (False, True)]
    return [f"`{generator}`", *(percents(trial, generator) for trial in trials)]


if __name__ == "__main__":
    life_tables()
    table(
        "Percent of healthy operations not called normal / of faults not flagged (synthetic)",
        ["Generator", "Severity", "One accelerometer, one afternoon", "Full rig, 30 more from service, severity 1"],
        [year_row(*pair) for pair in GENERATORS.items()],
    )
    table(
        "Percent named / misnamed / resembling its own fault / resembling another,"
        " from one example, on the full rig (synthetic)",
        ["Generator", "The same breaker", "Its sister"],
        [naming_row(*pair) for pair in NAMING_SEVERITY.items()],
    )
