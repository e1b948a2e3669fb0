"""DNP3 over TCP, for several masters at once. py1815 does the link, transport and application layers."""

import asyncio
import socket
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import groupby
from typing import cast

from py1815 import crc, link
from py1815.application import FunctionCode, ObjectHeader
from py1815.events import BinaryEvent, Event, EventBuffers, EventClass
from py1815.objects import BinaryPoint
from py1815.session import Session, _Block

from daqmon.outputs import dnp3_objects as objects
from daqmon.outputs.connections import Connection, keep_accepting
from daqmon.outputs.dnp3_objects import Variation
from daqmon.outputs.poller import MOST_CHANGES, Cursor, EventLog, PointChange, Poller
from daqmon.outputs.serve_options import ServeOptions
from daqmon.status.points import POINTS, PointKind

_READ_BYTES = 4_096
_FUNCTION_BYTE = slice(2, 3)  # of a frame's payload, after the transport header and the application control
_SILENCE_S = 2.0  # a master that polls, or that sets the outstation up, has begun by then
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
            index, time_ms = POINTS[reading.point].index, objects.time_ms(reading)
            self._buffer(_CLASSES[reading.kind], _LoggedEvent(index, point, time_ms, self._next_order(), change=change))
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

    def __init__(self, poller: Poller, options: ServeOptions, master_address: int) -> None:
        self._log, self._cursor = poller.log, poller.log.cursors[_queue_name(master_address)]
        self._options = options
        self.buffers = _Buffers(self._log, self._cursor)
        self._was_asked = False  # whether the master has made a request, whose response showed it the restart
        self._is_silent = False  # whether it connected, and then made none
        super().__init__(
            _PresentValues(poller),
            events=self.buffers,
            outstation_address=options.dnp3_address,
            master_address=master_address,
            max_response=options.dnp3_fragment_bytes,
            unsolicited=options.dnp3_unsolicited != "off",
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
        if self._options.dnp3_unsolicited != "on-request" or self.unsolicited_classes:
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
        defaults = objects.LEVEL_2_EVENT_DEFAULTS if self._options.dnp3_level_2 else objects.EVENT_DEFAULTS

        def variation_of(item: tuple[Event, int]) -> Variation:
            default, header = defaults[_change(item[0]).reading.kind], headers[item[1]]
            is_named = header.group == default.group and header.variation
            return Variation(header.group, header.variation) if is_named else default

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


def _queue_name(master: int) -> str:
    return f"DNP3 {master}"


def queue_names(options: ServeOptions) -> list[str]:
    """The names of the masters' queues in the event log."""
    return list(map(_queue_name, options.dnp3_masters))


class _Link:
    """One TCP connection, with a session for each master that has used it.

    `idle_sessions` are shared by all connections, so a master that reconnects keeps what it had enabled.
    """

    def __init__(
        self,
        poller: Poller,
        options: ServeOptions,
        idle_sessions: dict[int, MasterSession],
        writer: asyncio.StreamWriter,
    ) -> None:
        self._poller, self._options, self._idle_sessions, self._writer = poller, options, idle_sessions, writer
        self._frames = link.FrameReader()
        self._sessions: dict[int, MasterSession] = {}
        self._timer: asyncio.TimerHandle | None = None
        poller.listeners.add(self._on_changes)
        self._heard: set[int] = set()  # the masters that have sent a frame
        silence_s = 0 if options.dnp3_unsolicited == "on" else _SILENCE_S
        self._silence_timer = asyncio.get_running_loop().call_later(silence_s, self._on_silence)

    def _on_silence(self) -> None:
        """Speak first, since a master that relies on unsolicited responses may reconnect and say nothing.

        Until a frame shows which master this is, each of them is addressed.
        """
        for master in self._heard or self._options.dnp3_masters:
            self._session(master).note_silence()
        self._send_unsolicited()

    def _session(self, master: int) -> MasterSession:
        """The master's session. A new one shows a restart, so that the master sets it up again."""
        if master in self._idle_sessions and master not in self._sessions:
            self._sessions[master] = self._idle_sessions.pop(master)
            self._sessions[master].connection_reset()
        elif master not in self._sessions:
            self._sessions[master] = MasterSession(self._poller, self._options, master)
        return self._sessions[master]

    def _release_unheard(self) -> None:
        """Give back the sessions of the masters that were addressed and did not answer, unless they have newer ones."""
        for master in self._sessions.keys() - self._heard:
            self._idle_sessions.setdefault(master, self._sessions.pop(master))

    def frames_in(self, data: bytes) -> list[link.LinkFrame]:
        header = data[: link.HEADER_SIZE]
        if len(header) == link.HEADER_SIZE and header.startswith(link.START) and crc.verify(header):
            self._frames = link.FrameReader()  # or a half-sent frame would swallow the requests after it
        return list(filter(self._is_addressed, self._frames.feed(data)))

    def _is_addressed(self, frame: link.LinkFrame) -> bool:
        is_for_us = frame.destination == self._options.dnp3_address or frame.is_broadcast
        return is_for_us and frame.source in self._options.dnp3_masters

    async def answer(self, frame: link.LinkFrame) -> None:
        function = frame.payload[_FUNCTION_BYTE]
        if function == bytes([FunctionCode.READ]):
            await self._poller.refresh()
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
        self._poller.listeners.discard(self._on_changes)
        self._release_unheard()
        self._idle_sessions.update(self._sessions)
        self._writer.transport.abort()


async def serve(listener: socket.socket, poller: Poller, options: ServeOptions) -> None:
    """Answer the masters that connect, until cancelled."""
    idle_sessions: dict[int, MasterSession] = {}

    async def serve_connection(connection: Connection) -> None:
        reader, writer = await asyncio.open_connection(sock=connection.socket)
        with closing(_Link(poller, options, idle_sessions, writer)) as master_link:
            while data := await reader.read(_READ_BYTES):
                for frame in master_link.frames_in(data):
                    connection.mark_active()
                    await master_link.answer(frame)

    await keep_accepting(listener, serve_connection)
