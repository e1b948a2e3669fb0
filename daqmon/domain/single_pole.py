"""Follow a breaker whose poles may be tripped and reclosed one at a time.

All poles' commands share one input, so a command does not say which poles it is for. Each pole's auxiliary contact ends
its own part of it, so a command that ends has moved every pole that it reached.
"""

from collections.abc import Sequence

from daqmon.domain.assessment import Response
from daqmon.domain.capture import Kind


class OpenPoles:
    """The poles that are open while another is closed, by position. There are none while all poles agree."""

    def __init__(self) -> None:
        self.sensors: frozenset[int] = frozenset()
        self.since_s: float | None = None  # None once `overdue` has given them

    def excused(self, kind: Kind, responses: Sequence[Response], command_is_held: bool) -> tuple[Response, ...]:
        """The responses, with `NOT_COMMANDED` for each pole that had no cause to move."""
        if kind is Kind.OPENING:
            idle = self._not_tripped(responses, command_is_held)
        else:
            idle = set(range(len(responses))) - self.sensors if self.sensors else set()
        return tuple(Response.NOT_COMMANDED if sensor in idle else found for sensor, found in enumerate(responses))

    def follow(self, kind: Kind, responses: Sequence[Response], at_s: float) -> None:
        """Take note of an operation. With no responses, it is taken to have moved every pole."""
        moved = _with_stroke(responses)
        idle = {sensor for sensor, response in enumerate(responses) if response is Response.NOT_COMMANDED}
        if kind is Kind.CLOSING:
            self.sensors = frozenset(sensor for sensor in self.sensors if responses and responses[sensor].is_failure)
            return
        if moved & self.sensors:  # so it had closed unnoticed
            self.sensors = frozenset()
        if not self.sensors:
            self.since_s = at_s
        is_any_closed = bool(idle - self.sensors)
        self.sensors = self.sensors | moved if is_any_closed else frozenset()

    def overdue(self, now_s: float, most_s: float) -> frozenset[int]:
        """The poles that have been open alone for longer than `most_s`. It gives them only once."""
        if self.since_s is None or now_s - self.since_s <= most_s:
            return frozenset()
        self.since_s = None
        return self.sensors

    def _not_tripped(self, responses: Sequence[Response], command_is_held: bool) -> set[int]:
        """The poles that stayed still in an opening, because the trip was for another or they were open already."""
        still = {sensor for sensor, response in enumerate(responses) if response.is_failure}
        if len(_with_stroke(responses)) == 1 and not command_is_held:  # protection trips one pole or all, never two
            return still
        if command_is_held and still <= self.sensors:  # some pole has failed, so one of these had closed unnoticed
            return set()
        return still & self.sensors


def _with_stroke(responses: Sequence[Response]) -> set[int]:
    return {sensor for sensor, response in enumerate(responses) if response is Response.STROKE}
