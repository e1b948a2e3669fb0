"""The SCADA points' latest changes, and how far each master has confirmed them."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, Self

from pydantic import BaseModel, model_validator

from daqmon.status.feed import Checkpoint
from daqmon.status.points import KIND_OF, PointKind, Reading

MOST_CHANGES = 1_000  # of each kind of point, so that a run of operations cannot push an alarm out


@dataclass(frozen=True)
class PointChange:
    """One logged change of a point."""

    serial: int  # from 1, in the order that they happened
    reading: Reading

    @property
    def kind(self) -> PointKind:
        return KIND_OF[self.reading.point]


@dataclass
class Cursor:
    """A master's position in the log."""

    # The last serial of each kind that it confirmed.
    serials: dict[PointKind, int] = field(default_factory=lambda: dict.fromkeys(PointKind, 0))
    losses: int = 0  # how often changes were lost before it had confirmed them
    confirmed_losses: int = 0  # how many of those it has been told of

    def confirm(self, change: PointChange) -> None:
        self.serials[change.kind] = max(self.serials[change.kind], change.serial)

    def confirm_losses(self, losses: int) -> None:
        self.confirmed_losses = max(self.confirmed_losses, losses)


class EventLog(BaseModel):
    """The SCADA event log, with everything else that the protocols keep through a restart. It is stored as JSON."""

    format: Literal[1] = 1
    serial: int = 0  # of the latest change
    changes: dict[PointKind, list[PointChange]] = {kind: [] for kind in PointKind}
    cursors: dict[str, Cursor] = {}  # by the master's protocol and address
    present: dict[str, Reading] = {}
    checkpoint: Checkpoint | None = None

    @model_validator(mode="after")
    def _check_whole(self) -> Self:
        kinds = [set(self.changes), *(set(cursor.serials) for cursor in self.cursors.values())]
        points = {change.reading.point for changes in self.changes.values() for change in changes}
        if any(found != set(PointKind) for found in kinds) or not points <= set(KIND_OF):
            raise ValueError("a kind of point is missing, or a point is unknown")
        return self

    def add(self, reading: Reading) -> None:
        """Log a change, and drop the oldest of its kind if there are too many."""
        self.serial += 1
        kind = KIND_OF[reading.point]
        self.changes[kind].append(PointChange(self.serial, reading))
        if len(self.changes[kind]) > MOST_CHANGES:
            dropped = self.changes[kind].pop(0)
            for cursor in self.cursors.values():
                if cursor.serials[kind] < dropped.serial:
                    cursor.losses += 1

    def add_loss(self) -> None:
        """Tell every master that it may have missed changes."""
        for cursor in self.cursors.values():
            cursor.losses += 1

    def add_masters(self, names: Iterable[str]) -> None:
        """Start a queue, from now on, for each master that has none."""
        for name in names:
            self.cursors.setdefault(name, Cursor(dict.fromkeys(PointKind, self.serial)))

    def unconfirmed(self, cursor: Cursor, after_serial: int = 0) -> list[PointChange]:
        """The changes that a master has yet to confirm, in order, leaving out those up to `after_serial`."""
        found: list[PointChange] = []
        for kind, changes in self.changes.items():
            last_serial = max(cursor.serials[kind], after_serial)
            found += (change for change in changes if change.serial > last_serial)
        return sorted(found, key=lambda change: change.serial)
