"""One pole's part of an assessment, from how it answered its command and from the models that know it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from daqmon.domain.assessment import Expectation, Outcome, Response, allowance_for, is_marginal
from daqmon.domain.breaker_model import BreakerModel
from daqmon.domain.capture import Capture, Kind
from daqmon.domain.measurement import Measurement
from daqmon.domain.provisional import Departure, ProvisionalModel
from daqmon.domain.responses import RING_DOWN_MS
from daqmon_models.classifier.reference import CLOSING_LASTS_MS, Scope
from daqmon_models.diagnosis import Diagnosis, Grade, Verdict, unassessed
from daqmon_models.measures import ARMATURE, COMPENSATED_DELAY, COMPENSATED_DURATION, DELAY, DURATION, Measures
from daqmon_models.monitor import CLEAR_DISTANCE
from daqmon_models.sensor_model import SensorModel
from daqmon_models.signal.screening import no_movement, screen, silence, still_ringing, unreadable
from daqmon_models.training.window import window_problem
from daqmon_models.waveform import Waveform

# From a sensor's position, its waveform, the kind of operation, and what of its record can be judged.
Judge = Callable[[int, Waveform, Kind, Scope], Diagnosis]
# The sensor models that judged the baseline before, by sensor and kind, each with its model's version.
EarlierParts = Mapping[tuple[int, Kind], tuple[int, SensorModel]]

_TIMING_MEASURES = (DELAY, DURATION, COMPENSATED_DELAY, COMPENSATED_DURATION, ARMATURE)
_GRADING = {"grade", "grade_reason", "grade_before"}
_CUT_SHORT = "an opening followed before this closing was over, so only its first part was recorded"
_FAILURES = {
    Response.STOPPED: "the vibration stopped after its first impacts, as when the latch holds or the mechanism stalls",
    Response.FAINT: "there was only faint vibration, as from a neighbour or the armature alone",
    Response.OTHER_POLES: "its sensor picked up only the other poles",
    Response.EARLIER: "the movement before the command died away, and no stroke followed",
}


@dataclass(frozen=True)
class Basis:
    """All that the assessment of an operation rests on. `assessing.assess` describes each part."""

    capture: Capture
    measured: Measurement
    expectation: Expectation
    model: BreakerModel | None
    without_model: str
    judge: Judge | None
    provisional: ProvisionalModel | None
    earlier: EarlierParts


@dataclass(frozen=True)
class Pole:
    """One pole's diagnosis, and what else the whole breaker's assessment needs of it."""

    sensor: int  # its position
    diagnosis: Diagnosis
    outcome: Outcome = Outcome.UNKNOWN
    start_ms: float | None = None
    is_usable: bool = False  # whether its record could be learned from
    is_routine: bool = False
    departure: Departure | None = None  # of a pole that no approved model judges

    @property
    def measures(self) -> Measures:
        return self.diagnosis.measures or Measures()


def scope_of(capture: Capture, sensor: int, expectation: Expectation) -> Scope:
    """What else the breaker added to one pole's record: a closing until it is over, and a recharge."""
    context, lasts_ms = capture.context, expectation.earlier_lasts_ms
    scope = Scope(recharge_g=context.recharge_g)
    if capture.direction is not Kind.OPENING or not context.commanded:
        return scope
    is_ringing = still_ringing(capture.waveforms[sensor])
    # One pole may reclose alone, and the others then pick up its last impacts after the trip command.
    if lasts_ms is not None and (is_ringing or lasts_ms > 0):
        return replace(scope, covered_ms=max(lasts_ms, 0) + RING_DOWN_MS)
    if is_ringing and not context.recharge_g:  # a closing that had no capture of its own, and no ratchet's click
        return replace(scope, covered_ms=CLOSING_LASTS_MS)
    return scope


def diagnose_pole(basis: Basis, sensor: int, response: Response) -> Pole:
    """One pole's part of the assessment of an operation."""
    diagnoser = _Diagnoser(basis, sensor)
    if response is Response.UNKNOWN:
        return Pole(sensor, diagnoser.why_unknown())
    if response is Response.NOT_COMMANDED:
        return Pole(sensor, unassessed("the command was for another pole"))
    if not response.is_failure:
        return diagnoser.moved()
    if (start_ms := basis.expectation.late_start_of(sensor)) is not None:
        return Pole(sensor, diagnoser.late(start_ms), Outcome.LATE, start_ms)
    return Pole(sensor, diagnoser.still(response), Outcome.STILL)


class _Diagnoser:
    """Diagnoses one pole's record, for each way in which the pole may have answered."""

    def __init__(self, basis: Basis, sensor: int) -> None:
        capture, expectation = basis.capture, basis.expectation
        self._basis, self._sensor, self._context = basis, sensor, capture.context
        self._stroke = basis.measured.strokes[sensor]
        self._usual = basis.measured.references[capture.direction][sensor]
        self._peak_g = float(np.abs(self._stroke.waveform.window).max())
        self._scope = scope_of(capture, sensor, expectation)
        self._kind = Kind.CLOSE_OPEN if self._scope.after_closing else capture.direction
        self._part = basis.model.part(sensor, self._kind) if basis.model else None
        self._allowance = allowance_for(capture.context, capture.direction, expectation)
        is_followed = capture.context.next_command_ms is not None or expectation.opens_behind
        self._is_cut_short = self._kind is Kind.CLOSING and is_followed
        self._flaw = capture.context.flaw or (_CUT_SHORT if self._is_cut_short else None)

    def why_unknown(self) -> Diagnosis:
        """The diagnosis of a pole whose record cannot show whether it moved."""
        if self._context.flaw:
            return unassessed(self._context.flaw)
        if unreadable(self._stroke.waveform) and (flaw := screen(self._stroke.waveform)):
            return flaw
        if self._sensor in self._context.failed_sensors:
            return unassessed("its sensor has failed; see the monitor's alarm")
        return unassessed("another command came before it could move")

    def late(self, start_ms: float) -> Diagnosis:
        """The diagnosis of a pole that moved only after the window."""
        return Diagnosis(
            verdict=Verdict.NEW_FAULT,
            reason=f"it moved only {start_ms:.0f} ms after the command, past the {self._context.window_ms:g} ms window",
            evidence=(f"starts {start_ms - self._usual.start_ms:.0f} ms late" if self._usual else "starts late",),
            measures=Measures(start_ms=start_ms if self._context.commanded else None, peak_g=self._peak_g),
            coil=self._stroke.coil,
        )

    def still(self, response: Response) -> Diagnosis:
        """The diagnosis of a pole that did not move."""
        found = silence(self._stroke.waveform) if response is Response.SILENT else no_movement(_FAILURES[response])
        evidence, coil = list(found.evidence), self._stroke.coil
        if self._context.flaw:
            evidence.append(self._context.flaw)
        if self._basis.capture.command_is_held and self._basis.expectation.command_usually_ends:
            evidence.append("the command stayed on, though the auxiliary contact usually ends it")
        # The coil's current says how far along the chain the command came.
        if coil and coil.armature_ms is None:
            evidence.append(f"the coil drew {coil.steady_a:.2g} A with no dip, so its plunger did not move")
        elif coil:
            evidence.append(
                f"the plunger struck at {coil.armature_ms:.1f} ms, so the fault lies in the latch or beyond"
            )
        return Diagnosis(
            **dict(found) | {"evidence": evidence, "measures": Measures(peak_g=self._peak_g), "coil": coil}
        )

    def moved(self) -> Pole:
        """A pole that moved. Its diagnosis is the model's, with any fault that needs no model."""
        found, earlier = self._by_model(), self._by_earlier_baseline
        start_ms = self._start_ms(found)
        faults = self._faults_beside_model(found) + self._past_makers_limit(start_ms)
        is_whole = not self._flaw and not self._scope.after_closing and screen(self._stroke.waveform) is None

        fields = dict(found)
        fields["evidence"] = [*faults, *found.evidence, *self._remarks(found, is_whole)]
        fields["measures"] = self._measures(found, start_ms)
        fields["coil"] = found.coil or self._stroke.coil
        if earlier and earlier.grade in (Grade.WATCH, Grade.DEFECTIVE) and not found.verdict.is_fault:
            fields |= earlier.model_dump(include=_GRADING)
        if faults and not found.verdict.is_fault:
            fields["verdict"] = Verdict.NEW_FAULT
            fields["reason"] = found.reason if self._part else None
        if faults and fields["grade"]:  # such a fault is never marginal, whatever the model made of the stroke
            fields["grade"], fields["grade_reason"] = Grade.DEFECTIVE, faults[0]
        diagnosis = Diagnosis(**fields)

        is_routine = self._is_cut_short or (not self._part and self._kind is not Kind.OPENING)
        return Pole(
            self._sensor,
            diagnosis,
            Outcome.MOVED,
            start_ms,
            is_usable=is_whole and not (self._allowance or self._scope.recharge_g),
            is_routine=is_routine and not self._context.flaw,
            departure=None if self._part or diagnosis.verdict.is_fault else self._departure(),
        )

    def _judged(self, part: SensorModel, timing_only: bool) -> Diagnosis:
        scope = replace(self._scope, other_levels=timing_only)
        if self._basis.judge:
            return self._basis.judge(self._sensor, self._stroke.waveform, self._kind, scope)
        return part.diagnose(self._stroke.waveform, scope)

    def _by_model(self) -> Diagnosis:
        """The approved model's diagnosis, or why there is none."""
        if self._flaw:
            return unassessed(self._flaw)
        if self._part is None:
            return screen(self._stroke.waveform) or unassessed(self._basis.without_model)
        found = self._judged(self._part, timing_only=False)
        fields = dict(found)
        if self._allowance and _is_near_boundary(found):
            found = self._judged(self._part, timing_only=True)
            fields = dict(found)
            fields["evidence"] = (*found.evidence, f"judged by its timing alone, since {self._allowance.value}")
        is_partial = self._allowance or self._scope.recharge_g
        if is_partial and not found.verdict.is_fault:  # it shows too little to begin or end a watch
            fields |= dict.fromkeys(_GRADING)
        return Diagnosis(**fields)

    @cached_property
    def _by_earlier_baseline(self) -> Diagnosis | None:
        """A replaced sensor's timing, by the baseline before. Timing does not depend on the sensor."""
        if self._part or (self._sensor, self._kind) not in self._basis.earlier:
            return None
        _, part = self._basis.earlier[self._sensor, self._kind]
        found = self._judged(part, timing_only=True)
        # A repair may change the timing, but not bring back a known fault.
        is_excused = self._sensor in self._basis.expectation.overhauled and not (found.fault or found.resembles)
        return None if is_excused else found

    def _departure(self) -> Departure | None:
        """How a pole that no approved model judges departs from its baseline before, or from its first operations."""
        earlier, provisional = self._by_earlier_baseline, self._basis.provisional
        if earlier and earlier.verdict.is_fault and not is_marginal(earlier):
            return Departure(earlier.evidence[:1], from_earlier_baseline=True)
        if provisional is None or not provisional.judges:
            return None
        if not self._flaw:
            return provisional.departure(self._sensor, self._stroke, self._scope, self._allowance)
        lateness = self._late_start()
        return Departure(lateness) if lateness else None

    def _faults_beside_model(self, found: Diagnosis) -> list[str]:
        """In words, a change that no weather explains, in a record of which the approved model may see too little."""
        if self._part is None or self._usual is None:
            return []
        if found.verdict is Verdict.UNASSESSED:
            return self._late_start()
        if is_marginal(found) and not self._scope.is_overlapped:
            return self._usual.gross_changes(self._stroke)
        return []

    def _late_start(self) -> list[str]:
        is_covered = self._kind is Kind.CLOSE_OPEN or self._basis.measured.covered_ms(self._sensor) is not None
        if self._usual is None or is_covered or self._basis.expectation.opens_behind:
            return []
        return self._usual.late_start(self._stroke)

    def _past_makers_limit(self, start_ms: float | None) -> list[str]:
        latest_ms = self._basis.expectation.latest_start_ms
        if latest_ms is None or start_ms is None or self._context.command is not Kind.OPENING:
            return []
        # Until a model has settled which impact is the start, any that could be must be late.
        earliest_ms = start_ms if self._part else min(start_ms, self._stroke.movement.earliest_start_ms)
        if earliest_ms <= latest_ms:
            return []
        return [f"starts {start_ms:.0f} ms after the command, later than the limit of {latest_ms:g} ms"]

    def _remarks(self, found: Diagnosis, is_whole: bool) -> list[str]:
        """The last lines of evidence, where no model has given them."""
        remarks = []
        if not self._context.commanded and not found.measures:
            remarks.append("no command is wired for it, so its delay is unknown")
        if self._allowance and not self._part:
            remarks.append(f"not learned from, since {self._allowance.value}")
        elif self._scope.recharge_g and not self._part:
            remarks.append("not learned from, since the drive was recharging")
        if is_whole and not self._part and (problem := window_problem([self._stroke.waveform])):
            remarks.append(problem)
        return remarks

    def _start_ms(self, found: Diagnosis) -> float | None:
        """When the pole began to move, from the trigger."""
        usual, delay_ms = self._usual, (found.measures or Measures()).delay_ms
        if usual and usual.timed and delay_ms is not None:
            return usual.start_ms + delay_ms
        if self._kind is Kind.CLOSE_OPEN:
            return usual.start_ms if usual else None  # the closing hides its own
        return usual.start_of(self._stroke) if usual else self._stroke.start_ms

    def _measures(self, found: Diagnosis, start_ms: float | None) -> Measures:
        """The model's measures or a replaced sensor's timing, with the two that need no model."""
        figures, earlier = dict(found.measures or Measures()), self._by_earlier_baseline
        is_hidden = self._kind is Kind.CLOSE_OPEN and figures[DELAY.key] is None
        figures["start_ms"] = start_ms if self._context.commanded and not is_hidden else None
        figures["peak_g"] = self._peak_g
        if earlier and earlier.measures:
            figures |= {measure.key: measure.of(earlier.measures) for measure in _TIMING_MEASURES}
        return Measures(**figures)


def _is_near_boundary(whole: Diagnosis) -> bool:
    """Whether a record is a fault by so little that an allowance may explain it."""
    return whole.verdict.is_fault and whole.measures is not None and (whole.measures.distance or 0.0) <= CLEAR_DISTANCE
