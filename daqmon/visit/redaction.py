"""Remove passwords and tokens from text that is to leave the station."""

import json
import os
import re
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, get_args
from urllib.parse import unquote

from pydantic import BaseModel

from daqmon.config import Config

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
