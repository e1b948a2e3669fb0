"""A pole's monitor: its model, what it has learned in service, and the grade of each operation."""

from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from os import PathLike
from typing import TYPE_CHECKING

from numpy.typing import ArrayLike

from daqmon_models.classifier.reference import WHOLE, Comparison, Scope
from daqmon_models.classifier.service import ServiceRecord, still_borrowed
from daqmon_models.diagnosis import Diagnosis, Grade, Verdict
from daqmon_models.explain.evidence import describe
from daqmon_models.explain.main_effects import main_effects
from daqmon_models.history import MOST_RECENT, Experience, History, PastOperation, why_not_learned
from daqmon_models.sensor_model import SensorModel
from daqmon_models.threads import one_blas_thread
from daqmon_models.waveform import Conditions, Waveform

if TYPE_CHECKING:
    from daqmon_models.estimator import BreakerClassifier

CLEAR_DISTANCE = 2.2  # of one operation, or of the mean of the latest few. The boundary is at 1

_CLEAR_IF_NAMED = 1.6  # weather and scatter seldom look like a labelled fault
_PERSISTS, _AMONG = 4, 5  # a fault persists once so many of the latest operations have shown it
_LEAST_LASTING = 3  # operations
_SHORT_SPAN = 5
_STILL_SHOWN = 0.65  # as a distance
_OTHER_BREAKER = 5.0  # as a distance
_LASTING_ENDS = 0.9  # the distance below which a lasting change is over, so that the grade does not flicker

_Records = dict[int, ServiceRecord | None]  # by operation


@dataclass(frozen=True)
class _LastingChange:
    """The mean of the latest operations, against the healthy ones."""

    comparison: Comparison
    operations: int

    def __str__(self) -> str:
        # A change that is fading lies just inside its limits, and main effects are of what lies outside.
        departure = self.comparison.departure
        limits = departure.limits * min(_LASTING_ENDS * departure.distance, 1)
        comparison = replace(self.comparison, departure=replace(departure, limits=limits))
        phrases = describe(comparison, main_effects(comparison))
        return f"over the last {self.operations} operations, on average: {'; '.join(phrases)}"


@dataclass(frozen=True)
class _Observed:
    """An operation with the history before it, from which a label takes it up again."""

    operation: PastOperation
    before: History
    records: _Records  # of both


class BreakerMonitor:
    """Grades one sensor's operations over a breaker's life, and learns how they answer to weather and rest.

    `model` is a fitted `BreakerClassifier`, which is left as it is. Give `observe` each operation in turn, and read
    `grade`. `docs/methods.md` has the rules.
    """

    def __init__(self, model: "BreakerClassifier | SensorModel", *, learn_in_service: bool = True) -> None:
        if not (isinstance(model, SensorModel) or hasattr(model, "fitted_model")):
            raise ValueError(f"model must be a fitted classifier, as from BreakerClassifier.load, not {model!r}")
        self._classifier = None if isinstance(model, SensorModel) else copy(model)  # which may be fitted again
        self._trained = model if isinstance(model, SensorModel) else model.fitted_model()
        self.learn_in_service = learn_in_service
        self.model = self._trained  # with what has been learned
        self._history = History()
        self._records: _Records = {}
        self._observed: _Observed | None = None
        self._judged: tuple[float, Comparison] | None = None  # the latest operation, which need not be measured again
        self._learned_from: list[PastOperation] = []

    @property
    def grade(self) -> Grade:
        """One of good, watch, defective and unknown. It stays defective until `label_healthy` or `repair`."""
        return self._history.grade

    @one_blas_thread()
    def observe(
        self,
        x: ArrayLike,
        *,
        time: datetime,
        conditions: Conditions | Mapping[str, float | None] | None = None,
        coil_a: ArrayLike | None = None,
    ) -> Diagnosis:
        """Judge the next operation, as `BreakerClassifier.explain` does, and grade it. `time` must have a time zone."""
        if not isinstance(time, datetime) or time.tzinfo is None:
            raise ValueError(f"time must be a datetime with a time zone, such as datetime.now(UTC), not {time!r}")
        waveform, time_s = self._estimator().waveform_of(x, conditions, coil_a), time.timestamp()
        comparison = self.model.compare(waveform, time_s=time_s)
        diagnosis = self._graded(waveform, comparison, time_s)

        number = self._observed.operation.id + 1 if self._observed else 1
        distance = diagnosis.measures.distance if diagnosis.measures else None
        operation = PastOperation(number, time_s, diagnosis.grade or Grade.UNKNOWN, distance)
        record = comparison.service_record(time_s) if comparison else None
        self._observed = _Observed(operation, self._history, self._records | {number: record})
        self.follow(self._history.after(operation), lambda _: record)
        return diagnosis

    @one_blas_thread()
    def label_healthy(self) -> str | None:
        """Say that the last operation was a false alarm: clear the grade, and learn from it.

        Returns None, or else why it could not be learned from and what to do.
        """
        last = self._observed
        if last is None:
            raise ValueError("there is no operation to label; call observe first")
        method = self.model.settings.method
        if last.operation.grade is Grade.UNKNOWN:  # it raised no alarm, and shows nothing that could clear one
            return why_not_learned(None, False, method, self.learn_in_service)
        history = last.before.after(replace(last.operation, is_labelled_healthy=True))
        if history.grade is Grade.DEFECTIVE:
            history = replace(history.after_repair(), grade=Grade.GOOD)
        if self.grade is Grade.UNKNOWN:  # it has been repaired since
            history = history.after_repair()
        self.follow(history, last.records.get)
        record = last.records[last.operation.id]
        is_whole = record is not None and record.is_whole
        return why_not_learned(last.operation.distance, is_whole, method, self.learn_in_service)

    @one_blas_thread()
    def repair(self) -> None:
        """Say that the mechanism has been repaired. The grade is "unknown" until the next operation."""
        self.follow(self._history.after_repair(), lambda _: None)

    def experience(self) -> Experience:
        """How much has been learned, and what can be detected now."""
        reference = self.model.reference
        records = [record for _, record in sorted(self._records.items()) if record]
        if not records:
            limits = reference.usual_limits
        else:
            latest = records[-1]
            limits = reference.limits(reference.nominal.at(latest.conditions.temperature_c, latest.time_s))
        months = {datetime.fromtimestamp(record.time_s, UTC).month for record in reference.learned}
        borrowed = still_borrowed(reference.borrowed, len(reference.learned))
        return Experience(
            operations=len(reference.learned),
            months=len(months),
            borrowed=len(borrowed),
            limits=limits,
            scatter=reference.scatter(),
            learns=self.learn_in_service,
            method=self.model.settings.method,
        )

    def save(self, path: str | PathLike[str]) -> None:
        """Write a model file with what has been learned, for `BreakerClassifier.load`, `diagnose` or a sister."""
        self._estimator().judging_by(self.model).save(path)

    # The daemon keeps the history in its archive, and so uses these in place of `observe` and `label_healthy`.

    def judge(self, waveform: Waveform, time_s: float, scope: Scope = WHOLE) -> Diagnosis:
        """The graded diagnosis of the operation that follows the history, which stays as it is."""
        comparison = self.model.compare(waveform, scope, time_s)
        self._judged = (time_s, comparison) if comparison and not scope.after_closing else None
        return self._graded(waveform, comparison, time_s)

    def record_of(self, waveform: Waveform, time_s: float, scope: Scope = WHOLE) -> ServiceRecord | None:
        """What the monitor keeps of a past operation; None if its waveform is unusable."""
        comparison: Comparison | None
        if self._judged and self._judged[0] == time_s:
            _, judged = self._judged
            comparison = self._trained.reference.compare_features(judged.features, judged.scope, time_s)
        else:
            comparison = self._trained.compare(waveform, scope, time_s)
        # Another model may have judged it, and one that this model finds far out is not of the same healthy breaker.
        if comparison is None or comparison.distance > _OTHER_BREAKER:
            return None
        return comparison.service_record(time_s)

    def follow(self, history: History, record_of: Callable[[int], ServiceRecord | None]) -> None:
        """Take up a history, and learn from it. `record_of` is asked for each operation that is new, by its id."""
        kept, known = {operation.id for operation in history.kept}, self._records
        self._records = {number: known[number] if number in known else record_of(number) for number in kept}
        self._history = history
        if self.learn_in_service:
            self._learn(sorted((*history.learned, *history.confirmed), key=lambda operation: operation.id))

    def _estimator(self) -> "BreakerClassifier":
        from daqmon_models.estimator import BreakerClassifier  # the daemon does without scikit-learn

        return self._classifier or BreakerClassifier.of(self._trained)

    def _learn(self, operations: list[PastOperation]) -> None:
        if operations == self._learned_from:
            return
        reference = self._trained.reference
        learned = {record.time_s: record for record in reference.learned}  # which a saved monitor's file brings
        own = []
        for operation in operations:
            record = self._records[operation.id]
            if record and record.is_whole and record.time_s not in learned:
                own.append(replace(record, is_confirmed=operation.is_confirmed))
        self.model = self._trained.with_reference(reference.having_learned([*learned.values(), *own]))
        self._learned_from = operations

    def _graded(self, waveform: Waveform, comparison: Comparison | None, time_s: float) -> Diagnosis:
        diagnosis = self.model.diagnosis_of(waveform, comparison)
        if diagnosis.verdict is Verdict.UNASSESSED:
            grade, reason = Grade.UNKNOWN, None
        elif comparison is None:
            grade, reason = Grade.DEFECTIVE, "it did not move"
        elif diagnosis.verdict.is_fault:
            grade, reason = self._grade_of_fault(diagnosis, comparison, time_s)
        elif comparison.scope.after_closing:
            return diagnosis  # it shows too little to end a watch
        else:
            grade, reason = self._grade_of_normal(comparison, time_s)
        return diagnosis.model_copy(update={"grade": grade, "grade_reason": reason, "grade_before": self.grade})

    def _grade_of_fault(self, diagnosis: Diagnosis, comparison: Comparison, time_s: float) -> tuple[Grade, str]:
        what = "; ".join(filter(None, [diagnosis.fault, diagnosis.evidence[0]]))
        if comparison.distance > (_CLEAR_IF_NAMED if diagnosis.fault else CLEAR_DISTANCE):
            return Grade.DEFECTIVE, f"a clear fault: {what}"
        earlier = self._history.recent[-(_AMONG - 1) :]
        faulty = 1 + sum(operation.distance is not None and operation.distance > 1 for operation in earlier)
        if faulty >= _PERSISTS:
            return (
                Grade.DEFECTIVE,
                f"a fault that persists, in {faulty} of the last {len(earlier) + 1} operations: {what}",
            )
        lasting = self._lasting_change(comparison, time_s)
        if lasting and lasting.comparison.distance > CLEAR_DISTANCE:
            return Grade.DEFECTIVE, f"a fault that is clear {lasting}"
        return Grade.WATCH, f"a marginal fault: {what}"

    def _grade_of_normal(self, comparison: Comparison, time_s: float) -> tuple[Grade, str | None]:
        lasting = self._lasting_change(comparison, time_s)
        if lasting is None and self.grade is Grade.WATCH:
            return Grade.WATCH, "the watch stands, since too few operations have followed to clear it"
        limit = _LASTING_ENDS if self.grade is Grade.WATCH else 1
        if lasting and lasting.comparison.distance > limit:
            return Grade.WATCH, f"a small change that lasts, {lasting}"
        return Grade.GOOD, None

    def _lasting_change(self, comparison: Comparison, time_s: float) -> _LastingChange | None:
        """The mean of the latest operations, over the span where it departs most. None if there are too few."""
        if comparison.scope.after_closing:
            return None
        # A defect has its own alarm, and would pass for a change in the operations after it.
        earlier = [self._records[one.id] for one in self._history.recent if one.grade is not Grade.DEFECTIVE]
        records = [*filter(None, earlier), comparison.service_record(time_s)]
        if len(records) < _LEAST_LASTING:
            return None
        short = _LastingChange(comparison.mean_of(records[-_SHORT_SPAN:]), min(len(records), _SHORT_SPAN))
        # The long span finds slow wear. It must not prolong a change that the latest operations no longer show.
        if len(records) <= _SHORT_SPAN or short.comparison.distance < _STILL_SHOWN:
            return short
        long = _LastingChange(comparison.mean_of(records[-MOST_RECENT:]), min(len(records), MOST_RECENT))
        return max(short, long, key=lambda change: change.comparison.distance)
