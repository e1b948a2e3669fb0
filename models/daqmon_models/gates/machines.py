"""The papers' learning machines. scikit-learn fits them; they are kept, and run, as plain arrays."""

from collections.abc import Mapping
from itertools import combinations
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp

from daqmon_models.arrays import Floats, Stored, StoredFloats, StoredInts
from daqmon_models.gates.boundaries import held_out_limit

Classes = Mapping[str, Floats]  # a (records, features) matrix for each label


def stacked(classes: Classes) -> tuple[Floats, NDArray[np.int64]]:
    """All rows, and each row's position in the list of labels."""
    counts = [len(rows) for rows in classes.values()]
    return np.concatenate(list(classes.values())), np.repeat(np.arange(len(counts)), counts)


def feature_scale(rows: Floats) -> Floats:
    spread = rows.std(axis=0)
    return np.asarray(np.where(spread > 1e-12, spread, 1.0))


class Expansion(Stored):
    """Support vectors of a Gaussian kernel whose width is the number of features."""

    scale: StoredFloats
    vectors: StoredFloats
    weights: StoredFloats
    offset: float

    @classmethod
    def of(cls, machine: Any, scale: Floats) -> Self:
        return cls(
            scale=scale, vectors=machine.support_vectors_, weights=machine.dual_coef_[0], offset=machine.intercept_[0]
        )

    def exponents(self, row: Floats) -> Floats:
        return np.asarray(-np.mean((row / self.scale - self.vectors) ** 2, axis=1))

    def decision(self, row: Floats) -> float:
        return float(self.weights @ np.exp(self.exponents(row))) + self.offset

    def remoteness(self, row: Floats) -> float:
        """Orders rows as a one-class decision value does, but goes on growing where that has flattened to zero."""
        return float(np.sqrt(max(-logsumexp(self.exponents(row), b=self.weights / self.weights.sum()), 0)))


class OneClassSvm(Stored):
    """An OCSVM whose boundary is set on records that it was not fitted to."""

    expansion: Expansion
    limit: float

    @classmethod
    def fit(cls, rows: Floats, rate: float, scale: Floats | None = None) -> Self:
        from sklearn.svm import OneClassSVM  # slow to load, and diagnosis does not need it

        def fitted(members: Floats) -> Expansion:
            by = feature_scale(members) if scale is None else scale
            return Expansion.of(OneClassSVM(nu=0.1, gamma="auto").fit(members / by), by)

        def score(out: NDArray[np.bool_]) -> list[float]:
            return list(map(fitted(rows[~out]).remoteness, rows[out]))

        return cls(expansion=fitted(rows), limit=held_out_limit(len(rows), score, rate))

    def distance(self, row: Floats) -> float:
        return self.expansion.remoteness(row) / self.limit


class Svm(Stored):
    """One against one, by vote."""

    labels: list[str]
    pairs: list[Expansion]

    @classmethod
    def fit(cls, classes: Classes, scale: Floats | None = None) -> Self:
        from sklearn.svm import SVC

        by = feature_scale(stacked(classes)[0]) if scale is None else scale
        pairs = [stacked({name: classes[name] / by for name in pair}) for pair in combinations(classes, 2)]
        return cls(labels=list(classes), pairs=[Expansion.of(SVC(C=10, gamma="auto").fit(*pair), by) for pair in pairs])

    def name(self, row: Floats) -> str:
        contests = zip(combinations(self.labels, 2), self.pairs, strict=True)
        votes = [labels[machine.decision(row) > 0] for labels, machine in contests]
        return max(self.labels, key=votes.count)


class Tree(Stored):
    feature: StoredInts
    threshold: StoredFloats
    left: StoredInts  # -1 at a leaf
    right: StoredInts
    winner: StoredInts

    def vote(self, row: Floats) -> int:
        node = 0
        while self.left[node] > node:
            node = self.left[node] if row[self.feature[node]] <= self.threshold[node] else self.right[node]
        return int(self.winner[node])


def grow_forest(classes: Classes, trees: int) -> Any:
    from sklearn.ensemble import RandomForestClassifier

    return RandomForestClassifier(trees, random_state=0).fit(*stacked(classes))


class Forest(Stored):
    labels: list[str]
    trees: list[Tree]

    @classmethod
    def fit(cls, classes: Classes) -> Self:
        trees = [
            Tree(
                feature=tree.feature,
                threshold=tree.threshold,
                left=tree.children_left,
                right=tree.children_right,
                winner=tree.value[:, 0].argmax(axis=1),
            )
            for tree in (member.tree_ for member in grow_forest(classes, 100).estimators_)
        ]
        return cls(labels=list(classes), trees=trees)

    def name(self, row: Floats) -> str:
        return self.labels[np.bincount([tree.vote(row) for tree in self.trees]).argmax()]
