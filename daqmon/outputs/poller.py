"""Poll the station for the SCADA protocols, and keep the points' changes until each master has confirmed them."""

import asyncio
import logging
from collections.abc import Callable, Iterable
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, model_validator

from daqmon.base.disk import in_daemon_thread
from daqmon.outputs.state_file import StateFile
from daqmon.status.archive_reader import ArchiveReader
from daqmon.status.feed import Checkpoint, Feed
from daqmon.status.points import POINTS, PointKind, Reading

_log = logging.getLogger(__name__)

MOST_CHANGES = 1_000  # of each kind of point, so that a run of operations cannot push an alarm out
_FRESH_WAIT_S = 0.8  # a locked archive takes longer to give up on than a master will wait
_SAVE_INTERVAL_S = 0.5


@dataclass(frozen=True)
class PointChange:
    """One logged change of a point."""

    serial: int  # from 1, in the order that they happened
    reading: Reading


@dataclass
class Cursor:
    """A master's position in the log."""

    # The last serial of each kind that it confirmed.
    serials: dict[PointKind, int] = field(default_factory=lambda: dict.fromkeys(PointKind, 0))
    losses: int = 0  # how often changes were lost before it had confirmed them
    confirmed_losses: int = 0  # how many of those it has been told of

    def confirm(self, change: PointChange) -> None:
        kind = change.reading.kind
        self.serials[kind] = max(self.serials[kind], change.serial)

    def confirm_losses(self, losses: int) -> None:
        self.confirmed_losses = max(self.confirmed_losses, losses)


class EventLog(BaseModel):
    """The SCADA event log, with everything else that the protocols keep through a restart. It is stored as JSON."""

    format: Literal[1] = 1
    serial: int = 0  # of the latest change
    changes: dict[PointKind, list[PointChange]] = {kind: [] for kind in PointKind}
    cursors: dict[str, Cursor] = {}  # by the master's protocol and address
    present: dict[str, Reading] = {}
    checkpoint: Checkpoint | None = None

    @model_validator(mode="after")
    def _check_whole(self) -> Self:
        kinds = [set(self.changes), *(set(cursor.serials) for cursor in self.cursors.values())]
        points = {change.reading.point for changes in self.changes.values() for change in changes}
        if any(found != set(PointKind) for found in kinds) or not points <= set(POINTS):
            raise ValueError("a kind of point is missing, or a point is unknown")
        return self

    def add(self, reading: Reading) -> None:
        """Log a change, and drop the oldest of its kind if there are too many."""
        self.serial += 1
        kind = reading.kind
        self.changes[kind].append(PointChange(self.serial, reading))
        if len(self.changes[kind]) > MOST_CHANGES:
            dropped = self.changes[kind].pop(0)
            for cursor in self.cursors.values():
                if cursor.serials[kind] < dropped.serial:
                    cursor.losses += 1

    def add_loss(self) -> None:
        """Tell every master that it may have missed changes."""
        for cursor in self.cursors.values():
            cursor.losses += 1

    def unconfirmed(self, cursor: Cursor, after_serial: int = 0) -> list[PointChange]:
        """The changes that a master has yet to confirm, in order, leaving out those up to `after_serial`."""
        found: list[PointChange] = []
        for kind, changes in self.changes.items():
            last_serial = max(cursor.serials[kind], after_serial)
            found += (change for change in changes if change.serial > last_serial)
        return sorted(found, key=lambda change: change.serial)


class Poller:
    """The points' present readings, and the log of their changes, which is kept at `path` if there is one."""

    def __init__(self, reader: ArchiveReader, path: Path | None, masters: Iterable[str]) -> None:
        self._reader, self._file = reader, StateFile(path) if path else None
        stored = self._file.load(EventLog, "each master is told that events were lost") if self._file else None
        self.log = stored or EventLog()
        for name in masters:  # a new master's queue begins now
            self.log.cursors.setdefault(name, Cursor(dict.fromkeys(PointKind, self.log.serial)))
        if self._file and self._file.was_damaged:
            self.log.add_loss()
        self.listeners: set[Callable[[], None]] = set()  # each is called when there are new changes
        self._feed = Feed(reader, self.log.checkpoint, self.log.present.values())
        self._saved_version: object = None
        self._poll_wanted, self._next_poll = asyncio.Event(), asyncio.Event()
        self._record(self._feed.poll())

    @property
    def present(self) -> dict[str, Reading]:
        return self.log.present

    async def refresh(self) -> None:
        """Wait for a poll that begins after this call. However many ask at once, they share it."""
        self._poll_wanted.set()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._next_poll.wait(), _FRESH_WAIT_S)

    async def run(self) -> None:
        """Poll the station and save the log, until cancelled."""
        await asyncio.gather(self._keep_polling(), self._keep_saving())

    async def _keep_polling(self) -> None:
        while True:
            self._poll_wanted.clear()
            this_poll, self._next_poll = self._next_poll, asyncio.Event()
            self._record(await in_daemon_thread(self._feed.poll))
            this_poll.set()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._poll_wanted.wait(), self._reader.poll_interval_s)

    def _record(self, changes: list[Reading]) -> None:
        has_gap, self._feed.gaps = self._feed.gaps > 0, 0
        if has_gap:
            self.log.add_loss()
        for reading in changes:
            self.log.add(reading)
        self.log.present, self.log.checkpoint = dict(self._feed.present), self._feed.checkpoint
        if changes or has_gap:
            for listener in self.listeners:
                listener()

    async def _keep_saving(self) -> None:
        while True:
            await self.save()
            await asyncio.sleep(_SAVE_INTERVAL_S)

    async def save(self) -> None:
        """Write the log if it has changed. After a crash, the journal gives again whatever came since."""
        file, version = self._file, (self.log.serial, self.log.checkpoint, deepcopy(self.log.cursors))
        if file is None or version == self._saved_version:
            return
        text, was_failing = self.log.model_dump_json(), file.problem is not None
        await in_daemon_thread(lambda: file.save(text))
        if file.problem is None:
            self._saved_version = version
        elif not was_failing:
            _log.error("SCADA events cannot be saved, so a restart may repeat them: %s", file.problem)
