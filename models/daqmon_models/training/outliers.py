"""Find the records labelled healthy that do not belong with the rest."""

import numpy as np
from scipy.spatial.distance import cdist

from daqmon_models.classifier.effects import Effect
from daqmon_models.classifier.reference import Reference

_OUTLYING_DISTANCE = 1.25
_ROUNDS = 3
_MOST_PAIRED = 40


def find_outliers(reference: Reference) -> dict[int, Effect]:
    """The positions of the outlying records, each with the effect in which it differs most.

    A model of the most closely grouped half judges the rest, and takes in those that it accepts. Leaving out one record
    at a time would not do, since two faulty records would vouch for each other. The model allows for any weather, so
    records from different seasons are one class.
    """
    healthy = reference.healthy
    rows = (
        np.nan_to_num(reference.rows - healthy.mean)[:, healthy.known]
        - (reference.design - healthy.usual) @ healthy.slopes[healthy.known].T
    )
    patterns = healthy.patterns[:, healthy.known]
    sizes = rows @ patterns.T / np.maximum(np.vecdot(patterns, patterns), 1e-9)
    # Each effect's scale is the lower quartile of its differences between records, since even with two groups half of
    # those differences are within one.
    quartiles = np.quantile(np.abs(sizes[:, None] - sizes[:: len(sizes) // _MOST_PAIRED + 1]), 0.25, axis=(0, 1))
    sizes /= np.hypot(quartiles, healthy.tolerances / healthy.threshold) + 1e-9
    apart = cdist(sizes, sizes, "chebyshev")
    half = len(rows) // 2 + 1
    center = np.sort(apart, axis=1)[:, :half].sum(axis=1).argmin()
    members = sorted(np.argsort(apart[center])[:half].tolist())

    outliers: dict[int, Effect] = {}
    for _ in range(_ROUNDS):
        core, outliers = reference.with_rows(members).healthy, {}
        for index in sorted(set(range(len(rows))) - set(members)):
            departure = core.departure(reference.rows[index], reference.nominal.in_any_weather(reference.design[index]))
            if departure.distance > _OUTLYING_DISTANCE:
                outliers[index] = core.effects[int(departure.distances.argmax())]
        if not outliers or len(members) + len(outliers) == len(rows):
            break
        members = [index for index in range(len(rows)) if index not in outliers]
    return outliers
