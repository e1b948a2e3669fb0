"""Run the daemon, and operate its simulated breaker."""

from __future__ import annotations

import time
from pathlib import Path

import click

from daqmon.cli import options
from daqmon.cli.history import event_line
from daqmon.cli.options import PATH
from daqmon.cli.output import say
from daqmon.cli.read_options import reading
from daqmon.files.read_options import ReadOptions


@click.command()
@options.config_file
@click.option("--simulate", "simulated", is_flag=True, help="Use a simulated breaker, with a model of its own.")
@click.option("--replay", type=PATH, metavar="FILE", help="Stream a recording whose last channel is the command.")
@click.option("--model", "model_file", type=PATH, metavar="FILE", help="Judge by this file, not the approved model.")
@options.given_state_dir
@click.option("--operations", type=click.IntRange(1), metavar="N", help="Exit after N verdicts.")
@click.option("--fast", is_flag=True, help="Drop real-time pacing, and wait for analysis.")
@click.option("--log-format", type=click.Choice(["text", "json"], case_sensitive=False))
@reading
def run(
    config_file: Path | None,
    simulated: bool,
    replay: Path | None,
    model_file: Path | None,
    state_dir: Path | None,
    operations: int | None,
    fast: bool,
    log_format: str | None,
    read: ReadOptions,
) -> None:
    """Capture, judge and log each opening.

    Beside --simulate or --replay, a configuration gives the breaker's name, sensors, trigger and log format.
    Its state directory and log file are used only if its device is simulated.
    The options from --channel on describe a --replay file.
    """
    if (simulated and replay) or not (config_file or simulated or replay):
        raise click.UsageError("give one of --config FILE, --simulate and --replay FILE")
    from daqmon.config import BENCH_STATE_DIR, Config, load_config
    from daqmon.monitor import daemon
    from daqmon.rig.configured import configured_rig, replay_rig

    config = load_config(config_file) if config_file else Config(breaker="bench")
    if log_format:
        config = config.model_copy(update={"log": config.log.model_copy(update={"format": log_format})})
    state_dir = state_dir or (None if config_file else options.state_dir_from_environment())
    if model_file and (simulated or replay) and not model_file.exists():
        # At a substation capture goes on without it, but here it can only be a slip of the finger.
        raise click.BadParameter(f"{model_file} does not exist", param_hint="--model")
    borrows_field_config = (simulated or replay) and config.device.kind != "simulated"
    state_dir = state_dir or (BENCH_STATE_DIR if borrows_field_config else config.state_path)
    if borrows_field_config:
        # The service's own log file stays free of bench lines.
        config = config.model_copy(update={"log": config.log.model_copy(update={"file": None})})
    if simulated:
        config = config.model_copy(update={"device": config.device.model_copy(update={"kind": "simulated"})})
    if replay:
        rig, config = replay_rig(replay, read, config, paced=not fast)
    else:
        rig = configured_rig(config, state_dir, paced=not fast)
    daemon.run(rig, config, daemon.Options(state_dir, model_file, simulated, operations, fast))


@click.command()
@click.argument("condition", default="normal")
@click.option("--count", type=click.IntRange(1, 1_000_000), default=1, metavar="N")
@click.option("--severity", type=options.Number(0, 5), default=1.0, help="0 is healthy, and 1 a plain case.")
@click.option("--sensor", metavar="NAME", help="The one pole that has the condition.")
@options.state
def simulate(state_dir: Path, condition: str, count: int, severity: float, sensor: str | None) -> None:
    """Operate the simulated breaker of a running daemon.

    CONDITION is normal, core_jam, loose_base, poor_lubrication or another that an unknown one lists.
    """
    from pydantic import ValidationError

    from daqmon.archive import database, events
    from daqmon.base.errors import DaqmonError, first_problem
    from daqmon.rig.requests import request
    from daqmon.status.pulse import is_running, read_pulse
    from daqmon_drivers.settings import Step

    try:
        step = Step(condition=condition, severity=severity, sensor=sensor)
    except ValidationError as error:
        raise DaqmonError(first_problem(error)) from error
    pulse = read_pulse(state_dir)
    if not (is_running(state_dir) and pulse and pulse.source == "simulated"):
        raise DaqmonError(f"no simulated daemon is running on {state_dir}; daqmon never operates a real breaker")
    if sensor not in (None, *(levels.name for levels in pulse.sensors)):
        raise DaqmonError(f"no sensor is named {sensor!r}")
    with database.opened(state_dir) as db:
        last_id = max((event.id for event in events.latest(db, 1)), default=0)
        for _ in range(count):  # one at a time, so that Ctrl-C leaves no order standing
            request(state_dir, step)
            while not (
                (event := next(events.every(db, events.Filter(imported=False), last_id), None)) and event.software
            ):
                if not is_running(state_dir):
                    raise DaqmonError("the daemon stopped before the last operation")
                time.sleep(0.02)
            say(event_line(event))
            last_id = event.id
