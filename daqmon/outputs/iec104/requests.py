"""Answer IEC 104's interrogations, reads and tests, and refuse every other request."""

from collections.abc import Iterable, Mapping
from contextlib import suppress

from hat.drivers import iec104
from hat.drivers.iec104.encoder import Encoder
from hat.drivers.iec60870.encodings.iec104 import AsduType

from daqmon.outputs.iec104.objects import ADDRESSES, encode, encode_reading
from daqmon.status.points import Reading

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
