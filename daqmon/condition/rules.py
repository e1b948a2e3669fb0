"""Each pole's condition and the breaker's, as one pure function of the record, by docs/operating.md's rules."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Any

from daqmon.archive.defects import LABELLED, Defect, Repair, last_of
from daqmon.base.text import utc
from daqmon.domain.alarm import NO_MOVEMENT
from daqmon.domain.breaker_model import LEARNED_KINDS
from daqmon.domain.capture import Kind
from daqmon.domain.event import Event
from daqmon.domain.label import NOT_AT_FAULT, SENSOR_PROBLEM, TEST
from daqmon_models.diagnosis import Grade, Verdict


class Cause(Enum):
    """Why a pole is not good, with the grade that it gives, from the worst to the least."""

    FAILURE = Grade.DEFECTIVE, "failed to operate"
    DEFECT = Grade.DEFECTIVE, "defective"
    MARGINAL = Grade.WATCH, "marginal fault"
    CHANGE = Grade.WATCH, "lasting change"
    REPAIR = Grade.WATCH, "repair not confirmed"
    NOT_KNOWN = Grade.UNKNOWN, "condition unknown"

    def __init__(self, grade: Grade, words: str) -> None:
        self.grade, self.words = grade, words

    @property
    def is_trouble(self) -> bool:
        """Whether it is something wrong with the pole, which a repair ends."""
        return self not in (Cause.REPAIR, Cause.NOT_KNOWN)

    @property
    def rank(self) -> int:
        return list(Cause).index(self)


@dataclass(frozen=True)
class Reason:
    """One thing that keeps a pole from being good."""

    cause: Cause
    pole: str
    words: str
    since_s: float | None = None
    event_id: int | None = None
    kinds: tuple[Kind, ...] = ()  # of the operations that show it, or that would end it


@dataclass(frozen=True)
class Record:
    """All that the condition depends on. Each sequence is oldest first."""

    operations: Sequence[Event] = ()
    defects: Sequence[Defect] = ()
    labelled: Mapping[int, Event] = field(default_factory=dict)  # the defects' events that have a label, by id
    repairs: Sequence[Repair] = ()
    lost_after_id: int = 0  # the last event before operations went missing from the archive
    trouble: str | None = None  # why the latest operations may be missing now

    @property
    def monitored(self) -> tuple[str, ...]:
        """The poles of the last operation."""
        return self.operations[-1].poles if self.operations else ()

    @property
    def poles(self) -> tuple[str, ...]:
        """The monitored poles, and any other that has had a defect. With none at all, one pole with no name."""
        named = [defect.pole for defect in self.defects if defect.pole]
        return tuple(dict.fromkeys([*self.monitored, *named])) or ("",)


@dataclass(frozen=True)
class PoleCondition:
    """One pole's grade, with its reason and the time when it began."""

    grade: Grade
    reason: str
    since_s: float | None = None
    event_id: int | None = None  # that the reason is about
    name: str = ""

    def __str__(self) -> str:
        since = "" if self.since_s is None else f" since {utc(self.since_s, 'seconds')}"
        return f"{self.grade}{since}: {self.reason}"

    @property
    def since(self) -> str | None:
        return None if self.since_s is None else utc(self.since_s)


@dataclass(frozen=True)
class BreakerCondition(PoleCondition):
    """The condition of the worst pole, each pole's own, and every reason for them, the worst first."""

    poles: tuple[PoleCondition, ...] = ()
    reasons: tuple[Reason, ...] = ()
    repairs: tuple[Repair, ...] = ()  # each pole's last, oldest first

    @classmethod
    def of_grade(cls, grade: Grade, words: str) -> "BreakerCondition":
        """The condition of a breaker of which only the grade is known."""
        reasons = [Reason(cause, "", words) for cause in Cause if cause.grade is grade]
        return cls(grade, words, reasons=tuple(reasons[-1:]))

    def public(self) -> dict[str, Any]:
        return {
            "condition": self.grade.value,
            "condition_reason": self.reason,
            "condition_since": self.since,
            "poles": [
                {"name": pole.name, "condition": pole.grade.value, "reason": pole.reason, "since": pole.since}
                for pole in self.poles
            ],
        }


def condition_of(record: Record) -> BreakerCondition:
    """The condition that a record gives."""
    poles: list[PoleCondition] = []
    reasons: list[Reason] = []
    for pole in record.poles:
        found = list(_defects(record, pole))
        if pole in record.monitored or not record.monitored:
            found += [*_changes(record, pole), *_unconfirmed_repair(record, pole), *_not_known(record, pole)]
        elif not found:
            continue  # its sensor has been removed, and it has no open defect
        found.sort(key=lambda reason: reason.cause.rank)
        reasons += found
        poles.append(_pole_condition(record, pole, found))
    reasons.sort(key=lambda reason: reason.cause.rank)
    last_repairs = [last_of(record.repairs, pole) for pole in record.poles]
    repairs = tuple(repair for repair in record.repairs if repair in last_repairs)
    return replace(_breaker_condition(poles, reasons), repairs=repairs)


def open_defects(record: Record, pole: str) -> list[Defect]:
    """A pole's defects that neither a later repair nor a label has ended."""
    repair = last_of(record.repairs, pole)
    found = []
    for defect in record.defects:
        if defect.pole not in (None, pole) or (repair and _came_before(defect, repair)):
            continue
        event = record.labelled.get(defect.event_id or 0)
        if event is None or event.label_of(pole) not in NOT_AT_FAULT:
            found.append(defect)
    return found


def _came_before(defect: Defect, repair: Repair) -> bool:
    """Whether the defect was recorded before the repair, or was found afterwards in an operation before it."""
    if defect.id is not None and defect.id <= repair.after_defect_id:
        return True
    return defect.event_id is not None and defect.event_id <= repair.after_event_id


def is_attended_to(event: Event, pole: str, repairs: Sequence[Repair]) -> bool:
    """Whether a label, or a later repair, has ended whatever an operation showed on this pole."""
    repair = last_of(repairs, pole)
    return event.label_of(pole) in NOT_AT_FAULT or (repair is not None and event.id <= repair.after_event_id)


def _defects(record: Record, pole: str) -> Iterator[Reason]:
    """One reason for each different open defect, dated by its first occurrence and described by its latest."""
    still_open = open_defects(record, pole)
    found_in = {defect.event_id for defect in still_open if defect.key != LABELLED and defect.event_id}
    alike: dict[tuple[str, str | None], list[Defect]] = {}
    for defect in still_open:
        is_told_already = defect.key == LABELLED and defect.event_id in found_in
        if not is_told_already:
            alike.setdefault((defect.key, defect.fault), []).append(defect)
    for group in alike.values():
        first, latest = group[0], group[-1]
        words = latest.words
        if first.event_id not in (None, latest.event_id):
            words += f" (first seen in event {first.event_id})"
        cause = Cause.FAILURE if latest.key == NO_MOVEMENT else Cause.DEFECT
        kinds = tuple(dict.fromkeys(defect.kind for defect in group))
        yield Reason(cause, pole, words, first.time_s, latest.event_id, kinds)


def _operations(record: Record, pole: str, kind: Kind) -> list[Event]:
    return [event for event in record.operations if event.direction is kind and pole in event.poles]


def _changes(record: Record, pole: str) -> Iterator[Reason]:
    """A marginal fault or a lasting change, in the pole's last graded operation of each kind."""
    for kind in LEARNED_KINDS:
        graded = [
            one for one in _operations(record, pole, kind) if one.diagnosis_of(pole).grade not in (None, Grade.UNKNOWN)
        ]
        if not graded:
            continue
        event, diagnosis = graded[-1], graded[-1].diagnosis_of(pole)
        if diagnosis.grade is Grade.WATCH and not is_attended_to(event, pole, record.repairs):
            cause = Cause.MARGINAL if diagnosis.verdict.is_fault else Cause.CHANGE
            words = f"{event.name}, {diagnosis.grade_reason or diagnosis}"
            yield Reason(cause, pole, words, event.time_s, event.id, (kind,))


def _next_normal(record: Record, pole: str, kind: Kind, after_id: int) -> Event | None:
    later = (event for event in _operations(record, pole, kind) if event.id > after_id and event.is_plain)
    return next((event for event in later if event.diagnosis_of(pole).verdict is Verdict.NORMAL), None)


def _confirmations(record: Record, pole: str) -> dict[Kind, Event | None]:
    """For each kind that the pole's last repair of something affected, the normal operation that confirmed it."""
    for repair in reversed(record.repairs):
        if repair.includes(pole) and repair.kinds:
            return {kind: _next_normal(record, pole, kind, repair.after_event_id) for kind in repair.kinds}
    return {}


def _unconfirmed_repair(record: Record, pole: str) -> Iterator[Reason]:
    repair = last_of(record.repairs, pole)
    kinds = tuple(kind for kind, event in _confirmations(record, pole).items() if event is None)
    if repair and kinds:
        words = f"repaired, and no {' or '.join(kinds)} has confirmed that yet"
        yield Reason(Cause.REPAIR, pole, words, repair.time_s, kinds=kinds)


def _not_known(record: Record, pole: str) -> Iterator[Reason]:
    """Why the pole's last opening, or its last closing, does not show its condition."""
    last = {event.direction: event for event in record.operations if not event.leaves_idle(pole)}
    last = {kind: event for kind, event in last.items() if pole in event.poles}
    if record.trouble:
        yield Reason(Cause.NOT_KNOWN, pole, record.trouble)
    elif Kind.OPENING not in last:
        yield Reason(Cause.NOT_KNOWN, pole, "no opening has a verdict yet", kinds=(Kind.OPENING,))
    for kind, event in last.items():
        is_expected = kind is Kind.CLOSING and event.assessment.routine
        if event.label_of(pole) == SENSOR_PROBLEM:
            words = f"{event.name} was spoilt by a sensor problem"
        elif event.label_of(pole) == TEST and event.diagnosis_of(pole).fault == NO_MOVEMENT:
            words = f"{event.name} was made to fail in a test, and no {kind} has followed"
        elif event.diagnosis_of(pole).verdict is Verdict.UNASSESSED and not is_expected:
            words = f"{event.name} was not assessed"
        elif kind is Kind.OPENING and event.id <= record.lost_after_id:
            words = f"operations after {event.name} may be missing from the archive"
        else:
            continue
        yield Reason(Cause.NOT_KNOWN, pole, words, event.time_s, event.id, (kind,))
    latest = max(last.values(), key=lambda event: event.id, default=None)
    if latest and latest.assessment.expectation.opens_behind:
        words = f"an opening with no command followed {latest.name}, and was not assessed"
        yield Reason(Cause.NOT_KNOWN, pole, words, latest.time_s, latest.id, LEARNED_KINDS)


def _pole_condition(record: Record, pole: str, reasons: list[Reason]) -> PoleCondition:
    if not reasons:
        return PoleCondition(Grade.GOOD, "no defect or drift is known", _good_since_s(record, pole), name=pole)
    grade = reasons[0].cause.grade
    deciding = [reason for reason in reasons if reason.cause.grade is grade]
    since_s = min((reason.since_s for reason in deciding if reason.since_s is not None), default=None)
    words = "; also ".join(reason.words for reason in deciding)
    return PoleCondition(grade, words, since_s, reasons[0].event_id, pole)


def _good_since_s(record: Record, pole: str) -> float | None:
    """The time of the first normal operation after the last fault, or of the one that confirmed the last repair."""
    faulty = [one.id for one in record.operations if pole in one.poles and one.diagnosis_of(pole).verdict.is_fault]
    normal = filter(None, (_next_normal(record, pole, kind, max(faulty, default=0)) for kind in LEARNED_KINDS))
    first_normal = min(normal, key=lambda event: event.id, default=None)
    return max((one.time_s for one in (first_normal, *_confirmations(record, pole).values()) if one), default=None)


def _breaker_condition(poles: list[PoleCondition], reasons: list[Reason]) -> BreakerCondition:
    deciding = next(pole for pole in poles if not reasons or pole.name == reasons[0].pole)
    worst = [pole for pole in poles if pole.grade is deciding.grade]
    alike = [pole.name for pole in worst if pole.reason == deciding.reason]
    others = [pole.name for pole in worst if pole.reason != deciding.reason]
    words = deciding.reason
    if len(alike) < len(poles):
        words = f"pole {', '.join(alike)}: {words}"
    if others:
        words += f" (also {deciding.grade}: pole {', '.join(others)})"
    # The breaker is bad from when the first pole was, and good from when the last one was.
    choose = max if deciding.grade is Grade.GOOD else min
    since_s = choose((pole.since_s for pole in worst if pole.since_s is not None), default=None)
    named = tuple(pole for pole in poles if pole.name)
    return BreakerCondition(deciding.grade, words, since_s, deciding.event_id, poles=named, reasons=tuple(reasons))
