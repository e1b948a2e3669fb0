"""DNP3's link and transport layers, over TCP."""

import asyncio
import socket
from contextlib import suppress

from dnp3.application.fragment import DEFAULT_MAX_FRAGMENT_SIZE
from dnp3.core.enums import LinkFunctionCode
from dnp3.datalink.builder import build_ack, build_link_status, build_unconfirmed_user_data
from dnp3.datalink.frame import DataLinkFrame
from dnp3.datalink.parser import FrameParser
from dnp3.transport.reassembler import Reassembler, ReassemblyError
from dnp3.transport.segment import TransportSegment
from dnp3.transport.segmenter import Segmenter

from daqmon.outputs.connections import ACCEPTED_AT_ONCE, Connections
from daqmon.outputs.dnp3.application import Dialogue, Station
from daqmon.outputs.live import Live

_READ_BYTES = 4_096
_ACKNOWLEDGED = (
    LinkFunctionCode.PRI_RESET_LINK_STATE,
    LinkFunctionCode.PRI_TEST_LINK_STATE,
    LinkFunctionCode.PRI_CONFIRMED_USER_DATA,
)


class _Link:
    def __init__(self, station: Station, outstation: int, master: int) -> None:
        self._dialogue, self._outstation, self._master = Dialogue(station), outstation, master
        self._reassembler, self._segmenter = Reassembler(DEFAULT_MAX_FRAGMENT_SIZE), Segmenter()

    def is_for_it(self, frame: DataLinkFrame) -> bool:
        header = frame.header
        return header.control.prm and (header.destination, header.source) == (self._outstation, self._master)

    async def answer(self, frame: DataLinkFrame) -> list[DataLinkFrame]:
        function, addresses = frame.header.control.function_code, (self._master, self._outstation)
        if function == LinkFunctionCode.PRI_REQUEST_LINK_STATUS:
            return [build_link_status(*addresses, dir_from_master=False)]
        frames = [build_ack(*addresses, dir_from_master=False)] if function in _ACKNOWLEDGED else []
        request = self._reassemble(frame.user_data) if frame.user_data else None
        response = await self._dialogue.answer(request) if request else None
        if response:
            for segment in self._segmenter.segment(response.to_bytes()):
                frames.append(build_unconfirmed_user_data(*addresses, False, segment.to_bytes()))
        return frames

    def _reassemble(self, user_data: bytes) -> bytes | None:
        try:
            whole = self._reassembler.add(TransportSegment.from_bytes(user_data))
        except ReassemblyError:  # the standard has such a fragment discarded; the master will ask again
            self._reassembler.reset()
            return None
        return whole.data if whole else None


async def start(live: Live, listener: socket.socket, outstation: int, master: int) -> object:
    station, connections = Station(live), Connections()

    async def converse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        connection = connections.admit(writer.transport.abort)
        link, parser = _Link(station, outstation, master), FrameParser()
        try:
            with suppress(OSError):
                while data := await reader.read(_READ_BYTES):
                    for frame in filter(link.is_for_it, parser.feed(data)):
                        connection.heard()
                        writer.write(b"".join(answer.to_bytes() for answer in await link.answer(frame)))
                        await writer.drain()
        finally:
            connections.forget(connection)
            writer.close()

    connections.time_out()
    return await asyncio.start_server(converse, sock=listener, backlog=ACCEPTED_AT_ONCE)
