"""The `init`, `doctor`, `backup` and `migrate` commands."""

from __future__ import annotations

from contextlib import closing
from dataclasses import asdict
from importlib.resources import files
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import click

from daqmon.base.batches import progress
from daqmon.base.errors import DaqmonError
from daqmon.base.options import Number
from daqmon.cli import options
from daqmon.cli.options import PATH
from daqmon.cli.output import echo, echo_error, echo_json

if TYPE_CHECKING:
    from daqmon.config import Config


@click.command()
@click.argument("file", type=PATH, default="daqmon.toml")
@click.option("--simulate", "simulated", is_flag=True, help="For a simulated breaker, to practise on.")
def init(file: Path, simulated: bool) -> None:
    """Write a commented configuration.

    FILE is daqmon.toml by default, and is never overwritten.
    """
    text = files("daqmon").joinpath("example.toml").read_text(encoding="utf-8")
    if simulated:
        text = text.replace('kind = "ni9234"   ', 'kind = "simulated"')
        text = text.replace('# state_dir = "/var/lib/daqmon"', 'state_dir = "state"            ')
        text = text.replace("# interval_s = 2.0", "interval_s = 0.5")
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("x", encoding="utf-8") as new:
        new.write(text)
    echo(f"wrote {file}; edit it, then check it with `daqmon doctor --config {file}`")


@click.command()
@click.option("--live", "live_s", type=Number(0, 3_600), default=0, metavar="SECONDS", help="Tap test.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@options.state
def doctor(state_dir: Path, config: Config, live_s: float, as_json: bool) -> None:
    """Check the host, driver, module, sensors, commands and thermometer.

    Exits 1 if any check fails. With --live, it shows levels while you tap each sensor and apply a command.
    If the daemon is running, the levels are the daemon's, and it stays armed.
    """
    from daqmon.doctor import check_host, check_rig

    checks = []
    for check in chain(check_host(config, state_dir), check_rig(config, state_dir, live_s, echo_error)):
        checks.append(check)
        if not as_json:
            echo(f"{check.state:4}  {check.subject}: {check.text}")
    failed = any(check.state == "FAIL" for check in checks)
    if as_json:
        echo_json({"ok": not failed, "findings": [asdict(check) for check in checks]})
    raise SystemExit(int(failed))


@click.command()
@click.argument("file", type=PATH)
@options.state
def backup(state_dir: Path, file: Path) -> None:
    """Copy the archive, models included, while the daemon runs.

    FILE must not exist yet.
    """
    from daqmon.archive import database
    from daqmon.migration import copy_archive

    if file.exists():
        raise DaqmonError(f"{file} exists already; give the name of a new file")
    with closing(database.connect_unmigrated(state_dir, "read")) as db, progress("copying") as report:
        copy_archive(db, file, report)
    echo(f"wrote {file}; to restore it, stop the daemon and put it in the state directory as {database.FILE_NAME}")


@click.command()
@options.state
def migrate(state_dir: Path) -> None:
    """Bring an earlier release's archive up to date.

    It is backed up first. The daemon does the same when it starts, as does any command that changes the archive.
    """
    from daqmon import migration

    saved = migration.migrate(state_dir)
    echo(f"migrated; the archive as it was is kept as {saved}" if saved else "the archive is up to date")
