"""Say in milliseconds and decibels how a record differs from the reference. No fault's name is known here."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.ndimage import label, uniform_filter1d

from daqmon_models.arrays import RECORD_MS, Floats, decibels
from daqmon_models.features.modes import CELL_MS
from daqmon_models.features.observation import Observation
from daqmon_models.features.views import BLOCK_MS, LOCAL_SPECTRUM_HZ, SPECTRUM_HZ, WINDOW_MS, View
from daqmon_models.gates.profile import Comparison
from daqmon_models.gates.reference import Reference

_MOST_FINDINGS = 4
_WORTH_SAYING_MS = 0.5
_WORTH_SAYING_DB = 2.0
_USUAL_CURRENT = 0.05
_OF_THE_MODES = (View.ENVELOPE, View.MODE_ENERGIES, View.MODE_DECAYS, View.MODE_CENTRES, View.DAMPING)
_CELLS_A_SPAN = 7
_MODE_FLOOR = 3e-3  # of the loudest cell's power


def signed(value: float, digits: int = 1) -> str:
    return f"{round(value, digits) + 0.0:+.{digits}f}"


def explain(reference: Reference, comparison: Comparison) -> list[str]:
    """What lies outside the healthy gates, or the headline changes if nothing does."""
    finders = (_timing, _coil, _level, _pitch, _impacts, _spectrum, _damping)
    findings = [finding for finder in finders for finding in finder(reference, comparison)]
    # Nearly any change also shows in these, so they speak only when nothing else does.
    for finder in (_modes, _local_spectrum, _envelope, _resonances):
        findings = findings or list(finder(reference, comparison))
    if findings:
        return [*findings, *_band_and_time(reference, comparison)][:_MOST_FINDINGS]
    change = reference.measures(comparison, 0)
    start = "" if change.delay_ms is None else f"start {signed(change.delay_ms)} ms, "
    return [f"{start}stroke {signed(change.duration_ms)} ms, level {signed(change.level_db)} dB"]


def circumstances(reference: Reference, seen: Observation, comparison: Comparison) -> Iterator[str]:
    """What was removed, allowed for or left unjudged."""
    causes, change = comparison.causes, reference.measures(comparison, 0)
    if causes and causes.supply and causes.low_supply and not comparison.outside(View.COIL_RESISTANCE):
        yield f"supply at {causes.supply:.0%} of the usual"
    if change.compensated_duration_ms is not None:
        allowed_ms = [change.duration_ms - change.compensated_duration_ms]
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


def _late(shift_ms: float) -> str:
    return f"{abs(shift_ms):.1f} ms {'late' if shift_ms > 0 else 'early'}"


def _timing(reference: Reference, comparison: Comparison) -> Iterator[str]:
    change = reference.measures(comparison, 0)
    if comparison.outside(View.DELAY) and change.delay_ms is not None:
        yield f"starts {_late(change.delay_ms)}"
    if comparison.outside(View.STROKE):
        yield f"stroke takes {abs(change.duration_ms):.1f} ms {'longer' if change.duration_ms > 0 else 'less'}"


def _slow(change_ms: float) -> str:
    return f"{abs(change_ms):.1f} ms {'slow' if change_ms > 0 else 'quick'}"


def _coil(reference: Reference, comparison: Comparison) -> Iterator[str]:
    """Which link of the trip chain took the time."""
    outside, change, values = comparison.outside, comparison.change, comparison.reading.values
    supply = comparison.causes.supply if comparison.causes else None
    if outside(View.COIL_RESISTANCE):
        yield f"coil circuit's resistance {signed(100 * np.expm1(change(View.COIL_RESISTANCE) / 100), 0)}%"
    if outside(View.ARMATURE) and values[View.ARMATURE][0] >= RECORD_MS:
        yield "the coil current has no dip, so the plunger did not travel"
    elif outside(View.ARMATURE):
        usual = supply is None or abs(supply - 1) < _USUAL_CURRENT
        current = "at the usual current" if usual else f"even for {supply:.0%} of the usual current"
        yield f"plunger {_slow(change(View.ARMATURE))} {current}"
    elif outside(View.DELAY) and View.ARMATURE in comparison.distances:
        yield f"latch {_slow(change(View.DELAY) - change(View.ARMATURE))}, with the plunger on time"
    elif outside(View.RELEASE):
        yield f"{_slow(change(View.RELEASE))} from the first impact to the stroke"
    if outside(View.CUTOFF):
        never = values[View.CUTOFF][0] >= RECORD_MS
        yield "the coil current is never cut" if never else f"the coil current is cut {_late(change(View.CUTOFF))}"


def _pitch(reference: Reference, comparison: Comparison) -> Iterator[str]:
    if comparison.outside(View.PITCH):
        yield _shifted(float(comparison.raw[View.PITCH][0]))


def _shifted(percent: float) -> str:
    return f"resonances {abs(percent):.1f}% {'higher' if percent > 0 else 'lower'}"


def _shows(comparison: Comparison, view: View) -> bool:
    """Whether it is outside its own gate, or a large part of why the mounting's is."""
    return comparison.outside(view) or (comparison.outside(View.MOUNTING) and comparison.distances[view][0] > 0.5)


def _damping(reference: Reference, comparison: Comparison) -> Iterator[str]:
    if _shows(comparison, View.DAMPING):
        percent = comparison.change(View.DAMPING)
        yield f"ringing dies {abs(percent):.0f}% {'faster' if percent > 0 else 'more slowly'}"


def _resonances(reference: Reference, comparison: Comparison) -> Iterator[str]:
    if comparison.outside(View.RESONANCES):
        now, usual = comparison.reading.values[View.RESONANCES][0], reference.profile.scalars[View.RESONANCES].mean[0]
        yield f"resonances match the usual ones by {max(now, 0):.0%}, not {usual:.0%}"


def _modes(reference: Reference, comparison: Comparison) -> Iterator[str]:
    phrases: dict[View, Callable[[float], str]] = {
        View.MODE_ENERGIES: lambda change_db: f"{signed(change_db)} dB",
        View.MODE_CENTRES: lambda change_hz: f"has moved by {signed(change_hz, 0)} Hz",
        View.MODE_DECAYS: lambda percent: f"dies {abs(percent):.0f}% {'faster' if percent > 0 else 'more slowly'}",
    }
    for view, phrase in phrases.items():
        if comparison.outside(view):
            changes = comparison.changes[view].ravel()
            mode = int(np.abs(changes).argmax())
            yield f"mode at {reference.center_hz[mode] / 1e3:.1f} kHz {phrase(changes[mode])}"


def _band_and_time(reference: Reference, comparison: Comparison) -> Iterator[str]:
    """The mode and the part of the stroke that changed most, beside the overall level."""
    now, usual = comparison.reading.mode_power, reference.profile.pattern.mode_power
    if now is None or usual is None or not comparison.outside(*_OF_THE_MODES) or comparison.outside(View.PITCH):
        return
    now, usual = (uniform_filter1d(power, _CELLS_A_SPAN) + _MODE_FLOOR * usual.max() for power in (now, usual))
    change_db = decibels(now / usual)
    mode = int(np.abs(change_db).max(axis=1).argmax())
    cells = _strongest_run(change_db[mode])
    from_ms, to_ms = CELL_MS[cells][[0, -1]]
    yield (
        f"mode at {reference.center_hz[mode] / 1e3:.1f} kHz {signed(change_db[mode, cells].mean())} dB"
        f" from {from_ms:.0f} to {to_ms:.0f} ms"
    )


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
            yield f"impact at {warp.impact_ms[warp.first + index]:.0f} ms comes {_late(slips_ms[index])}"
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
    words = [f"{'comes' if alone else 'come'} {_late(shift_ms)}"] if abs(shift_ms) >= _WORTH_SAYING_MS else []
    if abs(level_db) >= _WORTH_SAYING_DB or not words:
        words.append(f"{signed(level_db)} dB")
    first_ms = at_ms[touched][0]
    return f"{f'impact at {first_ms:.0f} ms' if alone else f'impacts from {first_ms:.0f} ms on'} {', '.join(words)}"


def _largest(changes: Floats) -> list[int]:
    """The one or two that dominate."""
    sizes = np.abs(changes)
    return sorted(int(index) for index in np.argsort(-sizes)[:2] if sizes[index] > 0.6 * sizes.max())


def _level(reference: Reference, comparison: Comparison) -> Iterator[str]:
    if comparison.outside(View.LEVEL):
        yield f"level {signed(comparison.raw[View.LEVEL][0])} dB"
    elif _shows(comparison, View.STRENGTH):
        level_db, strength_db = (comparison.raw[view][0] for view in (View.LEVEL, View.STRENGTH))
        yield f"level {signed(level_db)} dB, and {signed(strength_db)} dB in the average impact"


def _envelope(reference: Reference, comparison: Comparison) -> Iterator[str]:
    if comparison.outside(View.ENVELOPE):
        level_db = reference.measures(comparison, 0).level_db
        change_db = comparison.changes[View.ENVELOPE][0] + level_db
        blocks = _strongest_run(change_db)
        from_ms, to_ms = BLOCK_MS[blocks][[0, -1]] + [-2.5, 2.5]
        yield f"{signed(change_db[blocks].mean())} dB from {from_ms:.0f} to {to_ms:.0f} ms"


def _spectrum(reference: Reference, comparison: Comparison) -> Iterator[str]:
    if not (comparison.outside(View.SPECTRUM) or _shows(comparison, View.TILT)):
        return
    usual_db = reference.profile.shapes[View.SPECTRUM].usual_db[0]
    if shift := _common_shift(usual_db + comparison.changes[View.SPECTRUM][0], usual_db, SPECTRUM_HZ):
        yield shift
        return
    now, usual = comparison.reading.band_power, 10 ** (reference.spectrum.mean_db / 10)
    change_db = decibels(uniform_filter1d(now, 9)) - decibels(uniform_filter1d(usual, 9))
    # The one step that best fits the change, weighted to where the energy is.
    weights = np.sqrt(usual + now)
    rest_db = change_db - np.average(change_db, weights=weights)
    below = np.cumsum(weights)[:-1]
    explained = np.cumsum(weights * rest_db)[:-1] ** 2 * (1 / below + 1 / np.maximum(weights.sum() - below, 1e-300))
    if explained.max() > 0.5 * (weights * rest_db**2).sum():
        split = int(explained.argmax()) + 1
        sides = {"below": slice(split), "above": slice(split, None)}
        by_side = {name: float(decibels(now[side].sum() / usual[side].sum())) for name, side in sides.items()}
        name = max(by_side, key=lambda side: abs(by_side[side]))
        yield f"{signed(by_side[name])} dB {name} {SPECTRUM_HZ[split] / 1e3:.1f} kHz"
    else:
        band = int((np.abs(change_db) * np.sqrt(weights)).argmax())
        yield f"{signed(change_db[band])} dB near {SPECTRUM_HZ[band] / 1e3:.1f} kHz"


def _local_spectrum(reference: Reference, comparison: Comparison) -> Iterator[str]:
    if not comparison.outside(View.LOCAL_SPECTRA):
        return
    window = int(comparison.distances[View.LOCAL_SPECTRA].argmax())
    usual_db = reference.profile.shapes[View.LOCAL_SPECTRA].usual_db[window]
    now_db = usual_db + comparison.changes[View.LOCAL_SPECTRA][window]
    band = int(np.abs(now_db - usual_db).argmax())
    change = f"{signed(now_db[band] - usual_db[band])} dB near {LOCAL_SPECTRUM_HZ[band] / 1e3:.1f} kHz"
    yield f"{_common_shift(now_db, usual_db, LOCAL_SPECTRUM_HZ) or change} around {WINDOW_MS[window]:.0f} ms"


def _common_shift(now_db: Floats, usual_db: Floats, bands_hz: Floats) -> str | None:
    """Words for a common shift of all resonances, if one accounts for most of the difference."""
    percents = np.arange(-250, 251) / 10
    misfit = np.var(np.interp(np.outer(1 + percents / 100, bands_hz), bands_hz, now_db) - usual_db, axis=1)
    best = percents[misfit.argmin()]
    if misfit.min() > 0.5 * misfit[percents == 0][0]:
        return None
    return _shifted(best)


def _strongest_run(change_db: Floats) -> slice:
    peak = int(np.abs(change_db).argmax())
    runs, _ = label(change_db * np.sign(change_db[peak]) >= 0.5 * abs(change_db[peak]))
    members = np.flatnonzero(runs == runs[peak])
    return slice(members[0], members[-1] + 1)
