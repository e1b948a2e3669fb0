"""One thing that people must be told."""

from enum import StrEnum

from pydantic import BaseModel, ConfigDict

from daqmon.domain.alarm import Alarm


class Matter(StrEnum):
    """From the most pressing to the least."""

    NO_MOVEMENT = "no movement"
    FAULT = "fault"
    MONITOR_FAILED = "monitor failed"
    WARNING = "warning"
    MONITOR_RECOVERED = "monitor recovered"


class Notice(BaseModel):
    """It holds all that its message needs, since the archive may be gone by the time that it can be sent."""

    model_config = ConfigDict(frozen=True)

    matter: Matter
    alarm: Alarm
    breaker: str
    simulated: bool
    replayed: bool = False
    operation: str | None = None  # the kind of the alarm's event
    advice: str | None = None  # the verdict's, besides the alarm's own

    @property
    def time_s(self) -> float:
        if self.matter is Matter.MONITOR_RECOVERED and self.alarm.closed_s is not None:
            return self.alarm.closed_s
        return self.alarm.raised_s
