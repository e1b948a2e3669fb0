"""Find events that depart from healthy in the same way."""

from collections import defaultdict
from itertools import islice

import numpy as np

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
    signatures = _signatures(db, Verdict.NEW_FAULT, count=-1)  # to SQLite, no limit
    of_baseline = events.ids_from(db, events.Filter(baseline_id=baselines.current(db)), 0, -1)
    wanted = sorted((signatures.keys() & of_baseline) - labels.labelled_ids(db))
    found, groups = events.several(db, wanted[-_MOST_GROUPED:]), defaultdict(list)
    for direction in {event.direction for event in found}:
        own = [event for event in found if event.direction is direction]
        for event, number in zip(own, _clusters(np.array([signatures[event.id] for event in own])), strict=True):
            groups[direction, number].append(event)
    return sorted(groups.values(), key=lambda group: (-len(group), group[0].id))


def _clusters(signatures: Floats) -> list[int]:
    """The number of each signature's group, by average linkage."""
    from scipy.cluster.hierarchy import fcluster, linkage  # slow to load, and the page does not need it
    from scipy.spatial.distance import squareform

    if len(signatures) == 1:
        return [1]
    apart = squareform(np.array([separation(signatures, row) for row in signatures]), checks=False)
    return list(fcluster(linkage(apart, "average"), ALIKE, "distance"))


def most_similar(db: Db, event: Event, count: int = 5) -> list[tuple[Event, float]]:
    """The earlier faults that are alike to this one, nearest first, each with its separation from it.

    Signatures are compared by direction. That of an operation within its limits is only noise, so it is alike to none.
    """
    own = _signatures(db, event.assessment.verdict, 1, event.id + 1).get(event.id)
    earlier = {i: row for verdict in _FAULTS for i, row in _signatures(db, verdict, _SEARCHED, event.id).items()}
    if own is None or not earlier or not _is_past_its_limits(event):
        return []
    apart = dict(zip(earlier, separation(np.array(list(earlier.values())), own).tolist(), strict=True))
    nearest = (events.find(db, i) for i in sorted(apart, key=apart.__getitem__) if apart[i] < ALIKE)
    alike = (other for other in nearest if other and other.direction is event.direction and _is_past_its_limits(other))
    return [(other, apart[other.id]) for other in islice(alike, count)]


def _is_past_its_limits(event: Event) -> bool:
    """Whether the model found a fault. A start that is only past the maker's limit is not one."""
    measures = event.assessment.measures
    return event.assessment.verdict.is_fault and measures is not None and (measures.distance or 0) > 1


def _signatures(db: Db, verdict: Verdict, count: int, before_id: int = NO_ID) -> dict[int, Floats]:
    """The latest signatures with this verdict, by event id, converted if an earlier release archived them."""
    stored = verdicts.signatures(db, verdict, count, before_id)
    return {event_id: current_signature(row) for event_id, row in stored.items()}
