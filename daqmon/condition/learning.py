"""A breaker's monitors, one for each pole and kind of operation, with the history that the archive gives them.

Nothing that they learn is stored. It follows from the archived grades, labels, repairs and waveforms, so the daemon
after a restart, `recompute` and the page all arrive at the same monitors.
"""

import threading
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from typing import Any

from daqmon.archive import baselines, defects, events, labels, model_versions, verdicts
from daqmon.archive.database import BAD_ROWS, Db
from daqmon.archive.verdicts import PoleOperation
from daqmon.base.errors import DaqmonError
from daqmon.domain.assessment import ArchiveState
from daqmon.domain.breaker_model import LEARNED_KINDS, BreakerModel
from daqmon.domain.capture import Kind
from daqmon.domain.event import Event
from daqmon.domain.label import SET_ASIDE, UNDETERMINED, begins_defect
from daqmon.domain.pole_diagnosis import EarlierParts
from daqmon.files.model_file import parse_model
from daqmon_models.classifier.reference import TIMING_ONLY, WHOLE, Scope
from daqmon_models.classifier.service import ServiceRecord
from daqmon_models.diagnosis import Diagnosis, Grade
from daqmon_models.history import History, PastOperation, why_not_learned
from daqmon_models.monitor import BreakerMonitor
from daqmon_models.settings import HEALTHY
from daqmon_models.waveform import Waveform

_REUSED_LOCK = threading.Lock()  # the page answers its requests on several threads


@dataclass
class _PoleMonitor:
    """One pole's monitor for one kind of operation, and how far it has read the archive."""

    monitor: BreakerMonitor
    sensor: int
    kind: Kind
    is_replaced: bool  # its sensor is, so the model is of the baseline before and judges the timing alone
    history: History = field(default_factory=History)
    last_event_id: int = 0


class Monitors:
    """The monitors of a model's parts, and of the `earlier` parts of any sensors that have been replaced."""

    def __init__(
        self, model: BreakerModel | None, earlier: EarlierParts, learns: bool, kinds: Sequence[Kind] = LEARNED_KINDS
    ) -> None:
        self.model, self.earlier, self.state = model, earlier, ArchiveState(learns=learns)
        self._poles: dict[tuple[int, Kind], _PoleMonitor] = {}
        for (sensor, kind), (_, part) in earlier.items():
            self._poles[sensor, kind] = _PoleMonitor(BreakerMonitor(part, learn_in_service=learns), sensor, kind, True)
        for kind in kinds:
            for sensor, own in enumerate(model.parts(kind) if model else ()):
                if own:
                    monitor = BreakerMonitor(own, learn_in_service=learns)
                    self._poles[sensor, kind] = _PoleMonitor(monitor, sensor, kind, False)

    def of(self, sensor: int, kind: Kind) -> BreakerMonitor:
        return self._poles[sensor, Kind.OPENING if kind is Kind.CLOSE_OPEN else kind].monitor

    def __iter__(self) -> Iterator[tuple[int, Kind, BreakerMonitor]]:
        """The sensor, the kind and the monitor of each part of the model."""
        return ((pole.sensor, pole.kind, pole.monitor) for pole in self._poles.values() if not pole.is_replaced)

    def judge(self, time_s: float, sensor: int, waveform: Waveform, kind: Kind, scope: Scope) -> Diagnosis:
        """One pole's graded diagnosis in the operation that follows the history."""
        return self.of(sensor, kind).judge(waveform, time_s, scope)

    def learned_model(self) -> BreakerModel | None:
        """The model with all that has been learned."""
        model = self.model
        for sensor, kind, monitor in self:
            model = model and model.with_part(sensor, kind, monitor.model)
        return model

    def snapshot(self) -> "Monitors":
        """A copy that stays as it is when these monitors follow the archive further."""
        monitors = copy(self)
        monitors._poles = {key: replace(pole, monitor=copy(pole.monitor)) for key, pole in self._poles.items()}
        return monitors

    def follow(self, db: Db, state: ArchiveState | None = None) -> bool:
        """Read the archive as far as `state`, or to its end. Returns whether there was anything new."""
        state = state or _present_state(db, self.state.learns)
        if state == self.state:
            return False
        # A label or a repair may change what any earlier operation meant.
        is_revised = state.model_copy(update={"event_id": self.state.event_id}) != self.state
        is_revised |= state.event_id < self.state.event_id
        for pole in self._poles.values():
            if is_revised:
                pole.history, pole.last_event_id = History(), 0
            _read_history(db, pole, state, is_revised)
            replaced_in = baselines.of_sensor(db, pole.sensor, state.baseline_id) if pole.is_replaced else None
            pole.monitor.follow(pole.history, partial(_record_of, db, pole.sensor, pole.monitor, replaced_in))
        self.state = state
        return True


def monitors_before(db: Db, event: Event, model: BreakerModel | None, earlier: EarlierParts) -> Monitors | None:
    """The monitors of an event's kind as they were when it was judged. None if it was judged alone."""
    state = event.assessment.expectation.archive
    if state is None:
        return None
    with _REUSED_LOCK:
        monitors = _reused(model, tuple(earlier.items()), state.learns, event.direction)
        monitors.follow(db, state)
        return monitors.snapshot()


@lru_cache(maxsize=2)  # neighbouring events have nearly the same history, and measuring it takes seconds
def _reused(model: BreakerModel | None, earlier: tuple[Any, ...], learns: bool, kind: Kind) -> Monitors:
    return Monitors(model, dict(earlier), learns, [kind])


def with_what_was_learned(db: Db, model: BreakerModel) -> BreakerModel:
    """A model of the present baseline, with all that its operations in service have taught so far."""
    last = events.find(db, _last_operation_id(db))
    if last is None:
        return model
    state = last.assessment.expectation.archive
    monitors = Monitors(model, {}, learns=state is None or state.learns)
    monitors.follow(db)
    learned = monitors.learned_model() or model
    if last.context.simulated and any(monitor.model.reference.learned for _, _, monitor in monitors):
        return replace(learned, simulated=True)  # so that simulated operations never reach a field model
    return learned


def why_nothing_is_learned(db: Db, event: Event) -> dict[str, str]:
    """For each pole that is labelled healthy after an alarm and cannot be learned from, why not and what to do."""
    state, found = event.assessment.expectation.archive, {}
    for sensor, pole in enumerate(event.poles):
        diagnosis = event.diagnosis_of(pole)
        distance = diagnosis.measures.distance if diagnosis.measures else None
        was_in_doubt = diagnosis.verdict.is_fault or diagnosis.is_lasting_change
        if event.label_of(pole) != HEALTHY or not was_in_doubt or event.model_version is None:
            continue
        if event.baseline_id < baselines.of_sensor(db, sensor):
            found[pole] = "it is from an earlier baseline"
        elif diagnosis.grade is None and distance is not None and state is None:
            found[pole] = "no monitor graded it; retrain to include it"
        else:
            is_whole = _is_whole(db, event, sensor, event.model_version)
            method = model_versions.method(db, event.model_version)
            if why := why_not_learned(distance, is_whole, method, state is None or state.learns):
                found[pole] = why
    return found


def _is_whole(db: Db, event: Event, sensor: int, version: int) -> bool:
    """Whether a monitor of this model can learn from one pole's record of an event."""
    try:
        part = parse_model(model_versions.document(db, version), f"model {version}").part(sensor, event.direction)
    except DaqmonError:
        return False
    if part is None:
        return False
    record = _record_of(db, sensor, BreakerMonitor(part), None, event.id)
    return record is not None and record.is_whole


def _last_operation_id(db: Db) -> int:
    return max(verdicts.last_operation_id(db, kind) or 0 for kind in LEARNED_KINDS)


def _present_state(db: Db, learns: bool) -> ArchiveState:
    return ArchiveState(
        event_id=_last_operation_id(db),
        label_id=labels.last_id(db),
        repairs=defects.repair_count(db),
        baseline_id=baselines.current(db),
        learns=learns,
    )


def _read_history(db: Db, pole: _PoleMonitor, state: ArchiveState, is_revised: bool) -> None:
    """Add to a pole's history its operations and repairs since the last that it has."""
    baseline_id = baselines.of_sensor(db, pole.sensor, state.baseline_id)
    first_baseline_id = baseline_id
    if pole.is_replaced and baseline_id > 1:
        first_baseline_id = baselines.of_sensor(db, pole.sensor, baseline_id - 1)
    label_of = labels.of_sensor(db, pole.sensor, state.label_id) if is_revised else {}
    repairs = defects.repairs(db)[: state.repairs] if is_revised else []

    ids, name = range(pole.last_event_id + 1, state.event_id + 1), ""
    for row in verdicts.pole_operations(db, pole.sensor, pole.kind, ids):
        while repairs and repairs[0].after_event_id < row.event_id:
            if repairs.pop(0).includes(name):
                pole.history = pole.history.after_repair()
        name = row.pole
        if pole.is_replaced and row.baseline_id >= baseline_id:
            row = row._replace(grade=row.grade or Grade.GOOD)  # timing alone gives no grade but `watch`
        if operation := _as_labelled(row, label_of.get(row.event_id)):
            pole.history = pole.history.after(operation)
        if row.baseline_id < first_baseline_id:
            pole.history = pole.history.after_new_baseline()
    if any(repair.includes(name) for repair in repairs):
        pole.history = pole.history.after_repair()
    pole.last_event_id = state.event_id


def _as_labelled(row: PoleOperation, label: str | None) -> PastOperation | None:
    """An archived operation as its label leaves it. None if it says nothing of the breaker."""
    grade = row.grade or Grade.UNKNOWN
    operation = PastOperation(row.event_id, row.time_s, grade, row.distance, label == HEALTHY, label == UNDETERMINED)
    if label in SET_ASIDE:
        return None
    if label and begins_defect(label):
        return replace(operation, grade=Grade.DEFECTIVE)
    return operation if row.grade else None


def _record_of(
    db: Db, sensor: int, monitor: BreakerMonitor, replaced_in: int | None, event_id: int
) -> ServiceRecord | None:
    """What a monitor keeps of an archived operation. None unless it is a plain one, and its record is undamaged.

    Only the timing is kept from the baseline `replaced_in` on, which is of another sensor.
    """
    try:
        event = events.get(db, event_id)
        if not event.is_plain:
            return None
        capture = events.capture(db, event)
    except (DaqmonError, *BAD_ROWS):
        return None
    is_replaced = replaced_in is not None and event.baseline_id >= replaced_in
    return monitor.record_of(capture.waveforms[sensor], event.time_s, TIMING_ONLY if is_replaced else WHOLE)
