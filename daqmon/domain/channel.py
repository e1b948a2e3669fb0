"""A capture's channels: what each one carries, and how it was set up."""

from enum import StrEnum

from pydantic import BaseModel, ConfigDict

from daqmon_models.arrays import RATE_HZ

_RATE_SLACK = 0.1  # of two slow recordings, whose bands are then much the same


class Role(StrEnum):
    """What a channel carries."""

    VIBRATION = "vibration"
    COMMAND = "command"
    COIL = "coil"


_UNITS = {Role.VIBRATION: "g", Role.COMMAND: "V", Role.COIL: "A"}


class Channel(BaseModel):
    """The name, role and set-up of one row of a capture."""

    model_config = ConfigDict(frozen=True)

    name: str
    role: Role = Role.VIBRATION
    identity: str | None = None  # all that would change its readings; unknown for a file
    range_g: float | None = None
    low_rate_hz: float | None = None  # for a file recorded too slowly to hold the whole band
    position: str | None = None  # this and the mounting are for people, and no model checks them
    mounting: str | None = None

    @property
    def unit(self) -> str:
        return _UNITS[self.role]


COMMAND_CHANNEL = Channel(name="command", role=Role.COMMAND)
COIL_CHANNEL = Channel(name="coil", role=Role.COIL)


def setup_difference(expected: tuple[Channel, ...], found: tuple[Channel, ...]) -> str | None:
    """In words, how two sets of sensors differ, or None. They are matched by position, not by name."""
    if len(expected) != len(found):
        return f"{len(found)} sensor(s) instead of {len(expected)}"
    for was, now in zip(expected, found, strict=True):
        if was.identity and now.identity and was.identity != now.identity:
            return f"sensor {now.name} is ({now.identity}) instead of ({was.identity})"
        was_hz, now_hz = was.low_rate_hz or RATE_HZ, now.low_rate_hz or RATE_HZ
        if abs(now_hz / was_hz - 1) > _RATE_SLACK:
            return f"recorded at {now_hz:g} S/s instead of {was_hz:g}"
    return None
