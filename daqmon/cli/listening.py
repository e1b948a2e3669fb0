"""The options that choose the address and port of each server."""

from collections.abc import Callable

import click

from daqmon.cli.options import Handler, together

LOOPBACK = "127.0.0.1"
PORT = click.IntRange(0, 65_535)

page_host = together(
    click.option("--host", default=LOOPBACK, metavar="ADDRESS", help="Where the page listens. It has no password."),
    click.option(
        "--allow-host", "host_names", metavar="NAME", multiple=True, help="A name, besides localhost, to answer to."
    ),
)


def protocol(prefix: str, name: str) -> Callable[[Handler], Handler]:
    """The `--PREFIX-port` and `--PREFIX-host` options of one SCADA protocol."""
    return together(
        click.option(f"--{prefix}-port", type=PORT, metavar="N", help=f"Serve {name} here; it is off by default."),
        click.option(f"--{prefix}-host", default=LOOPBACK, metavar="ADDRESS", help=f"Where {name} listens."),
    )
