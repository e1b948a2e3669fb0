"""The circumstances that no baseline holds, and that may change a stroke's vibration a little."""

from enum import Enum

from daqmon.domain.assessment import Expectation, Response
from daqmon.domain.capture import Context, Kind


class Allowance(Enum):
    """A circumstance for which a stroke's limits are wider. Such a stroke is never learned from."""

    RECHARGING = "the drive was recharging"  # a click or a pump adds vibration anywhere in the record
    SINGLE_POLE = "the other poles stood still"  # and the baseline holds their crosstalk
    NO_COMMAND = "it was not tripped by the wired coil"  # so the plunger's impact is another's, or absent


def allowance_for(context: Context, direction: Kind, expectation: Expectation) -> Allowance | None:
    """The allowance that an operation needs, if any."""
    if context.recharging:
        return Allowance.RECHARGING
    if Response.NOT_COMMANDED in expectation.responses:
        return Allowance.SINGLE_POLE
    if direction is Kind.OPENING and not context.commanded:
        return Allowance.NO_COMMAND
    return None
