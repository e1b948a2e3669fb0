"""The models of earlier file formats, brought up to date as they are read.

Format 3 has its training waveforms, and is fitted again. Formats 1 and 2 have none, and are converted. Their healthy
envelope gives the times of the impacts, and their spectrum the modes' levels and the pitch; format 2 also has the
resonance lines. A converted model finds faults by those. It has none of the detail, so it never says `normal`.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import fft
from scipy.linalg import hadamard

from daqmon_models.arrays import RATE_HZ, RECORD_MS, RECORD_SAMPLES, Floats, decibels
from daqmon_models.classifier.covariates import NominalConditions
from daqmon_models.classifier.known_faults import BANDS, LENGTH, PART_OF_ELEMENT, PARTS, FaultExample
from daqmon_models.classifier.reference import Reference
from daqmon_models.features.aligner import FRAME_MS, Curves, Template
from daqmon_models.features.extraction import Extractor, Feature
from daqmon_models.features.levels import GROUPS, Blocks, ModeBank
from daqmon_models.features.record import SPECTRUM_HZ, Band
from daqmon_models.features.spectra import line_spectrum
from daqmon_models.sensor_model import SensorModel
from daqmon_models.settings import DEFAULT_METHOD, HEALTHY, Settings
from daqmon_models.signal.cleaning import NOISE_HZ
from daqmon_models.training.fitting import fit_healthy

Json = dict[str, Any]

_SMEAR_FRAMES = 8  # 2.5 ms: how far ahead of an impact the stored envelope's smoothing reaches
_EDGE_LAG_FRAMES = 2  # those releases timed an impact this much before its edge, on average over synthetic breakers
_NO_FLOOR = 1e30  # the bands' own are unknown, so each record keeps its own
_CARRIED_OVER = (Feature.SHIFT, Feature.MODE, Feature.PITCH, Feature.RESONANCES)
_FORMAT_1_SIGNATURE_ENDS = np.cumsum([1, 1, 1, 16, 16, 16, 30, 64])
# The parts of a signature that those releases measured in another way.
_CHANGED_PARTS = ("damping_percent", "cutoff_ms", "bands_db", "local_spectra")


def refitted_part(old: SensorModel) -> SensorModel:
    """A sensor's model of format 3, fitted again to its healthy waveforms. It keeps its faults."""
    if not old.converted:
        fitted = fit_healthy(old.waveforms[HEALTHY], old.settings, shares_coil=old.reference.shares_coil)
        return replace(old, reference=fitted.reference)
    # That release had converted it from an older file, and made up its waveforms and their detail.
    reference = old.reference
    rows = np.where(np.isin(reference.extractor.kinds, _CARRIED_OVER), reference.rows, np.nan)
    reference = replace(reference, rows=rows, design=_usual_design(reference.nominal, rows))
    return SensorModel(reference, {HEALTHY: []}, old.records, tuple(map(_without_changed_parts, old.examples)))


def parts_of_old_format(body: Json) -> tuple[list[Json | None], list[Json | None]]:
    """The stored parts for openings and for closings, each with the keys of format 2."""
    if "channels" not in body:
        return body["openings"], body["closings"]
    return [_as_format_2(part) for part in body["channels"]], []


def converted_part(part: Json) -> SensorModel:
    """A sensor's model from its stored part, which has the keys of format 2."""
    old = part["reference"]
    settings = Settings(**part["settings"] | {"method": DEFAULT_METHOD})
    pattern, scalars = old["profile"]["pattern"], old["profile"]["scalars"]
    envelope, spectrum = _band(old["envelope"]), _band(old["spectrum"])
    template = _template(envelope, pattern["template"]["impact_ms"])
    response_g = _impulse_response(spectrum)
    bank = ModeBank.fit([response_g])
    mode_db = decibels(np.mean(bank.decompose(response_g).modes ** 2, axis=1))
    lines = line_spectrum(response_g) if pattern["lines"] is None else np.array(pattern["lines"])
    extractor = _extractor(template, bank, mode_db, lines)
    rows = _rows(extractor, mode_db, scalars)
    nominal = NominalConditions.fit([], template, settings.temperature_range_c)
    reference = Reference(
        settings=settings,
        extractor=extractor,
        nominal=nominal,
        rows=rows,
        design=_usual_design(nominal, rows),
        envelope=envelope,
        spectrum=spectrum,
        peak_g=old["peak_g"],
        background_g=old["background_g"],
        timed="delay" in scalars,
        approximate=True,
    )
    examples = [FaultExample(**one | {"signature": np.array(one["signature"])}) for one in part["examples"]]
    return SensorModel(reference, {HEALTHY: []}, part["records"], tuple(map(_without_changed_parts, examples)))


def _usual_design(nominal: NominalConditions, rows: Floats) -> Floats:
    """The covariates of records that were all made in the usual conditions."""
    return np.zeros((len(rows), nominal.at(None).values.size))


def _band(stored: Json) -> Band:
    return Band(np.array(stored["mean_db"]), np.array(stored["spread_db"]))


def _template(envelope: Band, impact_ms: list[float]) -> Template:
    """The template of the stored envelope, with the edge of each impact made sharp again."""
    level_db = envelope.mean_db.copy()
    for at_ms in impact_ms:
        frame = round(at_ms / FRAME_MS) + _EDGE_LAG_FRAMES
        before = max(frame - _SMEAR_FRAMES, 0)
        after = min(frame + _SMEAR_FRAMES // 2, level_db.size - 1)
        level_db[before:frame] = level_db[before]
        level_db[frame:after] = level_db[after]
    curves = Curves.of_power(10 ** (level_db[None] / 10))
    return Template.of_curves(replace(curves, floor=np.array([_NO_FLOOR])))


def _impulse_response(spectrum: Band) -> Floats:
    """The zero-phase response with this spectrum. The modes and the lines depend on the spectrum alone."""
    hz = fft.rfftfreq(RECORD_SAMPLES, 1 / RATE_HZ)
    bins_a_band = (SPECTRUM_HZ[1] - SPECTRUM_HZ[0]) / hz[1]
    mean_power_db = spectrum.mean_db + spectrum.spread_db**2 * np.log(10) / 20  # the mean of a lognormal
    power = 10 ** (np.interp(hz, SPECTRUM_HZ, mean_power_db) / 10) / bins_a_band
    return np.asarray(fft.fftshift(fft.irfft(RECORD_SAMPLES * np.sqrt(power / 2))))


def _extractor(template: Template, bank: ModeBank, mode_db: Floats, lines: Floats) -> Extractor:
    """An extractor whose unknown levels and spectra are ones. The features that they give are never judged."""
    blocks = Blocks.of(template, RECORD_MS)
    return Extractor(
        template=template,
        blocks=blocks,
        bank=bank,
        lines=lines,
        spectra=np.ones((template.impact_ms.size, NOISE_HZ.size)),
        usual_power=np.ones((len(GROUPS), blocks.start_ms.size)),
        floor=np.full((len(GROUPS), 1), 1e-9),
        mode_db=float(mode_db.mean()),
    )


def _rows(extractor: Extractor, mode_db: Floats, scalars: Json) -> Floats:
    """Feature vectors with the stored means and standard deviations, and NaN for what was not stored."""
    vector, template = extractor.vector, extractor.template
    mean = vector(mode_db=mode_db)
    known = vector(shift_ms=1, mode_db=1, pitch_percent=1)
    patterns = {
        "delay": vector(shift_ms=1),
        "stroke": vector(shift_ms=np.maximum(template.impact_ms - template.start_ms, 0) / 100),
        "level": vector(mode_db=1),
        "pitch": vector(pitch_percent=1),
    }
    if "resonances" in scalars:
        patterns["resonances"] = vector(line_mismatch=[0, 1])
        mean += patterns["resonances"] * (1 - scalars["resonances"]["mean"][0])
        known += patterns["resonances"]
    changes = np.array([pattern * scalars[name]["spread"][0] for name, pattern in patterns.items() if name in scalars])
    # After the first, a Hadamard matrix's columns have mean 0 and variance 1, and are uncorrelated.
    rows = mean + hadamard(16)[:, 1 : len(changes) + 1] @ changes
    return np.where(known > 0, rows, np.nan)


def _without_changed_parts(example: FaultExample) -> FaultExample:
    is_changed = np.isin(PART_OF_ELEMENT, _CHANGED_PARTS)
    return replace(example, signature=np.where(is_changed, np.nan, example.signature))


def _as_format_2(part: Json) -> Json:
    profile = part["baseline"]["profile"]
    pattern = {"template": profile["template"], "lines": None}
    # It kept only the mean signature of a fault's examples.
    examples = [
        {
            "fault": fault,
            "signature": current_signature(np.array(one)),
            "origin": f"the examples of {fault}",
            "rough": True,
        }
        for fault, one in part["signatures"].items()
    ]
    return part | {"reference": part["baseline"] | {"profile": profile | {"pattern": pattern}}, "examples": examples}


def current_signature(signature: Floats) -> Floats:
    """A stored signature in today's layout. Those of format 1 had another, and each factor undoes a scale of theirs."""
    if signature.size == LENGTH:
        return signature
    delay, stroke, level, slips, levels, extra, _, spectrum, local = np.split(signature, _FORMAT_1_SIGNATURE_ENDS)
    changes = {
        "start_ms": 2 * delay,
        "stretch_percent": 3 * stroke,
        "strength_db": 2.5 * level,
        "slips_ms": slips,
        "levels_db": 5 * levels,
        "extra_db": 5 * extra,
        "bands_db": 12 * spectrum.reshape(BANDS, -1).mean(axis=1),
        "local_spectra": local / 2,
    }
    vector = np.concatenate([changes.get(name, np.zeros(length)) / unit for name, (length, unit) in PARTS.items()])
    return np.asarray(vector**3 / (vector**2 + 2))
