"""DNP3 over TCP, for several masters at once. py1815 does the link, transport and application layers."""

import asyncio
import socket
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from typing import cast

from py1815 import crc, link
from py1815.application import FunctionCode, ObjectHeader
from py1815.events import BinaryEvent, Event, EventBuffers, EventClass
from py1815.objects import BinaryPoint
from py1815.session import Session, _Block

from daqmon.outputs import dnp3_objects as objects
from daqmon.outputs.connections import ACCEPTED_AT_ONCE, Connections
from daqmon.outputs.dnp3_objects import Variation
from daqmon.outputs.poller import MOST_CHANGES, Cursor, EventLog, PointChange, Poller
from daqmon.outputs.serve_options import Dnp3Settings
from daqmon.status.points import PointKind

_CLASSES = {
    PointKind.FLAG: EventClass.CLASS_1,
    PointKind.NUMBER: EventClass.CLASS_2,
    PointKind.COUNT: EventClass.CLASS_3,
}
_KINDS_BY_GROUP = {default.group: kind for kind, default in objects.EVENT_DEFAULTS.items()}


@dataclass(frozen=True, kw_only=True)
class _LoggedEvent(BinaryEvent):
    """A change of any kind of point, in py1815's buffers. Only a flag is encoded from the inherited fields."""

    change: PointChange


class _Buffers(EventBuffers):
    """One connection's copy of a master's unconfirmed changes. A confirmation moves the master's cursor."""

    def __init__(self, log: EventLog, cursor: Cursor) -> None:
        super().__init__(capacity=MOST_CHANGES)
        self._log, self._cursor = log, cursor
        self._copied_serial = 0
        self._confirmed_losses = self._cursor.confirmed_losses
        self._copy(self._log.unconfirmed(self._cursor))

    def copy_new_changes(self) -> None:
        # With a blank cursor, so that another connection of the same master takes none from this one.
        self._copy(self._log.unconfirmed(Cursor(), self._copied_serial))

    def _copy(self, changes: list[PointChange]) -> None:
        for change in changes:
            reading = change.reading
            point = BinaryPoint(bool(reading.value), objects.quality_flags(reading))
            index, time_ms = objects.INDICES[reading.point], objects.time_ms(reading)
            self._buffer(_CLASSES[change.kind], _LoggedEvent(index, point, time_ms, self._next_order(), change=change))
        self._copied_serial = self._log.serial

    def drop(self, events: Iterable[Event]) -> None:
        confirmed = list(events)
        super().drop(confirmed)
        for event in confirmed:
            self._cursor.confirm(_change(event))

    def overflowed(self) -> bool:
        return super().overflowed() or self._cursor.losses > self._confirmed_losses

    @property
    def overflow_generation(self) -> int:
        return super().overflow_generation + self._cursor.losses

    def clear_overflow(self) -> None:
        super().clear_overflow()
        self._confirmed_losses = self._cursor.losses
        self._cursor.confirm_losses(self._confirmed_losses)


@dataclass(frozen=True)
class _PresentValues:
    poller: Poller

    def read_blocks(self, headers: Sequence[ObjectHeader]) -> list[bytes]:
        return objects.static_blocks(self.poller.present, headers)

    def read(self, headers: Sequence[ObjectHeader]) -> bytes:
        return b"".join(self.read_blocks(headers))


class MasterSession(Session):
    """The exchange with one master.

    py1815 has no counter events and no floating-point events, and no public way to add them, or to hold back the null
    response. Its private methods that choose and encode events are therefore extended here, and its version is pinned.
    """

    def __init__(self, poller: Poller, settings: Dnp3Settings, master_address: int, cursor: Cursor) -> None:
        self._log, self._cursor, self._settings = poller.log, cursor, settings
        self.buffers = _Buffers(self._log, cursor)
        self._was_asked = False  # whether the master has made a request, whose response showed it the restart
        self._is_silent = False  # whether it connected, and then made none
        super().__init__(
            _PresentValues(poller),
            events=self.buffers,
            outstation_address=settings.address,
            master_address=master_address,
            max_response=settings.fragment_bytes,
            unsolicited=settings.unsolicited != "off",
            restart_handler=lambda: 0,  # only this session restarts, so the master need not wait
        )

    def connection_reset(self) -> None:
        """Start again from what the master has confirmed, on whichever connection."""
        super().connection_reset()
        self._events = self.buffers = _Buffers(self._log, self._cursor)
        self._is_silent = False

    def note_silence(self) -> None:
        """Note that the master has connected and asked nothing. It may be waiting for unsolicited responses."""
        self._is_silent = True

    def note_request(self) -> None:
        """Note that a request has come, before it is handled."""
        self._was_asked = True
        if not self._may_initiate:
            self._awaited = None  # or a master that never confirms a null response would wait for its answer

    @property
    def _may_initiate(self) -> bool:
        """Whether unsolicited responses may go. With `on-request`, a master that only polls is spared the null one."""
        if self._settings.unsolicited != "on-request" or self.unsolicited_classes:
            return True
        return self._is_silent and not self._was_asked

    def _has_news(self) -> bool:
        return self._may_initiate and super()._has_news()

    def _reads_events(self, header: ObjectHeader) -> bool:
        is_ours = header.group in _KINDS_BY_GROUP and (header.group, header.variation) in objects.LAYOUTS
        return is_ours or super()._reads_events(header)

    def _held(self, header: ObjectHeader, limit: int) -> list[Event]:
        if header.group in _KINDS_BY_GROUP:
            return self.buffers.peek(_CLASSES[_KINDS_BY_GROUP[header.group]], limit)
        return super()._held(header, limit)

    def _event_blocks(self, chosen: Sequence[tuple[Event, int]], headers: Sequence[ObjectHeader]) -> list[_Block]:
        """Encode events. `chosen` pairs each with the index in `headers` of the header that asked for it."""
        defaults = objects.LEVEL_2_EVENT_DEFAULTS if self._settings.level_2_events else objects.EVENT_DEFAULTS

        def variation_of(item: tuple[Event, int]) -> Variation:
            default, header = defaults[_change(item[0]).kind], headers[item[1]]
            return (
                Variation(header.group, header.variation or default.number)
                if header.group == default.group
                else default
            )

        blocks = []
        for variation, run in groupby(chosen, variation_of):
            if variation in objects.LAYOUTS:
                members = [(event, place, objects.encode(_change(event).reading, variation)) for event, place in run]
                blocks.append(_Block(*variation, members))
            else:
                blocks += super()._event_blocks(list(run), headers)
        return blocks


def _change(event: Event) -> PointChange:
    return cast(_LoggedEvent, event).change


_READ_BYTES = 4_096
_FUNCTION_BYTE = slice(2, 3)  # of a frame's payload, after the transport header and the application control
_SILENCE_S = 2.0  # a master that polls, or that sets the outstation up, has begun by then


def master_names(settings: Dnp3Settings) -> list[str]:
    """The names of the masters' queues in the event log."""
    return [f"DNP3 {address}" for address in settings.master_addresses]


class _Outstation:
    """Provides each connection's session. A master that reconnects gets its last one, with what it had enabled."""

    def __init__(self, poller: Poller, settings: Dnp3Settings) -> None:
        self.poller, self.settings = poller, settings
        self._names = dict(zip(settings.master_addresses, master_names(settings), strict=True))
        self.idle_sessions: dict[int, MasterSession] = {}

    def is_addressed(self, frame: link.LinkFrame) -> bool:
        return frame.source in self._names and (frame.destination == self.settings.address or frame.is_broadcast)

    def session_for(self, master: int) -> MasterSession:
        """The master's idle session, or else a new one, which shows a restart so that the master sets it up again."""
        session = self.idle_sessions.pop(master, None)
        if session is None:
            return MasterSession(self.poller, self.settings, master, self.poller.log.cursors[self._names[master]])
        session.connection_reset()
        return session


class _Link:
    """One TCP connection, with a session for each master that has used it."""

    def __init__(self, outstation: _Outstation, writer: asyncio.StreamWriter) -> None:
        self._outstation, self._writer = outstation, writer
        self._frames = link.FrameReader()
        self._sessions: dict[int, MasterSession] = {}
        self._timer: asyncio.TimerHandle | None = None
        outstation.poller.listeners.add(self._on_changes)
        self._heard: set[int] = set()  # the masters that have sent a frame
        silence_s = 0 if outstation.settings.unsolicited == "on" else _SILENCE_S
        self._silence_timer = asyncio.get_running_loop().call_later(silence_s, self._on_silence)

    def _on_silence(self) -> None:
        """Speak first, since a master that relies on unsolicited responses may reconnect and say nothing.

        Until a frame shows which master this is, each of them is addressed.
        """
        for master in self._heard or self._outstation.settings.master_addresses:
            self._session(master).note_silence()
        self._send_unsolicited()

    def _session(self, master: int) -> MasterSession:
        if master not in self._sessions:
            self._sessions[master] = self._outstation.session_for(master)
        return self._sessions[master]

    def _release_unheard(self) -> None:
        """Give back the sessions of the masters that were addressed and did not answer, unless they have newer ones."""
        for master in self._sessions.keys() - self._heard:
            self._outstation.idle_sessions.setdefault(master, self._sessions.pop(master))

    def frames_in(self, data: bytes) -> list[link.LinkFrame]:
        header = data[: link.HEADER_SIZE]
        if len(header) == link.HEADER_SIZE and header.startswith(link.START) and crc.verify(header):
            self._frames = link.FrameReader()  # or a half-sent frame would swallow the requests after it
        return list(filter(self._outstation.is_addressed, self._frames.feed(data)))

    async def answer(self, frame: link.LinkFrame) -> None:
        function = frame.payload[_FUNCTION_BYTE]
        if function == bytes([FunctionCode.READ]):
            await self._outstation.poller.refresh()
        self._heard.add(frame.source)
        self._release_unheard()
        session = self._session(frame.source)
        if function not in (b"", bytes([FunctionCode.CONFIRM])):
            session.note_request()
        self._writer.write(session.receive(link.build(frame.control, frame.destination, frame.source, frame.payload)))
        self._send_unsolicited()
        await self._writer.drain()

    def _on_changes(self) -> None:
        for session in self._sessions.values():
            session.buffers.copy_new_changes()
        self._send_unsolicited()

    def _send_unsolicited(self) -> None:
        """Send what is due, and set the timer for the next retry."""
        if self._timer:
            self._timer.cancel()
        waits_s = []
        for session in self._sessions.values():
            if (wait_s := session.initiate_after()) == 0:
                self._writer.write(session.initiate())
                wait_s = session.initiate_after()
            if wait_s:
                waits_s.append(wait_s)
        if waits_s:
            self._timer = asyncio.get_running_loop().call_later(min(waits_s), self._send_unsolicited)

    def close(self) -> None:
        self._silence_timer.cancel()
        if self._timer:
            self._timer.cancel()
        self._outstation.poller.listeners.discard(self._on_changes)
        self._release_unheard()
        self._outstation.idle_sessions |= self._sessions
        self._writer.close()


async def start(poller: Poller, listener: socket.socket, settings: Dnp3Settings) -> object:
    """Start the DNP3 outstation on a bound socket, and return the server, which the caller must keep."""
    outstation, connections = _Outstation(poller, settings), Connections()

    async def serve_connection(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        connection, master_link = connections.admit(writer.transport.abort), _Link(outstation, writer)
        try:
            with suppress(OSError):
                while data := await reader.read(_READ_BYTES):
                    for frame in master_link.frames_in(data):
                        connection.mark_active()
                        await master_link.answer(frame)
        finally:
            connections.remove(connection)
            master_link.close()

    connections.keep_closing_idle()
    return await asyncio.start_server(serve_connection, sock=listener, backlog=ACCEPTED_AT_ONCE)
