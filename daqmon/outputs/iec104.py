"""IEC 104 over TCP: its connections, the answers to requests, and each master's queue of changes."""

import asyncio
import socket
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from functools import partial

from hat.drivers import iec104, net
from hat.drivers.iec104.encoder import Encoder
from hat.drivers.iec60870 import apci
from hat.drivers.iec60870.apci.transport import Transport
from hat.drivers.iec60870.encodings.iec104 import AsduType

from daqmon.base.system import set_readable_at
from daqmon.outputs import iec104_objects as objects
from daqmon.outputs.connections import Connection, Connections
from daqmon.outputs.iec104_objects import ADDRESSES, encode, encode_reading
from daqmon.outputs.poller import Cursor, PointChange, Poller
from daqmon.outputs.serve_options import Iec104Settings
from daqmon.status.points import Reading

_ANY_MASTER = "IEC 104"  # the queue of what no master has acknowledged, from which a new one starts
_MOST_QUEUES = 64
_Message = tuple[bytes, Callable[[], None]]  # an ASDU, and what to do when it is acknowledged


def _name(hosts: Sequence[str]) -> str:
    return f"{_ANY_MASTER} {hosts[0]}"


def master_names(settings: Iec104Settings) -> list[str]:
    """The names of the masters' queues in the event log."""
    return [_ANY_MASTER, *map(_name, settings.masters)]


class Station:
    """The IEC 104 station's state that outlasts a connection."""

    def __init__(self, poller: Poller, settings: Iec104Settings) -> None:
        self.poller, self.address = poller, settings.common_address
        self.initialised: set[str] = set()  # the queues whose masters have acknowledged the end of initialisation
        self._names = {host: _name(hosts) for hosts in settings.masters for host in hosts}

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
            messages.append((objects.events_lost(address, False), partial(self._confirm_losses, self._loss_counts())))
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

    def _loss_counts(self) -> list[int]:
        return [cursor.losses for cursor in self._cursors]

    def _confirm_losses(self, counts: list[int]) -> None:
        for cursor, losses in zip(self._cursors, counts, strict=True):
            cursor.confirm_losses(losses)

    def _confirm(self, change: PointChange) -> None:
        for cursor in self._cursors:
            cursor.confirm(change)


READ_TYPES = (AsduType.C_IC_NA.value, AsduType.C_RD_NA.value)

_Cause = iec104.CommandResCause
_EVERY_STATION = 0xFFFF
_STATION_INTERROGATION = 20
_CAUSE_BYTE = 2
_TEST_BIT, _NEGATIVE_BIT, _CAUSE_BITS = 0x80, 0x40, 0x3F
_COMMON_ADDRESS_BYTES, _OBJECT_ADDRESS_BYTES, _HEADER_BYTES = slice(4, 6), slice(6, 9), 6
_COMMAND_TYPES = {kind.value for kind in AsduType if kind.name.startswith(("C_", "P_"))}
_SUPPORTED_TYPES = (AsduType.C_IC_NA, AsduType.C_CI_NA, AsduType.C_RD_NA, AsduType.C_TS_TA)
_NAMES = {address: name for name, address in ADDRESSES.items()}


def answers(asdu: bytes, common_address: int, present: Mapping[str, Reading]) -> list[bytes]:
    """The ASDUs that answer a request."""
    if len(asdu) < _HEADER_BYTES:
        return []
    kind, cause = asdu[0], asdu[_CAUSE_BYTE] & _CAUSE_BITS
    if int.from_bytes(asdu[_COMMON_ADDRESS_BYTES], "little") not in (common_address, _EVERY_STATION):
        return [_refusal(asdu, _Cause.UNKNOWN_ASDU_ADDRESS)]
    if kind not in _COMMAND_TYPES:
        return [_refusal(asdu, _Cause.UNKNOWN_TYPE)]
    if kind != AsduType.C_RD_NA.value and cause != iec104.CommandReqCause.ACTIVATION.value:
        return [_refusal(asdu, _Cause.UNKNOWN_CAUSE)]
    request = _decode(asdu)
    if request is None:
        return [_refusal(asdu, _Cause.ACTIVATION_CONFIRMATION)]

    def reply(cause: iec104.CommandResCause) -> bytes:
        return encode(request._replace(asdu_address=common_address, cause=cause))

    def values(names: Iterable[str], cause: iec104.DataResCause) -> list[bytes]:
        return [encode_reading(common_address, present[name], cause, request.originator_address) for name in names]

    if isinstance(request, iec104.ReadMsg) and request.io_address in _NAMES:
        return values([_NAMES[request.io_address]], iec104.DataResCause.REQUEST)
    # The other requests are about the whole station, whose object address is 0.
    if isinstance(request, iec104.ReadMsg) or any(asdu[_OBJECT_ADDRESS_BYTES]):
        return [_refusal(asdu, _Cause.UNKNOWN_IO_ADDRESS)]
    if isinstance(request, iec104.TestMsg):
        return [reply(_Cause.ACTIVATION_CONFIRMATION)]
    if isinstance(request, iec104.InterrogationMsg) and request.request == _STATION_INTERROGATION:
        points = values(ADDRESSES, iec104.DataResCause.INTERROGATED_STATION)
    elif isinstance(request, iec104.CounterInterrogationMsg) and request.freeze is iec104.FreezeCode.READ:
        points = []  # there are no integrated totals
    else:
        return [_refusal(asdu, _Cause.ACTIVATION_CONFIRMATION)]
    return [reply(_Cause.ACTIVATION_CONFIRMATION), *points, reply(_Cause.ACTIVATION_TERMINATION)]


def _decode(asdu: bytes) -> iec104.Msg | None:
    """The request, or None for a control, a setting, or one that is garbled."""
    if AsduType(asdu[0]) in _SUPPORTED_TYPES:
        with suppress(ValueError, IndexError):
            return next(iter(Encoder().decode(asdu)), None)
    return None


def _refusal(asdu: bytes, cause: iec104.CommandResCause) -> bytes:
    """The request, mirrored as negative. It is made from the bytes, since the library cannot say no to every type."""
    mirrored = bytearray(asdu)
    mirrored[_CAUSE_BYTE] = (asdu[_CAUSE_BYTE] & _TEST_BIT) | _NEGATIVE_BIT | cause.value
    return bytes(mirrored)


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
                if asdu[0] in READ_TYPES:
                    await poller.refresh()
                    await asyncio.sleep(0)  # the changes go first, so that the master is left with the present values
                for answer in answers(asdu, station.address, poller.present):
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
