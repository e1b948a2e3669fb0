"""DNP3 over TCP, for several masters at once. py1815's own listener drops its one master for any new connection."""

import asyncio
import socket
from contextlib import suppress

from py1815 import crc, link
from py1815.application import FunctionCode

from daqmon.outputs.connections import ACCEPTED_AT_ONCE, Connections
from daqmon.outputs.dnp3.session import MasterSession
from daqmon.outputs.dnp3.settings import Dnp3Settings
from daqmon.outputs.poller import Poller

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
