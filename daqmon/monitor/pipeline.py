"""One capture's path: commit the waveform, judge it, commit the verdict with its alarms, log it."""

import logging
import time
from dataclasses import dataclass, replace
from functools import partial

from daqmon.archive import events, facts, verdicts
from daqmon.base.errors import DaqmonError
from daqmon.base.text import utc
from daqmon.config import Limits
from daqmon.domain.alarm import BREAKER_CAUSES
from daqmon.domain.assessment import NOTHING_KNOWN, Assessment, Outcome, not_assessed
from daqmon.domain.capture import Capture, Kind
from daqmon.domain.channel import Channel, Role
from daqmon.domain.event import Event
from daqmon.monitor.active_model import ActiveModel
from daqmon.monitor.capture_store import CaptureStore, Location
from daqmon.monitor.ear import Ear
from daqmon.monitor.earlier import Earlier
from daqmon.monitor.log import Log
from daqmon.monitor.witness import LATE_WAIT_S, Hearing, Witness
from daqmon.monitor.write_queue import WriteQueue
from daqmon.workflows.trend import follow_drift

_LOG_LEVELS = (logging.INFO, logging.WARNING, logging.ERROR, logging.CRITICAL)  # by severity
_MOST_RETRIES = 2
_MOST_WAIT_S = LATE_WAIT_S + 2  # by the host's clock, in case the stream has stopped


@dataclass(frozen=True)
class _Waiting:
    """A command that has moved nothing yet. Its verdict waits a moment, in case the breaker is only late."""

    hearing: Hearing
    assessment: Assessment
    location: Location
    since_s: float


class Pipeline:
    def __init__(
        self,
        sensors: tuple[Channel, ...],
        limits: Limits,
        writes: WriteQueue,
        store: CaptureStore,
        model: ActiveModel,
        log: Log,
    ) -> None:
        self.operations = 0
        self._writes, self._store, self._model, self._log = writes, store, model, log
        self._earlier = Earlier(sensors)
        self._ear = Ear(self._earlier)
        self._witness = Witness(self._ear, limits)
        self._waiting: _Waiting | None = None

    def record(self, capture: Capture) -> None:
        self.refresh()
        if capture.context.commanded:
            self.finish()
        else:
            self.watched(capture.context.trigger_sample)
        hearing = self._hear(capture)
        location = self._store.keep(hearing.capture)
        assessment = self._assess(hearing)
        if assessment.outcome is Outcome.STILL:
            self._waiting = _Waiting(hearing, assessment, location, time.monotonic())
        else:
            self._conclude(hearing, assessment, location)

    def refresh(self) -> None:
        """Take up what other processes have changed: the model, the baseline and labels."""
        self._model.refresh()
        self._ear.model = self._model.model
        self._writes.read(self._earlier.refresh)

    def skipped(self, seconds: float) -> None:
        self._witness.skipped(seconds)

    def watched(self, sample: int) -> None:
        """Every capture before this sample has been recorded."""
        if self._waiting and self._witness.clock_s(sample) - self._waiting.hearing.at_s > LATE_WAIT_S:
            self.finish()

    def stop_waiting_if_stalled(self) -> None:
        if self._waiting and time.monotonic() - self._waiting.since_s > _MOST_WAIT_S:
            self.finish()

    def finish(self) -> None:
        """Give its verdict to any command that is waiting."""
        waiting, self._waiting = self._waiting, None
        if waiting:
            self._conclude(waiting.hearing, waiting.assessment, waiting.location)

    def recover(self) -> None:
        """Archive rescued captures, and judge whatever an earlier run left without a verdict."""
        self.finish()
        if not self._store.restore_rescued():
            return
        if self._witness.last_moved_s is None:
            self._witness.last_moved_s = self._writes.read(partial(facts.get, name=facts.LAST_MOVED_S))
        for event_id in self._writes.read(verdicts.unjudged) or []:
            # Counted first, so that a capture which kills the process cannot do so for ever.
            retries = self._writes.attempt(partial(verdicts.count_retry, event_id=event_id))
            event = self._writes.read(partial(events.get, event_id=event_id))
            if retries is None or event is None:
                return
            self._judge_again(event, retries)

    def _hear(self, capture: Capture) -> Hearing:
        at_s = self._witness.clock_s(capture.context.trigger_sample)
        try:
            if self._waiting and self._answers_late(self._waiting, capture):
                reason = "the late movement of the command before it"
                return Hearing(
                    capture, at_s, NOTHING_KNOWN, None, not_assessed(reason, Outcome.DISTURBANCE, routine=True)
                )
            return self._witness.hear(capture)
        except Exception as error:  # noqa: BLE001 (nothing may keep a capture from the archive)
            kind = capture.context.command
            return Hearing(capture, at_s, NOTHING_KNOWN, kind, None if kind else _failed(error))

    def _answers_late(self, waiting: _Waiting, capture: Capture) -> bool:
        heard_ms = self._witness.late_starts_ms(waiting.hearing, capture)
        if all(start_ms is None for start_ms in heard_ms):
            return False
        known_ms = waiting.hearing.expectation.late_start_ms or (None,) * len(heard_ms)
        starts_ms = tuple(heard if known is None else known for known, heard in zip(known_ms, heard_ms, strict=True))
        expectation = waiting.hearing.expectation.model_copy(update={"late_start_ms": starts_ms})
        hearing = replace(waiting.hearing, expectation=expectation)
        self._waiting = replace(waiting, hearing=hearing, assessment=self._assess(hearing))
        if self._waiting.assessment.outcome is not Outcome.STILL:
            self.finish()
        return True

    def _assess(self, hearing: Hearing) -> Assessment:
        try:
            found = hearing.settled or self._model.assess(hearing.capture, hearing.expectation)
            return self._witness.findings(hearing, found)
        except Exception as error:  # noqa: BLE001 (one capture must not stop the rest)
            return _failed(error)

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
            assessment = not_assessed("its analysis stopped the daemon several times")
        else:
            assessment = self._assess(self._witness.recall(capture))
        self._save_and_log(capture, assessment, Location(event, None), recovered=True)

    def _conclude(self, hearing: Hearing, assessment: Assessment, location: Location) -> None:
        if assessment.outcome is not Outcome.DISTURBANCE:
            self.finish()  # so that the breaker's movements are followed in their order
        try:
            assessment = self._witness.conclude(hearing, assessment)
        except Exception as error:  # noqa: BLE001 (the verdict stands without its place in a sequence)
            self._log.warning("position lost", reason=f"{type(error).__name__}: {error}")
        self._save_and_log(hearing.capture, assessment, location)
        if hearing.capture.context.commanded:
            self.operations += 1

    def _save_and_log(
        self, capture: Capture, assessment: Assessment, location: Location, recovered: bool = False
    ) -> None:
        context = capture.context
        assessment = assessment.model_copy(update={"conditions": context.conditions})
        saved = self._store.conclude(capture, assessment, location, self._model)
        event = saved or location.event
        fields: dict[str, object] = {"time": utc(context.time_s), "id": event and event.id, "kind": capture.kind.value}
        if capture.kind is Kind.VIBRATION:
            fields["reason"] = assessment.details
        else:
            fields |= assessment.public()
        if not context.commanded:
            fields["peak_g"] = max(float(abs(row).max()) for row in capture.rows(Role.VIBRATION))
        if assessment.sequence and assessment.sequence.continues:
            step = assessment.sequence
            fields |= {"sequence": step.name, "dead_time_ms": step.dead_time_ms, "close_open_ms": step.close_open_ms}
        self._log.log(
            _log_level(assessment),
            "operation" if context.commanded else "vibration",
            **fields,
            trigger_sample=context.trigger_sample,
            model=saved and saved.model_version,
            maintenance=(event and event.maintenance) or None,
            recovered=recovered or None,
            saved=None if saved else False,
        )
        model = self._model.model
        if saved and model and assessment.measures:
            for alarm in self._writes.attempt(lambda db: follow_drift(db, model, saved)) or []:
                self._log.warning("trend", id=saved.id, message=alarm.message)


def _failed(error: Exception) -> Assessment:
    return not_assessed(f"the analysis failed: {type(error).__name__}: {error}")


def _log_level(assessment: Assessment) -> int:
    if assessment.outcome is Outcome.LATE:
        return logging.CRITICAL
    levels = [logging.INFO if assessment.routine else _LOG_LEVELS[assessment.severity]]
    for finding in assessment.findings:
        levels.append(logging.ERROR if BREAKER_CAUSES[finding.key].critical else logging.WARNING)
    return max(levels)
