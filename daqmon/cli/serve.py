"""The commands that only read and show: `serve`, `notify-test`, `demo` and `fleet`."""

import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from daqmon.base.errors import DaqmonError
from daqmon.base.options import click_options, gathered
from daqmon.cli import options
from daqmon.cli.output import echo, echo_error, echo_json, echo_table, simulated_mark
from daqmon.outputs.serve_options import NOTIFY_VARIABLE, PORT, PageHost, ServeOptions


@click.command()
@click.option(
    "--prometheus",
    "url",
    required=True,
    envvar="DAQMON_PROMETHEUS",
    metavar="URL",
    help="The Prometheus that scrapes the stations. Put one with a password in DAQMON_PROMETHEUS.",
)
@click.option(
    "--remember-days",
    type=click.IntRange(0, 3_650),
    default=14,
    metavar="N",
    help="How long to go on listing a station that Prometheus no longer scrapes.",
)
@options.as_json
@click.option("--port", type=PORT, metavar="N", help="Serve the list here as a page.")
@gathered(PageHost, "page")
def fleet(url: str, remember_days: int, as_json: bool, port: int | None, page: PageHost) -> None:
    """List every breaker that a Prometheus watches, worst first."""
    from daqmon.outputs.fleet import COMPARED, survey
    from daqmon.outputs.prometheus import Prometheus

    if as_json and port is not None:
        raise click.UsageError("--port serves a page, so it cannot go with --json")
    prometheus = Prometheus(url)
    if port is not None:
        from daqmon.serve import fleet_page

        fleet_page.serve(lambda: survey(prometheus, remember_days), page, port, echo)
        return
    breakers = survey(prometheus, remember_days)
    if as_json:
        for breaker in breakers:
            echo_json(breaker.public())
        return
    drifts = [f"{measure.heading} (sisters)" for measure in COMPARED]
    rows = (
        [
            one.name + simulated_mark(one.simulated),
            one.summary,
            one.condition,
            one.limit_reached,
            one.design,
            *(one.drifts.get(measure) for measure in COMPARED),
            one.page,
            one.reason,
        ]
        for one in breakers
    )
    echo_table(["breaker", "state", "condition", "limit reached", "design", *drifts, "page", "reason"], rows)


@click.command()
@gathered(ServeOptions, "chosen")
@options.state
def serve(state_dir: Path, chosen: ServeOptions) -> None:
    """Serve the web page, metrics, SCADA and notifications, read-only."""
    from daqmon.serve import server

    with server.serving(state_dir, chosen, echo) as supervisor:
        supervisor.wait()


@click.command(params=[click_options(ServeOptions)["port"]])
def demo(port: int) -> None:
    """Run a simulated breaker and its web page together.

    It runs until Ctrl-C, and keeps nothing.
    """
    from daqmon.serve import server

    with ExitStack() as stack:
        # Windows cannot delete the archive while a thread of the page still reads it.
        state_dir = stack.enter_context(TemporaryDirectory(prefix="daqmon-demo-", ignore_cleanup_errors=True))
        supervisor = stack.enter_context(server.serving(Path(state_dir), ServeOptions(port=port, demo=True), echo))
        command = [sys.executable, "-m", "daqmon", "run", "--simulate", "--state-dir", state_dir]
        daemon = stack.enter_context(subprocess.Popen(command))
        stack.callback(daemon.terminate)
        supervisor.start("daemon", lambda: _report_failure(daemon))
        supervisor.wait()


def _report_failure(daemon: subprocess.Popen[bytes]) -> None:
    """Wait for the demo's daemon, and end the demo with an error if it dies. Ctrl-C ends it with 0."""
    if code := daemon.wait():
        raise DaqmonError(f"the demo's daemon has died, with exit code {code}; run `daqmon demo` again")


@click.command(params=[click_options(ServeOptions)["notify_urls"]])
@options.state
def notify_test(state_dir: Path, notify_urls: tuple[str, ...]) -> None:
    """Send one test message to each destination of notifications."""
    from daqmon.outputs.notify import messages
    from daqmon.outputs.notify.destination import destinations
    from daqmon.status.archive_reader import ArchiveReader

    if not notify_urls:
        raise DaqmonError(f"there is nowhere to send it; give --notify URL, or set {NOTIFY_VARIABLE}")
    message = messages.test_message(ArchiveReader(state_dir).health().breaker, socket.gethostname(), time.time())
    failed = False
    for destination in destinations(notify_urls):
        if problem := destination.send(message):
            echo_error(f"destination {destination.name} failed: {problem}")
            failed = True
        else:
            echo(f"sent to destination {destination.name}")
    if failed:
        raise DaqmonError("the test message did not reach every destination; check the URL, and the link to it")
