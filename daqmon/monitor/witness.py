"""Follow the breaker from one capture to the next: what to expect of each, and what each one tells."""

from dataclasses import dataclass

from daqmon.config import Limits
from daqmon.domain.alarm import DEPARTURE, POLE_SPREAD, UNCOMMANDED
from daqmon.domain.assessment import Assessment, Expectation, Outcome, not_assessed
from daqmon.domain.capture import Capture, Kind
from daqmon.domain.position import Breaker, Movement, Position, opposite
from daqmon.monitor.ear import Ear, heard_after, heard_before
from daqmon_models.arrays import RATE_HZ, RECORD_MS
from daqmon_models.signal.movement import Outline, window_loudness
from daqmon_models.signal.screening import moved
from daqmon_models.waveform import Waveform

LATE_WAIT_S = 2.0  # how long after a command a stroke still counts as its answer

_RING_DOWN_S = 0.02  # after a stroke's last impact
_LONGEST_STROKE_MS = 150.0  # assumed of one that runs past the end of its window
_CUT_OFF_MS = RECORD_MS - 10
_UNCOMMANDED = "the breaker opened with no command: a manual trip, or a broken trigger wire"
_KNOCK = "no stroke of this breaker: a knock, or other plant"
_EITHER = "the breaker has moved twice with no command, so it opened once: a manual trip, or a broken trigger wire"


@dataclass(frozen=True)
class Hearing:
    """A capture, and what is known of it before any model has judged it."""

    capture: Capture
    at_s: float  # of its trigger, on the stream's clock
    expectation: Expectation
    direction: Kind | None  # an opening or a closing, if it is known to be one
    settled: Assessment | None = None  # for vibration that needs no judging


class Witness:
    def __init__(self, ear: Ear, limits: Limits) -> None:
        self.last_moved_s: float | None = None  # by the wall clock, for the idle time
        self._ear, self._limits = ear, limits
        self._breaker = Breaker()
        self._unsampled_s = 0.0

    def clock_s(self, sample: int) -> float:
        return sample / RATE_HZ + self._unsampled_s

    def skipped(self, seconds: float) -> None:
        """The stream paused, so its samples no longer count all the time."""
        self._unsampled_s += max(seconds, 0)

    def hear(self, capture: Capture) -> Hearing:
        context = capture.context
        at_s, kind = self.clock_s(context.trigger_sample), context.command
        if self.last_moved_s is not None:
            idle_h = max(context.time_s - self.last_moved_s, 0) / 3_600
            capture = capture.with_context(conditions=context.conditions.model_copy(update={"idle_h": idle_h}))
        if kind is None:
            return self._hear_vibration(capture, at_s)
        if self._is_repeat(capture, kind, at_s):
            return Hearing(capture.with_context(recognised=kind), at_s, Expectation(repeat=True), kind)
        return Hearing(capture, at_s, self._expectation(capture, kind, at_s), kind)

    def recall(self, capture: Capture) -> Hearing:
        """For a capture of an earlier run, whose neighbours in time are no longer known."""
        context = capture.context
        if context.commanded and context.recognised:
            return Hearing(capture, 0.0, Expectation(repeat=True), context.command)
        if kind := context.command or context.recognised:
            return Hearing(capture, 0.0, self._expectation(capture, kind), kind)
        found = not_assessed("vibration with no command")
        if self._ear.is_like(capture.waveforms, Kind.OPENING):
            found = found.with_finding(UNCOMMANDED, _UNCOMMANDED)
        return Hearing(capture, 0.0, Expectation(), None, found)

    def late_starts_ms(self, waiting: Hearing, capture: Capture) -> list[float | None]:
        """For each sensor, when the stroke in this vibration began, counted from the command that is waiting."""
        since_ms = 1e3 * (self.clock_s(capture.context.trigger_sample) - waiting.at_s)
        kind = waiting.direction or Kind.OPENING
        can_only_be_it = self._breaker.position is Position.after(opposite(kind))
        if not can_only_be_it and self._ear.is_like(capture.waveforms, kind) is False:
            return [None] * len(capture.waveforms)
        return [None if ms is None else since_ms + ms for ms in self._ear.starts_ms(capture.waveforms, kind)]

    def findings(self, hearing: Hearing, assessment: Assessment) -> Assessment:
        """With what only the configuration or the earlier operations can tell."""
        if hearing.expectation.opens_behind:
            return assessment.with_finding(UNCOMMANDED, _UNCOMMANDED)
        if assessment.verdict.is_fault or assessment.outcome is not Outcome.MOVED or hearing.direction is None:
            return assessment
        spread_ms, limit_ms = assessment.spread_ms, self._limits.pole_spread_ms
        if spread_ms is not None and spread_ms > limit_ms:
            message = f"the poles are {spread_ms:.1f} ms apart, more than the limit of {limit_ms:g} ms"
            assessment = assessment.with_finding(POLE_SPREAD, message)
        if hearing.capture.context.next_command_ms is None:
            departure = self._ear.departure(hearing.capture, hearing.direction)
            return assessment.with_finding(DEPARTURE, departure) if departure else assessment
        return assessment

    def conclude(self, hearing: Hearing, assessment: Assessment) -> Assessment:
        """Take the outcome to heart. The assessment comes back with its place in a sequence."""
        if assessment.outcome in (Outcome.REPEATED, Outcome.DISTURBANCE):
            self._hear_behind(hearing)
            return assessment
        if assessment.start_ms is not None or assessment.outcome is Outcome.MOVED:
            step = self._breaker.moved(self._movement(hearing, hearing.direction, assessment.start_ms or 0.0))
            self.last_moved_s = hearing.capture.context.time_s
            if hearing.expectation.opens_behind:
                self._breaker.moved(self._movement(hearing, Kind.OPENING, RECORD_MS / 2))
        elif hearing.direction is None:
            return assessment
        else:
            step = self._breaker.failed(hearing.direction, hearing.at_s)
            if assessment.outcome is Outcome.UNKNOWN:
                self._breaker.forget()
        return assessment.model_copy(update={"sequence": step})

    def _expectation(self, capture: Capture, kind: Kind, at_s: float | None = None) -> Expectation:
        opens_behind = False
        if kind is Kind.CLOSING and capture.context.next_command_ms is None:
            start_ms = self._ear.first_start_ms(capture.waveforms)
            opens_behind = start_ms is not None and self._ear.opens_behind(capture, start_ms)
        return Expectation(
            usual=self._ear.unmodelled_outlines(kind),
            command_usually_ends=self._ear.command_usually_ends(kind),
            earlier_lasts_ms=None if at_s is None else self._closing_lasts_ms(at_s),
            opens_behind=opens_behind,
            latest_start_ms=self._limits.latest_start_ms,
        )

    def _closing_lasts_ms(self, at_s: float) -> float | None:
        last = self._breaker.last
        if last is None or last.kind is Kind.OPENING:
            return None
        lasts_ms = self._ear.closing_length_ms() - 1e3 * (at_s - last.start_s)
        return lasts_ms if lasts_ms > -RECORD_MS else None

    def _movement(self, hearing: Hearing, kind: Kind | None, start_ms: float) -> Movement:
        end_ms = max(Outline.of(window_loudness(waveform)).end_ms for waveform in hearing.capture.waveforms)
        if end_ms > _CUT_OFF_MS or start_ms > end_ms:
            end_ms = start_ms + _LONGEST_STROKE_MS
        at_s = hearing.at_s
        return Movement(kind, at_s, at_s + start_ms / 1e3, at_s + end_ms / 1e3 + _RING_DOWN_S)

    def _fresh(self, capture: Capture, at_s: float) -> list[Waveform]:
        """What the capture holds beyond the last movement."""
        last = self._breaker.last
        return [heard_after(w, 1e3 * (last.end_s - at_s)) for w in capture.waveforms] if last else capture.waveforms

    def _hear_vibration(self, capture: Capture, at_s: float) -> Hearing:
        def settled(reason: str, outcome: Outcome, start_ms: float | None = None) -> Assessment:
            return not_assessed(reason, outcome, routine=True).model_copy(update={"start_ms": start_ms})

        fresh = self._fresh(capture, at_s)
        start_ms = self._ear.first_start_ms(fresh)
        if start_ms is None or self._is_the_next_commands(capture, start_ms):
            last, reason = self._breaker.last, _KNOCK
            if last is not None and at_s < last.end_s:
                reason = "the rest of the movement before it"
            elif not any(map(moved, capture.waveforms)):
                reason = "an electrical spike, with no ringing"
            return Hearing(capture, at_s, Expectation(), None, settled(reason, Outcome.DISTURBANCE))

        # With a trip in its window it closed onto a fault, and the opening would spoil any comparison.
        kind: Kind | None = Kind.CLOSING
        if capture.context.next_command_ms is None:
            kind = self._breaker.direction(*(self._ear.is_like(fresh, one) for one in (Kind.OPENING, Kind.CLOSING)))
        if kind is Kind.CLOSING:
            return Hearing(capture.with_context(recognised=kind), at_s, self._expectation(capture, kind), kind)
        if kind is Kind.OPENING and not (self._ear.has_full_opening(fresh) or self._ear.is_like(fresh, kind)):
            kind, found = None, settled(_KNOCK, Outcome.DISTURBANCE)  # such as the spring being charged
        elif kind is Kind.OPENING:
            found = settled("no command", Outcome.UNCOMMANDED, start_ms).with_finding(UNCOMMANDED, _UNCOMMANDED)
        elif self._breaker.has_an_unknown_stroke:
            found = settled("no command", Outcome.UNCOMMANDED, start_ms).with_finding(UNCOMMANDED, _EITHER)
        else:
            found = settled("no command: a closing or a manual trip", Outcome.MOVED, start_ms)
        return Hearing(capture, at_s, Expectation(), kind, found)

    def _is_the_next_commands(self, capture: Capture, start_ms: float) -> bool:
        """Whether the stroke answers a command that came after a spike or a knock had begun the window."""
        command_ms = capture.context.next_command_ms
        if command_ms is None or start_ms < command_ms:
            return False
        # Otherwise the knock may have been a closing's own armature.
        is_a_knock = any(moved(heard_before(waveform, command_ms)) for waveform in capture.waveforms)
        return not is_a_knock or self._ear.is_like(capture.waveforms, Kind.OPENING) is not False

    def _is_repeat(self, capture: Capture, kind: Kind, at_s: float) -> bool:
        if not self._breaker.has_just(kind, at_s):
            return False
        # Either would show that the breaker has gone back meanwhile, too quietly for a capture of its own.
        fresh = self._fresh(capture, at_s)
        just_before = [Waveform(w.before_g, rest_noise_g=w.rest_noise_g) for w in fresh if w.before_g is not None]
        return not (self._ear.is_loud(just_before) or self._ear.is_like(fresh, kind))

    def _hear_behind(self, hearing: Hearing) -> None:
        """A reclosure can lie in a window that was cut for something else, or be too weak to pass for a stroke."""
        last, fresh = self._breaker.last, self._fresh(hearing.capture, hearing.at_s)
        if last is None or last.kind is None or hearing.capture.context.next_command_ms is not None:
            return
        start_ms = self._ear.first_start_ms(fresh)
        if hearing.expectation.repeat and start_ms is not None:
            self._breaker.moved(self._movement(hearing, opposite(last.kind), start_ms))
        elif self._ear.is_loud(fresh):
            self._breaker.doubt()
