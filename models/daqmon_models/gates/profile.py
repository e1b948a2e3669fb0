"""One class of operation, healthy or faulty: its template and a gate on each view."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from daqmon_models.arrays import Floats, Stored
from daqmon_models.features.alignment import Template
from daqmon_models.features.observation import Observation
from daqmon_models.features.views import Reading, View, read
from daqmon_models.gates.boundaries import ScalarGate, ShapeGate
from daqmon_models.settings import Settings

_LEAST_SPREAD_DB = {View.ENVELOPE: 0.3, View.SPECTRUM: 0.3, View.LOCAL_SPECTRA: 1.0}
_EXTRA_IMPACT_TOLERANCE_DB = 5.0
_ODD_DISTANCE = 1.5


def _tolerances(settings: Settings) -> dict[View, float]:
    return {
        View.DELAY: settings.delay_tolerance_ms,
        View.STROKE: settings.stroke_tolerance_percent,
        View.LEVEL: settings.level_tolerance_db,
        View.IMPACT_TIMES: settings.impact_tolerance_ms,
        View.IMPACT_LEVELS: settings.level_tolerance_db,
        View.EXTRA_IMPACT: _EXTRA_IMPACT_TOLERANCE_DB,
    }


@dataclass(frozen=True)
class Comparison:
    reading: Reading
    distances: dict[View, Floats]  # for each window of the view

    @property
    def worst(self) -> View:
        return max(self.distances, key=lambda view: self.distances[view].max())

    @property
    def distance(self) -> float:
        return float(self.distances[self.worst].max())

    def outside(self, *views: View) -> bool:
        return any(self.distances[view].max() > 1 for view in views)


class Profile(Stored):
    template: Template
    scalars: dict[View, ScalarGate]
    shapes: dict[View, ShapeGate]
    frequency_tolerance_percent: float

    @classmethod
    def fit(cls, members: Sequence[Observation], settings: Settings, rate: float) -> Self:
        """A true member falls outside some gate with probability `rate`, which the views share equally."""
        template, rows = _read_all(members, settings)
        each = rate / len(View)
        # A season that moves the whole level also bends the curves, by less.
        shape_db = settings.level_tolerance_db / 3
        return cls(
            template=template,
            scalars={view: ScalarGate.fit(rows[view], width, each) for view, width in _tolerances(settings).items()},
            shapes={view: ShapeGate.fit(rows[view], least, shape_db, each) for view, least in _LEAST_SPREAD_DB.items()},
            frequency_tolerance_percent=settings.frequency_tolerance_percent,
        )

    def compare(self, seen: Observation) -> Comparison:
        reading = read(seen, self.template, self.frequency_tolerance_percent)
        gates: dict[View, ScalarGate | ShapeGate] = {**self.scalars, **self.shapes}
        return Comparison(reading, {view: gate.distances(reading.values[view]) for view, gate in gates.items()})

    def change(self, reading: Reading, view: View) -> Floats:
        """From the class's mean, in the view's own unit."""
        if view in self.scalars:
            return reading.values[view] - self.scalars[view].mean
        return np.asarray(reading.values[view][0] - self.shapes[view].mean)


def _read_all(members: Sequence[Observation], settings: Settings) -> tuple[Template, dict[View, Floats]]:
    template = Template.fit([seen.onsets_db for seen in members], members[0].recipe)
    readings = [read(seen, template, settings.frequency_tolerance_percent) for seen in members]
    return template, {view: np.array([reading.values[view] for reading in readings]) for view in View}


def odd_ones(members: Sequence[Observation], settings: Settings) -> dict[int, Comparison]:
    """The members that lie well outside a profile of the most typical three quarters.

    Leaving out one at a time would not do: two odd records would vouch for each other.
    """
    if len(members) < 8:
        return {}
    _, rows = _read_all(members, settings)
    tolerances = _tolerances(settings)
    oddness = []
    for view, values in rows.items():
        if view in tolerances:
            away = np.abs(values - np.median(values, axis=0))
            oddness.append((away / np.hypot(tolerances[view], 6 * np.median(away, axis=0))).max(axis=1))
        else:
            # The distance to near neighbours rather than to the middle, since a class may form clusters.
            curves = values[:, 0]
            apart = np.array([np.linalg.norm(curves - curve, axis=-1).max(axis=-1) for curve in curves])
            near = np.sort(apart, axis=1)[:, len(members) // 5]
            oddness.append(near / max(1.6 * float(np.median(near)), 1e-9))
    ranked = np.max(oddness, axis=0)
    suspects = [int(index) for index in np.argsort(-ranked, kind="stable")[: len(members) // 4] if ranked[index] > 1]
    if not suspects:
        return {}
    typical = [seen for index, seen in enumerate(members) if index not in suspects]
    core = Profile.fit(typical, settings, settings.false_alarm_rate)
    compared = {index: core.compare(members[index]) for index in sorted(suspects)}
    return {index: comparison for index, comparison in compared.items() if comparison.distance > _ODD_DISTANCE}
