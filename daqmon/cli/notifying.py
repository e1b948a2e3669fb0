"""The `--notify` option and the `notify-test` command."""

import os
import re
import socket
import time
from pathlib import Path

import click

from daqmon.cli import options
from daqmon.cli.output import echo, echo_error

_VARIABLE = "DAQMON_NOTIFY"
# Apprise's own lists have commas. Taken for one URL, such a list would give the first host the others' passwords.
_SEPARATOR = re.compile(r"[,;\s]+(?=[a-z0-9]+://)", re.IGNORECASE)


def _with_environment(_ctx: click.Context, _param: click.Parameter, given: tuple[str, ...]) -> list[str]:
    """The URLs of the variable and of the option. With click's `envvar`, the option would hide the variable."""
    from_environment = _SEPARATOR.sub(" ", os.environ.get(_VARIABLE, "")).split()
    return [*from_environment, *(url for text in given for url in _SEPARATOR.split(text))]


urls = click.option(
    "--notify",
    "urls",
    metavar="URL",
    multiple=True,
    callback=_with_environment,
    help=f"An Apprise URL to notify. Other users can see this; put one with a password in {_VARIABLE}.",
)


@click.command()
@urls
@options.state
def notify_test(state_dir: Path, urls: list[str]) -> None:
    """Send one test message to each destination of notifications."""
    from daqmon.base.errors import DaqmonError
    from daqmon.outputs.notify import messages
    from daqmon.outputs.notify.destination import destinations
    from daqmon.status.station_reader import StationReader

    if not urls:
        raise DaqmonError(f"there is nowhere to send it; give --notify URL, or set {_VARIABLE}")
    message, failed = (
        messages.test_message(StationReader(state_dir).health().breaker, socket.gethostname(), time.time()),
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
