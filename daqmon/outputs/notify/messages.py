"""Notices, and the text of their messages. The most important words come first, for a pager that cuts them."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from pydantic import BaseModel, ConfigDict, Field

from daqmon.base.text import counted, duration, printable, utc
from daqmon.domain.alarm import Alarm, on_poles, urgency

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
    def headline(self) -> str:
        return _HEADLINES.get(self.category, self.alarm.headline)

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


# The other categories take the headline of their alarm, and a digest counts them by it.
_HEADLINES = {
    NoticeCategory.DEFECTIVE: "breaker defective",
    NoticeCategory.DEFECT_CLEARED: "breaker no longer defective",
    NoticeCategory.MONITOR_RECOVERED: "monitor recovered",
}
_NOUNS = {
    NoticeCategory.DEFECTIVE: "defect",
    NoticeCategory.DEFECT_CLEARED: "cleared defect",
    NoticeCategory.MONITOR_FAILED: "monitor failure",
    NoticeCategory.MONITOR_RECOVERED: "cleared failure",
}
_DEFECT = "Condition: defective from then until `daqmon repair`, or until the event is labelled as no fault."
_GENERAL_ADVICE = {
    NoticeCategory.DEFECTIVE: "Inspect the breaker.",
    NoticeCategory.DEFECT_CLEARED: "Run `daqmon status` to see what is still to be checked.",
    NoticeCategory.MONITOR_FAILED: (
        "Operations may go unrecorded or unjudged. Run `daqmon status` on the station's host."
    ),
    NoticeCategory.MONITOR_RECOVERED: "Check the station's own records for any operation while it lasted.",
}


@dataclass(frozen=True)
class Message:
    """The title and body of one notification."""

    title: str
    body: str
    type: str  # one of Apprise's: failure, warning, success or info


def single(notice: Notice) -> Message:
    """The message for one notice."""
    alarm = notice.alarm
    lines = [f"Breaker: {notice.breaker}", f"Time: {utc(notice.time_s, 'seconds')}", f"What: {_what(notice)}"]
    if notice.category is NoticeCategory.MONITOR_RECOVERED:
        lines.append(f"It was: {alarm.message}")
    else:
        lines.append(f"Evidence: {alarm.message}")
    if notice.category in (NoticeCategory.NO_MOVEMENT, NoticeCategory.FAULT):
        lines.append(_DEFECT)
    lines.append(f"Advice: {_advice(notice)}")
    about = alarm.subject if alarm.event_id else alarm.key
    return _message([notice], f"{notice.headline} ({about})", lines)


def digest(notices: Sequence[Notice], most_characters: int) -> Message:
    """One message for many notices: a line for each if that fits, and else only their events and the last."""
    pressing_first = sorted(notices, key=lambda notice: list(NoticeCategory).index(notice.category))
    counts = Counter(_NOUNS.get(notice.category, notice.headline) for notice in pressing_first)
    summary = ", ".join(counted(count, noun) for noun, count in counts.items())
    title, heading = f"digest of {counted(len(notices), 'notice')}: {summary}", f"Breaker: {notices[-1].breaker}"
    advice = [f"Advice: {text}" for text in dict.fromkeys(map(_advice, notices))]
    full = _message(notices, title, [heading, *map(_line, notices), *advice])
    if len(full.title) + len(full.body) <= most_characters:
        return full
    event_ids = dict.fromkeys(str(notice.alarm.event_id) for notice in notices if notice.alarm.event_id)
    lines = [heading, f"Since: {utc(notices[0].time_s, 'seconds')}"]
    if event_ids:
        lines.append(f"Events: {', '.join(event_ids)}")
    return _message(notices, title, [*lines, f"Last: {_line(notices[-1])}", f"Advice: {_advice(notices[-1])}"])


def with_loss(message: Message, dropped: int) -> Message:
    """The message, with a last line that counts the notices dropped from a full outbox, if any were."""
    if not dropped:
        return message
    loss = f"Not sent: {counted(dropped, 'older notice')}, since too many were waiting. The Alarms page lists them."
    return replace(message, body=f"{message.body}\n{loss}")


def test_message(breaker: str, host: str, time_s: float) -> Message:
    """The message of `daqmon notify-test`."""
    lines = [
        "This is a test of notifications. Nothing has happened, and nothing needs doing.",
        f"Breaker: {breaker}",
        f"Time: {utc(time_s, 'seconds')}",
        f"Sent by `daqmon notify-test` on {host}",
    ]
    return Message(printable(f"{breaker}: test message from daqmon"), "\n".join(map(printable, lines)), "info")


def _what(notice: Notice) -> str:
    alarm, headline = notice.alarm, on_poles(notice.headline, notice.alarm.poles)
    if notice.category is NoticeCategory.MONITOR_RECOVERED:
        return f"{headline} ({alarm.key}), after {duration(max(notice.time_s - alarm.raised_s, 0))}"
    if alarm.event_id:
        return f"{headline}, event {alarm.event_id}" + (f" ({notice.operation})" if notice.operation else "")
    return f"{headline} ({alarm.key})"


def _line(notice: Notice) -> str:
    line = f"{utc(notice.time_s, 'seconds')} {_what(notice)}"
    return line if notice.category is NoticeCategory.MONITOR_RECOVERED else f"{line}: {notice.alarm.message}"


def _advice(notice: Notice) -> str:
    pieces = (_GENERAL_ADVICE.get(notice.category), notice.advice, notice.alarm.advice)
    return " ".join(dict.fromkeys(filter(None, pieces))) or "Run `daqmon status` on the station's host."


def _message(notices: Sequence[Notice], title: str, lines: list[str]) -> Message:
    begun = [notice for notice in notices if not notice.is_end]
    if begun:
        pressure = urgency(any(notice.alarm.critical for notice in begun), all(notice.can_wait for notice in begun))
        is_warning = all(notice.category is NoticeCategory.WARNING for notice in begun)
        message_type = "warning" if is_warning else "failure"
    else:
        pressure, message_type = "no warning, can wait until morning", "success"
    title, lines = f"{notices[-1].breaker}: {title}", [f"Urgency: {pressure}", *lines]
    if all(notice.simulated for notice in notices):
        title, lines = f"SIMULATED {title}", ["SIMULATED data, not from a real breaker.", *lines]
    elif all(notice.replayed for notice in notices):
        title, lines = f"REPLAY {title}", ["REPLAY of a recording, not a live breaker.", *lines]
    return Message(printable(title), "\n".join(map(printable, lines)), message_type)
