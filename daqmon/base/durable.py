"""Write a file whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from daqmon.base.errors import DaqmonError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a path to write to, which takes the place of `path` once it is safely on disk."""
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
    with replacing(path) as draft:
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
