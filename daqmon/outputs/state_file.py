"""The files in which `serve` keeps what it has sent, apart from the archive."""

from pathlib import Path
from typing import BinaryIO

from daqmon.base.disk import TimedLock, call_within, write_text
from daqmon.base.errors import DaqmonError
from daqmon.base.system import try_lock

WRITE_TIMEOUT_S = 5.0


class StateFile:
    """A copy on disk of state that is held in memory. A full or hung disk sets `problem`, and stops nothing."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.problem: str | None = None  # why the copy is out of date
        self._disk = TimedLock(WRITE_TIMEOUT_S)

    def save(self, text: str) -> None:
        """Write the file atomically, and set or clear `problem`."""

        def write() -> None:
            with self._disk:
                write_text(self.path, text)

        try:
            call_within(WRITE_TIMEOUT_S, write)
            self.problem = None
        except (OSError, DaqmonError) as error:
            self.problem = str(error)


def lock_files(folder: Path, lock_name: str, pattern: str) -> BinaryIO:
    """Reserve the files that match `pattern` for this process, until the returned lock file is closed."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    lock = try_lock(folder / lock_name)
    if lock is None:
        raise DaqmonError(f"another daqmon serve is using {folder}; give another --serve-dir")
    for draft in folder.glob(f".*.{pattern}"):  # left by a process that was killed
        draft.unlink()
    return lock
