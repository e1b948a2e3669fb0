"""One pole's part of an assessment, from how it answered its command and from the models that know it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from daqmon.domain.allowance import Allowance, allowance_for, diagnose_with
from daqmon.domain.assessment import Expectation, Outcome, Response, is_marginal
from daqmon.domain.capture import Capture, Kind
from daqmon.domain.measurement import Measurement
from daqmon.domain.provisional import ProvisionalModel
from daqmon.domain.reference import MOST_DELAY_MS, ReferenceStroke, Stroke
from daqmon_models.diagnosis import Diagnosis, Grade, Verdict, unassessed
from daqmon_models.measures import ARMATURE, COMPENSATED_DELAY, COMPENSATED_DURATION, DELAY, DURATION, Measures
from daqmon_models.signal.screening import no_movement, screen, silence, still_ringing, unreadable
from daqmon_models.training.window import window_problem
from daqmon_models.waveform import Waveform

if TYPE_CHECKING:
    from daqmon.domain.breaker_model import BreakerModel
    from daqmon_models.sensor_model import SensorModel

# From a sensor's position, its waveform, the kind of operation, and whether only the timing counts.
Judge = Callable[[int, Waveform, Kind, bool], Diagnosis]
# The sensor models that judged the baseline before, by sensor and kind, each with its model's version.
EarlierParts = Mapping[tuple[int, Kind], tuple[int, "SensorModel"]]

_TIMING_MEASURES = (DELAY, DURATION, COMPENSATED_DELAY, COMPENSATED_DURATION, ARMATURE)
_CUT_SHORT = "an opening followed before this closing was over, so only its first part was recorded"
_NO_DELAY = "no command is wired for it, so its delay is unknown"
_NOT_COMMANDED = "the command was for another pole"
_FAILED_SENSOR = "its sensor has failed; see the monitor's alarm"
_HELD = "the command stayed on, though the auxiliary contact usually ends it"
_FAILURES = {
    Response.STOPPED: "the vibration stopped after its first impacts, as when the latch holds or the mechanism stalls",
    Response.FAINT: "there was only faint vibration, as from a neighbour or the armature alone",
    Response.OTHER_POLES: "its sensor picked up only the other poles",
    Response.EARLIER: "the movement before the command died away, and no stroke followed",
}


@dataclass(frozen=True)
class Judges:
    """The models that may judge a pole. `assessing.assess` describes each."""

    model: "BreakerModel | None"
    without_model: str
    judge: Judge | None
    provisional: ProvisionalModel | None
    earlier: EarlierParts

    def is_modelled(self, sensor: int, kind: Kind) -> bool:
        return self.model is not None and self.model.part(sensor, kind) is not None

    def diagnose(self, sensor: int, waveform: Waveform, kind: Kind, allowance: Allowance | None) -> Diagnosis:
        """The approved model's diagnosis or, where it has not learned this pole, why there is none."""
        if self.model is None or (part := self.model.part(sensor, kind)) is None:
            return screen(waveform) or unassessed(self.without_model)
        if allowance:  # not by `judge`, which would learn from it
            return diagnose_with(allowance, part, waveform, after_closing=kind is Kind.CLOSE_OPEN)
        if self.judge:
            return self.judge(sensor, waveform, kind, False)
        return self.model.diagnose(sensor, waveform, kind, timed=waveform.timed)

    def earlier_timing(self, sensor: int, waveform: Waveform, kind: Kind) -> Diagnosis | None:
        """A replaced sensor's timing, by the baseline before. Timing does not depend on the sensor."""
        if (sensor, kind) not in self.earlier or self.is_modelled(sensor, kind):
            return None
        if self.judge:
            return self.judge(sensor, waveform, kind, True)
        _, part = self.earlier[sensor, kind]
        return part.diagnose(waveform, timing_only=True)

    def earlier_versions(self, capture: Capture) -> tuple[int | None, ...]:
        """For each sensor, the version of the model of its baseline before. Empty if none has one."""
        versions = {sensor: version for (sensor, kind), (version, _) in self.earlier.items() if kind is capture.kind}
        return tuple(map(versions.get, range(len(capture.context.sensors)))) if versions else ()


@dataclass(frozen=True)
class Pole:
    """One pole's diagnosis, and what else the whole breaker's assessment needs of it."""

    sensor: int  # its position
    name: str
    diagnosis: Diagnosis
    outcome: Outcome
    start_ms: float | None = None
    is_usable: bool = False  # whether its record could be learned from
    is_routine: bool = False
    # In words, how a pole that no approved model judges departs from each of these.
    unlike_earlier_baseline: Sequence[str] = ()
    unlike_first_operations: Sequence[str] = ()

    @property
    def measures(self) -> Measures:
        return self.diagnosis.measures or Measures()


def diagnose_pole(
    capture: Capture, sensor: int, response: Response, measured: Measurement, expectation: Expectation, judges: Judges
) -> Pole:
    """One pole's part of the assessment of an operation."""
    if response is Response.UNKNOWN:
        return Pole(sensor, capture.context.sensors[sensor].name, _why_unknown(capture, sensor), Outcome.UNKNOWN)
    if response is Response.NOT_COMMANDED:
        return Pole(sensor, capture.context.sensors[sensor].name, unassessed(_NOT_COMMANDED), Outcome.UNKNOWN)
    if not response.is_failure:
        return _moved_pole(capture, sensor, measured, expectation, judges)
    if (start_ms := expectation.late_start_of(sensor)) is not None:
        return _late_pole(capture, sensor, measured, start_ms)
    return _still_pole(capture, sensor, measured.strokes[sensor], response, expectation)


def _why_unknown(capture: Capture, sensor: int) -> Diagnosis:
    """The diagnosis of a pole whose record cannot show whether it moved."""
    context, waveform = capture.context, capture.waveforms[sensor]
    if context.flaw:
        return unassessed(context.flaw)
    if unreadable(waveform) and (flaw := screen(waveform)):
        return flaw
    if sensor in context.failed_sensors:
        return unassessed(_FAILED_SENSOR)
    return unassessed("another command came before it could move")


def _late_pole(capture: Capture, sensor: int, measured: Measurement, start_ms: float) -> Pole:
    """A pole that moved only after the window."""
    context, stroke = capture.context, measured.strokes[sensor]
    usual = measured.references[capture.direction][sensor]
    diagnosis = Diagnosis(
        verdict=Verdict.NEW_FAULT,
        reason=f"it moved only {start_ms:.0f} ms after the command, past the {context.window_ms:g} ms window",
        evidence=(f"starts {start_ms - usual.start_ms:.0f} ms late" if usual else "starts late",),
        measures=Measures(start_ms=start_ms if context.commanded else None, peak_g=_peak_g(stroke)),
        coil=stroke.coil,
    )
    return Pole(sensor, context.sensors[sensor].name, diagnosis, Outcome.LATE, start_ms)


def _still_pole(capture: Capture, sensor: int, stroke: Stroke, response: Response, expectation: Expectation) -> Pole:
    """A pole that did not move."""
    found = silence(stroke.waveform) if response is Response.SILENT else no_movement(_FAILURES[response])
    evidence = list(found.evidence)
    if capture.context.flaw:
        evidence.append(capture.context.flaw)
    if capture.command_is_held and expectation.command_usually_ends:
        evidence.append(_HELD)
    # The coil's current says how far along the chain the command came.
    if stroke.coil and stroke.coil.armature_ms is None:
        evidence.append(f"the coil drew {stroke.coil.steady_a:.2g} A with no dip, so its plunger did not move")
    elif stroke.coil:
        evidence.append(
            f"the plunger struck at {stroke.coil.armature_ms:.1f} ms, so the fault lies in the latch or beyond"
        )
    diagnosis = Diagnosis(
        verdict=found.verdict,
        fault=found.fault,
        reason=found.reason,
        evidence=tuple(evidence),
        advice=found.advice,
        measures=Measures(peak_g=_peak_g(stroke)),
        coil=stroke.coil,
    )
    return Pole(sensor, capture.context.sensors[sensor].name, diagnosis, Outcome.STILL)


def _moved_pole(capture: Capture, sensor: int, measured: Measurement, expectation: Expectation, judges: Judges) -> Pole:
    """A pole that moved. Its diagnosis is the model's, with any fault that needs no model."""
    context, stroke, kind = capture.context, measured.strokes[sensor], capture.direction
    waveform = stroke.waveform
    # One pole may reclose alone, and the others then pick up its last impacts after the trip command.
    is_overlapped = still_ringing(waveform) or (expectation.earlier_lasts_ms or 0.0) > 0
    if kind is Kind.OPENING and context.commanded and is_overlapped:
        kind = Kind.CLOSE_OPEN
    is_modelled = judges.is_modelled(sensor, kind)
    is_cut_short = kind is Kind.CLOSING and (context.next_command_ms is not None or expectation.opens_behind)
    flaw = context.flaw or (_CUT_SHORT if is_cut_short else None)
    allowance = allowance_for(context, capture.direction, expectation)

    found = unassessed(flaw) if flaw else judges.diagnose(sensor, waveform, kind, allowance)
    earlier = judges.earlier_timing(sensor, waveform, kind)
    if earlier and sensor in expectation.overhauled and not (earlier.fault or earlier.resembles):
        earlier = None  # a repair may change the timing, but not bring back a known fault
    start_ms = _start_ms(measured, sensor, kind, found)

    plain_faults = []
    if is_modelled and found.verdict is Verdict.UNASSESSED:
        plain_faults += _late_start(measured, sensor, kind, expectation)
    is_in_the_clear = not flaw and kind is not Kind.CLOSE_OPEN and allowance is not Allowance.RECHARGING
    usual = measured.references[capture.direction][sensor]
    if usual and is_in_the_clear and is_marginal(found):
        plain_faults += usual.gross_changes(stroke)
    latest_ms = expectation.latest_start_ms if context.command is Kind.OPENING else None
    # Until a model has settled which impact is the start, any that could be must be late.
    earliest_ms = start_ms if is_modelled else min(start_ms or 0.0, stroke.movement.earliest_start_ms)
    if earliest_ms is not None and latest_ms is not None and earliest_ms > latest_ms:
        plain_faults.append(f"starts {start_ms:.0f} ms after the command, later than the limit of {latest_ms:g} ms")

    evidence = [*plain_faults, *found.evidence]
    if not context.commanded and not found.measures:  # a model says so itself
        evidence.append(_NO_DELAY)
    if allowance and not is_modelled:
        evidence.append(f"not learned from, since {allowance.value}")
    is_whole = not flaw and kind is not Kind.CLOSE_OPEN and screen(waveform) is None
    if is_whole and not is_modelled and (problem := window_problem([waveform])):
        evidence.append(problem)
    is_start_measured = context.commanded and (kind is not Kind.CLOSE_OPEN or _delay_ms(found) is not None)
    fields = dict(found)
    fields["evidence"] = evidence
    fields["measures"] = _measures(found, earlier, start_ms if is_start_measured else None, _peak_g(stroke))
    fields["coil"] = found.coil or stroke.coil
    if earlier and earlier.grade in (Grade.WATCH, Grade.DEFECTIVE) and not found.verdict.is_fault:
        fields |= earlier.model_dump(include={"grade", "grade_reason", "grade_before"})
    if plain_faults and not found.verdict.is_fault:
        fields["verdict"] = Verdict.NEW_FAULT
        fields["reason"] = found.reason if is_modelled else None
    if plain_faults and fields["grade"]:  # such a fault is never marginal, whatever the model made of the stroke
        fields["grade"], fields["grade_reason"] = Grade.DEFECTIVE, plain_faults[0]
    diagnosis = Diagnosis(**fields)

    unlike_earlier: Sequence[str] = ()
    unlike_first: Sequence[str] = ()
    if not is_modelled and not diagnosis.verdict.is_fault:
        if earlier and earlier.verdict.is_fault and earlier.grade is not Grade.WATCH:
            unlike_earlier = earlier.evidence[:1]
        elif judges.provisional and judges.provisional.judges and flaw:
            unlike_first = _late_start(measured, sensor, kind, expectation)
        elif judges.provisional:
            unlike_first = judges.provisional.departures(sensor, waveform, kind, allowance)
            if is_in_the_clear and not unlike_first:
                unlike_first = judges.provisional.gross_changes(sensor, stroke)
    return Pole(
        sensor,
        context.sensors[sensor].name,
        diagnosis,
        Outcome.MOVED,
        start_ms,
        is_usable=is_whole and not allowance,
        is_routine=not context.flaw and (is_cut_short or (not is_modelled and kind is not Kind.OPENING)),
        unlike_earlier_baseline=unlike_earlier,
        unlike_first_operations=unlike_first,
    )


def _late_start(measured: Measurement, sensor: int, kind: Kind, expectation: Expectation) -> list[str]:
    """In words, a start that no weather explains. It shows even in a record that no classifier can judge."""
    usual = measured.references[measured.capture.direction][sensor]
    is_hidden = kind is Kind.CLOSE_OPEN or measured.covered_ms(sensor) is not None
    if usual is None or is_hidden or expectation.opens_behind:
        return []
    stroke = measured.strokes[sensor]
    delay_ms = usual.delay_ms(stroke)
    if delay_ms is None or delay_ms <= MOST_DELAY_MS:
        return []
    return [f"starts {delay_ms:.0f} ms late", *_place_of_delay(stroke, usual, delay_ms)]


def _place_of_delay(stroke: Stroke, usual: ReferenceStroke, delay_ms: float) -> list[str]:
    """In words, where in the chain a delay arose, if the coil's current shows that."""
    if usual.armature_ms is None or stroke.coil is None or stroke.coil.armature_ms is None:
        return []
    late_ms = stroke.coil.armature_ms - usual.armature_ms
    if late_ms > delay_ms / 2:
        return [f"the plunger strikes {late_ms:.0f} ms late, so the delay lies in the coil or its plunger"]
    return ["the plunger strikes on time, so the delay lies in the latch or beyond"]


def _start_ms(measured: Measurement, sensor: int, kind: Kind, found: Diagnosis) -> float | None:
    """When a pole began to move, from the trigger."""
    usual, delay_ms = measured.references[measured.capture.direction][sensor], _delay_ms(found)
    if usual and usual.timed and delay_ms is not None:
        return usual.start_ms + delay_ms
    if kind is Kind.CLOSE_OPEN:
        return usual.start_ms if usual else None  # the closing hides its own
    stroke = measured.strokes[sensor]
    return usual.start_of(stroke) if usual else stroke.start_ms


def _delay_ms(found: Diagnosis) -> float | None:
    return found.measures.delay_ms if found.measures else None


def _peak_g(stroke: Stroke) -> float:
    return float(np.abs(stroke.waveform.window).max())


def _measures(found: Diagnosis, earlier: Diagnosis | None, start_ms: float | None, peak_g: float) -> Measures:
    """The model's measures or a replaced sensor's timing, with the two that need no model."""
    figures = dict(found.measures or Measures())
    if earlier and earlier.measures:
        figures |= {measure.key: measure.of(earlier.measures) for measure in _TIMING_MEASURES}
    return Measures(**figures | {"start_ms": start_ms, "peak_g": peak_g})
