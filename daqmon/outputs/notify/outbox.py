"""The notices that one recipient has been sent, and those that still wait, with a copy on disk."""

import threading
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from daqmon.archive.journal import JournalEntry
from daqmon.domain.alarm import Alarm
from daqmon.outputs.notify.messages import Notice, NoticeCategory, fingerprint
from daqmon.outputs.state_file import StateFile, reserved

_FILE_NAME = "outbox-{}.json"
MOST_WAITING = 1_000


class _Stored(BaseModel):
    """The content of an outbox file."""

    format: Literal[1] = 1
    began_s: float = Field(default_factory=time.time)  # alarms that were closed before this are never sent
    place: JournalEntry | None = None  # the last of the journal's entries that has been collected
    marks: set[str] = set()  # the fingerprints of the notices that have been sent or are waiting
    failures: dict[str, Alarm] = {}  # the monitor's, whose recoveries are still to be sent, by fingerprint
    waiting: list[Notice] = []
    dropped: int = 0  # notices that a full outbox has lost, and that no message has yet mentioned
    told_defective: bool = False  # whether the latest notice about the breaker's condition showed a defect


class Outbox:
    """One recipient's queue of notices. Its collector and its sender may use it from different threads."""

    def __init__(self, path: Path, copy_of: Path | None = None) -> None:
        """Load the outbox at `path`. If there is none, it starts as a copy of the one at `copy_of`, or else empty."""
        self._file, self._lock = StateFile(path), threading.Lock()
        stored = self._file.load(_Stored, "every open alarm is sent again")
        self.is_saved = stored is not None
        self.stored = stored or _Stored()  # only this class changes it
        if stored is None and copy_of and copy_of != path:
            self.stored = Outbox(copy_of).stored

    @property
    def problem(self) -> str | None:
        problem = self._file.problem
        return problem and f"what was sent cannot be recorded, so a restart may repeat it: {problem}"

    @property
    def waiting(self) -> list[Notice]:
        return list(self.stored.waiting)

    def add(self, notices: Iterable[Notice], last_entry: JournalEntry | None) -> None:
        """Queue the notices that are new. They are saved with the journal's position, so a crash loses neither."""
        with self._lock:
            added = [notice for notice in notices if self._add(notice)]
            self._drop_excess()
            if added or last_entry != self.stored.place or not self.is_saved:
                self.stored.place = last_entry
                self._save()

    def _add(self, notice: Notice) -> bool:
        stored = self.stored
        if notice.fingerprint in stored.marks:
            return False
        stored.marks.add(notice.fingerprint)
        stored.waiting.append(notice)
        if notice.category is NoticeCategory.MONITOR_RECOVERED:
            stored.failures.pop(fingerprint(notice.alarm), None)
        elif notice.category is NoticeCategory.MONITOR_FAILED:
            stored.failures[notice.fingerprint] = notice.alarm
        elif notice.category.shows_defect or notice.category is NoticeCategory.DEFECT_CLEARED:
            stored.told_defective = notice.category.shows_defect
        return True

    def _drop_excess(self) -> None:
        """Keep to `MOST_WAITING` by dropping the oldest of the commonest sort, so a storm pushes out nothing else."""
        waiting = self.stored.waiting
        while len(waiting) > MOST_WAITING:
            sorts = [(notice.category, notice.alarm.key) for notice in waiting]
            [(commonest, _)] = Counter(sorts).most_common(1)
            del waiting[sorts.index(commonest)]
            self.stored.dropped += 1

    def remove_delivered(self, notices: Sequence[Notice], dropped: int) -> None:
        """Record that a message has delivered these notices, and has mentioned so many dropped ones.

        An older notice that they contradict is dropped, since it would arrive last and be untrue.
        """
        with self._lock:
            kept: list[Notice] = []
            for notice in self.stored.waiting:
                if notice in notices:
                    kept = [older for older in kept if not notice.contradicts(older)]
                else:
                    kept.append(notice)
            self.stored.waiting = kept
            self.stored.dropped -= dropped
            self._save()

    def prune(self, before_s: float, recent: Iterable[Alarm]) -> None:
        """Forget the alarms that were closed before `before_s`. `recent` holds all the others."""
        with self._lock:
            stored = self.stored
            needed = [*recent, *stored.failures.values(), *(notice.alarm for notice in stored.waiting)]
            stored.marks &= {fingerprint(alarm, ended) for alarm in needed for ended in (False, True)}
            stored.began_s = before_s
            self._save()

    def _save(self) -> None:
        self._file.save(self.stored.model_dump_json(by_alias=True))
        self.is_saved = self._file.problem is None


@contextmanager
def open_outboxes(folder: Path, destination_ids: Sequence[str]) -> Iterator[list[Outbox]]:
    """An outbox for each destination, in a folder that is locked meanwhile.

    A new URL takes over the undelivered notices of a dropped one, since that is what correcting a password looks like.
    """
    paths = [folder / _FILE_NAME.format(one) for one in destination_ids]
    # Release 0.2 kept one outbox for all the recipients of a URL. Each of them goes on from it.
    whole_urls = [folder / _FILE_NAME.format(one.partition("-")[0]) for one in destination_ids]
    with reserved(folder / "lock", _FILE_NAME.format("*"), "notifications"):
        outboxes = [Outbox(path, copy_of) for path, copy_of in zip(paths, whole_urls, strict=True)]
        new = [outbox for outbox in outboxes if not outbox.is_saved]
        dropped = sorted(set(folder.glob(_FILE_NAME.format("*"))) - set(paths)) if new else []
        undelivered = [notice for path in dropped if path not in whole_urls for notice in Outbox(path).waiting]
        for outbox in new:
            outbox.add(undelivered, outbox.stored.place)
        if all(outbox.is_saved for outbox in new):
            for path in dropped:
                path.unlink()
        yield outboxes
