"""Atomic file writes: a file is written whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from daqmon.base.errors import DaqmonError


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write to, which is synced and renamed to `path` if the block succeeds."""
    if not path.parent.is_dir():
        raise DaqmonError(f"cannot write {path}: there is no folder {path.parent}")
    if path.exists() and not path.is_file():
        raise DaqmonError(f"cannot write {path}: give the name of a file")
    if path.exists() and _is_database(path):
        raise DaqmonError(f"will not write over {path}: it is an archive, or another database")
    draft = path.with_name(f".{os.getpid()}.{path.name}")
    try:
        yield draft
        _sync(draft)
        draft.replace(path)
        _sync(path.parent)
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text atomically."""
    with atomic_write(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="")


def _is_database(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(16) == b"SQLite format 3\0"


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
