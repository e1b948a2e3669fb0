"""The options of `daqmon serve`. The command line's are made from these."""

import ipaddress
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from daqmon.base.errors import DaqmonError
from daqmon.base.options import option

NOTIFY_VARIABLE = "DAQMON_NOTIFY"
PORT = click.IntRange(0, 65_535)
_LOOPBACK = "127.0.0.1"
_LINK_ADDRESS = click.IntRange(0, 65_519)  # DNP3 reserves the rest
# Apprise's own lists have commas. Taken for one URL, such a list would give the first host the others' passwords.
_SEPARATOR = re.compile(r"[,;\s]+(?=[a-z0-9]+://)", re.IGNORECASE)


def _with_environment(_ctx: click.Context, _param: click.Parameter, given: tuple[str, ...]) -> tuple[str, ...]:
    """The URLs of the variable and of the option. With click's `envvar`, the option would hide the variable."""
    from_environment = _SEPARATOR.sub(" ", os.environ.get(NOTIFY_VARIABLE, "")).split()
    return (*from_environment, *(url for text in given for url in _SEPARATOR.split(text)))


def _ip_addresses(text: str) -> tuple[str, ...]:
    return tuple(str(ipaddress.ip_address(one.strip())) for one in text.split(","))


def _port(protocol: str, name: str) -> Any:
    return option(f"--{protocol}-port", "N", f"Serve {name} here; it is off by default.", type=PORT)


def _host(protocol: str, name: str) -> Any:
    return option(f"--{protocol}-host", "ADDRESS", f"Where {name} listens.", _LOOPBACK)


@dataclass(frozen=True)
class PageHost:
    """Where a page listens: a station's, or the fleet's."""

    host: str = option("--host", "ADDRESS", "Where the page listens. It has no password.", _LOOPBACK)
    host_names: tuple[str, ...] = option(
        "--allow-host", "NAME", "A name, besides localhost, to answer to.", (), multiple=True
    )


@dataclass(frozen=True)
class ServeOptions(PageHost):
    """What `daqmon serve` serves, and where."""

    port: int = option("--port", "N", "For the page and /metrics.", 8234, type=PORT)
    modbus_port: int | None = _port("modbus", "Modbus TCP")
    modbus_host: str = _host("modbus", "Modbus TCP")
    dnp3_port: int | None = _port("dnp3", "DNP3")
    dnp3_host: str = _host("dnp3", "DNP3")
    dnp3_address: int = option("--dnp3-address", "N", "This outstation's link address.", 10, type=_LINK_ADDRESS)
    dnp3_masters: tuple[int, ...] = option(
        "--dnp3-master",
        "N",
        "A master's link address. Repeat it for each master, which then has its own queue of events.",
        (1,),
        type=_LINK_ADDRESS,
        multiple=True,
    )
    dnp3_fragment_bytes: int = option(
        "--dnp3-fragment-size", "BYTES", "The longest response.", 2_048, type=click.IntRange(249, 2_048)
    )
    dnp3_unsolicited: str = option(
        "--dnp3-unsolicited",
        None,
        "Unsolicited responses. With `on`, the null response at a restart does not wait for the master.",
        "on-request",
        type=click.Choice(["on-request", "on", "off"]),
    )
    dnp3_level_2: bool = option(
        "--dnp3-level-2", None, "Send analog and counter events with no times, as level 2 has.", False, is_flag=True
    )
    iec104_port: int | None = _port("iec104", "IEC 104")
    iec104_host: str = _host("iec104", "IEC 104")
    iec104_address: int = option("--iec104-address", "N", "The common address.", 1, type=click.IntRange(1, 65_534))
    iec104_masters: tuple[tuple[str, ...], ...] = option(
        "--iec104-master",
        "IP[,IP]",
        "Queue events for this master even before it first connects. Addresses given together share a queue.",
        (),
        type=_ip_addresses,
        multiple=True,
    )
    notify_urls: tuple[str, ...] = option(
        "--notify",
        "URL",
        f"An Apprise URL to notify. Other users can see this; put one with a password in {NOTIFY_VARIABLE}.",
        (),
        multiple=True,
        callback=_with_environment,
    )
    serve_dir: Path | None = option("--serve-dir", "DIR", "Where to keep notifications and SCADA events.", type=Path)
    demo: bool = False  # whether the page's commands must name the state directory

    def __post_init__(self) -> None:
        if self.dnp3_port is not None and self.dnp3_address in self.dnp3_masters:
            raise DaqmonError(f"--dnp3-address and --dnp3-master are both {self.dnp3_address}; they must differ")
