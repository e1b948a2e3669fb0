"""One capture's path: commit the samples, decide what happened, judge it, commit the verdict, and log it."""

import time
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from daqmon.archive import events, facts, verdicts
from daqmon.base.errors import DaqmonError
from daqmon.config import Config
from daqmon.domain.alarm import POLE_OPEN, breaker_alarm
from daqmon.domain.assessing import assess, failed_analysis
from daqmon.domain.assessment import Assessment, Outcome, Stage, not_assessed
from daqmon.domain.capture import Capture, Channel, Kind, setup_difference
from daqmon.domain.event import Event, is_operation
from daqmon.domain.provisional import departure_findings, usual_strokes
from daqmon.domain.tracker import CaptureDecision, Tracker, state_before
from daqmon.domain.transitions import LATE_S, Conclusion
from daqmon.monitor.active_model import ActiveModel
from daqmon.monitor.alarm_board import AlarmBoard
from daqmon.monitor.capture_store import CaptureStore, Location
from daqmon.monitor.first_operations import FirstOperations
from daqmon.monitor.log import Log
from daqmon.monitor.log_lines import log_verdict
from daqmon.monitor.write_queue import WriteQueue
from daqmon_models.arrays import RATE_HZ

_MOST_RETRIES = 2
_MOST_RECALLED = 10  # operations, which is more than all poles' own trips and reclosures
_MOST_WAIT_S = LATE_S + 2  # by the host's clock, in case the stream has stopped


@dataclass(frozen=True)
class _PendingCommand:
    """A command that has moved nothing yet. Its verdict waits a moment, in case the breaker is only late."""

    decision: CaptureDecision
    location: Location
    since_s: float


class Pipeline:
    """Takes each capture from the state machine to its stored and logged verdict."""

    def __init__(
        self,
        sensors: tuple[Channel, ...],
        config: Config,
        writes: WriteQueue,
        store: CaptureStore,
        model: ActiveModel,
        board: AlarmBoard,
        log: Log,
    ) -> None:
        self.operations = 0
        self._sensors, self._limits = sensors, config.limits
        self._writes, self._store, self._model, self._log = writes, store, model, log
        self._first = FirstOperations(sensors, config.model)
        self._fitted: dict[Kind, object] = {}  # for each kind, the provisional model and the sensors last fitted
        self._board, self._single_pole = board, config.trigger.single_pole
        self._tracker = Tracker(config.trigger.is_shared, self._single_pole)
        self._last_opening: Event | None = None
        self._waiting: _PendingCommand | None = None
        self._unsampled_s = 0.0
        self._moved_at_s: float | None = None  # the last movement of this run, on the stream's clock
        self._moved_before_s: float | None = None  # the last of an earlier run, by the wall clock

    def record(self, capture: Capture) -> None:
        """Store a capture, and judge it. The verdict on a failed command waits, in case the breaker moves late."""
        at_s = self._clock_s(capture.context.trigger_sample)
        capture = self._with_idle_time(capture, at_s)
        location = self._store.keep(capture)
        self._follow_archive()
        self.watched(capture.context.trigger_sample)
        try:
            decision = self._decide(self._tracker, capture, at_s)
        except Exception as error:  # noqa: BLE001 (one capture must not stop the rest)
            self.finish()
            self._save_and_log(capture, failed_analysis(capture, error), location)
            return
        conclusion = decision.expectation.conclusion
        if conclusion is Conclusion.LATE and self._waiting:
            self._conclude(self._waiting.decision.answered_late_by(decision), self._waiting.location)
            self._waiting = None
        if conclusion is not Conclusion.DISTURBANCE:
            self.finish()  # so that the breaker's movements are concluded in their order
        if conclusion is Conclusion.FAILED:
            self._waiting = _PendingCommand(decision, location, time.monotonic())
        else:
            self._conclude(decision, location)

    def refresh(self) -> None:
        """Take up what other processes have changed: the model, the baseline and labels. It may take a second."""
        self._follow_archive()
        self._fit_provisional_models()
        with suppress(Exception):  # capture must go on, and a verdict that needs these strokes will show the error
            for strokes in usual_strokes(self._model.model, {}, len(self._sensors)).values():
                for usual in filter(None, strokes):
                    usual.prepare()

    def _follow_archive(self) -> None:
        self._model.refresh()
        self._model.learn()
        self._writes.read(self._first.refresh)

    def skipped(self, seconds: float) -> None:
        """Count a pause in the stream, which its samples do not show."""
        self._unsampled_s += max(seconds, 0)

    def watched(self, sample: int) -> None:
        """Note that every capture before this sample has been recorded."""
        if self._waiting and self._clock_s(sample) - self._waiting.decision.at_s >= LATE_S:
            self.finish()
        if sensors := self._tracker.open_poles.overdue(self._clock_s(sample), self._limits.pole_open_s):
            self._alarm_for_open_poles([self._sensors[sensor].name for sensor in sorted(sensors)])

    def stop_waiting_if_stalled(self) -> None:
        if self._waiting and time.monotonic() - self._waiting.since_s > _MOST_WAIT_S:
            self.finish()

    def finish(self) -> None:
        """Give its verdict to any command that is waiting."""
        waiting, self._waiting = self._waiting, None
        if waiting:
            self._conclude(waiting.decision, waiting.location)

    def recover(self) -> None:
        """Archive rescued captures, and judge whatever an earlier run left without a verdict."""
        self.finish()
        if not self._store.restore_rescued():
            return
        self._moved_before_s = self._writes.read(partial(facts.get, name=facts.LAST_MOVED_S))
        for event_id in self._writes.read(verdicts.unjudged) or []:
            # Counted first, so that a capture which kills the process cannot do so for ever.
            retries = self._writes.attempt(partial(verdicts.count_retry, event_id=event_id))
            event = self._writes.read(partial(events.get, event_id=event_id))
            if retries is None or event is None:
                return
            self._judge_again(event, retries)
        if self._single_pole and self._moved_at_s is None:
            self._recall_open_poles()

    def _clock_s(self, sample: int) -> float:
        return sample / RATE_HZ + self._unsampled_s

    def _with_idle_time(self, capture: Capture, at_s: float) -> Capture:
        context = capture.context
        if self._moved_at_s is not None:
            idle_s = max(at_s - self._moved_at_s, 0)
        elif self._moved_before_s is not None:
            idle_s = max(context.time_s - self._moved_before_s, at_s)
        else:
            return capture
        return capture.with_context(conditions=context.conditions.model_copy(update={"idle_h": idle_s / 3_600}))

    def _decide(self, tracker: Tracker, capture: Capture, at_s: float) -> CaptureDecision:
        references = usual_strokes(self._model.model, self._first.of_kind, len(self._sensors))
        return tracker.decide(capture, at_s, references, self._first.of_kind[capture.direction].command_ends)

    def _assess(self, decision: CaptureDecision, before: Stage | None) -> Assessment:
        capture, monitors = decision.capture, self._model.monitors
        also_known = {
            "latest_start_ms": self._limits.latest_start_ms,
            "most_spread_ms": self._limits.pole_spread_ms,
            "overhauled": self._model.overhauled,
            "archive": monitors.state,
        }
        try:
            return assess(
                capture,
                self._model.model,
                self._model.why_unjudged(capture.kind),
                decision.expectation.model_copy(update=also_known),
                judge=partial(monitors.judge, capture.context.time_s),
                measured=decision.measurement,
                provisional=self._first.of_kind[capture.direction],
                earlier=self._model.earlier,
                before=before,
            )
        except Exception as error:  # noqa: BLE001 (one capture must not stop the rest)
            return failed_analysis(capture, error, decision.expectation)

    def _sensors_learning(self, kind: Kind) -> list[int]:
        model = self._model.model
        return [sensor for sensor in range(len(self._sensors)) if not (model and model.part(sensor, kind))]

    def _fit_provisional_models(self) -> None:
        """Fit any provisional model that has changed, so that no verdict waits for it, and alarm for its outliers."""
        for kind, provisional in self._first.of_kind.items():
            sensors = self._sensors_learning(kind)
            if self._fitted.get(kind) == (provisional, sensors):
                continue
            self._fitted[kind] = (provisional, sensors)
            try:
                outliers = provisional.outliers(sensors)
            except Exception as error:  # noqa: BLE001 (capture must go on, and each verdict will show the error)
                self._log.error("model", model=f"the provisional model failed: {type(error).__name__}: {error}")
                continue
            for event, departures in outliers:
                others = "earlier" if event.id == provisional.event_ids[-1] else "later"
                for found in departure_findings(departures, f"the {others} {kind}s", self._sensors):
                    poles = [event.poles[sensor] for sensor in found.sensors]
                    self._board.latch_once(breaker_alarm(found.key, found.message, event.time_s, event.id, poles))

    def _recall_open_poles(self) -> None:
        """Follow the last operations of earlier runs, since one of them may have left a pole open alone."""
        for event in reversed(self._writes.read(lambda db: events.latest(db, _MOST_RECALLED, events.CONCLUDED)) or []):
            responses = event.assessment.expectation.responses if len(event.poles) == len(self._sensors) else ()
            self._tracker.open_poles.follow(event.direction, responses, min(event.time_s - time.time(), 0))
            if event.direction is Kind.OPENING:
                self._last_opening = event

    def _alarm_for_open_poles(self, poles: list[str]) -> None:
        message = f"pole {', '.join(poles)} has been open alone for more than {self._limits.pole_open_s:g} s"
        opening = self._last_opening
        time_s, event_id = (opening.time_s, opening.id) if opening else (time.time(), None)
        if self._moved_at_s is not None:
            self._board.latch(breaker_alarm(POLE_OPEN, message, time_s, event_id, poles))
        else:  # it opened in an earlier run, and every start until it moves again will find that
            message += ", unless it reclosed while the monitor was restarting"
            self._board.latch_once(breaker_alarm(POLE_OPEN, message, time_s, event_id, poles))

    def _judge_again(self, event: Event, retries: int) -> None:
        try:
            capture = self._writes.read(lambda db: events.capture(db, event))
        except DaqmonError as error:
            damaged = not_assessed(str(error))
            self._writes.attempt(lambda db: verdicts.add(db, event, damaged, None))
            return
        if capture is None:
            return
        self.refresh()
        if retries > _MOST_RETRIES:
            assessment = not_assessed(
                "its analysis stopped the daemon several times", conditions=event.context.conditions
            )
        elif setup_difference(self._sensors, capture.context.sensors):
            assessment = assess(capture, self._model.model, self._model.why_unjudged(capture.kind))
        else:
            decision = self._decide(Tracker(single_pole=self._single_pole, state=state_before(capture)), capture, 0.0)
            capture, assessment = decision.capture, self._assess(decision, None)
        self._save_and_log(capture, assessment, Location(event, None), recovered=True)

    def _conclude(self, decision: CaptureDecision, location: Location) -> None:
        assessment = self._assess(decision, self._tracker.stage_before(decision))
        self._tracker.note(decision, assessment)
        if assessment.start_ms is not None or assessment.outcome is Outcome.MOVED:
            self._moved_at_s = decision.at_s
        if decision.kind is Kind.OPENING and assessment.outcome is Outcome.MOVED:
            self._last_opening = location.event
        self._save_and_log(decision.capture, assessment, location)
        if decision.kind and assessment.usable and self._sensors_learning(decision.kind):
            self._writes.read(self._first.refresh)
            self._fit_provisional_models()

    def _save_and_log(
        self, capture: Capture, assessment: Assessment, location: Location, recovered: bool = False
    ) -> None:
        saved = self._store.conclude(capture, assessment, location, self._model)
        log_verdict(self._log, capture, assessment, saved or location.event, saved is not None, recovered)
        if is_operation(capture.kind, assessment) and not recovered:
            self.operations += 1
        self._model.learn()
