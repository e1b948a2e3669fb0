"""Options that several commands share."""

import functools
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from inspect import signature
from pathlib import Path
from sqlite3 import Connection
from typing import TYPE_CHECKING, Any

import click

from daqmon.base.errors import DaqmonError
from daqmon.base.options import Handler, gathered, together
from daqmon.base.system import SYSTEM_CONFIG, login
from daqmon.cli.output import echo
from daqmon.files.read_options import ReadOptions

if TYPE_CHECKING:
    from daqmon.config import Config

PATH = click.Path(path_type=Path, readable=False)
ID = click.IntRange(1, 2**62)


def _moment_s(_ctx: click.Context, _param: click.Parameter, text: str | None) -> float | None:
    try:
        moment = datetime.fromisoformat(text) if text else None
    except ValueError as error:
        raise click.BadParameter("write it as 2026-03-31 or 2026-03-31T14:30, in UTC") from error
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() if moment else None


as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")
author = click.option("--by", "author", metavar="NAME", default=login, help="Who does this; your login by default.")
note = click.option("--note", default="", help="Why, for the audit trail.")
new_fault = click.option("--new", "is_new", is_flag=True, help="The label is a new fault, though like a known one.")
method = click.option("--method", metavar="NAME", help="aligned-mlc (the default), vmd-mlc or segment-oro.")
config_file = click.option("--config", "config_file", type=PATH, metavar="FILE", help="The configuration.")
given_state_dir = click.option("--state-dir", type=PATH, metavar="DIR", help="Where the archive is kept.")
period = together(
    click.option("--since", "since_s", metavar="TIME", callback=_moment_s, help="From this UTC date or time."),
    click.option("--until", "until_s", metavar="TIME", callback=_moment_s, help="Up to, not including, this one."),
)
# How to read recordings, which the handler gets as `read`. The first is for commands that judge or learn from them.
reading_for_analysis = gathered(ReadOptions, "read")
reading = gathered(ReadOptions, "read", but=("kind", "conditions"))


def out_file(help_text: str, *, required: bool = True) -> Callable[[Handler], Handler]:
    """Add `--out FILE`, which the handler gets as `out`. It is refused if it is one of the command's own inputs."""

    def decorate(handler: Handler) -> Handler:
        @functools.wraps(handler)
        def checked(out: Path | None, **others: Any) -> None:
            if out and out.is_file() and any(file.is_file() and out.samefile(file) for file in _input_files(out)):
                raise DaqmonError(f"will not write over {out}: this command reads it; give another name")
            handler(out=out, **others)

        return click.option("--out", type=PATH, metavar="FILE", required=required, help=help_text)(checked)

    return decorate


def _input_files(out: Path) -> Iterator[Path]:
    """The files that the running command's other arguments and options stand for, and any status file beside `out`."""
    from daqmon.files.dataset import recordings_in
    from daqmon.files.formats.comtrade import pair_of
    from daqmon.status import status_file

    paths = [SYSTEM_CONFIG, out.with_name(status_file.FILE_NAME)]  # it is the daemon's lock too
    for name, given in click.get_current_context().params.items():
        values = given if isinstance(given, tuple) else (given,)
        if name != "out":
            paths += [Path(value) for value in values if isinstance(value, os.PathLike)]
    for path in paths:
        with suppress(OSError):  # what cannot be reached is not read either
            for file in recordings_in(path) if path.is_dir() else [path]:
                yield from pair_of(file)


def named_state_dir(state_dir: Path | None, config_file: Path | None) -> Path | None:
    """The state directory that `--state-dir` names, or else `DAQMON_STATE_DIR`.

    `--config` overrides the variable, or one set for one breaker would redirect a command meant for another.
    """
    variable = None if config_file else os.environ.get("DAQMON_STATE_DIR")
    return state_dir or (Path(variable) if variable else None)


def _located(state_dir: Path | None, config_file: Path | None, needs_config: bool) -> tuple[Path, "Config"]:
    """The state directory and configuration. With neither option, those of the installed service, or else the bench."""
    from daqmon.config import Config, load_config, usual_state_dir
    from daqmon.status.status_file import read_status

    state_dir = named_state_dir(state_dir, config_file)
    if config_file:
        config = load_config(config_file)
        return state_dir or config.state_path, config
    if (needs_config or not state_dir) and SYSTEM_CONFIG.exists():
        config = load_config(SYSTEM_CONFIG)
        if not state_dir or state_dir.resolve() == config.state_path.resolve():
            return config.state_path, config
    state_dir = state_dir or usual_state_dir()
    daemon_status = read_status(state_dir) if needs_config and state_dir.is_dir() else None
    return state_dir, Config.from_model_table(daemon_status.model_table if daemon_status else {})


def state(handler: Handler) -> Handler:
    """Add the options that locate the state directory, passed as `state_dir`. A handler may take `config` too."""
    needs_config = "config" in signature(handler).parameters

    @functools.wraps(handler)
    def located(state_dir: Path | None, config_file: Path | None, **others: Any) -> None:
        state_dir, config = _located(state_dir, config_file, needs_config)
        if needs_config:
            others["config"] = config
        handler(state_dir=state_dir, **others)

    return together(given_state_dir, config_file)(located)


def archive(handler: Handler) -> Handler:
    """Open the archive for reading, and pass it to the handler as `db`."""

    @functools.wraps(handler)
    def opened(state_dir: Path, **others: Any) -> None:
        from daqmon.archive import database

        with database.opened(state_dir, "read") as db:
            handler(db=db, **others)

    return state(opened)


def writable_archive(handler: Handler) -> Handler:
    """Open the archive for writing, and pass it to the handler as `db`. The handler makes its own transactions."""

    @functools.wraps(handler)
    def opened(state_dir: Path, **others: Any) -> None:
        from daqmon.archive import defects
        from daqmon.archive.database import transaction
        from daqmon.migration import opened_for_change
        from daqmon.status.status_file import read_status

        with opened_for_change(state_dir) as db:
            # After a restore, a change must meet the defects that `status` shows, though no daemon has run since.
            if daemon_status := read_status(state_dir):
                with transaction(db):
                    defects.adopt(db, daemon_status.known_defects)
            handler(db=db, **others)

    return state(opened)


def change(handler: Handler) -> Handler:
    """Run the handler in one write transaction on `db`, and print the lines that it yields after the commit."""

    @functools.wraps(handler)
    def committed(db: Connection, **others: Any) -> None:
        from daqmon.archive.database import transaction

        with transaction(db):
            lines = list(handler(db=db, **others))
        for line in lines:
            echo(line)

    return writable_archive(committed)
