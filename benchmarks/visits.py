"""How often `daqmon compare` says "changed" of two visits in mild weather, with the sensor mounted afresh each time."""

from collections import defaultdict

import numpy as np

from benchmarks.common import table
from benchmarks.generators import drawn, hydraulic, spring
from benchmarks.generators.common import LEAD
from daqmon.domain.capture import Channel
from daqmon.visit.comparison import compare_sensor
from daqmon.visit.recordings import SensorRecords
from daqmon_models.waveform import Waveform

DESIGNS = range(100, 112)  # the allowances were chosen on designs 20 to 29
MOUNTING_DB = 2.0  # either way
AIR_C = (5, 25)
CASES = ("healthy", "healthy sister", "early fault", "serious fault", "serious fault, against a sister")


def visit(generator, breaker, rng):
    gain, conditions = 10 ** (rng.uniform(-MOUNTING_DB, MOUNTING_DB) / 20), generator.Conditions(rng.uniform(*AIR_C))
    records_g = (generator.operate(breaker, conditions, rng)[0][LEAD:].astype(np.float64) for _ in range(3))
    return [Waveform(gain * record_g) for record_g in records_g]


def is_changed(before, after, sister):
    earlier, later = (
        SensorRecords(Channel(name="A"), {f"{side} {number}": one for number, one in enumerate(waveforms)})
        for side, waveforms in (("before", before), ("after", after))
    )
    return compare_sensor(earlier, later, "after 0", sister).verdict == "changed"


def later_breakers(generator, design):
    """Each case, with the breaker of the later visit and whether it is a sister."""
    healthy = generator.build(design)
    for unit in range(1, 5):
        yield "healthy", healthy, False
        yield "healthy sister", generator.build(design, unit), True
    for fault in generator.FAULTS.values():
        yield "early fault", fault(healthy, 1), False
        yield "serious fault", fault(healthy, 2), False
        yield "serious fault, against a sister", fault(generator.build(design, 1), 2), True


def main():
    rows = []
    for generator in (drawn, spring, hydraulic):
        changed = defaultdict(list)
        for design in DESIGNS:
            rng = np.random.default_rng([design, 23])
            earlier = [visit(generator, generator.build(design), rng) for _ in range(4)]
            for number, (case, breaker, sister) in enumerate(later_breakers(generator, design)):
                before, after = earlier[number // 2 % len(earlier)], visit(generator, breaker, rng)
                for count in (3, 1):
                    changed[count, case].append(is_changed(before[:count], after[:count], sister))
        name = generator.__name__.rpartition(".")[2]
        rows += [[name, count, *(100 * float(np.mean(changed[count, case])) for case in CASES)] for count in (3, 1)]
    table("Percent called changed, over every kind of fault", ["generator", "records a side", *CASES], rows)


if __name__ == "__main__":
    main()
