"""Operations that follow one another at once: O, C, CO, OC, OCO.

Their times run from the start of one movement to the start of the next. They are not contact times.
"""

from dataclasses import dataclass

from pydantic import BaseModel, ConfigDict

from daqmon.domain.capture import Kind

_LETTERS = {Kind.OPENING: "O", Kind.CLOSING: "C"}
# How soon each must follow the other: a high-speed reclosure, and protection that trips as the contacts make.
_FOLLOWS_WITHIN_MS = {Kind.CLOSING: 2_000.0, Kind.OPENING: 300.0}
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
