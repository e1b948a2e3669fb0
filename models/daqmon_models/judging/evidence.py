"""Say in milliseconds and decibels how a record differs from the baseline. No fault's name is known here."""

from collections.abc import Iterator

import numpy as np
from scipy.ndimage import label, uniform_filter1d

from daqmon_models.arrays import RECORD_MS, Floats, decibels
from daqmon_models.features.views import BLOCK_MS, LOCAL_SPECTRUM_HZ, SPECTRUM_HZ, WINDOW_MS, View
from daqmon_models.gates.profile import Comparison
from daqmon_models.gates.reference import Reference

_MOST_FINDINGS = 4


def signed(value: float, digits: int = 1) -> str:
    return f"{round(value, digits) + 0.0:+.{digits}f}"


def explain(reference: Reference, comparison: Comparison) -> list[str]:
    """What lies outside the healthy gates, or the headline changes if nothing does."""
    finders = (_timing, _level, _spectrum, _impacts, _envelope)
    findings = [finding for finder in finders for finding in finder(reference, comparison)]
    # Nearly any change also shows in the local spectra, so they speak only when nothing else does.
    findings = findings or list(_local_spectrum(reference, comparison))
    if findings:
        return findings[:_MOST_FINDINGS]
    change = reference.measures(comparison, 0)
    timing = f"start {signed(change.delay_ms)} ms, stroke {signed(change.duration_ms)} ms"
    return [f"{timing}, level {signed(change.level_db)} dB"]


def _late(shift_ms: float) -> str:
    return f"{abs(shift_ms):.1f} ms {'late' if shift_ms > 0 else 'early'}"


def _timing(reference: Reference, comparison: Comparison) -> Iterator[str]:
    change = reference.measures(comparison, 0)
    if comparison.outside(View.DELAY):
        yield f"starts {_late(change.delay_ms)}"
    if comparison.outside(View.STROKE):
        yield f"stroke takes {abs(change.duration_ms):.1f} ms {'longer' if change.duration_ms > 0 else 'less'}"


def _impacts(reference: Reference, comparison: Comparison) -> Iterator[str]:
    reading, warp = comparison.reading, comparison.reading.warp
    levels_db = reference.profile.change(reading, View.IMPACT_LEVELS)
    # Against the impacts that did not change, rather than against a mean that the changed ones have moved.
    levels_db = levels_db - np.median(levels_db)
    in_record = warp.record_ms(warp.impact_ms) < RECORD_MS - 2
    missing = ~warp.found & in_record & comparison.outside(View.IMPACT_LEVELS)
    if missing.any():
        times = ", ".join(f"{at_ms:.0f}" for at_ms in warp.impact_ms[missing])
        yield f"impact at {times} ms is missing" if missing.sum() == 1 else f"impacts at {times} ms are missing"
    if comparison.outside(View.EXTRA_IMPACT) and reference.profile.change(reading, View.EXTRA_IMPACT)[0] > 0:
        yield f"extra impact at {reading.extra_impact_ms:.0f} ms"
    if comparison.outside(View.IMPACT_TIMES):
        for index in _largest(warp.slip_ms):
            yield f"impact at {warp.impact_ms[index]:.0f} ms comes {_late(warp.slip_ms[index])}"
    if comparison.outside(View.IMPACT_LEVELS):
        for index in _largest(levels_db):
            if warp.found[index]:
                yield f"impact at {warp.impact_ms[index]:.0f} ms {signed(levels_db[index])} dB"


def _largest(changes: Floats) -> list[int]:
    """The one or two that dominate."""
    sizes = np.abs(changes)
    return sorted(int(index) for index in np.argsort(-sizes)[:2] if sizes[index] > 0.6 * sizes.max())


def _level(reference: Reference, comparison: Comparison) -> Iterator[str]:
    if comparison.outside(View.LEVEL):
        yield f"level {signed(reference.measures(comparison, 0).level_db)} dB"


def _envelope(reference: Reference, comparison: Comparison) -> Iterator[str]:
    if comparison.outside(View.ENVELOPE):
        level_db = reference.measures(comparison, 0).level_db
        change_db = reference.profile.change(comparison.reading, View.ENVELOPE)[0] + level_db
        blocks = _strongest_run(change_db)
        from_ms, to_ms = BLOCK_MS[blocks][[0, -1]] + [-2.5, 2.5]
        yield f"{signed(change_db[blocks].mean())} dB from {from_ms:.0f} to {to_ms:.0f} ms"


def _spectrum(reference: Reference, comparison: Comparison) -> Iterator[str]:
    if not comparison.outside(View.SPECTRUM):
        return
    usual_db = reference.profile.shapes[View.SPECTRUM].mean[0]
    if shift := _pitch(comparison.reading.values[View.SPECTRUM][0, 0], usual_db, SPECTRUM_HZ):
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
    now_db = comparison.reading.values[View.LOCAL_SPECTRA][0, window]
    usual_db = reference.profile.shapes[View.LOCAL_SPECTRA].mean[window]
    band = int(np.abs(now_db - usual_db).argmax())
    change = f"{signed(now_db[band] - usual_db[band])} dB near {LOCAL_SPECTRUM_HZ[band] / 1e3:.1f} kHz"
    yield f"{_pitch(now_db, usual_db, LOCAL_SPECTRUM_HZ) or change} around {WINDOW_MS[window]:.0f} ms"


def _pitch(now_db: Floats, usual_db: Floats, bands_hz: Floats) -> str | None:
    """Words for a common shift of all resonances, if one accounts for most of the difference."""
    percents = np.arange(-250, 251) / 10
    misfit = np.var(np.interp(np.outer(1 + percents / 100, bands_hz), bands_hz, now_db) - usual_db, axis=1)
    best = percents[misfit.argmin()]
    if misfit.min() > 0.5 * misfit[percents == 0][0]:
        return None
    return f"resonances {abs(best):.1f}% {'higher' if best > 0 else 'lower'}"


def _strongest_run(change_db: Floats) -> slice:
    peak = int(np.abs(change_db).argmax())
    runs, _ = label(change_db * np.sign(change_db[peak]) >= 0.5 * abs(change_db[peak]))
    members = np.flatnonzero(runs == runs[peak])
    return slice(members[0], members[-1] + 1)
