"""Did the breaker move? This is decided from loudness alone, so that it needs no model and survives clipping."""

from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Self

import numpy as np
from pydantic import BaseModel, ConfigDict

from daqmon_models.arrays import RECORD_MS, RECORD_SAMPLES, Floats, decibels
from daqmon_models.signal.loudness import STEP_MS, STEP_SAMPLES, loudness_g
from daqmon_models.signal.screening import moved
from daqmon_models.waveform import Waveform

_STEPS = RECORD_SAMPLES // STEP_SAMPLES
_START_BELOW_PEAK = 0.25  # −12 dB: above the armature's click, and below the mechanism's first impact
_ONSET_BELOW_PEAK = 0.1
_TAIL_SHARE = 0.04  # of a stroke's energy: its last impacts, which outlast any closing before it
_REMAINING_STEPS = 4
_REMAINING_MS = np.arange(0.0, RECORD_MS, _REMAINING_STEPS * STEP_MS)
_LEAST_TAIL_DB = -24.0  # of a stroke's energy; any less is only its ringing dying away
_EARLY_MS = 4.0  # how much sooner than usual a healthy stroke may end

# A stroke is a train of impacts. One impact's ringing is nearly all over within 15 ms.
_TRAIN_MS = 22.0
_FAINT_G = 2.0  # rms; a mechanism under its own sensor is far louder, and a neighbour is not
_FAINT_UNDER_HELD_COMMAND_G = 4.0


@dataclass(frozen=True)
class _Bar:
    """What vibration must reach to count as the stroke."""

    energy_db: float  # against the usual stroke's
    lone_impact_db: float  # the same where the usual stroke is one impact, so that a click has its shape
    span_share: float  # of the usual stroke's
    tail_db: float  # against the usual stroke's tail, behind an earlier movement
    unknown_tail_db: float  # against the loudest impact heard, where no stroke is known


_ORDINARY = _Bar(energy_db=-19, lone_impact_db=-15, span_share=0.45, tail_db=-8, unknown_tail_db=-22)
# A command that stays on means that the auxiliary contact has not moved, so the vibration must be convincing.
_SUSPICIOUS = _Bar(energy_db=-9, lone_impact_db=-9, span_share=0.6, tail_db=-6, unknown_tail_db=-17)
# With no command to explain it, a stroke must be plainly this breaker's.
_UNBIDDEN = replace(_SUSPICIOUS, energy_db=-13, lone_impact_db=-13)
_FULL = replace(_SUSPICIOUS, energy_db=-6, lone_impact_db=-6)

# A trip reaches its coil only in the last part of a closing stroke. These hold where no closing has been heard whole.
ASSUMED_CLOSING_MS = 100.0
_RING_DOWN_MS = 5.0
_ABOVE_REST = 4.0
_EARLIER_MATTERS = 0.1  # an earlier movement's peak, against this window's


class Outline(BaseModel):
    """A stroke in a few figures. Times are from the trigger. The names are archived."""

    model_config = ConfigDict(frozen=True)

    onset_ms: float  # of its first clear impact. A closing builds up slowly, so this is its start
    start_ms: float  # of its first strong one, which is an opening's start
    span_ms: float  # that holds nearly all its energy
    end_ms: float
    tail_ms: float  # where its last impacts begin
    peak_g: float
    remaining_db: tuple[float, ...]  # its energy from each of `_REMAINING_MS` on

    @classmethod
    def of(cls, loudness: Floats) -> Self:
        remaining = STEP_MS * np.cumsum(loudness[::-1] ** 2)[::-1]
        share = np.cumsum(loudness**2) / max(float(np.sum(loudness**2)), 1e-300)

        def when_ms(part: float) -> float:
            return STEP_MS * float(np.searchsorted(share, part))

        return cls(
            onset_ms=STEP_MS * float(np.argmax(loudness >= _ONSET_BELOW_PEAK * loudness.max())),
            start_ms=STEP_MS * float(np.argmax(loudness >= _START_BELOW_PEAK * loudness.max())),
            span_ms=when_ms(0.95) - when_ms(0.01),
            end_ms=when_ms(0.995),
            tail_ms=max(when_ms(1 - _TAIL_SHARE) - _EARLY_MS, 0.0),
            peak_g=float(loudness.max()),
            remaining_db=tuple(decibels(remaining[::_REMAINING_STEPS]).round(1).tolist()),
        )

    @property
    def energy_db(self) -> float:
        return self.remaining_db[0]

    @property
    def is_train(self) -> bool:
        return self.span_ms >= _TRAIN_MS

    def energy_after_db(self, from_ms: float) -> float:
        return float(np.interp(from_ms, _REMAINING_MS, self.remaining_db))


class Command(Enum):
    """What the command's length says."""

    ENDED = auto()  # within the window; or it was not recorded
    HELD = auto()  # to the window's end, on a rig where a relay may do that
    UNUSUALLY_HELD = auto()  # on a rig whose auxiliary contact has always ended it


class Stillness(Enum):
    """Why vibration was not taken for the stroke."""

    SILENT = auto()
    CLICK = auto()
    FAINT = auto()
    EARLIER = auto()


def _energy_db(loudness: Floats, from_ms: float = 0.0) -> float:
    return float(decibels(np.asarray(STEP_MS * np.sum(loudness[round(from_ms / STEP_MS) :] ** 2))))


def window_loudness(waveform: Waveform) -> Floats:
    """Above the resting noise, and always of a whole window."""
    loudness = loudness_g(waveform.window)
    clear = np.sqrt(np.maximum(loudness**2 - (waveform.rest_noise_g or 0.0) ** 2, 0))
    return np.pad(clear[:_STEPS], (0, max(_STEPS - len(clear), 0)))


def loudness_of_envelope(envelope_db: Floats) -> Floats:
    """From a model's finer envelope of a whole window."""
    return np.asarray(np.sqrt((10 ** (envelope_db / 10)).reshape(_STEPS, -1).mean(axis=1)))


def is_stroke(waveform: Waveform, usual: Outline | None = None) -> bool:
    """For vibration that no command explains: whether it is this breaker's mechanism running its course."""
    if not moved(waveform):
        return False
    heard = Outline.of(window_loudness(waveform))
    if usual is None:
        return heard.peak_g >= _FAINT_G and heard.is_train
    return _shortfall(heard, usual, _UNBIDDEN) is None


def is_full_stroke(waveform: Waveform, usual: Outline) -> bool:
    """Whether it has nearly all the usual stroke's strength."""
    return _shortfall(Outline.of(window_loudness(waveform)), usual, _FULL) is None


def is_loud(waveform: Waveform, usual: Outline | None) -> bool:
    """Whether anything in it is louder than a neighbour would be."""
    peak_g = loudness_g(waveform.window).max(initial=0)
    return bool(peak_g > (_EARLIER_MATTERS * usual.peak_g if usual else _FAINT_G))


def has_tail_of(waveform: Waveform, usual: Outline) -> bool:
    """Whether it holds as much as the last impacts of that stroke."""
    return _energy_db(window_loudness(waveform)) - usual.energy_after_db(usual.tail_ms) > _SUSPICIOUS.tail_db


def stillness(
    waveform: Waveform,
    usual: Outline | None,
    command: Command,
    earlier_lasts_ms: float | None = None,
    knocks_count: bool = False,
) -> Stillness | None:
    """None if the command was answered by a stroke.

    `earlier_lasts_ms` is what is left of a known earlier movement. `knocks_count` is for recordings, which may be of
    a hammer at the bench: where no stroke is known, one impact under a short command then passes for one.
    """
    if not moved(waveform):
        return Stillness.SILENT
    loudness = window_loudness(waveform)
    heard = Outline.of(loudness)
    before = np.zeros(0) if waveform.before_g is None else loudness_g(waveform.before_g)
    audible_g = max(_EARLIER_MATTERS * heard.peak_g, _ABOVE_REST * (waveform.rest_noise_g or 0.0))
    if earlier_lasts_ms is None and before.max(initial=0) > audible_g:
        earlier_lasts_ms = ASSUMED_CLOSING_MS - STEP_MS * (len(before) - int(np.argmax(before > audible_g / 2)))
    follows_movement = earlier_lasts_ms is not None and (earlier_lasts_ms > 0 or before.max(initial=0) > audible_g)

    if usual is None:
        bar = _ORDINARY if command is Command.ENDED else _SUSPICIOUS
        if knocks_count and command is Command.ENDED and not (heard.is_train or follows_movement):
            return None
        if heard.peak_g < (_FAINT_G if command is Command.ENDED else _FAINT_UNDER_HELD_COMMAND_G):
            return Stillness.FAINT
    else:
        bar = _SUSPICIOUS if command is Command.UNUSUALLY_HELD else _ORDINARY
        if _is_cut_off(loudness, usual):
            return None
    if follows_movement:
        outlasts = _outlasts(loudness, before, usual, bar, (earlier_lasts_ms or 0.0) + _RING_DOWN_MS)
        if outlasts is None:  # the two strokes would end together, so only the command can tell
            outlasts = command is Command.ENDED
        return None if outlasts else Stillness.EARLIER
    if usual is not None:
        return _shortfall(heard, usual, bar)
    return None if heard.is_train or heard.end_ms >= RECORD_MS - _RING_DOWN_MS else Stillness.CLICK


def _is_cut_off(loudness: Floats, usual: Outline) -> bool:
    """Whether a stroke is in full swing as the window ends, so that only its beginning was heard."""
    last_steps = round(_TRAIN_MS / STEP_MS)
    return bool(loudness[-last_steps:].max() > _START_BELOW_PEAK * usual.peak_g)


def _shortfall(heard: Outline, usual: Outline, bar: _Bar) -> Stillness | None:
    if usual.is_train and heard.span_ms < min(bar.span_share * usual.span_ms, _TRAIN_MS):
        return Stillness.CLICK
    if heard.energy_db - usual.energy_db < (bar.energy_db if usual.is_train else bar.lone_impact_db):
        return Stillness.FAINT
    return None


def _outlasts(loudness: Floats, before: Floats, usual: Outline | None, bar: _Bar, clear_ms: float) -> bool | None:
    """Whether a stroke goes on once the earlier movement is over, at `clear_ms`. None if none could be heard then."""
    if usual is None:
        impact_db = float(decibels(max(before.max(initial=0), loudness.max()) ** 2 * _RING_DOWN_MS))
        return _energy_db(loudness, max(clear_ms, ASSUMED_CLOSING_MS / 2)) - impact_db > bar.unknown_tail_db

    def is_there(from_ms: float) -> bool:
        return _energy_db(loudness, from_ms) - usual.energy_after_db(from_ms) > bar.tail_db

    from_ms = max(usual.tail_ms, clear_ms)
    if usual.energy_after_db(from_ms) - usual.energy_db > _LEAST_TAIL_DB:
        return is_there(from_ms)
    if _energy_db(loudness, from_ms) - usual.energy_after_db(usual.tail_ms) > bar.tail_db:
        return True  # a late stroke
    return None if is_there(usual.tail_ms) else False
