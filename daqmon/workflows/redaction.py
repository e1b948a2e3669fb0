"""Remove passwords and tokens from text that is to leave the station."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from daqmon.config import Config

HIDDEN = "***"

_VARIABLES = ("DAQMON_NOTIFY", "DAQMON_PROMETHEUS")
_SERVICE_ENVIRONMENT = "serve.env"
_SHORTEST_PASSWORD, _SHORTEST_TOKEN = 4, 8  # hiding a shorter word wherever it stands would garble the text

# Any part of a URL may be a token. Closing punctuation is left, so that JSON stays JSON.
_URL = re.compile(r"""(?<=\w://)\S*[^\s"'\\,}\]]""")
_STATED = re.compile(r"""((?:password|passwd|secret|token|api_?key)\\?["']? *[=:] *\\?["']?)[^\s"'\\]+""", re.I)
_QUOTED = r"""(?s:\"\"\".*?\"\"\"|'''.*?''')|"(?:\\.|[^"\\\n])*"|'[^'\n]*'"""
_KEY = r"""\b\w+|"(?:\\.|[^"\\\n])*"|'[^'\n]*'"""
_TOML_PART = re.compile(rf"(?P<comment>[ \t]{{0,99}}#.*)|(?P<key>{_KEY})[ \t]*=[ \t]*|{_QUOTED}")
_TOML_VALUE = re.compile(rf"{_QUOTED}|\[[^\]]*\]|.*")


def known_secrets(config_file: Path | None) -> list[str]:
    """The passwords and tokens in the URLs of the environment, and of `serve.env` beside the configuration."""
    texts = [os.environ.get(name, "") for name in _VARIABLES]
    if config_file:
        with suppress(OSError):  # only root can read it, and whoever cannot has only the general patterns
            texts.append((config_file.parent / _SERVICE_ENVIRONMENT).read_text(errors="replace"))
    secrets = set()
    for url in _URL.findall(" ".join(texts)):
        password = url.rpartition("@")[0].partition(":")[2]
        tokens = [part for part in re.split(r"[/:@?&=#,]", url) if len(part) >= _SHORTEST_TOKEN]
        secrets |= {*tokens, *re.findall(r"[?&]pass\w*=([^&]+)", url), password}
    secrets |= set(map(unquote, secrets))
    return sorted((secret for secret in secrets if len(secret) >= _SHORTEST_PASSWORD), key=len, reverse=True)


def redacted(text: str, secrets: Iterable[str]) -> str:
    """The text without these secrets, the rest of any URL after its scheme, or any value that is called a password."""
    for secret in secrets:
        text = text.replace(secret, HIDDEN)
    return _STATED.sub(rf"\g<1>{HIDDEN}", _URL.sub(HIDDEN, text))


def own_settings(toml: str) -> str:
    """A configuration without its comments, or the value of any key that daqmon does not have.

    The text need not be valid, and every line keeps its number unless a hidden value spans several.
    """
    schema = Config.model_json_schema()
    known = {key for table in (schema, *schema["$defs"].values()) for key in table.get("properties", ())}
    kept, at = [], 0
    while found := _TOML_PART.search(toml, at):
        kept.append(toml[at : found.start() if found["comment"] else found.end()])
        at = found.end()
        if found["key"] and found["key"].strip("\"'").lower() not in known and (value := _TOML_VALUE.match(toml, at)):
            kept.append(f'"{HIDDEN}"')
            at = value.end()
    return "".join([*kept, toml[at:]])
