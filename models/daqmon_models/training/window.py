"""The check that the training records hold the whole stroke."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from daqmon_models.arrays import LONGEST_RECORD_MS, RATE_HZ, samples_in, spaced
from daqmon_models.features.aligner import Template
from daqmon_models.features.record import CleanedRecord
from daqmon_models.waveform import Waveform

_LEAST_BEYOND_MS = 20.0  # of samples after the window, to see by
_LONGEST_PAUSE_MS = 120.0  # an impact after a longer pause belongs to another movement
_MARGIN_MS = 30.0  # for the last impact's ringing, and for a cold day
_STILL_STRIKING_MS = 28.0
_LEAST_IMPACTS = 3
_STEP_MS = 50


def needed_window_ms(waveforms: Sequence[Waveform], template: Template, record_ms: float) -> float | None:
    """A window that would hold the stroke, if its impacts run past the end of this one. Ringing alone is no reason."""
    window_ms = 1e3 * waveforms[0].window_samples / RATE_HZ
    # A record with no command starts before its trigger.
    lead_ms = record_ms - window_ms
    longer = [one for one in waveforms if len(one.samples_g) >= samples_in(window_ms + _LEAST_BEYOND_MS)]
    longer = [one for one in longer if np.isfinite(one.samples_g).all()]
    if longer:
        whole = [replace(one, window_samples=samples_in(LONGEST_RECORD_MS), coil_a=None) for one in spaced(longer, 5)]
        impact_ms = Template.fit([CleanedRecord.of(one).vibration_g for one in whole]).impact_ms - lead_ms
        pauses = np.flatnonzero(np.diff(impact_ms) > _LONGEST_PAUSE_MS)
        last_ms = impact_ms[pauses[0] if pauses.size else -1]
    elif template.impact_ms.size >= _LEAST_IMPACTS:
        # With nothing after the window to go by, a stroke that is still striking as the window ends is taken to go on.
        interval_ms = np.mean(np.diff(template.impact_ms)[-_LEAST_IMPACTS:])
        last_ms = template.impact_ms[-1] - lead_ms + min(interval_ms, _STILL_STRIKING_MS)
    else:
        return None
    if last_ms < window_ms:
        return None
    return min(_STEP_MS * math.ceil((last_ms + _MARGIN_MS) / _STEP_MS), LONGEST_RECORD_MS)
