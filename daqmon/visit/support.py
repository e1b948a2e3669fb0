"""Write the support bundle: one zip of what is needed to diagnose a station, with no password or token in it."""

import json
import os
import platform
import re
import shutil
import subprocess
import sys
import time
import tomllib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib import metadata
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, get_args
from urllib.parse import unquote
from zipfile import ZIP_DEFLATED, ZipFile

from pydantic import BaseModel

from daqmon import __version__
from daqmon.archive import database, events
from daqmon.base.disk import atomic_write
from daqmon.base.errors import DaqmonError
from daqmon.base.system import SYSTEM_CONFIG
from daqmon.base.text import decode, utc
from daqmon.config import Config, load_config, stated_state_dir, usual_state_dir
from daqmon.domain.event import Event
from daqmon.files.dataset import recordings_in
from daqmon.files.export import export_capture
from daqmon.status import health, status_file

_LISTED_EVENTS, _CAPTURES = 50, 5  # of those with a command, and again of those without
_JOURNAL_LINES = 2_000
_MOST_TEXT_BYTES = 1_000_000
_PROGRAM_TIMEOUT_S = 90  # for a program. `doctor` may wait 30 s for the sensors to settle

HIDDEN = "***"

_VARIABLES = ("DAQMON_NOTIFY", "DAQMON_PROMETHEUS")
_SERVICE_ENVIRONMENT = "serve.env"
_SHORTEST_PASSWORD, _SHORTEST_TOKEN = 4, 8  # hiding a shorter word wherever it stands would garble the text

# Any part of a URL may be a token. Closing punctuation is left, so that JSON stays JSON.
_URL = re.compile(r"""(?<=\w://)\S*[^\s"'\\,}\]]""")
_STATED = re.compile(r"""((?:password|passwd|secret|token|api_?key)\\?["']? *[=:] *\\?["']?)[^\s"'\\]+""", re.I)
_BARE_KEY = re.compile(r"[\w-]+", re.ASCII)
_MAY_GO_ON = re.compile(r"=\s*(\[|\{|[\"']{3})")  # a value that may have more lines
_MAY_OPEN_A_TABLE = re.compile(r"[][{]|[\"']{3}")  # or a text, in a line that is not valid
_MOST_LINES, _MOST_LINES_A_VALUE = 2_000, 100

_Key = tuple[str, ...]  # in lower case, after the names of its tables


def write_bundle(path: Path, state_dir: Path | None, config_file: Path | None, recordings: Sequence[Path]) -> list[str]:
    """Write the zip, and return the lines of its table of contents."""
    if path.suffix.lower() != ".zip":
        raise DaqmonError(f"cannot write {path}: the name must end in .zip")
    for given in recordings:
        given.stat()  # a mistyped path is reported before the wait
    found_dir, config_file, config = _station(state_dir, config_file)
    state_dir = found_dir or usual_state_dir()
    doctor = [sys.executable, "-m", "daqmon", "doctor", "--state-dir", str(state_dir)]
    doctor += ["--config", str(config_file)] if config_file else []
    journal = ["journalctl", "--no-pager", "--utc", "-u", "daqmon", "-u", "daqmon-serve", "-n", str(_JOURNAL_LINES)]
    texts: list[tuple[str, str, Callable[[], str]]] = [
        ("versions.txt", "daqmon, its packages, Python and the host", _versions),
        ("daqmon.toml", "the configuration, without comments or secrets", lambda: _configuration(config_file)),
        # In a process of its own, since the driver may hang or crash.
        ("doctor.txt", "doctor's findings, with the device's read-backs", lambda: _output(doctor)),
        ("devices.txt", "the devices that NI's driver lists", lambda: _output(["nilsdev", "--verbose"])),
        ("status.json", "the breaker's state and the monitor's", lambda: _status(state_dir)),
        (status_file.FILE_NAME, "the daemon's last report", lambda: _tail(state_dir / status_file.FILE_NAME).rstrip()),
        ("daqmon.log", "the end of the log file", lambda: _log(config)),
        ("journal.txt", "the services' latest lines in the journal", lambda: _output(journal)),
        ("events.json", "the latest events and their verdicts", lambda: _event_list(state_dir)),
    ]
    secrets, contents = known_secrets(config_file), []
    if config_file and found_dir is None:
        contents.append(
            f"the configuration is invalid (see doctor.txt) and gives no state_dir, so {state_dir} is used;"
            " if it is another, run this again with --state-dir"
        )
    with atomic_write(path) as draft, ZipFile(draft, "w", ZIP_DEFLATED, strict_timestamps=False) as bundle:
        for name, description, gather in texts:
            with _attempt(contents, name):
                bundle.writestr(name, redacted(gather(), secrets).encode(errors="replace"))
                contents.append(f"{name}: {description}")
        _add_captures(bundle, contents, state_dir)
        for number, given in enumerate(recordings, 1):
            for file in recordings_in(given) if given.is_dir() else [given]:
                name = f"recordings/{number}/{file.relative_to(given) if given.is_dir() else file.name}"
                with _attempt(contents, name):
                    bundle.write(file, name)
                    contents.append(f"{name}: a copy of {file}")
        contents = [redacted(line, secrets) for line in contents]
        heading = f"Written by daqmon {__version__} at {utc(time.time(), 'seconds')}, of {state_dir}"
        bundle.writestr("contents.txt", "\n".join([heading, *contents, ""]).encode(errors="replace"))
    return contents


def _station(state_dir: Path | None, config_file: Path | None) -> tuple[Path | None, Path | None, Config | None]:
    """The state directory, the configuration's file and the configuration, as far as each can be found."""
    is_given = config_file is not None
    config_file = config_file or (SYSTEM_CONFIG if os.path.exists(SYSTEM_CONFIG) else None)  # noqa: PTH110 (Path's raises in a folder that cannot be entered)
    config, configured_dir = None, None
    if config_file:
        with suppress(DaqmonError, OSError):  # doctor.txt gives the cause
            configured_dir = stated_state_dir(config_file)
            config = load_config(config_file)
            configured_dir = config.state_path
    if state_dir and configured_dir and not is_given and state_dir.resolve() != configured_dir.resolve():
        return state_dir, None, None  # it is not the installed service's
    return state_dir or configured_dir, config_file, config


@contextmanager
def _attempt(contents: list[str], name: str) -> Iterator[None]:
    """If adding a part fails, say why in the table of contents, and go on."""
    try:
        yield
    except Exception as error:  # noqa: BLE001 (whatever is broken is what the zip is for)
        cause = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else str(error)
        contents.append(f"no {name}: {cause or type(error).__name__}")


def _versions() -> str:
    lines = [f"daqmon {__version__}", f"Python {platform.python_version()}", platform.platform()]
    with suppress(OSError):
        lines.append(platform.freedesktop_os_release()["PRETTY_NAME"])
    packages = sorted({f"{one.name}=={one.version}" for one in metadata.distributions()}, key=str.lower)
    return "\n".join([*lines, "", *packages, ""])


def _configuration(config_file: Path | None) -> str:
    if config_file is None:
        raise DaqmonError("there is none; give --config FILE")
    with config_file.open("rb") as file:
        return own_settings(decode(file.read(_MOST_TEXT_BYTES)))


def _output(words: list[str]) -> str:
    """All that a program prints, and how it ended."""
    if not shutil.which(words[0]):
        raise DaqmonError(f"{words[0]} is not installed")
    try:
        done = subprocess.run(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=_PROGRAM_TIMEOUT_S)
    except subprocess.TimeoutExpired as late:
        printed = (late.output or b"").decode(errors="replace")
        return f"{printed}\nit hung, and was stopped after {_PROGRAM_TIMEOUT_S} s\n"
    ending = f"it was killed by signal {-done.returncode}" if done.returncode < 0 else f"exit code {done.returncode}"
    return f"{done.stdout.decode(errors='replace')}\n{ending}\n"


def _status(state_dir: Path) -> str:
    state_dir.stat()
    return json.dumps(health.check(state_dir).public(), indent=1, ensure_ascii=False)


def _log(config: Config | None) -> str:
    if not (config and config.log.file):
        raise DaqmonError("no log.file is configured")
    return _tail(config.log.file)


def _tail(path: Path) -> str:
    """A file's last whole lines. Part of a line might hold a password, without the start that shows it to be one."""
    with path.open("rb") as file:
        if file.seek(max(file.seek(0, os.SEEK_END) - _MOST_TEXT_BYTES, 0)):
            file.readline()
        return file.read(_MOST_TEXT_BYTES).decode(errors="replace")


def _latest(db: database.Db, count: int) -> list[Event]:
    found = events.latest(db, count) + events.latest(db, count, events.UNCOMMANDED)
    return sorted(found, key=lambda event: event.id)


def _event_list(state_dir: Path) -> str:
    with database.opened(state_dir, "read") as db:
        return json.dumps([event.public() for event in _latest(db, _LISTED_EVENTS)], indent=1, ensure_ascii=False)


def _add_captures(bundle: ZipFile, contents: list[str], state_dir: Path) -> None:
    with _attempt(contents, "captures"), database.opened(state_dir, "read") as db, TemporaryDirectory() as scratch:
        for event in _latest(db, _CAPTURES):
            with _attempt(contents, f"capture of event {event.id}"):
                (file,) = export_capture(event, events.capture(db, event), "tdms", Path(scratch))
                bundle.write(file, f"captures/{file.name}")
                contents.append(f"captures/{file.name}: {event.kind}, {event.assessment.answer}")


def known_secrets(config_file: Path | None) -> list[str]:
    """The passwords and tokens in the URLs of the environment, and of `serve.env` beside the configuration."""
    texts = [os.environ.get(name, "") for name in _VARIABLES]
    if config_file:
        with suppress(OSError):  # only root can read it, and whoever cannot has only the general patterns
            texts.append((config_file.parent / _SERVICE_ENVIRONMENT).read_text(errors="replace"))
    secrets = set()
    for url in _URL.findall(" ".join(texts)):
        login = url.partition("?")[0].rpartition("@")[0]  # the recipients in the query have an @ too
        tokens = [part for part in re.split(r"[/:@?&;=#,]|%20", url) if len(part) >= _SHORTEST_TOKEN]
        secrets |= {*tokens, *re.findall(r"[?&;]pass\w*=([^&;]+)", url), login.partition(":")[2]}
    secrets |= set(map(unquote, secrets))
    return sorted((secret for secret in secrets if len(secret) >= _SHORTEST_PASSWORD), key=len, reverse=True)


def redacted(text: str, secrets: Iterable[str]) -> str:
    """The text without these secrets, the rest of any URL after its scheme, or any value that is called a password."""
    for secret in secrets:
        text = text.replace(secret, HIDDEN)
    return _STATED.sub(rf"\g<1>{HIDDEN}", _URL.sub(HIDDEN, text))


def own_settings(toml: str) -> str:
    """A configuration written again with only the values of daqmon's own keys, each in its own table.

    The text need not be valid. Every statement keeps its line number, and nothing is copied that was not parsed.
    """
    known = set(_keys_of(Config))
    lines = re.split(r"\r\n?|\n", toml.replace("\N{NO-BREAK SPACE}", " ").rstrip())[:_MOST_LINES]
    table: _Key = ()
    kept: list[str] = []
    while len(kept) < len(lines):
        line = lines[len(kept)].strip()
        statement, line_count = _statement(lines[len(kept) :])
        if statement is None:
            shown = f"# {HIDDEN} (not valid TOML)"
            table = (HIDDEN,) if _MAY_OPEN_A_TABLE.search(line) else table
        elif line.startswith("["):
            table, brackets = _table_key(statement), 2 if line.startswith("[[") else 1
            shown = "[" * brackets + ".".join(map(_written, table)) + "]" * brackets
        else:
            shown = _assignments(statement, table, known)
        kept += [shown, *[""] * (line_count - 1)]
    return "".join(f"{line}\n" for line in kept)


def _keys_of(annotation: Any, table: _Key = ()) -> Iterator[_Key]:
    """The keys of the settings in a type, at any depth."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        for name, field in annotation.model_fields.items():
            inner = list(_keys_of(field.annotation, (*table, name)))
            yield from inner or [(*table, name)]
    for member in get_args(annotation):
        yield from _keys_of(member, table)


def _statement(lines: list[str]) -> tuple[dict[str, Any] | None, int]:
    """The statement that starts at the first line, or None if it is not valid; and how many lines it has."""
    most_lines = _MOST_LINES_A_VALUE if _MAY_GO_ON.search(lines[0]) else 1
    for count in range(1, min(most_lines, len(lines)) + 1):
        with suppress(ValueError, RecursionError):
            return tomllib.loads("\n".join(lines[:count])), count
    return None, 1


def _table_key(header: Any) -> _Key:
    """The key of a parsed header such as `[[simulator.step]]`."""
    names = []
    while isinstance(header, dict) and header:
        [(name, header)] = header.items()
        names.append(name.lower())
    return tuple(names)


def _assignments(members: dict[str, Any], table: _Key, known: set[_Key]) -> str:
    shown = (f"{_written(name)} = {_value(value, (*table, name.lower()), known)}" for name, value in members.items())
    return ", ".join(shown)


def _value(value: Any, key: _Key, known: set[_Key]) -> str:
    is_own = any(own[: len(key)] == key for own in known)  # a setting, or a table of them
    if is_own and isinstance(value, dict):
        return f"{{{_assignments(value, key, known)}}}"
    if is_own and isinstance(value, list):
        return f"[{', '.join(_value(element, key, known) for element in value)}]"
    return json.dumps(value if key in known else HIDDEN, ensure_ascii=False, default=str)


def _written(name: str) -> str:
    return name if _BARE_KEY.fullmatch(name) else json.dumps(name, ensure_ascii=False)
