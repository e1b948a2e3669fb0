"""Decide what a command caused, and then how well the breaker did it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

import daqmon_models
from daqmon.domain.alarm import LOW_SUPPLY
from daqmon.domain.assessment import NOTHING_KNOWN, Assessment, Expectation, Outcome, not_assessed, summary
from daqmon.domain.capture import IMPORT_SOURCE, REPLAY_SOURCE, Capture, Kind
from daqmon.domain.channel import Channel, Role, setup_difference
from daqmon_models.arrays import RATE_HZ
from daqmon_models.diagnosis import NO_MOVEMENT_ADVICE, Diagnosis, Verdict, unassessed
from daqmon_models.features.profiles import SPECTRUM_HZ
from daqmon_models.signal.likeness import Stroke, compare, gross_changes_before_trip, gross_changes_behind_closing
from daqmon_models.signal.movement import Command, Outline, Stillness, stillness, window_loudness
from daqmon_models.signal.screening import is_long_silence, no_movement, screen, silence, still_ringing, unreadable

if TYPE_CHECKING:
    from daqmon.domain.breaker_model import BreakerModel
    from daqmon_models.estimator import BreakerClassifier

_CUT_SHORT = "an opening followed before this closing was over, so only its first part was heard"
_NO_DELAY = "no command is wired for it, so its delay is unknown"
_REPEATED = "the command came again within half a second of the operation, which needs no second movement"
_FAILED_SENSOR = "its sensor has failed; see the monitor's alarm"
_STILL = {
    Stillness.CLICK: "one impact was heard, as when the armature strikes and the latch holds, and no stroke followed",
    Stillness.FAINT: "only faint vibration was heard, as from a neighbour or the armature alone",
    Stillness.EARLIER: "the movement before the command died away, and no stroke followed",
}
_HELD = "the command stayed on, though the auxiliary contact usually ends it"
_GROSS_ADVICE = (
    "General guidance: for a late start, check the control supply, the coil, its plunger and the latch; for a slow or"
    " violent stroke, the mechanism's lubrication, its spring and its damper."
)
_CLIPPED_LEVEL_DB = 4.0  # clipping hides the rest, so less counts as gross than otherwise


@dataclass(frozen=True)
class _Pole:
    diagnosis: Diagnosis
    outcome: Outcome
    start_ms: float | None = None
    sound: bool = False  # whether its record could be learned from
    routine: bool = False


def usual_stroke(part: "BreakerClassifier") -> Stroke:
    return Stroke.of_model(part.usual_envelope_db, SPECTRUM_HZ, part.model_.reference.spectrum.mean_db)


def changed_sensors(model: "BreakerModel", sensors: tuple[Channel, ...]) -> frozenset[int]:
    """Those whose set-up is not the one that the model learned. With another number of them, none can be matched."""
    if len(sensors) != len(model.sensors):
        return frozenset(range(len(model.sensors)))
    return frozenset(index for index, now in enumerate(sensors) if setup_difference((model.sensors[index],), (now,)))


def for_these_sensors(model: "BreakerModel", sensors: tuple[Channel, ...], source: str) -> "BreakerModel | None":
    """As much of the model as still applies, so that one changed sensor does not stop the other poles."""
    if not model.refusal(sensors, source):
        return model
    rest = model.without_sensors(changed_sensors(model, sensors))
    return None if rest is None or rest.refusal(sensors, source) else rest


def sensors_learning(model: "BreakerModel") -> frozenset[int]:
    """Those that have begun a new baseline, while the model goes on judging the others."""
    return frozenset(index for index in range(len(model.sensors)) if model.part(index, model.main_kind) is None)


def movement_start_ms(outline: Outline, kind: Kind) -> float:
    return outline.onset_ms if kind is Kind.CLOSING else outline.start_ms


def assess(
    capture: Capture,
    model: "BreakerModel | None",
    without_model: str = "no approved model",
    expectation: Expectation = NOTHING_KNOWN,
) -> Assessment:
    context = capture.context
    if context.flaw:
        return _flawed(capture, context.flaw, expectation)
    if capture.kind is Kind.VIBRATION:
        return not_assessed("vibration with no command")
    if expectation.repeat:
        return not_assessed(_REPEATED, Outcome.REPEATED, routine=True).model_copy(update={"expectation": expectation})
    refusal = model.refusal(context.sensors, context.source) if model else without_model
    judge = for_these_sensors(model, context.sensors, context.source) if model else None
    poles = [
        _judge_pole(capture, index, judge, refusal or without_model, expectation)
        for index in range(len(context.sensors))
    ]
    if any(pole.outcome is Outcome.MOVED for pole in poles):
        # With no other pole to vouch for the breaker, a failed sensor's silence stays a failure to move.
        for index in context.failed_sensors:
            if poles[index].outcome is Outcome.STILL:
                poles[index] = _Pole(unassessed(_FAILED_SENSOR), Outcome.UNKNOWN)
    return _together(capture, poles, judged=judge is not None, expectation=expectation)


def _flawed(capture: Capture, flaw: str, expectation: Expectation) -> Assessment:
    """Sensors that are settling, or samples that stop early, can still show that nothing moved."""
    waveforms = capture.waveforms
    if capture.context.commanded and all(map(is_long_silence, waveforms)):
        return _together(capture, [_Pole(silence(w), Outcome.STILL) for w in waveforms], False, expectation)
    return not_assessed(flaw)


def _judge_pole(
    capture: Capture, index: int, model: "BreakerModel | None", without_model: str, expectation: Expectation
) -> _Pole:
    waveform, context = capture.waveforms[index], capture.context
    if flaw := unreadable(waveform):
        return _Pole(flaw, Outcome.UNKNOWN)
    kind = Kind.CLOSING
    if capture.kind is not Kind.CLOSING:
        kind = Kind.CLOSE_OPEN if still_ringing(waveform) else Kind.OPENING  # one pole may reclose alone
    part = model.part(index, kind) if model else None
    known = usual_stroke(part) if part else None
    usual = known.outline if known else expectation.usual_of(index)
    # A closing with no command was known by its stroke, so only a pole that stayed behind the others can have failed.
    if (context.commanded or len(context.sensors) > 1) and (still := _still_pole(capture, index, known, expectation)):
        return still

    cut_short = kind is Kind.CLOSING and (context.next_command_ms is not None or expectation.opens_behind)
    flaw = unassessed(_CUT_SHORT) if cut_short else screen(waveform)
    if flaw or model is None or index in sensors_learning(model):
        diagnosis = flaw or unassessed(without_model)
    else:
        diagnosis = model.diagnose(index, waveform, kind, timed=context.commanded)
    routine = cut_short or (part is None and kind is not Kind.OPENING)

    if kind is Kind.CLOSE_OPEN:
        # Its own start cannot be heard, so it is worked out from the usual one.
        start_ms = usual.start_ms + (_delay_ms(diagnosis) or 0.0) if usual else None
    else:
        start_ms = movement_start_ms(Outline.of(window_loudness(waveform)), kind)
    if known and diagnosis.verdict is Verdict.UNASSESSED and not expectation.opens_behind:
        # A closing that is timed from its command cannot be set against ones that were timed from their onset.
        timed = context.commanded and part is not None and part.timed
        diagnosis = _grossly_changed(diagnosis, Stroke.of(waveform), known, kind, timed, context.next_command_ms)
    if context.command is Kind.OPENING:
        diagnosis = _within_makers_limit(diagnosis, start_ms, expectation.latest_start_ms)
    elif not context.commanded and not diagnosis.measures:  # a model says so itself
        diagnosis = diagnosis.model_copy(update={"evidence": (*diagnosis.evidence, _NO_DELAY)})
    return _Pole(
        diagnosis, Outcome.MOVED, start_ms, sound=flaw is None and kind is not Kind.CLOSE_OPEN, routine=routine
    )


def _delay_ms(diagnosis: Diagnosis) -> float | None:
    return diagnosis.measures.delay_ms if diagnosis.measures else None


def _still_pole(capture: Capture, index: int, known: Stroke | None, expectation: Expectation) -> _Pole | None:
    """None if the command was answered within the window."""
    waveform, command = capture.waveforms[index], Command.ENDED
    if capture.command_is_held:
        command = Command.UNUSUALLY_HELD if expectation.command_usually_ends else Command.HELD
    usual = known.outline if known else expectation.usual_of(index)
    is_recording = capture.context.source in (REPLAY_SOURCE, IMPORT_SOURCE)
    why = stillness(waveform, usual, command, expectation.earlier_lasts_ms, knocks_count=is_recording)
    if why is None and known and command is not Command.ENDED and Stroke.of(waveform).is_a_neighbour_of(known):
        why = Stillness.FAINT
    if why is None:
        return None
    if (start_ms := expectation.late_start_of(index)) is not None:
        evidence = f"starts {start_ms - movement_start_ms(usual, capture.kind):.0f} ms late" if usual else "starts late"
        reason = f"it moved only {start_ms:.0f} ms after the command, past the {capture.context.window_ms:g} ms window"
        return _Pole(Diagnosis(verdict=Verdict.NEW_FAULT, reason=reason, evidence=(evidence,)), Outcome.LATE, start_ms)
    found = silence(waveform) if why is Stillness.SILENT else no_movement(_STILL[why])
    if command is Command.UNUSUALLY_HELD:
        found = found.model_copy(update={"evidence": (*found.evidence, _HELD)})
    return _Pole(_with_coil(found, capture), Outcome.STILL)


def _with_coil(found: Diagnosis, capture: Capture) -> Diagnosis:
    """The coil's current says how far along the chain a failed command came."""
    current_a = capture.from_trigger(Role.COIL)
    if current_a is None or not np.isfinite(current_a).all():
        return found
    coil = daqmon_models.coil_signature(current_a, RATE_HZ)
    evidence = f"the coil drew {coil.steady_a:.2g} A with no dip, so its plunger did not move"
    if coil.armature_ms is not None:
        evidence = f"the plunger struck at {coil.armature_ms:.1f} ms, so the fault lies in the latch or beyond"
    return found.model_copy(update={"coil": coil, "evidence": (*found.evidence, evidence)})


def _grossly_changed(
    diagnosis: Diagnosis, heard: Stroke, usual: Stroke, kind: Kind, timed: bool, trip_ms: float | None
) -> Diagnosis:
    """A record that is too spoilt for the model may still be plainly faulty."""
    if kind is Kind.CLOSE_OPEN:
        changes = gross_changes_behind_closing(heard, usual)
    elif kind is Kind.CLOSING and trip_ms is not None:
        changes = gross_changes_before_trip(heard, usual, trip_ms, timed)
    else:
        changes = compare(heard, usual).gross_changes(timed, louder_db=_CLIPPED_LEVEL_DB)
    if not changes:
        return diagnosis
    return Diagnosis(verdict=Verdict.NEW_FAULT, reason=diagnosis.reason, evidence=tuple(changes))


def _within_makers_limit(diagnosis: Diagnosis, start_ms: float | None, latest_ms: float | None) -> Diagnosis:
    if start_ms is None or latest_ms is None or start_ms <= latest_ms:
        return diagnosis
    evidence = f"starts {start_ms:.0f} ms after the command, later than the limit of {latest_ms:g} ms"
    changes: dict[str, Any] = {"evidence": (evidence, *diagnosis.evidence)}
    if not diagnosis.verdict.is_fault:
        changes |= {"verdict": Verdict.NEW_FAULT, "reason": None}
    return diagnosis.model_copy(update=changes)


def _advice(found: Assessment) -> str:
    """For the faults that are found with no model's help."""
    return NO_MOVEMENT_ADVICE if found.outcome in (Outcome.STILL, Outcome.LATE) else _GROSS_ADVICE


def _together(capture: Capture, poles: list[_Pole], judged: bool, expectation: Expectation) -> Assessment:
    names = [sensor.name for sensor in capture.context.sensors]

    def badness(index: int) -> tuple[int, bool, bool, float]:
        pole, measures = poles[index], poles[index].diagnosis.measures
        return (
            pole.diagnosis.severity,
            pole.outcome is Outcome.LATE,
            not pole.sound,
            (measures.distance or 0) if measures else 0,
        )

    worst = max(range(len(poles)), key=badness)
    outcomes = {pole.outcome for pole in poles}
    fields: dict[str, Any] = dict(poles[worst].diagnosis) | {
        "channels": {name: pole.diagnosis for name, pole in zip(names, poles, strict=True)},
        "usable": all(pole.sound for pole in poles),
        "outcome": next(o for o in (Outcome.STILL, Outcome.LATE, Outcome.MOVED, Outcome.UNKNOWN) if o in outcomes),
        "start_ms": min((pole.start_ms for pole in poles if pole.start_ms is not None), default=None),
        "routine": all(pole.routine for pole in poles) and poles[worst].diagnosis.verdict is Verdict.UNASSESSED,
        "expectation": expectation,
        "conditions": capture.context.conditions,
    }
    if len(poles) > 1 and (judged or not poles[worst].sound or poles[worst].diagnosis.verdict.is_fault):
        fields["channel"] = names[worst]
    delays_ms = [delay_ms for pole in poles if (delay_ms := _delay_ms(pole.diagnosis)) is not None]
    if len(delays_ms) > 1:
        fields["spread_ms"] = max(delays_ms) - min(delays_ms)
        fields["evidence"] += (f"pole spread {fields['spread_ms']:.1f} ms",)
    for index, pole in enumerate(poles):
        if index != worst and pole.diagnosis.verdict.is_fault:
            both_still = pole.outcome is Outcome.STILL and poles[worst].outcome is Outcome.STILL
            words = f"{pole.diagnosis.fault} on {names[index]}" if both_still else summary(pole.diagnosis, names[index])
            fields["evidence"] += (f"also {words}",)
    together = Assessment(**fields)
    if together.verdict.is_fault and together.advice is None:
        together = together.model_copy(update={"advice": _advice(together)})
    if low := next((pole.diagnosis for pole in poles if pole.diagnosis.low_supply), None):
        return together.with_finding(
            LOW_SUPPLY, f"the control supply was low, at {low.supply_percent:.0f}% of the usual"
        )
    return together
