"""Find events that depart from healthy in the same way."""

import numpy as np
from scipy.cluster.hierarchy import fclusterdata

from daqmon.archive import baselines, events, labels, verdicts
from daqmon.archive.database import Db
from daqmon.domain.event import Event
from daqmon_models.diagnosis import Verdict
from daqmon_models.gates.reference import ALIKE, separation

_SEARCHED = 500  # of each verdict


def new_fault_groups(db: Db) -> list[list[Event]]:
    """The present baseline's unlabelled `new_fault` events, largest group first."""
    labelled, baseline_id = labels.in_force(db), baselines.current(db)
    signatures = verdicts.signatures(db, Verdict.NEW_FAULT, _SEARCHED)
    found = events.several(db, sorted(signatures.keys() - labelled.keys()))
    found = [event for event in found if event.baseline_id == baseline_id]
    if len(found) < 2:
        return [found] if found else []
    rows = np.array([signatures[event.id] for event in found])
    numbers = fclusterdata(rows, ALIKE, "distance", metric=separation, method="average")
    groups = [[event for event, own in zip(found, numbers, strict=True) if own == number] for number in set(numbers)]
    return sorted(groups, key=lambda group: (-len(group), group[0].id))


def most_similar(db: Db, event: Event, count: int = 5) -> list[tuple[Event, float]]:
    """Earlier events, each with its separation from this one."""
    own = verdicts.signatures(db, event.assessment.verdict, 1, event.id + 1).get(event.id)
    earlier = {
        i: row for verdict in Verdict for i, row in verdicts.signatures(db, verdict, _SEARCHED, event.id).items()
    }
    if own is None or not earlier:
        return []
    apart = dict(zip(earlier, separation(np.array(list(earlier.values())), own).tolist(), strict=True))
    return [(events.get(db, event_id), apart[event_id]) for event_id in sorted(apart, key=apart.__getitem__)[:count]]
