"""Open the archive, run transactions, and describe SQLite's errors."""

import json
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal, TypeVar
from urllib.parse import quote

from pydantic import ValidationError

from daqmon.archive import migrations
from daqmon.archive.migrations import SCHEMA_VERSION
from daqmon.base.errors import DaqmonError, NotFoundError, first_problem
from daqmon.domain.label import Poles

FILE_NAME = "archive.sqlite"
_APPLICATION_ID = int.from_bytes(b"DAQM")
_PRIMARY_CODE = 0xFF  # of SQLite's extended result codes
NO_ID = 2**62  # above the id of any row
_APPEND_ONLY = ("events", "waveforms", "verdicts", "labels", "activations", "audit")

_Value = TypeVar("_Value")
Db = sqlite3.Connection
# `ro` never writes. `read` writes only to undo a write that was cut short, and then only if the user may. Both read an
# older schema through a migrated copy. `rw` is for changes, and `rwc` creates a missing archive too.
Mode = Literal["ro", "read", "rw", "rwc"]


# What reading an archive can raise. `describe_error` puts each into words.
ERRORS = (sqlite3.Error, ValidationError, DaqmonError)
# What a row that is damaged or missing can raise, beyond what its reader allows for.
BAD_ROWS = (ValueError, TypeError, LookupError, NotFoundError)


class NewerArchiveError(DaqmonError):
    """The archive's schema is from a later release."""


class OlderArchiveError(DaqmonError):
    """The archive must be migrated before it can be written to."""


def connect(state_dir: Path, mode: Mode = "rw", timeout_s: float = 10.0) -> Db:
    """Open the archive. One with an older schema is read through a migrated copy, and cannot be written to."""
    db = connect_unmigrated(state_dir, mode, timeout_s)
    version = schema_version(db)
    if version == SCHEMA_VERSION:
        return db
    db.close()
    path = state_dir.absolute() / FILE_NAME
    if mode in ("ro", "read"):
        return _migrated_copy(path, timeout_s)
    raise OlderArchiveError(f"{path} is from an earlier daqmon (schema {version}); run `daqmon migrate`")


def connect_unmigrated(state_dir: Path, mode: Mode, timeout_s: float = 10.0) -> Db:
    """Open the archive without migrating it, whichever earlier schema it has."""
    path = state_dir.absolute() / FILE_NAME
    if mode == "rwc":
        state_dir.mkdir(parents=True, exist_ok=True)
    elif not path.exists():
        raise DaqmonError(f"there is no archive in {state_dir}; start `daqmon run` first, or give --state-dir")
    db = _connect(_uri(path, "rw" if mode == "read" else mode), timeout_s)
    try:
        # The default rollback journal stays: a read-only user cannot open a WAL database once its writer is gone.
        db.execute("PRAGMA synchronous = EXTRA")
        db.execute("PRAGMA foreign_keys = ON")
        if mode == "rwc" and _is_empty(db):
            _create(db)
        if scalar(db, "PRAGMA application_id") != _APPLICATION_ID:
            raise DaqmonError(
                f"{path} is not a daqmon archive, and is left untouched; move it away or restore a backup"
            )
        if (version := schema_version(db)) > SCHEMA_VERSION:
            raise NewerArchiveError(f"{path} is from a newer daqmon (schema {version}); upgrade daqmon")
    except BaseException:
        db.close()
        raise
    return db


def _uri(path: Path, mode: str) -> str:
    """SQLite's URI of a file. It refuses that of `Path.as_uri` for a Windows share, which names a host."""
    return f"file:{quote(bytes(path), safe='')}?mode={mode}"


def _connect(uri: str, timeout_s: float) -> Db:
    db = sqlite3.connect(uri, timeout=timeout_s, isolation_level=None, uri=True)
    db.row_factory = sqlite3.Row
    db.text_factory = partial(bytes.decode, errors="replace")  # so that damaged text affects only its own row
    return db


def _migrated_copy(path: Path, timeout_s: float) -> Db:
    """A migrated copy in memory. SQLite finds `waveforms`, which is not copied, in the attached file."""
    db = _connect("file::memory:", timeout_s)
    try:
        db.execute("ATTACH ? AS file", (_uri(path, "ro"),))
        db.execute("BEGIN")
        query = "SELECT type, name, sql FROM file.sqlite_master WHERE sql NOT NULL AND tbl_name != 'waveforms'"
        for kind, name, definition in db.execute(query).fetchall():
            db.execute(definition)
            if kind == "table":
                db.execute(f'INSERT INTO main."{name}" SELECT * FROM file."{name}"')
        migrations.apply(db, scalar(db, "PRAGMA file.user_version"))
        db.execute("COMMIT")
        db.execute("PRAGMA query_only = ON")
    except BaseException:
        db.close()
        raise
    return db


def schema_version(db: Db) -> int:
    return scalar(db, "PRAGMA user_version")


def opened(state_dir: Path, mode: Mode = "rw", timeout_s: float = 10.0) -> closing[Db]:
    """A connection as a context manager, which closes it."""
    return closing(connect(state_dir, mode, timeout_s))


def value(db: Db, kind: Callable[[Any], _Value], query: str, *values: object) -> _Value | None:
    """The one value that a query gives, as this kind. None for no row or NULL."""
    row = db.execute(query, values).fetchone()
    return None if row is None or row[0] is None else kind(row[0])


def scalar(db: Db, query: str, *values: object) -> int:
    """The one whole number that a query gives, or 0 for no row or NULL."""
    return value(db, int, query, *values) or 0


def column(db: Db, query: str, *values: object) -> list[Any]:
    """The values of a query that has one column."""
    return [row[0] for row in db.execute(query, values)]


def insert(db: Db, table: str, **columns: object) -> int:
    """Insert one row, and return its id."""
    marks = ", ".join("?" * len(columns))
    query = f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({marks})"
    return db.execute(query, tuple(columns.values())).lastrowid or 0


def poles_as_json(poles: Poles) -> str | None:
    """The value of a `sensors` column: a list of positions, or NULL for every pole."""
    return None if poles is None else json.dumps(sorted(poles))


def poles_from_json(text: str | None) -> Poles:
    return None if text is None else frozenset(json.loads(text))


@contextmanager
def transaction(db: Db) -> Iterator[None]:
    """A write transaction, which commits if the block succeeds and otherwise rolls back."""
    db.execute("BEGIN IMMEDIATE")
    with db:
        yield


@contextmanager
def snapshot(db: Db) -> Iterator[None]:
    """A read transaction, for a few quick reads that must agree. The daemon cannot commit meanwhile."""
    db.execute("BEGIN")
    with db:
        yield


def _is_empty(db: Db) -> bool:
    return not scalar(db, "SELECT count(*) FROM sqlite_master") and not scalar(db, "PRAGMA application_id")


def _create(db: Db) -> None:
    guards = "".join(
        f"CREATE TRIGGER IF NOT EXISTS no_{verb}_{table} BEFORE {verb} ON {table}"
        " BEGIN SELECT RAISE(ABORT, 'append only'); END;"
        for table in _APPEND_ONLY
        for verb in ("update", "delete")
    )
    schema = files(__package__).joinpath("schema.sql").read_text()
    versions = f"PRAGMA application_id = {_APPLICATION_ID}; PRAGMA user_version = {SCHEMA_VERSION};"
    db.executescript(f"BEGIN IMMEDIATE; {schema} {guards} {versions} COMMIT;")


def describe_error(error: Exception) -> str:
    """Describe an archive error for an operator, with what to do about it."""
    if isinstance(error, DaqmonError):
        return str(error)
    if isinstance(error, ValidationError):
        return f"the archive cannot be used: a record in it is damaged ({first_problem(error)}); restore a backup"
    advice = {
        sqlite3.SQLITE_BUSY: "another program holds it locked",
        sqlite3.SQLITE_FULL: "the disk is full",
        sqlite3.SQLITE_IOERR: "the disk is full or failing",
        sqlite3.SQLITE_READONLY: "the disk is read-only, or this user may not write to it",
        sqlite3.SQLITE_CANTOPEN: "this user may not open it",
        sqlite3.SQLITE_CORRUPT: "it is damaged, and is left untouched; move it away or restore a backup",
    }
    advice[sqlite3.SQLITE_NOTADB] = advice[sqlite3.SQLITE_CORRUPT]
    advice[sqlite3.SQLITE_READONLY_ROLLBACK] = "a write was cut short, which the daemon undoes when it next starts"
    code = getattr(error, "sqlite_errorcode", 0)
    cause = advice.get(code) or advice.get(code & _PRIMARY_CODE)
    return f"the archive cannot be used: {cause} ({error})" if cause else f"the archive cannot be used: {error}"


def is_unwritable(error: Exception) -> bool:
    """Whether a write failed for want of space or permission, which leaves the archive readable."""
    code = getattr(error, "sqlite_errorcode", 0) & _PRIMARY_CODE
    return code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN)


def is_damage(error: Exception) -> bool:
    """Whether the error shows a damaged file, so that trying again cannot help."""
    code = getattr(error, "sqlite_errorcode", 0) & _PRIMARY_CODE
    return code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB) or isinstance(error, BAD_ROWS)


def damage(db: Db) -> str | None:
    """The first damage that SQLite finds in the whole file, or None."""
    found = str(db.execute("PRAGMA quick_check(1)").fetchone()[0])
    return None if found == "ok" else found
