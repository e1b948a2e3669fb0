"""Give a capture its verdict: first each pole's, from its response and the model, and then the worst of those."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from daqmon.domain.alarm import LOW_SUPPLY
from daqmon.domain.assessment import NOTHING_KNOWN, Assessment, Expectation, Outcome, Response, not_assessed, summary
from daqmon.domain.capture import Capture, Kind
from daqmon.domain.channel import Channel, setup_difference
from daqmon.domain.measurement import Measurement
from daqmon.domain.reference import Stroke, model_references
from daqmon_models.diagnosis import NO_MOVEMENT_ADVICE, Diagnosis, Verdict, unassessed
from daqmon_models.measures import Measures
from daqmon_models.signal.screening import clipping, no_movement, screen, silence, still_ringing, unreadable

if TYPE_CHECKING:
    from daqmon.domain.breaker_model import BreakerModel

_CUT_SHORT = "an opening followed before this closing was over, so only its first part was recorded"
_NO_DELAY = "no command is wired for it, so its delay is unknown"
_REPEATED = "the command came again within half a second of the operation, which needs no second movement"
_FAILED_SENSOR = "its sensor has failed; see the monitor's alarm"
_HELD = "the command stayed on, though the auxiliary contact usually ends it"
_FAILURES = {
    Response.STOPPED: "the vibration stopped after its first impacts, as when the latch holds or the mechanism stalls",
    Response.FAINT: "there was only faint vibration, as from a neighbour or the armature alone",
    Response.OTHER_POLES: "its sensor picked up only the other poles",
    Response.EARLIER: "the movement before the command died away, and no stroke followed",
}
_GROSS_ADVICE = (
    "General guidance: for a late start, check the control supply, the coil, its plunger and the latch; for a slow or"
    " violent stroke, the mechanism's lubrication, its spring and its damper."
)
_CLIPPING_ADVICE = (
    "To stop the clipping, mount the sensor further from the mechanism or fit one with fewer mV/g, and then run"
    " `daqmon baseline new`."
)


@dataclass(frozen=True)
class _Pole:
    """One pole's part of an assessment."""

    diagnosis: Diagnosis
    outcome: Outcome
    start_ms: float | None = None
    is_usable: bool = False  # whether its record could be learned from
    is_routine: bool = False


def changed_sensors(model: "BreakerModel", sensors: tuple[Channel, ...]) -> frozenset[int]:
    """The sensors whose set-up is not the one that the model learned; all of them if their number differs."""
    if len(sensors) != len(model.sensors):
        return frozenset(range(len(model.sensors)))
    return frozenset(index for index, now in enumerate(sensors) if setup_difference((model.sensors[index],), (now,)))


def for_these_sensors(model: "BreakerModel", sensors: tuple[Channel, ...], source: str) -> "BreakerModel | None":
    """The model without any sensor whose set-up has changed, so that the other poles are still judged."""
    if not model.refusal(sensors, source):
        return model
    rest = model.without_sensors(changed_sensors(model, sensors))
    return None if rest is None or rest.refusal(sensors, source) else rest


def sensors_learning(model: "BreakerModel") -> frozenset[int]:
    """The sensors that have begun a new baseline, while the model goes on judging the others."""
    return frozenset(index for index in range(len(model.sensors)) if model.part(index, model.main_kind) is None)


def assess(
    capture: Capture,
    model: "BreakerModel | None",
    without_model: str = "no approved model",
    expectation: Expectation = NOTHING_KNOWN,
    measured: Measurement | None = None,
) -> Assessment:
    """Judge one capture.

    `without_model` is the reason to give where no model judges. The daemon passes what it has `measured` already.
    """
    context = capture.context
    if capture.kind is Kind.VIBRATION or not context.sensors:
        return not_assessed(context.flaw or "vibration with no command")
    if expectation.repeat:
        return not_assessed(_REPEATED, Outcome.REPEATED, routine=True).model_copy(update={"expectation": expectation})
    if model:
        without_model = model.refusal(context.sensors, context.source) or without_model
        model = for_these_sensors(model, context.sensors, context.source)
    if measured is None:
        references = model_references(model, len(context.sensors))
        measured = Measurement(capture, references, expectation.earlier_lasts_ms, expectation.command_usually_ends)

    poles = []
    for index, response in enumerate(expectation.responses or measured.responses):
        stroke = measured.strokes[index]
        if response is Response.UNKNOWN:
            pole = _unknown_pole(capture, index)
        elif response.is_failure:
            pole = _failed_pole(capture, index, measured, response, expectation)
        else:
            pole = _moved_pole(capture, index, measured, model, without_model, expectation)
        poles.append(_with_figures(pole, stroke, context.commanded))
    return _whole_breaker(capture, poles, measured, judged=model is not None, expectation=expectation)


def _unknown_pole(capture: Capture, index: int) -> _Pole:
    """The diagnosis of a pole whose record cannot show whether it moved."""
    context = capture.context
    if context.flaw:
        return _Pole(unassessed(context.flaw), Outcome.UNKNOWN)
    if flaw := unreadable(capture.waveforms[index]):
        return _Pole(flaw, Outcome.UNKNOWN)
    reason = _FAILED_SENSOR if index in context.failed_sensors else "another command came before it could move"
    return _Pole(unassessed(reason), Outcome.UNKNOWN)


def _failed_pole(
    capture: Capture, index: int, measured: Measurement, response: Response, expectation: Expectation
) -> _Pole:
    """The diagnosis of a pole that did not move within the window."""
    stroke, usual = measured.strokes[index], measured.references[capture.direction][index]
    if (start_ms := expectation.late_start_of(index)) is not None:
        evidence = [f"starts {start_ms - usual.start_ms:.0f} ms late" if usual else "starts late"]
        reason = f"it moved only {start_ms:.0f} ms after the command, past the {capture.context.window_ms:g} ms window"
        return _Pole(Diagnosis(verdict=Verdict.NEW_FAULT, reason=reason, evidence=evidence), Outcome.LATE, start_ms)
    found = silence(stroke.waveform) if response is Response.SILENT else no_movement(_FAILURES[response])
    evidence = [*found.evidence, *filter(None, [capture.context.flaw])]
    if capture.command_is_held and expectation.command_usually_ends:
        evidence.append(_HELD)
    # The coil's current says how far along the chain the command came.
    if stroke.coil and stroke.coil.armature_ms is None:
        evidence.append(f"the coil drew {stroke.coil.steady_a:.2g} A with no dip, so its plunger did not move")
    elif stroke.coil:
        evidence.append(
            f"the plunger struck at {stroke.coil.armature_ms:.1f} ms, so the fault lies in the latch or beyond"
        )
    return _Pole(found.model_copy(update={"evidence": tuple(evidence)}), Outcome.STILL)


def _moved_pole(
    capture: Capture,
    index: int,
    measured: Measurement,
    model: "BreakerModel | None",
    without_model: str,
    expectation: Expectation,
) -> _Pole:
    """The diagnosis of a pole that moved: the model's, or else what gross changes and the maker's limit show."""
    context, stroke, kind = capture.context, measured.strokes[index], capture.direction
    waveform, usual = stroke.waveform, measured.references[kind][index]
    if kind is Kind.OPENING and still_ringing(waveform):  # one pole may reclose alone
        kind = Kind.CLOSE_OPEN
    is_modelled = model is not None and model.part(index, kind) is not None
    is_cut_short = kind is Kind.CLOSING and (context.next_command_ms is not None or expectation.opens_behind)
    unusable_reason = context.flaw or (_CUT_SHORT if is_cut_short else None)
    flaw = unassessed(unusable_reason) if unusable_reason else screen(waveform)

    if model and is_modelled and not unusable_reason:
        diagnosis = model.diagnose(index, waveform, kind, timed=context.commanded)
    else:
        diagnosis = flaw or unassessed(without_model)
    # A record that the model cannot judge may still be plainly faulty.
    is_unjudged = is_modelled and diagnosis.verdict is Verdict.UNASSESSED and not expectation.opens_behind
    if is_unjudged and (changes := measured.gross_changes(index)):
        diagnosis = diagnosis.model_copy(update={"verdict": Verdict.NEW_FAULT, "evidence": tuple(changes)})

    delay_ms = diagnosis.measures.delay_ms if diagnosis.measures else None
    start_ms: float | None = stroke.movement.start_ms
    if usual and usual.timed and delay_ms is not None:
        start_ms = usual.start_ms + delay_ms  # steadier than one threshold, where impacts crowd together
    elif kind is Kind.CLOSE_OPEN:
        start_ms = usual.start_ms if usual else None  # the closing hides its own
    if context.command is Kind.OPENING:
        diagnosis = _within_makers_limit(diagnosis, start_ms, expectation.latest_start_ms)
    elif not context.commanded and not diagnosis.measures:  # a model says so itself
        diagnosis = diagnosis.model_copy(update={"evidence": (*diagnosis.evidence, _NO_DELAY)})
    is_routine = not context.flaw and (is_cut_short or (not is_modelled and kind is not Kind.OPENING))
    return _Pole(diagnosis, Outcome.MOVED, start_ms, flaw is None and kind is not Kind.CLOSE_OPEN, is_routine)


def _within_makers_limit(diagnosis: Diagnosis, start_ms: float | None, latest_ms: float | None) -> Diagnosis:
    if start_ms is None or latest_ms is None or start_ms <= latest_ms:
        return diagnosis
    evidence = f"starts {start_ms:.0f} ms after the command, later than the limit of {latest_ms:g} ms"
    changes: dict[str, Any] = {"evidence": (evidence, *diagnosis.evidence)}
    if not diagnosis.verdict.is_fault:
        changes |= {"verdict": Verdict.NEW_FAULT, "reason": None}
    return diagnosis.model_copy(update=changes)


def _with_figures(pole: _Pole, stroke: Stroke, is_commanded: bool) -> _Pole:
    """The pole with the figures that need no model: its start, its peak and its coil's."""
    if pole.outcome is Outcome.UNKNOWN:
        return pole
    found = pole.diagnosis
    measures = found.measures or Measures()
    is_measured = is_commanded and (measures.delay_ms is not None or not still_ringing(stroke.waveform))
    figures = {
        "start_ms": pole.start_ms if is_measured else None,
        "peak_g": float(np.abs(stroke.waveform.window).max()),
    }
    changes = {"measures": measures.model_copy(update=figures), "coil": found.coil or stroke.coil}
    return replace(pole, diagnosis=found.model_copy(update=changes))


def _whole_breaker(
    capture: Capture, poles: list[_Pole], measured: Measurement, judged: bool, expectation: Expectation
) -> Assessment:
    """The assessment of the whole breaker, whose verdict is that of its worst pole."""
    names = [sensor.name for sensor in capture.context.sensors]
    measures = [pole.diagnosis.measures or Measures() for pole in poles]

    def severity(index: int) -> tuple[int, bool, bool, float]:
        pole = poles[index]
        return pole.diagnosis.severity, pole.outcome is Outcome.LATE, not pole.is_usable, measures[index].distance or 0

    index = max(range(len(poles)), key=severity)
    worst, outcomes = poles[index], {pole.outcome for pole in poles}
    ranges_g = [sensor.range_g for sensor in capture.context.sensors]
    shares = [one.peak_g / range_g for one, range_g in zip(measures, ranges_g, strict=True) if one.peak_g and range_g]
    has_own_impacts = worst.outcome is Outcome.MOVED and measured.covered_ms(index) is None
    fields: dict[str, Any] = dict(worst.diagnosis) | {
        "channels": {name: pole.diagnosis for name, pole in zip(names, poles, strict=True)},
        "usable": all(pole.is_usable for pole in poles),
        "outcome": next(o for o in (Outcome.STILL, Outcome.LATE, Outcome.MOVED, Outcome.UNKNOWN) if o in outcomes),
        "start_ms": min((pole.start_ms for pole in poles if pole.start_ms is not None), default=None),
        "impacts_ms": measured.strokes[index].movement.main_impacts_ms if has_own_impacts else (),
        "headroom_db": round(max(0.0, -20 * math.log10(max(shares))), 1) if shares else None,
        "routine": all(pole.is_routine for pole in poles) and worst.diagnosis.verdict is Verdict.UNASSESSED,
        "expectation": expectation,
        "conditions": capture.context.conditions,
    }
    if len(poles) > 1 and (judged or not worst.is_usable or worst.diagnosis.verdict.is_fault):
        fields["channel"] = names[index]
    delays_ms = [one.delay_ms for one in measures if one.delay_ms is not None]
    if len(delays_ms) > 1:
        fields["spread_ms"] = max(delays_ms) - min(delays_ms)
        fields["evidence"] += (f"pole spread {fields['spread_ms']:.1f} ms",)
    for name, pole in zip(names, poles, strict=True):
        if pole is not worst and pole.diagnosis.verdict.is_fault:
            both_still = pole.outcome is Outcome.STILL and worst.outcome is Outcome.STILL
            words = f"{pole.diagnosis.fault} on {name}" if both_still else summary(pole.diagnosis, name)
            fields["evidence"] += (f"also {words}",)
    if worst.diagnosis.verdict.is_fault and fields["advice"] is None:
        fields["advice"] = _GROSS_ADVICE if fields["outcome"] is Outcome.MOVED else NO_MOVEMENT_ADVICE
    if any(pole.outcome is Outcome.MOVED and clipping(w) for pole, w in zip(poles, capture.waveforms, strict=True)):
        fields["advice"] = " ".join(filter(None, [fields["advice"], _CLIPPING_ADVICE]))
    assessment = Assessment(**fields)
    if low := next((pole.diagnosis for pole in poles if pole.diagnosis.low_supply), None):
        message = f"the control supply was low, at {low.supply_percent:.0f}% of the usual"
        return assessment.with_finding(LOW_SUPPLY, message)
    return assessment
