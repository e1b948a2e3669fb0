"""The log: one line per event, written on other threads so that it never blocks the daemon."""

import json
import logging
import logging.handlers
import os
import queue
import re
import threading
import time
from contextlib import suppress
from typing import Any

import structlog
from structlog.typing import EventDict, FilteringBoundLogger

from daqmon.base.text import printable, utc
from daqmon.config import LogSettings

Log = FilteringBoundLogger

_SYSLOG_PRIORITY = {logging.INFO: 6, logging.WARNING: 4, logging.ERROR: 3, logging.CRITICAL: 2}
_WAITING_LINES = 10_000
_DRAIN_WAIT_S = 3.0
_STDOUT = 1
_USUAL_KINDS = ("opening", "vibration")  # which the event's name says already
_BARE = re.compile(r"[\w.:+/-]+")
_FIELD_SIGNS = re.compile(r'[="|]')
_JSON_ONLY = ("measures", "resembles", "trigger_sample", "channels", "coil")


class _Queue(logging.handlers.QueueHandler):
    """Hands lines to one outlet on a thread of its own. If that stalls or fails, lines are counted and dropped."""

    def __init__(self, outlet: "_Outlet") -> None:
        super().__init__(queue.Queue(_WAITING_LINES))
        self._outlet, self._overflowed = outlet, 0
        self._listener = logging.handlers.QueueListener(self.queue, outlet)
        self._listener.start()

    @property
    def dropped(self) -> int:
        return self._overflowed + self._outlet.failed

    def handleError(self, record: logging.LogRecord) -> None:  # noqa: N802 (the standard library's name)
        self._overflowed += 1

    def drain(self) -> None:
        """Write the remaining lines, but give up after a few seconds if the reader is blocked."""

        def stop() -> None:
            with suppress(queue.Full, OSError):
                self._listener.stop()
                self._outlet.close()

        stopping = threading.Thread(target=stop, daemon=True)
        stopping.start()
        stopping.join(_DRAIN_WAIT_S)


class _Outlet(logging.Handler):
    failed = 0

    def handle(self, record: logging.LogRecord) -> bool:
        """Write a line with no lock, since at exit `logging` would wait for one that a blocked write holds."""
        try:
            self.emit(record)
        except OSError:
            self.failed += 1
        return True

    def handleError(self, record: logging.LogRecord) -> None:  # noqa: N802 (the standard library's name)
        self.failed += 1


class _RotatedFile(_Outlet, logging.handlers.WatchedFileHandler):
    pass


class _StandardOutput(_Outlet):
    def __init__(self) -> None:
        super().__init__()
        self._journal = _goes_to_journal()

    def emit(self, record: logging.LogRecord) -> None:
        priority = f"<{_SYSLOG_PRIORITY[record.levelno]}>" if self._journal else ""
        data = f"{priority}{record.getMessage()}\n".encode()
        # Unlike `os.write`, this knows a Windows console. Unlike `sys.stdout`, it has no lock for the exit to wait on.
        with open(_STDOUT, "wb", buffering=0, closefd=False) as stream:
            while data:
                data = data[stream.write(data) :]


def _goes_to_journal() -> bool:
    """Whether standard output is the journal's stream, which systemd names, and not a redirected one."""
    with suppress(OSError):
        stream = os.fstat(_STDOUT)
        return os.environ.get("JOURNAL_STREAM") == f"{stream.st_dev}:{stream.st_ino}"
    return False


class LogOutput:
    """Standard output, and a file if one is configured."""

    def __init__(self, settings: LogSettings) -> None:
        self._settings = settings
        self._queues = [_Queue(_StandardOutput())]
        if settings.file:
            # Opened at each first write, so a missing folder costs an alarm and not the monitor.
            self._queues.append(_Queue(_RotatedFile(settings.file, encoding="utf-8", delay=True)))
        self._logger = logging.Logger("daqmon")  # outside the library's tree, so that nothing else can log through it
        for handler in self._queues:
            self._logger.addHandler(handler)

    def bind(self, breaker: str, source: str, simulated: bool) -> Log:
        render = structlog.processors.JSONRenderer() if self._settings.format == "json" else _render_text
        bound = structlog.make_filtering_bound_logger(logging.INFO)
        log: Log = structlog.wrap_logger(self._logger, [_stamp, render], bound)
        return log.bind(breaker=breaker, source=source, simulated=simulated)

    @property
    def dropped(self) -> int:
        return sum(handler.dropped for handler in self._queues)

    def close(self) -> None:
        for handler in self._queues:
            handler.drain()


def _stamp(_: object, level: str, fields: EventDict) -> EventDict:
    return {"time": utc(time.time()), "level": level, **fields}


def _render_text(_: object, level: str, fields: EventDict) -> str:
    simulated, source = fields.pop("simulated"), fields.pop("source")
    mark = "[simulated]" if simulated else "[replay]" if source == "replay" else None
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
