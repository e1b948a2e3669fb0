"""Find events that depart from healthy in the same way."""

from itertools import islice

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

from daqmon.archive import baselines, events, labels, verdicts
from daqmon.archive.database import NO_ID, Db
from daqmon.domain.event import Event
from daqmon_models.arrays import Floats
from daqmon_models.classifier.known_faults import ALIKE, separation
from daqmon_models.diagnosis import Verdict
from daqmon_models.training.old_formats import current_signature

_FAULTS = (Verdict.KNOWN_FAULT, Verdict.NEW_FAULT)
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
    """The present baseline's unlabelled `new_fault` events and their signatures, oldest first."""
    labelled, baseline_id = labels.labelled_ids(db), baselines.current(db)
    signatures = _signatures(db, Verdict.NEW_FAULT, count=-1)  # to SQLite, no limit
    wanted = sorted(signatures.keys() - labelled, reverse=True)
    found: list[Event] = []
    for start in range(0, len(wanted), _SEARCHED):
        found += [e for e in events.several(db, wanted[start : start + _SEARCHED]) if e.baseline_id == baseline_id]
        if len(found) >= _MOST_GROUPED:
            break
    return [(event, signatures[event.id]) for event in sorted(found, key=lambda event: event.id)]


def most_similar(db: Db, event: Event, count: int = 5) -> list[tuple[Event, float]]:
    """The earlier faults that are alike to this one, nearest first, each with its separation from it.

    Signatures are compared by direction. That of an operation within its limits is only noise, so it is alike to none.
    """
    own = _signatures(db, event.assessment.verdict, 1, event.id + 1).get(event.id)
    earlier = {i: row for verdict in _FAULTS for i, row in _signatures(db, verdict, _SEARCHED, event.id).items()}
    if own is None or not earlier or not _is_past_its_limits(event):
        return []
    apart = dict(zip(earlier, separation(np.array(list(earlier.values())), own).tolist(), strict=True))
    nearest = (i for i in sorted(apart, key=apart.__getitem__) if apart[i] < ALIKE and events.exists(db, i))
    others = (events.get(db, event_id) for event_id in nearest)
    alike = (other for other in others if other.direction is event.direction and _is_past_its_limits(other))
    return [(other, apart[other.id]) for other in islice(alike, count)]


def _is_past_its_limits(event: Event) -> bool:
    """Whether the model found a fault. A start that is only past the maker's limit is not one."""
    measures = event.assessment.measures
    return event.assessment.verdict.is_fault and measures is not None and (measures.distance or 0) > 1


def _signatures(db: Db, verdict: Verdict, count: int, before_id: int = NO_ID) -> dict[int, Floats]:
    """The latest signatures with this verdict, by event id, converted if an earlier release archived them."""
    stored = verdicts.signatures(db, verdict, count, before_id)
    return {event_id: current_signature(row) for event_id, row in stored.items()}
