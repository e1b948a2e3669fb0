"""Modbus TCP: a few registers to read, and a refusal for every other request."""

import asyncio
import threading
from concurrent.futures import Future
from typing import Any

from pymodbus.constants import ExcCodes
from pymodbus.pdu import ExceptionResponse, ModbusPDU
from pymodbus.server import ModbusTcpServer
from pymodbus.simulator import DataType, SimData, SimDevice

from daqmon.base.errors import DaqmonError
from daqmon.status.health import Health
from daqmon.status.points import readings
from daqmon.status.source import Source

_READS = (3, 4)  # holding registers mirror the input registers, for masters that can read nothing else
_NO_DELAY = -32_768
_WORD = 2**16


def registers(health: Health) -> list[int]:
    """From address 0, as docs/control-room.md lists them. New ones go at the end."""
    found = readings(health)

    def whole(name: str) -> int:
        return int(found[name].value or 0)

    delay_ms = found["last_delay_ms"].value
    values = [
        *map(whole, ("breaker_alarm", "monitor_failed", "last_verdict", "last_fault")),
        _NO_DELAY if delay_ms is None else round(10 * delay_ms),
        *divmod(whole("operations"), _WORD),
        *divmod(whole("last_operation_s"), _WORD),
        *map(whole, ("heartbeat", "simulated", "trend_warning", "monitor_warning", "maintenance")),
    ]
    return [value % _WORD for value in values]


class _Refusal(ExceptionResponse):
    """Stands in for a request, and is its own answer."""

    async def datastore_update(self, context: Any, device_id: int) -> ModbusPDU:
        return self


def _reads_only(sending: bool, pdu: ModbusPDU) -> ModbusPDU:
    """Read-only registers would not do: pymodbus also accepts file writes and a "listen only" command."""
    if sending or pdu.function_code in _READS:
        return pdu
    return _Refusal(pdu.function_code, ExcCodes.ILLEGAL_FUNCTION, pdu.dev_id, pdu.transaction_id)


def start(source: Source, address: tuple[str, int]) -> int:
    """Serve on a thread of its own, for as long as the process lives. Returns the port."""
    port: Future[int] = Future()

    async def refresh(_code: int, _start: int, _address: int, _count: int, held: list[int], _new: object) -> None:
        values = registers(await asyncio.to_thread(source.health))
        held[: len(values)] = values

    async def serve() -> None:
        block = SimData(0, count=len(registers(Health(False, None))), datatype=DataType.REGISTERS, readonly=True)
        server = ModbusTcpServer(SimDevice(0, block, action=refresh), address=address, trace_pdu=_reads_only)
        if await server.listen() and isinstance(server.transport, asyncio.Server):
            port.set_result(server.transport.sockets[0].getsockname()[1])
            await server.serving

    def run() -> None:
        try:
            asyncio.run(serve())
        finally:
            problem = "the port is taken or not allowed, or the address is not this host's"
            port.set_exception(DaqmonError("cannot serve Modbus on {}:{}: {}".format(*address, problem)))

    threading.Thread(target=run, name="modbus", daemon=True).start()
    return port.result()
