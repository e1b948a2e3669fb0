"""Answer a master's requests. An event is offered again and again until a master has confirmed it."""

from dataclasses import dataclass, replace

from dnp3.application.builder import build_null_response, build_response
from dnp3.application.fragment import ObjectBlock, RequestFragment, ResponseFragment
from dnp3.application.header import MAX_APP_SEQUENCE
from dnp3.application.parser import ParseError, parse_request
from dnp3.core.enums import FunctionCode
from dnp3.core.flags import IIN
from dnp3.outstation import Outstation, OutstationConfig

from daqmon.outputs.dnp3.objects import ANALOG, BINARY, COUNTER, KINDS, Form, Kind, event_blocks, static_blocks
from daqmon.outputs.dnp3.reads import wanted_by
from daqmon.outputs.live import Change, Live

_IIN_GROUP = 80
_EVENTS_A_FRAGMENT = 100  # at most 20 bytes each with its header, in a fragment of 2,048
_WAITING_BITS = {BINARY: IIN.CLASS_1_EVENTS, ANALOG: IIN.CLASS_2_EVENTS, COUNTER: IIN.CLASS_3_EVENTS}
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


class Station:
    """What outlasts a connection."""

    def __init__(self, live: Live) -> None:
        self.live = live
        self.library = Outstation(OutstationConfig(time_sync_required=False))
        self.changes = {BINARY: live.flags, ANALOG: live.numbers, COUNTER: live.counts}
        self.confirmed_serials = dict.fromkeys(KINDS, 0)  # a master that connects is offered every change after these


@dataclass(frozen=True)
class _Part:
    """What one fragment of a response holds."""

    blocks: list[ObjectBlock]
    changes: list[Change]
    errors: IIN


class Dialogue:
    """With one connection. It has its own place among the events, so that one master cannot take another's."""

    def __init__(self, station: Station) -> None:
        self._station = station
        self._confirmed_serials = dict(station.confirmed_serials)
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
        return build_null_response(self._indications([]) | IIN.NO_FUNC_CODE_SUPPORT, sequence)

    def _unconfirmed(self, kind: Kind) -> list[Change]:
        return self._station.changes[kind].after(self._confirmed_serials[kind])

    def _indications(self, being_sent: list[Change]) -> IIN:
        iin, sent = self._station.library.iin, {change.serial for change in being_sent}
        for kind in KINDS:
            if any(change.serial not in sent for change in self._unconfirmed(kind)):
                iin |= _WAITING_BITS[kind]
            if self._station.changes[kind].dropped_serial > self._confirmed_serials[kind]:
                iin |= IIN.EVENT_BUFFER_OVERFLOW
        return iin

    def _read(self, request: RequestFragment) -> list[_Part]:
        """Events come first, so that the master is left with the present values."""
        wanted = wanted_by(request.objects)
        forms: dict[Change, Form] = {}
        for kind, (form, most) in wanted.events.items():
            forms |= dict.fromkeys(self._unconfirmed(kind)[:most], form)
        changes, parts = sorted(forms, key=lambda change: change.serial), []
        for start in range(0, len(changes), _EVENTS_A_FRAGMENT):
            some = changes[start : start + _EVENTS_A_FRAGMENT]
            parts.append(_Part(event_blocks([(change.reading, forms[change]) for change in some]), some, IIN(0)))
        blocks, errors = [], wanted.errors
        for (kind, form), indices in wanted.static.items():
            blocks += static_blocks(self._station.live.present, kind, form, indices)
        if wanted.others:  # the library has no points, and says which groups it does not know
            errors |= self._ask_library(replace(request, objects=wanted.others).to_bytes())[0].errors
        if blocks or errors or not parts:
            parts.append(_Part(blocks, [], errors))
        return parts

    def _ask_library(self, data: bytes) -> list[_Part]:
        responses = self._station.library.process_request(data)
        return [_Part(list(response.objects), [], response.header.iin & ~IIN.DEVICE_RESTART) for response in responses]

    def _fragment(self, is_first: bool) -> ResponseFragment:
        part, is_last = self._parts[0], len(self._parts) == 1
        iin = part.errors | self._indications([change for part in self._parts for change in part.changes])
        needs_confirming = bool(part.changes) or not is_last
        return build_response(tuple(part.blocks), iin, self._sequence, is_first, is_last, con=needs_confirming)

    def _confirmed(self, request: RequestFragment) -> ResponseFragment | None:
        if not self._parts or request.sequence != self._sequence or request.header.control.uns:
            return None
        for change in self._parts.pop(0).changes:
            kind = next(kind for kind in KINDS if change.reading.point in kind.points)
            self._confirmed_serials[kind] = change.serial
            self._station.confirmed_serials[kind] = max(self._station.confirmed_serials[kind], change.serial)
        self._sequence = (self._sequence + 1) & MAX_APP_SEQUENCE
        return self._fragment(is_first=False) if self._parts else None


def _clears_restart(request: RequestFragment) -> bool:
    """The one write that is taken. It only says that the master has noticed a restart, and every master sends it."""
    groups = {block.header.group for block in request.objects}
    return request.header.function is FunctionCode.WRITE and groups == {_IIN_GROUP}
