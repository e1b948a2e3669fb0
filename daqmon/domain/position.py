"""Where the breaker's contacts are believed to be, and what follows from that.

The belief excuses only a command that is repeated at once. A closing can go unheard, so any later command that
moves nothing is a failure, wherever the breaker is thought to be.
"""

from dataclasses import dataclass
from enum import Enum, auto

from daqmon.domain.capture import Kind
from daqmon.domain.sequence import SequenceStep, Stage, next_step

REPEAT_S = 0.5


class Position(Enum):
    UNKNOWN = auto()
    OPEN = auto()
    CLOSED = auto()

    @staticmethod
    def after(kind: Kind | None) -> "Position":
        return {Kind.OPENING: Position.OPEN, Kind.CLOSING: Position.CLOSED, None: Position.UNKNOWN}[kind]


def opposite(kind: Kind) -> Kind:
    return Kind.CLOSING if kind is Kind.OPENING else Kind.OPENING


@dataclass(frozen=True)
class Movement:
    """Times are seconds on the stream's own clock, which neither a clock step nor a fast replay disturbs."""

    kind: Kind | None  # an opening or a closing; None for a stroke that could have been either
    trigger_s: float
    start_s: float
    end_s: float  # when it has stopped ringing


class Breaker:
    def __init__(self) -> None:
        self.last: Movement | None = None
        self.has_an_unknown_stroke = False  # that no other has yet paired with
        self._is_in_doubt = False
        self._stage: Stage | None = None

    @property
    def position(self) -> Position:
        return Position.after(self.last.kind if self.last else None)

    def has_just(self, kind: Kind, now_s: float) -> bool:
        """Whether a command of this kind would only repeat what the breaker has done."""
        if self.last is None or self.last.kind is not kind or self._is_in_doubt:
            return False
        return round(now_s - self.last.trigger_s, 6) < REPEAT_S

    def direction(self, like_opening: bool | None, like_closing: bool | None) -> Kind | None:
        """Of a stroke with no command. Each likeness is None where no such stroke is known.

        The sound goes before the position, which is wrong after any movement that went unheard.
        """
        if like_opening and not like_closing:
            return Kind.OPENING
        if like_closing and not like_opening:
            return Kind.CLOSING
        if self.last is not None and self.last.kind is not None:
            return opposite(self.last.kind)
        if like_closing is False:
            return Kind.OPENING
        return Kind.CLOSING if like_opening is False else None

    def moved(self, movement: Movement) -> SequenceStep | None:
        self.last, self._is_in_doubt = movement, False
        self.has_an_unknown_stroke = movement.kind is None and not self.has_an_unknown_stroke
        return self._join(movement.kind, movement.trigger_s, movement.start_s)

    def doubt(self) -> None:
        """Something loud was heard that may have been a stroke, so no command is excused on the last one's account."""
        self._is_in_doubt = True

    def forget(self) -> None:
        """It may or may not have moved."""
        self.last = None

    def failed(self, kind: Kind, trigger_s: float) -> SequenceStep | None:
        """The command still belongs to its sequence."""
        return self._join(kind, trigger_s, None)

    def _join(self, kind: Kind | None, trigger_s: float, start_s: float | None) -> SequenceStep | None:
        self._stage = next_step(self._stage, kind, trigger_s, start_s) if kind else None
        return self._stage.step if self._stage else None
