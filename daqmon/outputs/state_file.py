"""The files in which `serve` keeps what it has sent, apart from the archive."""

import logging
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from daqmon.base.disk import TimedLock, call_within, write_text
from daqmon.base.errors import DaqmonError
from daqmon.base.system import try_lock

_log = logging.getLogger(__name__)

WRITE_TIMEOUT_S = 5.0
_State = TypeVar("_State", bound=BaseModel)


class StateFile:
    """A copy on disk of state that is held in memory. A full or hung disk sets `problem`, and stops nothing."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.problem: str | None = None  # why the copy is out of date
        self.was_damaged = False
        self._disk = TimedLock(WRITE_TIMEOUT_S)

    def load(self, model: type[_State], if_damaged: str) -> _State | None:
        """The stored state. It is None if the file is missing, or damaged; then the log says what follows."""
        try:
            return model.model_validate_json(self.path.read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (OSError, ValidationError):
            _log.error("%s is damaged, so %s", self.path, if_damaged)
            self.was_damaged = True
            return None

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


def reserved(lock_path: Path, pattern: str, content: str) -> AbstractContextManager[object]:
    """Reserve for this process the files beside `lock_path` that match `pattern`, and that hold `content`.

    A folder that cannot be written is only logged, since a failed disk is just when alarms must still go out.
    """
    folder = lock_path.parent
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = try_lock(lock_path)
        for draft in folder.glob(f".*.{pattern}") if lock else ():  # left by a process that was killed
            draft.unlink()
    except OSError as error:
        problem = "cannot keep %s in %s, so a restart will lose them: %s; give another --serve-dir"
        _log.error(problem, content, folder, error.strerror)
        return nullcontext()
    if lock is None:
        raise DaqmonError(f"another daqmon serve is using {folder}; give another --serve-dir")
    return lock
