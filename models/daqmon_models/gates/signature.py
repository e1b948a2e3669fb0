"""A record's departure from its own reference, as one vector of physical changes.

Each change is in units of its everyday scatter, and the units are fixed. So the vector's direction says which fault it
is, on any pole, breaker or day, and its length says how bad.
"""

import numpy as np

from daqmon_models.arrays import RECORD_MS, Floats
from daqmon_models.features.views import WINDOW_MS, View
from daqmon_models.gates.profile import Comparison

# Two signatures nearer than this, by `separation`, depart from healthy in much the same way.
ALIKE = 0.35

ALONG_MS = np.linspace(0, RECORD_MS, 16)
_STEP_MS = ALONG_MS[1]
BANDS = 16

# The vector's parts in order, each with its length and its unit. Signatures are stored, so these do not change.
PARTS = {
    "start_ms": (1, 0.7),  # of the first impact
    "release_ms": (1, 0.7),
    "stretch_percent": (1, 1.0),
    "strength_db": (1, 0.7),
    "tilt_db": (1, 0.3),
    "pitch_percent": (1, 0.35),
    "damping_percent": (1, 5.0),
    "resistance_percent": (1, 4.0),
    "cutoff_ms": (1, 2.0),
    "slips_ms": (ALONG_MS.size, 0.35),
    "levels_db": (ALONG_MS.size, 1.0),
    "extra_db": (ALONG_MS.size, 0.7),
    "bands_db": (BANDS, 3.0),
    "local_spectra": (WINDOW_MS.size, 0.3),
}
LENGTH = sum(length for length, _ in PARTS.values())
_EXTRA_SCATTER_DB = 4.0
_LOCAL_SCATTER = 0.8


def assembled(**changes: Floats | float) -> Floats:
    """From any of `PARTS`, in their own units. What is no larger than everyday scatter fades out."""
    parts = [np.broadcast_to(changes.get(name, 0.0), length) / unit for name, (length, unit) in PARTS.items()]
    vector = np.concatenate(parts)
    return np.asarray(vector**3 / (vector**2 + 2))


def signature(comparison: Comparison) -> Floats:
    warp, change, changes = comparison.reading.warp, comparison.change, comparison.changes
    release_ms = change(View.RELEASE)
    if View.RELEASE not in changes and View.ARMATURE in changes and View.DELAY in changes:
        release_ms = change(View.DELAY) - change(View.ARMATURE)

    stroke_ms = warp.impact_ms[warp.first :]
    levels_db = changes[View.IMPACT_LEVELS][warp.first :]
    # The alignment's line ignores an impact that seems to have slipped. A plain one splits every record alike.
    shifts_ms = changes[View.IMPACT_TIMES] + change(View.STROKE) / 100 * (stroke_ms - stroke_ms[0])
    slope, offset_ms = np.polyfit(stroke_ms - stroke_ms[0], shifts_ms, 1) if stroke_ms.size > 2 else (0.0, 0.0)
    slips_ms = shifts_ms - offset_ms - slope * (stroke_ms - stroke_ms[0])

    parts: dict[str, Floats | float] = {
        "start_ms": change(View.DELAY) - release_ms if View.DELAY in changes else 0.0,
        "release_ms": release_ms,
        "stretch_percent": 100 * slope,
        "strength_db": change(View.STRENGTH if View.STRENGTH in changes else View.LEVEL),
        "tilt_db": change(View.TILT),
        "pitch_percent": change(View.PITCH),
        "damping_percent": change(View.DAMPING),
        "resistance_percent": change(View.COIL_RESISTANCE),
        "cutoff_ms": change(View.CUTOFF) if comparison.outside(View.CUTOFF) else 0.0,
        "slips_ms": _along(stroke_ms, slips_ms),
        "levels_db": _along(stroke_ms, levels_db - levels_db.mean()),
    }
    if (extra_db := change(View.EXTRA_IMPACT) - _EXTRA_SCATTER_DB) > 0:
        extra_ms = comparison.reading.extra_impact_ms
        parts["extra_db"] = _along(extra_ms - warp.shift_ms(np.array([extra_ms])), np.array([extra_db]))
    if View.SPECTRUM in changes:
        parts["bands_db"] = changes[View.SPECTRUM][0, :-1].reshape(BANDS, -1).mean(axis=1)
        parts["local_spectra"] = np.clip(comparison.distances[View.LOCAL_SPECTRA] - _LOCAL_SCATTER, 0, 2)
    return assembled(**parts)


def _along(at_ms: Floats, values: Floats) -> Floats:
    """Spread over fixed times, widely enough that a sister's impact, a few ms away, still overlaps."""
    weights = np.exp(-0.5 * ((ALONG_MS[:, None] - at_ms) / (0.6 * _STEP_MS)) ** 2)
    return np.asarray(weights / np.maximum(np.linalg.norm(weights, axis=0), 1e-9) @ values)


def likeness(signatures: Floats, signature: Floats) -> Floats:
    """The cosine with each of `signatures`: 1 for the same fault at any size, about 0 for an unrelated one."""
    sizes = np.linalg.norm(signatures, axis=-1) * np.linalg.norm(signature)
    return np.asarray(signatures @ signature / np.maximum(sizes, 1e-9))


def separation(signatures: Floats, signature: Floats) -> Floats:
    """Half the distance between directions: 0 for the same departure, about 0.7 for an unrelated one."""
    return np.asarray(np.sqrt(np.maximum(1 - likeness(signatures, signature), 0) / 2))
