"""What one destination has been told, and has yet to be.

It works from memory and keeps a copy on disk, so that a full disk, which it must tell of, stops nothing.
"""

import fcntl
import hashlib
import logging
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field, ValidationError

from daqmon.archive.journal import Entry
from daqmon.base.durable import write_text
from daqmon.base.errors import DaqmonError
from daqmon.domain.alarm import Alarm
from daqmon.outputs.notify.notice import Matter, Notice

_log = logging.getLogger(__name__)

_NAME = "outbox-{}.json"
_MARK_CHARACTERS = 16


class _Kept(BaseModel):
    format: Literal[1] = 1
    began_s: float = Field(default_factory=time.time)
    place: Entry | None = None  # the last of the journal's entries that has been taken in
    marks: set[str] = set()  # of every notice that has been sent or is waiting
    failures: dict[str, Alarm] = {}  # the monitor's, whose ends are still to be told, by mark
    waiting: list[Notice] = []


def mark(alarm: Alarm, ended: bool = False) -> str:
    """The same in the pulse, the archive and its backups, which ids are not.

    One event may have a breaker alarm for each pole, and a monitor alarm's words may change while it lasts.
    """
    words = alarm.message if alarm.kind == "breaker" else ""
    facts = (alarm.kind, alarm.key, alarm.raised_s, words, ended)
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:_MARK_CHARACTERS]


class Outbox:
    """Its watch and its courier may use it at once."""

    def __init__(self, path: Path) -> None:
        self.trouble: str | None = None  # why the copy on disk is out of date
        self._path, self._turn = path, threading.Lock()
        self._kept = _read(path) or _Kept()

    @property
    def began_s(self) -> float:
        return self._kept.began_s

    @property
    def place(self) -> Entry | None:
        return self._kept.place

    @property
    def failures(self) -> list[Alarm]:
        return list(self._kept.failures.values())

    @property
    def waiting(self) -> list[Notice]:
        return list(self._kept.waiting)

    def knows(self, alarm: Alarm) -> bool:
        return mark(alarm) in self._kept.marks

    def add(self, notices: Iterable[Notice], place: Entry | None) -> None:
        """Those that it already has are passed over. The place is saved with them, so that a crash loses neither."""
        with self._turn:
            added = [notice for notice in notices if self._add(notice)]
            if added or place != self._kept.place or self.trouble or not self._path.exists():
                self._kept.place = place
                self._save()

    def _add(self, notice: Notice) -> bool:
        kept, ended = self._kept, notice.matter is Matter.MONITOR_RECOVERED
        if mark(notice.alarm, ended) in kept.marks:
            return False
        kept.marks.add(mark(notice.alarm, ended))
        kept.waiting.append(notice)
        if ended:
            kept.failures.pop(mark(notice.alarm), None)
        elif notice.matter is Matter.MONITOR_FAILED:
            kept.failures[mark(notice.alarm)] = notice.alarm
        return True

    def delivered(self, notices: Sequence[Notice]) -> None:
        with self._turn:
            for notice in notices:
                self._kept.waiting.remove(notice)
            self._save()

    def _save(self) -> None:
        try:
            write_text(self._path, self._kept.model_dump_json())
            self.trouble = None
        except (OSError, DaqmonError) as error:
            self.trouble = f"what was sent cannot be recorded, so a restart may repeat it: {error}"


def _read(path: Path) -> _Kept | None:
    try:
        return _Kept.model_validate_json(path.read_bytes())
    except FileNotFoundError:
        return None
    except ValidationError:
        _log.error("%s is damaged, so every open alarm is sent again", path)
        return None


@contextmanager
def outboxes(folder: Path, destination_ids: Sequence[str]) -> Iterator[list[Outbox]]:
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = (folder / "lock").open("w")
    except OSError as error:
        problem = f"cannot keep notifications in {folder}: {error.strerror}; give another --notify-dir"
        raise DaqmonError(problem) from error
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            problem = f"another daqmon serve is sending notifications from {folder}; give another --notify-dir"
            raise DaqmonError(problem) from error
        for draft in folder.glob(f".*.{_NAME.format('*')}"):  # left by a process that was killed
            draft.unlink()
        yield _opened(folder, [folder / _NAME.format(one) for one in destination_ids])


def _opened(folder: Path, paths: list[Path]) -> list[Outbox]:
    """A new URL takes over what a dropped one never got, since correcting a password is how failing delivery ends."""
    dropped = sorted(set(folder.glob(_NAME.format("*"))) - set(paths))
    opened = {path: Outbox(path) for path in paths}
    new = [outbox for path, outbox in opened.items() if not path.exists()]
    for path in dropped if new else []:
        left = Outbox(path).waiting
        for outbox in new:
            outbox.add(left, None)
        if not any(outbox.trouble for outbox in new):
            path.unlink()
    return list(opened.values())
