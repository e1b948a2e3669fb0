"""Find the records labelled healthy that do not belong with the rest."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from daqmon_models.arrays import Floats
from daqmon_models.classifier.effects import Effect
from daqmon_models.classifier.reference import Reference
from daqmon_models.features.aligner import align
from daqmon_models.features.record import CleanedRecord

GROUP_SHARE = 0.25  # more outliers than this are a second group

# Many records that agree are stronger evidence than one, so they need not lie as far out.
_LONE_DISTANCE, _GROUP_DISTANCE = 1.5, 1.15
# Each record that is taken in widens the model, so delays of many sizes would otherwise get in one after another.
# Levels and spectra have no such bound, since those of real healthy records have far longer tails.
_FARTHEST_IN_TIME = 2.25
_AGREEING_RATIO = 1.6
_GAP_RATIO = 2.0
_MOST_ROUNDS = 6
_MOST_PAIRED = 40


def find_outliers(reference: Reference, records: Sequence[CleanedRecord]) -> dict[int, Effect]:
    """The positions of the outliers among a reference's records, each with the effect in which it differs most.

    A model of the most closely grouped half judges the rest, and takes in those that it accepts, until it accepts no
    more. So a tail joins the class, but not records beyond a gap, nor any whose timing is far from that half's. Leaving
    out one record at a time would not do, since two faulty records would vouch for each other. The model allows for any
    weather, so records from different seasons are one class.
    """

    @cache
    def uncertainty(index: int) -> Floats:
        """The covariance that the aligner's uncertainty adds to a record's features."""
        shift_sd_ms = align(records[index].vibration_g, reference.template).shift_sd_ms
        return np.diag(reference.extractor.vector(shift_ms=shift_sd_ms**2))

    count = len(reference.rows)
    others = np.setdiff1d(np.arange(count), _closest_half(reference))
    is_time = np.array([effect.prior.unit == "ms" for effect in reference.healthy.effects])
    is_mistimed = np.zeros(count, dtype=bool)
    worst = np.zeros(count, dtype=int)
    for _ in range(_MOST_ROUNDS):
        core = reference.with_rows(np.setdiff1d(np.arange(count), others).tolist()).healthy
        weathers = map(reference.nominal.in_any_weather, reference.design[others])
        departures = map(core.departure, reference.rows[others], weathers, map(uncertainty, others))
        shares = np.array([one.sizes / one.limits for one in departures])
        # A mistimed record keeps the effect that ruled it out, which a wider model may no longer show.
        worst[others] = np.where(is_mistimed[others], worst[others], np.abs(shares).argmax(axis=1))
        is_mistimed[others] |= np.abs(shares[:, is_time]).max(axis=1) > _FARTHEST_IN_TIME
        is_outlier = _is_outlier(shares, count) | is_mistimed[others]
        others = others[is_outlier]
        if is_outlier.all() or not is_outlier.any():
            break
    return {int(index): core.effects[worst[index]] for index in others}


def _is_outlier(shares: Floats, count: int) -> NDArray[np.bool_]:
    """For (records, effects) sizes as shares of their limits, whether each record is too far out."""
    found = []
    for own in shares:
        worst = np.abs(own).argmax()
        ratios = shares[:, worst] / (own[worst] or 1)
        agreeing = np.sum((ratios > 1 / _AGREEING_RATIO) & (ratios < _AGREEING_RATIO))
        found.append(abs(own[worst]) > (_GROUP_DISTANCE if agreeing > GROUP_SHARE * count else _LONE_DISTANCE))
    return np.array(found)


def _closest_half(reference: Reference) -> NDArray[np.intp]:
    """The positions of half of the records or one more, which lie nearest to one another in every effect."""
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
    closest = np.argsort(apart[center])[:half]
    # Of two equal groups, the last of a majority is from the other group, and would let the rest of it in.
    last_but_one, last = apart[center, closest[-2:]]
    return closest[:-1] if last > _GAP_RATIO * last_but_one else closest
