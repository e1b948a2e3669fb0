"""Follow the breaker and its single poles from one capture to the next, by the table in `transitions.py`.

All poles' commands share one input, so a command does not say which poles it is for. Each pole's auxiliary contact ends
its own part of it, so a command that ends has moved every pole that it reached.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from daqmon.domain.assessment import Assessment, Expectation, Outcome, Response, Stage
from daqmon.domain.capture import Capture, Kind
from daqmon.domain.measurement import Measurement
from daqmon.domain.reference import References
from daqmon.domain.transitions import (
    NO_STROKE,
    BreakerState,
    CommandInput,
    Conclusion,
    Transition,
    Vibration,
    after,
    transition,
)


class OpenPoles:
    """The poles that are open while another is closed, by position. There are none while all poles agree."""

    def __init__(self) -> None:
        self.sensors: frozenset[int] = frozenset()
        self.since_s: float | None = None  # None once `overdue` has given them

    def excused(self, kind: Kind, responses: Sequence[Response], command_is_held: bool) -> tuple[Response, ...]:
        """The responses, with `NOT_COMMANDED` for each pole that had no cause to move."""
        if kind is Kind.OPENING:
            idle = self._not_tripped(responses, command_is_held)
        else:
            idle = set(range(len(responses))) - self.sensors if self.sensors else set()
        return tuple(Response.NOT_COMMANDED if sensor in idle else found for sensor, found in enumerate(responses))

    def follow(self, kind: Kind, responses: Sequence[Response], at_s: float) -> None:
        """Take note of an operation. With no responses, it is taken to have moved every pole."""
        moved = _with_stroke(responses)
        idle = {sensor for sensor, response in enumerate(responses) if response is Response.NOT_COMMANDED}
        if kind is Kind.CLOSING:
            self.sensors = frozenset(sensor for sensor in self.sensors if responses and responses[sensor].is_failure)
            return
        if moved & self.sensors:  # so it had closed unnoticed
            self.sensors = frozenset()
        if not self.sensors:
            self.since_s = at_s
        is_any_closed = bool(idle - self.sensors)
        self.sensors = self.sensors | moved if is_any_closed else frozenset()

    def overdue(self, now_s: float, most_s: float) -> frozenset[int]:
        """The poles that have been open alone for longer than `most_s`. It gives them only once."""
        if self.since_s is None or now_s - self.since_s <= most_s:
            return frozenset()
        self.since_s = None
        return self.sensors

    def _not_tripped(self, responses: Sequence[Response], command_is_held: bool) -> set[int]:
        """The poles that stayed still in an opening, because the trip was for another or they were open already."""
        still = {sensor for sensor, response in enumerate(responses) if response.is_failure}
        if len(_with_stroke(responses)) == 1 and not command_is_held:  # protection trips one pole or all, never two
            return still
        if command_is_held and still <= self.sensors:  # some pole has failed, so one of these had closed unnoticed
            return set()
        return still & self.sensors


def _with_stroke(responses: Sequence[Response]) -> set[int]:
    return {sensor for sensor, response in enumerate(responses) if response is Response.STROKE}


_JUST = {Kind.OPENING: BreakerState.JUST_OPENED, Kind.CLOSING: BreakerState.JUST_CLOSED}
_OWN_STROKE = {Kind.OPENING: Vibration.OPENING, Kind.CLOSING: Vibration.CLOSING}
_UNCOMMANDED_KINDS = {Conclusion.CLOSED: Kind.CLOSING, Conclusion.OPENED: Kind.OPENING}
_FORGOTTEN_AFTER_MS = 100.0  # a movement that ended this long before a trigger is in no part of its capture


@dataclass(frozen=True)
class CaptureDecision:
    """What happened in one capture."""

    capture: Capture  # with its kind, where that has been recognised
    at_s: float  # of its trigger, on the stream's clock
    measurement: Measurement
    kind: Kind | None  # an opening or a closing, if it is known to be one
    expectation: Expectation

    def answered_late_by(self, later: "CaptureDecision") -> "CaptureDecision":
        """This failed command, with the times at which a later capture shows its poles to have moved."""
        since_ms = 1e3 * (later.at_s - self.at_s)
        starts_ms = tuple(None if ms is None else since_ms + ms for ms in later.measurement.starts_ms())
        return replace(self, expectation=self.expectation.model_copy(update={"late_start_ms": starts_ms}))


class Tracker:
    """The state machine that follows the breaker's position from capture to capture.

    Times are seconds on the stream's own clock, which neither a clock step nor a fast replay disturbs.
    """

    def __init__(
        self, shares_input: bool = False, single_pole: bool = False, state: BreakerState = BreakerState.UNKNOWN
    ) -> None:
        self.open_poles = OpenPoles()
        self._single_pole = single_pole
        closing = CommandInput.SHARED_CLOSE if shares_input else CommandInput.CLOSE
        self._commands = {None: CommandInput.NONE, Kind.OPENING: CommandInput.OPEN, Kind.CLOSING: closing}
        self._state, self._state_since_s = state, 0.0
        self._still_from_s: float | None = None  # when the last movement ended
        self._last: tuple[CaptureDecision, Assessment] | None = None  # the operation that a sequence may go on from

    def decide(
        self, capture: Capture, at_s: float, references: References, command_ends: bool | None
    ) -> CaptureDecision:
        """Measure a capture, look it up in the table, and move on to the next state.

        `command_ends` is True where an auxiliary contact ends this kind of command, False where a relay holds it, and
        None until that is known.
        """
        state = after(self._state, at_s - self._state_since_s)
        earlier_lasts_ms = None
        if self._still_from_s is not None and 1e3 * (at_s - self._still_from_s) < _FORGOTTEN_AFTER_MS:
            earlier_lasts_ms = 1e3 * (self._still_from_s - at_s)
        usually_ends = capture.context.commanded and bool(command_ends)
        measured = Measurement(capture, references, earlier_lasts_ms, usually_ends)
        row = self._look_up(state, measured, is_held_by_relay=command_ends is False)

        kind = capture.context.command or _UNCOMMANDED_KINDS.get(row.conclusion)
        is_repeat = row.conclusion is Conclusion.REPEATED
        if row.next_state:
            self._state, self._state_since_s = row.next_state, at_s
        if row.conclusion is not Conclusion.DISTURBANCE and (not is_repeat or row.next_state in _JUST.values()):
            end_s = at_s + measured.end_ms(None if is_repeat else kind) / 1e3
            self._still_from_s = max(self._still_from_s or 0.0, end_s)
        if is_repeat or row.conclusion is Conclusion.CLOSED:
            capture = capture.with_context(recognised=kind)
        elif row.conclusion is Conclusion.OPENED and earlier_lasts_ms is None and _is_one_opening(measured, state):
            capture = capture.with_context(recognised=kind)
            measured = Measurement(capture, references)  # now against the usual opening
        is_judged = capture.kind is not Kind.VIBRATION and not is_repeat
        responses = self._responses(measured, capture.direction) if is_judged else ()
        if kind and not is_repeat:
            self.open_poles.follow(kind, responses, at_s)
        expectation = Expectation(
            conclusion=row.conclusion,
            alarm=row.alarm,
            responses=responses,
            command_usually_ends=usually_ends,
            earlier_lasts_ms=earlier_lasts_ms,
            repeat=is_repeat,
            opens_behind=Vibration.CLOSE_OPEN in row.vibrations,
        )
        return CaptureDecision(capture, at_s, measured, kind, expectation)

    def _look_up(self, state: BreakerState, measured: Measurement, is_held_by_relay: bool) -> Transition:
        """The table's row for a capture's command and vibration."""
        kind = measured.capture.context.command
        if kind is None or (state is _JUST[kind] and self._needs_no_movement(measured, kind)):
            vibration = measured.vibration
        else:
            vibration = _answer(measured, self._responses(measured, kind), kind, is_held_by_relay)
        row = transition(state, self._commands[kind], vibration)
        has_closed = row.next_state is BreakerState.JUST_CLOSED and row.conclusion is not Conclusion.REPEATED
        if has_closed and measured.opening_follows():
            return transition(state, self._commands[kind], Vibration.CLOSE_OPEN)
        return row

    def _needs_no_movement(self, measured: Measurement, kind: Kind) -> bool:
        """Whether a command that comes just after an operation of its kind only repeats that one."""
        if measured.is_loud_before_trigger:  # the breaker may have gone back, too quietly for a capture of its own
            return False
        if self.open_poles.sensors:  # it may be for the other poles
            return measured.vibration in NO_STROKE and not measured.capture.command_is_held
        return measured.vibration is not _OWN_STROKE[kind]

    def _responses(self, measured: Measurement, kind: Kind) -> tuple[Response, ...]:
        """How each pole answered, where it had to."""
        if not self._single_pole:
            return measured.responses
        return self.open_poles.excused(kind, measured.responses, measured.capture.command_is_held)

    def stage_before(self, decision: CaptureDecision) -> Stage | None:
        """The sequence that this capture may continue."""
        if self._last is None:
            return None
        last, assessment = self._last
        if last.kind is None or assessment.sequence is None or last.expectation.opens_behind:
            return None
        return Stage(assessment.sequence, last.kind, 1e3 * (decision.at_s - last.at_s), assessment.start_ms)

    def note(self, decision: CaptureDecision, assessment: Assessment) -> None:
        """Take note of a capture's assessment. Call it for each decision, in their order."""
        if assessment.outcome not in (Outcome.REPEATED, Outcome.DISTURBANCE):
            self._last = decision, assessment


def state_before(capture: Capture) -> BreakerState:
    """The state that a capture of an earlier run came in, as far as its recognised kind shows that."""
    context = capture.context
    if context.recognised is None:
        return BreakerState.UNKNOWN
    if context.command:  # so it was a repeated command
        return _JUST[context.command]
    return BreakerState.OPEN if context.recognised is Kind.CLOSING else BreakerState.CLOSED


def _is_one_opening(measured: Measurement, state: BreakerState) -> bool:
    """Whether a stroke with no command is surely one whole opening, so that it can be judged as one."""
    is_closed = state in (BreakerState.CLOSED, BreakerState.JUST_CLOSED)
    may_hold_a_closing = not is_closed and not any(measured.references[Kind.CLOSING])
    if may_hold_a_closing and measured.vibration is not Vibration.OPENING:
        return False
    return measured.holds_whole_opening


def _answer(measured: Measurement, responses: tuple[Response, ...], kind: Kind, is_held_by_relay: bool) -> Vibration:
    """The class of the vibration that followed a command."""
    capture = measured.capture
    if any(response.is_failure for response in responses):
        return Vibration.UNANSWERED
    has_moved = Response.STROKE in responses
    stays_on = capture.command_is_held and capture.context.next_command_ms is None
    if stays_on and not is_held_by_relay and not (has_moved and any(measured.references[kind])):
        return Vibration.DOUBTFUL
    return Vibration.ANSWERED if has_moved else Vibration.UNREADABLE
