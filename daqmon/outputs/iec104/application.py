"""Answer interrogations, send each change as it comes, and refuse everything else."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from hat.drivers import iec104
from hat.drivers.iec104.encoder import Encoder
from hat.drivers.iec60870 import apci
from hat.drivers.iec60870.encodings.iec104 import AsduType

from daqmon.outputs.iec104.objects import ADDRESSES, data, time_tag
from daqmon.outputs.live import Change, Live
from daqmon.status.points import Reading

_Cause = iec104.CommandResCause
_EVERY_STATION = 0xFFFF
_STATION_INTERROGATION = 20
_CAUSE_BYTE = 2
_TEST_BIT, _NEGATIVE_BIT, _CAUSE_BITS = 0x80, 0x40, 0x3F
_ADDRESS_BYTES, _HEADER_BYTES = slice(4, 6), 6
_COMMAND_TYPES = {kind.value for kind in AsduType if kind.name.startswith(("C_", "P_"))}
_QUESTIONS = (AsduType.C_IC_NA, AsduType.C_CI_NA, AsduType.C_RD_NA, AsduType.C_TS_TA)
_READS = (AsduType.C_IC_NA.value, AsduType.C_RD_NA.value)
_NAMES = {address: name for name, address in ADDRESSES.items()}


@dataclass
class Station:
    """What outlasts a connection."""

    live: Live
    address: int
    acknowledged_serial: int = 0  # a master that connects is sent every change after this one

    def changes_after(self, serial: int) -> list[Change]:
        kinds = (self.live.flags, self.live.numbers, self.live.counts)
        return sorted((change for kind in kinds for change in kind.after(serial)), key=lambda change: change.serial)


class Session:
    def __init__(self, station: Station, link: apci.Connection) -> None:
        self._station, self._link, self._encoder = station, link, Encoder()
        self._sent_serial = station.acknowledged_serial

    def transfer_switched(self) -> None:
        """Data transfer has been started or stopped. The library discards what is sent while it is stopped."""
        self._sent_serial = self._station.acknowledged_serial
        self.send_changes()

    def send_changes(self) -> None:
        if self._link.is_open and self._link.is_enabled:
            for change in self._station.changes_after(self._sent_serial):
                # A task for each, since a master may take ten seconds to acknowledge one. They start in order.
                self._link.async_group.spawn(self._send_change, change)
                self._sent_serial = change.serial

    async def _send_change(self, change: Change) -> None:
        asdu = self._point(change.reading, iec104.DataResCause.SPONTANEOUS, 0, time_tag(change.reading.time_s))
        with suppress(ConnectionError):
            await self._link.send(asdu, wait_ack=True)
            self._station.acknowledged_serial = max(self._station.acknowledged_serial, change.serial)

    async def answer(self, asdu: bytes) -> None:
        if asdu[0] in _READS:
            await self._station.live.refresh()
            await asyncio.sleep(0)  # lets the changes go first, so that the master is left with the present values
        for answer in self._answers(asdu):
            await self._link.send(answer)
        await self._link.drain()

    def _answers(self, asdu: bytes) -> list[bytes]:
        if len(asdu) < _HEADER_BYTES:
            return []
        kind, cause = asdu[0], asdu[_CAUSE_BYTE] & _CAUSE_BITS
        if int.from_bytes(asdu[_ADDRESS_BYTES], "little") not in (self._station.address, _EVERY_STATION):
            return [_refusal(asdu, _Cause.UNKNOWN_ASDU_ADDRESS)]
        if kind not in _COMMAND_TYPES:
            return [_refusal(asdu, _Cause.UNKNOWN_TYPE)]
        if kind != AsduType.C_RD_NA.value and cause != iec104.CommandReqCause.ACTIVATION.value:
            return [_refusal(asdu, _Cause.UNKNOWN_CAUSE)]
        request = self._question(asdu)
        if isinstance(request, iec104.ReadMsg):
            if request.io_address not in _NAMES:
                return [_refusal(asdu, _Cause.UNKNOWN_IO_ADDRESS)]
            return [self._present(_NAMES[request.io_address], iec104.DataResCause.REQUEST, request)]
        if isinstance(request, iec104.TestMsg):
            return [self._reply(request, _Cause.ACTIVATION_CONFIRMATION)]
        if isinstance(request, iec104.InterrogationMsg) and request.request == _STATION_INTERROGATION:
            return self._interrogated(request, ADDRESSES)
        if isinstance(request, iec104.CounterInterrogationMsg) and request.freeze is iec104.FreezeCode.READ:
            return self._interrogated(request, ())  # there are no integrated totals
        return [_refusal(asdu, _Cause.ACTIVATION_CONFIRMATION)]

    def _question(self, asdu: bytes) -> iec104.Msg | None:
        """None for a control, a setting, or a question that is garbled."""
        if AsduType(asdu[0]) in _QUESTIONS:
            with suppress(ValueError, IndexError):
                return next(iter(self._encoder.decode(asdu)), None)
        return None

    def _interrogated(self, request: iec104.Msg, names: Iterable[str]) -> list[bytes]:
        return [
            self._reply(request, _Cause.ACTIVATION_CONFIRMATION),
            *(self._present(name, iec104.DataResCause.INTERROGATED_STATION, request) for name in names),
            self._reply(request, _Cause.ACTIVATION_TERMINATION),
        ]

    def _reply(self, request: iec104.Msg, cause: iec104.CommandResCause) -> bytes:
        return self._encode(request._replace(asdu_address=self._station.address, cause=cause))

    def _present(self, name: str, cause: iec104.DataResCause, request: iec104.Msg) -> bytes:
        return self._point(self._station.live.present[name], cause, request.originator_address, None)

    def _point(self, reading: Reading, cause: iec104.DataResCause, originator: int, time: iec104.Time | None) -> bytes:
        message = iec104.DataMsg(
            is_test=False,
            originator_address=originator,
            asdu_address=self._station.address,
            io_address=ADDRESSES[reading.point],
            data=data(reading),
            time=time,
            cause=cause,
        )
        return self._encode(message)

    def _encode(self, message: iec104.Msg) -> bytes:
        (asdu,) = self._encoder.encode([message])
        return bytes(asdu)


def _refusal(asdu: bytes, cause: iec104.CommandResCause) -> bytes:
    """The request, mirrored as negative. It is made from the bytes, since the library cannot say no to every type."""
    mirrored = bytearray(asdu)
    mirrored[_CAUSE_BYTE] = (asdu[_CAUSE_BYTE] & _TEST_BIT) | _NEGATIVE_BIT | cause.value
    return bytes(mirrored)
