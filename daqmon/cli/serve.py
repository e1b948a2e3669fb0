"""The commands that only read and show: `serve`, `notify-test`, `demo` and `fleet`."""

import ipaddress
import os
import re
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Literal

import click

from daqmon.base.errors import DaqmonError
from daqmon.cli import options
from daqmon.cli.options import LOOPBACK, PORT, Handler
from daqmon.cli.output import echo, echo_error, echo_json, echo_table, simulated_mark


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
@options.page_host
def fleet(
    url: str, remember_days: int, as_json: bool, port: int | None, host: str, host_names: tuple[str, ...]
) -> None:
    """List every breaker that a Prometheus watches, worst first."""
    from daqmon.outputs.fleet import COMPARED, survey
    from daqmon.outputs.prometheus import Prometheus

    if as_json and port is not None:
        raise click.UsageError("--port serves a page, so it cannot go with --json")
    prometheus = Prometheus(url)
    if port is not None:
        from daqmon.serve import fleet_page
        from daqmon.serve.ports import Address

        fleet_page.serve(lambda: survey(prometheus, remember_days), Address(host, port), host_names, echo)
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


if TYPE_CHECKING:
    from daqmon.serve.supervisor import Supervisor

_DNP3_ADDRESS = click.IntRange(0, 65_519)  # the rest are reserved
_COMMON_ADDRESS = click.IntRange(1, 65_534)
_port = click.option("--port", type=PORT, default=8234, metavar="N", help="For the page and /metrics.")


_VARIABLE = "DAQMON_NOTIFY"
# Apprise's own lists have commas. Taken for one URL, such a list would give the first host the others' passwords.
_SEPARATOR = re.compile(r"[,;\s]+(?=[a-z0-9]+://)", re.IGNORECASE)


def _with_environment(_ctx: click.Context, _param: click.Parameter, given: tuple[str, ...]) -> list[str]:
    """The URLs of the variable and of the option. With click's `envvar`, the option would hide the variable."""
    from_environment = _SEPARATOR.sub(" ", os.environ.get(_VARIABLE, "")).split()
    return [*from_environment, *(url for text in given for url in _SEPARATOR.split(text))]


_urls = click.option(
    "--notify",
    "urls",
    metavar="URL",
    multiple=True,
    callback=_with_environment,
    help=f"An Apprise URL to notify. Other users can see this; put one with a password in {_VARIABLE}.",
)


def _protocol(prefix: str, name: str) -> Callable[[Handler], Handler]:
    """The `--PREFIX-port` and `--PREFIX-host` options of one SCADA protocol."""
    return options.together(
        click.option(f"--{prefix}-port", type=PORT, metavar="N", help=f"Serve {name} here; it is off by default."),
        click.option(f"--{prefix}-host", default=LOOPBACK, metavar="ADDRESS", help=f"Where {name} listens."),
    )


def _ip_address_groups(_ctx: click.Context, _param: click.Parameter, given: tuple[str, ...]) -> object:
    try:
        return tuple(tuple(str(ipaddress.ip_address(one.strip())) for one in text.split(",")) for text in given)
    except ValueError as error:
        raise click.BadParameter(str(error)) from error


@click.command()
@_port
@options.page_host
@_protocol("modbus", "Modbus TCP")
@_protocol("dnp3", "DNP3")
@click.option("--dnp3-address", type=_DNP3_ADDRESS, default=10, metavar="N", help="This outstation's link address.")
@click.option(
    "--dnp3-master",
    "dnp3_masters",
    type=_DNP3_ADDRESS,
    default=[1],
    multiple=True,
    metavar="N",
    help="A master's link address. Repeat it for each master, which then has its own queue of events.",
)
@click.option(
    "--dnp3-fragment-size",
    type=click.IntRange(249, 2_048),
    default=2_048,
    metavar="BYTES",
    help="The longest response.",
)
@click.option(
    "--dnp3-unsolicited",
    type=click.Choice(["on-request", "on", "off"]),
    default="on-request",
    help="Unsolicited responses. With `on`, the null response at a restart does not wait for the master.",
)
@click.option("--dnp3-level-2", is_flag=True, help="Send analog and counter events without times, as level 2 has them.")
@_protocol("iec104", "IEC 104")
@click.option("--iec104-address", type=_COMMON_ADDRESS, default=1, metavar="N", help="The common address.")
@click.option(
    "--iec104-master",
    "iec104_masters",
    multiple=True,
    callback=_ip_address_groups,
    metavar="IP[,IP]",
    help="Queue events for this master even before it first connects. Addresses given together share a queue.",
)
@_urls
@click.option(
    "--serve-dir",
    "--notify-dir",
    type=options.PATH,
    metavar="DIR",
    help="Where to keep notifications and SCADA events.",
)
@options.state
def serve(
    state_dir: Path,
    port: int,
    host: str,
    host_names: tuple[str, ...],
    modbus_port: int | None,
    modbus_host: str,
    dnp3_port: int | None,
    dnp3_host: str,
    dnp3_address: int,
    dnp3_masters: tuple[int, ...],
    dnp3_fragment_size: int,
    dnp3_unsolicited: Literal["on-request", "on", "off"],
    dnp3_level_2: bool,
    iec104_port: int | None,
    iec104_host: str,
    iec104_address: int,
    iec104_masters: tuple[tuple[str, ...], ...],
    urls: list[str],
    serve_dir: Path | None,
) -> None:
    """Serve the web page, metrics, SCADA and notifications, read-only."""
    from daqmon.outputs.serve_options import Dnp3Settings, Iec104Settings
    from daqmon.serve import scada, server
    from daqmon.serve.ports import Address

    protocols = []
    if modbus_port is not None:
        protocols.append(scada.modbus_at(Address(modbus_host, modbus_port)))
    if dnp3_port is not None:
        if dnp3_address in dnp3_masters:
            raise DaqmonError(f"--dnp3-address and --dnp3-master are both {dnp3_address}; they must differ")
        dnp3 = Dnp3Settings(dnp3_address, tuple(set(dnp3_masters)), dnp3_fragment_size, dnp3_unsolicited, dnp3_level_2)
        protocols.append(scada.dnp3_at(Address(dnp3_host, dnp3_port), dnp3))
    if iec104_port is not None:
        iec104 = Iec104Settings(iec104_address, iec104_masters)
        protocols.append(scada.iec104_at(Address(iec104_host, iec104_port), iec104))
    chosen = server.ServeOptions(Address(host, port), host_names, protocols, urls, serve_dir)
    server.serve(state_dir, chosen, lambda announcement, _supervisor: echo(announcement))


@click.command()
@_port
def demo(port: int) -> None:
    """Run a simulated breaker and its web page together.

    It runs until Ctrl-C, and keeps nothing.
    """
    from daqmon.serve import server
    from daqmon.serve.ports import Address

    with ExitStack() as stack:
        # Windows cannot delete the archive while a thread of the page still reads it.
        state_dir = stack.enter_context(TemporaryDirectory(prefix="daqmon-demo-", ignore_cleanup_errors=True))

        def start_daemon(announcement: str, supervisor: "Supervisor") -> None:
            echo(announcement)
            command = [sys.executable, "-m", "daqmon", "run", "--simulate", "--state-dir", state_dir]
            daemon = stack.enter_context(subprocess.Popen(command))
            stack.callback(daemon.terminate)
            supervisor.start("daemon", lambda: _report_failure(daemon))

        server.serve(Path(state_dir), server.ServeOptions(Address(LOOPBACK, port), demo=True), start_daemon)


def _report_failure(daemon: subprocess.Popen[bytes]) -> None:
    """Wait for the demo's daemon, and end the demo with an error if it dies. Ctrl-C ends it with 0."""
    if code := daemon.wait():
        raise DaqmonError(f"the demo's daemon has died, with exit code {code}; run `daqmon demo` again")


@click.command()
@_urls
@options.state
def notify_test(state_dir: Path, urls: list[str]) -> None:
    """Send one test message to each destination of notifications."""
    from daqmon.outputs.notify import messages
    from daqmon.outputs.notify.destination import destinations
    from daqmon.status.archive_reader import ArchiveReader

    if not urls:
        raise DaqmonError(f"there is nowhere to send it; give --notify URL, or set {_VARIABLE}")
    message, failed = (
        messages.test_message(ArchiveReader(state_dir).health().breaker, socket.gethostname(), time.time()),
        0,
    )
    for destination in destinations(urls):
        if problem := destination.send(message):
            echo_error(f"destination {destination.name} failed: {problem}")
            failed += 1
        else:
            echo(f"sent to destination {destination.name}")
    if failed:
        raise DaqmonError("the test message did not reach every destination; check the URL, and the link to it")
