"""The points as DNP3 objects. py1815's own encoders lack the counter events and most floating-point variations."""

import struct
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from py1815.application import ObjectHeader, object_header
from py1815.objects import AnalogQuality, BinaryQuality, encode_time
from py1815.session import ParameterError, UnknownObject

from daqmon.status.points import NAMES, POINTS, WORD, PointKind, Quality, Reading, as_integer


class Variation(NamedTuple):
    """A DNP3 object group and variation."""

    group: int
    number: int


# What a master gets unless it names another variation.
STATIC_DEFAULTS = {
    PointKind.FLAG: Variation(1, 2),
    PointKind.NUMBER: Variation(30, 1),
    PointKind.COUNT: Variation(20, 1),
}
EVENT_DEFAULTS = {
    PointKind.FLAG: Variation(2, 2),
    PointKind.NUMBER: Variation(32, 3),
    PointKind.COUNT: Variation(22, 5),
}
LEVEL_2_EVENT_DEFAULTS = EVENT_DEFAULTS | {PointKind.NUMBER: Variation(32, 1), PointKind.COUNT: Variation(22, 1)}


@dataclass(frozen=True)
class _Layout:
    number: str = ""  # as `struct` writes it; a binary input's state is one of its flags instead
    timed: bool = False
    with_flags: int | None = None  # for a variation with no flags, the one that adds them


_INT32, _INT16, _UINT32, _UINT16, _FLOAT, _DOUBLE = "<i", "<h", "<I", "<H", "<f", "<d"
_PACKED_BITS = Variation(1, 1)
LAYOUTS = {
    _PACKED_BITS: _Layout(with_flags=2),
    Variation(1, 2): _Layout(),
    Variation(20, 1): _Layout(_UINT32),
    Variation(20, 2): _Layout(_UINT16),
    Variation(20, 5): _Layout(_UINT32, with_flags=1),
    Variation(20, 6): _Layout(_UINT16, with_flags=2),
    Variation(22, 1): _Layout(_UINT32),
    Variation(22, 2): _Layout(_UINT16),
    Variation(22, 5): _Layout(_UINT32, timed=True),
    Variation(22, 6): _Layout(_UINT16, timed=True),
    Variation(30, 1): _Layout(_INT32),
    Variation(30, 2): _Layout(_INT16),
    Variation(30, 3): _Layout(_INT32, with_flags=1),
    Variation(30, 4): _Layout(_INT16, with_flags=2),
    Variation(30, 5): _Layout(_FLOAT),
    Variation(30, 6): _Layout(_DOUBLE),
    Variation(32, 1): _Layout(_INT32),
    Variation(32, 2): _Layout(_INT16),
    Variation(32, 3): _Layout(_INT32, timed=True),
    Variation(32, 4): _Layout(_INT16, timed=True),
    Variation(32, 5): _Layout(_FLOAT),
    Variation(32, 6): _Layout(_DOUBLE),
    Variation(32, 7): _Layout(_FLOAT, timed=True),
    Variation(32, 8): _Layout(_DOUBLE, timed=True),
}


def quality_flags(reading: Reading) -> int:
    """A reading's quality flags: ONLINE, COMM_LOST or neither. They are the same bits in every kind of point."""
    if reading.quality is Quality.GOOD:
        return BinaryQuality.ONLINE
    return 0 if reading.value is None else BinaryQuality.COMM_LOST


def time_ms(reading: Reading) -> int:
    return max(round(1e3 * reading.time_s), 0)


def _flags_and_value(reading: Reading, layout: _Layout) -> tuple[int, int]:
    flags, value = quality_flags(reading), as_integer(reading)
    if not layout.number:
        return flags | (BinaryQuality.STATE if value else 0), value
    if layout.number == _UINT16:
        return flags, value % WORD
    if layout.number == _INT16 and not -WORD // 2 <= value < WORD // 2:
        return flags | AnalogQuality.OVER_RANGE, max(-WORD // 2, min(value, WORD // 2 - 1))
    return flags, value


def encode(reading: Reading, variation: Variation) -> bytes:
    """Encode a reading as one object, without its index."""
    layout = LAYOUTS[variation]
    flags, value = _flags_and_value(reading, layout)
    data = b"" if layout.with_flags else bytes([flags])
    if layout.number:
        data += struct.pack(layout.number, value)
    if layout.timed:
        data += encode_time(time_ms(reading))
    return data


def static_blocks(present: Mapping[str, Reading], headers: Sequence[ObjectHeader]) -> list[bytes]:
    """The present values that a read asks for, as one block for each run of consecutive indices."""
    wanted: dict[tuple[PointKind, Variation], set[int]] = {}
    for header in headers:
        for kind, variation, indices in _selection(header):
            wanted.setdefault((kind, variation), set()).update(indices)
    blocks: list[bytes] = []
    for (kind, variation), chosen in wanted.items():
        runs: list[list[Reading]] = []
        for index in sorted(chosen):
            if index - 1 not in chosen:
                runs.append([])
            runs[-1].append(present[NAMES[kind][index]])
        blocks += (_static_block(run, variation) for run in runs)
    return blocks


def _selection(header: ObjectHeader) -> Iterator[tuple[PointKind, Variation, Sequence[int]]]:
    if header.event_class == 0:
        yield from ((kind, default, range(len(NAMES[kind]))) for kind, default in STATIC_DEFAULTS.items())
        return
    for kind, default in STATIC_DEFAULTS.items():
        variation = Variation(header.group, header.variation or default.number)
        if header.group == default.group and variation in LAYOUTS:
            yield kind, variation, _indices(header, len(NAMES[kind]))
            return
    raise UnknownObject


def _indices(header: ObjectHeader, point_count: int) -> Sequence[int]:
    """The indices that a header selects: a list, a range, the first few, or all."""
    indices: Sequence[int]
    if header.indices is not None:
        indices = sorted(header.indices)
    elif header.start is not None and header.stop is not None:
        indices = range(header.start, header.stop + 1)
    else:
        indices = range(point_count if header.count is None else header.count)
    if not indices or indices[-1] >= point_count:
        raise ParameterError
    return indices


def _static_block(run: Sequence[Reading], variation: Variation) -> bytes:
    """Encode consecutive points. A value with no flags is taken to be good, so a bad one is always sent with flags."""
    layout = LAYOUTS[variation]
    qualities = {_flags_and_value(reading, layout)[0] & ~BinaryQuality.STATE for reading in run}
    if layout.with_flags and qualities != {BinaryQuality.ONLINE}:
        variation = Variation(variation.group, layout.with_flags)
    if variation == _PACKED_BITS:
        bits = sum(as_integer(reading) << place for place, reading in enumerate(run))
        data = bits.to_bytes((len(run) + 7) // 8, "little")
    else:
        data = b"".join(encode(reading, variation) for reading in run)
    return object_header(*variation, start=POINTS[run[0].point].index, stop=POINTS[run[-1].point].index) + data
