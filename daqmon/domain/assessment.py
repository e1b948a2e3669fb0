"""The assessment of one event, with its place in a sequence and the alarms that it latches."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from enum import Enum, StrEnum
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, PlainSerializer

from daqmon.domain.alarm import (
    DEPARTURE,
    FAULT,
    LOW_SUPPLY,
    MARGINAL,
    NO_MOVEMENT,
    POLE_SPREAD,
    TREND,
    Alarm,
    breaker_alarm,
)
from daqmon.domain.capture import Channel, Context, Kind
from daqmon.domain.transitions import Conclusion
from daqmon_models.diagnosis import Diagnosis, Grade, Verdict
from daqmon_models.measures import DELAY, DURATION, LEVEL
from daqmon_models.settings import ADVISED_HEALTHY_RECORDS, Settings
from daqmon_models.waveform import UNKNOWN_CONDITIONS, Conditions

_LETTERS = {Kind.OPENING: "O", Kind.CLOSING: "C"}
# How soon each must follow the other: a high-speed reclosure, and protection that trips as the contacts make.
_FOLLOWS_WITHIN_MS = {Kind.CLOSING: 2_000.0, Kind.OPENING: 300.0}
_MOST_OPERATIONS = 9  # a breaker that pumps starts another sequence
# Poles that share a mechanism show one unnamed fault within these of each other.
_SAME_CHANGE = {DELAY: 3.0, DURATION: 3.0, LEVEL: 2.0}
# A warning that is open is raised again when its figure has grown worse by this much.
_SUPPLY_STEP_PERCENT, _SPREAD_STEP_MS = 5.0, 2.0


class SequenceStep(BaseModel, frozen=True):
    """A sequence, such as OCO, as far as one of its operations. Its times run between the starts of movements."""

    name: str
    dead_time_ms: float | None = None
    close_open_ms: float | None = None

    @property
    def continues(self) -> bool:
        return len(self.name) > 1


@dataclass(frozen=True)
class Sequence:
    """A whole sequence, as the archive holds it."""

    step: SequenceStep  # the last
    event_ids: tuple[int, ...]

    def __str__(self) -> str:
        parts = [f"{self.step.name} of events {', '.join(map(str, self.event_ids))}"]
        if self.step.dead_time_ms is not None:
            parts.append(f"dead time {self.step.dead_time_ms:.0f} ms")
        if self.step.close_open_ms is not None:
            parts.append(f"close-open time {self.step.close_open_ms:.0f} ms")
        return "; ".join(parts)


@dataclass(frozen=True)
class Stage:
    """The latest operation of the sequence under way."""

    step: SequenceStep
    kind: Kind
    since_ms: float  # from its trigger to that of the next capture
    start_ms: float | None  # from its own trigger; None if it did not move


def next_step(before: Stage | None, kind: Kind, start_ms: float | None) -> SequenceStep:
    """An operation's step, which continues the sequence `before` if it follows soon enough."""
    if (
        before is None
        or before.kind is kind
        or before.since_ms > _FOLLOWS_WITHIN_MS[kind]
        or len(before.step.name) >= _MOST_OPERATIONS
    ):
        return SequenceStep(name=_LETTERS[kind])
    between_ms = None
    if start_ms is not None and before.start_ms is not None:
        between_ms = round(before.since_ms + start_ms - before.start_ms, 1)
    return SequenceStep(
        name=before.step.name + _LETTERS[kind],
        dead_time_ms=between_ms if kind is Kind.CLOSING else before.step.dead_time_ms,
        close_open_ms=between_ms if kind is Kind.OPENING else before.step.close_open_ms,
    )


class Outcome(StrEnum):
    """What a command caused, or what vibration with no command was."""

    MOVED = "moved"
    STILL = "still"
    LATE = "late"  # it moved after the window
    REPEATED = "repeated"  # the command came again at once, and there was nothing left to do
    UNCOMMANDED = "uncommanded"  # an opening with no command, whose record is too incomplete to judge
    STALLED = "stalled"  # part of a stroke, with no command
    DISTURBANCE = "disturbance"  # a spike, a neighbour, or the rest of a stroke that has its own event
    UNKNOWN = "unknown"


class Response(StrEnum):
    """How one pole answered a command."""

    STROKE = "stroke"
    UNKNOWN = "unknown"  # its record cannot tell
    NOT_COMMANDED = "not commanded"  # the command was for another pole alone
    SILENT = "silent"
    STOPPED = "stopped"  # after a click, or the first few impacts
    FAINT = "faint"
    OTHER_POLES = "other poles"  # are all that its sensor picked up
    EARLIER = "earlier"  # only the end of the movement before the command

    @property
    def is_failure(self) -> bool:
        return self not in (Response.STROKE, Response.UNKNOWN, Response.NOT_COMMANDED)


# A conclusion is archived by its name, so that its words may change.
_StoredConclusion = Annotated[
    Conclusion,
    BeforeValidator(lambda name: Conclusion[name] if isinstance(name, str) else name),
    PlainSerializer(lambda conclusion: conclusion.name),
]


class ArchiveState(BaseModel, frozen=True):
    """How far the archive had come. What the monitors had learned by then follows from it."""

    event_id: int = 0
    label_id: int = 0
    repairs: int = 0
    baseline_id: int = 0
    learns: bool = True  # `model.learn_in_service`


class Expectation(BaseModel, frozen=True):
    """What the daemon knew beyond the capture and the model. It is archived, so that a verdict can be recomputed."""

    conclusion: _StoredConclusion | None = None  # of the transition table; None for a file, and before release 0.4
    alarm: str | None = None  # the key that the table gives with that conclusion
    responses: tuple[Response, ...] = ()  # each pole's, which may rest on earlier operations that no model holds
    command_usually_ends: bool = False
    earlier_lasts_ms: float | None = None  # what was left, at the command, of the movement before it
    repeat: bool = False
    opens_behind: bool = False  # of a closing: an opening with no command follows within its window
    late_start_ms: tuple[float | None, ...] = ()  # for each sensor, movement that began after the window
    latest_start_ms: float | None = None  # the maker's limit
    most_spread_ms: float | None = None  # the limit between the poles
    overhauled: tuple[int, ...] = ()  # the learning poles that have just been repaired, so that their timing may differ
    archive: ArchiveState | None = None  # None where each pole was judged alone

    def is_idle(self, sensor: int) -> bool:
        """Whether this pole had no part in the operation, which was another pole's alone."""
        return bool(self.responses) and self.responses[sensor] is Response.NOT_COMMANDED

    def is_late(self, sensor: int) -> bool:
        """Whether this pole moved only after the window."""
        has_failed = not self.responses or self.responses[sensor].is_failure
        return has_failed and self.late_start_of(sensor) is not None

    def late_start_of(self, sensor: int) -> float | None:
        return self.late_start_ms[sensor] if self.late_start_ms else None


NOTHING_KNOWN = Expectation()


class Allowance(Enum):
    """A circumstance for which a stroke's limits are wider. Such a stroke is never learned from."""

    SINGLE_POLE = "the other poles stood still"  # and the baseline holds their crosstalk
    NO_COMMAND = "it was not tripped by the wired coil"  # so the plunger's impact is another's, or absent


def allowance_for(context: Context, direction: Kind, expectation: Expectation) -> Allowance | None:
    """The allowance that an operation needs, if any."""
    if Response.NOT_COMMANDED in expectation.responses:
        return Allowance.SINGLE_POLE
    if direction is Kind.OPENING and not context.commanded:
        return Allowance.NO_COMMAND
    return None


class Finding(BaseModel, frozen=True):
    """Something beside the verdict that latches an alarm."""

    key: str  # the alarm's
    message: str
    sensors: tuple[int, ...] = ()  # the positions of the poles that it concerns; empty for the whole breaker
    from_earlier_baseline: bool = False  # of a departure: the baseline before shows it, and not the first operations


class Assessment(Diagnosis):
    """The diagnosis of an event's worst sensor, with each sensor's own and the facts of the whole event."""

    channel: str | None = None  # the sensor that decided, where there are several
    spread_ms: float | None = None  # between the poles' delays, each from its own baseline
    channels: dict[str, Diagnosis] = {}  # noqa: RUF012 (pydantic copies defaults)
    conditions: Conditions = UNKNOWN_CONDITIONS  # the capture's
    usable: bool = False  # whether every sensor's record is good enough to learn from
    outcome: Outcome = Outcome.UNKNOWN
    start_ms: float | None = None  # of the mechanism's movement, from the trigger
    impacts_ms: tuple[float, ...] = ()  # the deciding sensor's main impacts, from the trigger
    headroom_db: float | None = None  # from the peak to the range, on the sensor that has least
    routine: bool = False  # unassessed as a matter of course, which is no cause for a warning
    findings: tuple[Finding, ...] = ()
    sequence: SequenceStep | None = None
    expectation: Expectation = NOTHING_KNOWN
    # What the sensors that no approved model judges were compared with.
    first_operations: tuple[int, ...] = ()  # the ids of the provisional model's events
    provisional_settings: Settings | None = None
    earlier_models: tuple[int | None, ...] = ()  # for each sensor, the version that judged its baseline before

    def public(self) -> dict[str, Any]:
        """The fields that the log and `--json` share."""
        shown = {"verdict", "fault", "reason", "evidence", "resembles", "measures", "advice", "coil", "supply_percent"}
        shown |= {"impacts_ms", "headroom_db"}
        fields = self.model_dump(mode="json", include=shown) | {"conditions": self.conditions.model_dump()}
        graded = [pole for pole in self.channels.values() if pole.grade]
        worst = min(graded, key=lambda pole: (pole.grade or Grade.GOOD).rank, default=self)
        fields |= worst.model_dump(mode="json", include={"grade", "grade_reason"})
        if len(self.channels) > 1:
            answers = {name: diagnosis.answer for name, diagnosis in self.channels.items()}
            fields |= {"channel": self.channel, "channels": answers, "spread_ms": self.spread_ms}
        return fields

    @property
    def deciding_pole(self) -> str | None:
        """The pole whose measures and evidence these are; None unless there are several."""
        if len(self.channels) <= 1:
            return None
        alike = (name for name, pole in self.channels.items() if pole.measures == self.measures)
        return self.channel or next(alike, None)

    def figures(self, sensors: Collection[Channel] = ()) -> dict[str, str]:
        """The figures that need no model, in words, as far as they are known. Each names its pole, of several."""
        start_ms, peak_g = (self.measures.start_ms, self.measures.peak_g) if self.measures else (None, None)
        on_pole = f" on {self.deciding_pole}" if self.deciding_pole else ""
        shares = range_shares(sensors, self.channels.values())
        on_fullest = f" on {max(shares, key=lambda name: shares[name])}" if shares and len(sensors) > 1 else ""
        figures = {
            "start": start_ms is not None and f"{start_ms:.1f} ms{on_pole}",
            "main impacts": self.impacts_ms and f"{', '.join(f'{ms:.1f}' for ms in self.impacts_ms)} ms{on_pole}",
            "peak": peak_g is not None and f"{peak_g:.3g} g{on_pole}",
            "headroom": self.headroom_db is not None and f"{self.headroom_db:.1f} dB{on_fullest}",
        }
        return {name: words for name, words in figures.items() if words}

    @property
    def summary(self) -> str:
        return summary(self, self.channel)

    @property
    def is_departure(self) -> bool:
        """Whether it was found unlike the earlier operations when it was judged, and not only in hindsight."""
        return any(finding.key in (DEPARTURE, MARGINAL) for finding in self.findings)

    @property
    def abnormal_poles(self) -> frozenset[int]:
        """The positions of the poles that have a fault verdict, or that a finding singles out."""
        faulty = frozenset(index for index, pole in enumerate(self.channels.values()) if pole.verdict.is_fault)
        return faulty.union(*(finding.sensors for finding in self.findings))


def range_shares(sensors: Iterable[Channel], poles: Iterable[Diagnosis]) -> dict[str, float]:
    """Each sensor's peak as a share of its range, by name, where both are known."""
    shares = {}
    for sensor, pole in zip(sensors, poles, strict=False):
        if pole.measures and pole.measures.peak_g and sensor.range_g:
            shares[sensor.name] = pole.measures.peak_g / sensor.range_g
    return shares


def is_marginal(diagnosis: Diagnosis) -> bool:
    """Whether a fault verdict lies so near the boundary that it is only a warning."""
    return diagnosis.verdict.is_fault and diagnosis.grade is Grade.WATCH and diagnosis.fault != NO_MOVEMENT


def summary(diagnosis: Diagnosis, sensor: str | None) -> str:
    """One line with a diagnosis's verdict, fault, sensor and details."""
    head = " ".join(filter(None, [diagnosis.verdict, diagnosis.fault, sensor and f"on {sensor}"]))
    return f"{head}: {diagnosis.details}" if diagnosis.details else head


def alarms_of(assessment: Assessment, time_s: float, event_id: int | None = None) -> list[Alarm]:
    """The alarms of an assessment: one for each different fault among the poles, lasting change and finding."""
    faults: list[tuple[str, Diagnosis, list[str]]] = []  # the alarm's key, the first such pole's diagnosis, the poles
    poles = list(enumerate(assessment.channels.items()))
    # The deciding pole first, so that an alarm quotes the same figures as its event.
    for index, (name, found) in sorted(poles, key=lambda pole: pole[1][0] != assessment.channel):
        if not found.verdict.is_fault:
            continue
        key = _key(found, assessment.expectation.is_late(index))
        for other_key, other, names in faults:
            if other_key == key and _is_same_fault(found, other):
                names.append(name)
                break
        else:
            faults.append((key, found, [name]))
    alarms = []
    for key, found, names in faults:
        message = summary(found, ", ".join(sorted(names)) if len(poles) > 1 else None)
        alarms.append(breaker_alarm(key, message, time_s, event_id, sorted(names)))
    for _, (name, found) in poles:
        # One warning serves for as long as the pole is not good.
        if found.is_lasting_change and found.grade_before not in (Grade.WATCH, Grade.DEFECTIVE):
            alarms.append(breaker_alarm(TREND, str(found.grade_reason), time_s, event_id, [name]))
    for finding in assessment.findings:
        names = [name for index, (name, _) in poles if index in finding.sensors]
        alarms.append(breaker_alarm(finding.key, finding.message, time_s, event_id, names))
    return alarms


def is_worse(key: str, now: Assessment, before: Assessment) -> bool:
    """Whether the figure that a warning with this key reports is markedly worse than it was."""
    if key == LOW_SUPPLY and now.supply_percent is not None and before.supply_percent is not None:
        return now.supply_percent <= before.supply_percent - _SUPPLY_STEP_PERCENT
    if key == POLE_SPREAD and now.spread_ms is not None and before.spread_ms is not None:
        return now.spread_ms >= before.spread_ms + _SPREAD_STEP_MS
    return False


def _key(fault: Diagnosis, is_late: bool) -> str:
    # A breaker that moves only after the window has failed as far as protection is concerned.
    if fault.fault == NO_MOVEMENT or is_late:
        return NO_MOVEMENT
    return MARGINAL if is_marginal(fault) else FAULT


def _is_same_fault(one: Diagnosis, other: Diagnosis) -> bool:
    if one.fault or other.fault:
        return one.fault == other.fault
    if not (one.measures and one.measures.distance and other.measures and other.measures.distance):
        return False
    return all(
        abs((measure.of(one.measures) or 0) - (measure.of(other.measures) or 0)) <= within
        for measure, within in _SAME_CHANGE.items()
    )


def not_assessed(reason: str, outcome: Outcome = Outcome.UNKNOWN, **fields: Any) -> Assessment:
    """An `unassessed` assessment with this reason, and any other fields."""
    return Assessment(verdict=Verdict.UNASSESSED, reason=reason, outcome=outcome, **fields)


def learning(count: int) -> str:
    return f"learning {min(count, ADVISED_HEALTHY_RECORDS)} of {ADVISED_HEALTHY_RECORDS}"
