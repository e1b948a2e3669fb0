"""The points as DNP3 objects, in whichever variation a master asks for."""

import struct
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from dnp3.application.fragment import ObjectBlock
from dnp3.application.qualifiers import ObjectHeader, PrefixCode, RangeCode
from dnp3.core.flags import AnalogQuality, BinaryQuality
from dnp3.core.timestamp import DNP3Timestamp

from daqmon.outputs.point_map import COUNTS, FLAGS, NUMBERS, WORD, whole
from daqmon.status.points import Quality, Reading


class Form(NamedTuple):
    group: int
    variation: int


@dataclass(frozen=True)
class Kind:
    """Of point, with the forms that a master gets unless it names others."""

    points: tuple[str, ...]
    static: Form
    event: Form


BINARY = Kind(FLAGS, static=Form(1, 2), event=Form(2, 2))
ANALOG = Kind(NUMBERS, static=Form(30, 1), event=Form(32, 3))
COUNTER = Kind(COUNTS, static=Form(20, 1), event=Form(22, 5))
KINDS = (BINARY, ANALOG, COUNTER)


@dataclass(frozen=True)
class _Layout:
    number: str = ""  # as `struct` writes it; a binary input's state is one of its flags instead
    timed: bool = False
    flagged_twin: int | None = None  # for a variation with no flags, the one that adds them


_INT32, _INT16, _UINT32, _UINT16, _FLOAT, _DOUBLE = "<i", "<h", "<I", "<H", "<f", "<d"
_PACKED_BITS = Form(1, 1)
_LAYOUTS = {
    _PACKED_BITS: _Layout(flagged_twin=2),
    Form(1, 2): _Layout(),
    Form(2, 1): _Layout(),
    Form(2, 2): _Layout(timed=True),
    Form(20, 1): _Layout(_UINT32),
    Form(20, 2): _Layout(_UINT16),
    Form(20, 5): _Layout(_UINT32, flagged_twin=1),
    Form(20, 6): _Layout(_UINT16, flagged_twin=2),
    Form(22, 1): _Layout(_UINT32),
    Form(22, 2): _Layout(_UINT16),
    Form(22, 5): _Layout(_UINT32, timed=True),
    Form(22, 6): _Layout(_UINT16, timed=True),
    Form(30, 1): _Layout(_INT32),
    Form(30, 2): _Layout(_INT16),
    Form(30, 3): _Layout(_INT32, flagged_twin=1),
    Form(30, 4): _Layout(_INT16, flagged_twin=2),
    Form(30, 5): _Layout(_FLOAT),
    Form(30, 6): _Layout(_DOUBLE),
    Form(32, 1): _Layout(_INT32),
    Form(32, 2): _Layout(_INT16),
    Form(32, 3): _Layout(_INT32, timed=True),
    Form(32, 4): _Layout(_INT16, timed=True),
    Form(32, 5): _Layout(_FLOAT),
    Form(32, 6): _Layout(_DOUBLE),
    Form(32, 7): _Layout(_FLOAT, timed=True),
    Form(32, 8): _Layout(_DOUBLE, timed=True),
}
_INDICES = {name: index for kind in KINDS for index, name in enumerate(kind.points)}


def chosen(usual: Form, variation: int) -> Form:
    """The usual one for variation 0, which leaves the choice open, and for one that is not served."""
    asked = usual._replace(variation=variation)
    return asked if asked in _LAYOUTS else usual


def _fitted(reading: Reading, layout: _Layout) -> tuple[int, int]:
    """Its flags and its value. ONLINE and COMM_LOST are the same bits in every kind of point."""
    value = whole(reading)
    if reading.quality is Quality.GOOD:
        flags = int(BinaryQuality.ONLINE)
    else:
        flags = 0 if reading.value is None else int(BinaryQuality.COMM_LOST)
    if layout.number == _UINT16:
        return flags, value % WORD
    if layout.number == _INT16 and not -WORD // 2 <= value < WORD // 2:
        return flags | AnalogQuality.OVER_RANGE, max(-WORD // 2, min(value, WORD // 2 - 1))
    return flags, value


def _object(reading: Reading, form: Form) -> bytes:
    layout = _LAYOUTS[form]
    flags, value = _fitted(reading, layout)
    if not layout.number and value:
        flags |= BinaryQuality.STATE
    data = b"" if layout.flagged_twin else bytes([flags])
    if layout.number:
        data += struct.pack(layout.number, value)
    if layout.timed:
        data += DNP3Timestamp(max(round(1e3 * reading.time_s), 0)).to_bytes()
    return data


def _static_block(run: Sequence[Reading], form: Form) -> ObjectBlock:
    """A value with no flags is taken to be good, so one that is not goes with its flags, whatever was asked for."""
    layout = _LAYOUTS[form]
    if layout.flagged_twin and any(_fitted(reading, layout)[0] != BinaryQuality.ONLINE for reading in run):
        form = form._replace(variation=layout.flagged_twin)
    if form == _PACKED_BITS:
        bits = sum(whole(reading) << place for place, reading in enumerate(run))
        data = bits.to_bytes((len(run) + 7) // 8, "little")
    else:
        data = b"".join(_object(reading, form) for reading in run)
    header = ObjectHeader.build(form.group, form.variation, PrefixCode.NONE, RangeCode.UINT8_START_STOP)
    return ObjectBlock(header, bytes([_INDICES[run[0].point], _INDICES[run[-1].point]]) + data)


def static_blocks(present: Mapping[str, Reading], kind: Kind, form: Form, indices: Iterable[int]) -> list[ObjectBlock]:
    """One for each run of consecutive indices."""
    runs: list[list[Reading]] = []
    for index in sorted(indices):
        if not runs or _INDICES[runs[-1][-1].point] != index - 1:
            runs.append([])
        runs[-1].append(present[kind.points[index]])
    return [_static_block(run, form) for run in runs]


def event_blocks(events: Sequence[tuple[Reading, Form]]) -> list[ObjectBlock]:
    """In the order given, which takes a new block each time that the form changes. For at most 255."""
    blocks = []
    for form, run in groupby(events, key=lambda event: event[1]):
        objects = [bytes([_INDICES[reading.point]]) + _object(reading, form) for reading, _ in run]
        header = ObjectHeader.build(form.group, form.variation, PrefixCode.UINT8_INDEX, RangeCode.UINT8_COUNT)
        blocks.append(ObjectBlock(header, bytes([len(objects)]) + b"".join(objects)))
    return blocks
