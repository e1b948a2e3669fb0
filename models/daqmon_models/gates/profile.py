"""One class of operation, healthy or faulty: its pattern, its drift, and a gate on each view."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from daqmon_models.arrays import RECORD_MS, Floats, Stored
from daqmon_models.features.alignment import Warp
from daqmon_models.features.observation import Observation
from daqmon_models.features.resonances import held_out
from daqmon_models.features.views import BLOCK_MS, WINDOW_MS, Pattern, Reading, View, read
from daqmon_models.gates.boundaries import ScalarGate, ShapeGate, ShapeStyle
from daqmon_models.gates.drift import Causes, Drift
from daqmon_models.gates.impacts import LEAST_IMPACTS, ImpactGate, candidates
from daqmon_models.settings import Settings

Item = TypeVar("Item")

COIL_VIEWS = (View.ARMATURE, View.COIL_RESISTANCE, View.CUTOFF)

_FIXED_TOLERANCES = {
    View.EXTRA_IMPACT: 6.0,  # dB
    View.TILT: 0.3,  # dB an octave
    View.DAMPING: 5.0,  # percent
    View.MODE_DECAYS: 20.0,
    View.MODE_CENTRES: 900.0,  # Hz
    View.RESONANCES: 0.03,  # correlation
    View.COIL_RESISTANCE: 15.0,  # percent
    View.CUTOFF: 6.0,  # ms
}
_RELEASE_LEVEL_DB = 5.0  # the first impact is faint, and follows the supply
_DRIFT_SIGMAS = 3.0
# Of the false-alarm rate, for each gate. Most are held wide by a tolerance, and so use up little of theirs.
SHARE_OF_RATE = 0.1
_ONE_PART_SHARE = 0.3
_GROSS_SHARE = 0.01  # for the gates that are there for gross changes which no other describes
_SHARES_OF_RATE = dict.fromkeys(
    [View.IMPACT_TIMES, View.IMPACT_LEVELS, View.MODE_DECAYS, View.MODE_CENTRES], _GROSS_SHARE
)
_SHARES_OF_RATE[View.LEVEL] = 0.03  # it rests on the loudest impacts alone, and so has a long tail
_ANOTHER_POLES, _ANOTHER_POLES_MS = 2.0, 1.0
_SHARED_CUTOFF_MS = 60.0
_LATE_MS = 5.0
_TOGETHER = 1.1  # the boundary of several distances, taken together
_SIGMAS_A_HALF_WIDTH = 4.0
_SEASONED_VIEWS = (View.DELAY, View.RELEASE, View.STROKE, View.ARMATURE)
# A loose or cracked mounting changes these together, each by little.
MOUNTING_VIEWS = (View.STRENGTH, View.TILT, View.DAMPING)
MOST_PATTERN_RECORDS = 60
_MOST_SHAPE_RECORDS = 100


def tolerances(settings: Settings) -> dict[View, float]:
    return _FIXED_TOLERANCES | {
        View.DELAY: settings.delay_tolerance_ms,
        View.RELEASE: settings.delay_tolerance_ms,
        View.ARMATURE: settings.delay_tolerance_ms,
        View.STROKE: settings.stroke_tolerance_percent,
        View.LEVEL: settings.level_tolerance_db,
        View.STRENGTH: settings.level_tolerance_db,
        View.PITCH: max(settings.frequency_tolerance_percent, 0.01),
        View.IMPACT_TIMES: settings.impact_tolerance_ms,
        View.IMPACT_LEVELS: settings.level_tolerance_db,
    }


def _styles(settings: Settings) -> dict[View, ShapeStyle]:
    bend_db = settings.level_tolerance_db / 3  # a season that moves the whole level also bends the curves, by less
    return {
        View.ENVELOPE: ShapeStyle(0.3, bend_db, centered=False),
        View.MODE_ENERGIES: ShapeStyle(0.3, bend_db, centered=True),
        View.SPECTRUM: ShapeStyle(0.3, bend_db, centered=True),
        View.LOCAL_SPECTRA: ShapeStyle(1.0, bend_db, centered=True),
    }


def spaced(items: Sequence[Item], most: int) -> list[Item]:
    """At most so many, evenly through the whole."""
    return [items[index] for index in np.unique(np.linspace(0, len(items) - 1, most).round().astype(int))]


@dataclass(frozen=True)
class Comparison:
    """A record against a class. Each table holds the views that were judged, in their own units."""

    reading: Reading
    causes: Causes | None
    raw: dict[View, Floats]  # the change from the class's mean
    changes: dict[View, Floats]  # less what the conditions account for
    limits: dict[View, Floats]  # of those changes, for the views that are not curves
    distances: dict[View, Floats]  # for each window of the view

    @cached_property
    def _largest(self) -> dict[View, float]:
        return {view: max(distances.tolist()) for view, distances in self.distances.items()}

    @property
    def worst(self) -> View:
        return max(self._largest, key=self._largest.__getitem__)

    @property
    def distance(self) -> float:
        return max(self._largest.values())

    def outside(self, *views: View) -> bool:
        return any(self._largest.get(view, 0) > 1 for view in views)

    @property
    def part_touched(self) -> NDArray[np.bool_]:
        """The impacts of the stroke that stand out most from the others."""
        count = self.changes[View.IMPACT_TIMES].size
        return np.asarray(candidates(count)[self.distances[View.ONE_PART].argmax()] > 0)

    def change(self, view: View) -> float:
        """Of a single figure; 0 if it was not measured."""
        return float(self.changes[view][0]) if view in self.changes else 0.0


class Profile(Stored):
    pattern: Pattern
    drift: Drift | None
    scalars: dict[View, ScalarGate]
    shapes: dict[View, ShapeGate]
    impacts: ImpactGate | None

    @classmethod
    def fit(cls, members: Sequence[Observation], settings: Settings, rate: float) -> Self:
        pattern = Pattern.fit(spaced(members, MOST_PATTERN_RECORDS))
        return cls.of(pattern, members, [read(seen, pattern) for seen in members], settings, rate)

    @classmethod
    def of(
        cls,
        pattern: Pattern,
        members: Sequence[Observation],
        readings: Sequence[Reading],
        settings: Settings,
        rate: float,
    ) -> Self:
        """A true member falls outside some gate with probability `rate`, which the views share equally."""
        drift = Drift.fit(members, readings)
        causes = [drift.causes(seen, reading) for seen, reading in zip(members, readings, strict=True)]
        seasoned = drift.usual.seasoned
        rows, scalars = {}, {}
        for view, tolerance in tolerances(settings).items():
            measured = [
                reading.values[view] - _expected(drift, view, one)[0]
                for reading, one in zip(readings, causes, strict=True)
                if view in reading.values
            ]
            if 2 * len(measured) <= len(readings):
                continue
            rows[view], widths = np.array(measured), np.full(measured[0].shape, tolerance)
            if view is View.RESONANCES and len(readings) <= MOST_PATTERN_RECORDS:
                rows[view] = held_out(rows[view])
            if view is View.IMPACT_LEVELS:
                widths[: readings[0].warp.first] += _RELEASE_LEVEL_DB
            share = _SHARES_OF_RATE.get(view, SHARE_OF_RATE)
            if view is View.RESONANCES and not readings[0].warp.first:
                # With no stroke to judge, it has the share of the gates on impacts too. Only one of its sides is used.
                share = 2 * (share + _ONE_PART_SHARE)
            scalars[view] = ScalarGate.fit(rows[view], widths, rate * share, seasoned and view in _SEASONED_VIEWS)
        margin, some = members[0].recipe.noise_margin or 0.0, spaced(readings, _MOST_SHAPE_RECORDS)
        shapes = {
            view: ShapeGate.fit([reading.shapes[view] for reading in some], style, margin, rate * _GROSS_SHARE)
            for view, style in _styles(settings).items()
        }
        # Until the seasons have been seen, any stretch may be theirs.
        stretch_percent = scalars[View.STROKE].half_width[0] / _SIGMAS_A_HALF_WIDTH if seasoned else 100.0
        impacts = _impact_gate(readings[0].warp, rows, stretch_percent, settings, rate * _ONE_PART_SHARE)
        return cls(pattern=pattern, drift=drift, scalars=scalars, shapes=shapes, impacts=impacts)

    def sharing_its_coil(self) -> Self:
        """For one pole of several. The slowest ends the command, so only a current that is never cut is this one's."""
        if View.CUTOFF not in self.scalars:
            return self
        wide = self.scalars[View.CUTOFF].model_copy(update={"half_width": np.array([_SHARED_CUTOFF_MS])})
        return self.model_copy(update={"scalars": self.scalars | {View.CUTOFF: wide}})

    def compare(self, seen: Observation, reading: Reading | None = None) -> Comparison:
        reading = reading or read(seen, self.pattern)
        causes = self.drift.causes(seen, reading) if self.drift else None
        raw, changes, limits, distances = {}, {}, {}, {}
        for view, gate in self.scalars.items():
            if view not in reading.values or (view in COIL_VIEWS and not self._coil_is_live(seen)):
                continue
            expected, doubt = _expected(self.drift, view, causes)
            raw[view] = reading.values[view] - gate.mean
            changes[view] = raw[view] - expected
            limits[view] = np.hypot(gate.half_width, _DRIFT_SIGMAS * np.hypot(doubt, reading.doubts.get(view, 0)))
            if view is View.PITCH and self.drift and causes and not causes.thermometer:
                limits[view] = np.maximum(limits[view], self.drift.usual.seasonal_pitch_percent)
            if view is View.RESONANCES:
                changes[view] = np.minimum(changes[view], 0)  # no record is too like the usual
            distances[view] = np.linalg.norm(changes[view] / limits[view], axis=0, keepdims=True)
        for view, curves in self.shapes.items() if reading.whole else ():
            change_db = curves.change_db(reading.shapes[view], seen.recipe.noise_margin or 0.0)
            if self.drift:
                _ignore_past_the_end(view, change_db, reading.warp)
            raw[view] = changes[view] = change_db[0]
            distances[view] = curves.distances(change_db)
        if _is_another_poles(changes):
            distances.pop(View.ARMATURE)
        if self.impacts and reading.whole:
            levels_db = changes[View.IMPACT_LEVELS][reading.warp.first :]
            # In weather that the model has not seen, a stretch says less.
            percent = changes[View.STROKE] * (self.scalars[View.STROKE].half_width / limits[View.STROKE]) ** 2
            if distances[View.STROKE][0] > 1:
                percent = np.zeros(1)  # a fault of the whole stroke, and not of one part
            shifts_ms = changes[View.IMPACT_TIMES] + percent * _ms_a_percent(reading.warp)
            distances[View.ONE_PART] = self.impacts.distances(levels_db, shifts_ms)
        if all(view in distances for view in MOUNTING_VIEWS):
            distances[View.MOUNTING] = np.linalg.norm([distances[view] for view in MOUNTING_VIEWS], axis=0) / _TOGETHER
        return Comparison(reading, causes, raw, changes, limits, distances)

    def _coil_is_live(self, seen: Observation) -> bool:
        return self.drift is not None and self.drift.usual.coil_is_live(seen)


def _ignore_past_the_end(view: View, change_db: Floats, warp: Warp) -> None:
    """A late record stops before its curves do."""
    late_ms = float(warp.shift_ms(warp.impact_ms)[-1])
    if late_ms < _LATE_MS:
        return
    # Each window or block reaches as far as the middle of the next.
    if view is View.LOCAL_SPECTRA:
        change_db[:, WINDOW_MS + 2 * WINDOW_MS[0] + late_ms > RECORD_MS] = 0
    elif view is View.ENVELOPE:
        change_db[..., BLOCK_MS + 2 * BLOCK_MS[0] + late_ms > RECORD_MS] = 0


def _is_another_poles(changes: dict[View, Floats]) -> bool:
    """A slow armature delays its own pole as much. Where this one is on time, the coil that is wired is not its own."""
    if View.ARMATURE not in changes or View.DELAY not in changes:
        return False
    return bool(changes[View.ARMATURE][0] > _ANOTHER_POLES * abs(changes[View.DELAY][0]) + _ANOTHER_POLES_MS)


def _ms_a_percent(warp: Warp) -> Floats:
    """How far a stretch moves each impact of the stroke."""
    return np.asarray((warp.impact_ms[warp.first :] - warp.impact_ms[warp.first]) / 100)


def _impact_gate(
    warp: Warp, rows: dict[View, Floats], stretch_percent: float, settings: Settings, rate: float
) -> ImpactGate | None:
    ms_a_percent = _ms_a_percent(warp)
    if ms_a_percent.size < LEAST_IMPACTS:
        return None
    return ImpactGate.fit(
        rows[View.IMPACT_LEVELS][:, warp.first :],
        rows[View.IMPACT_TIMES] + rows[View.STROKE] * ms_a_percent,
        stretch_percent * ms_a_percent,
        (settings.level_tolerance_db, settings.impact_tolerance_ms),
        rate,
    )


def _expected(drift: Drift | None, view: View, causes: Causes | None) -> tuple[float, float]:
    """The change that the conditions account for, and its standard deviation."""
    response = drift.response(view, causes) if drift and causes else None
    return (response.expected(causes), response.doubt(causes)) if response and causes else (0.0, 0.0)
