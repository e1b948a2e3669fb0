"""Approve a model version, unless it would take changed timing or a defect as healthy."""

from daqmon.archive import model_versions
from daqmon.archive.database import Db
from daqmon.base.errors import DaqmonError
from daqmon.condition.approval import changes_to_accept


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
