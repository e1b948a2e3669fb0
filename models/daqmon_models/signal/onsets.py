"""Onset detection: when a sensor's vibration began and ended, where its impacts fell, and how strong it was.

It works on the rms envelope, so it needs no model, ignores electrical spikes and survives clipping.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from daqmon_models.arrays import Floats, decibels
from daqmon_models.signal.screening import STEP_MS, STEP_SAMPLES, loudness_g
from daqmon_models.waveform import Waveform

TRAIN_MS = 22.0  # a stroke is a train of impacts at least this long. One impact rings for about 15 ms

_MAIN_SHARE = 0.6  # of the stroke's rms: above the armature's click, and below the mechanism's first impact
_MAIN_SCATTER = 1.5  # the factor by which an impact's level may differ from its usual one
# Shares of the envelope's peak.
STRONG_SHARE = 0.25
_ONSET_SHARE = 0.1
_IMPACT_SHARE = 0.05
# Over the steps before it. A main impact may fall into another's ringing. A faint one must stand out from its beats.
_IMPACT_RISE, _MAIN_RISE = 2.0, 1.5
_RISE_STEPS = 2  # an impact may begin late in one step, and peak in the next
_BEFORE_STEPS = 3
# Half of one impact's energy comes in the first quarter of its span. Flow or friction spreads it more evenly.
_LEAST_SUSTAINED_MS, _LEAST_SUSTAINED_SHARE = 10.0, 0.3
_PAUSE_MS = 120.0  # vibration after this long a pause is another movement


@dataclass(frozen=True)
class Envelope:
    """The rms of each `STEP_MS` of a waveform, above its resting noise. Times count from the trigger."""

    levels_g: Floats
    times_ms: Floats  # at which each step begins

    @classmethod
    def of(cls, waveform: Waveform) -> Self:
        """The envelope of the window, and of the samples before it."""
        before_g = np.zeros(0) if waveform.before_g is None else waveform.before_g
        before, after = loudness_g(before_g[len(before_g) % STEP_SAMPLES :]), loudness_g(waveform.window)
        power = np.concatenate([before, after, [0.0]]) ** 2 - (waveform.rest_noise_g or 0.0) ** 2
        return cls(np.sqrt(np.maximum(power, 0)), STEP_MS * (np.arange(power.size) - before.size).astype(np.float64))

    def between(self, from_ms: float, until_ms: float = math.inf) -> "Envelope":
        """The same envelope, silent outside these times."""
        is_within = (self.times_ms >= from_ms) & (self.times_ms < until_ms)
        return Envelope(self.levels_g * is_within, self.times_ms)

    @property
    def peak_g(self) -> float:
        return float(self.levels_g.max())

    @property
    def energy_db(self) -> float:
        """The energy, in dB re 1 g² ms."""
        return float(decibels(np.asarray(STEP_MS * self.levels_g @ self.levels_g)))


@dataclass(frozen=True)
class Movement:
    """One stretch of vibration, with its times in ms from the trigger."""

    envelope: Envelope  # silent after its end
    onset_ms: float  # where it first comes within 20 dB of its peak
    start_ms: float  # of its first main impact, which is where the mechanism starts to move
    earliest_start_ms: float  # the start, with an impact that is nearly loud enough counted as a main one
    tail_ms: float  # by which 96% of its energy has come, so that only the last impacts remain
    end_ms: float  # by which 99.5% has come
    span_ms: float  # from 1% of its energy to 95%
    impacts_ms: tuple[float, ...]  # down to 26 dB below the peak
    main_impacts_ms: tuple[float, ...]
    is_sustained: bool  # its level holds up for a while, where one impact's would decay

    @property
    def is_train(self) -> bool:
        return self.span_ms >= TRAIN_MS

    @property
    def may_be_one_impact(self) -> bool:
        return len(self.impacts_ms) <= 1 and not (self.is_sustained or self.is_train)


def find_onsets(envelope: Envelope) -> Movement:
    """The first movement in an envelope. For a silent one, the peak is 0 and the times mean nothing."""
    envelope = _first_movement(envelope)
    levels_g, times_ms = envelope.levels_g, envelope.times_ms
    energy = np.cumsum(levels_g**2)
    first, middle, last, tail, end = np.searchsorted(energy, np.array([0.01, 0.5, 0.95, 0.96, 0.995]) * energy[-1])
    span_ms = float(times_ms[last] - times_ms[first])
    # Against the whole stroke's rms, since one violent impact would raise a threshold that followed the peak.
    main_g = _MAIN_SHARE * np.sqrt(np.mean(levels_g[first : last + 1] ** 2))

    steps = sliding_window_view(np.pad(levels_g, (_BEFORE_STEPS, _RISE_STEPS - 1)), _BEFORE_STEPS + _RISE_STEPS)
    before_g, reached_g = steps[:, :_BEFORE_STEPS].max(axis=1), steps[:, _BEFORE_STEPS:].max(axis=1)
    # An impact that fills only the end of its first step began that much later.
    exact_ms = (times_ms + STEP_MS * (1 - (levels_g / np.maximum(reached_g, 1e-100)) ** 2)).round(1)

    def impacts_ms(rise: float, least_g: float) -> list[float]:
        is_rising = (reached_g > rise * before_g) & (levels_g > np.maximum(before_g, STRONG_SHARE * reached_g))
        return list(exact_ms[is_rising & ~np.append(False, is_rising[:-1]) & (reached_g >= least_g)].tolist())

    def reaches_ms(level_g: float) -> float:
        return float(exact_ms[np.argmax(levels_g >= level_g)])

    start_ms = reaches_ms(main_g)
    later_ms = [ms for ms in impacts_ms(_MAIN_RISE, main_g) if ms > start_ms + _BEFORE_STEPS * STEP_MS]
    return Movement(
        envelope=envelope,
        onset_ms=float(times_ms[np.argmax(levels_g >= _ONSET_SHARE * envelope.peak_g)]),
        start_ms=start_ms,
        earliest_start_ms=min(reaches_ms(main_g / _MAIN_SCATTER), start_ms),
        tail_ms=float(times_ms[tail]),
        end_ms=float(times_ms[end]),
        span_ms=span_ms,
        impacts_ms=tuple(impacts_ms(_IMPACT_RISE, _IMPACT_SHARE * envelope.peak_g)),
        main_impacts_ms=(start_ms, *later_ms),
        is_sustained=span_ms >= _LEAST_SUSTAINED_MS and bool(middle - first >= _LEAST_SUSTAINED_SHARE * (last - first)),
    )


def _first_movement(envelope: Envelope) -> Envelope:
    """The envelope without what follows a train of impacts after a long pause, as a reclosure does in a long window."""
    strong_ms = envelope.times_ms[envelope.levels_g >= STRONG_SHARE * envelope.peak_g]
    pauses = np.flatnonzero(np.diff(strong_ms) > _PAUSE_MS)
    if pauses.size and strong_ms[pauses[0]] - strong_ms[0] >= TRAIN_MS:
        return envelope.between(-math.inf, strong_ms[pauses[0]] + _PAUSE_MS / 2)
    return envelope
