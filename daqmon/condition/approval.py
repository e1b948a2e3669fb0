"""Why a model version cannot simply be approved. `commissioning.approval` refuses it, and the next step says so."""

from daqmon.archive import model_versions
from daqmon.archive.database import Db
from daqmon.condition.record import breaker_condition
from daqmon_models.diagnosis import Grade


def changes_to_accept(db: Db, version: int) -> list[str]:
    """Why approving this version needs `--accept-change`. Empty if it does not."""
    review, reasons = model_versions.get(db, version).review, []
    if review.timing_changed:
        reasons.append(f"its timing differs from the earlier baseline's ({'; '.join(review.against_earlier)})")
    if review.too_loose:
        reasons.append(f"it is too loose to find a jam ({'; '.join(review.too_loose)})")
    if not review.retrained and (condition := breaker_condition(db)).grade is Grade.DEFECTIVE:
        reasons.append(f"the breaker is {condition}")
    return reasons
