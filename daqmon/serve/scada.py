"""Modbus, DNP3 and IEC 104, on one thread."""

import asyncio
import logging
import socket
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from daqmon.base.errors import DaqmonError
from daqmon.outputs import modbus
from daqmon.outputs.live import Live
from daqmon.serve.crew import Crew
from daqmon.serve.listening import BACKLOG, Address, listen
from daqmon.status.source import Source


@dataclass(frozen=True)
class Protocol:
    name: str
    option_prefix: str
    address: Address
    start: Callable[[Live, socket.socket], Awaitable[object]]  # gives its server


def modbus_at(address: Address) -> Protocol:
    return Protocol("Modbus", "modbus-", address, modbus.start)


def dnp3_at(address: Address, outstation: int, master: int) -> Protocol:
    with _extra_for("DNP3"):
        from daqmon.outputs.dnp3 import link
    return Protocol("DNP3", "dnp3-", address, partial(link.start, outstation=outstation, master=master))


def iec104_at(address: Address, common_address: int) -> Protocol:
    with _extra_for("IEC 104"):
        from daqmon.outputs.iec104 import link
    return Protocol("IEC 104", "iec104-", address, partial(link.start, common_address=common_address))


@contextmanager
def _extra_for(name: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise DaqmonError(f"{name} needs the scada extra: pip install 'daqmon[scada]'") from error


def start(crew: Crew, source: Source, protocols: Sequence[Protocol]) -> list[str]:
    """Says where each one listens."""
    for library in ("pymodbus", "dnp3", "hat"):
        logging.getLogger(library).setLevel(logging.CRITICAL)  # or any port scan fills the journal
    logging.getLogger("asyncio").setLevel(logging.ERROR)  # it warns of each write to a master that has just gone
    listening = [(protocol, *listen(protocol.address, protocol.option_prefix)) for protocol in protocols]
    live = Live(source)

    async def serve() -> None:
        servers = []  # held, so that none is collected
        for protocol, listener, _ in listening:
            servers.append(await protocol.start(live, listener))
            listener.listen(BACKLOG)  # asyncio has just cut it to the number that it accepts at once
        await live.follow()

    crew.start("scada", lambda: asyncio.run(serve()))
    return [f"{protocol.name} on {address}" for protocol, _, address in listening]
