"""Read the opening of a close-open, whose first part lies under the closing's last impacts.

The closing can only add power, and is over well before the opening is. So the opening is placed where the record is
never quieter than it should be, and in its later part no louder either. Only what comes after the closing is judged.
"""

from dataclasses import replace

import numpy as np
from scipy.ndimage import uniform_filter1d

from daqmon_models.arrays import RATE_HZ, RECORD_SAMPLES, Floats, decibels
from daqmon_models.features.alignment import Template, Warp
from daqmon_models.features.modes import CELL_MS, CELLS, AlignedModes
from daqmon_models.features.observation import FRAME_TIMES_MS, Observation
from daqmon_models.features.resonances import lines_of, pitch_of
from daqmon_models.features.views import Reading, View, coil_values
from daqmon_models.gates.profile import Profile

# A trip command reaches its coil once the contacts make, and the closing comes to rest between these times after it.
_CLOSING_ENDS_MS = (30.0, 65.0)
_DELAYS_MS = np.arange(-15, 70, 1.0)
_STRETCHES = np.arange(0.85, 1.31, 0.025)
_RANGE = 1e-4  # of the loudest cell's power
_SLACK_DB, _MOST_MISFIT_DB = 2.0, 12.0
_STRETCH_COST = 3.0
_CLOSING_RANGE_DB = 20.0  # below the peak; anything fainter may be friction, and hides no impact
_LEAD_MS = 2.5
_COVERED_DB = 4.0  # above the usual level
_LEAST_JUDGED = 2  # the last impacts, whatever covers them
_IMPACT_MS = 4.0  # over which its level is taken
_LEAST_SPAN_MS = 20.0
_IMPACT_JITTER_MS = 0.3
_OTHER_DOUBTS = {
    View.LEVEL: 0.7,
    View.PITCH: 0.1,
    View.IMPACT_LEVELS: 1.5,
    View.IMPACT_TIMES: 0.3,
}  # from seeing only a part


def read_after_closing(seen: Observation, profile: Profile) -> Reading | None:
    """The views that can be read. None if the profile holds too little."""
    pattern, recipe = profile.pattern, seen.recipe
    template, usual = pattern.template, pattern.mode_power
    if usual is None or pattern.lines is None or recipe.splice_ms is None or template.impact_ms.size <= _LEAST_JUDGED:
        return None
    first = template.first_of_stroke(recipe)
    warp, clear_ms = _followed(seen, template, *_placed(seen, usual, float(template.impact_ms[first])))
    warp, doubts = _steadied(warp, float(profile.scalars[View.STROKE].half_width[0]))
    clear = warp.record_ms(warp.impact_ms) > clear_ms

    aligned = AlignedModes.of(seen, warp, recipe.splice_ms)
    just_after = (warp.impact_ms[:, None] < CELL_MS) & (warp.impact_ms[:, None] + _IMPACT_MS > CELL_MS)
    levels_db = decibels(just_after @ aligned.power.sum(axis=0)) - decibels(just_after @ usual.sum(axis=0))
    level_db = float(levels_db[clear].mean())
    after = np.arange(RECORD_SAMPLES) > clear_ms * RATE_HZ / 1e3
    pitch, _ = pitch_of(lines_of(seen.vibration * after, 0.0, recipe), pattern.lines, recipe)

    gates = profile.scalars
    values = {
        View.DELAY: np.array([warp.delay_ms]),
        View.STROKE: np.array([100 * (warp.stretch - 1)]),
        View.LEVEL: gates[View.LEVEL].mean + level_db,
        View.IMPACT_LEVELS: gates[View.IMPACT_LEVELS].mean + np.where(clear, levels_db - level_db, 0),
        View.IMPACT_TIMES: warp.slip_ms[first:],
        View.PITCH: np.array([100 * (pitch - 1)]),
        **coil_values(seen, warp),
    }
    # An impact that could not be looked for is not a missing one.
    warp = replace(warp, found=warp.found | ~clear)
    return Reading(warp, values, from_ms=clear_ms, doubts=doubts | _OTHER_DOUBTS)


def _followed(
    seen: Observation, template: Template, delay_ms: float, stretch: float, clear_ms: float
) -> tuple[Warp, float]:
    """The impacts that are found from a rough placing, and the time from which they were looked for."""
    start_ms = template.impact_ms[template.first_of_stroke(seen.recipe)]
    judged_ms = start_ms + delay_ms + stretch * (template.impact_ms[-_LEAST_JUDGED] - start_ms)
    clear_ms = min(clear_ms, float(judged_ms) - _LEAD_MS)
    return template.follow(seen.onsets_db * (clear_ms < FRAME_TIMES_MS), seen.recipe, delay_ms, stretch), clear_ms


def _placed(seen: Observation, usual: Floats, start_ms: float) -> tuple[float, float, float]:
    """The opening's rough delay and stretch, and the time after which nothing else is heard."""
    heard = np.mean(seen.decomposition.modes.reshape(len(usual), CELLS, -1) ** 2, axis=2)
    floor = _RANGE * usual.sum(axis=0).max() + seen.background.steady.sum()
    heard_db, usual_db = (decibels(uniform_filter1d(power.sum(axis=0), 2) + floor) for power in (heard, usual))
    source_ms = start_ms + (CELL_MS - start_ms - _DELAYS_MS[:, None]) / _STRETCHES[:, None, None]
    excess_db = heard_db - np.interp(source_ms, CELL_MS, usual_db)
    misfit = np.clip(np.abs(excess_db) - _SLACK_DB, 0, _MOST_MISFIT_DB)
    cost = np.mean(misfit * np.where(excess_db < 0, 2, np.interp(CELL_MS, _CLOSING_ENDS_MS, (0.05, 1))), axis=2)
    cost += _STRETCH_COST * np.abs(np.log(_STRETCHES))[:, None]
    may_be_closing = (_CLOSING_ENDS_MS[1] > CELL_MS) & (heard_db > usual_db.max() - _CLOSING_RANGE_DB)
    row, column = np.unravel_index(cost.argmin(), cost.shape)
    covered = (uniform_filter1d(excess_db[row, column], 3) > _COVERED_DB) & may_be_closing
    return float(_DELAYS_MS[column]), float(_STRETCHES[row]), float(CELL_MS[covered].max(initial=0))


def _steadied(warp: Warp, stroke_limit_percent: float) -> tuple[Warp, dict[View, float]]:
    """With the doubt that comes of timing the stroke from its end. Too few impacts show no stretch at all."""
    since_ms = (warp.impact_ms - warp.impact_ms[warp.first])[warp.found]
    if since_ms.size > _LEAST_JUDGED and np.ptp(since_ms) >= _LEAST_SPAN_MS:
        slope = _IMPACT_JITTER_MS / float(np.linalg.norm(since_ms - since_ms.mean()))
        return warp, {View.STROKE: 100 * slope, View.DELAY: slope * float(since_ms.mean())}
    judged = warp.impact_ms[warp.found] if since_ms.size else warp.impact_ms[-_LEAST_JUDGED:]
    unstretched = replace(warp, delay_ms=float(warp.shift_ms(judged).mean()), stretch=1.0, slip_ms=0 * warp.slip_ms)
    elapsed_ms = float(judged.mean() - warp.impact_ms[warp.first])
    return unstretched, {View.DELAY: elapsed_ms * stroke_limit_percent / 100 / 2}
