"""The table that decides how one pole answered a command, and the classes of vibration that had no command."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from daqmon.domain.assessment import Response
from daqmon.domain.capture import IMPORT_SOURCE, REPLAY_SOURCE, Capture, Kind
from daqmon.domain.reference import LEAST_TAIL_DB, MOST_DELAY_MS, MOST_WEAKENING_DB, ReferenceStroke, Stroke
from daqmon.domain.transitions import Vibration
from daqmon_drivers.trigger.cutter import CLICK_LEAD_MS, OWN_WINDOW_MS
from daqmon_models.signal.onsets import TRAIN_MS, Envelope, Movement, find_onsets
from daqmon_models.signal.screening import has_signal, moved, unreadable

KnownStrokes = dict[Kind, ReferenceStroke]  # one sensor's usual opening and closing, as far as they are known

FAINT_G = 2.0  # rms. Where no stroke is known: a mechanism under its own sensor is far louder, and a neighbour is not
LOUD_SHARE = 0.1  # of a stroke's peak. The breaker's own movements are louder, and a neighbour is not
ASSUMED_STROKE_MS = 100.0  # where none of its kind is known
RING_DOWN_MS = 5.0

# Each of these is against the usual stroke.
STRICT_LEAST_SPAN = 0.6
_LEAST_UNCOMMANDED_DB = -13.0
_STRONGER_DB = 3.0  # a stroke this much stronger may have all its energy in one impact, and so a short span
_LEAST_OVER_RINGING_DB = 10.0  # of an opening behind a closing, against what the usual closing leaves

# How well a stroke must match the usual resonances to count as this breaker's. Another frame seldom reaches the first.
OWN_RESONANCE, _OWN_RESONANCE_IF_WEAK, _SURELY_OWN_RESONANCE = 0.5, 0.7, 0.85
_POSSIBLY_OWN_RESONANCE = 0.25  # the match scatters, most of all for part of a stroke
# An opening and a closing have their impacts in another rhythm, and run at another speed.
_LEAST_FIT, _SURE_LIKENESS, _LIKENESS_WEIGHT = 0.7, 0.8, 3.0

# The least energy that answers a command, against the usual stroke's.
_LEAST_DB = -19.0
_STRICT_LEAST_DB = -9.0  # of a cut record, or under a command that the auxiliary contact has not ended
_LEAST_SPAN = 0.45  # against the usual stroke's, unless the command stays on
_LEAST_TAIL_IF_ENDED_DB = -10.0  # once the auxiliary contact has shown a movement. Frost can soften an end stop so far
_FULL_SWING_SHARE = 0.25  # of the usual peak
# Of what follows an earlier movement, against the loudest impact, where no stroke is known.
_LEAST_UNKNOWN_TAIL_DB = -22.0
_LEAST_UNKNOWN_TAIL_IF_HELD_DB = -17.0
_RINGING_DB = -24.0  # of a stroke's energy. Any less is only its ringing dying away
_LONGEST_START_MS = 67.0  # no breaker takes longer to start


def classify(stroke: Stroke, known: KnownStrokes, follows_command: bool, meets_command: bool) -> Vibration:
    """The class of one sensor's vibration.

    `follows_command` says that a command triggered its window, and `meets_command` that another came within it.
    """
    movement = stroke.movement
    if not moved(stroke.waveform) or not any(is_loud(movement.envelope, one) for one in known.values() or [None]):
        return Vibration.NOTHING
    resonances = {kind: usual.resonance(stroke) for kind, usual in known.items()}
    own = {kind: usual for kind, usual in known.items() if resonances[kind] >= OWN_RESONANCE}
    level_db = max((usual.level_db(movement) for usual in known.values()), default=0.0)
    is_weak = level_db < -MOST_WEAKENING_DB
    may_be_own = not stroke.is_one_impact and bool(own or Kind.CLOSING not in known or not is_weak)
    if meets_command:  # it was still moving at that command, so it closed onto a fault
        return Vibration.CLOSING if may_be_own else Vibration.KNOCK
    if movement.onset_ms > CLICK_LEAD_MS and runs_past_end(stroke, known.get(Kind.CLOSING)):
        has_own_window = movement.onset_ms > (OWN_WINDOW_MS if follows_command else CLICK_LEAD_MS)
        return Vibration.UNFAMILIAR if may_be_own and not has_own_window else Vibration.KNOCK
    if not known and movement.is_train:
        return Vibration.FIRST_STROKE

    # Where the end stop makes most of the vibration, a stall is weak as a whole, but it begins at full strength.
    initial_db = {kind: usual.initial_level_db(movement) for kind, usual in known.items()}
    if all(stops_early(movement, usual.movement, STRICT_LEAST_SPAN) for usual in (own or known).values()):
        begins_as_usual = not stroke.is_one_impact and any(db > -MOST_WEAKENING_DB for db in initial_db.values())
        return Vibration.PARTIAL if may_be_own or begins_as_usual else Vibration.KNOCK
    fades = [kind for kind in known if initial_db[kind] - level_db > MOST_WEAKENING_DB]
    if is_weak and any(resonances[kind] >= _POSSIBLY_OWN_RESONANCE for kind in fades):
        return Vibration.PARTIAL

    if level_db < _LEAST_UNCOMMANDED_DB:
        # Until closings are known, so weak a stroke may be a healthy one of those.
        is_surely_own = len(known) > 1 and max(resonances.values()) >= _SURELY_OWN_RESONANCE
        return Vibration.PARTIAL if is_surely_own else Vibration.KNOCK
    if is_weak and max(resonances.values()) < _OWN_RESONANCE_IF_WEAK:
        return Vibration.KNOCK if Kind.CLOSING in known else Vibration.WEAK_STROKE
    return _direction(stroke, known, resonances)


def _direction(stroke: Stroke, known: KnownStrokes, resonances: dict[Kind, float]) -> Vibration:
    """Whether a whole stroke is an opening or a closing, by its resonances, its rhythm and its speed."""
    least = OWN_RESONANCE if len(known) > 1 else _SURELY_OWN_RESONANCE  # stricter, with no other kind to compare
    if max(resonances.values()) >= least:
        least = _POSSIBLY_OWN_RESONANCE  # it is this frame's, so the other kind stays in question
    timings = {kind: usual.timing(stroke) for kind, usual in known.items() if resonances[kind] >= least}
    alike = {kind: timing.likeness for kind, timing in timings.items() if timing.fit >= _LEAST_FIT}
    if not alike:
        return Vibration.UNFAMILIAR if Kind.CLOSING in known else Vibration.NOT_AN_OPENING
    kind = max(alike, key=lambda kind: resonances[kind] + _LIKENESS_WEIGHT * alike[kind])
    # Both kinds ring the same frame, so either may pass for the other at another speed. The position then decides.
    if alike[kind] < _SURE_LIKENESS and Kind.OPENING in alike:
        return Vibration.UNFAMILIAR
    return Vibration.OPENING if kind is Kind.OPENING else Vibration.CLOSING


def has_opening_behind(stroke: Stroke, known: KnownStrokes) -> bool:
    """Whether the record of a closing holds the end of an opening, once the closing is over."""
    opening, closing = known.get(Kind.OPENING), known.get(Kind.CLOSING)
    rest = Stroke(stroke.waveform, stroke.movement.onset_ms + usual_length_ms(closing))
    if not opening or opening.level_after_db(rest.movement.envelope, opening.tail_ms, -math.inf) <= LEAST_TAIL_DB:
        return False
    if closing:
        end_ms = closing.movement.end_ms
        excess_db = closing.level_after_db(rest.movement.envelope, end_ms, rest.from_ms - end_ms)
        least = max(OWN_RESONANCE, closing.resonance(rest))
        return excess_db > _LEAST_OVER_RINGING_DB and opening.resonance(rest) > least
    # With no closing known, the rest may be its own end. Only a new impact with other resonances shows more.
    has_new_impact = max(rest.movement.impacts_ms, default=0.0) > rest.from_ms + RING_DOWN_MS
    first_half = Stroke(stroke.waveform, stroke.from_ms, stroke.movement.onset_ms + ASSUMED_STROKE_MS / 2)
    began_otherwise = opening.resonance(first_half) < OWN_RESONANCE
    return has_new_impact and began_otherwise and opening.resonance(rest) > _SURELY_OWN_RESONANCE


def usual_length_ms(usual: ReferenceStroke | None) -> float:
    return usual.movement.end_ms - usual.movement.onset_ms if usual else ASSUMED_STROKE_MS


def is_loud(envelope: Envelope, usual: ReferenceStroke | None, share: float = LOUD_SHARE) -> bool:
    """Whether vibration passes this share of the usual stroke's peak or, where none is known, `FAINT_G`."""
    return envelope.peak_g > (share * usual.movement.envelope.peak_g if usual else FAINT_G)


def runs_past_end(stroke: Stroke, usual: ReferenceStroke | None) -> bool:
    """Whether a stroke of the usual length would outlast the record."""
    return stroke.movement.onset_ms + usual_length_ms(usual) > stroke.until_ms


def stops_early(movement: Movement, usual: Movement, least_span: float) -> bool:
    """Whether a movement spans less than this share of the usual one, and is no stronger."""
    is_stronger = movement.envelope.energy_db - usual.envelope.energy_db > _STRONGER_DB
    return usual.is_train and movement.span_ms < least_span * usual.span_ms and not is_stronger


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
        return usual.level_after_db(envelope, from_ms) > (LEAST_TAIL_DB if is_held else _LEAST_TAIL_IF_ENDED_DB)
    # The two would end together, so only a late stroke or the command's end can tell.
    is_late = usual.level_after_db(envelope, usual.tail_ms, from_ms - usual.tail_ms) > LEAST_TAIL_DB
    is_possible = usual.level_after_db(envelope, usual.tail_ms) > LEAST_TAIL_DB
    return is_late or (is_possible and not is_held)


def _stops_early(pole: PoleRecord) -> bool:
    """The vibration is far shorter than the usual stroke or, where none is known, than any train of impacts."""
    if pole.expected is None:
        movement = pole.stroke.movement
        # A fast drive is done sooner than a train lasts. The end of its command then shows that it has moved.
        is_quick_stroke = not pole.stroke.is_one_impact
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


# The first row whose facts all hold decides.
_RULES: tuple[tuple[list[Callable[[PoleRecord], bool]], Response], ...] = (
    ([_is_unreadable], Response.UNKNOWN),
    ([_is_silent, _ends_too_soon], Response.UNKNOWN),
    ([_is_silent], Response.SILENT),
    ([_was_recognised], Response.STROKE),
    ([_began_unseen], Response.UNKNOWN),
    ([_is_under_way], Response.STROKE),
    ([_ends_too_soon], Response.UNKNOWN),
    ([_is_fainter_than_any_stroke], Response.FAINT),
    ([_is_covered, _outlasts_the_earlier_movement], Response.STROKE),
    ([_is_covered], Response.EARLIER),
    ([_stops_early], Response.STOPPED),
    ([_is_faint], Response.FAINT),
    ([_is_a_neighbour], Response.FAINT),
    ([], Response.STROKE),
)


def response_of(pole: PoleRecord) -> Response:
    """How one pole answered, before crosstalk and failed sensors are allowed for."""
    return next(response for facts, response in _RULES if all(fact(pole) for fact in facts))
