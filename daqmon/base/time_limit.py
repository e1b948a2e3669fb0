"""Time limits on disk access. A call to a hung disk cannot be interrupted, so it is left behind on its own thread."""

import asyncio
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

from daqmon.base.errors import DaqmonError

_Result = TypeVar("_Result")
_LOCK_POLL_S = 0.1


class DiskTimeoutError(DaqmonError):
    """A disk access did not end within its time limit."""

    def __init__(self) -> None:
        super().__init__("the disk does not answer")


class TimedLock:
    """A lock that raises `DiskTimeoutError`, rather than wait, once its holder has had it for `limit_s`.

    So a hung disk holds one thread at most, however many go on asking for it.
    """

    def __init__(self, limit_s: float) -> None:
        self._limit_s = limit_s
        self._lock = threading.Lock()
        self._acquired_s: float | None = None

    def __enter__(self) -> None:
        while not self._lock.acquire(timeout=_LOCK_POLL_S):
            acquired_s = self._acquired_s
            if acquired_s is not None and time.monotonic() - acquired_s >= self._limit_s:
                raise DiskTimeoutError
        self._acquired_s = time.monotonic()

    def __exit__(self, *_: object) -> None:
        self._acquired_s = None
        self._lock.release()


def call_within(limit_s: float, work: Callable[[], _Result]) -> _Result:
    """Return the result of `work`, or raise `DiskTimeoutError` if it has not ended within `limit_s`."""
    future = _start(work)
    if not wait([future], limit_s).done:
        raise DiskTimeoutError
    return future.result()


async def in_daemon_thread(work: Callable[[], _Result]) -> _Result:
    """Await `work` as `asyncio.to_thread` does, but on a thread that the interpreter does not wait for at exit."""
    return await asyncio.wrap_future(_start(work))


def _start(work: Callable[[], _Result]) -> Future[_Result]:
    future: Future[_Result] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:  # noqa: BLE001 (`result` raises it)
            future.set_exception(error)

    threading.Thread(target=run, name="disk", daemon=True).start()
    return future
