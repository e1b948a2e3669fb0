"""IEC 104's ASDUs: the points, the station's own messages, and the answers to requests."""

import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from hat.drivers import iec104
from hat.drivers.iec104.encoder import Encoder
from hat.drivers.iec60870.encodings.iec104 import AsduType

from daqmon.status.points import COUNT, FLAG, NAMES, NUMBER, Quality, Reading, as_integer

ADDRESSES = {
    name: address
    for first, kind in ((1, FLAG), (101, NUMBER), (201, COUNT))
    for address, name in enumerate(NAMES[kind], first)
}
EVENTS_LOST_ADDRESS = 100
_GOOD = {"invalid": False, "not_topical": False, "substituted": False, "blocked": False}
_CENTURY = 100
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


def encode(message: iec104.Msg) -> bytes:
    (asdu,) = Encoder().encode([message])
    return bytes(asdu)


def spontaneous(common_address: int, reading: Reading) -> bytes:
    """Encode a change, with its time tag."""
    return _spontaneous(common_address, ADDRESSES[reading.point], _data(reading), reading.time_s)


def events_lost(common_address: int, is_on: bool) -> bytes:
    """One edge of the pulse that tells a master that it has missed events. IEC 104 has no flag of its own for that."""
    data = iec104.SingleData(iec104.SingleValue(is_on), iec104.IndicationQuality(**_GOOD))
    return _spontaneous(common_address, EVENTS_LOST_ADDRESS, data, time.time())


def end_of_initialisation(common_address: int) -> bytes:
    return encode(iec104.InitializationMsg(False, 0, common_address, False, iec104.InitializationResCause.LOCAL_POWER))


def _spontaneous(common_address: int, address: int, data: iec104.Data, time_s: float) -> bytes:
    cause = iec104.DataResCause.SPONTANEOUS
    return encode(iec104.DataMsg(False, 0, common_address, address, data, _time_tag(time_s), cause))


def _data(reading: Reading) -> iec104.Data:
    marks = _GOOD | {"invalid": reading.quality is Quality.INVALID}
    if reading.kind is FLAG:
        return iec104.SingleData(iec104.SingleValue(as_integer(reading)), iec104.IndicationQuality(**marks))
    quality = iec104.MeasurementQuality(**marks, overflow=False)
    if reading.point == "last_operation_s":  # a short float would round it by a minute
        return iec104.BitstringData(iec104.BitstringValue(as_integer(reading).to_bytes(4, "little")), quality)
    value = (reading.value or 0.0) if reading.point == "last_delay_ms" else as_integer(reading)
    return iec104.FloatingData(iec104.FloatingValue(value), quality)


def _time_tag(time_s: float) -> iec104.Time:
    """A CP56Time2a in UTC. The library's own conversion gives the host's local time."""
    moment = datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=round(1e3 * time_s))
    return iec104.Time(
        size=iec104.TimeSize.SEVEN,
        milliseconds=1_000 * moment.second + moment.microsecond // 1_000,
        invalid=False,
        substituted=False,
        minutes=moment.minute,
        summer_time=False,
        hours=moment.hour,
        day_of_week=moment.isoweekday(),
        day_of_month=moment.day,
        months=moment.month,
        years=moment.year % _CENTURY,
    )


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
        """Present values, which have no time tag."""
        sender = request.originator_address, common_address
        return [
            encode(iec104.DataMsg(False, *sender, ADDRESSES[one], _data(present[one]), None, cause)) for one in names
        ]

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
