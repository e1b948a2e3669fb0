"""A notice: one alarm, recovery or change of condition that people must be told of."""

import hashlib
from enum import StrEnum

from pydantic import BaseModel, ConfigDict, Field

from daqmon.domain.alarm import Alarm

_FINGERPRINT_CHARACTERS = 16


class NoticeCategory(StrEnum):
    """What a notice is about, from the most pressing to the least."""

    NO_MOVEMENT = "no movement"
    FAULT = "fault"
    DEFECTIVE = "defective"
    MONITOR_FAILED = "monitor failed"
    WARNING = "warning"
    DEFECT_CLEARED = "defect cleared"
    MONITOR_RECOVERED = "monitor recovered"

    @property
    def shows_defect(self) -> bool:
        return self in (NoticeCategory.NO_MOVEMENT, NoticeCategory.FAULT, NoticeCategory.DEFECTIVE)


class Notice(BaseModel):
    """Everything that a message needs, copied since the archive may be gone by the time that it is sent."""

    model_config = ConfigDict(frozen=True, validate_by_name=True)

    category: NoticeCategory = Field(alias="matter")  # its name in an outbox file
    alarm: Alarm
    breaker: str
    simulated: bool
    replayed: bool = False
    operation: str | None = None  # the kind of the alarm's event
    advice: str | None = None  # the verdict's, besides the alarm's own

    @property
    def time_s(self) -> float:
        if self.category is NoticeCategory.MONITOR_RECOVERED and self.alarm.closed_s is not None:
            return self.alarm.closed_s
        return self.alarm.raised_s

    @property
    def is_end(self) -> bool:
        """Whether it says that a defect or a failure is over."""
        return self.category in (NoticeCategory.DEFECT_CLEARED, NoticeCategory.MONITOR_RECOVERED)

    @property
    def can_wait(self) -> bool:
        return self.is_end or (self.alarm.can_wait and not self.category.shows_defect)

    def contradicts(self, older: "Notice") -> bool:
        """Whether this notice begins again what an older one says is over."""
        if older.category is NoticeCategory.DEFECT_CLEARED:
            return self.category.shows_defect
        return older.is_end and self.category is NoticeCategory.MONITOR_FAILED and self.alarm.key == older.alarm.key

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.alarm, ended=self.category is NoticeCategory.MONITOR_RECOVERED)


def fingerprint(alarm: Alarm, ended: bool = False) -> str:
    """A key for an alarm that, unlike its id, is the same in the status file, the archive and its backups.

    One event may have a breaker alarm for each pole, and a monitor alarm's message may change while it lasts.
    """
    message = alarm.message if alarm.kind == "breaker" else ""
    facts = (alarm.kind, alarm.key, alarm.raised_s, message, ended)
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:_FINGERPRINT_CHARACTERS]
