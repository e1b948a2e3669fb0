"""The points and the station's own messages as IEC 104 ASDUs."""

import time
from datetime import UTC, datetime, timedelta

from hat.drivers import iec104
from hat.drivers.iec104.encoder import Encoder

from daqmon.status.points import COUNT, FLAG, KIND_OF, NAMES, NUMBER, Quality, Reading, as_integer

ADDRESSES = {
    name: address
    for first, kind in ((1, FLAG), (101, NUMBER), (201, COUNT))
    for address, name in enumerate(NAMES[kind], first)
}
EVENTS_LOST_ADDRESS = 100
_CENTURY = 100


def encode(message: iec104.Msg) -> bytes:
    (asdu,) = Encoder().encode([message])
    return bytes(asdu)


def encode_reading(common_address: int, reading: Reading, cause: iec104.DataResCause, originator: int) -> bytes:
    """Encode a present value, which has no time tag."""
    address = ADDRESSES[reading.point]
    return encode(iec104.DataMsg(False, originator, common_address, address, _data(reading), None, cause))


def spontaneous(common_address: int, reading: Reading) -> bytes:
    """Encode a change, with its time tag."""
    return _spontaneous(common_address, ADDRESSES[reading.point], _data(reading), reading.time_s)


def events_lost(common_address: int, is_on: bool) -> bytes:
    """One edge of the pulse that tells a master that it has missed events. IEC 104 has no flag of its own for that."""
    quality = iec104.IndicationQuality(invalid=False, not_topical=False, substituted=False, blocked=False)
    data = iec104.SingleData(iec104.SingleValue(is_on), quality)
    return _spontaneous(common_address, EVENTS_LOST_ADDRESS, data, time.time())


def end_of_initialisation(common_address: int) -> bytes:
    return encode(iec104.InitializationMsg(False, 0, common_address, False, iec104.InitializationResCause.LOCAL_POWER))


def _spontaneous(common_address: int, address: int, data: iec104.Data, time_s: float) -> bytes:
    cause = iec104.DataResCause.SPONTANEOUS
    return encode(iec104.DataMsg(False, 0, common_address, address, data, _time_tag(time_s), cause))


def _data(reading: Reading) -> iec104.Data:
    marks = {
        "invalid": reading.quality is Quality.INVALID,
        "not_topical": False,
        "substituted": False,
        "blocked": False,
    }
    if KIND_OF[reading.point] is FLAG:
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
