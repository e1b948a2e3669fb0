"""What to do about a fault: the inspection note of a similar example, or else the parts that the evidence points to."""

from collections.abc import Sequence

from daqmon_models.classifier.effects import EffectKind
from daqmon_models.classifier.known_faults import Match
from daqmon_models.classifier.reference import Comparison
from daqmon_models.diagnosis import GENERAL_GUIDANCE
from daqmon_models.explain.evidence import plunger_is_on_time, start_is_hidden
from daqmon_models.explain.main_effects import EffectSize

_COIL = "measure the coil's resistance, and check its wiring and terminals"
_PLUNGER = "check the coil's plunger for dirt, corrosion or a bent pin"
_LATCH = "check the latch and its bearings for stiff grease or wear"
_TRIP_CHAIN = "check the control supply, the coil and its plunger"
_WHOLE_TRIP_CHAIN = "check the control supply, the coil, its plunger and the latch"
_EARLY = "check the latch's engagement, which may be worn, and that the control supply is not too high"
_SLOW = "check the mechanism's lubrication, its bearings and linkage, and the operating spring"
_FAST = "check the damper for lost oil, and the operating spring's setting"
_LATE_END = "time a plain opening, which tells a late start from a slow stroke"
_DAMPER = "check the damper and the end stop"
_LINKAGE = "check the linkage and the contacts for play, wear or a loose part"
_FRAME = "check the frame and its brackets for cracks and loose bolts"
_MOUNTING = "check the base bolts and the sensor's mounting"
_WEAK = "check the operating spring, and the sensor's mounting"
_AUXILIARY = "check the auxiliary contact and its drive"
_UNPLACED = "compare the waveform with a healthy one, and inspect the mechanism at the next outage"
_MOST_CHECKS = 2
ADVICE_WITHOUT_MODEL = (
    f"{GENERAL_GUIDANCE}for a late start, {_WHOLE_TRIP_CHAIN}; for a slow or violent stroke, the mechanism's"
    " lubrication, its spring and its damper."
)

# For the effects whose cause does not depend on their place or sign.
_CHECKS = {
    EffectKind.TILT: _MOUNTING,
    EffectKind.DAMPING: _MOUNTING,
    EffectKind.MODE_LEVEL: _MOUNTING,
    EffectKind.PITCH: _FRAME,
    EffectKind.RESONANCES: _FRAME,
    EffectKind.ARMATURE: _PLUNGER,
    EffectKind.RESISTANCE: _COIL,
    EffectKind.CUTOFF: _AUXILIARY,
}


def advice(comparison: Comparison, found: Sequence[EffectSize], match: Match | None) -> str:
    if match and match.example.note:
        return f"The inspection after {match.example.source} found: {match.example.note}"
    checks = list(dict.fromkeys(_check(comparison, sized) for sized in found)) or [_UNPLACED]
    return f"{GENERAL_GUIDANCE}{'; '.join(checks[:_MOST_CHECKS])}."


def _check(comparison: Comparison, sized: EffectSize) -> str:
    kind, size, template = sized.kind, sized.size, comparison.reference.template
    if kind in _CHECKS:
        return _CHECKS[kind]
    if kind in (EffectKind.DELAY, EffectKind.RELEASE, EffectKind.STROKE) and start_is_hidden(comparison):
        is_plunger_slow = comparison.reading("armature_ms") is not None and not plunger_is_on_time(comparison)
        return _PLUNGER if is_plunger_slow else _LATE_END
    if kind in (EffectKind.DELAY, EffectKind.RELEASE):
        return _trip_chain(comparison, sized)
    if kind is EffectKind.LEVEL:
        return _FAST if size > 0 else _WEAK
    if kind in (EffectKind.STROKE, EffectKind.LATER_IMPACTS):
        return _SLOW if size > 0 else _FAST
    at_ms = sized.effect.at_ms
    if at_ms is None:
        at_ms = comparison.extra_impact_ms - comparison.template_zero_ms
    return _DAMPER if at_ms >= template.impact_ms[template.last_main] else _LINKAGE


def _trip_chain(comparison: Comparison, sized: EffectSize) -> str:
    """The advice for a start that is late or early: which of the coil, the plunger and the latch to check.

    It names the first part at fault, since that delays all the later ones.
    """
    if comparison.is_outside(EffectKind.RESISTANCE):
        return _COIL
    if sized.size < 0:
        return _EARLY
    if comparison.reading("armature_ms") is not None:
        return _LATCH if plunger_is_on_time(comparison) else _PLUNGER
    if comparison.scope.after_closing or not comparison.reference.template.first_main:
        return _WHOLE_TRIP_CHAIN
    return _LATCH if sized.kind is EffectKind.RELEASE else _TRIP_CHAIN
