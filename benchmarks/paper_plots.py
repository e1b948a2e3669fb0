"""The two papers' figures, drawn from any labelled records."""

import numpy as np
from matplotlib.figure import Figure

from daqmon_models import OroClassifier, SegmentStatistics, VmdLsvd, vmd
from daqmon_models.arrays import RATE_HZ
from daqmon_models.signal.decomposition import normalised_distance

MODES, MOST_MODES = 10, 15
SHOWN_RECORDS = 3  # of each label, as in the first paper
SHOWN_FEATURES = 25


def draw_figures(X, y, folder):
    """Write each figure as a PNG file, and yield its path. The second paper's need a fault."""
    labels = ["normal", *sorted(set(y) - {"normal"})]
    examples = {label: X[y == label][:SHOWN_RECORDS] for label in labels}
    figures = {
        "distance-against-k": distance_against_k(examples),
        "modes": modes(examples),
        "lsvd-vectors": lsvd_vectors(examples, VmdLsvd().fit(X[y == "normal"])),
    }
    if len(labels) > 1:
        segments = SegmentStatistics().fit(X, y)
        oro = OroClassifier().fit(segments.transform(X), y)
        figures["gini-ranking"] = gini_ranking(oro, segments.get_feature_names_out())
        figures["fisher-curve"] = fisher_curve(oro)
    folder.mkdir(parents=True, exist_ok=True)
    for name, figure in figures.items():
        figure.savefig(folder / f"{name}.png", dpi=150)
        yield folder / f"{name}.png"


def distance_against_k(examples):
    figure, counts = Figure(layout="constrained"), range(1, MOST_MODES + 1)
    plot = figure.subplots()
    for label, records in examples.items():
        distances = [
            np.mean([normalised_distance(one, vmd(one, RATE_HZ, count).modes.sum(axis=0)) for one in records])
            for count in counts
        ]
        plot.plot(counts, distances, marker="o", label=label)
    plot.set(xlabel="Number of modes, K", ylabel="Distance of the modes' sum from the record", xticks=counts)
    plot.legend()
    return figure


def modes(examples):
    figure = Figure(figsize=(4 * len(examples), 10), layout="constrained")
    columns = figure.subplots(MODES, len(examples), sharex=True, squeeze=False).T
    for column, (label, records) in zip(columns, examples.items(), strict=True):
        found = vmd(records[0], RATE_HZ, MODES)
        time_ms = 1e3 * np.arange(records.shape[1]) / RATE_HZ
        for plot, mode_g, center_hz in zip(column, found.modes, found.center_hz, strict=True):
            plot.plot(time_ms, mode_g, linewidth=0.5)
            plot.set_ylabel(f"{center_hz / 1e3:.1f} kHz")
        column[0].set_title(f"{label}, in g")
        column[-1].set_xlabel("ms after the command")
    return figure


def lsvd_vectors(examples, features):
    figure = Figure(figsize=(7, 1 + 2 * len(examples)), layout="constrained")
    plots = figure.subplots(len(examples), sharex=True, sharey=True, squeeze=False)[:, 0]
    for plot, (label, records) in zip(plots, examples.items(), strict=True):
        plot.plot(range(1, features.blocks + 1), features.transform(records).T, marker=".")
        plot.set(title=label, ylabel="Singular value, g")
    plots[-1].set_xlabel("Block")
    return figure


def gini_ranking(oro, names):
    figure = Figure(figsize=(8, 7), layout="constrained")
    plot = figure.subplots()
    best = np.argsort(-oro.importances_, kind="stable")[:SHOWN_FEATURES]
    plot.barh(names[best], oro.importances_[best])
    plot.invert_yaxis()
    plot.set_xlabel("Gini importance")
    return figure


def fisher_curve(oro):
    figure = Figure(layout="constrained")
    plot = figure.subplots()
    plot.plot(range(1, oro.fisher_.size + 1), oro.fisher_, marker=".")
    kept = oro.selected_.size
    plot.axvline(kept, color="grey", linestyle="--", label=f"{kept} are kept, the best subset of 10 or more")
    plot.set(xlabel="Features, in order of Gini importance", ylabel="Fisher criterion")
    plot.legend()
    return figure
