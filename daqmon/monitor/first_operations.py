"""Choose the present baseline's operations that the provisional models are made of."""

from statistics import median

from daqmon.archive import baselines, events, labels, verdicts
from daqmon.archive.database import Db
from daqmon.base.errors import DaqmonError
from daqmon.domain.capture import Channel, Kind, setup_difference
from daqmon.domain.event import Event
from daqmon.domain.provisional import FirstOperation, ProvisionalModel
from daqmon.domain.reference import MOST_MEMBERS
from daqmon_models.settings import HEALTHY, Settings

_MOST_TRIED = 50
_SOONER_MS = 3.0  # about the least change of start that is a departure


class FirstOperations:
    """Makes a provisional model from the earliest usable operations of each kind.

    The earliest are used so that gradual wear is not absorbed into it.
    """

    def __init__(self, sensors: tuple[Channel, ...], settings: Settings) -> None:
        self._sensors, self._settings = sensors, settings
        self.of_kind = {kind: ProvisionalModel([], len(sensors), settings) for kind in (Kind.OPENING, Kind.CLOSING)}
        self._members: dict[Kind, dict[object, FirstOperation]] = {kind: {} for kind in self.of_kind}
        self._seen: object = None

    def refresh(self, db: Db) -> None:
        """Rebuild the provisional models if the archive's operations, labels or baseline have changed.

        If nothing has changed, it costs only a few small queries.
        """
        candidates = {kind: verdicts.learnable_ids(db, kind, _MOST_TRIED) for kind in self.of_kind}
        seen = (baselines.current(db), labels.last_id(db), candidates)
        if seen == self._seen:
            return
        for kind, event_ids in candidates.items():
            members: dict[object, FirstOperation] = {}
            accepted: list[Event] = []  # the operations so far that were no departure when they were judged
            for event_id in event_ids:
                if len(members) < MOST_MEMBERS and (event := events.find(db, event_id)):
                    key = (event.id, event.time_s, event.label_text)  # a replaced archive may use the id again
                    is_usable = self._is_usable(event, accepted)
                    if is_usable and (operation := self._members[kind].get(key) or _read(db, event)):
                        members[key] = operation
                    if not event.assessment.is_departure:
                        accepted.append(event)
            if members.keys() != self._members[kind].keys():
                self._members[kind] = members
                self.of_kind[kind] = ProvisionalModel(list(members.values()), len(self._sensors), self._settings)
        self._seen = seen

    def _is_usable(self, event: Event, earlier: list[Event]) -> bool:
        if setup_difference(self._sensors, event.context.sensors):
            return False
        pole_labels = {event.label_of(pole) for pole in event.poles}
        if pole_labels - {HEALTHY, None}:
            return False
        if pole_labels == {HEALTHY}:
            return True
        if event.assessment.verdict.is_fault:
            return False
        # Faults delay a start, so one that starts sooner may show that the earlier operations had stuck.
        return not event.assessment.is_departure or _starts_sooner(event, earlier)


def _starts_sooner(event: Event, others: list[Event]) -> bool:
    """Whether any pole started clearly sooner after its command than it did in most of the other operations."""
    for pole in event.poles:
        start_ms = _start_ms(event, pole)
        others_ms = [ms for other in others if (ms := _start_ms(other, pole)) is not None]
        if start_ms is not None and others_ms and start_ms < median(others_ms) - _SOONER_MS:
            return True
    return False


def _start_ms(event: Event, pole: str) -> float | None:
    measures = event.diagnosis_of(pole).measures
    return measures.start_ms if measures else None


def _read(db: Db, event: Event) -> FirstOperation | None:
    try:
        operation = FirstOperation(event, events.capture(db, event))
    except DaqmonError:
        return None
    # A lone knock must never become the usual stroke, or an armature's click would pass for ever.
    return None if all(one.is_one_impact for one in operation.strokes) else operation
