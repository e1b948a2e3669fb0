"""Where each point is in the SCADA protocols, as docs/control-room.md lists them.

Masters are configured by hand, so nothing here ever moves: a new point goes at the end of its list.
"""

from enum import StrEnum

from daqmon.status.points import Reading

FLAGS = (
    "breaker_alarm",
    "monitor_failed",
    "simulated",
    "trend_warning",
    "monitor_warning",
    "maintenance",
    "breaker_warning",
    "no_movement",
)
NUMBERS = ("last_verdict", "last_fault", "last_delay_ms", "heartbeat", "breaker_alarms", "breaker_level", "condition")
COUNTS = ("operations", "last_operation_s")  # unsigned, in 32 bits


class PointKind(StrEnum):
    """The three kinds of SCADA point: binary, analog and counter."""

    FLAG = "flag"
    NUMBER = "number"
    COUNT = "count"


NAMES = {PointKind.FLAG: FLAGS, PointKind.NUMBER: NUMBERS, PointKind.COUNT: COUNTS}
KIND_OF = {name: kind for kind, names in NAMES.items() for name in names}

# A count takes two registers, high word first.
REGISTERS = (
    "breaker_alarm",
    "monitor_failed",
    "last_verdict",
    "last_fault",
    "last_delay_ms",
    "operations",
    "last_operation_s",
    "heartbeat",
    "simulated",
    "trend_warning",
    "monitor_warning",
    "maintenance",
    "breaker_warning",
    "no_movement",
    "breaker_alarms",
    "breaker_level",
    "condition",
)

WORD = 2**16
_TENTHS = 10


def as_integer(reading: Reading) -> int:
    """A reading's value for a protocol that has only integers. A point with no value reads 0."""
    value = reading.value or 0
    if reading.point == "last_delay_ms":
        return round(_TENTHS * value)
    if reading.point == "heartbeat":
        return int(value) % WORD
    return int(value) % WORD**2
