"""IEC 104 over TCP: its connections, and each master's queue of changes."""

import asyncio
import socket
from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import deepcopy
from functools import partial

from hat.drivers import net
from hat.drivers.iec60870 import apci
from hat.drivers.iec60870.apci.transport import Transport

from daqmon.base.system import set_readable_at
from daqmon.outputs import iec104_objects as objects
from daqmon.outputs.connections import Connection, keep_accepting
from daqmon.outputs.poller import Cursor, PointChange, Poller
from daqmon.outputs.serve_options import ServeOptions

_ANY_MASTER = "IEC 104"  # the queue of what no master has acknowledged, from which a new one starts
_MOST_QUEUES = 64
_T1_S, _T2_S, _T3_S, _K, _W = 15, 10, 20, 12, 8  # the standard's defaults
_MOST_WAITING_REQUESTS = 1_024
_SHORTEST_FRAME_BYTES = 6
_FIRST_FRAME_WAIT_S = 2.0
_Message = tuple[bytes, Callable[[], None]]  # an ASDU, and what to do when it is acknowledged


def _name(hosts: Sequence[str]) -> str:
    return f"{_ANY_MASTER} {hosts[0]}"


def queue_names(options: ServeOptions) -> list[str]:
    """The names of the masters' queues in the event log."""
    return [_ANY_MASTER, *map(_name, options.iec104_masters)]


class Station:
    """The IEC 104 station's state that outlasts a connection."""

    def __init__(self, poller: Poller, options: ServeOptions) -> None:
        self.poller, self.address = poller, options.iec104_address
        self.initialised: set[str] = set()  # the queues whose masters have acknowledged the end of initialisation
        self._names = {host: _name(hosts) for hosts in options.iec104_masters for host in hosts}

    def queue_name(self, host: str) -> str:
        """The queue of the master at an IP address. One that was not configured gets its own at its first start."""
        name, cursors = self._names.get(host, _name([host])), self.poller.log.cursors
        if name not in cursors and len(cursors) < _MOST_QUEUES:
            cursors[name] = deepcopy(cursors[_ANY_MASTER])
        return name if name in cursors else _ANY_MASTER


class EventSender:
    """Sends each change once on a connection, while data transfer is started."""

    def __init__(self, station: Station, link: apci.Connection, host: str) -> None:
        self._station, self._link, self._host = station, link, host
        self._cursors: list[Cursor] = []  # the master's, and that of any master; none before the first start
        self._is_started = False
        self._sent_serial = self._sent_losses = 0
        self._discarded: list[_Message] = []  # the library discards what it has not sent when transfer stops

    def on_transfer_switched(self, is_started: bool) -> None:
        """Handle STARTDT or STOPDT. On a start, send whatever the master has not acknowledged."""
        was_started, self._is_started = self._is_started, is_started
        if was_started or not is_started:
            return
        station, log = self._station, self._station.poller.log
        name = station.queue_name(self._host)
        if not self._cursors and name not in station.initialised:
            self._queue((objects.end_of_initialisation(station.address), partial(station.initialised.add, name)))
        self._cursors = [log.cursors[name], log.cursors[_ANY_MASTER]]
        self._sent_losses = max(self._sent_losses, self._cursors[0].confirmed_losses)
        self._send_after(self._cursors[0])

    def send_new_changes(self) -> None:
        if self._is_started and self._link.is_open:
            self._send_after(Cursor())  # blank, so that another connection of the same master takes none from this one

    def _send_after(self, cursor: Cursor) -> None:
        log, address, losses = self._station.poller.log, self._station.address, self._cursors[0].losses
        messages, self._discarded = self._discarded, []
        if losses > self._sent_losses:
            messages.append((objects.events_lost(address, True), lambda: None))
            counts = [one.losses for one in self._cursors]
            messages.append((objects.events_lost(address, False), partial(self._confirm_losses, counts)))
        for change in log.unconfirmed(cursor, self._sent_serial):
            messages.append((objects.spontaneous(address, change.reading), partial(self._confirm, change)))
        self._sent_serial, self._sent_losses = log.serial, losses
        for message in messages:
            self._queue(message)

    def _queue(self, message: _Message) -> None:
        # A task for each, since a master may take ten seconds to acknowledge one. They start in order.
        self._link.async_group.spawn(self._send, message)

    async def _send(self, message: _Message) -> None:
        asdu, on_acknowledged = message
        with suppress(ConnectionError):
            try:
                await self._link.send(asdu, wait_ack=True)
                on_acknowledged()
            except apci.ConnectionDisabledError:
                self._discarded.append(message)
                self.send_new_changes()  # in case transfer has been started again already

    def _confirm_losses(self, counts: list[int]) -> None:
        for cursor, losses in zip(self._cursors, counts, strict=True):
            cursor.confirm_losses(losses)

    def _confirm(self, change: PointChange) -> None:
        for cursor in self._cursors:
            cursor.confirm(change)


async def serve(listener: socket.socket, poller: Poller, options: ServeOptions) -> None:
    """Answer the masters that connect, until cancelled."""
    await keep_accepting(listener, partial(_serve_connection, Station(poller, options)), may_idle=True)


async def _serve_connection(station: Station, connection: Connection) -> None:
    await _first_frame(connection.socket)
    host = connection.socket.getpeername()[0]  # raises if the client has gone, which the library does not expect
    link, poller = await _link_over(connection.socket), station.poller
    events = EventSender(station, link, host)
    link.register_enabled_cb(lambda _is_started: connection.mark_active())
    link.register_enabled_cb(events.on_transfer_switched)
    poller.listeners.add(events.send_new_changes)
    try:
        while True:
            asdu = bytes(await link.receive())
            connection.mark_active()
            if asdu[0] in objects.READ_TYPES:
                await poller.refresh()
                await asyncio.sleep(0)  # the changes go first, so that the master is left with the present values
            for answer in objects.answers(asdu, station.address, poller.present):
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
