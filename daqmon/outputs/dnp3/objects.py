"""The points as DNP3 objects."""

from collections.abc import Mapping, Sequence
from itertools import groupby

from dnp3.application.fragment import ObjectBlock
from dnp3.application.qualifiers import ObjectHeader, PrefixCode, RangeCode
from dnp3.core.flags import AnalogQuality, BinaryQuality, CounterQuality
from dnp3.core.timestamp import DNP3Timestamp
from dnp3.database import Database
from dnp3.objects.analog_input import AnalogInputEvent32Time
from dnp3.objects.binary_input import BinaryInputEventTime
from dnp3.objects.counter import CounterEvent32Time

from daqmon.outputs.point_map import COUNTS, FLAGS, NUMBERS, whole
from daqmon.status.points import Quality, Reading

_Event = BinaryInputEventTime | AnalogInputEvent32Time | CounterEvent32Time


def _flags(reading: Reading) -> int:
    """ONLINE and COMM_LOST are the same bits in every kind of point."""
    if reading.quality is Quality.GOOD:
        return BinaryQuality.ONLINE
    return 0 if reading.value is None else BinaryQuality.COMM_LOST


def static_database(present: Mapping[str, Reading]) -> Database:
    database = Database()
    for index, name in enumerate(FLAGS):
        database.add_binary_input(index, None, bool(present[name].value), BinaryQuality(_flags(present[name])))
    for index, name in enumerate(NUMBERS):
        database.add_analog_input(index, None, whole(present[name]), AnalogQuality(_flags(present[name])))
    for index, name in enumerate(COUNTS):
        database.add_counter(index, None, whole(present[name]), CounterQuality(_flags(present[name])))
    return database


def _event(reading: Reading) -> tuple[int, _Event]:
    """With its index."""
    name, flags, time = reading.point, _flags(reading), DNP3Timestamp(max(round(1e3 * reading.time_s), 0))
    if name in FLAGS:
        return FLAGS.index(name), BinaryInputEventTime(BinaryQuality(flags), bool(reading.value), time)
    if name in NUMBERS:
        return NUMBERS.index(name), AnalogInputEvent32Time(AnalogQuality(flags), whole(reading), time)
    return COUNTS.index(name), CounterEvent32Time(CounterQuality(flags), whole(reading), time)


def event_blocks(readings: Sequence[Reading]) -> list[ObjectBlock]:
    """In the order given, which takes a new block each time that the kind of point changes. For at most 255."""
    blocks = []
    for kind, run in groupby(map(_event, readings), key=lambda indexed: type(indexed[1])):
        objects = [bytes([index]) + event.to_bytes() for index, event in run]
        header = ObjectHeader.build(kind.GROUP, kind.VARIATION, PrefixCode.UINT8_INDEX, RangeCode.UINT8_COUNT)
        blocks.append(ObjectBlock(header, bytes([len(objects)]) + b"".join(objects)))
    return blocks
