"""Approve a model version, unless it would take changed timing or a defect as healthy."""

from daqmon.archive import model_versions
from daqmon.archive.database import Db
from daqmon.base.errors import DaqmonError
from daqmon.condition.record import breaker_condition
from daqmon_models.diagnosis import Grade


def changes_to_accept(db: Db, version: int) -> list[str]:
    """Why approving this version needs `--accept-change`: changed timing, or a defect. Empty if it does not."""
    review, reasons = model_versions.get(db, version).review, []
    if review.timing_changed:
        reasons.append(f"its timing differs from the earlier baseline's ({'; '.join(review.against_earlier)})")
    if review.against_earlier and (condition := breaker_condition(db)).grade is Grade.DEFECTIVE:
        reasons.append(f"the breaker is {condition}")
    return reasons


def approve(db: Db, version: int, author: str, note: str, accept_change: bool) -> None:
    """Approve a version.

    Without `accept_change`, refuse one that would take changed timing or a defect as healthy. The caller holds the
    transaction.
    """
    reasons = changes_to_accept(db, version)
    if reasons and not accept_change:
        raise DaqmonError(
            f"model {version} would take the breaker as it is now for healthy, but {', and '.join(reasons)}."
            " Repair it and start a new baseline, or add --accept-change if the change is intended"
        )
    accepted = [f"accepted that {reason}" for reason in reasons]
    model_versions.approve(db, version, author, "; ".join(filter(None, [note, *accepted])))
