"""All that is drawn of one record and its reference. A page needs nothing else from the models."""

from dataclasses import dataclass, field

import numpy as np

from daqmon_models.arrays import RATE_HZ, Floats
from daqmon_models.classifier.effects import Kind
from daqmon_models.classifier.reference import Comparison, Reference, in_usual_time
from daqmon_models.features.aligner import FRAME_MS
from daqmon_models.features.extraction import Feature
from daqmon_models.features.levels import GROUPS, ModeBank
from daqmon_models.features.lsvd import lsvd
from daqmon_models.features.profiles import SPECTRUM_HZ, Band, envelope_db, spectrum_db
from daqmon_models.features.record import Record

BAND_SIGMAS = 3


@dataclass(frozen=True)
class Curve:
    """This record's values, and the range of the healthy ones. Either may be missing."""

    x: Floats
    own: Floats | None = None
    low: Floats | None = None
    high: Floats | None = None


@dataclass(frozen=True)
class Check:
    """One test, at whose boundary the distance is 1. An effect's also has its size, and the size that is allowed."""

    name: str
    distance: float
    size: float | None = None
    limit: float | None = None
    unit: str = ""


@dataclass(frozen=True)
class PlotData:
    """The curves of one record. Those that need a reference are missing without one."""

    envelope: Curve  # dB re 1 g, against ms
    spectrum: Curve  # dB re 1 g a band, against Hz
    modes: Floats  # (modes, samples), of the whitened record
    center_hz: Floats
    lsvd: dict[str, Curve]  # by group of modes, in dB against ms
    shifts: Curve | None = None  # each impact's, in ms, against its usual time
    checks: list[Check] = field(default_factory=list)  # the furthest out of each kind


def usual_curves(reference: Reference) -> tuple[Curve, Curve]:
    """The healthy envelope and spectrum, as mean ± `BAND_SIGMAS`."""
    return _envelope(None, reference.envelope), _banded(SPECTRUM_HZ, None, reference.spectrum)


def record_plots(record: Record) -> PlotData:
    """The curves of a record that has no reference."""
    vibration_g = record.vibration_g
    found = ModeBank.fit([vibration_g]).decompose(vibration_g)
    values = lsvd(found.modes)
    block_ms = 1e3 * vibration_g.size / RATE_HZ / values.size * (np.arange(values.size) + 0.5)
    own_db = envelope_db(vibration_g)
    return PlotData(
        envelope=Curve(FRAME_MS * np.arange(own_db.size, dtype=np.float64), own_db),
        spectrum=Curve(SPECTRUM_HZ, spectrum_db(vibration_g)),
        modes=found.modes,
        center_hz=found.center_hz,
        lsvd={"all": Curve(block_ms, 20 * np.log10(np.maximum(values, 1e-9)))},
    )


def comparison_plots(comparison: Comparison) -> PlotData:
    """The curves of a record beside its reference. Each feature's range is its own limit in these conditions."""
    reference, features, departure = comparison.reference, comparison.features, comparison.departure
    extractor, healthy = reference.extractor, reference.healthy
    limits = np.full(departure.judged.size, np.nan)
    limits[departure.judged] = healthy.threshold * np.sqrt(np.diag(departure.covariance))
    rows = np.array([comparison.change, departure.expected - limits, departure.expected + limits])
    rows[:, ~departure.judged] = np.nan
    if not comparison.timed:
        rows[1:, extractor.kinds == Feature.SHIFT] = np.nan  # any start will do
    levels_db = rows[:, extractor.kinds == Feature.LSVD].reshape(len(rows), len(GROUPS), -1) + extractor.usual_db

    checks: dict[Kind, Check] = {}
    for index in np.argsort(departure.distances):
        effect, limit = healthy.effects[index], float(departure.limits[index])
        if np.isfinite(limit) and (comparison.timed or effect.kind is not Kind.DELAY):
            size, distance = float(departure.sizes[index]), float(departure.distances[index])
            checks[effect.kind] = Check(effect.name, distance, size, limit, effect.row.unit)
    return PlotData(
        envelope=_envelope(envelope_db(in_usual_time(features)), reference.envelope),
        spectrum=_banded(SPECTRUM_HZ, spectrum_db(features.record.vibration_g), reference.spectrum),
        modes=features.decomposition.modes,
        center_hz=features.decomposition.center_hz,
        lsvd={group: Curve(extractor.span_ms, *levels_db[:, row]) for row, group in enumerate(GROUPS)},
        shifts=Curve(reference.template.impact_ms, *rows[:, extractor.kinds == Feature.SHIFT]),
        checks=sorted(checks.values(), key=lambda check: -check.distance),
    )


def _envelope(own_db: Floats | None, band: Band) -> Curve:
    size = min(band.mean_db.size, band.mean_db.size if own_db is None else own_db.size)
    times_ms = FRAME_MS * np.arange(size, dtype=np.float64)
    return _banded(
        times_ms, None if own_db is None else own_db[:size], Band(band.mean_db[:size], band.spread_db[:size])
    )


def _banded(x: Floats, own: Floats | None, band: Band) -> Curve:
    return Curve(x, own, band.mean_db - BAND_SIGMAS * band.spread_db, band.mean_db + BAND_SIGMAS * band.spread_db)
