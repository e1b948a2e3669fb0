"""Build a capture's assessment, first each pole's and then the breaker's."""

import math
from collections.abc import Callable
from typing import NamedTuple

from daqmon.domain.alarm import LOW_SUPPLY, POLE_SPREAD
from daqmon.domain.assessment import (
    NOTHING_KNOWN,
    Assessment,
    Expectation,
    Finding,
    Outcome,
    Stage,
    is_marginal,
    next_step,
    not_assessed,
    range_shares,
    summary,
)
from daqmon.domain.breaker_model import BreakerModel
from daqmon.domain.capture import Capture, Kind
from daqmon.domain.measurement import Measurement
from daqmon.domain.pole_diagnosis import Basis, EarlierParts, Judge, Pole, diagnose_pole
from daqmon.domain.provisional import ProvisionalModel, departure_findings, usual_strokes
from daqmon.domain.transitions import ALARM_MESSAGES, Conclusion
from daqmon_models.diagnosis import NO_MOVEMENT_ADVICE, Grade, Verdict
from daqmon_models.explain.advice import ADVICE_WITHOUT_MODEL
from daqmon_models.measures import Measures
from daqmon_models.signal.screening import clipping, moved

_REPEATED = "the command came again within half a second of the operation, which needs no second movement"
_FIRST_OF_ITS_KIND = "unconfirmed, since no earlier operation shows the usual stroke"
# For vibration that is no operation to be judged: its reason and its outcome.
_UNJUDGED = {
    Conclusion.LATE: ("the late movement of the command before it", Outcome.DISTURBANCE),
    Conclusion.OPENED: ("no command", Outcome.UNCOMMANDED),
    Conclusion.MOVED: ("no command: a closing or a manual trip", Outcome.MOVED),
    Conclusion.STALLED: ("no command", Outcome.STALLED),
    Conclusion.DISTURBANCE: ("no stroke of this breaker: a knock, or other plant", Outcome.DISTURBANCE),
}
_OUTCOMES = (Outcome.STILL, Outcome.LATE, Outcome.MOVED, Outcome.UNKNOWN)  # the first that any pole has is the event's
_CLIPPING_ADVICE = (
    "To stop the clipping, mount the sensor further from the mechanism or fit one with fewer mV/g, and then run"
    " `daqmon baseline new`."
)


def assess(
    capture: Capture,
    model: BreakerModel | None,
    without_model: str = "no approved model",
    expectation: Expectation = NOTHING_KNOWN,
    *,
    judge: Judge | None = None,
    provisional: ProvisionalModel | None = None,
    earlier: EarlierParts | None = None,
    measured: Measurement | None = None,
    before: Stage | None = None,
    caveats: Callable[[Measures], list[str]] | None = None,
) -> Assessment:
    """The assessment of one capture. It depends on these arguments alone.

    - `without_model` is the reason to give for a pole that `model` does not judge.
    - `judge` gives each pole's graded diagnosis, in place of `model` and of `earlier`.
    - `provisional` and `earlier` may find a departure on the other poles.
    - `measured` saves measuring the capture again.
    - `before` is the sequence that the capture may continue.
    - `caveats` gives the evidence's last lines, from the deciding pole's measures.
    """
    context = capture.context
    if not context.sensors or (capture.kind is Kind.VIBRATION and expectation.conclusion is None):
        return not_assessed(context.flaw or "vibration with no command", conditions=context.conditions)
    if expectation.repeat:
        return _unjudged(capture, expectation, _REPEATED, Outcome.REPEATED)
    if model:
        without_model = model.refusal(context.sensors, context.source) or without_model
        model = model.for_sensors(context.sensors, context.source)
    if measured is None:
        references = usual_strokes(model, {capture.direction: provisional} if provisional else {}, len(context.sensors))
        measured = Measurement(capture, references, expectation.earlier_lasts_ms, expectation.command_usually_ends)
    if capture.kind is Kind.VIBRATION:
        return _of_vibration(capture, expectation, measured, before)

    basis = Basis(capture, measured, expectation, model, without_model, judge, provisional, earlier or {})
    return _of_operation(basis, before, caveats)


def failed_analysis(capture: Capture, error: Exception, expectation: Expectation = NOTHING_KNOWN) -> Assessment:
    """The assessment of a capture whose analysis raised an error. The table's alarm stands, even a failure to move."""
    findings = []
    if expectation.alarm and expectation.conclusion:
        findings.append(Finding(key=expectation.alarm, message=expectation.conclusion.value))
    return not_assessed(
        f"the analysis failed: {type(error).__name__}: {error}",
        findings=findings,
        evidence=[finding.message for finding in findings],
        conditions=capture.context.conditions,
    )


def _of_vibration(
    capture: Capture, expectation: Expectation, measured: Measurement, before: Stage | None
) -> Assessment:
    """The assessment of vibration that no command explains, and that no model judges."""
    reason, outcome = _UNJUDGED[expectation.conclusion or Conclusion.DISTURBANCE]
    if expectation.conclusion is Conclusion.DISTURBANCE and (expectation.earlier_lasts_ms or 0) > 0:
        reason = "the rest of the movement before it"
    elif not any(map(moved, capture.waveforms)):
        reason = "an electrical spike, with no ringing"
    if outcome not in (Outcome.UNCOMMANDED, Outcome.MOVED):
        return _unjudged(capture, expectation, reason, outcome)
    start_ms = min((ms for ms in measured.starts_ms() if ms is not None), default=0.0)
    step = next_step(before, Kind.OPENING, start_ms) if outcome is Outcome.UNCOMMANDED else None
    return _unjudged(capture, expectation, reason, outcome, start_ms=start_ms, sequence=step)


def _unjudged(
    capture: Capture, expectation: Expectation, reason: str, outcome: Outcome, **fields: object
) -> Assessment:
    """The assessment of an event that needs no verdict, with the table's alarm if it has one."""
    findings = _table_findings(expectation)
    return not_assessed(
        reason,
        outcome,
        routine=True,
        findings=findings,
        evidence=[finding.message for finding in findings],
        conditions=capture.context.conditions,
        expectation=expectation,
        **fields,
    )


def _of_operation(basis: Basis, before: Stage | None, caveats: Callable[[Measures], list[str]] | None) -> Assessment:
    """The assessment of the whole breaker, whose verdict is that of its worst pole."""
    capture, expectation, measured = basis.capture, basis.expectation, basis.measured
    names, responses = [sensor.name for sensor in capture.context.sensors], expectation.responses or measured.responses
    poles = [diagnose_pole(basis, sensor, response) for sensor, response in enumerate(responses)]
    commanded = [pole for pole in poles if not expectation.is_idle(pole.sensor)]
    worst = max(commanded, key=_gravity)
    outcome = min((pole.outcome for pole in poles), key=_OUTCOMES.index)
    start_ms = min((pole.start_ms for pole in poles if pole.start_ms is not None), default=None)
    spread = _spread(measured, poles)
    findings = _findings(capture, poles, worst, spread, expectation)

    evidence = list(worst.diagnosis.evidence)
    if spread:
        evidence.append(f"pole spread {spread.ms:.1f} ms")
    if len(commanded) < len(poles):
        evidence.append(f"a single-pole operation of {', '.join(names[pole.sensor] for pole in commanded)}")
    for pole in poles:
        if pole is not worst and pole.outcome is Outcome.STILL:
            evidence.append(f"also {pole.diagnosis.fault} on {names[pole.sensor]}")
        elif pole is not worst and pole.diagnosis.verdict.is_fault:
            evidence.append(f"also {summary(pole.diagnosis, names[pole.sensor])}")
    has_history = any(measured.references[capture.direction])
    if expectation.conclusion and not expectation.alarm and outcome is Outcome.MOVED and not has_history:
        evidence.append(_FIRST_OF_ITS_KIND)
    evidence += [finding.message for finding in findings]
    if caveats:
        evidence += caveats(worst.measures)

    is_singled_out = basis.model is not None or not worst.is_usable or worst.diagnosis.verdict.is_fault
    has_own_impacts = worst.outcome is Outcome.MOVED and measured.covered_ms(worst.sensor) is None
    is_learning = not (basis.model and all(basis.model.part(pole.sensor, capture.kind) for pole in poles))
    provisional = basis.provisional if is_learning else None
    earlier = {sensor: version for (sensor, kind), (version, _) in basis.earlier.items() if kind is capture.kind}
    of_worst = dict(worst.diagnosis) | {"evidence": evidence, "advice": _advice(capture, poles, worst)}
    return Assessment(
        **of_worst,
        channel=names[worst.sensor] if len(poles) > 1 and is_singled_out else None,
        spread_ms=spread.ms if spread else None,
        channels={names[pole.sensor]: pole.diagnosis for pole in poles},
        conditions=capture.context.conditions,
        usable=all(pole.is_usable for pole in poles),
        outcome=outcome,
        start_ms=start_ms,
        impacts_ms=measured.strokes[worst.sensor].movement.main_impacts_ms if has_own_impacts else (),
        headroom_db=_headroom_db(capture, poles),
        routine=all(pole.is_routine for pole in commanded) and worst.diagnosis.verdict is Verdict.UNASSESSED,
        findings=tuple(findings),
        sequence=next_step(before, capture.direction, start_ms) if expectation.conclusion else None,
        expectation=expectation,
        first_operations=provisional.event_ids if provisional else (),
        provisional_settings=provisional.settings if provisional else None,
        earlier_models=tuple(earlier.get(pole.sensor) for pole in poles) if earlier else (),
    )


def _gravity(pole: Pole) -> tuple[float, ...]:
    """Orders poles from the best to the worst. A clear fault is worse than a marginal one."""
    diagnosis = pole.diagnosis
    return (
        diagnosis.severity,
        not is_marginal(diagnosis),
        pole.outcome is Outcome.LATE,
        not pole.is_usable,
        diagnosis.grade in (Grade.WATCH, Grade.DEFECTIVE),
        pole.measures.distance or 0,
    )


class _Spread(NamedTuple):
    """The time between the poles' delays, each from its own baseline, and the name of the latest."""

    ms: float
    last: str


def _spread(measured: Measurement, poles: list[Pole]) -> _Spread | None:
    """The pole spread; None unless two poles' delays are known."""
    if len(poles) == 1:
        return None  # before its stroke is aligned for nothing
    delays_ms = {}
    for pole in poles:
        if (delay_ms := _delay_ms(measured, pole)) is not None:
            delays_ms[measured.capture.context.sensors[pole.sensor].name] = delay_ms
    if len(delays_ms) < 2:
        return None
    last = max(delays_ms, key=lambda name: delays_ms[name])
    return _Spread(delays_ms[last] - min(delays_ms.values()), last)


def _delay_ms(measured: Measurement, pole: Pole) -> float | None:
    """A judged pole's delay. With no command it counts from the trigger, which all poles share."""
    capture = measured.capture
    if capture.context.commanded or pole.measures.distance is None or capture.context.recharge_g:
        return pole.measures.delay_ms
    usual = measured.references[capture.direction][pole.sensor]
    return usual.lag_ms(measured.strokes[pole.sensor]) if usual else None


def _headroom_db(capture: Capture, poles: list[Pole]) -> float | None:
    """From the peak to the range, on the sensor that has least."""
    shares = range_shares(capture.context.sensors, (pole.diagnosis for pole in poles))
    return round(max(0.0, -20 * math.log10(max(shares.values()))), 1) if shares else None


def _advice(capture: Capture, poles: list[Pole], worst: Pole) -> str | None:
    """What to do about the worst pole's fault, and about clipping on any."""
    advice = worst.diagnosis.advice
    if worst.diagnosis.verdict.is_fault and advice is None:
        advice = ADVICE_WITHOUT_MODEL if worst.outcome is Outcome.MOVED else NO_MOVEMENT_ADVICE
    if any(pole.outcome is Outcome.MOVED and clipping(capture.waveforms[pole.sensor]) for pole in poles):
        return f"{advice} {_CLIPPING_ADVICE}" if advice else _CLIPPING_ADVICE
    return advice


def _table_findings(expectation: Expectation) -> list[Finding]:
    if expectation.alarm not in ALARM_MESSAGES:
        return []
    return [Finding(key=expectation.alarm, message=ALARM_MESSAGES[expectation.alarm])]


def _findings(
    capture: Capture, poles: list[Pole], worst: Pole, spread: _Spread | None, expectation: Expectation
) -> list[Finding]:
    """All that latches an alarm beside the verdict."""
    findings = []
    if low := next((pole.diagnosis for pole in poles if pole.diagnosis.low_supply), None):
        message = f"the control supply was low, at {low.supply_percent:.0f}% of the usual"
        findings.append(Finding(key=LOW_SUPPLY, message=message))
    findings += _table_findings(expectation)
    if expectation.alarm in ALARM_MESSAGES and expectation.conclusion is not Conclusion.OPENED:
        return findings  # the record may hold no stroke, or two, so it is no guide to one stroke's health

    limit_ms = expectation.most_spread_ms
    has_clear_fault = worst.diagnosis.verdict.is_fault and not is_marginal(worst.diagnosis)
    if spread and limit_ms is not None and spread.ms > limit_ms and not has_clear_fault:
        message = f"pole {spread.last} is {spread.ms:.1f} ms behind the first, more than the limit of {limit_ms:g} ms"
        findings.append(Finding(key=POLE_SPREAD, message=message))

    departures = {pole.sensor: pole.departure for pole in poles if pole.departure}
    return findings + departure_findings(departures, f"the earlier {capture.direction}s", capture.context.sensors)
