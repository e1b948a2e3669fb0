"""The table that decides how one pole answered a command, and the facts that its rows test."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from daqmon.domain.assessment import Response
from daqmon.domain.capture import IMPORT_SOURCE, REPLAY_SOURCE, Capture
from daqmon.domain.reference import MOST_DELAY_MS, MOST_WEAKENING_DB, ReferenceStroke, Stroke
from daqmon.domain.vibration_classes import (
    ASSUMED_STROKE_MS,
    FAINT_G,
    LEAST_TAIL_DB,
    OWN_RESONANCE,
    RING_DOWN_MS,
    STRICT_LEAST_SPAN,
    is_loud,
    stops_early,
)
from daqmon_models.signal.onsets import TRAIN_MS, Movement, find_onsets
from daqmon_models.signal.screening import has_signal, moved, unreadable

# The least energy that answers a command, against the usual stroke's.
_LEAST_DB = -19.0
_STRICT_LEAST_DB = -9.0  # of a cut record, or under a command that the auxiliary contact has not ended
_LEAST_SPAN = 0.45  # against the usual stroke's, unless the command stays on
_FULL_SWING_SHARE = 0.25  # of the usual peak
# Of what follows an earlier movement, against the loudest impact, where no stroke is known.
_LEAST_UNKNOWN_TAIL_DB = -22.0
_LEAST_UNKNOWN_TAIL_IF_HELD_DB = -17.0
_RINGING_DB = -24.0  # of a stroke's energy. Any less is only its ringing dying away
_LONGEST_START_MS = 67.0  # no breaker takes longer to start


@dataclass(frozen=True)
class PoleRecord:
    """One pole's part of a capture, with all that its response depends on."""

    capture: Capture
    stroke: Stroke
    usual: ReferenceStroke | None
    covered_ms: float | None  # until when an earlier movement of the breaker may hide the answer
    is_strict: bool  # the command stayed on, though the auxiliary contact usually ends it

    @property
    def is_cut(self) -> bool:
        """Whether a gap or the next command ends the record before its window does."""
        return self.stroke.until_ms < self.capture.context.window_ms - 1

    @property
    def shown_ms(self) -> float:
        """How much of the usual stroke the record must show. Of a cut one, that is as much as a late stroke would."""
        return self.stroke.until_ms - MOST_DELAY_MS - RING_DOWN_MS if self.is_cut else math.inf

    @cached_property
    def expected(self) -> Movement | None:
        """The usual stroke as far as `shown_ms`, if one is known."""
        if self.usual is None:
            return None
        if not self.is_cut:
            return self.usual.movement
        return find_onsets(self.usual.movement.envelope.between(-math.inf, self.shown_ms))

    @property
    def level_db(self) -> float:
        """The record's energy against the expected movement's; 0 if none is known."""
        if self.expected is None:
            return 0.0
        return self.stroke.movement.envelope.energy_db - self.expected.envelope.energy_db

    @property
    def may_be_a_hammer(self) -> bool:
        """Whether the record may be one impact of a hammer test, which a file can hold and a breaker cannot."""
        is_from_a_file = self.capture.context.source in (REPLAY_SOURCE, IMPORT_SOURCE)
        return is_from_a_file and not self.capture.command_is_held and not self.stroke.movement.is_train


def _is_unreadable(pole: PoleRecord) -> bool:
    """Not even movement can be told from the record. One with a known flaw is read as far as it has a signal."""
    if pole.capture.context.flaw is None:
        return unreadable(pole.stroke.waveform) is not None
    return not has_signal(pole.stroke.waveform)


def _is_silent(pole: PoleRecord) -> bool:
    """Nothing mechanical rises above the resting noise."""
    return not moved(pole.stroke.waveform)


def _ends_too_soon(pole: PoleRecord) -> bool:
    """The record ends before a stroke is due."""
    due_ms = pole.usual.start_ms if pole.usual and pole.usual.timed else _LONGEST_START_MS
    return pole.shown_ms <= due_ms


def _was_recognised(pole: PoleRecord) -> bool:
    """There was no command, so the vibration was recognised as a stroke, and no other pole can have made it."""
    context = pole.capture.context
    return not context.commanded and (len(context.sensors) == 1 or pole.is_cut)


def _began_unseen(pole: PoleRecord) -> bool:
    """The command was on as the stream started, and has ended. The record may hold the end of a healthy stroke."""
    return pole.capture.context.command_was_on and not pole.capture.command_is_held


def _is_under_way(pole: PoleRecord) -> bool:
    """A stroke is in full swing as the record ends."""
    last = pole.stroke.movement.envelope.between(pole.stroke.until_ms - TRAIN_MS)
    return is_loud(last, pole.usual, _FULL_SWING_SHARE)


def _is_fainter_than_any_stroke(pole: PoleRecord) -> bool:
    """No usual stroke is known, and no mechanism is this quiet under its own sensor."""
    return pole.usual is None and pole.stroke.movement.envelope.peak_g < FAINT_G and not pole.may_be_a_hammer


def _is_covered(pole: PoleRecord) -> bool:
    """An earlier movement hides the first part of the record."""
    return pole.covered_ms is not None


def _outlasts_the_earlier_movement(pole: PoleRecord) -> bool:
    """What is left once the earlier movement is over is strong enough to be the end of a new stroke."""
    envelope, usual, covered_ms = pole.stroke.movement.envelope, pole.usual, pole.covered_ms or 0.0
    is_held = pole.capture.command_is_held
    if usual is None:
        impact_db = 10 * math.log10(pole.stroke.whole_envelope.peak_g**2 * RING_DOWN_MS + 1e-300)
        tail_db = envelope.between(max(covered_ms, ASSUMED_STROKE_MS / 2)).energy_db - impact_db
        return tail_db > (_LEAST_UNKNOWN_TAIL_IF_HELD_DB if is_held else _LEAST_UNKNOWN_TAIL_DB)
    from_ms, usual_envelope = max(usual.last_impact_ms, covered_ms), usual.movement.envelope
    if usual_envelope.between(from_ms).energy_db - usual_envelope.energy_db > _RINGING_DB:
        return usual.level_after_db(envelope, from_ms) > LEAST_TAIL_DB
    # The two would end together, so only a late stroke or the command's end can tell.
    is_late = usual.level_after_db(envelope, usual.tail_ms, from_ms - usual.tail_ms) > LEAST_TAIL_DB
    is_possible = usual.level_after_db(envelope, usual.tail_ms) > LEAST_TAIL_DB
    return is_late or (is_possible and not is_held)


def _stops_early(pole: PoleRecord) -> bool:
    """The vibration is far shorter than the usual stroke or, where none is known, than any train of impacts."""
    if pole.expected is None:
        movement = pole.stroke.movement
        # A fast drive is done sooner than a train lasts. The end of its command then shows that it has moved.
        is_quick_stroke = not movement.is_one_impact
        if pole.capture.command_is_held:  # a plunger that bounces dies away. The tracker still doubts any other
            is_quick_stroke = movement.is_sustained and len(movement.impacts_ms) > 1
        return not (movement.is_train or is_quick_stroke or pole.may_be_a_hammer)
    return stops_early(pole.stroke.movement, pole.expected, STRICT_LEAST_SPAN if pole.is_strict else _LEAST_SPAN)


def _is_faint(pole: PoleRecord) -> bool:
    """The vibration is far weaker than the usual stroke."""
    return pole.level_db < (_STRICT_LEAST_DB if pole.is_strict or pole.is_cut else _LEAST_DB)


def _is_a_neighbour(pole: PoleRecord) -> bool:
    """The command stays on, and the vibration is weak and rings with another frame's resonances."""
    if pole.usual is None or not pole.capture.command_is_held:
        return False
    return pole.level_db < -MOST_WEAKENING_DB and pole.usual.resonance(pole.stroke) < OWN_RESONANCE


@dataclass(frozen=True)
class Rule:
    """A row of the table, which applies if all its facts hold."""

    facts: tuple[Callable[[PoleRecord], bool], ...]
    response: Response


# The first row that applies decides.
RULES = (
    Rule((_is_unreadable,), Response.UNKNOWN),
    Rule((_is_silent, _ends_too_soon), Response.UNKNOWN),
    Rule((_is_silent,), Response.SILENT),
    Rule((_was_recognised,), Response.STROKE),
    Rule((_began_unseen,), Response.UNKNOWN),
    Rule((_is_under_way,), Response.STROKE),
    Rule((_ends_too_soon,), Response.UNKNOWN),
    Rule((_is_fainter_than_any_stroke,), Response.FAINT),
    Rule((_is_covered, _outlasts_the_earlier_movement), Response.STROKE),
    Rule((_is_covered,), Response.EARLIER),
    Rule((_stops_early,), Response.STOPPED),
    Rule((_is_faint,), Response.FAINT),
    Rule((_is_a_neighbour,), Response.FAINT),
    Rule((), Response.STROKE),
)


def response_of(pole: PoleRecord) -> Response:
    """How one pole answered, before crosstalk and failed sensors are allowed for."""
    return next(rule.response for rule in RULES if all(fact(pole) for fact in rule.facts))
