"""Both papers' experiments on simulated breakers, with the published figures beside ours.

As in the papers, training and test records come from the same afternoon.
"""

import numpy as np
from daqmon_models.features.observation import Observation, usual_centers_hz
from daqmon_models.features.recipe import Recipe
from daqmon_models.features.segment_statistics import segment_statistics
from daqmon_models.features.singular_values import lsvd
from daqmon_models.gates.machines import Forest, Svm, stacked
from daqmon_models.methods import segment_oro, vmd_mlc
from PyEMD import EMD

from benchmarks.common import best_ms, table
from daqmon.base.parallel import each
from daqmon_drivers.sim.mechanism import PUBLISHED_FAULTS, Mechanism
from daqmon_models import vmd
from daqmon_models.settings import Settings
from daqmon_models.waveform import Waveform
from tests.support.signals import RATE_HZ, TABLE_1, made, table_1

SEEDS = range(3_000, 3_010)
LABELS = ("normal", *PUBLISHED_FAULTS)
# Percent right, in the order of LABELS. None is a figure that the paper does not give.
PUBLISHED = {
    "Table 2: LSVD, layered": (90, 100, 100, 100),
    "Table 2: LSVD, plain SVM": (95, 100, 100, 85),
    "Table 3: whole-matrix SVD, layered": (70, 75, 95, 85),
    "Table 3: whole-matrix SVD, plain SVM": (65, 55, 100, 70),
    "Table 4: poor lubrication unseen, layered": (None, None, None, 100),
    "Table 4: poor lubrication unseen, plain SVM": (None, None, None, 0),
    "Table 5: loose base unseen, forest": (100, 100, 0, 100),
    "Table 5: loose base unseen, SVM": (100, 100, 0, 100),
    "Table 6: loose base unseen, O-R": (100, 100, 0, 100),
    "Table 6: loose base unseen, O-R-O": (100, 100, 100, 100),
}


def answer(decision):
    return "normal" if decision.distance <= 1 else decision.fault or "new_fault"


def accuracy(classify, tests, unseen=None):
    return [
        np.mean([classify(one) == ("new_fault" if label == unseen else label) for one in tests[label]])
        for label in LABELS
    ]


def first_paper(training, tests, features, unseen=None):
    rows = {label: np.array(list(map(features, some))) for label, some in training.items() if label != unseen}
    faults = {label: some for label, some in rows.items() if label != "normal"}
    layered = vmd_mlc.Classifier.from_features(rows["normal"], faults, Settings())
    plain = Svm.fit(rows, vmd_mlc.common_scale(stacked(rows)[0]))
    yield accuracy(lambda seen: answer(layered.decide_features(features(seen))), tests, unseen)
    yield accuracy(lambda seen: plain.name(features(seen)), tests, unseen)


def second_paper(training, tests, unseen):
    faults = {label: some for label, some in training.items() if label not in ("normal", unseen)}
    oro = segment_oro.Classifier.fit(training["normal"], faults, Settings())
    rows = {label: np.array([oro.features(seen) for seen in training[label]]) for label in ("normal", *faults)}

    def o_r(row):
        return "normal" if oro.healthy.distance(row) <= 1 else oro.forest.name(row)

    for name in (Forest.fit(rows).name, Svm.fit(rows).name, o_r):
        yield accuracy(lambda seen, name=name: name(oro.features(seen)), tests, unseen)
    yield accuracy(lambda seen: answer(oro.decide(seen, None)), tests, unseen)


def experiments(seed):
    signals = {label: made(label, 40, seed, Mechanism.healthy(seed)) for label in LABELS}
    center_hz = usual_centers_hz(np.array(signals["normal"][:20]))
    seen = {
        label: [Observation.of(Waveform(signal), center_hz, Recipe()) for signal in some]
        for label, some in signals.items()
    }
    halves = [{label: some[half] for label, some in seen.items()} for half in (slice(20), slice(20, 40))]

    def local(one):
        return lsvd(one.decomposition.modes)

    return [
        *first_paper(*halves, local),
        *first_paper(*halves, lambda one: np.linalg.svdvals(one.decomposition.modes)),
        *first_paper(*halves, local, "poor_lubrication"),
        *second_paper(*halves, "loose_base"),
    ]


def classification():
    ours = 100 * np.mean(each(experiments, SEEDS, "breakers"), axis=0)
    rows = [
        [
            name,
            *(
                f"{mine:.0f} ({'–' if theirs is None else theirs})"
                for mine, theirs in zip(found, published, strict=True)
            ),
        ]
        for (name, published), found in zip(PUBLISHED.items(), ours, strict=True)
    ]
    table(f"Percent right on {len(SEEDS)} breakers (synthetic), with the published figure", ["", *LABELS], rows)


def decomposition():
    def correlations(split):
        draws = map(table_1, range(20))
        return np.mean(
            [np.abs(np.corrcoef(events, split(signal))[:5, 5:]).max(axis=1) for events, signal in draws], axis=0
        )

    splits = {"VMD": lambda signal: vmd(signal, RATE_HZ, 5).modes, "EMD": EMD()}
    rows = [[name, *(f"{value:.2f}" for value in correlations(split))] for name, split in splits.items()]
    title = "Each event's correlation with its best mode, Table 1's signal, mean of 20 draws (synthetic)"
    table(title, ["", *(f"{hz:.0f} Hz" for hz in TABLE_1[:, 2])], rows)


def extraction_time():
    [signal] = made("normal", 1)
    ways = {
        "17 statistics of 29 segments": lambda: segment_statistics(signal, 132),
        "the same of each EMD mode": lambda: [segment_statistics(mode, 132) for mode in EMD()(signal)],
        "VMD and LSVD": lambda: lsvd(vmd(signal, RATE_HZ).modes),
    }
    table("Feature extraction (synthetic)", ["", "ms a record"], [[name, best_ms(way)] for name, way in ways.items()])


if __name__ == "__main__":
    classification()
    decomposition()
    extraction_time()
