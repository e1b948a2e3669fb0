"""Show the archive to people and to the control room."""

import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from daqmon.cli import listening, notifying, options
from daqmon.cli.fleet import fleet
from daqmon.cli.output import say

_DNP3_ADDRESS = click.IntRange(0, 65_519)  # the rest are reserved
_COMMON_ADDRESS = click.IntRange(1, 65_534)
_port = click.option("--port", type=listening.PORT, default=8234, metavar="N", help="For the page and /metrics.")


@click.command()
@_port
@listening.page_host
@listening.protocol("modbus", "Modbus TCP")
@listening.protocol("dnp3", "DNP3")
@click.option("--dnp3-address", type=_DNP3_ADDRESS, default=10, metavar="N", help="This outstation's link address.")
@click.option("--dnp3-master", type=_DNP3_ADDRESS, default=1, metavar="N", help="The master's link address.")
@listening.protocol("iec104", "IEC 104")
@click.option("--iec104-address", type=_COMMON_ADDRESS, default=1, metavar="N", help="The common address.")
@notifying.urls
@click.option("--notify-dir", type=options.PATH, metavar="DIR", help="Where to keep what was sent.")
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
    dnp3_master: int,
    iec104_port: int | None,
    iec104_host: str,
    iec104_address: int,
    urls: list[str],
    notify_dir: Path | None,
) -> None:
    """Serve the web page, metrics, SCADA and notifications, read-only."""
    from daqmon.serve import scada, server
    from daqmon.serve.listening import Address

    protocols = []
    if modbus_port is not None:
        protocols.append(scada.modbus_at(Address(modbus_host, modbus_port)))
    if dnp3_port is not None:
        protocols.append(scada.dnp3_at(Address(dnp3_host, dnp3_port), dnp3_address, dnp3_master))
    if iec104_port is not None:
        protocols.append(scada.iec104_at(Address(iec104_host, iec104_port), iec104_address))
    server.serve(state_dir, server.Options(Address(host, port), host_names, protocols, urls, notify_dir), say)


@click.command()
@_port
def demo(port: int) -> None:
    """Run a simulated breaker and its web page together.

    It runs until Ctrl-C, and keeps nothing.
    """
    from daqmon.serve import server
    from daqmon.serve.listening import Address

    with ExitStack() as stack:
        state_dir = stack.enter_context(TemporaryDirectory(prefix="daqmon-demo-"))

        def start_daemon(announcement: str) -> None:
            say(announcement)
            command = [sys.executable, "-m", "daqmon", "run", "--simulate", "--state-dir", state_dir]
            stack.callback(stack.enter_context(subprocess.Popen(command)).terminate)

        server.serve(Path(state_dir), server.Options(Address(listening.LOOPBACK, port), demo=True), start_daemon)


COMMANDS: list[click.Command] = [serve, notifying.notify_test, fleet]
