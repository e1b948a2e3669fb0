"""A record's spectra: its resonance lines and their shift in pitch, and the ringing of each impact."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from scipy import fft
from scipy.ndimage import uniform_filter1d

from daqmon_models.arrays import RATE_HZ, Floats, decibels, padded, samples_in, smoothed, squared_magnitude, vertex
from daqmon_models.signal.cleaning import NOISE_HZ

_STEP = 0.002  # between frequencies, as a natural logarithm, so that a change of pitch is a shift
_LINE_HZ = np.exp(np.arange(np.log(400), np.log(11_000), _STEP))
# A line's width, the width of the surroundings that it must stand above, and how many dB deep a gap is followed.
_BROAD = (25.0, 200.0, 20.0)
_FINE = (12.0, 60.0, 2.0)
_LEVELLING_SAMPLES = 613  # 24 ms
_LEVELLING_DB = 25.0  # how far the ringing is raised as it decays, so that all of it counts
_CLEAR_OF_NOISE = 30.0  # in power: what is nearer the noise than this is not raised further
_SPECTRUM_FLOOR = 1e-4  # of its mean
_MOST_STEPS = 112  # 25% in pitch
_NEAR_STEPS = 8  # 1.5%, which is further than weather moves steel's pitch
# A pitch beyond that is believed only if its lines correlate this much better, and better than chance ever gives.
_CLEARLY_BETTER, _LEAST_FAR_MATCH = 0.15, 0.45

_IMPACT_SAMPLES = 2 * (NOISE_HZ.size - 1)  # 10 ms, so that the bins are those of the noise's spectrum
_LEAD_SAMPLES = samples_in(1.0)
_BAND = (NOISE_HZ > 300) & (NOISE_HZ < 10_000)
_IMPACT_FLOOR = 0.03  # of the usual mean power; the depth of a gap between lines is mostly chance
_NOISE_MARGIN = 4.0


def line_spectrum(vibration_g: Floats, noise_g: float = 0.0) -> Floats:
    """How far the spectrum stands above its own surroundings, as two unit vectors on a logarithmic frequency axis.

    The first has the broad lines, which give the steadier pitch. The second has the fine ones, which tell one
    structure from another.
    """
    loudness = uniform_filter1d(uniform_filter1d(vibration_g**2, _LEVELLING_SAMPLES), _LEVELLING_SAMPLES)
    floor = max(loudness.max() * 10 ** (-_LEVELLING_DB / 10), _CLEAR_OF_NOISE * noise_g**2, 1e-300)
    levelled = vibration_g / np.sqrt(np.abs(loudness) + floor)
    size = fft.next_fast_len(levelled.size, real=True)
    power = squared_magnitude(fft.rfft(levelled * _tukey(levelled.size, 0.05), size))
    bins_hz = fft.rfftfreq(size, 1 / RATE_HZ)

    rows = []
    for width_hz, surroundings_hz, depth_db in (_BROAD, _FINE):
        level_db = decibels(smoothed(power, width_hz / bins_hz[1]) + _SPECTRUM_FLOOR * power.mean())
        around_db = uniform_filter1d(level_db, 2 * round(surroundings_hz / bins_hz[1]) + 1)
        lines_db = np.maximum(level_db - around_db, -depth_db)
        # The root makes each hertz count alike, though the axis is denser at its low end.
        rows.append(np.interp(_LINE_HZ, bins_hz, lines_db - lines_db.mean()) * np.sqrt(_LINE_HZ))
    return _unit(np.array(rows))


def line_correlations(lines: Floats, usual: Floats, pitch_percent: float) -> Floats:
    """The correlations of the broad and of the fine lines with the usual ones, at the best step near this pitch."""
    step, size = round(np.log1p(pitch_percent / 100) / _STEP), _LINE_HZ.size
    wrapped = np.concatenate([lines, lines], axis=1)
    starts = [near % size for near in (step - 1, step, step + 1)]
    return np.asarray(np.max([np.vecdot(wrapped[:, start : start + size], usual) for start in starts], axis=0))


def pitch_change_percent(lines: Floats, usual: Floats) -> float:
    """The change of pitch at which the broad lines best match the usual ones."""
    correlations = np.correlate(padded(lines[0], _MOST_STEPS, _MOST_STEPS), usual[0])
    is_near = np.abs(np.arange(correlations.size) - _MOST_STEPS) <= _NEAR_STEPS
    far_scores = np.where(correlations > _LEAST_FAR_MATCH, correlations, -1)
    best = int(np.where(is_near, correlations + _CLEARLY_BETTER, far_scores).argmax())
    steps = best + vertex(-correlations, best) - _MOST_STEPS
    return 100 * float(np.expm1(steps * _STEP))


def match_lines(lines: Floats, usual: Floats) -> tuple[float, float]:
    """The change of pitch in percent, and the correlation of the fine lines with the usual ones at that pitch."""
    pitch_percent = pitch_change_percent(lines, usual)
    return pitch_percent, float(line_correlations(lines, usual, pitch_percent)[1])


def at_usual_pitch(lines: Floats, pitch_percent: float) -> Floats:
    """The lines with a change of pitch taken out."""
    steps = np.arange(_LINE_HZ.size)
    shift = np.log1p(pitch_percent / 100) / _STEP
    return _unit(np.array([np.interp(steps + shift, steps, row, 0, 0) for row in lines]))


def mean_lines(members: Sequence[Floats]) -> Floats:
    """The mean of several line spectra, each brought to their median pitch."""
    # From the most typical member, since a plain mean would hold two sets of lines if some were at another pitch.
    broad = np.array([lines[0] for lines in members])
    usual = members[int(np.argmax(broad @ broad.mean(axis=0)))]
    for _ in range(2):
        pitches = np.array([pitch_change_percent(lines, usual) for lines in members])
        usual = _unit(np.mean(list(map(at_usual_pitch, members, pitches - np.median(pitches))), axis=0))
    return usual


def _unit(rows: Floats) -> Floats:
    return np.asarray(rows / np.maximum(np.sqrt(np.vecdot(rows, rows))[:, None], 1e-12))


@lru_cache(maxsize=8)
def _tukey(size: int, tapered_share: float) -> Floats:
    """The Tukey window. SciPy's is in `scipy.signal`, which takes longer to load than a command takes to run."""
    position = np.linspace(0, 1, size)
    rise = np.minimum(2 * np.minimum(position, 1 - position) / tapered_share, 1)
    return np.asarray(np.sin(np.pi / 2 * rise) ** 2)


def impact_spectra(vibration_g: Floats, impact_ms: Floats, pitch_percent: float) -> Floats:
    """The power in g² at each of `NOISE_HZ` (columns) over the 10 ms from each impact (rows), at the usual pitch."""
    starts = np.round(impact_ms * RATE_HZ / 1e3).astype(np.intp) - _LEAD_SAMPLES
    frames = vibration_g.take(starts[:, None] + np.arange(_IMPACT_SAMPLES), mode="clip")
    taper = _tukey(_IMPACT_SAMPLES, 0.4)
    power = squared_magnitude(fft.rfft(frames * taper)) * 2 / (_IMPACT_SAMPLES * (taper @ taper))
    hz = NOISE_HZ * (1 + pitch_percent / 100)
    return np.array([np.interp(hz, NOISE_HZ, row) for row in smoothed(power, 1.0)])


def shape_changes_db(spectra: Floats, usual: Floats, noise: Floats) -> Floats:
    """For each impact, the standard deviation over frequency of its level against the usual, in dB."""
    usual = usual * spectra.sum(axis=1, keepdims=True) / usual.sum(axis=1, keepdims=True)
    floor = _IMPACT_FLOOR * usual.mean(axis=1, keepdims=True) + _NOISE_MARGIN * noise + 1e-100
    return np.asarray(decibels((spectra + floor) / (usual + floor))[:, _BAND].std(axis=1))
