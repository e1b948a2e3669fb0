"""Both papers' experiments on simulated breakers, with the published figures beside ours.

As in the papers, training and test records come from the same afternoon.
"""

import numpy as np
from PyEMD import EMD
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from benchmarks.common import best_ms, table
from daqmon.base.parallel import parallel_map
from daqmon_drivers.sim.mechanism import PUBLISHED_FAULTS, Mechanism
from daqmon_models import MultiLayerClassifier, OroClassifier, SegmentStatistics, VmdLsvd, lsvd, segment_statistics, vmd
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


def accuracy(answers, labels, unseen=None):
    return [np.mean(answers[labels == label] == ("new_fault" if label == unseen else label)) for label in LABELS]


def first_paper(training, tests, labels, unseen=None):
    seen = labels != unseen
    for classifier in (MultiLayerClassifier(), SVC(C=10)):
        yield accuracy(classifier.fit(training[seen], labels[seen]).predict(tests), labels, unseen)


def second_paper(training, tests, labels, unseen):
    seen = labels != unseen
    oro = OroClassifier().fit(training[seen], labels[seen])
    for classifier in (RandomForestClassifier(random_state=0), make_pipeline(StandardScaler(), SVC(C=10))):
        classifier.fit(training[seen][:, oro.selected_], labels[seen])
        yield accuracy(classifier.predict(tests[:, oro.selected_]), labels, unseen)
    layers = oro.decide(tests)
    yield accuracy(np.where(layers.healthy_distance <= 1, "normal", layers.fault), labels, unseen)
    yield accuracy(oro.predict(tests), labels, unseen)


def experiments(seed):
    signals = np.array([made(label, 40, seed, Mechanism.healthy(seed)) for label in LABELS])
    halves, labels = [np.concatenate(half) for half in np.split(signals, 2, axis=1)], np.repeat(LABELS, 20)
    modes, segments = VmdLsvd().fit(signals[0, :20]), SegmentStatistics().fit(halves[0], labels)

    def whole_matrix(records):
        found = (vmd(one, RATE_HZ, init=modes.center_hz_, max_iterations=8) for one in records)
        return np.array([np.linalg.svdvals(one.modes) for one in found])

    local = list(map(modes.transform, halves))
    return [
        *first_paper(*local, labels),
        *first_paper(*map(whole_matrix, halves), labels),
        *first_paper(*local, labels, "poor_lubrication"),
        *second_paper(*map(segments.transform, halves), labels, "loose_base"),
    ]


def classification():
    ours = 100 * np.mean(parallel_map(experiments, SEEDS, "breakers"), axis=0)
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
