"""Follow the breaker from one capture to the next: what to expect of each, and what each one tells."""

from dataclasses import dataclass

from daqmon.config import Limits
from daqmon.domain.alarm import DEPARTURE, POLE_SPREAD, UNCOMMANDED
from daqmon.domain.assessing import usual_stroke
from daqmon.domain.assessment import Assessment, Expectation, Outcome, not_assessed
from daqmon.domain.breaker_model import BreakerModel
from daqmon.domain.capture import Capture, Kind
from daqmon.domain.position import Breaker, Movement
from daqmon.monitor.earlier import Earlier
from daqmon_models.arrays import RATE_HZ, RECORD_MS
from daqmon_models.judging.sensor_model import SensorModel
from daqmon_models.signal.likeness import Stroke, compare
from daqmon_models.signal.movement import ASSUMED_CLOSING_MS, Outline, is_stroke, was_moving
from daqmon_models.signal.screening import moved

LATE_WAIT_S = 2.0  # how long after a command a stroke still counts as its answer

_STROKE_S = 0.18  # from its trigger until a stroke has stopped ringing
_LEAST_TO_COMPARE = 2
_UNCOMMANDED = "the breaker opened with no command: a manual trip, or a broken trigger wire"


@dataclass(frozen=True)
class Hearing:
    """A capture, and what is known of it before any model has seen it."""

    capture: Capture
    at_s: float  # of its trigger, on the stream's clock
    expectation: Expectation
    settled: Assessment | None = None  # for vibration that needs no judging

    @property
    def direction(self) -> Kind:
        return Kind.CLOSING if self.capture.kind is Kind.CLOSING else Kind.OPENING


class Witness:
    def __init__(self, earlier: Earlier, limits: Limits) -> None:
        self.model: BreakerModel | None = None
        self.last_moved_s: float | None = None  # by the wall clock, for the idle time
        self._earlier, self._limits = earlier, limits
        self._breaker = Breaker()
        self._unsampled_s = 0.0

    def clock_s(self, sample: int) -> float:
        return sample / RATE_HZ + self._unsampled_s

    def skipped(self, seconds: float) -> None:
        """The stream paused, so its samples no longer count all the time."""
        self._unsampled_s += max(seconds, 0)

    def hear(self, capture: Capture) -> Hearing:
        context = capture.context
        at_s = self.clock_s(context.trigger_sample)
        if self.last_moved_s is not None:
            idle_h = max(context.time_s - self.last_moved_s, 0) / 3_600
            capture = capture.with_context(conditions=context.conditions.model_copy(update={"idle_h": idle_h}))
        if context.command is None:
            return self._hear_vibration(capture, at_s)
        if self._is_repeat(capture, context.command, at_s):
            return Hearing(capture.with_context(recognised=context.command), at_s, Expectation(repeat=True))
        return Hearing(capture, at_s, self._expectation(context.command, at_s))

    def recall(self, capture: Capture) -> Hearing:
        """For a capture of an earlier run, whose neighbours in time are no longer known."""
        if capture.kind is not Kind.VIBRATION:
            return Hearing(capture, 0.0, self._expectation(capture.context.command or Kind.CLOSING))
        found = not_assessed("vibration with no command")
        if self._is_like(capture, Kind.OPENING):
            found = found.with_finding(UNCOMMANDED, _UNCOMMANDED)
        return Hearing(capture, 0.0, Expectation(), found)

    def _expectation(self, kind: Kind, at_s: float | None = None) -> Expectation:
        operations = self._earlier.operations[kind]
        usual = () if self._is_modelled(kind) else self._usual(kind)
        return Expectation(
            usual=tuple(_outline(stroke) for stroke in usual),
            command_usually_ends=len(operations) >= _LEAST_TO_COMPARE and all(o.command_ended for o in operations),
            earlier_lasts_ms=None if at_s is None else self._closing_lasts_ms(at_s),
            latest_start_ms=self._limits.latest_start_ms,
        )

    def late_starts_ms(self, waiting: Hearing, capture: Capture) -> tuple[float | None, ...]:
        """For each sensor, when the stroke in this vibration began, counted from the command that is waiting."""
        since_ms = 1e3 * (self.clock_s(capture.context.trigger_sample) - waiting.at_s)
        other = Kind.CLOSING if waiting.direction is Kind.OPENING else Kind.OPENING
        if self._is_like(capture, other) and not self._is_like(capture, waiting.direction):
            return (None,) * len(capture.waveforms)
        return tuple(None if ms is None else since_ms + ms for ms in self._starts_ms(capture, waiting.direction))

    def findings(self, hearing: Hearing, assessment: Assessment) -> Assessment:
        """With what only the configuration or the earlier operations can tell."""
        if assessment.verdict.is_fault:  # it has its own alarm, which names the pole
            return assessment
        if assessment.spread_ms is not None and assessment.spread_ms > self._limits.pole_spread_ms:
            limit = f"more than the limit of {self._limits.pole_spread_ms:g} ms"
            assessment = assessment.with_finding(
                POLE_SPREAD, f"the poles are {assessment.spread_ms:.1f} ms apart, {limit}"
            )
        if (
            assessment.outcome is Outcome.MOVED
            and hearing.expectation.usual
            and (departure := self._departure(hearing))
        ):
            assessment = assessment.with_finding(DEPARTURE, departure)
        return assessment

    def conclude(self, hearing: Hearing, assessment: Assessment) -> Assessment:
        """Take the outcome to heart. The assessment comes back with its place in a sequence."""
        if assessment.outcome is Outcome.REPEATED:
            self._hear_behind_repeat(hearing)
        if assessment.outcome in (Outcome.REPEATED, Outcome.DISTURBANCE):
            return assessment
        kind = None if hearing.settled and assessment.outcome is not Outcome.UNCOMMANDED else hearing.direction
        if assessment.start_ms is not None or assessment.outcome is Outcome.MOVED:
            start_s = hearing.at_s + (assessment.start_ms or 0) / 1e3
            step = self._breaker.moved(Movement(kind, hearing.at_s, start_s))
            self.last_moved_s = hearing.capture.context.time_s
        elif kind is None:
            return assessment
        else:
            step = self._breaker.failed(kind, hearing.at_s)
            if assessment.outcome is Outcome.UNKNOWN:
                self._breaker.last = None  # it may or may not have moved
        return assessment.model_copy(update={"sequence": step})

    def _hear_vibration(self, capture: Capture, at_s: float) -> Hearing:
        def settled(reason: str, outcome: Outcome, start_ms: float | None = None) -> Assessment:
            routine = outcome in (Outcome.DISTURBANCE, Outcome.MOVED)
            return not_assessed(reason, outcome, routine).model_copy(update={"start_ms": start_ms})

        last, command_ms = self._breaker.last, capture.context.next_command_ms
        starts_ms = [start_ms for start_ms in self._starts_ms(capture, None) if start_ms is not None]
        if last is not None and at_s - last.start_s < _STROKE_S:
            found = settled("the rest of the movement before it", Outcome.DISTURBANCE)
        elif not any(map(moved, capture.waveforms)):
            found = settled("an electrical spike, with no ringing", Outcome.DISTURBANCE)
        elif not starts_ms or (command_ms is not None and min(starts_ms) > command_ms):  # the command's own stroke
            found = settled("no stroke of this breaker: a knock, or other plant", Outcome.DISTURBANCE)
        else:
            kind = self._direction(capture)
            if kind is Kind.CLOSING:
                return Hearing(capture.with_context(recognised=kind), at_s, self._expectation(kind))
            if kind is None:
                found = settled("no command: a closing or a manual trip", Outcome.MOVED, min(starts_ms))
            else:
                found = settled("no command", Outcome.UNCOMMANDED, min(starts_ms)).with_finding(
                    UNCOMMANDED, _UNCOMMANDED
                )
        return Hearing(capture, at_s, Expectation(), found)

    def _direction(self, capture: Capture) -> Kind | None:
        if capture.context.next_command_ms is not None:
            return Kind.CLOSING  # onto a fault; the opening that follows would spoil any comparison
        return self._breaker.direction(self._is_like(capture, Kind.OPENING), self._is_like(capture, Kind.CLOSING))

    def _is_repeat(self, capture: Capture, kind: Kind, at_s: float) -> bool:
        last = self._breaker.last
        if last is None or not self._breaker.has_just(kind, at_s):
            return False
        if at_s - last.trigger_s < _STROKE_S:
            return True
        # Either would show that the breaker has gone back meanwhile, too quietly for a capture of its own.
        since_stroke_ms = 1e3 * (at_s - last.trigger_s) - RECORD_MS
        pairs = zip(capture.waveforms, self._usual(kind), strict=True)
        moving = any(was_moving(waveform, _outline(stroke), since_stroke_ms) for waveform, stroke in pairs)
        return not moving and not self._is_like(capture, kind)

    def _hear_behind_repeat(self, hearing: Hearing) -> None:
        """A reclosure can begin inside the window of a repeated command, and then has no capture of its own."""
        last = self._breaker.last
        starts_ms = [start_ms for start_ms in self._starts_ms(hearing.capture, None) if start_ms is not None]
        if last is not None and hearing.at_s - last.trigger_s >= _STROKE_S and starts_ms:
            start_s = hearing.at_s + min(starts_ms) / 1e3
            other = Kind.CLOSING if hearing.direction is Kind.OPENING else Kind.OPENING
            self._breaker.last = Movement(other, start_s, start_s)

    def _part(self, index: int, kind: Kind) -> SensorModel | None:
        return self.model.part(index, kind) if self.model else None

    def _is_modelled(self, kind: Kind) -> bool:
        return all(self._part(index, kind) for index in range(len(self._earlier.sensors)))

    def _usual(self, kind: Kind) -> list[Stroke | None]:
        """For each sensor, its stroke as the model or else the earlier operations know it."""
        parts = [self._part(index, kind) for index in range(len(self._earlier.sensors))]
        return [usual_stroke(part) if part else self._earlier.usual(kind, index) for index, part in enumerate(parts)]

    def _starts_ms(self, capture: Capture, kind: Kind | None) -> list[float | None]:
        """For each sensor, when a stroke of this breaker began in the capture, if one did."""
        usual = self._usual(kind if kind and any(self._usual(kind)) else Kind.OPENING)
        return [
            Stroke.of(waveform).outline.start_ms if is_stroke(waveform, _outline(stroke)) else None
            for waveform, stroke in zip(capture.waveforms, usual, strict=True)
        ]

    def _is_like(self, capture: Capture, kind: Kind) -> bool | None:
        """By the majority of the sensors that heard a stroke. None if no stroke of that kind is known."""
        usual = self._usual(kind)
        if not any(usual):
            return None
        votes = [
            compare(Stroke.of(waveform), stroke).is_same_stroke
            for waveform, stroke in zip(capture.waveforms, usual, strict=True)
            if stroke and is_stroke(waveform, stroke.outline)
        ]
        return 2 * sum(votes) > len(votes)

    def _closing_lasts_ms(self, at_s: float) -> float | None:
        last = self._breaker.last
        if last is None or last.kind is Kind.OPENING or at_s - last.start_s > _STROKE_S:
            return None
        outlines = [stroke.outline for stroke in self._usual(Kind.CLOSING) if stroke]
        length_ms = max((outline.end_ms - outline.start_ms for outline in outlines), default=ASSUMED_CLOSING_MS)
        return length_ms - 1e3 * (at_s - last.start_s)

    def _departure(self, hearing: Hearing) -> str | None:
        """In words, how it departs from most of the earlier operations of its kind, if it does."""
        capture, earlier = hearing.capture, self._earlier.operations[hearing.direction]
        overlapped = capture.kind is Kind.CLOSE_OPEN or capture.context.next_command_ms is not None
        if len(earlier) < _LEAST_TO_COMPARE or overlapped:
            return None
        found = []
        for index, (sensor, waveform) in enumerate(zip(capture.context.sensors, capture.waveforms, strict=True)):
            if self._part(index, hearing.direction) or index in capture.context.failed_sensors or not moved(waveform):
                continue
            heard, timed = Stroke.of(waveform), capture.context.commanded
            changes = [compare(heard, operation.strokes[index]).gross_changes(timed) for operation in earlier]
            if 2 * sum(map(bool, changes)) > len(changes):
                words = ", ".join(next(filter(None, changes)))
                found.append(f"on {sensor.name} {words}" if len(capture.waveforms) > 1 else words)
        return f"unlike the earlier {hearing.direction}s: {'; '.join(found)}" if found else None


def _outline(stroke: Stroke | None) -> Outline | None:
    return stroke.outline if stroke else None
