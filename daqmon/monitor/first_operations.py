"""The first usable operations of the present baseline. They give the usual stroke until a model is approved."""

from dataclasses import dataclass
from functools import cached_property

from daqmon.archive import alarms, baselines, events, labels, verdicts
from daqmon.archive.database import Db
from daqmon.base.errors import DaqmonError
from daqmon.domain.alarm import DEPARTURE
from daqmon.domain.capture import Kind
from daqmon.domain.channel import Channel, setup_difference
from daqmon.domain.event import Event
from daqmon.domain.reference import GROSS_DELAY_MS, MOST_MEMBERS, ReferenceStroke, Stroke
from daqmon_models.settings import HEALTHY

_MOST_TRIED = 50
LEAST_TO_AGREE = 2


@dataclass(frozen=True)
class _Operation:
    event: Event
    strokes: tuple[Stroke, ...]  # for each sensor
    command_is_held: bool


class ProvisionalReferences:
    """The reference strokes of one kind of operation, from the first few, for use until a model is approved."""

    def __init__(self, operations: list[_Operation], sensors: int) -> None:
        # One operation whose command stayed on may have been no stroke at all. Two show that a relay holds it.
        has_relay = sum(one.command_is_held for one in operations) >= LEAST_TO_AGREE
        self._operations = [one for one in operations if has_relay or not one.command_is_held]
        self.command_ends = not has_relay if self._operations else None
        self.references = tuple(
            ReferenceStroke([one.strokes[sensor] for one in self._operations]) if self._operations else None
            for sensor in range(sensors)
        )

    def __len__(self) -> int:
        return len(self._operations)

    @cached_property
    def _changes(self) -> list[list[list[str]]]:
        """The gross changes of each operation, for each sensor."""
        return [
            [usual.gross_changes(stroke) for usual, stroke in zip(self.references, one.strokes, strict=True) if usual]
            for one in self._operations
        ]

    @property
    def is_settled(self) -> bool:
        """Whether most of them agree, so that an operation can be said to depart from them."""
        agreeing = sum(not any(changes) for changes in self._changes)
        return agreeing >= LEAST_TO_AGREE and 2 * agreeing > len(self._operations)

    def outliers(self) -> list[tuple[Event, list[list[str]]]]:
        """The first operations that the later ones show to be grossly different, each with its changes."""
        if len(self) <= LEAST_TO_AGREE:
            return []  # none is left over to differ, and aligning them is slow
        pairs = zip(self._operations, self._changes, strict=True)
        return [(one.event, found) for one, found in pairs if any(found) and not one.event.label and self.is_settled]


class FirstOperations:
    """Builds provisional references from the earliest usable operations of each kind.

    The earliest are used so that gradual wear is not absorbed into the reference.
    """

    def __init__(self, sensors: tuple[Channel, ...]) -> None:
        self._sensors = sensors
        self.of_kind = {kind: ProvisionalReferences([], len(sensors)) for kind in (Kind.OPENING, Kind.CLOSING)}
        self._members: dict[Kind, dict[object, _Operation]] = {kind: {} for kind in self.of_kind}
        self._seen: object = None

    def refresh(self, db: Db) -> None:
        """Rebuild the provisional references if the archive's operations, labels or baseline have changed.

        If nothing has changed, it costs only a few small queries.
        """
        candidates = {kind: verdicts.learnable_ids(db, kind, _MOST_TRIED) for kind in self.of_kind}
        seen = (baselines.current(db), labels.last_id(db), alarms.latest(db, DEPARTURE), candidates)
        if seen == self._seen:
            return
        for kind, event_ids in candidates.items():
            members: dict[object, _Operation] = {}
            accepted: list[Event] = []  # the operations so far that were no departure when they were judged
            for event_id in event_ids:
                if len(members) < MOST_MEMBERS and events.exists(db, event_id):
                    event = events.get(db, event_id)
                    key = (event.id, event.time_s, event.label)  # a replaced archive may use the id again
                    is_usable = self._is_usable(db, event, accepted)
                    if is_usable and (operation := self._members[kind].get(key) or _read(db, event)):
                        members[key] = operation
                    if not _departed_at_once(event):
                        accepted.append(event)
            if members.keys() != self._members[kind].keys():
                self._members[kind] = members
                self.of_kind[kind] = ProvisionalReferences(list(members.values()), len(self._sensors))
        self._seen = seen

    def _is_usable(self, db: Db, event: Event, earlier: list[Event]) -> bool:
        if setup_difference(self._sensors, event.context.sensors):
            return False
        if event.label:
            return event.label == HEALTHY
        if event.assessment.verdict.is_fault:
            return False
        if _departed_at_once(event):
            # Faults delay a start, so one that starts sooner may show that the earlier operations had stuck.
            return bool(earlier) and all(_starts_sooner(event, other) for other in earlier)
        return all(alarm.key != DEPARTURE for alarm in alarms.of_event(db, event.id))


def _departed_at_once(event: Event) -> bool:
    """Whether an operation was found to be a departure when it was judged, and not only in hindsight."""
    return any(finding.key == DEPARTURE for finding in event.assessment.findings)


def _starts_sooner(event: Event, other: Event) -> bool:
    """Whether any pole started grossly sooner after its command than in the other operation."""
    for pole, others in zip(event.assessment.channels.values(), other.assessment.channels.values(), strict=False):
        start_ms, others_ms = (one.measures.start_ms if one.measures else None for one in (pole, others))
        if start_ms is not None and others_ms is not None and start_ms < others_ms - GROSS_DELAY_MS:
            return True
    return False


def _read(db: Db, event: Event) -> _Operation | None:
    try:
        capture = events.capture(db, event)
    except DaqmonError:
        return None
    strokes = tuple(map(Stroke.whole, capture.waveforms))
    # A lone knock must never become the usual stroke, or an armature's click would pass for ever.
    return (
        _Operation(event, strokes, capture.command_is_held) if any(one.movement.is_train for one in strokes) else None
    )
