"""The points as they stand, and their latest changes, shared by the SCADA protocols on one event loop."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

from daqmon.outputs.point_map import COUNTS, FLAGS, NUMBERS
from daqmon.status.feed import Feed
from daqmon.status.following import rest_s
from daqmon.status.points import POINTS, Quality, Reading
from daqmon.status.source import Source

MOST_CHANGES = 1_000  # of each kind of point
_FRESH_WAIT_S = 0.8  # a locked archive takes longer to give up on than a master will wait
_STUCK_S = 15.0  # longer than any wait for a lock


@dataclass(frozen=True)
class Change:
    serial: int  # from 1, in the order that they happened
    reading: Reading


class Changes:
    """The latest of one kind of point, so that a run of operations cannot push an alarm out."""

    def __init__(self, points: tuple[str, ...]) -> None:
        self.points = points
        self.dropped_serial = 0  # of the last that there was no room for
        self._kept: deque[Change] = deque()

    def add(self, change: Change) -> None:
        self._kept.append(change)
        if len(self._kept) > MOST_CHANGES:
            self.dropped_serial = self._kept.popleft().serial

    def after(self, serial: int) -> list[Change]:
        return [change for change in self._kept if change.serial > serial]


class Live:
    def __init__(self, source: Source) -> None:
        self._feed = Feed(source)
        self.present = dict(self._feed.present)
        self.flags, self.numbers, self.counts = Changes(FLAGS), Changes(NUMBERS), Changes(COUNTS)
        self.listeners: set[Callable[[], None]] = set()  # each is called when there are new changes
        self._serial = 0
        self._wanted = asyncio.Event()
        self._next_look = asyncio.Event()

    async def refresh(self) -> None:
        """Wait for a look that begins after this call. However many ask at once, they share it."""
        self._wanted.set()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._next_look.wait(), _FRESH_WAIT_S)

    async def follow(self) -> None:
        while True:
            self._wanted.clear()
            this_look, self._next_look = self._next_look, asyncio.Event()
            looking = asyncio.create_task(asyncio.to_thread(self._look))
            await asyncio.wait([looking], timeout=_STUCK_S)
            doubts = [] if looking.done() else self._doubts()
            self._take(doubts)
            readings, cpu_s = await looking
            self._take(readings)
            self._take([replace(self._feed.present[doubt.point], time_s=time.time()) for doubt in doubts])
            self.present = dict(self._feed.present)  # with the points that tick, which make no changes
            this_look.set()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._wanted.wait(), rest_s(cpu_s))

    def _look(self) -> tuple[list[Reading], float]:
        began_s = time.thread_time()
        return self._feed.poll(), time.thread_time() - began_s

    def _doubts(self) -> list[Reading]:
        """While a look does not end, as on a failing disk, the last values must not pass for good ones."""
        now_s = time.time()
        of_breaker = (reading for name, reading in self.present.items() if POINTS[name].of_breaker)
        return [
            replace(self.present["monitor_failed"], value=1.0, time_s=now_s),
            *(replace(reading, quality=Quality.INVALID, time_s=now_s) for reading in of_breaker),
        ]

    def _take(self, readings: list[Reading]) -> None:
        for reading in readings:
            before = self.present[reading.point]
            if (reading.value, reading.quality) == (before.value, before.quality):
                continue
            self.present[reading.point] = reading
            self._serial += 1
            for changes in (self.flags, self.numbers, self.counts):
                if reading.point in changes.points:
                    changes.add(Change(self._serial, reading))
        if readings:
            for listener in self.listeners:
                listener()
