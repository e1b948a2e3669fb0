"""Find the records of a class that do not belong with the rest: a few odd ones, or a whole second group."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from daqmon_models.arrays import Floats
from daqmon_models.features.observation import Observation
from daqmon_models.features.views import Pattern, Reading, View, read
from daqmon_models.gates.drift import SEASONAL_PITCH_PERCENT
from daqmon_models.gates.profile import MOST_PATTERN_RECORDS, Comparison, Profile, spaced, tolerances
from daqmon_models.settings import Settings

_MOST_NEIGHBOURS = 60
LEAST_TO_SORT = 8
_MOST_ODD_SHARE = 0.25  # more than this is a second group
_ODD_DISTANCE = 1.5
_ODD_AMONG_CLUSTERS = 4.0
_CLUSTERED = 0.65
_ODD_MEDIAN_DEVIATIONS = 6.0
_ODD_REMOTENESS = 1.6  # times the usual distance to near neighbours
_GROSS_TOLERANCES = 1.5  # the empty gap between two groups must pass both of these
_GROSS_SIGMAS = 4.0
_LOOSER_SIDE = 0.6
# Healthy records may form groups this far apart, by their seasons or as two ringing impacts add or cancel.
_LEAST_WIDTHS = {View.PITCH: SEASONAL_PITCH_PERCENT, View.IMPACT_LEVELS: 2.5, View.LEVEL: 1.5, View.DAMPING: 8.0}
_CURVE_TOLERANCE_DB = 1.5  # rms
# These vary with where a part is struck, and any gross change in them shows in another view too.
_UNTELLING = (View.ENVELOPE, View.MODE_ENERGIES, View.MODE_CENTRES, View.MODE_DECAYS, View.RESONANCES)
_GROSS_RADII = 2.5  # between the middles of two groups of curves


@dataclass(frozen=True)
class Survey:
    """A class's records, and their profile."""

    members: Sequence[Observation]
    readings: Sequence[Reading]
    profile: Profile

    @classmethod
    def of(cls, members: Sequence[Observation], settings: Settings, rate: float) -> Self:
        pattern = Pattern.fit(spaced(members, MOST_PATTERN_RECORDS))
        readings = [read(seen, pattern) for seen in members]
        return cls(members, readings, Profile.of(pattern, members, readings, settings, rate))


@dataclass(frozen=True)
class Strays:
    views: dict[int, View]  # by position: the view in which each differs most
    second_group: bool  # whether they are too many to be sure that the rest are the true ones


def strays(survey: Survey, settings: Settings) -> Strays:
    count = len(survey.members)
    if count < LEAST_TO_SORT:
        return Strays({}, False)
    comparisons = list(map(survey.profile.compare, survey.members, survey.readings))
    widths = {view: max(width, _LEAST_WIDTHS.get(view, 0)) for view, width in tolerances(settings).items()}
    changes = {view: _rows(comparisons, view) for view in (*survey.profile.scalars, *survey.profile.shapes)}

    telling = [view for view in changes if view not in _UNTELLING]
    splits = [(view, split) for view in telling for split in _splits(changes[view], widths.get(view))]
    for view, fewer in splits:
        return Strays(dict.fromkeys(np.flatnonzero(fewer).tolist(), view), second_group=True)

    odd = _odd_ones(survey.members, changes, widths, settings)
    return Strays(odd, second_group=len(odd) > _MOST_ODD_SHARE * count)


def _rows(comparisons: Sequence[Comparison], view: View) -> Floats:
    """With no change for a record in which the view could not be measured."""
    known = [comparison.changes[view] for comparison in comparisons if view in comparison.changes]
    return (
        np.array([one.changes.get(view, 0 * known[0]) for one in comparisons])
        if known
        else np.zeros((len(comparisons), 1))
    )


def _splits(rows: Floats, tolerance: float | None) -> Iterator[NDArray[np.bool_]]:
    """The smaller side of each gross split, in any one figure or, with no tolerance, in any window's curve."""
    for column in rows.swapaxes(0, 1):
        side = _split_curves(column) if tolerance is None else _split_figures(column, tolerance)
        if side is not None and min(side.mean(), 1 - side.mean()) > _MOST_ODD_SHARE:
            yield side if side.mean() <= 0.5 else ~side


def _split_figures(values: Floats, tolerance: float) -> NDArray[np.bool_] | None:
    ordered, least = np.sort(values), int(_MOST_ODD_SHARE * len(values)) + 1
    cut = least + int(np.diff(ordered)[least - 1 : len(values) - least].argmax())
    # A fault's size varies more than health does, so the looser side counts for less.
    tighter, looser = sorted([ordered[:cut].std(ddof=1), ordered[cut:].std(ddof=1)])
    scatter = max(tighter, _LOOSER_SIDE * looser)
    gross = ordered[cut] - ordered[cut - 1] > np.hypot(_GROSS_TOLERANCES * tolerance, _GROSS_SIGMAS * scatter)
    return values >= ordered[cut] if gross else None


def _split_curves(curves: Floats) -> NDArray[np.bool_] | None:
    """Only two tight groups count. Several, such as those of a flange struck in several places, are one wide class."""
    centered = curves - curves.mean(axis=0)
    widest = np.linalg.svd(centered[:: len(curves) // _MOST_NEIGHBOURS + 1], full_matrices=False)[2][0]
    side = _split_figures(centered @ widest / np.sqrt(widest.size), _CURVE_TOLERANCE_DB)
    if side is None:
        return None
    middles = np.array([curves[~side].mean(axis=0), curves[side].mean(axis=0)])
    radius = np.sqrt(np.mean(np.sum((curves - middles[side.astype(int)]) ** 2, axis=1)))
    apart = np.linalg.norm(middles[1] - middles[0])
    return side if apart > _GROSS_RADII * radius else None


def _odd_ones(
    members: Sequence[Observation], changes: dict[View, Floats], widths: dict[View, float], settings: Settings
) -> dict[int, View]:
    """The suspects that lie well outside a profile of the others.

    Leaving out one at a time would not do: two odd records would vouch for each other.
    """
    oddness = []
    for view, rows in changes.items():
        if view in widths:
            away = np.abs(rows - np.median(rows, axis=0))
            oddness.append(
                (away / np.hypot(widths[view], _ODD_MEDIAN_DEVIATIONS * np.median(away, axis=0))).max(axis=1)
            )
        else:
            # The distance to near neighbours rather than to the middle, since a class may form clusters.
            others = rows[:: len(rows) // _MOST_NEIGHBOURS + 1]
            apart = np.max([cdist(rows[:, window], others[:, window]) for window in range(rows.shape[1])], axis=0)
            near = np.sort(apart, axis=1)[:, len(others) // 5]
            oddness.append(near / max(_ODD_REMOTENESS * float(np.median(near)), 1e-9))
    ranked = np.max(oddness, axis=0)
    suspects = {int(index) for index in np.argsort(-ranked)[: (len(members) - 1) // 2] if ranked[index] > 1}
    if not suspects:
        return {}
    typical = [seen for index, seen in enumerate(members) if index not in suspects]
    core = Survey.of(spaced(typical, MOST_PATTERN_RECORDS), settings, settings.false_alarm_rate).profile
    compared = {index: core.compare(members[index]) for index in sorted(suspects)}
    # Where the others form several clusters, one more is no surprise, unless it lies very far out.
    spectra = np.delete(changes[View.SPECTRUM][:, 0], list(suspects), axis=0)
    least = _ODD_AMONG_CLUSTERS if _is_clustered(spectra) else _ODD_DISTANCE
    return {index: comparison.worst for index, comparison in compared.items() if comparison.distance > least}


def _is_clustered(curves: Floats) -> bool:
    """In one cloud of many dimensions, a record's nearest neighbour is hardly nearer than any other."""
    apart = np.sort(cdist(curves[:_MOST_NEIGHBOURS], curves[:_MOST_NEIGHBOURS]), axis=1)
    return bool(np.median(apart[:, 1]) < _CLUSTERED * np.median(apart))
