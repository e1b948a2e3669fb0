"""What each feature adds: the faults that are flagged when it is left out, on three generators and the simulator."""

from dataclasses import replace

import numpy as np

from benchmarks.common import table
from benchmarks.field import trained, year_records
from daqmon.base.batches import parallel_map
from daqmon_drivers.sim.mechanism import FAULTS, Mechanism
from daqmon_models.features.extraction import Feature
from daqmon_models.waveform import Waveform
from tests.support.signals import made

DESIGNS = range(40, 44)
SOURCES = ("spring", "hydraulic", "drawn", "simulator")
LEFT_OUT = {feature.value: [feature] for feature in Feature} | {"both of VMD": [Feature.LSVD, Feature.MODE]}


def operations(source, design):
    if source != "simulator":
        return year_records(source, design, full_rig=True, severity=1.0, healthy_tests=0, each_fault=6)
    breaker, faults = Mechanism.healthy(design), sorted(FAULTS.keys() - {"normal", "no_movement"})
    tests = [
        (name, Waveform(one)) for name in faults for one in made(name, 6, design, breaker, severity=0.6, all_year=True)
    ]
    return [("normal", Waveform(one)) for one in made("normal", 20, design, breaker)], tests


def flagged(job):
    """For each faulty record: its name, and whether it is flagged with every feature, and then without each."""
    training, tests = operations(*job)
    model = trained(training)
    reference = model.reference
    references = [reference]
    for features in LEFT_OUT.values():
        left_out = np.isin(reference.extractor.kinds, features)
        references.append(replace(reference, rows=np.where(left_out, np.nan, reference.rows)))
    rows = []
    for label, waveform in tests:
        if found := model.compare(waveform):
            distances = [one.compare_features(found.features, found.scope).distance for one in references]
            rows.append((f"{label} of `{job[0]}`", np.array(distances) > 1))
    return rows


if __name__ == "__main__":
    jobs = [(source, design) for source in SOURCES for design in DESIGNS]
    labels, flags = map(
        np.array, zip(*(row for rows in parallel_map(flagged, jobs, "breakers") for row in rows), strict=True)
    )
    faults = np.unique(labels)
    by_fault = 100 * np.array([flags[labels == fault].mean(axis=0) for fault in faults])
    rows = []
    for column, name in enumerate(LEFT_OUT, 1):
        loss = by_fault[:, 0] - by_fault[:, column]
        most = f"{faults[loss.argmax()]}, by {loss.max():.0f} points" if loss.max() > 0 else "none"
        rows.append([name, by_fault[:, column].mean(), most])
    title = f"Percent of {len(faults)} early faults flagged; all features give {by_fault[:, 0].mean():.1f} (synthetic)"
    table(title, ["Left out", "Flagged", "Fault that loses most"], rows)
