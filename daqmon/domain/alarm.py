"""Breaker alarms stay until a person acknowledges them. Monitor alarms end with their cause."""

from typing import Literal

from pydantic import BaseModel

AlarmKind = Literal["breaker", "monitor"]

# The keys of breaker alarms.
FAULT = "fault"
TREND = "trend"
HISTORY = "history"


class Alarm(BaseModel):
    id: int | None = None  # None until it is archived
    kind: AlarmKind
    key: str
    critical: bool
    message: str
    raised_s: float
    event_id: int | None = None
    closed_s: float | None = None
    closed_by: str | None = None

    @property
    def subject(self) -> str:
        return f"event {self.event_id}" if self.event_id else self.kind
