"""The three methods on simulated breakers: their rates, and detection against severity.

Each breaker is trained in one afternoon, on two of the three published faults, and tested all year on every fault.
"""

import sys

import numpy as np

from benchmarks.common import table
from daqmon.base.batches import parallel_map
from daqmon.commissioning.evaluation import TrialOutcome, rates
from daqmon_drivers.sim.mechanism import FAULTS, PUBLISHED_FAULTS, Mechanism
from daqmon_models.settings import DEFAULT_METHOD, METHODS, Settings
from daqmon_models.waveform import Waveform
from tests.support.signals import dataset, made, train

FIRST_SEED = int(sys.argv[1]) if len(sys.argv) > 1 else 2_000
SEEDS = range(FIRST_SEED, FIRST_SEED + 12)
FAULT_NAMES = [name for name in FAULTS if name not in ("normal", "no_movement")]
SEVERITIES = (0.125, 0.25, 0.5, 0.75, 1.0)
RATES = ["False alarms", "Faults called normal", "Known named", "Unseen called new"]


def fitted(seed, method=DEFAULT_METHOD, count=20):
    known = ["normal", *(name for name in PUBLISHED_FAULTS if name != PUBLISHED_FAULTS[seed % 3])]
    signals = {label: made(label, count, seed, Mechanism.healthy(seed)) for label in known}
    return train(dataset(**signals), Settings(method=method)).model


def all_year(seed, label, count, severity=1.0):
    return map(Waveform, made(label, count, seed + 10**6, Mechanism.healthy(seed), severity=severity, all_year=True))


def percents(method, count):
    def trial(seed):
        model = fitted(seed, method, count)
        return [
            TrialOutcome(f"{seed} {label} {number}", label, label in model.classes_, model.diagnose(waveform).answer)
            for label in ["normal", *FAULT_NAMES]
            for number, waveform in enumerate(all_year(seed, label, 150 if label == "normal" else 15))
        ]

    found = rates([outcome for outcomes in parallel_map(trial, SEEDS, method) for outcome in outcomes])
    return [rate.percent for rate in found.values()][: len(RATES)]


def detected(seed):
    model = fitted(seed)
    return [
        [
            np.mean([model.diagnose(one).verdict.is_fault for one in all_year(seed, label, 10, size)])
            for size in SEVERITIES
        ]
        for label in FAULT_NAMES
    ]


def detection():
    shares = np.mean(parallel_map(detected, SEEDS, "severities"), axis=0)
    rows = [
        [f"`{label}`", *(round(100 * share) for share in row)] for label, row in zip(FAULT_NAMES, shares, strict=True)
    ]
    table("Percent detected by the default, against severity (synthetic)", ["Fault", *map(str, SEVERITIES)], rows)


if __name__ == "__main__":
    runs = [(name, 20) for name in METHODS] + [(DEFAULT_METHOD, 10)]
    rows = [[f"`{name}`", count, *percents(name, count)] for name, count in runs]
    table(f"Percent, on {len(SEEDS)} simulated breakers (synthetic)", ["Method", "Records a class", *RATES], rows)
    detection()
