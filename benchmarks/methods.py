"""The three methods on simulated breakers: their rates, detection against severity, and what each view adds.

Each breaker is trained in one afternoon, on two of the three published faults, and tested all year on every fault.
"""

import sys
from collections import defaultdict

import numpy as np

from benchmarks.common import table
from daqmon.base.parallel import each
from daqmon_drivers.sim.mechanism import CONDITIONS, PUBLISHED_FAULTS, Mechanism
from daqmon_models.features.views import View
from daqmon_models.settings import DEFAULT_METHOD, Settings, method_names
from daqmon_models.training.evaluation import Outcome, rates
from daqmon_models.training.fitting import train
from daqmon_models.waveform import Waveform
from tests.support.signals import dataset, made

FIRST_SEED = int(sys.argv[1]) if len(sys.argv) > 1 else 2_000
SEEDS = range(FIRST_SEED, FIRST_SEED + 12)
FAULTS = [name for name in CONDITIONS if name not in ("normal", "no_movement")]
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
            Outcome(f"{seed} {label} {number}", label, label in model.records, model.diagnose(waveform).answer)
            for label in ["normal", *FAULTS]
            for number, waveform in enumerate(all_year(seed, label, 150 if label == "normal" else 15))
        ]

    found = rates([outcome for outcomes in each(trial, SEEDS, method) for outcome in outcomes])
    return [rate.percent for rate in found.values()][: len(RATES)]


def views_outside(seed):
    """For each fault and severity, which of the baseline's gates each record falls outside."""
    model = fitted(seed)
    return {
        (label, severity): [
            [model.reference.profile.compare(model.observe(waveform)).outside(view) for view in View]
            for waveform in all_year(seed, label, 10, severity)
        ]
        for label in FAULTS
        for severity in SEVERITIES
    }


def detection():
    outside = defaultdict(list)
    for found in each(views_outside, SEEDS, "severities"):
        for key, rows in found.items():
            outside[key] += rows

    def caught(labels, severity, columns=slice(None)):
        return round(100 * np.mean([np.array(outside[label, severity])[:, columns].any(axis=1) for label in labels]))

    rows = [[f"`{label}`", *(caught([label], severity) for severity in SEVERITIES)] for label in FAULTS]
    table("Percent detected by the default, against severity (synthetic)", ["Fault", *map(str, SEVERITIES)], rows)
    rows = []
    for index, view in enumerate(View):
        others = np.arange(len(View)) != index
        loss = {label: caught([label], 0.5) - caught([label], 0.5, others) for label in FAULTS}
        worst = max(loss, key=loss.get)
        needed = f"`{worst}`, by {loss[worst]} points" if loss[worst] else "none"
        rows.append([view.value, caught(FAULTS, 0.5, ~others), caught(FAULTS, 0.5, others), needed])
    title = f"Percent of all faults detected at severity 0.5, where all views give {caught(FAULTS, 0.5)} (synthetic)"
    table(title, ["View", "It alone", "All but it", "Fault that loses most without it"], rows)


if __name__ == "__main__":
    runs = [(name, 20) for name in method_names()] + [(DEFAULT_METHOD, 10)]
    rows = [[f"`{name}`", count, *percents(name, count)] for name, count in runs]
    table(f"Percent, on {len(SEEDS)} simulated breakers (synthetic)", ["Method", "Records a class", *RATES], rows)
    detection()
