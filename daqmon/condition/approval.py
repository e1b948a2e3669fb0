"""Why a model version cannot simply be approved. `commissioning.approval` refuses it, and the next step says so."""

from daqmon.archive import defects, events, model_versions
from daqmon.archive.database import Db
from daqmon.archive.model_versions import Review
from daqmon.condition.record import breaker_condition
from daqmon.domain.capture import Kind
from daqmon_models.diagnosis import Grade
from daqmon_models.settings import HEALTHY

_MOST_LISTED = 3


def changes_to_accept(db: Db, version: int) -> list[str]:
    """Why approving this version needs `--accept-change`. Empty if it does not."""
    review, reasons = model_versions.get(db, version).review, []
    if review.timing_changed:
        reasons.append(f"its timing differs from the earlier baseline's ({'; '.join(review.against_earlier)})")
    if review.too_loose:
        reasons.append(f"it is too loose to find a jam or a slow stroke ({'; '.join(review.too_loose)})")
    if review.started_sooner:
        examples = "; ".join(review.started_sooner[:_MOST_LISTED])
        reasons.append(f"openings that it left out started sooner than those that it learned ({examples})")
    if review.retrained:
        return reasons
    if (condition := breaker_condition(db)).grade is Grade.DEFECTIVE:
        reasons.append(f"the breaker is {condition}")
    if repaired := _repaired_since_learned(db, review):
        reasons.append(f"every opening that it learned came before the repair of pole {', '.join(repaired)}")
    return reasons


def _repaired_since_learned(db: Db, review: Review) -> list[str]:
    """The poles that were repaired after the last opening that a model took as healthy.

    One opening after the repair is enough, since training would have set it apart if it were unlike the others.
    """
    newest_first = (events.get(db, event_id) for event_id in sorted(review.events.get(HEALTHY, []), reverse=True))
    last = next((event for event in newest_first if event.kind is Kind.OPENING), None)
    if last is None:
        return []
    repaired = []
    for sensor in review.healthy_poles.get(last.id, range(len(last.poles))):
        repair = defects.last_repair(db, last.poles[sensor])
        if repair and repair.after_event_id >= last.id:
            repaired.append(last.poles[sensor])
    return repaired
