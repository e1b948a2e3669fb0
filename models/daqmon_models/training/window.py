"""The checks that records hold the whole stroke. They need no model, so one operation is enough."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from daqmon_models.arrays import LONGEST_RECORD_MS, RATE_HZ, Floats, samples_in, spaced
from daqmon_models.features.aligner import Template
from daqmon_models.features.record import CleanedRecord
from daqmon_models.signal.screening import STEP_MS, lasting_g
from daqmon_models.waveform import Waveform

_MOST_RECORDS = 5
_QUIET_SHARE = 0.05  # of the peak's rms
_LEAST_BEYOND_MS = 20.0  # of samples after the window, to see by
_LONGEST_PAUSE_MS = 120.0  # an impact after a longer pause belongs to another movement
# A main impact is sudden, as beats in the ringing are not, and is louder than a rebound's click.
_MAIN_ONSET, _MAIN_DB = 0.75, -18.0  # from the loudest
_LOUD_DB = -10.0  # a stroke that strikes this hard is not yet coming to rest
_PEAK_FRAMES = 8  # an impact's envelope peaks within these
_IMPACT_MS = 6.0  # of an impact are needed to time and measure it
_STILL_STRIKING_MS = 28.0
_LEAST_IMPACTS = 3
_MARGIN_MS = 30.0  # for the last impact's ringing, and for a cold day
_STEP_MS = 50


def window_problem(waveforms: Sequence[Waveform]) -> str | None:
    """What to tell the user if the window cuts off a main impact of these operations; otherwise None."""
    needed_ms = needed_window_ms(waveforms)
    if needed_ms is None:
        return None
    return (
        f"the stroke's main impacts run to or past the end of the {_window_ms(waveforms):g} ms window, so a fault there"
        f" would go unseen. Set trigger.window_ms, or --window-ms for files, to {needed_ms:g} and use records of that"
        " length"
    )


def window_note(waveforms: Sequence[Waveform]) -> str | None:
    """What is not judged, if ringing or faint impacts outlast the window; otherwise None."""
    if not _vibrates_after(waveforms, _window_ms(waveforms) - _IMPACT_MS):
        return None
    return (
        f"ringing or faint impacts go on past the {_window_ms(waveforms):g} ms window, and are not judged there."
        " A longer trigger.window_ms, or --window-ms for files, would take them in"
    )


def needed_window_ms(waveforms: Sequence[Waveform]) -> float | None:
    """A window that would hold the stroke, if this one cuts off a main impact; otherwise None."""
    window_ms = _window_ms(waveforms)
    if not _vibrates_after(waveforms, window_ms - _STILL_STRIKING_MS):
        return None
    longer = [one for one in waveforms if len(one.samples_g) >= samples_in(window_ms + _LEAST_BEYOND_MS)]
    longer = [replace(one, window_samples=samples_in(LONGEST_RECORD_MS)) for one in longer]
    longer = [one for one in longer if np.isfinite(one.window).all()]
    impact_ms, levels_db = _main_impacts(longer or waveforms)
    end_ms = impact_ms.max(initial=0) + _IMPACT_MS
    loud_ms = impact_ms[levels_db >= _LOUD_DB]
    if not longer and loud_ms.size >= _LEAST_IMPACTS:
        # With nothing after the window to go by, a stroke that is still striking as the window ends is taken to go on.
        interval_ms = np.median(np.diff(loud_ms)[-_LEAST_IMPACTS:])
        end_ms = max(end_ms, loud_ms[-1] + min(interval_ms, _STILL_STRIKING_MS))
    if end_ms < window_ms:
        return None
    return min(_STEP_MS * math.ceil((end_ms + _MARGIN_MS) / _STEP_MS), LONGEST_RECORD_MS)


def _window_ms(waveforms: Sequence[Waveform]) -> float:
    return 1e3 * waveforms[0].window_samples / RATE_HZ


def _vibrates_after(waveforms: Sequence[Waveform], after_ms: float) -> bool:
    """Whether most records are not yet quiet at this time, or strike again before a long pause is over."""
    until = samples_in(_window_ms(waveforms) + _LONGEST_PAUSE_MS)
    answers = []
    for waveform in spaced(waveforms, _MOST_RECORDS):
        levels_g = lasting_g(waveform.samples_g[:until])
        answers.append(levels_g[int(after_ms / STEP_MS) :].max(initial=0) > _QUIET_SHARE * levels_g.max(initial=0))
    return bool(np.mean(answers) > 0.5)


def _main_impacts(waveforms: Sequence[Waveform]) -> tuple[Floats, Floats]:
    """The first movement's main impacts: their times in ms from the trigger, and levels in dB from the loudest."""
    waveforms = [replace(one, coil_a=None) for one in spaced(waveforms, _MOST_RECORDS)]
    records = list(map(CleanedRecord.of, waveforms))
    template = Template.fit([record.vibration_g for record in records])
    curves, frames = template.curves, template.impact_frames
    levels_db = np.array([curves.envelope_db[frame : frame + _PEAK_FRAMES].max() for frame in frames])
    levels_db -= levels_db.max()
    is_main = (curves.onset[frames] >= _MAIN_ONSET) & (levels_db >= _MAIN_DB)
    impact_ms, levels_db = template.impact_ms[is_main] - records[0].lead_ms, levels_db[is_main]
    pauses = np.flatnonzero(np.diff(impact_ms) > _LONGEST_PAUSE_MS)
    count = pauses[0] + 1 if pauses.size else impact_ms.size
    return impact_ms[:count], levels_db[:count]
