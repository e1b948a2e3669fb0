"""The conversion of a model file of format 1 or 2, which holds no waveforms.

What carries over is the healthy envelope, spectrum, impact times and resonance lines, and each fault's name, note and
signature. Stand-in records with that envelope and spectrum are fitted in place of the real ones. They have the right
timing and overall levels but not the detail, so a converted model does not judge the detail.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import fft

from daqmon_models.arrays import RATE_HZ, RECORD_SAMPLES, Floats, samples_in
from daqmon_models.classifier.known_faults import FaultExample
from daqmon_models.classifier.reference import Reference
from daqmon_models.classifier.signature import BANDS, LENGTH, PARTS
from daqmon_models.features.aligner import FRAME_MS
from daqmon_models.features.extraction import Feature
from daqmon_models.features.profiles import SPECTRUM_HZ, Band, envelope_db
from daqmon_models.features.record import CleanedRecord
from daqmon_models.sensor_model import SensorModel
from daqmon_models.settings import DEFAULT_METHOD, HEALTHY, Settings
from daqmon_models.waveform import Waveform

Json = dict[str, Any]

_STAND_INS = 12
_SMEAR_MS = 2.5  # how far ahead of an impact the stored envelope's smoothing reaches
_FORMAT_1_SIGNATURE_ENDS = np.cumsum([1, 1, 1, 16, 16, 16, 30, 64])


def parts_of_old_format(body: Json) -> tuple[list[Json | None], list[Json | None]]:
    """The stored parts for openings and for closings, each with the keys of format 2."""
    if "channels" not in body:
        return body["openings"], body["closings"]
    return [_as_format_2(part) for part in body["channels"]], []


def converted_part(part: Json) -> SensorModel:
    """A sensor's model from its stored part, which has the keys of format 2."""
    old, settings = part["reference"], Settings(**part["settings"] | {"method": DEFAULT_METHOD})
    pattern, scalars = old["profile"]["pattern"], old["profile"]["scalars"]
    envelope, spectrum = (
        Band(**{key: np.array(row) for key, row in old[name].items()}) for name in ("envelope", "spectrum")
    )
    timed, rng = "delay" in scalars, np.random.default_rng(0)
    impact_ms = np.array(pattern["template"]["impact_ms"])
    stand_ins = [_stand_in(envelope.mean_db, spectrum.mean_db, impact_ms, rng) for _ in range(_STAND_INS)]
    waveforms = [Waveform(one, timed=timed) for one in stand_ins]
    reference = Reference.fit(list(map(CleanedRecord.of, waveforms)), settings)
    extractor, rows = reference.extractor, reference.rows.copy()

    def drawn(name: str) -> Floats:
        """Values with the real records' standard deviation, as a column."""
        values = rng.standard_normal((_STAND_INS, 1))
        return np.asarray(scalars[name]["spread"][0] * (values - values.mean()) / values.std())

    since_start_ms = np.maximum(extractor.template.impact_ms - extractor.template.start_ms, 0)
    rows[:, extractor.kinds == Feature.SHIFT] += drawn("stroke") * since_start_ms / 100 + (
        drawn("delay") if timed else 0
    )
    rows[:, extractor.kinds == Feature.MODE] += drawn("level")
    rows[:, np.isin(extractor.kinds, (Feature.SPECTRUM, Feature.RESONANCES))] = np.nan
    if pattern["lines"] is not None:
        extractor = replace(extractor, lines=np.array(pattern["lines"]))
        rows[:, extractor.kinds == Feature.PITCH] = drawn("pitch")
        fine = np.flatnonzero(extractor.kinds == Feature.RESONANCES)[-1:]
        rows[:, fine] = 1 - scalars["resonances"]["mean"][0] + drawn("resonances")
    reference = replace(
        reference,
        extractor=extractor,
        rows=rows,
        envelope=envelope,
        spectrum=spectrum,
        background_g=old["background_g"],
        approximate=True,
    )
    examples = [FaultExample(**example | {"signature": np.array(example["signature"])}) for example in part["examples"]]
    return SensorModel(reference, {HEALTHY: waveforms}, part["records"], tuple(examples))


def _stand_in(usual_db: Floats, spectrum_db: Floats, impact_ms: Floats, rng: np.random.Generator) -> Floats:
    """Noise with this spectrum and envelope, with the impacts' edges made sharp again."""
    hz = fft.rfftfreq(RECORD_SAMPLES, 1 / RATE_HZ)
    amplitudes = 10 ** (np.interp(hz, SPECTRUM_HZ, spectrum_db) / 20)
    noise = fft.irfft(amplitudes * np.exp(2j * np.pi * rng.random(hz.size)))
    noise /= 10 ** (np.repeat(envelope_db(noise), RECORD_SAMPLES // usual_db.size) / 20)
    level_db = np.interp(np.arange(RECORD_SAMPLES) * 1e3 / RATE_HZ, FRAME_MS * np.arange(usual_db.size), usual_db)
    smear = samples_in(_SMEAR_MS)
    for at in map(samples_in, impact_ms):
        before, after = max(at - smear, 0), min(at + smear // 2, RECORD_SAMPLES - 1)
        level_db[before:at], level_db[at:after] = level_db[before], level_db[after]
    return np.asarray(noise * 10 ** (level_db / 20))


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
