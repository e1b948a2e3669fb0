"""Sort one sensor's vibration into the state machine's classes, where no command says what it should be."""

import math

from daqmon.domain.capture import Kind
from daqmon.domain.reference import MOST_WEAKENING_DB, ReferenceStroke, Stroke
from daqmon.domain.transitions import Vibration
from daqmon_models.signal.onsets import Envelope, Movement
from daqmon_models.signal.screening import moved

KnownStrokes = dict[Kind, ReferenceStroke]  # one sensor's usual opening and closing, as far as they are known

FAINT_G = 2.0  # rms. Where no stroke is known: a mechanism under its own sensor is far louder, and a neighbour is not
LOUD_SHARE = 0.1  # of a stroke's peak. The breaker's own movements are louder, and a neighbour is not
ASSUMED_STROKE_MS = 100.0  # where none of its kind is known
RING_DOWN_MS = 5.0

# Each of these is against the usual stroke.
STRICT_LEAST_SPAN = 0.6
LEAST_TAIL_DB = -8.0  # of its last impacts
_LEAST_DB = -13.0
_STRONGER_DB = 3.0  # a stroke this much stronger may have all its energy in one impact, and so a short span
_LEAST_OVER_RINGING_DB = 10.0  # of an opening behind a closing, against what the usual closing leaves

# How well a stroke must match the usual resonances to count as this breaker's. Another frame seldom reaches the first.
OWN_RESONANCE, _OWN_RESONANCE_IF_WEAK, _SURELY_OWN_RESONANCE = 0.5, 0.7, 0.85
_POSSIBLY_OWN_RESONANCE = 0.25  # the match scatters, most of all for part of a stroke
# An opening and a closing have their impacts in another rhythm, and run at another speed.
_LEAST_FIT, _SURE_LIKENESS, _LIKENESS_WEIGHT = 0.7, 0.8, 3.0
# The trigger cuts a new window for a stroke that begins this late in another, by whether that one had a command.
_NEXT_WINDOW_MS = {False: 30.0, True: 90.0}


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
    may_be_own = not movement.is_one_impact and bool(own or Kind.CLOSING not in known or not is_weak)
    if meets_command:  # it was still moving at that command, so it closed onto a fault
        return Vibration.CLOSING if may_be_own else Vibration.KNOCK
    if movement.onset_ms > _NEXT_WINDOW_MS[False] and runs_past_end(stroke, known.get(Kind.CLOSING)):
        has_own_window = movement.onset_ms > _NEXT_WINDOW_MS[follows_command]
        return Vibration.UNFAMILIAR if may_be_own and not has_own_window else Vibration.KNOCK
    if not known and movement.is_train:
        return Vibration.FIRST_STROKE

    # Where the end stop makes most of the vibration, a stall is weak as a whole, but it begins at full strength.
    initial_db = {kind: usual.initial_level_db(movement) for kind, usual in known.items()}
    if all(stops_early(movement, usual.movement, STRICT_LEAST_SPAN) for usual in (own or known).values()):
        begins_as_usual = not movement.is_one_impact and any(db > -MOST_WEAKENING_DB for db in initial_db.values())
        return Vibration.PARTIAL if may_be_own or begins_as_usual else Vibration.KNOCK
    fades = [kind for kind in known if initial_db[kind] - level_db > MOST_WEAKENING_DB]
    if is_weak and any(resonances[kind] >= _POSSIBLY_OWN_RESONANCE for kind in fades):
        return Vibration.PARTIAL

    if level_db < _LEAST_DB:
        return Vibration.KNOCK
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
