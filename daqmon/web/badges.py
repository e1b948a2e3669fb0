"""An event's verdicts, evidence and measures as the page shows them: badges, lines and figures."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from daqmon.domain.alarm import BREAKER_CAUSES
from daqmon.domain.assessment import is_marginal, learning
from daqmon.domain.capture import Kind
from daqmon.domain.event import Event
from daqmon.status.concerns import Level
from daqmon_models.diagnosis import Diagnosis, Verdict
from daqmon_models.measures import MAIN_MEASURES, Measure, Measures
from daqmon_models.settings import ADVISED_HEALTHY_RECORDS

_KIND_WORDS = {
    Kind.OPENING: "opening",
    Kind.CLOSE_OPEN: "opening of a close-open",
    Kind.CLOSING: "closing",
    Kind.VIBRATION: "vibration",
}


@dataclass(frozen=True)
class Answer:
    """One badge, with the fault's name and the poles that it is about."""

    word: str
    level: Level
    fault: str | None = None
    poles: tuple[str, ...] = ()


@dataclass(frozen=True)
class Figure:
    """One row of a pole's figures, in words."""

    name: str
    measured: str
    compensated: str = ""  # with the conditions allowed for
    allowed: str = ""


def kind_words(event: Event) -> str:
    return _KIND_WORDS[event.kind] if event.context.commanded else f"{_KIND_WORDS[event.kind]} with no command"


def awaits_verdict(event: Event) -> bool:
    return event.software is None and event.kind is not Kind.VIBRATION


def answers(event: Event, daemon_alive: bool = False) -> list[Answer]:
    """An event's badges, the worst first: its verdicts, and the alarms that it raised for any other cause."""
    found = _verdicts(event, daemon_alive)
    for finding in event.assessment.findings:
        cause = BREAKER_CAUSES.get(finding.key)
        found.append(Answer(finding.key, Level.CRITICAL if cause and cause.critical else Level.WARNING))
    return sorted(found, key=_urgency, reverse=True)


def _urgency(answer: Answer) -> tuple[bool, bool]:
    return answer.level is Level.CRITICAL, answer.level is Level.WARNING


def _verdicts(event: Event, daemon_alive: bool) -> list[Answer]:
    """The badges of an event's verdicts, the worst first. Every faulty pole is named."""
    found = event.assessment
    if awaits_verdict(event):
        return [Answer("Being judged" if daemon_alive else "Not judged yet", Level.UNKNOWN)]
    if event.kind is Kind.VIBRATION:
        return [Answer("not an operation", Level.UNKNOWN)]
    if not found.verdict.is_fault or len(found.channels) <= 1:
        alike = tuple(name for name, pole in found.channels.items() if pole.verdict is found.verdict)
        poles = alike if len(alike) < len(found.channels) else ()
        return [Answer(found.verdict, level_of(event, found), found.fault, poles)]
    poles_by_fault = defaultdict(list)
    for name, pole in sorted(found.channels.items(), key=lambda item: -item[1].severity):
        if pole.verdict.is_fault:
            poles_by_fault[pole_answer(event, pole)].append(name)
    return [replace(answer, poles=tuple(names)) for answer, names in poles_by_fault.items()]


def most_pressing(members: Sequence[Event]) -> Event | None:
    """The worst event of a sequence, so that a healthy last stroke hides nothing. Of equals, the latest."""
    return max(reversed(members), key=lambda event: _urgency(answers(event)[0]), default=None)


def pole_answer(event: Event, pole: Diagnosis) -> Answer:
    return Answer(pole.verdict, level_of(event, pole), pole.fault)


def level_of(event: Event, found: Diagnosis) -> Level:
    if found.verdict.is_fault:
        return Level.WARNING if is_marginal(found) else Level.CRITICAL
    if found.verdict is Verdict.NORMAL:
        return Level.OK
    kept_for_learning = event.assessment.usable and event.model_version is None
    return Level.UNKNOWN if event.assessment.routine or kept_for_learning else Level.WARNING


def evidence(event: Event, brief: bool = False) -> list[str]:
    """The lines of an event's evidence. In brief, it leaves out the poles that did not decide."""
    if awaits_verdict(event):
        return []
    found = event.assessment
    reason, lines = found.reason, found.evidence
    if brief and found.channel in found.channels:
        lines = (*found.channels[found.channel].evidence, *(finding.message for finding in found.findings))
    if pole := found.deciding_pole:
        own = [line for line in lines if line in found.channels[pole].evidence]
        others = [line for line in lines if line not in own]
        lines = (f"pole {pole}: {'; '.join(own)}", *others) if own else lines
    if reason == learning(ADVISED_HEALTHY_RECORDS):
        reason = "learning"  # its call to build the model may have been answered since
    return [line for line in (reason, *lines) if line]


def advice(event: Event) -> list[str]:
    """The advice for every faulty pole, each text once."""
    diagnoses = (event.assessment, *event.assessment.channels.values())
    return list(dict.fromkeys(found.advice for found in diagnoses if found.advice))


def in_sequences(events: Iterable[Event]) -> list[list[Event]]:
    """The events in groups: neighbours that belong to one sequence together, and any other alone."""

    def first_id(event: Event) -> int:
        return event.sequence.event_ids[0] if event.sequence else event.id

    return [list(members) for _, members in groupby(events, first_id)]


def figures(pole: Diagnosis, limits: Measures | None = None) -> list[Figure]:
    """A pole's figures, with the limit of each compensated one if `limits` are given."""
    rows, measures = [], pole.measures or Measures()
    for measure in MAIN_MEASURES:
        if measure.of(measures) is None:
            continue
        measured = "" if measure.is_compensated else _in_words(measure, measure.of(measures))
        compensated = _in_words(measure, measure.compensated(measures))
        limit = measure.of(limits) if limits and compensated else None
        rows.append(Figure(measure.name, measured, compensated, f"±{limit:.1f} {measure.unit}" if limit else ""))
    if coil := pole.coil:
        rows += [
            Figure("armature stops at", "no dip" if coil.armature_ms is None else f"{coil.armature_ms:.1f} ms"),
            Figure("steady coil current", f"{coil.steady_a:.2f} A"),
            Figure("current is cut at", "not cut" if coil.cutoff_ms is None else f"{coil.cutoff_ms:.1f} ms"),
        ]
    return rows


def _in_words(measure: Measure, value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:+z.1f} {measure.unit}" if measure.signed else f"{value:.2f} {measure.unit}".strip()
