"""The words of a message. The most important come first, for a pager that cuts the rest."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from daqmon.base.text import counted, duration, printable, utc
from daqmon.outputs.notify.notice import Matter, Notice

_HEADLINES = {
    Matter.NO_MOVEMENT: "FAILED TO OPERATE",
    Matter.FAULT: "breaker alarm",
    Matter.WARNING: "breaker warning",
    Matter.MONITOR_FAILED: "monitor failed",
    Matter.MONITOR_RECOVERED: "monitor recovered",
}
_NOUNS = _HEADLINES | {Matter.MONITOR_FAILED: "monitor failure", Matter.MONITOR_RECOVERED: "cleared failure"}
_MONITOR_ADVICE = {
    Matter.MONITOR_FAILED: "Operations may go unrecorded or unjudged. Run `daqmon status` on the station's host.",
    Matter.MONITOR_RECOVERED: "Check the station's own records for any operation while it lasted.",
}


@dataclass(frozen=True)
class Message:
    title: str
    body: str
    matter: Matter | None  # the most pressing that it tells of; None for a test


def single(notice: Notice) -> Message:
    alarm = notice.alarm
    lines = [f"Breaker: {notice.breaker}", f"Time: {utc(notice.time_s, 'seconds')}", f"What: {_what(notice)}"]
    if notice.matter is Matter.MONITOR_RECOVERED:
        lines.append(f"It was: {alarm.message}")
    else:
        lines.append(f"Evidence: {alarm.message}")
    lines.append(f"Advice: {_advice(notice)}")
    about = alarm.subject if alarm.event_id else alarm.key
    return _message([notice], f"{_HEADLINES[notice.matter]} ({about})", lines)


def digest(notices: Sequence[Notice], room: int) -> Message:
    """With a line for each notice if that fits in `room` characters, and else with only their events and the last."""
    counts = Counter(notice.matter for notice in notices)
    summary = ", ".join(counted(counts[matter], _NOUNS[matter]) for matter in Matter if counts[matter])
    title, heading = f"digest of {counted(len(notices), 'notice')}: {summary}", f"Breaker: {notices[-1].breaker}"
    advice = [f"Advice: {text}" for text in dict.fromkeys(map(_advice, notices))]
    full = _message(notices, title, [heading, *map(_line, notices), *advice])
    if len(full.title) + len(full.body) <= room:
        return full
    event_ids = dict.fromkeys(str(notice.alarm.event_id) for notice in notices if notice.alarm.event_id)
    lines = [heading, f"Since: {utc(notices[0].time_s, 'seconds')}"]
    if event_ids:
        lines.append(f"Events: {', '.join(event_ids)}")
    return _message(notices, title, [*lines, f"Last: {_line(notices[-1])}", f"Advice: {_advice(notices[-1])}"])


def trial(breaker: str, host: str, time_s: float) -> Message:
    lines = [
        "This is a test of notifications. Nothing has happened, and nothing needs doing.",
        f"Breaker: {breaker}",
        f"Time: {utc(time_s, 'seconds')}",
        f"Sent by `daqmon notify-test` on {host}",
    ]
    return Message(printable(f"{breaker}: test message from daqmon"), "\n".join(map(printable, lines)), None)


def _what(notice: Notice) -> str:
    alarm, headline = notice.alarm, _HEADLINES[notice.matter]
    if notice.matter is Matter.MONITOR_RECOVERED:
        return f"{headline} ({alarm.key}), after {duration(max(notice.time_s - alarm.raised_s, 0))}"
    if alarm.event_id:
        return f"{headline}, event {alarm.event_id}" + (f" ({notice.operation})" if notice.operation else "")
    return f"{headline} ({alarm.key})"


def _line(notice: Notice) -> str:
    line = f"{utc(notice.time_s, 'seconds')} {_what(notice)}"
    return line if notice.matter is Matter.MONITOR_RECOVERED else f"{line}: {notice.alarm.message}"


def _advice(notice: Notice) -> str:
    pieces = (notice.advice, notice.alarm.advice, _MONITOR_ADVICE.get(notice.matter))
    return " ".join(dict.fromkeys(filter(None, pieces)))


def _message(notices: Sequence[Notice], title: str, lines: list[str]) -> Message:
    title = f"{notices[-1].breaker}: {title}"
    if all(notice.simulated for notice in notices):
        title, lines = f"SIMULATED {title}", ["SIMULATED data, not from a real breaker.", *lines]
    elif all(notice.replayed for notice in notices):
        title, lines = f"REPLAY {title}", ["REPLAY of a recording, not a live breaker.", *lines]
    matter = min((notice.matter for notice in notices), key=list(Matter).index)
    return Message(printable(title), "\n".join(map(printable, lines)), matter)
