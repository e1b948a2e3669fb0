"""Events: the captures in the archive."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from daqmon.base.text import duration, utc
from daqmon.domain.assessment import Assessment, Outcome, Sequence, allowance_for
from daqmon.domain.capture import IMPORT_SOURCE, REPLAY_SOURCE, Context, Kind
from daqmon.domain.label import Label, label_for
from daqmon_models.diagnosis import Diagnosis


def is_operation(kind: Kind, assessment: Assessment) -> bool:
    """Whether a capture is an opening or a closing, commanded or not. A command that only came again is none."""
    if kind is Kind.VIBRATION:  # a whole stroke is one, even if it could not be judged as either
        return assessment.outcome in (Outcome.UNCOMMANDED, Outcome.MOVED)
    return assessment.outcome is not Outcome.REPEATED


@dataclass(frozen=True)
class Event:
    """An archived capture's id, context, assessment and labels, without its samples."""

    id: int
    kind: Kind
    context: Context
    baseline_id: int
    maintenance: bool
    assessment: Assessment
    model_version: int | None
    software: str | None  # None until it has its verdict
    labels: tuple[Label, ...] = ()  # those in force, oldest first
    sequence: Sequence | None = None
    recharge_s: float | None = None  # after a closing: 0 if none was detected, and None if that is not known

    @property
    def time_s(self) -> float:
        return self.context.time_s

    @property
    def direction(self) -> Kind:
        """An operation's kind, with the opening of a close-open counted as an opening."""
        return Kind.CLOSING if self.kind is Kind.CLOSING else Kind.OPENING

    @property
    def is_operation(self) -> bool:
        return is_operation(self.kind, self.assessment)

    @property
    def is_plain(self) -> bool:
        """Whether it is an operation that can show any fault: no close-open, with no recharge and no allowance."""
        expectation = self.assessment.expectation
        # Its kind does not show the reclosure of a single pole, since most poles are then quiet.
        is_covered = self.kind is Kind.OPENING and (expectation.earlier_lasts_ms or 0) > 0
        if self.kind is not self.direction or is_covered or self.context.recharge_g:
            return False
        return allowance_for(self.context, self.direction, expectation) is None

    @property
    def name(self) -> str:
        """Such as "opening 12"."""
        return f"event {self.id}" if self.kind is Kind.VIBRATION else f"{self.direction} {self.id}"

    @cached_property
    def poles(self) -> tuple[str, ...]:
        """Its sensors' names, or one empty name if its record is damaged."""
        return tuple(sensor.name for sensor in self.context.sensors) or ("",)

    def diagnosis_of(self, pole: str) -> Diagnosis:
        """A pole's own diagnosis, or the event's if its poles were not judged one by one."""
        return dict(zip(self.poles, self.assessment.channels.values(), strict=False)).get(pole, self.assessment)

    def leaves_idle(self, pole: str) -> bool:
        """Whether it is an operation of other poles alone."""
        return pole in self.poles and self.assessment.expectation.is_idle(self.poles.index(pole))

    def label_of(self, pole: str) -> str | None:
        """The label in force for a pole."""
        return label_for(self.labels, self.poles.index(pole)) if pole in self.poles else None

    @property
    def label(self) -> str | None:
        return self.labels[-1].label if self.labels else None

    @property
    def label_text(self) -> str | None:
        """All its labels in force, each with its poles."""
        return "; ".join(map(self.with_poles, self.labels)) or None

    def with_poles(self, label: Label) -> str:
        names = [sensor.name for index, sensor in enumerate(self.context.sensors) if index in (label.sensors or ())]
        return f"{label.label} on {', '.join(names)}" if names else label.label

    @property
    def idle_s(self) -> float | None:
        idle_h = self.context.conditions.idle_h
        return None if idle_h is None else idle_h * 3_600

    @property
    def marks(self) -> list[str]:
        """The tags that set it apart from a live operation in service, such as `simulated` or `maintenance`."""
        marks = []
        if self.context.simulated:
            marks.append("simulated")
        if self.context.source in (REPLAY_SOURCE, IMPORT_SOURCE):
            marks.append(self.context.source)
        if self.maintenance:
            marks.append("maintenance")
        return marks

    def facts(self) -> dict[str, object]:
        """The event's circumstances and figures, as `show` and the page list them."""
        temperature_c, supply_percent = self.context.conditions.temperature_c, self.assessment.supply_percent
        facts = {
            "kind": self.kind.replace("_", "-"),
            "sequence": self.sequence if self.sequence and self.sequence.step.continues else None,
            "source": self.context.source,
            "file": self.context.origin,
            **self.assessment.figures(self.context.sensors),
            "recharge": self.recharge_s and f"{self.recharge_s:.1f} s",
            "temperature": None if temperature_c is None else f"{temperature_c:.1f} °C",
            "supply": supply_percent and f"{supply_percent:.0f}% of the usual",
            "idle before": self.idle_s and duration(self.idle_s),
            "baseline": self.baseline_id,
            "model": self.model_version,
            "software": self.software and f"daqmon {self.software}",
        }
        return {name: value for name, value in facts.items() if value}

    def public(self) -> dict[str, Any]:
        """The event as `--json` gives it."""
        context, step = self.context, self.sequence.step if self.sequence else None
        assessment = self.assessment.public()
        if assessment["measures"]:
            assessment["measures"]["recharge_s"] = self.recharge_s or None
        return {
            "id": self.id,
            "time": utc(context.time_s),
            "trigger_sample": context.trigger_sample,
            "source": context.source,
            **assessment,
            "kind": self.kind.value,
            "commanded": context.commanded,
            "simulated": context.simulated,
            "maintenance": self.maintenance,
            "model": self.model_version,
            "label": self.label,
            "sequence": step and step.name,
            "sequence_events": self.sequence and list(self.sequence.event_ids),
            "dead_time_ms": step and step.dead_time_ms,
            "close_open_ms": step and step.close_open_ms,
        }
