"""The first sound operations of the present baseline. Until a model is approved, they are all there is to go by."""

from dataclasses import dataclass

from daqmon.archive import baselines, events, labels, verdicts
from daqmon.archive.database import Db
from daqmon.base.errors import DaqmonError
from daqmon.domain.alarm import DEPARTURE
from daqmon.domain.capture import Kind
from daqmon.domain.channel import Channel, setup_difference
from daqmon.domain.event import Event
from daqmon_models.settings import HEALTHY
from daqmon_models.signal.likeness import Stroke

_MOST_KEPT = 7  # the earliest, so that slow wear never becomes the usual
_MOST_TRIED = 50


@dataclass(frozen=True)
class Operation:
    strokes: tuple[Stroke, ...]  # for each sensor
    command_ended: bool


class Earlier:
    def __init__(self, sensors: tuple[Channel, ...]) -> None:
        self.operations: dict[Kind, list[Operation]] = {Kind.OPENING: [], Kind.CLOSING: []}
        self.sensors = sensors
        self._looked_at: object = None
        self._read: dict[tuple[int, float], Operation | None] = {}

    def refresh(self, db: Db) -> None:
        """It costs a few small queries unless there is news."""
        candidates = {kind: verdicts.learnable_ids(db, kind, _MOST_TRIED) for kind in self.operations}
        looked_at = (baselines.current(db), labels.last_id(db), candidates)
        if looked_at == self._looked_at:
            return
        read_before, self._read = self._read, {}
        for kind, event_ids in candidates.items():
            kept: list[Operation] = []
            for event_id in event_ids:
                if len(kept) == _MOST_KEPT or not events.exists(db, event_id):
                    continue
                if self._is_fit(event := events.get(db, event_id)):
                    key = (event.id, event.time_s)  # a replaced archive may use the id again
                    self._read[key] = read_before[key] if key in read_before else _operation(db, event)
                    kept += filter(None, [self._read[key]])
            self.operations[kind] = kept
        self._looked_at = looked_at

    def usual(self, kind: Kind, sensor: int) -> Stroke | None:
        strokes = [operation.strokes[sensor] for operation in self.operations[kind]]
        return Stroke.most_typical(strokes) if strokes else None

    def _is_fit(self, event: Event) -> bool:
        if setup_difference(self.sensors, event.context.sensors):
            return False
        if event.label:
            return event.label == HEALTHY
        found = event.assessment
        return not found.verdict.is_fault and all(finding.key != DEPARTURE for finding in found.findings)


def _operation(db: Db, event: Event) -> Operation | None:
    try:
        capture = events.capture(db, event)
    except DaqmonError:
        return None
    strokes = tuple(map(Stroke.of, capture.waveforms))
    # A lone knock must never become the usual stroke, or an armature's click would pass for ever.
    return Operation(strokes, not capture.command_is_held) if any(s.outline.is_train for s in strokes) else None
