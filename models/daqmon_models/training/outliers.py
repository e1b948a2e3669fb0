"""Find the records labelled healthy that do not belong with the rest, and timing that no healthy breaker has."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np
from numpy.typing import NDArray

from daqmon_models.arrays import Floats, finite_median
from daqmon_models.classifier.effects import Effect, EffectKind
from daqmon_models.classifier.reference import Reference
from daqmon_models.features.aligner import align
from daqmon_models.features.extraction import Feature
from daqmon_models.features.record import CleanedRecord
from daqmon_models.settings import SMALLEST_JAM_MS

GROUP_SHARE = 0.25  # more outliers than this are a second group

# Many records that agree are stronger evidence than one, so they need not lie as far out.
_LONE_DISTANCE, _GROUP_DISTANCE = 1.5, 1.15
# Each record that is taken in widens the model, so delays of many sizes would otherwise get in one after another.
# This bounds times and pitch. The levels and spectra of real healthy records have far longer tails.
_FARTHEST_DISTANCE = 2.25
_BOUNDED_KINDS = (EffectKind.STROKE, EffectKind.PITCH)  # besides those in ms
_AGREEING_RATIO = 1.6
_GAP_RATIO = 2.0
_MOST_ROUNDS = 6
_MOST_PAIRED = 40

# The most that healthy timing may change, as a multiple of the change that the seasons alone may cause.
_MOST_TREND, _MOST_SPREAD = 1.5, 2.5
# The most that a straight line may leave unexplained: as a share of the variance, and of what one step leaves.
_LINE_OF_TOTAL, _LINE_OF_STEP = 0.4, 0.8
_LEAST_IMPACTS = 3  # with fewer, a stray knock can pass for the stroke's start, and spread its time
_TOLERANCE_MARGIN = 1.25  # a limit this near the configured tolerance was chosen, and is not the records' doing
_SLOW_STROKE_PERCENT = 20.0  # the slowing that every set of healthy records should be tight enough to find
_TIMES = (Feature.SHIFT, Feature.ARMATURE, Feature.CUTOFF)


def find_outliers(reference: Reference, records: Sequence[CleanedRecord]) -> dict[int, Effect]:
    """The positions of the outliers among a reference's records, each with the effect in which it differs most.

    A model of the most closely grouped half judges the rest, and takes in those that it accepts, until it accepts no
    more. So a tail joins the class, but not records beyond a gap, nor any whose timing or pitch is far from that
    half's. Leaving out one record at a time would not do, since two faulty records would vouch for each other. The
    model allows for any weather, so records from different seasons are one class.
    """

    @cache
    def uncertainty(index: int) -> Floats:
        """The covariance that the aligner's uncertainty adds to a record's features."""
        shift_sd_ms = align(records[index].vibration_g, reference.template).shift_sd_ms
        return np.diag(reference.extractor.vector(shift_ms=shift_sd_ms**2))

    count, effects = len(reference.rows), reference.healthy.effects

    def shares_of(others: NDArray[np.intp]) -> Floats:
        """These records' (records, effects) sizes as shares of their limits, by a model of all the rest."""
        core = reference.with_rows(np.setdiff1d(np.arange(count), others).tolist()).healthy
        weathers = map(reference.nominal.in_any_weather, reference.design[others])
        departures = map(core.departure, reference.rows[others], weathers, map(uncertainty, others))
        return np.array([one.sizes / one.limits for one in departures])

    # Exactly half, since a majority would hold records of both of two equal groups. Of three, it is the closest two.
    from_center = _distances_from_center(reference)
    outer_half = np.argsort(from_center)[2 if count == 3 else count // 2 :]
    is_bounded = [effect.prior.unit == "ms" or effect.kind in _BOUNDED_KINDS for effect in effects]
    distances = np.abs(shares_of(outer_half)) * is_bounded
    too_far = {
        int(index): effects[own.argmax()]
        for index, own in zip(outer_half, distances, strict=True)
        if own.max() > _FARTHEST_DISTANCE
    }

    # A majority makes the first model, unless its last record lies beyond a gap.
    last_but_one, last = np.sort(from_center)[[count // 2 - 1, count // 2]]
    is_apart = last > _GAP_RATIO * last_but_one or outer_half[0] in too_far
    others = np.sort(outer_half if is_apart else outer_half[1:])
    for _ in range(_MOST_ROUNDS):
        shares = shares_of(others)
        is_outlier = _is_outlier(shares, count) | np.isin(others, list(too_far))
        worst, others = np.abs(shares[is_outlier]).argmax(axis=1), others[is_outlier]
        if is_outlier.all() or not is_outlier.any():
            break
    return {int(index): effects[effect] for index, effect in zip(others, worst, strict=True)} | too_far


def _is_outlier(shares: Floats, count: int) -> NDArray[np.bool_]:
    """For (records, effects) sizes as shares of their limits, whether each record is too far out."""
    found = []
    for own in shares:
        worst = np.abs(own).argmax()
        ratios = shares[:, worst] / (own[worst] or 1)
        agreeing = np.sum((ratios > 1 / _AGREEING_RATIO) & (ratios < _AGREEING_RATIO))
        found.append(abs(own[worst]) > (_GROUP_DISTANCE if agreeing > GROUP_SHARE * count else _LONE_DISTANCE))
    return np.array(found)


def _distances_from_center(reference: Reference) -> Floats:
    """Each record's distance, in its most different effect, from the center of the most closely grouped half."""
    healthy = reference.healthy
    rows = _residuals(reference)[:, healthy.known]
    patterns = healthy.patterns[:, healthy.known]
    sizes = rows @ patterns.T / np.maximum(np.vecdot(patterns, patterns), 1e-9)
    # Each effect's scale is the lower quartile of its differences between records, since even with two groups half of
    # those differences are within one.
    # With very few records, that quartile would be the difference of a record from itself.
    share = max(0.25, 1.2 / len(sizes))
    quartiles = np.quantile(np.abs(sizes[:, None] - sizes[:: len(sizes) // _MOST_PAIRED + 1]), share, axis=(0, 1))
    sizes /= np.hypot(quartiles, healthy.tolerances / healthy.threshold) + 1e-9
    apart = np.array([np.abs(sizes - own).max(axis=1) for own in sizes])
    half = len(rows) // 2 + 1
    center = np.sort(apart, axis=1)[:, :half].sum(axis=1).argmin()
    return np.asarray(apart[center])


def timing_trend(reference: Reference) -> str | None:
    """What to tell the user if the timing drifts through the records, in their order, by more than seasons explain."""
    phrases = {
        "delay_ms": "start comes {:.1f} ms {} in the last than in the first",
        "duration_ms": "stroke ends {:.1f} ms {}, from its start, in the last than in the first",
    }
    changes_ms = {name: _steady_change(_residuals(reference) @ reference.readouts[name]) for name in phrases}
    for name, change_ms in sorted(changes_ms.items(), key=lambda item: -abs(item[1])):
        if change_ms and abs(change_ms) > _MOST_TREND * _seasonal_limit_ms(reference, name):
            how = phrases[name].format(abs(change_ms), "later" if change_ms > 0 else "earlier")
            return (
                f"the healthy records follow a trend: the {how}. A mechanism that is freeing up or getting worse is"
                " no baseline. Leave out the operations before its timing settled, or record more, and try again"
            )
    return None


def timing_spread(reference: Reference) -> str | None:
    """What to tell the user if the start times spread so widely that no closely grouped half shows the late ones."""
    early_ms, late_ms = np.quantile(_residuals(reference) @ reference.readouts["delay_ms"], (0.1, 0.9))
    spread_ms = late_ms - early_ms
    if reference.template.impact_ms.size < _LEAST_IMPACTS or spread_ms < reference.settings.delay_tolerance_ms:
        return None
    if spread_ms < _MOST_SPREAD * _seasonal_limit_ms(reference, "delay_ms"):
        return None
    return (
        f"the healthy records' start times spread over {spread_ms:.1f} ms, so a jam would read as normal. Check their"
        " time zero, label or leave out those that started late, and try again"
    )


def unseen_faults(reference: Reference) -> list[str]:
    """In words, the plain faults of timing that the records' own scatter would hide, even in familiar weather."""
    limits, settings = reference.limits(reference.healthy.familiar), reference.settings
    delay_ms, duration_ms = limits.delay_ms or 0.0, limits.duration_ms or 0.0
    unseen = []
    if delay_ms > max(SMALLEST_JAM_MS, _TOLERANCE_MARGIN * settings.delay_tolerance_ms):
        unseen.append(f"start {delay_ms:.1f} ms late")
    slow_percent = max(_SLOW_STROKE_PERCENT, _TOLERANCE_MARGIN * settings.stroke_tolerance_percent)
    # The bound in ms is for a very short stroke, of which healthy scatter is a large share.
    if duration_ms > max(SMALLEST_JAM_MS, slow_percent / 100 * reference.template.stroke_ms):
        unseen.append(f"take {duration_ms:.1f} ms longer")
    return unseen


def _residuals(reference: Reference) -> Floats:
    """The (records, features) differences from the mean for each record's conditions; zero where one is missing."""
    healthy = reference.healthy
    return np.nan_to_num(reference.rows - healthy.mean - (reference.design - healthy.usual) @ healthy.slopes.T)


def _steady_change(values: Floats) -> float:
    """The change from first to last along a straight line. Zero if that fits poorly, or no better than a step."""
    count, centered = values.size, values - values.mean()
    position = np.linspace(-0.5, 0.5, count)
    change = position @ centered / (position @ position)
    # The sums of squares that the line explains, and that a step after each record would.
    by_line = change**2 * (position @ position)
    before = np.arange(1, count)
    by_step = np.cumsum(centered)[:-1] ** 2 * count / (before * (count - before))
    total = centered @ centered
    fits = total - by_line < min(_LINE_OF_TOTAL * total, _LINE_OF_STEP * (total - by_step.max()))
    return float(change) if fits else 0.0


def _seasonal_limit_ms(reference: Reference, name: str) -> float:
    """The limit that this measure would have with no thermometer, had the records' timing no scatter of its own."""
    is_time = np.isin(reference.extractor.kinds, _TIMES)
    rows = np.where(is_time, finite_median(reference.rows), reference.rows)
    steady = replace(reference, rows=rows, design=np.zeros_like(reference.design))
    return getattr(steady.limits(steady.nominal.in_any_weather(steady.design[0])), name) or np.inf
