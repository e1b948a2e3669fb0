"""Say in milliseconds and decibels how a record differs from the reference. No fault's name is known here."""

from collections.abc import Iterator

import numpy as np

from daqmon_models.arrays import RECORD_MS, Floats
from daqmon_models.features.observation import Observation
from daqmon_models.features.views import View
from daqmon_models.gates.profile import Comparison
from daqmon_models.gates.reference import Reference
from daqmon_models.judging import sound_evidence as sound
from daqmon_models.judging.words import late, signed, slow

_MOST_FINDINGS = 4
_WORTH_SAYING_MS = 0.5
_WORTH_SAYING_DB = 2.0
_DOMINANT = 0.6  # of the largest change
_USUAL_CURRENT = 0.05


def explain(reference: Reference, comparison: Comparison) -> list[str]:
    """What lies outside the healthy gates, or the headline changes if nothing does."""
    finders = (_timing, _coil, sound.level, sound.pitch, _impacts, sound.spectrum, sound.damping)
    findings = [finding for finder in finders for finding in finder(reference, comparison)]
    # Nearly any change also shows in these, so they speak only when nothing else does.
    for finder in (sound.modes, sound.local_spectrum, sound.envelope, sound.resonances):
        findings = findings or list(finder(reference, comparison))
    if findings:
        return [*findings, *sound.band_and_time(reference, comparison)][:_MOST_FINDINGS]
    change = reference.measures(comparison, 0)
    start = "" if change.delay_ms is None else f"start {signed(change.delay_ms)} ms, "
    return [f"{start}stroke {signed(change.duration_ms or 0)} ms, level {signed(change.level_db or 0)} dB"]


def circumstances(reference: Reference, seen: Observation, comparison: Comparison) -> Iterator[str]:
    """What was removed, allowed for or left unjudged."""
    causes, change = comparison.causes, reference.measures(comparison, 0)
    if causes and causes.supply and causes.low_supply and not comparison.outside(View.COIL_RESISTANCE):
        yield f"supply at {causes.supply:.0%} of the usual"
    if change.compensated_duration_ms is not None:
        allowed_ms = [(change.duration_ms or 0) - change.compensated_duration_ms]
        words = [f"stroke {signed(change.compensated_duration_ms)} ms"]
        if change.delay_ms is not None and change.compensated_delay_ms is not None:
            allowed_ms.append(change.delay_ms - change.compensated_delay_ms)
            words.insert(0, f"start {signed(change.compensated_delay_ms)} ms")
        if max(map(abs, allowed_ms)) >= _WORTH_SAYING_MS:
            yield f"allowing for the conditions, {', '.join(words)}"
    if not seen.timed:
        yield "timed from its own onset, so its delay is unknown"
    if comparison.reading.from_ms is not None:
        yield f"judged from {comparison.reading.from_ms:.0f} ms on, clear of the closing"
    if seen.spikes_ms:
        times = ", ".join(f"{at_ms:.0f}" for at_ms in seen.spikes_ms[:_MOST_FINDINGS])
        count = len(seen.spikes_ms)
        yield (
            f"electrical spike at {times} ms removed"
            if count == 1
            else f"{count} electrical spikes removed, at {times} ms"
        )
    if seen.coil and View.ARMATURE in reference.profile.scalars and View.ARMATURE not in comparison.changes:
        yield "hardly any coil current was seen; check the probe"


def _timing(reference: Reference, comparison: Comparison) -> Iterator[str]:
    change = reference.measures(comparison, 0)
    if comparison.outside(View.DELAY) and change.delay_ms is not None:
        yield f"starts {late(change.delay_ms)}" + (
            "" if comparison.reading.shows_stretch else ", or its stroke has changed as much"
        )
    if comparison.outside(View.STROKE) and change.duration_ms is not None:
        yield f"stroke takes {abs(change.duration_ms):.1f} ms {'longer' if change.duration_ms > 0 else 'less'}"


def _coil(reference: Reference, comparison: Comparison) -> Iterator[str]:
    """Which link of the trip chain took the time."""
    outside, change, values = comparison.outside, comparison.change, comparison.reading.values
    supply = comparison.causes.supply if comparison.causes else None
    if outside(View.COIL_RESISTANCE) and change(View.COIL_RESISTANCE) > 0 and supply and supply > 1 + _USUAL_CURRENT:
        yield f"the coil draws {supply:.0%} of its usual current, and sooner, as with shorted turns"
    elif outside(View.COIL_RESISTANCE):
        yield f"coil circuit's resistance {signed(100 * np.expm1(change(View.COIL_RESISTANCE) / 100), 0)}%"
    if outside(View.ARMATURE) and values[View.ARMATURE][0] >= RECORD_MS:
        yield "the coil current has no dip, so the plunger did not travel"
    elif outside(View.ARMATURE):
        usual = supply is None or abs(supply - 1) < _USUAL_CURRENT
        current = "at the usual current" if usual else f"even for {supply:.0%} of the usual current"
        yield f"plunger {slow(change(View.ARMATURE))} {current}"
    elif outside(View.DELAY) and View.ARMATURE in comparison.distances and comparison.reading.shows_stretch:
        yield f"latch {slow(change(View.DELAY) - change(View.ARMATURE))}, with the plunger on time"
    elif outside(View.RELEASE):
        yield f"{slow(change(View.RELEASE))} from the first impact to the stroke"
    if outside(View.CUTOFF):
        never = values[View.CUTOFF][0] >= RECORD_MS
        yield "the coil current is never cut" if never else f"the coil current is cut {late(change(View.CUTOFF))}"


def _impacts(reference: Reference, comparison: Comparison) -> Iterator[str]:
    reading, warp = comparison.reading, comparison.reading.warp
    # Against the impacts that did not change, rather than against a mean that the changed ones have moved.
    levels_db = comparison.changes[View.IMPACT_LEVELS] - np.median(comparison.changes[View.IMPACT_LEVELS])
    times_off, levels_off = comparison.outside(View.IMPACT_TIMES), comparison.outside(View.IMPACT_LEVELS)
    if comparison.outside(View.ONE_PART) and warp.found.all() and not comparison.outside(View.EXTRA_IMPACT):
        yield _one_part(comparison)
        return
    levels_off = levels_off or comparison.outside(View.ONE_PART)
    missing = ~warp.found & (warp.record_ms(warp.impact_ms) < RECORD_MS - 2) & levels_off
    if missing.any():
        times = ", ".join(f"{at_ms:.0f}" for at_ms in warp.impact_ms[missing])
        yield f"impact at {times} ms is missing" if missing.sum() == 1 else f"impacts at {times} ms are missing"
    if comparison.outside(View.EXTRA_IMPACT) and comparison.change(View.EXTRA_IMPACT) > 0:
        yield f"extra impact at {reading.extra_impact_ms:.0f} ms"
    if times_off:
        slips_ms = warp.slip_ms[warp.first :]
        for index in _largest(slips_ms):
            yield f"impact at {warp.impact_ms[warp.first + index]:.0f} ms comes {late(slips_ms[index])}"
    if levels_off:
        for index in _largest(levels_db):
            if warp.found[index]:
                yield f"impact at {warp.impact_ms[index]:.0f} ms {signed(levels_db[index])} dB"


def _one_part(comparison: Comparison) -> str:
    """The change of the impacts that stand out, against the others."""
    warp, touched = comparison.reading.warp, comparison.part_touched
    at_ms = warp.impact_ms[warp.first :]
    levels_db = comparison.changes[View.IMPACT_LEVELS][warp.first :]
    level_db = levels_db[touched].mean() - levels_db[~touched].mean()
    terms = np.column_stack([touched, np.ones(at_ms.size), at_ms])
    shift_ms = np.linalg.lstsq(terms, warp.slip_ms[warp.first :])[0][0]
    alone = touched.sum() == 1
    words = [f"{'comes' if alone else 'come'} {late(shift_ms)}"] if abs(shift_ms) >= _WORTH_SAYING_MS else []
    if abs(level_db) >= _WORTH_SAYING_DB or not words:
        words.append(f"{signed(level_db)} dB")
    first_ms = at_ms[touched][0]
    return f"{f'impact at {first_ms:.0f} ms' if alone else f'impacts from {first_ms:.0f} ms on'} {', '.join(words)}"


def _largest(changes: Floats) -> list[int]:
    """The one or two that dominate."""
    sizes = np.abs(changes)
    return sorted(int(index) for index in np.argsort(-sizes)[:2] if sizes[index] > _DOMINANT * sizes.max())
