"""Both papers' experiments: on simulated breakers, with the published figures beside ours, or on a user's folder.

As in the papers, the simulated training and test records come from the same afternoon.
"""

from collections import Counter
from functools import partial
from pathlib import Path

import click
import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import StratifiedShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from benchmarks.common import best_ms, table
from benchmarks.paper_plots import draw_figures
from daqmon import read_folder
from daqmon.base.batches import parallel_map
from daqmon.base.options import click_options
from daqmon.cli import options
from daqmon.files.read_options import ReadOptions
from daqmon_drivers.sim.mechanism import PUBLISHED_FAULTS, Mechanism
from daqmon_models import MultiLayerClassifier, OroClassifier, SegmentStatistics, VmdLsvd, lsvd, segment_statistics, vmd
from daqmon_models.papers.novelty import NU
from tests.support.signals import RATE_HZ, TABLE_1, made, table_1

SEEDS = range(3_000, 3_010)
LABELS = ("normal", *PUBLISHED_FAULTS)
FALSE_ALARM_PERCENTS = (0.5, 10)  # ours, and the first paper's own
LEAST_RECORDS = 8  # of each label, half of which train
# Percent right, in the order of LABELS. None is a figure that the paper does not give.
PUBLISHED = {
    "Table 2: LSVD, layered at 0.5%": (90, 100, 100, 100),
    "Table 2: LSVD, layered at 10%": (90, 100, 100, 100),
    "Table 2: LSVD, plain SVM": (95, 100, 100, 85),
    "Table 3: whole-matrix SVD, layered at 0.5%": (70, 75, 95, 85),
    "Table 3: whole-matrix SVD, layered at 10%": (70, 75, 95, 85),
    "Table 3: whole-matrix SVD, plain SVM": (65, 55, 100, 70),
    "Table 4: poor_lubrication unseen, layered at 0.5%": (None, None, None, 100),
    "Table 4: poor_lubrication unseen, layered at 10%": (None, None, None, 100),
    "Table 4: poor_lubrication unseen, plain SVM": (None, None, None, 0),
    "Table 5: loose_base unseen, forest": (100, 100, 0, 100),
    "Table 5: loose_base unseen, SVM": (100, 100, 0, 100),
    "Table 6: loose_base unseen, O-R": (100, 100, 0, 100),
    "Table 6: loose_base unseen, O-R-O": (100, 100, 100, 100),
}


def first_paper(training, tests, labels, kernel):
    """Each classifier's name, and its answers."""
    for percent in FALSE_ALARM_PERCENTS:
        layered = MultiLayerClassifier(false_alarm_percent=percent, **kernel).fit(training, labels)
        yield f"layered at {percent}%", layered.predict(tests)
    yield "plain SVM", SVC(C=10).fit(training, labels).predict(tests)


def second_paper(training, tests, labels, kernel):
    """Each classifier's table, its name, and its answers."""
    oro = OroClassifier(**kernel).fit(training, labels)
    plain = {"forest": RandomForestClassifier(random_state=0), "SVM": make_pipeline(StandardScaler(), SVC(C=10))}
    for name, classifier in plain.items():
        classifier.fit(training[:, oro.selected_], labels)
        yield 5, name, classifier.predict(tests[:, oro.selected_])
    layers = oro.decide(tests)
    yield 6, "O-R", np.where(layers.healthy_distance <= 1, "normal", layers.fault)
    yield 6, "O-R-O", oro.predict(tests)


def experiments(training, labels, tests, truth, unseen, kernel):
    """The share of each label's test records that each row of the tables gets right.

    `unseen` has the fault that each paper keeps out of training, or None.
    """

    def accuracy(answers, new_fault=None):
        wanted = np.where(truth == new_fault, "new_fault", truth)
        return {label: np.mean((answers == wanted)[truth == label]) for label in np.unique(truth)}

    def whole_matrix(records):
        found = (vmd(one, RATE_HZ, init=modes.center_hz_, max_iterations=8) for one in records)
        return np.array([np.linalg.svdvals(one.modes) for one in found])

    modes, segments = VmdLsvd().fit(training[labels == "normal"]), SegmentStatistics().fit(training, labels)
    local, local_tests = modes.transform(training), modes.transform(tests)
    rows = {}
    for name, answers in first_paper(local, local_tests, labels, kernel):
        rows[f"Table 2: LSVD, {name}"] = accuracy(answers)
    for name, answers in first_paper(whole_matrix(training), whole_matrix(tests), labels, kernel):
        rows[f"Table 3: whole-matrix SVD, {name}"] = accuracy(answers)
    if fault := unseen[0]:
        seen = labels != fault
        for name, answers in first_paper(local[seen], local_tests, labels[seen], kernel):
            rows[f"Table 4: {fault} unseen, {name}"] = accuracy(answers, fault)
    fault = unseen[1]
    seen, which = labels != fault, f"{fault} unseen" if fault else "every fault seen"
    statistics = segments.transform(training[seen])
    for number, name, answers in second_paper(statistics, segments.transform(tests), labels[seen], kernel):
        rows[f"Table {number}: {which}, {name}"] = accuracy(answers, fault)
    return rows


def percent_right(trials, labels):
    """The mean of several results of `experiments`, as a list for each row in the order of `labels`."""
    return {name: [100 * np.mean([rows[name][label] for rows in trials]) for label in labels] for name in trials[0]}


def on_a_simulated_breaker(seed, kernel):
    signals = np.array([made(label, 40, seed, Mechanism.healthy(seed)) for label in LABELS])
    training, tests = (np.concatenate(half) for half in np.split(signals, 2, axis=1))
    labels = np.repeat(LABELS, 20)
    return experiments(training, labels, tests, labels, ("poor_lubrication", "loose_base"), kernel)


def classification(kernel):
    trials = parallel_map(partial(on_a_simulated_breaker, kernel=kernel), SEEDS, "breakers")
    rows = []
    for name, found in percent_right(trials, LABELS).items():
        pairs = zip(found, PUBLISHED[name], strict=True)
        rows.append([name, *(f"{ours:.0f} ({'–' if theirs is None else theirs})" for ours, theirs in pairs)])
    table(f"Percent right on {len(SEEDS)} breakers (synthetic), with the published figure", ["", *LABELS], rows)


def classification_of(X, y, unseen, splits, kernel):
    """The tables for a user's records, over random splits into two halves."""
    counts = Counter(y.tolist())
    faults = sorted(set(counts) - {"normal"})
    if not faults:
        click.echo("The tables need a fault's recordings too.")
        return
    if few := [label for label, count in counts.items() if count < LEAST_RECORDS]:
        raise ValueError(f"the tables need {LEAST_RECORDS} recordings of each label, and {few[0]} has {counts[few[0]]}")
    if unseen and (unseen not in faults or len(faults) == 1):
        raise ValueError(f"--unseen must name one of two or more faults; the folder has {', '.join(faults)}")
    if not unseen and len(faults) > 1:
        unseen = faults[-1]

    def trial(halves):
        training, tests = halves
        return experiments(X[training], y[training], X[tests], y[tests], (unseen, unseen), kernel)

    halves = StratifiedShuffleSplit(splits, test_size=0.5, random_state=0).split(X, y)
    found = percent_right(parallel_map(trial, list(halves), "splits"), ["normal", *faults])
    rows = [[name, *(f"{percent:.0f}" for percent in percents)] for name, percents in found.items()]
    table(f"Percent right, mean of {splits} random splits into two halves", ["", "normal", *faults], rows)


def decomposition():
    from PyEMD import EMD  # here, since a user's folder does not need it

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
    from PyEMD import EMD

    [signal] = made("normal", 1)
    ways = {
        "17 statistics of 29 segments": lambda: segment_statistics(signal, 132),
        "the same of each EMD mode": lambda: [segment_statistics(mode, 132) for mode in EMD()(signal)],
        "VMD and LSVD": lambda: lsvd(vmd(signal, RATE_HZ).modes),
    }
    table("Feature extraction (synthetic)", ["", "ms a record"], [[name, best_ms(way)] for name, way in ways.items()])


@click.command()
@click.argument("folder", type=click.Path(path_type=Path), required=False)
@click.option("--out", type=click.Path(path_type=Path), default="figures", help="Where a folder's figures go.")
@click.option("--nu", type=float, default=NU, help="ν of the one-class SVMs.")
@click.option("--kernel-width", type=float, default=1.0, help="Of their kernel, in units of the features' scatter.")
@click.option("--unseen", metavar="FAULT", help="The fault that a folder's tables 4 to 6 keep out of training.")
@click.option("--splits", type=click.IntRange(1, 1_000), default=10, help="How often to split a folder into halves.")
@options.reading
def main(folder, out, nu, kernel_width, unseen, splits, read):
    """Run the papers' experiments on FOLDER, which has a subfolder for each label, or else on simulated breakers."""
    kernel = {"nu": nu, "kernel_width": kernel_width}
    reading = [name for name in click_options(ReadOptions) if getattr(read, name) is not None]
    try:
        if folder:
            X, y, _ = read_folder(folder, **{name: getattr(read, name) for name in reading})
            for path in draw_figures(X, y, out):
                click.echo(f"wrote {path}")
            classification_of(X, y, unseen, splits, kernel)
        else:
            classification(kernel)
            decomposition()
            extraction_time()
    except (ValueError, OSError) as error:
        message = str(error)
        for name, option in click_options(ReadOptions).items():  # `read_folder` names its keywords
            message = message.replace(f"{name}=True", option.opts[0]).replace(f"{name}=", option.opts[0])
        raise click.ClickException(message) from error


if __name__ == "__main__":
    main()
