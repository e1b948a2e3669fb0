"""The state machine that decides what happened in each capture. `docs/methods.md` prints its table.

The believed position excuses only a command that is repeated at once. A closing can go unrecorded, so any later command
that moves nothing is a failure, wherever the breaker is thought to be.
"""

from dataclasses import dataclass
from enum import Enum

from daqmon.domain.alarm import HIDDEN_TRIP, NO_MOVEMENT, STALLED, UNCOMMANDED, UNCONFIRMED

REPEAT_S = 0.5
LATE_S = 2.0


class BreakerState(Enum):
    """The breaker's believed position."""

    UNKNOWN = "unknown"
    OPEN = "open"
    CLOSED = "closed"
    JUST_OPENED = "just opened"
    JUST_CLOSED = "just closed"
    FAILED_TO_OPEN = "failed to open"
    FAILED_TO_CLOSE = "failed to close"
    MOVED_ONCE = "moved once"  # in an unknown direction


class CommandInput(Enum):
    """The command that came with a capture, as an input of the state machine."""

    NONE = "none"
    OPEN = "open"
    CLOSE = "close"
    SHARED_CLOSE = "close, on a shared input"


class Vibration(Enum):
    """What the sensors recorded. `measurement.py` sorts each capture into one of these."""

    # As the answer to a command.
    ANSWERED = "a stroke on every pole"
    UNANSWERED = "no stroke on some pole"
    UNREADABLE = "unreadable"
    DOUBTFUL = "doubtful, and the command stays on"
    # With no command, or with one that only repeats the last.
    NOTHING = "nothing"
    KNOCK = "a knock"
    PARTIAL = "part of a stroke"
    OPENING = "an opening"
    CLOSING = "a closing"
    UNFAMILIAR = "an unfamiliar stroke"  # not clearly an opening or a closing
    NOT_AN_OPENING = "a stroke that is no opening"  # this and the next while no closing is known
    WEAK_STROKE = "a weak stroke"
    FIRST_STROKE = "a first stroke"  # while neither kind is known
    # A closing's window can hold the start of an opening.
    CLOSE_OPEN = "a closing and an opening"


class Conclusion(Enum):
    """What the state machine concludes that the breaker did."""

    OPERATED = "it operated"
    FAILED = "it failed to move"
    LATE = "it moved late"
    REPEATED = "a repeated command"
    CLOSED = "it closed"
    OPENED = "it opened"
    MOVED = "it closed or opened"
    STALLED = "it stalled"
    DISTURBANCE = "a disturbance"
    UNKNOWN = "not known"


@dataclass(frozen=True)
class Transition:
    """A row of the table. An empty tuple matches anything, and with no `next_state` the state stays as it is."""

    states: tuple[BreakerState, ...]
    commands: tuple[CommandInput, ...]
    vibrations: tuple[Vibration, ...]
    conclusion: Conclusion
    next_state: BreakerState | None
    alarm: str | None = None


S, V, C = BreakerState, Vibration, Conclusion
_ANY = ()
_OPEN, _CLOSE, _NO_COMMAND = (CommandInput.OPEN,), (CommandInput.CLOSE, CommandInput.SHARED_CLOSE), (CommandInput.NONE,)
_IS_OPEN, _IS_CLOSED = (S.OPEN, S.JUST_OPENED), (S.CLOSED, S.JUST_CLOSED)
_HAS_FAILED = (S.FAILED_TO_OPEN, S.FAILED_TO_CLOSE)
_UNSURE = (V.UNFAMILIAR, V.NOT_AN_OPENING, V.FIRST_STROKE)  # strokes whose direction their vibration does not tell
NO_STROKE = (V.NOTHING, V.KNOCK, V.PARTIAL)  # from the least to the most

# The first row that matches applies.
TRANSITIONS = (
    Transition(_ANY, _OPEN, (V.ANSWERED,), C.OPERATED, S.JUST_OPENED),
    Transition(_ANY, _OPEN, (V.DOUBTFUL,), C.OPERATED, S.JUST_OPENED, UNCONFIRMED),
    Transition(_ANY, _OPEN, (V.UNREADABLE,), C.UNKNOWN, S.UNKNOWN),
    Transition((S.JUST_OPENED,), _OPEN, (V.NOTHING,), C.REPEATED, None),
    Transition((S.JUST_OPENED,), _OPEN, (V.KNOCK, V.PARTIAL), C.REPEATED, S.OPEN),
    Transition((S.JUST_OPENED,), _OPEN, (V.CLOSING, V.WEAK_STROKE, *_UNSURE), C.REPEATED, S.JUST_CLOSED),
    Transition(_ANY, _OPEN, _ANY, C.FAILED, S.FAILED_TO_OPEN, NO_MOVEMENT),
    Transition(_ANY, _CLOSE, (V.ANSWERED,), C.OPERATED, S.JUST_CLOSED),
    Transition(_ANY, _CLOSE, (V.DOUBTFUL,), C.OPERATED, S.JUST_CLOSED, UNCONFIRMED),
    Transition(_ANY, _CLOSE, (V.UNREADABLE,), C.UNKNOWN, S.UNKNOWN),
    Transition(_ANY, _CLOSE, (V.CLOSE_OPEN,), C.OPERATED, S.JUST_OPENED, UNCOMMANDED),
    Transition((S.JUST_CLOSED,), (CommandInput.SHARED_CLOSE,), NO_STROKE, C.REPEATED, S.CLOSED, HIDDEN_TRIP),
    Transition((S.JUST_CLOSED,), _CLOSE, (V.NOTHING,), C.REPEATED, None),
    Transition((S.JUST_CLOSED,), _CLOSE, (V.KNOCK, V.PARTIAL), C.REPEATED, S.CLOSED),
    Transition((S.JUST_CLOSED,), _CLOSE, (V.OPENING, *_UNSURE), C.REPEATED, S.JUST_OPENED, UNCOMMANDED),
    Transition(_ANY, _CLOSE, _ANY, C.FAILED, S.FAILED_TO_CLOSE, NO_MOVEMENT),
    Transition((S.FAILED_TO_OPEN,), _NO_COMMAND, (V.OPENING, V.UNFAMILIAR, V.FIRST_STROKE), C.LATE, S.OPEN),
    Transition((S.FAILED_TO_CLOSE,), _NO_COMMAND, (V.CLOSING, *_UNSURE), C.LATE, S.CLOSED),
    Transition(_HAS_FAILED, _NO_COMMAND, NO_STROKE, C.DISTURBANCE, None),
    Transition(_ANY, _NO_COMMAND, (V.OPENING,), C.OPENED, S.JUST_OPENED, UNCOMMANDED),
    Transition(_ANY, _NO_COMMAND, (V.CLOSING,), C.CLOSED, S.JUST_CLOSED),
    Transition(_ANY, _NO_COMMAND, (V.CLOSE_OPEN,), C.CLOSED, S.JUST_OPENED, UNCOMMANDED),
    Transition(_ANY, _NO_COMMAND, (V.PARTIAL,), C.STALLED, S.UNKNOWN, STALLED),
    Transition(_IS_OPEN, _NO_COMMAND, (V.WEAK_STROKE, *_UNSURE), C.CLOSED, S.JUST_CLOSED),
    Transition(_IS_CLOSED, _NO_COMMAND, _UNSURE, C.OPENED, S.JUST_OPENED, UNCOMMANDED),
    Transition(_ANY, _NO_COMMAND, (V.UNFAMILIAR,), C.OPENED, S.JUST_OPENED, UNCOMMANDED),
    Transition(_ANY, _NO_COMMAND, (V.NOT_AN_OPENING,), C.CLOSED, S.JUST_CLOSED),
    Transition((S.MOVED_ONCE,), _NO_COMMAND, (V.FIRST_STROKE,), C.MOVED, S.UNKNOWN, UNCOMMANDED),
    Transition(_ANY, _NO_COMMAND, (V.FIRST_STROKE,), C.MOVED, S.MOVED_ONCE),
    Transition((S.JUST_OPENED,), _NO_COMMAND, (V.KNOCK,), C.DISTURBANCE, S.OPEN),
    Transition((S.JUST_CLOSED,), _NO_COMMAND, (V.KNOCK,), C.DISTURBANCE, S.CLOSED),
    Transition(_ANY, _NO_COMMAND, _ANY, C.DISTURBANCE, None),
)

# The message of each of the table's alarms. A failure to move has none, since it is in the verdict.
ALARM_MESSAGES = {
    UNCOMMANDED: "the breaker opened with no command: a manual trip, a trip coil that is not wired, or a broken wire",
    STALLED: "the mechanism began to move with no command, and no whole stroke followed",
    UNCONFIRMED: "the command stayed on, as when a breaker does not move, and the vibration proves no movement",
    HIDDEN_TRIP: "the closing command came back at once, as when a trip that fails cancels it on their shared input",
}

# How long each passing state lasts, and what it then becomes.
TIMEOUTS = {
    S.JUST_OPENED: (REPEAT_S, S.OPEN),
    S.JUST_CLOSED: (REPEAT_S, S.CLOSED),
    S.FAILED_TO_OPEN: (LATE_S, S.UNKNOWN),
    S.FAILED_TO_CLOSE: (LATE_S, S.UNKNOWN),
}


def transition(state: BreakerState, command: CommandInput, vibration: Vibration) -> Transition:
    """The row of the table that applies."""
    return next(
        row
        for row in TRANSITIONS
        if state in (row.states or BreakerState)
        and command in row.commands
        and vibration in (row.vibrations or Vibration)
    )


def after(state: BreakerState, seconds: float) -> BreakerState:
    """The state that follows from this one once so much time has passed with no capture."""
    lasts_s, then = TIMEOUTS.get(state, (seconds, state))
    return then if round(seconds, 6) >= lasts_s else state
