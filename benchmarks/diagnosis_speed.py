"""The time that each call of the Python library takes, in a process with a user's default number of BLAS threads."""

import os
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from itertools import count

import numpy as np

from benchmarks.common import best_ms, table
from benchmarks.field import Site
from daqmon_models import BreakerClassifier, BreakerMonitor, Template, VmdLsvd, align

GENERATORS = ("spring", "hydraulic", "drawn")


def ms_a_record(generator):
    site = Site(generator, 0, False, np.random.default_rng(0))
    healthy = np.array([waveform.samples_g for _, waveform in site.afternoon()])
    tests = site.healthy_days(40) + site.faulty_days(site.world.FAULTS, 1, 1.5, 2.0)
    records = np.array([waveform.samples_g for _, waveform in tests])
    model, template, transformer = BreakerClassifier().fit(healthy), Template.fit(healthy), VmdLsvd().fit(healthy)
    times = (datetime(2030, 1, 1, tzinfo=UTC) + timedelta(weeks=week) for week in count())

    def observe():
        monitor = BreakerMonitor(model)
        for record in records:
            monitor.observe(record, time=next(times))

    return {
        "`fit`": best_ms(lambda: BreakerClassifier().fit(healthy), 3) / len(healthy),
        "`predict`": best_ms(lambda: model.predict(records), 3) / len(records),
        "`explain`": best_ms(lambda: [model.explain(record) for record in records], 3) / len(records),
        "`observe`, which also learns": best_ms(observe, 1) / len(records),
        "`align`": best_ms(lambda: [align(record, template) for record in records], 3) / len(records),
        "`VmdLsvd.transform`": best_ms(lambda: transformer.transform(records), 3) / len(records),
    }


def main():
    found = [ms_a_record(generator) for generator in GENERATORS]
    rows = [[call, np.mean([one[call] for one in found])] for call in found[0]]
    table("The library, on healthy and faulty records (synthetic)", ["Call", "ms a record"], rows)


if __name__ == "__main__":
    # The benchmarks' package has limited this process to one thread. In the child, NumPy and SciPy load before it can.
    default = {name: value for name, value in os.environ.items() if name != "OPENBLAS_NUM_THREADS"}
    program = "import scipy.linalg; from benchmarks.diagnosis_speed import main; main()"
    subprocess.run([sys.executable, "-c", program], env=default, check=True)
