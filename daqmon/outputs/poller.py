"""Poll the station for the SCADA protocols, which share one event loop, and keep their event log on disk."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import deepcopy
from pathlib import Path

from pydantic import ValidationError

from daqmon.base.time_limit import in_daemon_thread
from daqmon.outputs.event_log import EventLog
from daqmon.outputs.state_file import StateFile
from daqmon.status.feed import Feed
from daqmon.status.points import KIND_OF, Reading
from daqmon.status.station_reader import StationReader

_log = logging.getLogger(__name__)

_FRESH_WAIT_S = 0.8  # a locked archive takes longer to give up on than a master will wait
_SAVE_INTERVAL_S = 0.5


class Poller:
    """The points' present readings, and the log of their changes, which is kept at `path` if there is one."""

    def __init__(self, reader: StationReader, path: Path | None, masters: Sequence[str]) -> None:
        self.log = _load(path, masters)
        self.listeners: set[Callable[[], None]] = set()  # each is called when there are new changes
        self._reader, self._file = reader, StateFile(path) if path else None
        self._feed = Feed(reader, self.log.checkpoint, self.log.present.values())
        self._gaps = 0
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
        has_gap, self._gaps = self._feed.gaps > self._gaps, self._feed.gaps
        if has_gap:
            self.log.add_loss()
        for reading in changes:
            if reading.point in KIND_OF:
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


def _load(path: Path | None, masters: Sequence[str]) -> EventLog:
    log, is_damaged = EventLog(), False
    try:
        if path:
            log = EventLog.model_validate_json(path.read_bytes())
    except FileNotFoundError:
        pass
    except (OSError, ValidationError):
        _log.error("%s is damaged, so each master is told that events were lost", path)
        is_damaged = True
    log.add_masters(masters)
    if is_damaged:
        log.add_loss()
    return log
