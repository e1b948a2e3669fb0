"""Modbus TCP: a few registers to read, and a refusal for every other request."""

import asyncio
import socket
from collections.abc import Mapping
from typing import Any, cast

from pymodbus.constants import ExcCodes
from pymodbus.pdu import ExceptionResponse, ModbusPDU
from pymodbus.server import ModbusTcpServer
from pymodbus.server.requesthandler import ServerRequestHandler
from pymodbus.simulator import DataType, SimData, SimDevice

from daqmon.outputs.connections import ACCEPTED_AT_ONCE, Connections
from daqmon.outputs.live import Live
from daqmon.outputs.point_map import COUNTS, REGISTERS, WORD, whole
from daqmon.status.points import Reading

_READS = (3, 4)  # holding registers mirror the input registers, for masters that can read nothing else
_NO_DELAY = -32_768
_LONGEST_DELAY = 32_767


def registers(readings: Mapping[str, Reading]) -> list[int]:
    """From address 0."""
    values: list[int] = []
    for name in REGISTERS:
        value = whole(readings[name])
        if name in COUNTS:
            values += divmod(value, WORD)
        elif name == "last_delay_ms":
            signed = _NO_DELAY if readings[name].value is None else max(-_LONGEST_DELAY, min(value, _LONGEST_DELAY))
            values.append(signed % WORD)
        else:
            values.append(min(value, WORD - 1))
    return values


class _Refusal(ExceptionResponse):
    """Stands in for a request, and is its own answer."""

    async def datastore_update(self, context: Any, device_id: int) -> ModbusPDU:
        return self


class _Session(ServerRequestHandler):
    def __init__(self, server: ModbusTcpServer, connections: Connections) -> None:
        super().__init__(server, None, self._reads_only, None)  # type: ignore[no-untyped-call]
        self._connections = connections

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self._connection = self._connections.admit(cast(asyncio.Transport, transport).abort)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._connections.forget(self._connection)

    def pause_writing(self) -> None:
        """It goes on asking and reads no answers, which would pile up."""
        self._connection.close()

    def _reads_only(self, sending: bool, pdu: ModbusPDU) -> ModbusPDU:
        """Read-only registers would not do: pymodbus also accepts file writes and a "listen only" command."""
        self._connection.heard()
        if sending or pdu.function_code in _READS:
            return pdu
        return _Refusal(pdu.function_code, ExcCodes.ILLEGAL_FUNCTION, pdu.dev_id, pdu.transaction_id)


async def start(live: Live, listener: socket.socket) -> object:
    async def refresh(_code: int, _start: int, _address: int, _count: int, held: list[int], _new: object) -> None:
        await live.refresh()
        values = registers(live.present)
        held[: len(values)] = values

    block = SimData(0, count=len(registers(live.present)), datatype=DataType.REGISTERS, readonly=True)
    server, connections = ModbusTcpServer(SimDevice(0, block, action=refresh)), Connections()
    connections.time_out()
    loop = asyncio.get_running_loop()
    return await loop.create_server(lambda: _Session(server, connections), sock=listener, backlog=ACCEPTED_AT_ONCE)
