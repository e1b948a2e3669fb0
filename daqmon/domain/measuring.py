"""Measure a capture against the usual strokes, and sort its vibration into the classes that the state machine takes."""

import math
from functools import cached_property

from daqmon.domain.assessment import Response
from daqmon.domain.capture import IMPORT_SOURCE, REPLAY_SOURCE, Capture, Kind
from daqmon.domain.reference import GROSS_DELAY_MS, GROSS_LEVEL_DB, References, ReferenceStroke, Stroke
from daqmon.domain.transitions import NO_STROKE, Vibration
from daqmon_models.signal.onsets import TRAIN_MS, Envelope, Movement, find_onsets
from daqmon_models.signal.screening import clipping, has_signal, moved, still_ringing, unreadable
from daqmon_models.waveform import Waveform

# The least energy that counts as a stroke, against the usual one's.
_LEAST_DB = -19.0
_LEAST_UNCOMMANDED_DB = -13.0
_STRICT_LEAST_DB = -9.0  # of a cut record, or under a command that the auxiliary contact has not ended
# The least span, against the usual one's. A stroke that is stronger than usual may have it all in one impact.
_LEAST_SPAN, _STRICT_LEAST_SPAN, _STRONGER_DB = 0.45, 0.6, 3.0

_FAINT_G = 2.0  # rms. Where no stroke is known: a mechanism under its own sensor is far louder, and a neighbour is not
_LOUD_SHARE = 0.1  # of a stroke's peak. The breaker's own movements are louder, and a neighbour is not
_FULL_SWING_SHARE = 0.25
# How well a stroke must match the usual resonances to count as this breaker's. Another frame seldom reaches the first.
_OWN_RESONANCE, _OWN_RESONANCE_IF_WEAK, _SURELY_OWN_RESONANCE = 0.5, 0.7, 0.85
_LEAST_FIT_OF_A_KIND, _FIT_WEIGHT = 0.7, 3.0  # an opening and a closing have their impacts in another rhythm
_SURE_LIKENESS = 0.8
# A pole that only picks up the others is weaker than they are, and rings with their resonances. Each pair is a level
# against theirs, and how much better it may match its own resonances than theirs.
# Behind a closing, where levels scatter more, the second needs a command that stays on.
_CROSSTALK = ((-6.0, 0.1), (-2.0, -0.03))

_ASSUMED_STROKE_MS = 100.0  # where none of its kind is known
_RING_DOWN_MS = 5.0
_LEAST_TAIL_DB = -8.0  # against the usual stroke's last impacts
_LEAST_UNKNOWN_TAIL_DB = {False: -22.0, True: -17.0}  # against the loudest impact, by whether the command stays on
_RINGING_DB = -24.0  # of a stroke's energy. Any less is only its ringing dying away
_LEAST_OVER_RINGING_DB = 10.0  # of an opening behind a closing, against what the usual closing leaves
_LONGEST_START_MS = 67.0  # no breaker takes longer to start
# The trigger cuts a new window for a stroke that begins this late in another, by whether that one had a command.
_NEXT_WINDOW_MS = {False: 30.0, True: 90.0}
_CLIPPED_LEVEL_DB = 4.0  # clipping hides the rest, so less counts as gross than otherwise


def is_stroke(waveform: Waveform) -> bool:
    """Whether a waveform holds a loud train of impacts, for callers that have no reference stroke."""
    movement = Stroke(waveform).movement
    return moved(waveform) and movement.envelope.peak_g >= _FAINT_G and movement.is_train


class Measurement:
    """All that the state machine and the verdict need to know of one capture. Each part is measured once, if needed.

    `earlier_lasts_ms` is when the breaker's last known movement ends, counted from the trigger.
    """

    def __init__(
        self,
        capture: Capture,
        references: References,
        earlier_lasts_ms: float | None = None,
        command_usually_ends: bool = False,
    ) -> None:
        self.capture, self.references = capture, references
        self._is_strict = command_usually_ends and capture.command_is_held
        context = capture.context
        self._until_ms = math.inf if context.next_command_ms is None else context.next_command_ms
        self._fresh_from_ms = -math.inf if earlier_lasts_ms is None else earlier_lasts_ms + _RING_DOWN_MS
        # Of vibration with no command, only a closing is judged.
        self._usual = references[Kind.CLOSING if capture.kind is Kind.VIBRATION else capture.direction]
        self._sensors = range(len(context.sensors))
        self.strokes = (
            [Stroke(w, 0.0, self._until_ms) for w in capture.waveforms] if context.commanded else self._fresh_strokes
        )

    @cached_property
    def _fresh_strokes(self) -> list[Stroke]:
        """What each sensor recorded after the last known movement, and before the next command."""
        return [Stroke(waveform, self._fresh_from_ms, self._until_ms) for waveform in self.capture.waveforms]

    def end_ms(self, kind: Kind | None) -> float:
        """When the movement in this capture ends. One that is cut off is given its usual length."""
        ends_ms = []
        for stroke, usual in zip(self.strokes, self.references[kind or Kind.CLOSING], strict=True):
            if _is_loud(stroke.movement.envelope, usual):
                ends_ms.append(stroke.movement.end_ms)
                if _runs_past_end(stroke, usual):
                    ends_ms.append(stroke.movement.onset_ms + _length_ms(usual))
        return max(ends_ms, default=0.0)

    # What a command caused.

    @cached_property
    def responses(self) -> tuple[Response, ...]:
        """How each pole answered the command or, with none, took part in a closing."""
        usual, context = self._usual, self.capture.context
        found = [self._response(sensor, usual[sensor]) for sensor in self._sensors]
        moving = {sensor: one for sensor, one in enumerate(usual) if one and found[sensor] is Response.STROKE}
        for sensor, reference in moving.items():
            covered_ms = self.covered_ms(sensor) or 0.0
            if self._is_crosstalk(sensor, moving, covered_ms):
                found[sensor] = Response.OTHER_POLES
            elif self._is_strict and self._is_crosstalk(sensor, moving, max(covered_ms, reference.halfway_ms)):
                found[sensor] = Response.STOPPED
        # Unless another pole shows that the breaker moved, a failed sensor's silence stays a failure to move.
        for sensor in context.failed_sensors:
            if found[sensor].is_failure and Response.STROKE in found:
                found[sensor] = Response.UNKNOWN
        return tuple(found)

    def _response(self, sensor: int, usual: ReferenceStroke | None) -> Response:
        """How one pole answered, before crosstalk and failed sensors are allowed for."""
        stroke, context, is_held = self.strokes[sensor], self.capture.context, self.capture.command_is_held
        movement, is_cut = stroke.movement, stroke.until_ms < context.window_ms - 1
        # A record that is cut short is compared with as much of the usual stroke as a late one would show.
        shown_ms = stroke.until_ms - GROSS_DELAY_MS - _RING_DOWN_MS if is_cut else math.inf
        due_ms = usual.start_ms if usual and usual.timed else _LONGEST_START_MS
        may_be_a_hammer = context.source in (REPLAY_SOURCE, IMPORT_SOURCE) and not is_held
        if unreadable(stroke.waveform) if context.flaw is None else not has_signal(stroke.waveform):
            return Response.UNKNOWN
        if not moved(stroke.waveform):
            return Response.SILENT if shown_ms > due_ms else Response.UNKNOWN
        if not context.commanded and (len(self.strokes) == 1 or is_cut):
            return Response.STROKE  # which is how it was recognised. Only one of several poles can have stayed behind
        if context.command_was_on and not is_held:
            return Response.UNKNOWN  # this may be the end of a healthy stroke
        if _is_under_way(stroke, usual):
            return Response.STROKE
        if shown_ms <= due_ms:
            return Response.UNKNOWN
        if usual is None and movement.envelope.peak_g < _FAINT_G and (movement.is_train or not may_be_a_hammer):
            return Response.FAINT
        if (covered_ms := self.covered_ms(sensor)) is not None:
            return self._response_behind(stroke, usual, covered_ms)
        if usual is None:
            return Response.STROKE if movement.is_train or may_be_a_hammer else Response.STOPPED
        expected = find_onsets(usual.movement.envelope.between(-math.inf, shown_ms)) if is_cut else usual.movement
        if _stops_early(movement, expected, _STRICT_LEAST_SPAN if self._is_strict else _LEAST_SPAN):
            return Response.STOPPED
        level_db = movement.envelope.energy_db - expected.envelope.energy_db
        is_faint = level_db < (_STRICT_LEAST_DB if self._is_strict or is_cut else _LEAST_DB)
        is_neighbour = is_held and level_db < -GROSS_LEVEL_DB and usual.resonance(stroke) < _OWN_RESONANCE
        return Response.FAINT if is_faint or is_neighbour else Response.STROKE

    def covered_ms(self, sensor: int) -> float | None:
        """Until when an earlier movement of the breaker may hide the answer to the command; None if none does."""
        stroke = self.strokes[sensor]
        if not self.capture.context.commanded:
            return None
        before = stroke.whole_envelope.between(-math.inf, 0)
        is_still_ringing = before.peak_g > _LOUD_SHARE * stroke.movement.envelope.peak_g
        if self._fresh_from_ms > 0:
            return self._fresh_from_ms
        fresh = before.between(self._fresh_from_ms)
        if fresh.peak_g > _LOUD_SHARE * stroke.movement.envelope.peak_g:  # a closing that had no capture of its own
            return find_onsets(fresh).onset_ms + _length_ms(self.references[Kind.CLOSING][sensor]) + _RING_DOWN_MS
        return _RING_DOWN_MS if is_still_ringing and not stroke.movement.is_train else None

    def _response_behind(self, stroke: Stroke, usual: ReferenceStroke | None, covered_ms: float) -> Response:
        """Whether a stroke goes on once the earlier movement is over."""
        envelope = stroke.movement.envelope
        if usual is None:
            impact_db = 10 * math.log10(stroke.whole_envelope.peak_g**2 * _RING_DOWN_MS + 1e-300)
            tail_db = envelope.between(max(covered_ms, _ASSUMED_STROKE_MS / 2)).energy_db - impact_db
            goes_on = tail_db > _LEAST_UNKNOWN_TAIL_DB[self.capture.command_is_held]
            return Response.STROKE if goes_on else Response.EARLIER
        from_ms, usual_envelope = max(usual.tail_ms, covered_ms), usual.movement.envelope
        if usual_envelope.between(from_ms).energy_db - usual_envelope.energy_db > _RINGING_DB:
            goes_on = usual.level_after_db(envelope, from_ms) > _LEAST_TAIL_DB
        else:  # the two would end together, so only a late stroke or the command's end can tell
            is_late = usual.level_after_db(envelope, usual.tail_ms, from_ms - usual.tail_ms) > _LEAST_TAIL_DB
            is_possible = usual.level_after_db(envelope, usual.tail_ms) > _LEAST_TAIL_DB
            goes_on = is_late or (is_possible and not self.capture.command_is_held)
        return Response.STROKE if goes_on else Response.EARLIER

    def _is_crosstalk(self, sensor: int, moving: dict[int, ReferenceStroke], from_ms: float) -> bool:
        """Whether, from this time on, a sensor holds no more than what it picks up of the other moving poles."""
        strokes = self.strokes
        levels_db = {other: moving[other].level_after_db(strokes[other].movement.envelope, from_ms) for other in moving}
        weaker_db = levels_db[sensor] - min(max(levels_db.values()), 0)
        rules = _CROSSTALK[:1] if from_ms and not self.capture.command_is_held else _CROSSTALK
        margins = [margin for level_db, margin in rules if weaker_db < level_db]
        if not margins or self._until_ms < math.inf or from_ms > moving[sensor].tail_ms:
            return False
        clear = Stroke(strokes[sensor].waveform, from_ms) if from_ms else strokes[sensor]
        resonances = {other: moving[other].line_correlation(clear) for other in moving}
        return resonances.pop(sensor) - max(resonances.values()) < max(margins)

    def gross_changes(self, sensor: int) -> list[str]:
        """In words, how one sensor's stroke plainly differs from the usual one, if it does."""
        stroke, covered_ms = self.strokes[sensor], self.covered_ms(sensor)
        usual = self._usual[sensor]
        if usual is None:
            return []
        if covered_ms or (self.capture.context.commanded and still_ringing(stroke.waveform)):
            return usual.gross_changes_behind(stroke, covered_ms or 0.0)
        return usual.gross_changes(stroke, _CLIPPED_LEVEL_DB if clipping(stroke.waveform) else GROSS_LEVEL_DB)

    # What vibration is, where no command explains it.

    @cached_property
    def is_loud_before_trigger(self) -> bool:
        """Whether the breaker may have moved between its last known movement and this trigger."""
        pairs = zip(self._fresh_strokes, self.references[Kind.OPENING], strict=True)
        return any(_is_loud(stroke.movement.envelope.between(-math.inf, 0), usual) for stroke, usual in pairs)

    @cached_property
    def vibration(self) -> Vibration:
        """The class of what was recorded after the last known movement. Of several sensors, the most usual counts."""
        strokes = [one for one in self._vibrations if one not in NO_STROKE]
        if not strokes:
            return max(self._vibrations, key=NO_STROKE.index)
        return max(strokes, key=lambda one: (strokes.count(one), one in (Vibration.OPENING, Vibration.CLOSING)))

    def starts_ms(self) -> list[float | None]:
        """For each sensor, when a stroke with no command began, if one did."""
        pairs = zip(self._vibrations, self._fresh_strokes, strict=True)
        return [None if found in NO_STROKE else stroke.movement.start_ms for found, stroke in pairs]

    @cached_property
    def _vibrations(self) -> list[Vibration]:
        return list(map(self._vibration, self._sensors))

    def _vibration(self, sensor: int) -> Vibration:
        """The class of one sensor's vibration."""
        stroke = self._fresh_strokes[sensor]
        movement = stroke.movement
        known = {kind: usual for kind, each in self.references.items() if (usual := each[sensor])}
        if not moved(stroke.waveform) or not any(_is_loud(movement.envelope, one) for one in known.values() or [None]):
            return Vibration.NOTHING
        resonances = {kind: usual.resonance(stroke) for kind, usual in known.items()}
        own = {kind: usual for kind, usual in known.items() if resonances[kind] >= _OWN_RESONANCE}
        level_db = max((usual.level_db(movement) for usual in known.values()), default=0.0)
        is_weak = level_db < -GROSS_LEVEL_DB
        may_be_own = not movement.is_one_impact and bool(own or Kind.CLOSING not in known or not is_weak)
        if self._until_ms < math.inf:  # it was still moving at the next command, so it closed onto a fault
            return Vibration.CLOSING if may_be_own else Vibration.KNOCK
        if movement.onset_ms > _NEXT_WINDOW_MS[False] and _runs_past_end(stroke, known.get(Kind.CLOSING)):
            has_own_window = movement.onset_ms > _NEXT_WINDOW_MS[self.capture.context.commanded]
            return Vibration.UNFAMILIAR if may_be_own and not has_own_window else Vibration.KNOCK

        # Where the end stop makes most of the vibration, a stall is weak as a whole, but it begins at full strength.
        initial_db = {kind: usual.initial_level_db(movement) for kind, usual in known.items()}
        stops_early = [_stops_early(movement, usual.movement, _STRICT_LEAST_SPAN) for usual in (own or known).values()]
        if all(stops_early) if known else not movement.is_train:
            begins_as_usual = not movement.is_one_impact and any(db > -GROSS_LEVEL_DB for db in initial_db.values())
            return Vibration.PARTIAL if may_be_own or begins_as_usual else Vibration.KNOCK
        if not known:
            return Vibration.FIRST_STROKE
        if is_weak and any(initial_db[kind] - level_db > GROSS_LEVEL_DB for kind in own):
            return Vibration.PARTIAL
        if level_db < _LEAST_UNCOMMANDED_DB:
            return Vibration.KNOCK
        if is_weak and max(resonances.values()) < _OWN_RESONANCE_IF_WEAK:
            return Vibration.KNOCK if Kind.CLOSING in known else Vibration.WEAK_STROKE
        return _kind_of(stroke, known, resonances)

    def opening_follows(self) -> bool:
        """Whether most sensors hold the end of an opening, once the closing in this capture is over."""
        votes = sum(map(self._opening_follows, self._sensors))
        return self._until_ms == math.inf and 2 * votes > len(self.strokes)

    def _opening_follows(self, sensor: int) -> bool:
        stroke = self.strokes[sensor]
        opening, closing = (self.references[kind][sensor] for kind in (Kind.OPENING, Kind.CLOSING))
        rest = Stroke(stroke.waveform, stroke.movement.onset_ms + _length_ms(closing), self._until_ms)
        if not opening or opening.level_after_db(rest.movement.envelope, opening.tail_ms, -math.inf) <= _LEAST_TAIL_DB:
            return False
        if closing:
            end_ms = closing.movement.end_ms
            excess_db = closing.level_after_db(rest.movement.envelope, end_ms, rest.from_ms - end_ms)
            least = max(_OWN_RESONANCE, closing.resonance(rest))
            return excess_db > _LEAST_OVER_RINGING_DB and opening.resonance(rest) > least
        # With no closing known, the rest may be its own end. Only a new impact with other resonances shows more.
        has_new_impact = max(rest.movement.impacts_ms, default=0.0) > rest.from_ms + _RING_DOWN_MS
        first_half = Stroke(stroke.waveform, stroke.from_ms, stroke.movement.onset_ms + _ASSUMED_STROKE_MS / 2)
        began_otherwise = opening.resonance(first_half) < _OWN_RESONANCE
        return has_new_impact and began_otherwise and opening.resonance(rest) > _SURELY_OWN_RESONANCE


def _kind_of(stroke: Stroke, known: dict[Kind, ReferenceStroke], resonances: dict[Kind, float]) -> Vibration:
    """Which kind of operation a whole stroke with no command is, by its resonances and its rhythm."""
    least = _OWN_RESONANCE if len(known) > 1 else _SURELY_OWN_RESONANCE  # stricter, with no other kind to compare
    timings = {kind: usual.timing(stroke) for kind, usual in known.items() if resonances[kind] >= least}
    alike = {kind: timing for kind, timing in timings.items() if timing.fit >= _LEAST_FIT_OF_A_KIND}
    if not alike:
        return Vibration.UNFAMILIAR if Kind.CLOSING in known else Vibration.NOT_AN_OPENING
    kind = max(alike, key=lambda kind: resonances[kind] + _FIT_WEIGHT * alike[kind].likeness)
    if kind is Kind.CLOSING:
        return Vibration.CLOSING
    # A closing rings the same frame, and may pass for a slow opening. The breaker's position then decides.
    return Vibration.OPENING if alike[kind].likeness >= _SURE_LIKENESS else Vibration.UNFAMILIAR


def _length_ms(usual: ReferenceStroke | None) -> float:
    return usual.movement.end_ms - usual.movement.onset_ms if usual else _ASSUMED_STROKE_MS


def _is_loud(envelope: Envelope, usual: ReferenceStroke | None, share: float = _LOUD_SHARE) -> bool:
    return envelope.peak_g > (share * usual.movement.envelope.peak_g if usual else _FAINT_G)


def _runs_past_end(stroke: Stroke, usual: ReferenceStroke | None) -> bool:
    """Whether a stroke of the usual length would outlast the record."""
    return stroke.movement.onset_ms + _length_ms(usual) > stroke.until_ms


def _is_under_way(stroke: Stroke, usual: ReferenceStroke | None) -> bool:
    """Whether a stroke is in full swing as its record ends."""
    return _is_loud(stroke.movement.envelope.between(stroke.until_ms - TRAIN_MS), usual, _FULL_SWING_SHARE)


def _stops_early(movement: Movement, usual: Movement, least_span: float) -> bool:
    is_stronger = movement.envelope.energy_db - usual.envelope.energy_db > _STRONGER_DB
    return usual.is_train and movement.span_ms < least_span * usual.span_ms and not is_stronger
