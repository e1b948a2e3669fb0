"""Modbus TCP: a few registers to read, and a refusal for every other request."""

import asyncio
import socket
from collections.abc import Mapping
from typing import Any

from pymodbus.constants import ExcCodes
from pymodbus.pdu import ExceptionResponse, ModbusPDU
from pymodbus.server import ModbusTcpServer
from pymodbus.server.requesthandler import ServerRequestHandler
from pymodbus.simulator import DataType, SimData, SimDevice

from daqmon.outputs.connections import Connection, keep_accepting
from daqmon.outputs.poller import Poller
from daqmon.outputs.serve_options import ServeOptions
from daqmon.status.points import COUNT, POINTS, WORD, Reading, as_integer

_READS = (3, 4)  # holding registers mirror the input registers, for masters that can read nothing else
_NO_DELAY = -32_768
_LONGEST_DELAY = 32_767


def registers(readings: Mapping[str, Reading]) -> list[int]:
    """The value of every register, from address 0."""
    values: list[int] = []
    for point in sorted(POINTS.values(), key=lambda point: point.register):
        reading = readings[point.name]
        value = as_integer(reading)
        if point.kind is COUNT:
            values += divmod(value, WORD)
        elif point.name == "last_delay_ms":
            signed = _NO_DELAY if reading.value is None else max(-_LONGEST_DELAY, min(value, _LONGEST_DELAY))
            values.append(signed % WORD)
        else:
            values.append(min(value, WORD - 1))
    return values


class _Refusal(ExceptionResponse):
    """An exception response that replaces a request, so that pymodbus sends it rather than act."""

    async def datastore_update(self, context: Any, device_id: int) -> ModbusPDU:
        return self


class _Session(ServerRequestHandler):
    def __init__(self, server: ModbusTcpServer, connection: Connection) -> None:
        super().__init__(server, None, self._reads_only, None)  # type: ignore[no-untyped-call]
        self._connection = connection

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._connection.task.cancel()

    def pause_writing(self) -> None:
        """Close a client that goes on asking and reads no answers, which would pile up."""
        self._connection.task.cancel()

    def _reads_only(self, sending: bool, pdu: ModbusPDU) -> ModbusPDU:
        """Refuse all but reads. With read-only registers, pymodbus still takes file writes and "listen only"."""
        self._connection.mark_active()
        if sending or pdu.function_code in _READS:
            return pdu
        return _Refusal(pdu.function_code, ExcCodes.ILLEGAL_FUNCTION, pdu.dev_id, pdu.transaction_id)


def queue_names(_options: ServeOptions) -> list[str]:
    """Modbus has no events, so its masters have no queues."""
    return []


async def serve(listener: socket.socket, poller: Poller, _options: ServeOptions) -> None:
    """Answer the masters that connect, until cancelled."""

    async def refresh(_code: int, _start: int, _address: int, _count: int, held: list[int], _new: object) -> None:
        await poller.refresh()
        values = registers(poller.present)
        held[: len(values)] = values

    async def serve_connection(connection: Connection) -> None:
        loop = asyncio.get_running_loop()
        transport, _ = await loop.connect_accepted_socket(lambda: _Session(server, connection), connection.socket)
        try:
            await loop.create_future()  # the session answers, until this task is cancelled
        finally:
            transport.abort()

    block = SimData(0, count=len(registers(poller.present)), datatype=DataType.REGISTERS, readonly=True)
    server = ModbusTcpServer(SimDevice(0, block, action=refresh))
    await keep_accepting(listener, serve_connection)
