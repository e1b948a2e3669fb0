"""The condition of the breaker and of each pole, derived from the archive.

The first row that holds for a pole decides its grade, and the breaker has the worst of its poles':

defective  a critical alarm, until its event is labelled healthy or sensor_problem, or a repair is recorded
watch      a drift; a repair with no normal operation since; a last operation that was faulty and latched nothing
unknown    the last opening or closing was not assessed, or there has been no opening
good       otherwise
"""

from dataclasses import dataclass, replace
from typing import Any

from daqmon.archive import alarms, defects, drifts, events, pole_verdicts
from daqmon.archive.database import BAD_ROWS, Db
from daqmon.base.text import utc
from daqmon.domain.alarm import Alarm
from daqmon.domain.assessment import summary
from daqmon.domain.capture import Kind
from daqmon.domain.event import Event
from daqmon.domain.label import SENSOR_PROBLEM
from daqmon_models.diagnosis import Diagnosis, Grade, Verdict
from daqmon_models.settings import HEALTHY


@dataclass(frozen=True)
class PoleCondition:
    """One pole's grade, with its reason and the time when it began."""

    grade: Grade
    reason: str
    since_s: float | None = None
    event_id: int | None = None  # that the reason is about
    name: str = ""  # the sensor's

    def __str__(self) -> str:
        since = "" if self.since_s is None else f" since {utc(self.since_s, 'seconds')}"
        return f"{self.grade}{since}: {self.reason}"

    @property
    def since(self) -> str | None:
        return None if self.since_s is None else utc(self.since_s)


@dataclass(frozen=True)
class BreakerCondition(PoleCondition):
    """The condition of the worst pole, and each pole's own."""

    poles: tuple[PoleCondition, ...] = ()

    def with_alarm(self, alarm: Alarm) -> "BreakerCondition":
        """This condition after an alarm that it does not include yet. Its poles are not known, so all count."""
        if alarm.kind != "breaker" or not alarm.critical or self.grade is Grade.DEFECTIVE:
            return self
        defect = PoleCondition(Grade.DEFECTIVE, alarm.message, alarm.raised_s, alarm.event_id)
        return _of_breaker([replace(defect, name=pole.name) for pole in self.poles] or [defect])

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


UNREADABLE = BreakerCondition(Grade.UNKNOWN, "the archive cannot be read")


def breaker_condition(db: Db) -> BreakerCondition:
    ids = {kind: pole_verdicts.last_operation_id(db, kind) for kind in (Kind.OPENING, Kind.CLOSING)}
    last = [events.get(db, event_id) for event_id in ids.values() if event_id and events.exists(db, event_id)]
    names = [sensor.name for sensor in max(last, key=lambda event: event.id).context.sensors] if last else []
    poles = []
    for sensor, name in enumerate(names or [""]):
        found = (
            _defect(db, sensor)
            or _drift(db, sensor)
            or _unproven_repair(db, sensor)
            or _from_last_operations(db, sensor, last)
        )
        poles.append(replace(found, name=name))
    # Taking a sensor off a pole does not repair that pole.
    for sensor in range(len(poles), defects.pole_count(db)):
        if defect := _defect(db, sensor):
            poles.append(replace(defect, name=f"former sensor {sensor + 1}"))
    return _of_breaker(poles)


def _of_breaker(poles: list[PoleCondition]) -> BreakerCondition:
    grade = min((pole.grade for pole in poles), key=lambda grade: grade.rank)
    worst = [pole for pole in poles if pole.grade is grade]
    # The breaker is bad from when the first pole was, and good from when the last one was.
    choose = max if grade is Grade.GOOD else min
    deciding = choose(worst, key=lambda pole: pole.since_s or 0)
    reason = deciding.reason
    alike = [pole.name for pole in worst if pole.reason == reason]
    others = [pole.name for pole in worst if pole.reason != reason]
    if len(alike) < len(poles):
        reason = f"pole {', '.join(alike)}: {reason}"
    if others:
        reason += f" (also {grade}: pole {', '.join(others)})"
    named = tuple(pole for pole in poles if pole.name)
    return BreakerCondition(grade, reason, deciding.since_s, deciding.event_id, poles=named)


def _diagnosis(event: Event, sensor: int) -> Diagnosis:
    poles = list(event.assessment.channels.values())
    return poles[sensor] if sensor < len(poles) else event.assessment


def _from_alarm(db: Db, grade: Grade, alarm_id: int) -> PoleCondition:
    try:
        alarm = alarms.get(db, alarm_id)
    except BAD_ROWS:
        return PoleCondition(grade, f"alarm {alarm_id}, whose record is damaged")
    return PoleCondition(grade, alarm.message, alarm.raised_s, alarm.event_id)


def _fault(db: Db, sensor: int, alarm_id: int) -> PoleCondition:
    """The defect that an alarm shows, in this pole's own figures, since an event's alarms may concern other poles."""
    found = _from_alarm(db, Grade.DEFECTIVE, alarm_id)
    if found.event_id is None or not events.exists(db, found.event_id):
        return found
    event = events.get(db, found.event_id)
    diagnosis = _diagnosis(event, sensor)
    own_findings = (finding.message for finding in event.assessment.findings if sensor in finding.sensors)
    words = summary(diagnosis, None) if diagnosis.verdict.is_fault else next(own_findings, found.reason)
    return replace(found, reason=f"{_named(event)}, {words}", since_s=event.time_s)


def _named(event: Event) -> str:
    return f"event {event.id}" if event.kind is Kind.VIBRATION else f"{event.direction} {event.id}"


def _defect(db: Db, sensor: int) -> PoleCondition | None:
    """This pole's unrepaired defect, dated by its first alarm and described by its latest."""
    alarm_ids = defects.unrepaired_alarm_ids(db, sensor)
    if alarm_ids is None:
        return None
    first, latest = (_fault(db, sensor, alarm_id) for alarm_id in alarm_ids)
    began = f" (first seen in event {first.event_id})" if first.event_id not in (None, latest.event_id) else ""
    return replace(latest, reason=latest.reason + began, since_s=first.since_s)


def _drift(db: Db, sensor: int) -> PoleCondition | None:
    ongoing = drifts.ongoing(db, sensor)
    return _from_alarm(db, Grade.WATCH, ongoing[0].alarm_id) if ongoing else None


def unproven_kinds(db: Db, sensor: int) -> list[Kind]:
    """The kinds of operation that this pole's last repair affected, and that have not been normal since."""
    repair = defects.last_repair(db, sensor)
    if repair is None:
        return []
    return [
        kind for kind in repair.kinds if pole_verdicts.next_normal_s(db, sensor, repair.after_event_id, kind) is None
    ]


def _unproven_repair(db: Db, sensor: int) -> PoleCondition | None:
    repair, kinds = defects.last_repair(db, sensor), unproven_kinds(db, sensor)
    if repair is None or not kinds:
        return None
    return PoleCondition(Grade.WATCH, f"repaired, with no normal {' or '.join(kinds)} since", repair.time_s)


def _label(event: Event, sensor: int) -> str | None:
    return next((one.label for one in reversed(event.labels) if one.sensors is None or sensor in one.sensors), None)


def _from_last_operations(db: Db, sensor: int, last: list[Event]) -> PoleCondition:
    """The condition that the last opening and closing give a pole that has no defect, drift or unproven repair."""
    concerns = []
    for event in last:
        diagnosis, label = _diagnosis(event, sensor), _label(event, sensor)
        if label == SENSOR_PROBLEM:
            grade, words = Grade.UNKNOWN, "was spoilt by a sensor problem"
        elif diagnosis.verdict.is_fault and label != HEALTHY:
            grade, words = Grade.WATCH, f"was {diagnosis.answer}"
        elif diagnosis.verdict is Verdict.UNASSESSED and (
            event.direction is Kind.OPENING or not event.assessment.routine
        ):
            grade, words = Grade.UNKNOWN, "was not assessed"
        else:
            continue
        concerns.append(PoleCondition(grade, f"{_named(event)} {words}", event.time_s, event.id))
    if concerns:
        return min(concerns, key=lambda concern: concern.grade.rank)
    if not any(event.direction is Kind.OPENING for event in last):
        return PoleCondition(Grade.UNKNOWN, "no opening has a verdict yet")
    return PoleCondition(Grade.GOOD, "no defect or drift is known", _good_since_s(db, sensor))


def _good_since_s(db: Db, sensor: int) -> float | None:
    """The time of the first normal operation after the last fault, or of the one that proved the last repair."""
    times_s = [pole_verdicts.next_normal_s(db, sensor, pole_verdicts.last_fault_id(db, sensor))]
    if repair := defects.last_repair(db, sensor, needing_proof=True):
        times_s += [pole_verdicts.next_normal_s(db, sensor, repair.after_event_id, kind) for kind in repair.kinds]
    return max(filter(None, times_s), default=None)
