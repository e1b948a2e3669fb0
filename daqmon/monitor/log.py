"""The log: one line per event, written on other threads so that it never blocks the daemon."""

import json
import logging
import os
import queue
import re
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partialmethod
from pathlib import Path
from typing import Any

from daqmon.base.text import printable, utc
from daqmon.config import LogSettings

_SYSLOG_PRIORITY = {logging.INFO: 6, logging.WARNING: 4, logging.ERROR: 3, logging.CRITICAL: 2}
_WAITING_LINES = 10_000
_DRAIN_WAIT_S = 3.0
_STDOUT = 1
_USUAL_KINDS = ("opening", "vibration")  # which the event's name says already
_BARE = re.compile(r"[\w.:+/-]+")
_FIELD_SIGNS = re.compile(r'[="|]')
_JSON_ONLY = ("measures", "resembles", "trigger_sample", "channels", "coil")


class _Outlet(threading.Thread):
    """Writes lines to a file or, with none, to standard output. If that stalls or fails, it counts and drops them.

    It uses neither `sys.stdout` nor a handler of `logging`, whose locks the exit would wait for in a blocked write.
    """

    def __init__(self, path: Path | None) -> None:
        super().__init__(name="log", daemon=True)
        self.overflowed = self.failed = 0
        self._path = path
        self._is_journal = path is None and _goes_to_journal()
        self._lines: queue.Queue[bytes] = queue.Queue(_WAITING_LINES)
        self.start()

    def put(self, level: int, line: str) -> None:
        priority = f"<{_SYSLOG_PRIORITY[level]}>" if self._is_journal else ""
        try:
            self._lines.put_nowait(f"{priority}{line}\n".encode())
        except queue.Full:
            self.overflowed += 1

    def close(self) -> None:
        """Write the remaining lines, but give up after a few seconds if the reader is blocked."""
        with suppress(queue.Full):
            self._lines.put_nowait(b"")
        self.join(_DRAIN_WAIT_S)

    def run(self) -> None:
        while data := self._lines.get():
            try:
                self._write(data)
            except OSError:
                self.failed += 1

    def _write(self, data: bytes) -> None:
        # Opened for each line, so that a rotated file is followed, and a missing folder costs only an alarm.
        with self._path.open("ab", 0) if self._path else open(_STDOUT, "wb", 0, closefd=False) as stream:
            while data:
                data = data[stream.write(data) :]


def _goes_to_journal() -> bool:
    """Whether standard output is the journal's stream, which systemd names, and not a redirected one."""
    with suppress(OSError):
        stream = os.fstat(_STDOUT)
        return os.environ.get("JOURNAL_STREAM") == f"{stream.st_dev}:{stream.st_ino}"
    return False


class Log:
    """One breaker's log, on standard output and in a file if one is configured."""

    def __init__(self, settings: LogSettings, breaker: str, source: str, simulated: bool) -> None:
        self.before_each_line: Callable[[], None] = lambda: None
        self._is_json = settings.format == "json"
        self._origin = {"breaker": breaker, "source": source, "simulated": simulated}
        self._outlets = [_Outlet(None)]
        if settings.file:
            self._outlets.append(_Outlet(settings.file))

    def log(self, level: int, event: str, /, **fields: object) -> None:
        """Write a line. A `time` among the fields replaces the present one."""
        self.before_each_line()
        stamp = {"time": utc(time.time()), "level": logging.getLevelName(level).lower()}
        entry = {**stamp, **self._origin, **fields, "event": event}
        line = json.dumps(entry, default=repr) if self._is_json else _as_text(entry)
        for outlet in self._outlets:
            outlet.put(level, line)

    info = partialmethod(log, logging.INFO)
    warning = partialmethod(log, logging.WARNING)
    error = partialmethod(log, logging.ERROR)

    @property
    def dropped(self) -> int:
        """The number of lines that an outlet has not taken."""
        return sum(outlet.overflowed + outlet.failed for outlet in self._outlets)

    def close(self) -> None:
        for outlet in self._outlets:
            outlet.close()


def _as_text(fields: dict[str, Any]) -> str:
    simulated, source = fields.pop("simulated"), fields.pop("source")
    mark = "[replay]" if source == "replay" else None
    if simulated:
        mark = "[simulated]"
    head = [
        fields.pop("time"),
        f"{fields.pop('level').upper():8}",
        _quoted(fields.pop("breaker")),
        mark,
        _leading_words(fields.pop("summary", None)),
        fields.pop("event"),
    ]
    fields |= fields.pop("conditions", {})
    if fields.get("kind") in _USUAL_KINDS:
        del fields["kind"]
    shown = {key: value for key, value in fields.items() if key not in _JSON_ONLY and value not in (None, [])}
    return " ".join([*filter(None, head), *(f"{key}={_quoted(value)}" for key, value in shown.items())])


def _leading_words(summary: str | None) -> str | None:
    """A line's summary, up to the bar before its event. A name in it cannot pass for that bar, or for a field."""
    return summary and f"{_FIELD_SIGNS.sub('?', printable(summary))} |"


def _quoted(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.4g}"
    if isinstance(value, list):
        text = "; ".join(map(str, value))
    else:
        text = str(value).lower() if isinstance(value, bool) else str(value)
    return text if _BARE.fullmatch(text) else printable(json.dumps(text, ensure_ascii=False))
