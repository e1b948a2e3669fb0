"""All that is drawn of one waveform and its reference. A page needs nothing else from the models."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from daqmon_models.arrays import RECORD_MS, Floats, decibels
from daqmon_models.features.observation import FRAME_TIMES_MS, Observation, envelope_db, usual_centers_hz
from daqmon_models.features.recipe import Recipe
from daqmon_models.features.singular_values import lsvd
from daqmon_models.features.views import BLOCK_MS, SPECTRUM_HZ, View
from daqmon_models.gates.profile import Comparison
from daqmon_models.gates.reference import ENVELOPE_SMOOTHING_MS, Band, Reference
from daqmon_models.judging.sensor_model import SensorModel
from daqmon_models.signal.screening import screen
from daqmon_models.waveform import Waveform

BAND_SIGMAS = 3
_UNITS = {
    View.DELAY: "ms",
    View.RELEASE: "ms",
    View.STROKE: "%",
    View.LEVEL: "dB",
    View.STRENGTH: "dB",
    View.TILT: "dB/octave",
    View.PITCH: "%",
    View.EXTRA_IMPACT: "dB",
    View.DAMPING: "%",
    View.ARMATURE: "ms",
    View.COIL_RESISTANCE: "%",
    View.CUTOFF: "ms",
}


@dataclass(frozen=True)
class Curve:
    """This record's values, and the healthy mean ± `BAND_SIGMAS`. Either may be missing."""

    x: Floats
    own: Floats | None = None
    low: Floats | None = None
    high: Floats | None = None


@dataclass(frozen=True)
class Impacts:
    """Each impact's usual time, its shift in this record, and the shift that the delay and stroke gates allowed it."""

    at_ms: Floats
    shift_ms: Floats
    found: NDArray[np.bool_]
    low_ms: Floats
    high_ms: Floats


@dataclass(frozen=True)
class Check:
    """One gate, at whose boundary the distance is 1. A single figure also has its change, and the range allowed."""

    name: str
    distance: float
    value: float | None = None
    low: float | None = None
    high: float | None = None
    unit: str = ""


@dataclass(frozen=True)
class Portrait:
    envelope: Curve  # dB re 1 g, against ms
    modes: Floats  # (modes, samples)
    center_hz: Floats
    lsvd: Curve | None  # against ms: dB about their mean and aligned, or in g where there is no model
    spectrum: Curve | None = None  # dB re 1 g a band, against Hz, with any change of pitch taken out
    impacts: Impacts | None = None
    checks: list[Check] = field(default_factory=list)
    deciding: Check | None = None  # the gate that said healthy or not
    checks_decided: bool = False  # False where the method has a gate of its own, and `checks` only explain


def usual_curves(model: SensorModel) -> tuple[Curve, Curve]:
    """The healthy envelope and spectrum."""
    return _curve(FRAME_TIMES_MS, None, model.reference.envelope), _curve(SPECTRUM_HZ, None, model.reference.spectrum)


def portrait(waveform: Waveform, model: SensorModel | None, after_closing: bool = False) -> Portrait | None:
    """None for a record that is too spoilt to analyse."""
    if screen(waveform):
        return None
    judged = model.judge(waveform, after_closing) if model else None
    if model is None or judged is None:
        seen = Observation.of(waveform, usual_centers_hz(waveform.window[None]), Recipe())
        envelope, modes = Curve(FRAME_TIMES_MS, envelope_db(seen.vibration, ENVELOPE_SMOOTHING_MS)), seen.decomposition
        return Portrait(envelope, modes.modes, modes.center_hz, Curve(BLOCK_MS, lsvd(modes.modes)))

    (seen, comparison, decision), reference = judged, model.reference
    own_db, modes = envelope_db(seen.vibration, ENVELOPE_SMOOTHING_MS), seen.decomposition
    checks = {view: _check(view, comparison) for view in View if view in comparison.distances}
    own_gate = None if after_closing else model.classifier.healthy_gate
    whole = comparison.reading.whole
    return Portrait(
        envelope=_curve(FRAME_TIMES_MS, own_db, reference.envelope),
        modes=modes.modes,
        center_hz=modes.center_hz,
        lsvd=_lsvd(reference, comparison) if whole else None,
        spectrum=_curve(SPECTRUM_HZ, decibels(comparison.reading.band_power), reference.spectrum) if whole else None,
        impacts=_impacts(reference, comparison),
        checks=list(checks.values()),
        deciding=Check(own_gate, decision.distance) if own_gate else checks[comparison.worst],
        checks_decided=own_gate is None,
    )


def _curve(x: Floats, own: Floats | None, band: Band) -> Curve:
    return Curve(x, own, band.mean_db - BAND_SIGMAS * band.spread_db, band.mean_db + BAND_SIGMAS * band.spread_db)


def _check(view: View, comparison: Comparison) -> Check:
    distance = float(comparison.distances[view].max())
    if view not in _UNITS:
        return Check(view.value, distance)
    return Check(view.value, distance, float(comparison.raw[view][0]), *_allowed(view, comparison), _UNITS[view])


def _allowed(view: View, comparison: Comparison) -> tuple[float, float]:
    expected = float(comparison.raw[view][0]) - comparison.change(view)
    limit = float(comparison.limits[view][0])
    return expected - limit, expected + limit


def _lsvd(reference: Reference, comparison: Comparison) -> Curve:
    gate = reference.profile.shapes[View.ENVELOPE]
    usual = Band(mean_db=gate.usual_db[0], spread_db=gate.clouds[0].scale)
    return _curve(BLOCK_MS, usual.mean_db + comparison.changes[View.ENVELOPE][0], usual)


def _impacts(reference: Reference, comparison: Comparison) -> Impacts:
    warp, gates = comparison.reading.warp, reference.profile.scalars
    at_ms = warp.impact_ms
    ms_a_percent = np.clip(at_ms - at_ms[warp.first], 0, RECORD_MS) / 100
    shift_ms = warp.shift_ms(at_ms) - gates[View.STROKE].mean * ms_a_percent
    delays_ms = (0.0, 0.0)
    if View.DELAY in comparison.changes:
        shift_ms -= gates[View.DELAY].mean
        delays_ms = _allowed(View.DELAY, comparison)
    else:
        shift_ms -= warp.delay_ms
    low_ms, high_ms = np.array(delays_ms)[:, None] + np.outer(_allowed(View.STROKE, comparison), ms_a_percent)
    return Impacts(at_ms, shift_ms, warp.found, low_ms, high_ms)
