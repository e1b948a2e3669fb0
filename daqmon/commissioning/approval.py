"""Approve a model version, unless it would take changed timing, a wide scatter or a defect as healthy."""

from daqmon.archive import model_versions
from daqmon.archive.database import Db
from daqmon.base.errors import DaqmonError
from daqmon.commissioning.stored_models import load_model
from daqmon.commissioning.timing import with_zeros
from daqmon.condition.approval import changes_to_accept
from daqmon.files.model_file import model_document


def approve(db: Db, version: int, author: str, note: str, accept_change: bool) -> None:
    """Approve a version, and give its timing the earlier zero unless the change is accepted.

    The caller holds the transaction.
    """
    reasons = changes_to_accept(db, version)
    if reasons and not accept_change:
        raise DaqmonError(
            f"model {version} may take a fault as healthy, since {', and '.join(reasons)}."
            " Start a new baseline once the breaker is in good order, or add --accept-change if that is intended"
        )
    accepted = [f"accepted that {reason}" for reason in reasons]
    review = model_versions.get(db, version).review
    if review.kept_zeros:
        if accept_change and any(zero.is_relearned for zero in review.kept_zeros):
            review.kept_zeros = [zero for zero in review.kept_zeros if not zero.is_relearned]
            accepted.append("gave the timing a new zero")
        model = with_zeros(load_model(db, version), review.kept_zeros)
        model_versions.revise(db, version, model_document(model), review)
    model_versions.approve(db, version, author, "; ".join(filter(None, [note, *accepted])))
