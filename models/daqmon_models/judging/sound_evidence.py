"""How the sound has changed: in level, pitch, damping and spectrum. Each function yields its findings, if any."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.ndimage import label, uniform_filter1d

from daqmon_models.arrays import Floats, decibels
from daqmon_models.features.modes import CELL_MS
from daqmon_models.features.views import BLOCK_MS, LOCAL_SPECTRUM_HZ, SPECTRUM_HZ, WINDOW_MS, View
from daqmon_models.gates.profile import Comparison
from daqmon_models.gates.reference import Reference
from daqmon_models.judging.words import shifted, signed

_OF_THE_MODES = (View.ENVELOPE, View.MODE_ENERGIES, View.MODE_DECAYS, View.MODE_CENTRES, View.DAMPING)
_CELLS_A_SPAN = 7
_MODE_FLOOR = 3e-3  # of the loudest cell's power
_LARGE_PART = 0.5  # of a gate's limit
_MOST_OF_IT = 0.5  # the share of a change that one phrase must account for
_BANDS_SMOOTHED = 9


def pitch(reference: Reference, comparison: Comparison) -> Iterator[str]:
    if comparison.outside(View.PITCH):
        yield shifted(float(comparison.raw[View.PITCH][0]))


def _shows(comparison: Comparison, view: View) -> bool:
    """Whether it is outside its own gate, or a large part of why the mounting's is."""
    return comparison.outside(view) or (
        comparison.outside(View.MOUNTING) and comparison.distances[view][0] > _LARGE_PART
    )


def level(reference: Reference, comparison: Comparison) -> Iterator[str]:
    if comparison.outside(View.LEVEL):
        yield f"level {signed(comparison.raw[View.LEVEL][0])} dB"
    elif _shows(comparison, View.STRENGTH):
        level_db, strength_db = (comparison.raw[view][0] for view in (View.LEVEL, View.STRENGTH))
        yield f"level {signed(level_db)} dB, and {signed(strength_db)} dB in the average impact"


def damping(reference: Reference, comparison: Comparison) -> Iterator[str]:
    if _shows(comparison, View.DAMPING):
        percent = comparison.change(View.DAMPING)
        yield f"ringing dies {abs(percent):.0f}% {'faster' if percent > 0 else 'more slowly'}"


def resonances(reference: Reference, comparison: Comparison) -> Iterator[str]:
    if comparison.outside(View.RESONANCES):
        now, usual = comparison.reading.values[View.RESONANCES][0], reference.profile.scalars[View.RESONANCES].mean[0]
        yield f"resonances match the usual ones by {max(now, 0):.0%}, not {usual:.0%}"


def modes(reference: Reference, comparison: Comparison) -> Iterator[str]:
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


def band_and_time(reference: Reference, comparison: Comparison) -> Iterator[str]:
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


def envelope(reference: Reference, comparison: Comparison) -> Iterator[str]:
    if comparison.outside(View.ENVELOPE):
        level_db = reference.measures(comparison, 0).level_db
        change_db = comparison.changes[View.ENVELOPE][0] + level_db
        blocks = _strongest_run(change_db)
        from_ms, to_ms = BLOCK_MS[blocks][[0, -1]] + [-BLOCK_MS[0], BLOCK_MS[0]]
        yield f"{signed(change_db[blocks].mean())} dB from {from_ms:.0f} to {to_ms:.0f} ms"


def spectrum(reference: Reference, comparison: Comparison) -> Iterator[str]:
    if not (comparison.outside(View.SPECTRUM) or _shows(comparison, View.TILT)):
        return
    usual_db = reference.profile.shapes[View.SPECTRUM].usual_db[0]
    if shift := _common_shift(usual_db + comparison.changes[View.SPECTRUM][0], usual_db, SPECTRUM_HZ):
        yield shift
        return
    now, usual = comparison.reading.band_power, 10 ** (reference.spectrum.mean_db / 10)
    change_db = decibels(uniform_filter1d(now, _BANDS_SMOOTHED)) - decibels(uniform_filter1d(usual, _BANDS_SMOOTHED))
    # The one step that best fits the change, weighted to where the energy is.
    weights = np.sqrt(usual + now)
    rest_db = change_db - np.average(change_db, weights=weights)
    below = np.cumsum(weights)[:-1]
    explained = np.cumsum(weights * rest_db)[:-1] ** 2 * (1 / below + 1 / np.maximum(weights.sum() - below, 1e-300))
    if explained.max() > _MOST_OF_IT * (weights * rest_db**2).sum():
        split = int(explained.argmax()) + 1
        sides = {"below": slice(split), "above": slice(split, None)}
        by_side = {name: float(decibels(now[side].sum() / usual[side].sum())) for name, side in sides.items()}
        name = max(by_side, key=lambda side: abs(by_side[side]))
        yield f"{signed(by_side[name])} dB {name} {SPECTRUM_HZ[split] / 1e3:.1f} kHz"
    else:
        band = int((np.abs(change_db) * np.sqrt(weights)).argmax())
        yield f"{signed(change_db[band])} dB near {SPECTRUM_HZ[band] / 1e3:.1f} kHz"


def local_spectrum(reference: Reference, comparison: Comparison) -> Iterator[str]:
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
    if misfit.min() > (1 - _MOST_OF_IT) * misfit[percents == 0][0]:
        return None
    return shifted(best)


def _strongest_run(change_db: Floats) -> slice:
    peak = int(np.abs(change_db).argmax())
    runs, _ = label(change_db * np.sign(change_db[peak]) >= 0.5 * abs(change_db[peak]))
    members = np.flatnonzero(runs == runs[peak])
    return slice(members[0], members[-1] + 1)
