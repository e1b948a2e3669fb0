"""What a record holds that is not the breaker: electrical spikes, hum and background noise."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import fft
from scipy.ndimage import median_filter, uniform_filter1d

from daqmon_models.arrays import RATE_HZ, Floats, rounding_swing, squared_magnitude, windows

HUM_HZ = (130.0, 250.0)  # nothing passes below the first frequency, and everything above the second

_SPIKE_RATIO = 6.5  # of a spike's height to the level on both its sides
_SPIKE_CORE = 4  # samples to each side, within which the module's filter keeps nearly all of an impulse
_SPIKE_FLANK = 49  # samples, 2 ms: any impact rings for longer
_BRIDGE_CONTEXT, _BRIDGE_PIERS = 160, 32  # samples to each side of a gap, to learn the ringing from and to continue
_RINGS_ON = 0.15  # of its peak: the rms, just after the core, above which a pulse is an impact
_IMPACT_RISE = 1.15  # in rms, across a pulse; ringing that is left alone only falls
_SWING_RISE = 5.0  # likewise, with the slow swings left in
_TALLEST_BLOW = 15.0  # times the rms after it
_HARMLESS_SHARE = 0.06  # of the vibration's peak
_MOST_SPIKES = 20
_SIGMAS_A_MEDIAN = 1.48  # of the size of Gaussian noise

_FRAME = 256  # samples, 10 ms
_FRAME_TAPER = np.hanning(_FRAME + 1)[:-1]
NOISE_HZ = fft.rfftfreq(_FRAME, 1 / RATE_HZ)
_QUIET_RATIO = 2.0  # in power, to the quietest frame
_DISTURBED_RATIO = 3.0
_BURST_CREST = 2.0  # the peak of a click, over the rms of its first 2 ms
_NEIGHBOUR_SHARE = 1.5e-4  # of the loudest frame's power: -38 dB
_SURELY_NOISE = 1e-3  # of the loudest frame's power


def without_hum(signal: Floats) -> Floats:
    """Remove offset, drift and mains hum."""
    hz = np.arange(signal.shape[-1]) * RATE_HZ / (2 * signal.shape[-1])
    return np.asarray(fft.idct(fft.dct(signal) * np.interp(hz, HUM_HZ, (0, 1))))


def without_spikes(signal: Floats) -> tuple[Floats, list[int]]:
    """Remove each pulse that stands far above both its sides and does not ring.

    Also gives the places of those that were tall enough, beside the vibration, to have changed a measurement.
    """
    slow = median_filter(signal, _SPIKE_FLANK, mode="mirror")
    fast = signal - slow
    size = np.abs(fast)
    reach = _SPIKE_CORE + _SPIKE_FLANK // 2
    level = _SIGMAS_A_MEDIAN * median_filter(size, _SPIKE_FLANK, mode="mirror")
    # The level to each side of a sample, mirrored at the ends.
    left = np.concatenate([level[reach:0:-1], level[:-reach]])
    right = np.concatenate([level[reach:], level[-2 : -reach - 2 : -1]])
    around = np.maximum(left, right)
    least = np.maximum(_SPIKE_RATIO * around, rounding_swing(signal))
    suspects = np.flatnonzero(size > least)

    cleaned = signal.copy()
    found: list[int] = []
    is_of_an_impact = np.zeros(signal.size, dtype=np.bool_)
    for at in suspects[np.argsort(-size[suspects])][: _MOST_SPIKES * _SPIKE_FLANK]:
        if abs(cleaned[at] - slow[at]) <= least[at]:
            continue  # the skirt of one that has been removed
        if size[at] < np.ptp(slow[max(at - _SPIKE_FLANK, 0) : at + _SPIKE_FLANK]):
            continue  # a ripple on a larger, slow swing
        if is_of_an_impact[at]:
            continue
        if _is_an_impact(cleaned, slow, at, around[at]):
            is_of_an_impact[max(at - 2 * _SPIKE_CORE, 0) : at + 2 * _SPIKE_CORE + 1] = True
            continue
        width = _spike_half_width(size[max(at - _SPIKE_FLANK, 0) : at][::-1], left[at])
        gap = np.arange(max(at - width, 0), min(at + width + 1, signal.size))
        cleaned[gap] = _bridged(cleaned, gap, float(slow[at]))
        found.append(int(at))
    harmless = _HARMLESS_SHARE * np.abs(cleaned - slow).max()
    return cleaned, sorted(at for at in found if size[at] > harmless)


def _is_an_impact(signal: Floats, slow: Floats, at: int, usual: float) -> bool:
    """Whether a pulse leaves the structure moving. An impact's first swing is as tall and brief as a spike."""

    def rms(part: Floats) -> float:
        return float(np.sqrt(part @ part / max(part.size, 1)))

    fast = signal - slow
    height = abs(fast[at])
    if rms(fast[at + _SPIKE_CORE : at + 4 * _SPIKE_CORE]) > np.hypot(_RINGS_ON * height, 1.5 * usual):
        return True
    before = slice(max(at - _SPIKE_CORE - _SPIKE_FLANK, 0), max(at - _SPIKE_CORE, 0))
    after = slice(at + _SPIKE_CORE + 1, at + _SPIKE_CORE + _SPIKE_FLANK)
    rings_more = rms(fast[after]) > _IMPACT_RISE * rms(fast[before]) > 0
    if rings_more and height < _TALLEST_BLOW * rms(fast[after]):
        return True
    # A blow on a massive part hardly rings, but sets off a slow swing.
    swing = rms(signal[after] - slow[before.stop])
    return swing > _SWING_RISE * rms(signal[before] - slow[before.stop]) > 0 and height < _TALLEST_BLOW * swing


def _spike_half_width(sizes: Floats, usual: float) -> int:
    """How far a spike reaches, from the sizes of the samples that lead away from it. It is the same on both sides."""
    calm = np.convolve(sizes > 2 * usual, np.ones(_SPIKE_CORE), "valid") == 0 if sizes.size >= _SPIKE_CORE else []
    return _SPIKE_CORE + (int(np.argmax(calm)) if np.any(calm) else max(sizes.size, 2 * _SPIKE_CORE))


def _bridged(signal: Floats, gap: NDArray[np.intp], offset: float) -> Floats:
    """The likeliest samples in the gap, by the autocorrelation around it. Anything cruder would itself be a click."""
    start = max(gap[0] - _BRIDGE_CONTEXT, 0)
    context = signal[start : gap[-1] + 1 + _BRIDGE_CONTEXT] - offset
    context[gap - start] = 0
    correlation = np.correlate(context, context, "full")[context.size - 1 :]
    near = np.arange(max(gap[0] - _BRIDGE_PIERS, 0), min(gap[-1] + 1 + _BRIDGE_PIERS, signal.size))
    known = near[(near < gap[0]) | (near > gap[-1])]
    among = correlation[np.abs(known[:, None] - known)] + (0.003 * correlation[0] + 1e-300) * np.eye(known.size)
    return np.asarray(
        offset + correlation[np.abs(gap[:, None] - known)] @ np.linalg.solve(among, signal[known] - offset)
    )


@dataclass(frozen=True)
class Background:
    """Power in g² at each of `NOISE_HZ`."""

    steady: Floats  # lasts through the record, and so can be subtracted
    possible: Floats  # that, or the louder vibration that was there at the command and may go on

    @classmethod
    def of(cls, before: Floats, vibration: Floats) -> Self:
        """Measure the noise from the quietest frames. `before` precedes the command, and may be empty."""
        earlier, during = _frame_spectra(before), _frame_spectra(vibration)
        spectra = np.concatenate([earlier, during])
        power = spectra.sum(axis=1)
        # With nothing from before the command, the quietest frames may be the operation's own ringing.
        if not len(earlier) and power.min() > _SURELY_NOISE * power.max():
            return cls(np.zeros(NOISE_HZ.size), np.zeros(NOISE_HZ.size))
        steady = uniform_filter1d(spectra[power <= _QUIET_RATIO * power.min()].mean(axis=0), 3)
        if not len(earlier) or power[: len(earlier)].max() < _DISTURBED_RATIO * steady.sum():
            return cls(steady, steady)
        # Other plant was moving, and its loudest may be yet to come.
        coming = during.mean(axis=0) / during.mean(axis=0).sum() * _NEIGHBOUR_SHARE * power[len(earlier) :].max()
        return cls(steady, np.maximum(steady, uniform_filter1d(np.maximum(earlier[-1], coming), 15)))

    def with_bursts(self, peak_g: float) -> "Background":
        """This background, where bursts with this peak may also come at any time and frequency."""
        power = (peak_g / _BURST_CREST) ** 2
        return Background(self.steady, np.maximum(self.possible, power / NOISE_HZ.size))

    @property
    def rms_g(self) -> float:
        return float(np.sqrt(self.possible.sum()))


def _frame_spectra(signal: Floats) -> Floats:
    """The power spectra of half-overlapping frames that end with the signal. Each sums to its mean square."""
    if len(signal) < _FRAME:
        return np.empty((0, NOISE_HZ.size))
    frames = windows(signal[len(signal) % (_FRAME // 2) :], _FRAME)[:: _FRAME // 2]
    return np.asarray(squared_magnitude(fft.rfft(frames * _FRAME_TAPER)) * 2 / (_FRAME * (_FRAME_TAPER @ _FRAME_TAPER)))
