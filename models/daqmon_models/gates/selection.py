"""The second paper's choice among its features."""

import numpy as np

from daqmon_models.gates.machines import Classes, feature_scale, grow_forest, stacked

_CANDIDATES = 50
_LEAST_SELECTED = 10  # where the paper's accuracy levels off; the criterion alone often stops at one feature
_REGULARISATION = 0.1


def fisher_criterion(classes: Classes) -> float:
    """tr(Sb) / tr(Sw + λI), with the paper's scatter matrices, on features scaled to unit variance."""
    rows, _ = stacked(classes)
    scale, middle = feature_scale(rows), rows.mean(axis=0)
    between = sum(len(c) * (((c.mean(axis=0) - middle) / scale) ** 2).sum() for c in classes.values())
    within = sum((c / scale).var(axis=0).sum() for c in classes.values())
    return float(between / (within + _REGULARISATION * rows.shape[1]))


def select_features(classes: Classes) -> list[int]:
    """Add features in order of Gini importance, and keep the subset with the best criterion."""
    ranked = np.argsort(-grow_forest(classes, 300).feature_importances_, kind="stable")[:_CANDIDATES]
    subsets = [ranked[:size] for size in range(min(_LEAST_SELECTED, len(ranked)), len(ranked) + 1)]
    best = max(subsets, key=lambda subset: fisher_criterion({name: rows[:, subset] for name, rows in classes.items()}))
    return [int(index) for index in best]
