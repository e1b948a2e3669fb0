"""All that is drawn of one record and its reference. A page needs nothing else from the models."""

from dataclasses import dataclass, field, replace

import numpy as np

from daqmon_models.arrays import RATE_HZ, Floats, decibels
from daqmon_models.classifier.effects import EFFECT_TABLE, EffectKind
from daqmon_models.classifier.reference import Comparison, Reference, in_usual_time
from daqmon_models.explain.main_effects import main_effects
from daqmon_models.features.aligner import FRAME_MS
from daqmon_models.features.extraction import Feature
from daqmon_models.features.levels import GROUPS, ModeBank, lsvd
from daqmon_models.features.record import SPECTRUM_HZ, Band, CleanedRecord, envelope_db, spectrum_db
from daqmon_models.features.spectra import impact_spectra
from daqmon_models.signal.cleaning import NOISE_HZ

BAND_SIGMAS = 3


@dataclass(frozen=True)
class Curve:
    """This record's values, and the healthy ones' range or median. Any may be missing, or NaN where not judged."""

    x: Floats
    own: Floats | None = None
    low: Floats | None = None
    high: Floats | None = None
    median: Floats | None = None


@dataclass(frozen=True)
class PlotData:
    """The curves of one record, with times from its trigger. Those that need a reference are missing without one."""

    envelope: Curve  # dB re 1 g, against ms
    spectrum: Curve  # dB re 1 g a band, against Hz
    modes: Floats  # (modes, samples), of the whitened record
    modes_from_ms: float
    center_hz: Floats
    lsvd: dict[str, Curve]  # by group of modes, in dB against ms
    # These are changes from the healthy mean. Those of impacts and of the coil are against their usual times.
    shifts: Curve | None = None  # of each impact, in ms
    stroke: Curve | None = None  # the same, less the shift of the first main impact
    impact_levels: Curve | None = None  # in dB
    mode_levels: Curve | None = None  # in dB, against Hz
    coil_shifts: Curve | None = None  # of the armature's stop and the cut-off, in ms
    impact_spectrum: tuple[float, Curve] | None = None  # the time and spectrum of the impact that has changed most
    extra_impact_ms: float | None = None  # on the envelope, if one is past its limit
    checks: dict[str, float] = field(default_factory=dict)  # the distance of each kind of test, by name


def usual_curves(reference: Reference) -> tuple[Curve, Curve]:
    """The healthy envelope and spectrum, as mean ± `BAND_SIGMAS`."""
    envelope = _banded(_frames_ms(reference.envelope.mean_db), None, reference.envelope)
    return envelope, _banded(SPECTRUM_HZ, None, reference.spectrum)


def record_plots(record: CleanedRecord) -> PlotData:
    """The curves of a record that has no reference."""
    vibration_g = record.vibration_g
    found = ModeBank.fit([vibration_g]).decompose(vibration_g)
    values = lsvd(found.modes)
    block_ms = 1e3 * vibration_g.size / RATE_HZ / values.size * (np.arange(values.size) + 0.5)
    own_db = envelope_db(vibration_g)
    return PlotData(
        envelope=Curve(_frames_ms(own_db) - record.lead_ms, own_db),
        spectrum=Curve(SPECTRUM_HZ, spectrum_db(vibration_g)),
        modes=found.modes,
        modes_from_ms=-record.lead_ms,
        center_hz=found.center_hz,
        lsvd={"all": Curve(block_ms - record.lead_ms, 20 * np.log10(np.maximum(values, 1e-9)))},
    )


def comparison_plots(comparison: Comparison) -> PlotData:
    """The curves of a record beside its reference. Each point's range is its own limit in these conditions."""
    reference, features = comparison.reference, comparison.features
    extractor, healthy, zero_ms = reference.extractor, reference.healthy, comparison.template_zero_ms
    impact_ms = reference.template.impact_ms + zero_ms
    first_main = reference.template.first_main

    def weights_of(*kinds: Feature) -> Floats:
        return np.asarray(np.eye(extractor.kinds.size)[np.isin(extractor.kinds, kinds)])

    shifts, coil = weights_of(Feature.SHIFT), weights_of(Feature.ARMATURE, Feature.CUTOFF)
    levels = np.array([effect.pattern for effect in healthy.effects if effect.kind is EffectKind.IMPACT_LEVEL])
    level_weights = levels / np.diag(healthy.covariance)
    level_weights /= np.maximum(np.vecdot(level_weights, levels), 1e-30)[:, None]
    lsvd_db = _changes(comparison, weights_of(Feature.LSVD), EffectKind.BAND_LEVEL).reshape(3, len(GROUPS), -1)
    lsvd_db += extractor.usual_db
    stroke = _changes(comparison, shifts[first_main + 1 :] - shifts[first_main], EffectKind.STROKE)
    own_db = envelope_db(in_usual_time(features))
    return PlotData(
        envelope=_banded(_frames_ms(own_db) + zero_ms, own_db, reference.envelope),
        spectrum=_banded(SPECTRUM_HZ, spectrum_db(features.record.vibration_g), reference.spectrum),
        modes=features.decomposition.modes,
        modes_from_ms=-features.record.lead_ms,
        center_hz=features.decomposition.center_hz,
        lsvd={group: Curve(extractor.span_ms + zero_ms, *lsvd_db[:, row]) for row, group in enumerate(GROUPS)},
        shifts=Curve(impact_ms, *_changes(comparison, shifts, EffectKind.IMPACT_TIME)) if comparison.timed else None,
        stroke=Curve(impact_ms[first_main + 1 :], *stroke),
        impact_levels=Curve(impact_ms, *_changes(comparison, level_weights, EffectKind.IMPACT_LEVEL)),
        mode_levels=Curve(
            extractor.bank.center_hz, *_changes(comparison, weights_of(Feature.MODE), EffectKind.MODE_LEVEL)
        ),
        coil_shifts=Curve(coil @ np.nan_to_num(healthy.mean), *_changes(comparison, coil, EffectKind.ARMATURE)),
        impact_spectrum=_most_changed_spectrum(comparison),
        extra_impact_ms=comparison.extra_impact_ms if comparison.is_outside(EffectKind.EXTRA_IMPACT) else None,
        checks=_checks(comparison),
    )


def _changes(comparison: Comparison, weights: Floats, tested_as: EffectKind) -> Floats:
    """Three rows: each weighted sum of the features' changes, and its lower and upper limit. NaN if not judged."""
    departure, healthy = comparison.departure, comparison.reference.healthy
    judged = weights[:, departure.judged]
    sigmas = healthy.threshold * EFFECT_TABLE[tested_as].tail
    limits = sigmas * np.sqrt(np.vecdot(judged @ departure.covariance, judged))
    expected = judged @ departure.expected[departure.judged]
    own = judged @ comparison.change[departure.judged]
    # A main effect's value may be usual on its own, and unusual given the other features. That range is then drawn.
    for sized in (one for one in main_effects(comparison) if one.kind is tested_as):
        gains = weights @ sized.effect.pattern
        row = int(gains.argmax())
        if abs(own[row] - expected[row]) <= limits[row]:
            expected[row] = own[row] - gains[row] * sized.size
            limits[row] = gains[row] * sized.limit
    rows = np.array([own, expected - limits, expected + limits])
    rows[:, weights[:, ~departure.judged].any(axis=1)] = np.nan
    return rows


def _most_changed_spectrum(comparison: Comparison) -> tuple[float, Curve] | None:
    """The time of the impact whose spectrum changed most, and that spectrum beside the healthy one; or None.

    Only the shape is judged, so the change of pitch is removed and the healthy spectrum is scaled to the same power.
    """
    reference, features = comparison.reference, comparison.features
    extractor, impact_ms = reference.extractor, reference.template.impact_ms
    distances = comparison.departure.distances[np.array(reference.healthy.kinds) == EffectKind.SPECTRUM]
    if not distances.any():
        return None
    impact = int(distances.argmax())
    pitch_percent = float(features.values[extractor.kinds == Feature.PITCH][0])
    own = impact_spectra(features.record.vibration_g, impact_ms + features.alignment.shift_ms, pitch_percent)[impact]
    usual = extractor.spectra[impact] * own.sum() / extractor.spectra[impact].sum()
    shown = (SPECTRUM_HZ[0] <= NOISE_HZ) & (SPECTRUM_HZ[-1] >= NOISE_HZ)
    at_ms = float(impact_ms[impact]) + comparison.template_zero_ms
    return at_ms, Curve(NOISE_HZ[shown], decibels(own[shown]), median=decibels(usual[shown]))


def _checks(comparison: Comparison) -> dict[str, float]:
    """The distance of the worst test of each kind of effect, by name, the largest first.

    A large change also pushes related tests past their limits. So kinds that are not among the main effects are tested
    after those have been subtracted.
    """
    departure, healthy = comparison.departure, comparison.reference.healthy
    sizes = departure.sizes
    if found := main_effects(comparison):
        is_found = np.isin(healthy.kinds, [one.kind for one in found])
        sizes = np.where(is_found, sizes, departure.sizes_without(np.array([one.effect.pattern for one in found])))
    checks, distances = {}, np.abs(sizes) / departure.limits
    for index in np.argsort(distances):
        effect, limit = healthy.effects[index], float(departure.limits[index])
        if np.isfinite(limit) and (comparison.timed or effect.kind is not EffectKind.DELAY):
            if effect.at_ms is not None:
                effect = replace(effect, at_ms=effect.at_ms + comparison.template_zero_ms)
            checks[effect.kind] = (effect.name, float(distances[index]))
    return dict(sorted(checks.values(), key=lambda check: -check[1]))


def _frames_ms(curve_db: Floats) -> Floats:
    return FRAME_MS * np.arange(curve_db.size, dtype=np.float64)


def _banded(x: Floats, own: Floats | None, band: Band) -> Curve:
    """A curve beside the healthy mean ± `BAND_SIGMAS`, as far as both reach."""
    size = min(x.size, band.mean_db.size)
    mean_db, margin_db = band.mean_db[:size], BAND_SIGMAS * band.spread_db[:size]
    return Curve(x[:size], None if own is None else own[:size], mean_db - margin_db, mean_db + margin_db)
