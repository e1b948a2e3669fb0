"""The commands for a site visit: `record`, `compare` and `support`."""

from __future__ import annotations

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from daqmon.base.disk import write_text
from daqmon.base.errors import DaqmonError
from daqmon.base.options import Number
from daqmon.base.text import counted
from daqmon.cli import options
from daqmon.cli.options import PATH
from daqmon.cli.output import echo, echo_error, echo_json, echo_table, simulated_mark
from daqmon.files.read_options import KIND, ReadOptions

if TYPE_CHECKING:
    from daqmon.config import Config
    from daqmon.visit.recorder import Recorded
    from daqmon.visit.result import Result


@click.command()
@click.option("--operations", type=click.IntRange(1, 1_000), metavar="N", help="Write N operations, a file each.")
@click.option("--seconds", type=Number(0.1, 3_600), metavar="S", help="Or the raw stream, for `run --replay`.")
@click.option("--out", type=PATH, metavar="PATH", required=True, help="A folder, or with --seconds a .wav file.")
@click.option("--temperature", "temperature_c", type=Number(-70, 100), metavar="CELSIUS", help="At the mechanism.")
@click.option(
    "--simulate",
    "fault",
    is_flag=False,
    flag_value="normal",
    metavar="[FAULT]",
    help="Use a simulated breaker: healthy, or with a fault such as core_jam.",
)
@options.state
def record(
    state_dir: Path,
    config: Config,
    operations: int | None,
    seconds: float | None,
    out: Path,
    temperature_c: float | None,
    fault: str | None,
) -> None:
    """Record operations to files, with no service or archive.

    It prints each operation's figures as it comes. Ctrl-C stops it, and keeps what has been recorded.
    """
    if (operations is None) == (seconds is None):
        raise click.UsageError("give one of --operations N and --seconds S")
    if seconds and temperature_c is not None:
        raise click.UsageError("a raw stream holds no temperature; --temperature goes with --operations")
    from daqmon.rig.configured import configured_rig
    from daqmon.rig.simulator_control import with_simulator_script
    from daqmon.status.status_file import is_running
    from daqmon.visit.recorder import record_operations, record_stream

    config = with_simulator_script(config, fault)
    if config.device.kind != "simulated" and is_running(state_dir):
        raise DaqmonError("the daemon holds the device; stop the service first, or use `daqmon export --all`")
    rig = configured_rig(config, None, paced=True)
    with _stop_request() as stop:
        if seconds:
            if recorded_s := record_stream(rig, config, out, seconds, echo_error, stop):
                echo(f"wrote {out}: {recorded_s:.1f} s{simulated_mark(rig.simulated)}")
            return
        commands = 0
        for recorded in record_operations(rig, config, out, operations or 0, temperature_c, echo_error, stop):
            commands += recorded.capture.context.commanded
            _echo_operation(recorded)
        echo(f"recorded {counted(commands, 'operation')} of {operations} in {out}")


@contextmanager
def _stop_request() -> Iterator[Callable[[], bool]]:
    """Yield a function that says whether Ctrl-C or SIGTERM has come. Neither interrupts a capture or a write."""
    received: list[int] = []
    stopping = (signal.SIGINT, signal.SIGTERM)
    earlier = [signal.signal(number, lambda number, _: received.append(number)) for number in stopping]
    try:
        yield lambda: bool(received)
    finally:
        for number, handler in zip(stopping, earlier, strict=True):
            signal.signal(number, handler)


def _echo_operation(recorded: Recorded) -> None:
    from daqmon.domain.assessment import Assessment

    context, assessment = recorded.capture.context, recorded.assessment
    kind = recorded.capture.kind.replace("_", "-") if context.commanded else "movement with no command"
    figures = "; ".join(f"{name} {words}" for name, words in assessment.figures(context.sensors).items())
    echo(f"{recorded.path}:{simulated_mark(context.simulated)} {kind}" + (figures and f": {figures}"))
    for name, pole in assessment.channels.items() if len(assessment.channels) > 1 else ():
        own = Assessment(verdict=pole.verdict, measures=pole.measures).figures()
        echo(f"  sensor {name}: {'; '.join(f'{figure} {words}' for figure, words in own.items()) or pole.answer}")
    if context.commanded and assessment.details:
        echo(f"  {assessment.summary}")
    if assessment.advice:
        echo(f"  advice: {assessment.advice}")


@click.command()
@click.argument("before", type=PATH)
@click.argument("after", type=PATH)
@click.option("--sister", is_flag=True, help="They are two breakers of one design: compare the timing alone.")
@click.option("--kind", type=KIND, default="opening")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@options.out_file("Write a printable HTML report too.", required=False)
@options.reading
def compare(
    before: Path, after: Path, sister: bool, kind: str, as_json: bool, out: Path | None, read: ReadOptions
) -> None:
    """Compare the recordings of two visits, with no model.

    BEFORE and AFTER are each a recording, or a folder with a few. Exits 0 whatever the verdict.
    """
    from daqmon.domain.capture import Kind
    from daqmon.visit.comparison import compare_visits
    from daqmon.visit.recordings import read_visits

    visits = read_visits(before, after, read, Kind(kind))
    result = compare_visits(*visits, sister=sister)
    if out:
        from daqmon.web.reports import comparison_report

        write_text(out, comparison_report(result, *visits))
    if as_json:
        echo_json(result.model_dump(mode="json"))
        return
    echo(f"{result.verdict}{simulated_mark(result.simulated)}: {'; '.join(result.evidence)}")
    echo(f"first {result.kind}: {'; '.join([result.first_trip.verdict, *result.first_trip.evidence])}")
    echo(f"advice: {result.advice}")
    for note in result.notes:
        echo(f"note: {note}")
    for name, sensor in result.sensors.items():
        _echo_sensor(f"sensor {name}, {result.kind}s", sensor)
    if out:
        echo(f"wrote {out}")


def _echo_sensor(heading: str, sensor: Result) -> None:
    rows = [
        [
            f"{one.feature} ({one.unit})",
            f"{one.change:+z.1f}",
            f"±{one.limit:.1f}",
            *(None if scatter is None else f"{scatter:.2f}" for scatter in (one.scatter_before, one.scatter_after)),
            "changed" if one.changed else "",
        ]
        for one in sensor.features
    ]
    if rows:
        echo()
        echo_table([heading, "change", "limit", "scatter before", "scatter after", ""], rows)
    for title, points in sensor.curves.items():
        echo()
        echo_table(["at, ms", *(f"{at:.0f}" for at, _ in points)], [[title, *(f"{by:+z.1f}" for _, by in points)]])


@click.command()
@options.out_file("The zip file to write.")
@click.option(
    "--recordings", type=PATH, metavar="PATH", multiple=True, help="Add this file or folder from `daqmon record`."
)
@options.given_state_dir
@options.config_file
def support(out: Path, recordings: tuple[Path, ...], state_dir: Path | None, config_file: Path | None) -> None:
    """Write one zip to send when something fails.

    It works when the daemon, the driver, the archive or the configuration does not. It sends nothing.
    """
    from daqmon.visit.support import write_bundle

    state_dir = options.named_state_dir(state_dir, config_file)
    for line in write_bundle(out, state_dir, config_file, recordings):
        echo(line)
    echo(f"wrote {out}")
