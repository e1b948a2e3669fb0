"""Answer a master's requests. An event is offered again and again until a master has confirmed it."""

from dataclasses import dataclass, replace

from dnp3.application.builder import build_null_response, build_response
from dnp3.application.fragment import ObjectBlock, RequestFragment, ResponseFragment
from dnp3.application.header import MAX_APP_SEQUENCE
from dnp3.application.parser import ParseError, parse_request
from dnp3.application.qualifiers import RangeCode
from dnp3.core.enums import FunctionCode
from dnp3.core.flags import IIN
from dnp3.outstation import Outstation, OutstationConfig

from daqmon.outputs.dnp3.objects import event_blocks, static_database
from daqmon.outputs.live import Change, Changes, Live

_CLASS_GROUP, _IIN_GROUP = 60, 80
_EVENTS_A_FRAGMENT = 100  # at most 16 bytes each with its header, in a fragment of 2,048
_COUNT_RANGES = (RangeCode.UINT8_COUNT, RangeCode.UINT16_COUNT)
# The library's default handler refuses each control, point by point.
_LEFT_TO_LIBRARY = (
    FunctionCode.READ,
    FunctionCode.SELECT,
    FunctionCode.OPERATE,
    FunctionCode.DIRECT_OPERATE,
    FunctionCode.DISABLE_UNSOLICITED,
)
_NEVER_ANSWERED = (
    FunctionCode.DIRECT_OPERATE_NO_ACK,
    FunctionCode.IMMEDIATE_FREEZE_NO_ACK,
    FunctionCode.FREEZE_CLEAR_NO_ACK,
    FunctionCode.FREEZE_AT_TIME_NO_ACK,
)


@dataclass
class _EventClass:
    changes: Changes
    waiting_bit: IIN
    class_variation: int  # of group 60, by which a master asks for it
    event_group: int  # by which it may ask instead
    confirmed_serial: int = 0

    def asked_for_by(self, block: ObjectBlock) -> bool:
        if block.header.group == _CLASS_GROUP:
            return block.header.variation == self.class_variation
        return block.header.group == self.event_group


class Station:
    """What outlasts a connection."""

    def __init__(self, live: Live) -> None:
        self.live = live
        self.library = Outstation(OutstationConfig(time_sync_required=False))
        self.classes = (
            _EventClass(live.flags, IIN.CLASS_1_EVENTS, class_variation=2, event_group=2),
            _EventClass(live.numbers, IIN.CLASS_2_EVENTS, class_variation=3, event_group=32),
            _EventClass(live.counts, IIN.CLASS_3_EVENTS, class_variation=4, event_group=22),
        )

    def indications(self, being_sent: list[Change]) -> IIN:
        iin, sent = self.library.iin, {change.serial for change in being_sent}
        for events in self.classes:
            if any(change.serial not in sent for change in events.changes.after(events.confirmed_serial)):
                iin |= events.waiting_bit
            if events.changes.dropped_serial > events.confirmed_serial:
                iin |= IIN.EVENT_BUFFER_OVERFLOW
        return iin

    def confirm(self, changes: list[Change]) -> None:
        for events in self.classes:
            serials = [change.serial for change in changes if change.reading.point in events.changes.points]
            events.confirmed_serial = max([events.confirmed_serial, *serials])


@dataclass(frozen=True)
class _Part:
    """What one fragment of a response holds."""

    blocks: list[ObjectBlock]
    changes: list[Change]
    errors: IIN


class Dialogue:
    """With one connection."""

    def __init__(self, station: Station) -> None:
        self._station = station
        self._parts: list[_Part] = []  # the first has been sent, and awaits its confirmation
        self._sequence = 0

    async def answer(self, data: bytes) -> ResponseFragment | None:
        try:
            request = parse_request(data)
        except ParseError:  # of its header: a function that the standard does not have
            return self._unsupported(data[0] & MAX_APP_SEQUENCE) if data else None
        function = request.header.function
        if function is FunctionCode.CONFIRM:
            return self._confirmed(request)
        self._parts, self._sequence = [], request.sequence
        if function in _NEVER_ANSWERED:
            return None
        if function is FunctionCode.READ and request.truncation is None:
            await self._station.live.refresh()
            self._parts = self._read(request)
        elif function in _LEFT_TO_LIBRARY or _clears_restart(request):
            self._parts = self._ask_library(data)
        else:
            return self._unsupported(request.sequence)
        return self._fragment(is_first=True) if self._parts else None

    def _unsupported(self, sequence: int) -> ResponseFragment:
        return build_null_response(self._station.indications([]) | IIN.NO_FUNC_CODE_SUPPORT, sequence)

    def _read(self, request: RequestFragment) -> list[_Part]:
        """Events come first, so that the master is left with the present values."""
        asked: set[Change] = set()
        static = []
        for block in request.objects:
            events = next((events for events in self._station.classes if events.asked_for_by(block)), None)
            if events is None:
                static.append(block)
                continue
            most = int.from_bytes(block.data, "little") if block.header.range_code in _COUNT_RANGES else None
            asked.update(events.changes.after(events.confirmed_serial)[:most])
        changes, parts = sorted(asked, key=lambda change: change.serial), []
        for start in range(0, len(changes), _EVENTS_A_FRAGMENT):
            some = changes[start : start + _EVENTS_A_FRAGMENT]
            parts.append(_Part(event_blocks([change.reading for change in some]), some, IIN(0)))
        if static or not parts:
            self._station.library.database = static_database(self._station.live.present)
            parts += self._ask_library(replace(request, objects=static).to_bytes())
        return parts

    def _ask_library(self, data: bytes) -> list[_Part]:
        responses = self._station.library.process_request(data)
        return [_Part(list(response.objects), [], response.header.iin & ~IIN.DEVICE_RESTART) for response in responses]

    def _fragment(self, is_first: bool) -> ResponseFragment:
        part, is_last = self._parts[0], len(self._parts) == 1
        iin = part.errors | self._station.indications([change for part in self._parts for change in part.changes])
        needs_confirming = bool(part.changes) or not is_last
        return build_response(tuple(part.blocks), iin, self._sequence, is_first, is_last, con=needs_confirming)

    def _confirmed(self, request: RequestFragment) -> ResponseFragment | None:
        if not self._parts or request.sequence != self._sequence or request.header.control.uns:
            return None
        self._station.confirm(self._parts.pop(0).changes)
        self._sequence = (self._sequence + 1) & MAX_APP_SEQUENCE
        return self._fragment(is_first=False) if self._parts else None


def _clears_restart(request: RequestFragment) -> bool:
    """The one write that is taken. It only says that the master has noticed a restart, and every master sends it."""
    groups = {block.header.group for block in request.objects}
    return request.header.function is FunctionCode.WRITE and groups == {_IIN_GROUP}
