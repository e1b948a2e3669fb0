"""Set a rig up."""

from __future__ import annotations

from importlib.resources import files
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import click

from daqmon.cli import options
from daqmon.cli.output import complain, say

if TYPE_CHECKING:
    from daqmon.config import Config


@click.command()
@click.argument("file", type=options.PATH, default="daqmon.toml")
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
    say(f"wrote {file}; edit it, then check it with `daqmon doctor --config {file}`")


@click.command()
@click.option("--live", "live_s", type=options.Number(0, 3_600), default=0, metavar="SECONDS", help="Tap test.")
@options.state_and_config
def doctor(state_dir: Path, config: Config, live_s: float) -> None:
    """Check the host, driver, module, sensors, commands and thermometer.

    Exits 1 if any check fails. With --live, it shows levels while you tap each sensor and apply a command.
    """
    from daqmon.rig.configured import configured_rig
    from daqmon.workflows.doctor import check_host
    from daqmon.workflows.rig_checks import check_rig

    rig = configured_rig(config, None, paced=True)
    failed = False
    for finding in chain(check_host(config, state_dir), check_rig(rig, config, state_dir, live_s, complain)):
        say(f"{finding.state:4}  {finding.subject}: {finding.text}")
        failed |= finding.state == "FAIL"
    raise SystemExit(int(failed))
