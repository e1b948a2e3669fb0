"""The migration of a model from format 1 to format 2, on plain JSON values.

Format 1 did not record its constants, so they are written out here. With them, it gives the verdicts that it gave.
"""

from typing import Any

Json = dict[str, Any]

_GRID = {
    "rate_hz": 25_600,
    "samples": 3_840,
    "frames": 480,
    "modes": 10,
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
}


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
    return {
        "settings": part["settings"],
        "reference": part["baseline"] | {"recipe": _RECIPE},
        "classifier": part["classifier"],
        "signatures": part["signatures"],
        "records": part["records"],
    }
