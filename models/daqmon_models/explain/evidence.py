"""Say in milliseconds and decibels how a record differs from the reference. No fault's name is known here."""

from collections.abc import Iterator, Sequence

import numpy as np

from daqmon_models.classifier.effects import Effect, EffectKind
from daqmon_models.classifier.reference import Comparison
from daqmon_models.explain.main_effects import EffectSize
from daqmon_models.features.extraction import Feature

_MOST_SPIKES_LISTED = 4
_WORTH_SAYING_MS = 0.5
_USUAL_CURRENT = 0.05  # as a share, either way
_IRREGULAR = "its impacts come in another pattern"
_ORDER = list(EffectKind)  # timing first, as an engineer reads a stroke


def signed(value: float, digits: int = 1) -> str:
    """A number as text with its sign, and never as -0.0."""
    return f"{value:+z.{digits}f}"


def describe(comparison: Comparison, found: Sequence[EffectSize]) -> list[str]:
    """A phrase for each main effect, or the headline changes if there is none."""
    ordered = sorted(found, key=lambda one: (_ORDER.index(one.kind), one.effect.at_ms or 0))
    phrases = list(dict.fromkeys(phrase for one in ordered for phrase in _phrases(comparison, one)))
    if comparison.may_have_stalled:
        phrases.append(_doubtful_end(comparison.end_level_db))
    if phrases:
        return phrases
    if comparison.distance > 1 and not comparison.features.alignment.is_regular:
        return [_IRREGULAR]
    if start_is_hidden(comparison):
        return [f"end {signed(comparison.end_shift_ms)} ms"]
    return [_headline(comparison, ("delay_ms", "duration_ms", "level_db"), compensated=False)]


def circumstances(comparison: Comparison) -> Iterator[str]:
    """What was removed, allowed for or left unjudged."""
    record, reference = comparison.features.record, comparison.reference
    if (supply := low_supply(comparison)) is not None:
        yield f"supply at {supply:.0%} of the usual"
    timing = ("delay_ms", "duration_ms")
    allowed_ms = [(comparison.reading(name) or 0) - (comparison.reading(name, True) or 0) for name in timing]
    if max(map(abs, allowed_ms)) >= _WORTH_SAYING_MS:
        yield f"allowing for the conditions, {_headline(comparison, timing, compensated=True)}"
    if not comparison.timed:
        yield "timed from its own onset, so its delay is unknown"
    if peak_g := comparison.scope.recharge_g:
        yield f"the drive was recharging, at up to {peak_g:.2g} g, so what is fainter than that was not assessed"
    if comparison.scope.after_closing:
        yield f"judged from {comparison.scope.covered_ms:.0f} ms on, clear of the closing"
    elif not comparison.features.alignment.is_regular:
        yield _IRREGULAR
    elif not comparison.features.alignment.sure:
        yield "its impacts fit the usual pattern poorly, so these times are uncertain"
    if reference.approximate:
        yield "judged coarsely, by a model converted from an older file; train it again"
    if record.spikes_ms:
        times = ", ".join(f"{at_ms - record.lead_ms:z.0f}" for at_ms in record.spikes_ms[:_MOST_SPIKES_LISTED])
        if len(record.spikes_ms) == 1:
            yield f"electrical spike at {times} ms removed"
        else:
            yield f"{len(record.spikes_ms)} electrical spikes removed, at {times} ms"
    if record.has_probe and record.coil is None and reference.nominal.coil_a:
        yield "hardly any coil current was seen; check the probe"


def supply_share(comparison: Comparison) -> float | None:
    """The control supply as a share of the usual. None if a changed coil circuit explains the current instead."""
    return None if comparison.is_outside(EffectKind.RESISTANCE) else comparison.covariates.supply


def low_supply(comparison: Comparison) -> float | None:
    """The control supply as a share of the usual, if it is low enough to warn of."""
    supply = supply_share(comparison)
    return supply if supply is not None and comparison.covariates.is_low else None


def start_is_hidden(comparison: Comparison) -> bool:
    """Whether a closing covers the start, so that a late start cannot be told from a slow stroke."""
    return comparison.scope.after_closing and comparison.reading("delay_ms") is None


def plunger_is_on_time(comparison: Comparison) -> bool:
    """Whether the coil current shows a plunger that struck when it should."""
    late_ms = comparison.reading("armature_ms", compensated=True)
    return late_ms is not None and abs(late_ms) < comparison.limit("armature_ms")


def _headline(comparison: Comparison, names: Sequence[str], compensated: bool) -> str:
    forms = {"delay_ms": "start {} ms", "duration_ms": "stroke {} ms", "level_db": "level {} dB"}
    readings = {name: comparison.reading(name, compensated) for name in names}
    words = [forms[name].format(signed(value)) for name, value in readings.items() if value is not None]
    return ", ".join(words) or "no change"


def _doubtful_end(level_db: float | None) -> str:
    if level_db is None:
        return "its last impact cannot be seen, so a stall would not show"
    return f"its end is at least {int(-level_db)} dB weaker than usual, so it may have stalled"


def _late(shift_ms: float) -> str:
    return f"{abs(shift_ms):.1f} ms {'late' if shift_ms > 0 else 'early'}"


def _slow(change_ms: float) -> str:
    return f"{abs(change_ms):.1f} ms {'slow' if change_ms > 0 else 'quick'}"


def _phrases(comparison: Comparison, sized: EffectSize) -> Iterator[str]:
    effect, size = sized.effect, sized.size
    place = f"{(effect.at_ms or 0) + comparison.template_zero_ms:z.0f} ms"
    impact = f"impact at {place}"
    match sized.kind:
        case EffectKind.DELAY | EffectKind.RELEASE | EffectKind.STROKE if start_is_hidden(comparison):
            yield f"ends {_late(comparison.end_shift_ms)}"
        case _ if _is_quiet_under_closing(comparison, sized):
            yield "part of the stroke is missing, or far too weak"
        case EffectKind.DELAY | EffectKind.RELEASE | EffectKind.ARMATURE:
            yield from _start(comparison, sized)
        case EffectKind.STROKE:
            duration_ms = comparison.reading("duration_ms") or size * comparison.reference.template.stroke_ms / 100
            yield f"stroke takes {abs(duration_ms):.1f} ms {'longer' if duration_ms > 0 else 'less'}"
        case EffectKind.LATER_IMPACTS if effect.at_ms != comparison.reference.template.impact_ms[-1]:
            yield f"impacts from {place} on come {_late(size)}"
        case EffectKind.IMPACT_TIME | EffectKind.LATER_IMPACTS:
            yield f"{impact} comes {_late(size)}"
        case EffectKind.LEVEL:
            yield f"level {signed(comparison.reading('level_db') or size)} dB"
        case EffectKind.TILT:
            tilt_db = comparison.reading("tilt_db", compensated=True) or size
            yield f"high frequencies {'stronger' if tilt_db > 0 else 'weaker'}, by {abs(tilt_db):.1f} dB an octave"
        case EffectKind.DAMPING:
            # No size is given: the fitted one can be twice the measure `damping_percent`, which is shown beside it.
            yield f"ringing dies {'faster' if size > 0 else 'slower'}"
        case EffectKind.IMPACT_LEVEL:
            yield (
                f"{impact} is missing"
                if size < 0 and not _is_found(comparison, effect)
                else f"{impact} {signed(size)} dB"
            )
        case EffectKind.BLOCK_LEVEL | EffectKind.BAND_LEVEL:
            yield f"{signed(size)} dB around {place}" + (f" in the {effect.band}" if effect.band else "")
        case EffectKind.MODE_LEVEL:
            yield f"{signed(size)} dB around {effect.band}"
        case EffectKind.SPECTRUM:
            yield f"{impact} rings at other frequencies"
        case EffectKind.PITCH:
            percent = comparison.reading("pitch_percent") or size
            yield f"resonances {abs(percent):.1f}% {'higher' if percent > 0 else 'lower'}"
        case EffectKind.RESONANCES:
            now = 1 - _value(comparison, Feature.RESONANCES)
            usual = now + _change(comparison, Feature.RESONANCES)
            yield f"other resonances ring: the spectrum's lines match by {now:.0%}, where {usual:.0%} is usual"
        case EffectKind.EXTRA_IMPACT:
            yield f"extra impact at {comparison.extra_impact_ms:z.0f} ms"
        case EffectKind.RESISTANCE:
            yield _coil_circuit(comparison, size)
        case EffectKind.CUTOFF if _value(comparison, Feature.CUTOFF) >= comparison.features.record.length_ms:
            yield "the coil current is never cut"
        case EffectKind.CUTOFF:
            yield f"the coil current is cut {_late(_change(comparison, Feature.CUTOFF))}"


def _is_quiet_under_closing(comparison: Comparison, sized: EffectSize) -> bool:
    """Whether an effect is a loss of level among a closing's impacts, where it is unsure which impact it concerns."""
    is_of_a_place = sized.kind in (EffectKind.IMPACT_LEVEL, EffectKind.BLOCK_LEVEL, EffectKind.BAND_LEVEL)
    is_covered = (sized.effect.at_ms or 0) < (comparison.scope.covered_ms or 0)
    return is_of_a_place and is_covered and sized.size < 0


def _start(comparison: Comparison, sized: EffectSize) -> Iterator[str]:
    """The delay, and which link of the trip chain took the time."""
    delay_ms, coil = comparison.reading("delay_ms"), comparison.features.record.coil
    if sized.kind is not EffectKind.ARMATURE and delay_ms is not None:
        yield f"starts {_late(delay_ms)}"
    armature_ms = comparison.reading("armature_ms", compensated=True)
    if coil is None or armature_ms is None:
        if sized.kind is EffectKind.RELEASE and comparison.reference.template.first_main:
            yield f"{_slow(sized.size)} from the first impact to the stroke"
    elif coil.armature_ms is None:
        yield "the coil current has no dip, though it usually has a clear one"
    elif not plunger_is_on_time(comparison) or sized.kind is EffectKind.ARMATURE:
        supply = comparison.covariates.supply or 1
        usual = abs(supply - 1) < _USUAL_CURRENT
        current = "at the usual current" if usual else f"even for {supply:.0%} of the usual current"
        yield f"plunger {_slow(armature_ms)} {current}"
    else:
        latch_ms = (comparison.reading("delay_ms", compensated=True) or sized.size) - armature_ms
        yield f"latch {_slow(latch_ms)}, with the plunger on time"


def _coil_circuit(comparison: Comparison, size: float) -> str:
    """Describe a change in the coil circuit: shorted turns, or a change of resistance.

    A faster rise in current means more resistance if the current is lower, and less inductance if it is higher.
    """
    coil, usual_a = comparison.features.record.coil, comparison.reference.nominal.coil_a
    if size > 0 and coil and usual_a and coil.steady_a / usual_a > 1 + _USUAL_CURRENT:
        return f"the coil draws {coil.steady_a / usual_a:.0%} of its usual current, and sooner, as with shorted turns"
    return f"coil circuit's resistance {signed(100 * np.expm1(size / 100), 0)}%"


def _is_found(comparison: Comparison, effect: Effect) -> bool:
    return bool(comparison.features.alignment.found[comparison.reference.template.impact_ms == effect.at_ms].all())


def _value(comparison: Comparison, feature: Feature) -> float:
    return float(comparison.features.values[comparison.reference.extractor.kinds == feature][-1])


def _change(comparison: Comparison, feature: Feature) -> float:
    return float(comparison.change[comparison.reference.extractor.kinds == feature][-1])
