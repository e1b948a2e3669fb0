"""IEC 104's connections, over TCP."""

import asyncio
import socket
from contextlib import suppress

from hat.drivers import net
from hat.drivers.iec60870 import apci
from hat.drivers.iec60870.apci.transport import Transport

from daqmon.base.system import set_readable_at
from daqmon.outputs.connections import Connection, Connections
from daqmon.outputs.iec104 import requests
from daqmon.outputs.iec104.events import EventSender, Station
from daqmon.outputs.iec104.settings import Iec104Settings
from daqmon.outputs.poller import Poller

_T1_S, _T2_S, _T3_S, _K, _W = 15, 10, 20, 12, 8  # the standard's defaults
_MOST_WAITING_REQUESTS = 1_024
_SHORTEST_FRAME_BYTES = 6
_FIRST_FRAME_WAIT_S = 2.0
_ACCEPT_AGAIN_S = 0.1


async def start(poller: Poller, listener: socket.socket, settings: Iec104Settings) -> object:
    """Start the IEC 104 server on a bound socket, and return its task, which the caller must keep."""
    listener.setblocking(False)
    return asyncio.create_task(_keep_accepting(listener, Station(poller, settings)))


async def _keep_accepting(listener: socket.socket, station: Station) -> None:
    connections = Connections()
    while True:
        try:
            client, _ = await asyncio.get_running_loop().sock_accept(listener)
        except OSError:  # the client has gone already, or there is no descriptor for it yet
            await asyncio.sleep(_ACCEPT_AGAIN_S)
            continue
        _admit(client, station, connections)
        await asyncio.sleep(0)  # or a burst of connections would push a master out before its first frame is read


def _admit(client: socket.socket, station: Station, connections: Connections) -> None:
    def close() -> None:
        task.cancel()

    def closed(_task: object) -> None:
        connections.remove(connection)
        client.close()

    connection = connections.admit(close)
    task = asyncio.create_task(_serve_connection(client, station, connection))
    task.add_done_callback(closed)


async def _serve_connection(client: socket.socket, station: Station, connection: Connection) -> None:
    with suppress(OSError):
        await _first_frame(client)
        host = client.getpeername()[0]  # raises if the client has gone, which the library does not expect
        link, poller = await _link_over(client), station.poller
        events = EventSender(station, link, host)
        link.register_enabled_cb(lambda _is_started: connection.mark_active())
        link.register_enabled_cb(events.on_transfer_switched)
        poller.listeners.add(events.send_new_changes)
        try:
            while True:
                asdu = bytes(await link.receive())
                connection.mark_active()
                if asdu[0] in requests.READ_TYPES:
                    await poller.refresh()
                    await asyncio.sleep(0)  # the changes go first, so that the master is left with the present values
                for answer in requests.answers(asdu, station.address, poller.present):
                    await link.send(answer)
                await link.drain()
        finally:
            poller.listeners.discard(events.send_new_changes)
            link.close()


async def _first_frame(client: socket.socket) -> None:
    """Wait a limited time for a client's first frame, before the connection is handed to hat-drivers.

    That library spends a millisecond on each connection, so idle ones are held here. A client that stays silent may be
    a standby master, so it is handed over too, and the library's test frames check it.
    """
    loop, arrived = asyncio.get_running_loop(), asyncio.Event()
    set_readable_at(client, _SHORTEST_FRAME_BYTES)
    loop.add_reader(client.fileno(), arrived.set)
    try:
        with suppress(TimeoutError):
            async with asyncio.timeout(_FIRST_FRAME_WAIT_S):
                await arrived.wait()
    finally:
        loop.remove_reader(client.fileno())
    set_readable_at(client, 1)


async def _link_over(client: socket.socket) -> apci.Connection:
    """The library's connection, which takes the socket over, and closes it when a test frame goes unanswered."""
    stream = await net.connect(net.TcpAddress(None, None), sock=socket.socket(fileno=client.detach()))
    return apci.Connection(
        Transport(stream),
        always_enabled=False,
        response_timeout=_T1_S,
        supervisory_timeout=_T2_S,
        test_timeout=_T3_S,
        send_window_size=_K,
        receive_window_size=_W,
        send_queue_size=0,  # no bound: the changes have one, and each answer is drained before the next
        receive_queue_size=_MOST_WAITING_REQUESTS,
    )
