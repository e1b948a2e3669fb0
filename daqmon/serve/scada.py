"""Serve Modbus, DNP3 and IEC 104, on one thread."""

import asyncio
import logging
import socket
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from daqmon.base.errors import DaqmonError
from daqmon.outputs import modbus
from daqmon.outputs.poller import Poller
from daqmon.outputs.serve_options import Dnp3Settings, Iec104Settings
from daqmon.outputs.state_file import WRITE_TIMEOUT_S, reserved
from daqmon.serve.ports import BACKLOG, Address, listen
from daqmon.serve.supervisor import Supervisor
from daqmon.status.archive_reader import ArchiveReader

EVENTS_FILE_NAME = "scada-events.json"


@dataclass(frozen=True)
class Protocol:
    """One SCADA protocol that is to be served: its address, and how to start its server."""

    name: str
    option_prefix: str
    address: Address
    start: Callable[[Poller, socket.socket], Awaitable[object]]  # gives its server
    masters: Sequence[str] = ()  # the names of their queues in the event log


def modbus_at(address: Address) -> Protocol:
    return Protocol("Modbus", "modbus-", address, modbus.start)


def dnp3_at(address: Address, settings: Dnp3Settings) -> Protocol:
    with _needs_extra("DNP3"):
        from daqmon.outputs.dnp3 import master_names, start
    return Protocol("DNP3", "dnp3-", address, partial(start, settings=settings), master_names(settings))


def iec104_at(address: Address, settings: Iec104Settings) -> Protocol:
    with _needs_extra("IEC 104"):
        from daqmon.outputs.iec104 import master_names, start
    return Protocol("IEC 104", "iec104-", address, partial(start, settings=settings), master_names(settings))


@contextmanager
def _needs_extra(name: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise DaqmonError(f"{name} needs the scada extra: pip install 'daqmon[scada]'") from error


@contextmanager
def serving(
    supervisor: Supervisor, reader: ArchiveReader, protocols: Sequence[Protocol], folder: Path
) -> Iterator[list[str]]:
    """Serve the protocols, with their events kept in `folder`. Gives a phrase for each that says where it listens."""
    for library in ("pymodbus", "py1815", "hat"):
        logging.getLogger(library).setLevel(logging.CRITICAL)  # or any port scan fills the journal
    logging.getLogger("asyncio").setLevel(logging.ERROR)  # it warns of each write to a master that has just gone
    listening = [(protocol, *listen(protocol.address, protocol.option_prefix)) for protocol in protocols]
    masters = [name for protocol in protocols for name in protocol.masters]
    with reserved(folder / "scada.lock", EVENTS_FILE_NAME, "SCADA events") if masters else nullcontext():
        poller = Poller(reader, folder / EVENTS_FILE_NAME if masters else None, masters)
        loop = asyncio.SelectorEventLoop()  # Windows' default loop has no `add_reader`, which IEC 104 needs

        async def serve() -> None:
            servers = []  # held, so that none is collected
            for protocol, listener, _ in listening:
                servers.append(await protocol.start(poller, listener))
                listener.listen(BACKLOG)  # asyncio has just cut it to the number that it accepts at once
            await poller.run()

        supervisor.start("scada", lambda: loop.run_until_complete(serve()))
        try:
            yield [f"{protocol.name} on {address}" for protocol, _, address in listening]
        finally:
            # Or the next start would repeat the events that were confirmed last.
            with suppress(TimeoutError):
                asyncio.run_coroutine_threadsafe(poller.save(), loop).result(WRITE_TIMEOUT_S)
