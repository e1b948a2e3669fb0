"""The points as information objects."""

from datetime import UTC, datetime, timedelta

from hat.drivers import iec104

from daqmon.outputs.point_map import COUNTS, FLAGS, NUMBERS, whole
from daqmon.status.points import Quality, Reading

ADDRESSES = {
    name: address
    for first, names in ((1, FLAGS), (101, NUMBERS), (201, COUNTS))
    for address, name in enumerate(names, first)
}
_CENTURY = 100


def data(reading: Reading) -> iec104.Data:
    marks = {
        "invalid": reading.quality is Quality.INVALID,
        "not_topical": False,
        "substituted": False,
        "blocked": False,
    }
    if reading.point in FLAGS:
        return iec104.SingleData(iec104.SingleValue(whole(reading)), iec104.IndicationQuality(**marks))
    quality = iec104.MeasurementQuality(**marks, overflow=False)
    if reading.point == "last_operation_s":  # a short float would round it by a minute
        return iec104.BitstringData(iec104.BitstringValue(whole(reading).to_bytes(4, "little")), quality)
    value = (reading.value or 0.0) if reading.point == "last_delay_ms" else whole(reading)
    return iec104.FloatingData(iec104.FloatingValue(value), quality)


def time_tag(time_s: float) -> iec104.Time:
    """In UTC. The library's own conversion gives the host's local time."""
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
