"""The time to judge one record with its coil current, by a model that knows every fault, on the plain install."""

import time

import numpy as np

from benchmarks.common import table
from benchmarks.field import Site, trained

GENERATORS = ("spring", "hydraulic", "drawn")


def times_ms(generator):
    site = Site(generator, 0, True, np.random.default_rng(0))
    model = trained(site.afternoon() + site.faulty_days(site.world.FAULTS, 1, 1.4, 1.6))
    for _, waveform in site.healthy_days(50) + site.faulty_days(site.world.FAULTS, 5, 1.5, 2.0):
        began_s = time.perf_counter()
        model.diagnose(waveform)
        yield 1e3 * (time.perf_counter() - began_s)


if __name__ == "__main__":
    found = [ms for generator in GENERATORS for ms in times_ms(generator)]
    row = [len(found), np.median(found), max(found)]
    table("Diagnosis of healthy and faulty records (synthetic)", ["Records", "Median ms", "Worst ms"], [row])
