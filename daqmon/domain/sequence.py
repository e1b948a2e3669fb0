"""Operations that follow one another at once: O, C, CO, OC, OCO.

Their times run from the start of one movement to the start of the next. They are not contact times.
"""

from dataclasses import dataclass

from pydantic import BaseModel, ConfigDict

from daqmon.domain.capture import Kind

_LETTERS = {Kind.OPENING: "O", Kind.CLOSING: "C"}
# How soon each must follow the other: a high-speed reclosure, and protection that trips as the contacts make.
_FOLLOWS_WITHIN_S = {Kind.CLOSING: 2.0, Kind.OPENING: 0.3}
_MOST_OPERATIONS = 9  # a breaker that pumps starts another sequence


class SequenceStep(BaseModel):
    """A sequence as far as one of its operations."""

    model_config = ConfigDict(frozen=True)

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
    trigger_s: float
    start_s: float | None  # None if it did not move


def next_step(before: Stage | None, kind: Kind, trigger_s: float, start_s: float | None) -> Stage:
    """The stage after an operation, which continues the sequence `before` if it follows soon enough."""
    step = SequenceStep(name=_LETTERS[kind])
    if (
        before is not None
        and before.kind is not kind
        and trigger_s - before.trigger_s <= _FOLLOWS_WITHIN_S[kind]
        and len(before.step.name) < _MOST_OPERATIONS
    ):
        between_ms = None
        if start_s is not None and before.start_s is not None:
            between_ms = round(1e3 * (start_s - before.start_s), 1)
        timed = "dead_time_ms" if kind is Kind.CLOSING else "close_open_ms"
        step = before.step.model_copy(update={"name": before.step.name + step.name, timed: between_ms})
    return Stage(step, kind, trigger_s, start_s)
