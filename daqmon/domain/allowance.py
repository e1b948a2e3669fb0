"""Judge a stroke made in circumstances that no baseline holds, and that may change its vibration a little."""

from enum import Enum
from typing import TYPE_CHECKING

from daqmon.domain.assessment import Expectation, Response
from daqmon.domain.capture import Context, Kind
from daqmon.domain.reference import MOST_WEAKENING_DB
from daqmon_models.diagnosis import Diagnosis, Grade, Verdict
from daqmon_models.waveform import Waveform

if TYPE_CHECKING:
    from daqmon_models.sensor_model import SensorModel

MOST_ALLOWED_DISTANCE = 2.0  # where 1 is the usual boundary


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


def diagnose_with(allowance: Allowance, model: "SensorModel", waveform: Waveform, after_closing: bool) -> Diagnosis:
    """The model's diagnosis. Where the circumstance could explain that, it is the diagnosis of the timing alone."""
    whole = model.diagnose(waveform, after_closing)
    if not _may_explain(allowance, whole):
        return whole
    timing = model.diagnose(waveform, after_closing, timing_only=True)
    fields = dict(timing)
    fields["evidence"] = (*timing.evidence, f"judged by its timing alone, since {allowance.value}")
    if timing.verdict.is_fault and _distance(timing) <= MOST_ALLOWED_DISTANCE:
        fields["grade"], fields["grade_reason"] = Grade.WATCH, timing.evidence[0]
    return Diagnosis(**fields)


def _may_explain(allowance: Allowance, whole: Diagnosis) -> bool:
    if whole.verdict is Verdict.NORMAL or whole.measures is None:
        return False
    if allowance is Allowance.RECHARGING:  # which can add any amount, and takes nothing away
        return (whole.measures.level_db or 0.0) > -MOST_WEAKENING_DB
    return whole.verdict.is_fault and _distance(whole) <= MOST_ALLOWED_DISTANCE


def _distance(diagnosis: Diagnosis) -> float:
    return (diagnosis.measures and diagnosis.measures.distance) or 0.0
