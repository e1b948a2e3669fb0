"""Format 2 of the model file: which keys it holds, and which field of which live class each one fills.

The keys are fixed by the format. When a field is renamed, only its side of `_KEYS` changes. Any other change to what
is stored needs a new format version, with a migration.
"""

from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin

import numpy as np
from pydantic import BaseModel

from daqmon.domain.breaker_model import BreakerModel
from daqmon.domain.channel import Channel
from daqmon_models.arrays import RATE_HZ, RECORD_SAMPLES
from daqmon_models.features.alignment import Template
from daqmon_models.features.modes import CELLS
from daqmon_models.features.observation import FRAME_TIMES_MS, MODES
from daqmon_models.features.recipe import Recipe
from daqmon_models.features.resonances import LINE_STEP
from daqmon_models.features.views import BLOCK_MS, LOCAL_SPECTRUM_HZ, SPECTRUM_HZ, WINDOW_MS, Pattern
from daqmon_models.gates.boundaries import Cloud, ScalarGate, ShapeGate
from daqmon_models.gates.drift import Drift, Response, Usual
from daqmon_models.gates.impacts import ImpactGate
from daqmon_models.gates.machines import Expansion, Forest, OneClassSvm, Svm, Tree
from daqmon_models.gates.profile import Profile
from daqmon_models.gates.reference import Band, Reference
from daqmon_models.gates.signature import LENGTH
from daqmon_models.judging.naming import FaultExample
from daqmon_models.judging.sensor_model import SensorModel
from daqmon_models.methods import Method, aligned_mlc, method, segment_oro, vmd_mlc
from daqmon_models.settings import Settings

# What every stored array is laid out on. Unlike a recipe, it cannot differ from one model to the next.
GRID = {
    "rate_hz": RATE_HZ,
    "samples": RECORD_SAMPLES,
    "frames": len(FRAME_TIMES_MS),
    "modes": MODES,
    "cells": CELLS,
    "line_step": LINE_STEP,
    "signature": LENGTH,
    "blocks": len(BLOCK_MS),
    "windows": len(WINDOW_MS),
    "band_hz": [float(SPECTRUM_HZ[0]), float(SPECTRUM_HZ[-1])],
    "bands": len(SPECTRUM_HZ),
    "local_bands": len(LOCAL_SPECTRUM_HZ),
}


def _keys(alike: str, **renamed: str) -> dict[str, str]:
    """Fields by stored key: first those that share their key's name, then key="field"."""
    return {key: key for key in alike.split()} | renamed


_KEYS: dict[type[BaseModel], dict[str, str]] = {
    BreakerModel: _keys("sensors openings closings rest_noise_g simulated"),
    Channel: _keys("name identity range_g low_rate_hz"),
    SensorModel: _keys("settings reference classifier examples records"),
    FaultExample: _keys("fault signature origin breaker note digest rough"),
    Settings: _keys(
        "method false_alarm_percent delay_tolerance_ms stroke_tolerance_percent impact_tolerance_ms"
        " level_tolerance_db frequency_tolerance_percent segment_by"
    ),
    Reference: _keys("recipe center_hz profile envelope spectrum peak_g background_g"),
    Recipe: _keys(
        "hum_hz spike_ratio noise_margin doubtful_noise drowning_noise vmd_alpha vmd_tolerance vmd_iterations"
        " predictor_taps predictor_loading impact_range_db least_rise_db impact_spacing_ms reach_ms stretch_penalty"
        " impacts_for_release arrival_share rings_for_ms splice_ms pitch_range_percent line_band_hz line_levelling_db"
        " broad_lines fine_lines decay_range_db envelope_range_db mode_range_db"
        " spectrum_range_db local_range_db quiet_window_share"
    ),
    Band: _keys("mean_db spread_db"),
    Profile: _keys("pattern drift scalars shapes impacts"),
    Pattern: _keys("template lines mode_power pitches"),
    Template: _keys("onsets_db impact_ms rise_db"),
    Drift: _keys("usual responses"),
    Usual: _keys("temperature_c steady_a command_v rest pitch_percent pitch_error_c seasoned"),
    Response: _keys("slopes covariance"),
    ScalarGate: _keys("mean spread half_width"),
    ImpactGate: _keys("level_weights time_weights"),
    ShapeGate: _keys("usual_db floor centered clouds limit"),
    Cloud: _keys("mean scale directions"),
    aligned_mlc.Classifier: _keys("faults"),
    vmd_mlc.Classifier: _keys("healthy known which"),
    segment_oro.Classifier: _keys("segment_samples floor_g selected healthy forest gates"),
    OneClassSvm: _keys("expansion limit"),
    Svm: _keys("labels pairs"),
    Expansion: _keys("scale vectors weights offset"),
    Forest: _keys("labels trees"),
    Tree: _keys("feature threshold left right winner"),
}


def to_stored(live: Any) -> Any:
    """Plain JSON values."""
    if isinstance(live, BaseModel):
        return {key: to_stored(getattr(live, field)) for key, field in _KEYS[type(live)].items()}
    if isinstance(live, dict):
        return {str(key): to_stored(value) for key, value in live.items()}
    if isinstance(live, list | tuple):
        return [to_stored(value) for value in live]
    return live.tolist() if isinstance(live, np.ndarray) else live


def from_stored(kind: Any, stored: Any) -> Any:
    """The live value of type `kind`. Each class checks its own fields as it is built."""
    origin, arguments = get_origin(kind), get_args(kind)
    if stored is None:
        return None
    if origin in (Union, UnionType):
        return from_stored(next(option for option in arguments if option is not NoneType), stored)
    if origin is dict:
        return {key: from_stored(arguments[1], value) for key, value in stored.items()}
    if origin in (list, tuple):
        return [from_stored(arguments[0], value) for value in stored]
    if kind not in _KEYS:
        return stored
    fields = {}
    for key, field in _KEYS[kind].items():
        annotation = kind.model_fields[field].annotation
        if annotation is Method:
            annotation = method(stored["settings"]["method"])
        fields[field] = from_stored(annotation, stored[key])
    return kind(**fields)
