"""The migration of a model from format 1 to format 2, on plain JSON values.

Format 1 did not record its constants, so they are written out here. With them, it gives the verdicts that it gave.
"""

from typing import Any

import numpy as np

from daqmon_models.arrays import Floats
from daqmon_models.gates.signature import BANDS, assembled

Json = dict[str, Any]

_GRID = {
    "rate_hz": 25_600,
    "samples": 3_840,
    "frames": 480,
    "modes": 10,
    "cells": 120,
    "line_step": 0.002,
    "signature": 83,
    "blocks": 30,
    "windows": 10,
    "band_hz": [200.0, 11_400.0],
    "bands": 321,
    "local_bands": 97,
}
_RECIPE = {
    "hum_hz": [130.0, 250.0],
    "vmd_alpha": 2000.0,
    "vmd_tolerance": 1e-4,
    "vmd_iterations": 50,
    "predictor_taps": 64,
    "predictor_loading": 1.003,
    "impact_range_db": 36.0,
    "least_rise_db": 4.0,
    "reach_ms": 6.0,
    "stretch_penalty": 0.3,
    "envelope_range_db": 27.0,
    "spectrum_range_db": 35.0,
    "local_range_db": 25.0,
    "quiet_window_share": 1e-3,
    "impact_spacing_ms": 4.0,
    "doubtful_noise": 0.003,
    # Steps that it did not have.
    "spike_ratio": None,
    "noise_margin": None,
    "drowning_noise": None,
    "impacts_for_release": None,
    "arrival_share": None,
    "rings_for_ms": None,
    "splice_ms": None,
    # Of views that it did not have, and so never read.
    "pitch_range_percent": 25.0,
    "line_band_hz": [400.0, 11_000.0],
    "line_levelling_db": 25.0,
    "broad_lines": [25.0, 200.0, 20.0],
    "fine_lines": [12.0, 60.0, 2.0],
    "decay_range_db": 45.0,
    "mode_range_db": 25.0,
}
_PITCH_STEPS = (0, -1, -0.5, 0.5, 1)  # of the frequency tolerance
_SIGNATURE_ENDS = np.cumsum([1, 1, 1, 16, 16, 16, 30, 64])


def to_format_2(model: Json) -> Json:
    return {
        "grid": _GRID,
        "sensors": model["sensors"],
        "openings": [_part(part) for part in model["channels"]],
        "closings": [],
        "rest_noise_g": model["rest_noise_g"],
        "simulated": model["simulated"],
    }


def _part(part: Json) -> Json:
    classifier, method = part["classifier"], part["settings"]["method"]
    if method == "aligned-mlc":
        classifier = {"faults": {name: _profile(profile) for name, profile in classifier["faults"].items()}}
    elif method == "segment-oro":
        classifier = classifier | {"floor_g": None}
    return {
        "settings": part["settings"],
        "reference": part["baseline"] | {"recipe": _RECIPE, "profile": _profile(part["baseline"]["profile"])},
        "classifier": classifier,
        "examples": [_example(fault, signature) for fault, signature in part["signatures"].items()],
        "records": part["records"],
    }


def _profile(profile: Json) -> Json:
    pitches = [1 + profile["frequency_tolerance_percent"] / 100 * step for step in _PITCH_STEPS]
    return {
        "pattern": {"template": profile["template"], "lines": None, "mode_power": None, "pitches": pitches},
        "drift": None,
        "scalars": profile["scalars"],
        "shapes": {view: _shape_gate(view, gate) for view, gate in profile["shapes"].items()},
        "impacts": None,
    }


def _shape_gate(view: str, gate: Json) -> Json:
    """Its clouds were of the curves themselves, and are now of their changes."""
    return {
        "usual_db": [cloud["mean"] for cloud in gate["clouds"]],
        "floor": 0.0,
        "centered": view != "LSVD envelope",
        "clouds": [cloud | {"mean": 0.0} for cloud in gate["clouds"]],
        "limit": gate["limit"],
    }


def _example(fault: str, signature: list[float]) -> Json:
    """It kept only the mean of a fault's examples."""
    return {
        "fault": fault,
        "signature": upgraded_signature(np.array(signature)),
        "origin": f"the examples of {fault}",
        "breaker": "",
        "note": "",
        "digest": "",
        "rough": True,
    }


def upgraded_signature(signature: Floats) -> Floats:
    """Of a model of format 1, or of a verdict that it gave. Each factor undoes a scale that it had."""
    delay, stroke, level, slips, levels, extra, _, spectrum, local = np.split(signature, _SIGNATURE_ENDS)
    return assembled(
        start_ms=2 * delay,
        stretch_percent=3 * stroke,
        strength_db=2.5 * level,
        slips_ms=slips,
        levels_db=5 * levels,
        extra_db=5 * extra,
        bands_db=12 * spectrum.reshape(BANDS, -1).mean(axis=1),
        local_spectra=local / 2,
    )
