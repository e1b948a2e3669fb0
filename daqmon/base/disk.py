"""Disk access that survives failure: atomic writes, and time limits on a disk that hangs."""

import errno
import os
import shutil
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from daqmon.base import system
from daqmon.base.errors import DaqmonError

_CANNOT_SYNC = (errno.EINVAL, errno.ENOTSUP)  # from a file system that has no such call, such as some shared folders


class UnconfirmedWriteError(OSError):
    """A new file was written whole, but could not be synced or given its name. It is kept at `filename`."""


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write to, which is synced and renamed to `path` if the block succeeds.

    If either step fails, a file that was at `path` stays as it was. If there was none, the new one may be the only
    copy of a capture, so it is kept; see `UnconfirmedWriteError`.
    """
    if not path.parent.is_dir():
        raise DaqmonError(f"cannot write {path}: there is no folder {path.parent}")
    if path.exists() and not path.is_file():
        raise DaqmonError(f"cannot write {path}: give the name of a file")
    if path.exists() and _is_database(path):
        raise DaqmonError(f"will not write over {path}: it is an archive, or another database")
    draft = path.with_name(f".{os.getpid()}.{path.name}")
    try:
        yield draft
    except BaseException:
        _discard(draft)
        raise
    if path.exists():
        _replace(draft, path)
    else:
        _create(draft, path)


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text atomically."""
    with atomic_write(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="")


def _replace(draft: Path, path: Path) -> None:
    try:
        _sync(draft)
        draft.replace(path)
        _sync(path.parent)
    except PermissionError as error:  # Windows cannot replace a file that a spreadsheet has open
        problem = f"cannot replace it ({error.strerror}); close any program that has it open, or give another name"
        raise PermissionError(error.errno, problem, str(path)) from error
    finally:
        _discard(draft)


def _create(draft: Path, path: Path) -> None:
    try:
        try:
            _sync(draft)
        finally:
            _rename_or_copy(draft, path)
        _sync(path.parent)
    except OSError as error:
        problem = f"it is written, but the disk did not confirm it ({error.strerror}); copy it to another disk"
        raise UnconfirmedWriteError(error.errno, problem, str(path if path.exists() else draft)) from error


def _rename_or_copy(draft: Path, path: Path) -> None:
    """Give a draft its name. Windows cannot rename a file that a virus scanner has open, but it can copy it."""
    with suppress(OSError):
        draft.replace(path)
        return
    try:
        shutil.copyfile(draft, path)
    except BaseException:
        _discard(path)
        raise
    _sync(path)
    _discard(draft)


def _sync(path: Path) -> None:
    try:
        system.sync(path)
    except OSError as error:
        if error.errno not in _CANNOT_SYNC:
            raise


def _discard(path: Path) -> None:
    with suppress(OSError):
        path.unlink()


def _is_database(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(16) == b"SQLite format 3\0"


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
    import asyncio  # here, since it would cost every other process 5 MB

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
