"""What the object headers of a read ask for."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from dnp3.application.fragment import ObjectBlock
from dnp3.application.qualifiers import RangeCode, get_prefix_size, get_range_size
from dnp3.core.flags import IIN

from daqmon.outputs.dnp3.objects import ANALOG, BINARY, COUNTER, KINDS, Form, Kind, chosen

_CLASS_0 = Form(60, 1)
_EVENT_CLASSES = {Form(60, 2): BINARY, Form(60, 3): ANALOG, Form(60, 4): COUNTER}
_STATIC_GROUPS = {kind.static.group: kind for kind in KINDS}
_EVENT_GROUPS = {kind.event.group: kind for kind in KINDS}
_COUNTED = (RangeCode.UINT8_COUNT, RangeCode.UINT16_COUNT, RangeCode.UINT32_COUNT)


@dataclass
class Wanted:
    """Each point is in it once for each form, however often it is named, so the values fit in one fragment."""

    static: dict[tuple[Kind, Form], set[int]] = field(default_factory=dict)  # indices
    events: dict[Kind, tuple[Form, int | None]] = field(default_factory=dict)  # with the most that the master will take
    others: list[ObjectBlock] = field(default_factory=list)  # of groups that have no points here
    errors: IIN = field(default_factory=lambda: IIN(0))

    def add_static(self, kind: Kind, form: Form, indices: Sequence[int]) -> None:
        existing = [index for index in range(len(kind.points)) if index in indices]
        self.static.setdefault((kind, form), set()).update(existing)
        if not existing or len(existing) < len(indices):
            self.errors |= IIN.PARAMETER_ERROR


def wanted_by(blocks: Iterable[ObjectBlock]) -> Wanted:
    wanted = Wanted()
    for block in blocks:
        named = Form(block.header.group, block.header.variation)
        if named == _CLASS_0:
            for each in KINDS:
                wanted.add_static(each, each.static, range(len(each.points)))
        elif kind := _EVENT_CLASSES.get(named):
            wanted.events[kind] = (kind.event, _count(block))
        elif kind := _EVENT_GROUPS.get(named.group):
            wanted.events[kind] = (chosen(kind.event, named.variation), _count(block))
        elif kind := _STATIC_GROUPS.get(named.group):
            wanted.add_static(kind, chosen(kind.static, named.variation), _indices(block, kind))
        else:
            wanted.others.append(block)
    return wanted


def _count(block: ObjectBlock) -> int | None:
    code = block.header.range_code
    return int.from_bytes(block.data[: get_range_size(code)], "little") if code in _COUNTED else None


def _indices(block: ObjectBlock, kind: Kind) -> Sequence[int]:
    """A master names all the points, a list of them, the first few, or a range."""
    header, range_bytes = block.header, get_range_size(block.header.range_code)
    if header.range_code is RangeCode.ALL_OBJECTS:
        return range(len(kind.points))
    if header.has_prefix:
        return list(set(_numbers(block.data[range_bytes:], get_prefix_size(header.prefix_code))))
    if (count := _count(block)) is not None:
        return range(count)
    start, stop = _numbers(block.data, range_bytes // 2)
    return range(start, stop + 1)


def _numbers(data: bytes, size: int) -> list[int]:
    return [int.from_bytes(data[start : start + size], "little") for start in range(0, len(data), size)]
