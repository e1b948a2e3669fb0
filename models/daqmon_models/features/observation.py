"""What is computed once from a record, whichever class it is then compared with."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import fft
from scipy.ndimage import gaussian_filter1d, median_filter

from daqmon_models.arrays import RATE_HZ, RECORD_SAMPLES, Floats, decibels
from daqmon_models.conditions import Conditions
from daqmon_models.diagnosis import Coil
from daqmon_models.features.recipe import Recipe
from daqmon_models.signal.coil import coil_signature, rise_ms
from daqmon_models.signal.decomposition import Decomposition, spectral_peaks, vmd
from daqmon_models.signal.hidden_spikes import predictor, without_hidden_spikes
from daqmon_models.signal.interference import TALLEST_BLOW, Background, without_hum, without_spikes
from daqmon_models.waveform import Waveform

__all__ = [
    "FRAME_MS",
    "FRAME_TIMES_MS",
    "MODES",
    "Observation",
    "envelope_db",
    "from_onset",
    "onset_ms",
    "usual_centers_hz",
    "without_hum",
]

MODES = 10

_HOP = 8
FRAME_MS = 1e3 * _HOP / RATE_HZ
FRAME_TIMES_MS = np.arange(RECORD_SAMPLES // _HOP, dtype=np.float64) * FRAME_MS

_ONSET_RANGE_DB = 30.0
_PLAIN_SPIKE_RATIO = 8.0
_PADDED_SAMPLES = 4_096
_ABOVE_BACKGROUND = 1.5
_AMID_RINGING_DB = 6.0
_LASTING_FRAMES = 7
_RISE_FRAMES = 3  # to each side


def envelope_db(signal: Floats, smoothing_ms: float = 0.4) -> Floats:
    """Mean square at each of `FRAME_TIMES_MS`, in dB re 1 g."""
    return decibels(gaussian_filter1d(signal**2, smoothing_ms * RATE_HZ / 1e3)[::_HOP])


def onset_ms(curve_db: Floats) -> float:
    """Where an envelope first comes within 30 dB of its peak, and clear of its background."""
    clear_db = min(np.quantile(curve_db, 0.02) + 10, curve_db.max() - 3)
    return FRAME_MS * float(np.argmax(curve_db > max(curve_db.max() - _ONSET_RANGE_DB, clear_db)))


def from_onset(waveform: Waveform, lead_ms: float) -> Waveform:
    """Cut afresh to begin `lead_ms` before its onset, since it varies which impact passes a trigger level."""
    before = np.empty(0) if waveform.before_g is None else np.nan_to_num(waveform.before_g[-RECORD_SAMPLES:])
    whole = np.concatenate([before, waveform.window])
    vibration = without_hum(without_spikes(whole, _PLAIN_SPIKE_RATIO)[0])
    # From the lull before the trigger, so that the tail of an earlier operation is passed over.
    curve_db = envelope_db(vibration, 1.0)
    lull = int(curve_db[: max(before.size // _HOP, 1)].argmin())
    start = round((lull * FRAME_MS + onset_ms(curve_db[lull:]) - lead_ms) * RATE_HZ / 1e3)
    if start < 0:
        quiet = whole[: max(lull * _HOP, _HOP)]
        whole, start = np.concatenate([np.pad(quiet, (-start, 0), mode="symmetric")[:-start], whole]), 0
    start = min(start, whole.size - RECORD_SAMPLES)
    return replace(waveform, samples_g=whole[start:], before_g=whole[:start], coil_a=None, timed=False)


def usual_centers_hz(records: Floats) -> Floats:
    """Where VMD settles for records like these, each counting alike.

    VMD's centres depend on the power spectrum alone, so one signal with the records' mean spectrum stands for all.
    """
    vibration = without_hum(np.array([without_spikes(record, _PLAIN_SPIKE_RATIO)[0] for record in records]))
    vibration /= vibration.std(axis=1, keepdims=True)
    typical = fft.idct(np.sqrt(np.mean(fft.dct(vibration) ** 2, axis=0)))
    start_hz = spectral_peaks(vibration, MODES) * RATE_HZ
    return vmd(typical, RATE_HZ, MODES, init=start_hz, tolerance=1e-5, max_iterations=100).center_hz


@dataclass(frozen=True)
class Observation:
    recipe: Recipe
    waveform: Floats  # without spikes
    vibration: Floats  # without offset and hum as well
    spikes_ms: list[float]
    background: Background
    decomposition: Decomposition
    excitation_db: Floats
    onsets_db: Floats  # how far the excitation rises across each frame
    lasting_onsets_db: Floats  # the same, less exact, of what lasts longer than a spike
    timed: bool
    conditions: Conditions
    coil: Coil | None
    coil_rise_ms: float | None

    def second_looks(self, waveform: Waveform, center_hz: Floats) -> Iterator["Observation"]:
        """Amid ringing, a spike is like the first swing of a blow. These take the doubtful ones the other way."""
        if self.recipe.spike_ratio is None:
            return
        before = _cleaned(waveform, self.recipe)[0]
        samples, hidden = without_hidden_spikes(self.waveform)
        if hidden:
            as_it_is = self.recipe.model_copy(update={"spike_ratio": None})
            seen = self.of(replace(waveform, samples_g=samples, before_g=before), center_hz, as_it_is)
            spikes_ms = sorted(self.spikes_ms + [1e3 * at / RATE_HZ for at in hidden])
            yield replace(seen, recipe=self.recipe, spikes_ms=spikes_ms)
        frames = np.minimum(np.divide(self.spikes_ms, FRAME_MS).astype(int), FRAME_TIMES_MS.size - 1)
        if (self.excitation_db[frames] > self.excitation_db.min() + _AMID_RINGING_DB).any():
            yield self.of(waveform, center_hz, self.recipe.model_copy(update={"spike_ratio": TALLEST_BLOW}))

    @classmethod
    def of(cls, waveform: Waveform, center_hz: Floats, recipe: Recipe) -> Self:
        """VMD starts from the breaker's usual centres, so that every record is split into the same modes."""
        before, samples, spikes_ms = _cleaned(waveform, recipe)
        vibration = without_hum(samples, recipe.hum_hz)
        background = Background.silent()
        if recipe.noise_margin:
            background = Background.of(without_hum(before, recipe.hum_hz) if before.size else before, vibration)
        modes = vmd(vibration, RATE_HZ, MODES, recipe.vmd_alpha, center_hz, recipe.vmd_tolerance, recipe.vmd_iterations)
        excitation_db, floored_db, lasting_db = _excitation_db(vibration, background, recipe)
        coil, coil_rise_ms = _coil(waveform)
        return cls(
            recipe=recipe,
            waveform=samples,
            vibration=vibration,
            spikes_ms=spikes_ms,
            background=background,
            decomposition=modes,
            excitation_db=excitation_db,
            onsets_db=_rises_db(floored_db),
            lasting_onsets_db=_rises_db(lasting_db),
            timed=waveform.timed,
            conditions=waveform.conditions,
            coil=coil,
            coil_rise_ms=coil_rise_ms,
        )


def _cleaned(waveform: Waveform, recipe: Recipe) -> tuple[Floats, Floats, list[float]]:
    """What came before the command, the window, and the times of the spikes that were taken out of the window."""
    before = np.empty(0)
    if waveform.before_g is not None and np.isfinite(waveform.before_g).all():
        before = np.asarray(waveform.before_g[-RECORD_SAMPLES:], dtype=np.float64)
    if recipe.spike_ratio is None:
        return before, waveform.window, []
    whole, spikes = without_spikes(np.concatenate([before, waveform.window]), recipe.spike_ratio)
    # The command's own spike may peak a sample or two before it.
    spikes_ms = [max(1e3 * (at - before.size) / RATE_HZ, 0.0) for at in spikes if at > before.size - _HOP]
    return whole[: before.size], whole[before.size :], spikes_ms


def _coil(waveform: Waveform) -> tuple[Coil | None, float | None]:
    if waveform.coil_a is None:
        return None, None
    current_a = np.asarray(waveform.coil_a[:RECORD_SAMPLES], dtype=np.float64)
    if current_a.size < RECORD_SAMPLES or not np.isfinite(current_a).all():
        return None, None
    coil = coil_signature(current_a, RATE_HZ)
    return coil, rise_ms(current_a, RATE_HZ, coil.steady_a)


def _excitation_db(vibration: Floats, background: Background, recipe: Recipe) -> tuple[Floats, ...]:
    """The envelope of what linear prediction cannot foresee: less the background, on a floor above it, and lasting.

    Ringing is predictable and an impact is not, so a weak impact stands clear even of a louder one's tail.
    """
    spectrum = fft.rfft(vibration, _PADDED_SAMPLES)
    whitening = fft.rfft(predictor(vibration, recipe.predictor_taps, recipe.predictor_loading), _PADDED_SAMPLES)
    residual = fft.irfft(spectrum * whitening)[: vibration.size]
    power = 10 ** (envelope_db(residual) / 10)
    lasting = median_filter(np.mean(residual.reshape(-1, _HOP) ** 2, axis=1), _LASTING_FRAMES)
    floor = power.max() * 10 ** (-recipe.impact_range_db / 10)
    gains = np.abs(whitening[:: (whitening.size - 1) // (background.steady.size - 1)]) ** 2
    steady, possible = gains @ background.steady, gains @ background.possible
    above = max(floor, _ABOVE_BACKGROUND * possible)
    return decibels(np.maximum(power - steady, steady / 2) + floor), decibels(power + above), decibels(lasting + above)


def _rises_db(level_db: Floats) -> Floats:
    frames = np.arange(level_db.size)
    later_db, earlier_db = (level_db.take(frames + step, mode="clip") for step in (_RISE_FRAMES, -_RISE_FRAMES))
    return np.asarray(gaussian_filter1d(np.maximum(later_db - earlier_db, 0), 1.0))
