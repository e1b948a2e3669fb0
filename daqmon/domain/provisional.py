"""What a baseline's first operations of one kind show, for use until a model is approved."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from daqmon.domain.capture import Capture, Kind
from daqmon.domain.event import Event
from daqmon.domain.reference import References, ReferenceStroke, Stroke, model_references

if TYPE_CHECKING:
    from daqmon.domain.breaker_model import BreakerModel

LEAST_TO_AGREE = 2


@dataclass(frozen=True)
class FirstOperation:
    """One of a baseline's first operations, with its samples."""

    event: Event
    capture: Capture

    @cached_property
    def strokes(self) -> tuple[Stroke, ...]:
        return tuple(map(Stroke.whole, self.capture.waveforms))


class ProvisionalModel:
    """The reference strokes of one kind of operation, from the first few, for use until a model is approved."""

    def __init__(self, operations: list[FirstOperation], sensors: int) -> None:
        # One operation whose command stayed on may have been no stroke at all. Two show that a relay holds it.
        has_relay = sum(one.capture.command_is_held for one in operations) >= LEAST_TO_AGREE
        self._operations = [one for one in operations if has_relay or not one.capture.command_is_held]
        self.event_ids = tuple(one.event.id for one in operations)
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


def usual_strokes(
    model: "BreakerModel | None", provisional: Mapping[Kind, ProvisionalModel], sensors: int
) -> References:
    """The model's usual strokes, and those of the first operations where it has none."""
    references = model_references(model, sensors)
    for kind, first in provisional.items():
        references[kind] = tuple(a or b for a, b in zip(references[kind], first.references, strict=True))
    return references
