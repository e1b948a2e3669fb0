"""The `run` and `simulate` commands."""

from __future__ import annotations

import gc
from pathlib import Path
from typing import Any

import click

from daqmon.base.options import Number, any_case
from daqmon.base.system import BENCH_STATE_DIR
from daqmon.cli import options
from daqmon.cli.history import event_line
from daqmon.cli.options import PATH
from daqmon.cli.output import echo
from daqmon.files.read_options import ReadOptions


@click.command()
@options.config_file
@click.option("--simulate", "simulated", is_flag=True, help="Use a simulated breaker, with a model of its own.")
@click.option("--replay", type=PATH, metavar="FILE", help="Stream a recording whose last channel is the command.")
@click.option("--model", "model_file", type=PATH, metavar="FILE", help="Judge by this file, not the approved model.")
@options.given_state_dir
@click.option("--operations", type=click.IntRange(1), metavar="N", help="Exit after N verdicts.")
@click.option("--fast", is_flag=True, help="Drop real-time pacing, and wait for analysis.")
@click.option("--log-format", type=any_case("text", "json"))
@options.reading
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
    """Capture, judge and log each operation.

    Beside --simulate or --replay, a configuration gives the breaker's name, sensors, trigger and log format.
    Its state directory and log file are used only if its device is simulated.
    The options from --channel on describe a --replay file.
    """
    if (simulated and replay) or not (config_file or simulated or replay):
        raise click.UsageError("give one of --config FILE, --simulate and --replay FILE")
    gc.disable()  # imports leave little garbage, and searching for it would delay the arming
    try:
        from daqmon.config import Config, load_config
        from daqmon.monitor import daemon
        from daqmon.monitor.active_model import LoadedModel
        from daqmon.rig.configured import configured_rig, replay_rig
    finally:
        gc.enable()

    config = load_config(config_file) if config_file else Config(breaker="bench")
    if log_format:
        config = config.with_keys("log", format=log_format)
    state_dir = options.named_state_dir(state_dir, config_file)
    if model_file and (simulated or replay) and not model_file.exists():
        # At a substation capture goes on without it, but here it can only be a typing mistake.
        raise click.BadParameter(f"{model_file} does not exist", param_hint="--model")
    borrows_field_config = (simulated or replay) and config.device.kind != "simulated"
    state_dir = state_dir or (BENCH_STATE_DIR if borrows_field_config else config.state_path)
    if borrows_field_config:
        # The service's own log file stays free of bench lines.
        config = config.with_keys("log", file=None)
    if simulated:
        config = config.with_keys("device", kind="simulated")
    pinned = LoadedModel.of_file(model_file) if model_file else None
    window_ms = read.window_ms or config.trigger.window_ms
    if pinned and pinned.model:
        window_ms = max(window_ms, pinned.model.window_ms)
    config = config.with_keys("trigger", window_ms=window_ms)
    if replay:
        rig, config = replay_rig(replay, read, config, paced=not fast)
    else:
        rig = configured_rig(config, state_dir, paced=not fast)
    daemon.run(rig, config, daemon.RunOptions(state_dir, pinned, simulated, operations, fast))


@click.command()
@click.argument("condition", metavar="[FAULT]", default="normal")
@click.option(
    "--action",
    type=any_case("open", "close", "cycle", "reclose", "tap"),
    default="open",
    help="A cycle opens and then closes; a reclose is O-0.3 s-CO; a tap is for `doctor --live`.",
)
@click.option(
    "--stage",
    type=any_case("opening", "closing", "close_open"),
    help="The one part of a cycle or reclose that has the fault; by default, its openings.",
)
@click.option("--count", type=click.IntRange(1, 1_000_000), default=1, metavar="N")
@click.option("--severity", type=Number(0, 5), default=1.0, help="0 is healthy, and 1 a plain case.")
@click.option("--sensor", metavar="NAME", help="The one pole that has the fault.")
@click.option("--pole", metavar="NAME", help="The one pole that is told to open or close.")
@click.option("--second-coil", is_flag=True, help="Trip by a coil that is not wired to daqmon.")
@click.option(
    "--recharge",
    "recharge_s",
    type=Number(0, 600),
    default=0,
    metavar="SECONDS",
    help="Wind the spring for this long after each closing.",
)
@click.option("--temperature", "temperature_c", type=Number(-50, 70), metavar="CELSIUS", help="At the breaker.")
@click.option("--supply", "supply_percent", type=Number(60, 120), default=100, metavar="PERCENT", help="Of the usual.")
@options.state
def simulate(state_dir: Path, **asked: Any) -> None:
    """Operate the simulated breaker of a running daemon.

    FAULT is normal, core_jam, loose_base, poor_lubrication or another that an unknown one lists.
    """
    from daqmon.config import validated
    from daqmon.rig.simulator_control import operate
    from daqmon_drivers.settings import Step

    step = validated(Step, asked)
    no_event = "tapped" if step.action == "tap" else "the daemon recorded nothing of this operation"
    for event in operate(state_dir, step):
        echo(event_line(event) if event else no_event)
