"""Show the archive to people and to the control room."""

import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from daqmon.cli import options
from daqmon.cli.output import say

_PORT = click.IntRange(0, 65_535)
_port = click.option("--port", type=_PORT, default=8234, metavar="N", help="For the page and /metrics.")


@click.command()
@_port
@click.option("--host", default="127.0.0.1", metavar="ADDRESS", help="Where the page listens. It has no password.")
@click.option("--allow-host", "names", metavar="NAME", multiple=True, help="A name, besides localhost, to answer to.")
@click.option("--modbus-port", type=_PORT, metavar="N", help="Serve Modbus TCP here; it is off by default.")
@click.option("--modbus-host", default="127.0.0.1", metavar="ADDRESS", help="Where Modbus listens.")
@options.state
def serve(
    state_dir: Path, port: int, host: str, names: tuple[str, ...], modbus_port: int | None, modbus_host: str
) -> None:
    """Serve the web page, Prometheus metrics and Modbus, read-only."""
    from daqmon.serve import server

    server.serve(state_dir, (host, port), names, None if modbus_port is None else (modbus_host, modbus_port), say)


@click.command()
@_port
def demo(port: int) -> None:
    """Run a simulated breaker and its web page together.

    It runs until Ctrl-C, and keeps nothing.
    """
    from daqmon.serve import server

    with ExitStack() as stack:
        state_dir = stack.enter_context(TemporaryDirectory(prefix="daqmon-demo-"))

        def start_daemon(announcement: str) -> None:
            say(announcement)
            command = [sys.executable, "-m", "daqmon", "run", "--simulate", "--state-dir", state_dir]
            stack.callback(stack.enter_context(subprocess.Popen(command)).terminate)

        server.serve(Path(state_dir), ("127.0.0.1", port), (), None, start_daemon)


COMMANDS: list[click.Command] = [serve]
