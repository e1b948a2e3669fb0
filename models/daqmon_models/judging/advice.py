"""What to do about a fault: the inspection note of its like, or else the parts that the evidence points to."""

from daqmon_models.features.views import View
from daqmon_models.gates.profile import Comparison
from daqmon_models.judging.naming import Match

_GENERAL = "General guidance: "
NO_MOVEMENT_ADVICE = (
    f"{_GENERAL}treat the breaker as having failed to operate until its position is confirmed. Then check the control"
    " supply, the coil, the plunger and the latch, and that the sensor is still on its mounting."
)

_COIL = "measure the coil's resistance, and check its wiring and terminals"
_PLUNGER = "check the coil's plunger for dirt, corrosion or a bent pin"
_LATCH = "check the latch and its bearings for stiff grease or wear"
_TRIP_CHAIN = "check the control supply, the coil and its plunger"
_WHOLE_TRIP_CHAIN = "check the control supply, the coil, its plunger and the latch"
_EARLY = "check the latch's engagement, which may be worn, and that the control supply is not too high"
_SLOW = "check the mechanism's lubrication, its bearings and linkage, and the operating spring"
_FAST = "check the damper for lost oil, and the operating spring's setting"
_DAMPER = "check the damper and the end stop"
_LINKAGE = "check the linkage and the contacts for play, wear or a loose part"
_FRAME = "check the frame and its brackets for cracks and loose bolts"
_MOUNTING = "check the base bolts and the sensor's mounting"
_WEAK = "check the operating spring, and the sensor's mounting"
_AUXILIARY = "check the auxiliary contact and its drive"
_UNPLACED = "compare the waveform with a healthy one, and inspect the mechanism at the next outage"
_MOST_PARTS = 2
_OF_THE_TRIP_CHAIN = (View.DELAY, View.RELEASE, View.ARMATURE, View.COIL_RESISTANCE)


def advice(comparison: Comparison, match: Match | None) -> str:
    if match and match.example.note:
        return f"The inspection after {match.example.whence} found: {match.example.note}"
    trip_chain, mechanism = _trip_chain(comparison), _mechanism(comparison)
    ordered = trip_chain + mechanism if comparison.worst in _OF_THE_TRIP_CHAIN else mechanism + trip_chain
    checks = list(dict.fromkeys(ordered)) or [_UNPLACED]
    return f"{_GENERAL}{'; '.join(checks[:_MOST_PARTS])}."


def _trip_chain(comparison: Comparison) -> list[str]:
    """The first link that is at fault, since it makes all the later ones late."""
    outside, change = comparison.outside, comparison.change
    if outside(View.COIL_RESISTANCE):
        return [_COIL]
    if outside(View.ARMATURE):
        return [_PLUNGER]
    if not outside(View.DELAY, View.RELEASE):
        return []
    if change(View.DELAY if outside(View.DELAY) else View.RELEASE) < 0:
        return [_EARLY]
    if not comparison.reading.shows_stretch:
        return [_WHOLE_TRIP_CHAIN, _SLOW]
    if View.ARMATURE in comparison.distances or change(View.RELEASE) > change(View.DELAY) / 2:
        return [_LATCH]
    return [_TRIP_CHAIN if View.RELEASE in comparison.changes else _WHOLE_TRIP_CHAIN]


def _mechanism(comparison: Comparison) -> list[str]:
    outside, change = comparison.outside, comparison.change
    checks = []
    if outside(View.STROKE):
        checks.append(_SLOW if change(View.STROKE) > 0 else _FAST)
    if outside(View.ONE_PART, View.IMPACT_LEVELS, View.IMPACT_TIMES):
        levels_db = comparison.changes[View.IMPACT_LEVELS]
        at_the_end = View.ONE_PART not in comparison.distances or comparison.part_touched[-1]
        ends_hard = at_the_end and levels_db[-1] > 0
        checks.append(_DAMPER if ends_hard else _LINKAGE)
    if outside(View.EXTRA_IMPACT):
        warp = comparison.reading.warp
        rebounds = comparison.reading.extra_impact_ms > warp.record_ms(warp.impact_ms)[-1]
        checks.append(_DAMPER if rebounds else _LINKAGE)
    if outside(View.PITCH):
        checks.append(_FRAME)
    if outside(View.TILT, View.DAMPING):
        checks.append(_MOUNTING)
    if not checks and outside(View.LEVEL, View.STRENGTH):
        checks.append(_WEAK if change(View.LEVEL) < 0 else _FAST)
    if not checks and outside(View.MOUNTING, View.MODE_ENERGIES, View.MODE_DECAYS):
        checks.append(_MOUNTING)
    if not checks and outside(View.RESONANCES, View.MODE_CENTRES, View.SPECTRUM, View.LOCAL_SPECTRA):
        checks.append(_FRAME)
    if outside(View.CUTOFF):
        checks.append(_AUXILIARY)
    return checks
