"""Find events that depart from healthy in the same way."""

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

from daqmon.archive import baselines, events, labels, verdicts
from daqmon.archive.database import Db
from daqmon.domain.event import Event
from daqmon_models.arrays import Floats
from daqmon_models.classifier.signature import ALIKE, separation
from daqmon_models.diagnosis import Verdict
from daqmon_models.training.old_formats import current_signature

__all__ = ["ALIKE", "most_similar", "new_fault_groups"]

_SEARCHED = 500  # of each verdict
_MOST_GROUPED = 2_000  # the latest, of those that qualify


def new_fault_groups(db: Db) -> list[list[Event]]:
    """The present baseline's unlabelled `new_fault` events, largest group first. Openings and closings never mix."""
    found = _unlabelled_new_faults(db)
    groups = [
        group
        for direction in {event.direction for event, _ in found}
        for group in _grouped([one for one in found if one[0].direction == direction])
    ]
    return sorted(groups, key=lambda group: (-len(group), group[0].id))


def _grouped(found: list[tuple[Event, Floats]]) -> list[list[Event]]:
    if len(found) < 2:
        return [[event] for event, _ in found]
    rows = np.array([signature for _, signature in found])
    apart = squareform(np.array([separation(rows, row) for row in rows]), checks=False)
    groups: dict[int, list[Event]] = {}
    for (event, _), number in zip(found, fcluster(linkage(apart, "average"), ALIKE, "distance"), strict=True):
        groups.setdefault(number, []).append(event)
    return list(groups.values())


def _unlabelled_new_faults(db: Db) -> list[tuple[Event, Floats]]:
    """Oldest first."""
    labelled, baseline_id = labels.in_force(db), baselines.current(db)
    signatures = _signatures(db, Verdict.NEW_FAULT, count=-1)  # to SQLite, no limit
    wanted = sorted(signatures.keys() - labelled.keys(), reverse=True)
    found: list[Event] = []
    for start in range(0, len(wanted), _SEARCHED):
        found += [e for e in events.several(db, wanted[start : start + _SEARCHED]) if e.baseline_id == baseline_id]
        if len(found) >= _MOST_GROUPED:
            break
    return [(event, signatures[event.id]) for event in sorted(found, key=lambda event: event.id)]


def most_similar(db: Db, event: Event, count: int = 5) -> list[tuple[Event, float]]:
    """Earlier events, each with its separation from this one."""
    own = _signatures(db, event.assessment.verdict, 1, event.id + 1).get(event.id)
    earlier = {i: row for verdict in Verdict for i, row in _signatures(db, verdict, _SEARCHED, event.id).items()}
    if own is None or not earlier:
        return []
    apart = dict(zip(earlier, separation(np.array(list(earlier.values())), own).tolist(), strict=True))
    return [(events.get(db, event_id), apart[event_id]) for event_id in sorted(apart, key=apart.__getitem__)[:count]]


def _signatures(db: Db, verdict: Verdict, count: int, before_id: int = 2**62) -> dict[int, Floats]:
    """Those that were archived with a model of format 1 are in its form."""
    stored = verdicts.signatures(db, verdict, count, before_id)
    return {event_id: current_signature(row) for event_id, row in stored.items()}
