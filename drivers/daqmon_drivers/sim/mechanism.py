"""A simulated mechanism: equation 7 of the VMD paper, with scatter, seasons and faults.

Every size here is an assumption. The three published faults follow the papers' words, not their data.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from daqmon_drivers.device import RATE_HZ, WINDOW_SAMPLES, Floats

NOISE_G = 0.02
_RING_SAMPLES = 3_072  # 120 ms, by which the slowest event has sunk into the noise


@dataclass(frozen=True)
class Mechanism:
    """Vibration events A·exp(−μ(t − t₀))·sin(2πf(t − t₀)). A row holds the events that one impact starts."""

    start_ms: Floats  # (impacts,)
    amplitude_g: Floats  # (impacts, events)
    frequency_hz: Floats
    decay_per_s: Floats

    @classmethod
    def healthy(cls, seed: int, pole: int = 0, sister: int = 0) -> Self:
        """A healthy mechanism, whose impacts are the coil, latch, spring release, contacts, buffer and end stop."""
        start_ms = np.cumsum(np.array([6.0, 10, 12, 15, 17, 20]) * np.random.default_rng(seed).uniform(0.85, 1.15, 6))
        rng = np.random.default_rng([seed, pole, 1 + sister])
        frame_hz = np.geomspace(600, 9_500, 20) * rng.uniform(0.96, 1.04, 20)
        rung = np.array([rng.choice(20, 11, replace=False) for _ in start_ms])
        strength_g = np.array([1.2, 9, 13, 8, 10, 3])[:, None] * rng.uniform(0.75, 1.25, (6, 1))
        decay_per_s = (75 + frame_hz / 60) * rng.uniform(0.85, 1.25, 20)
        return cls(
            start_ms + 0.4 * pole, strength_g * rng.uniform(0.3, 1, rung.shape), frame_hz[rung], decay_per_s[rung]
        )

    def slowed(self, delay_ms: float, stretch: float = 1.0) -> Self:
        return replace(self, start_ms=self.start_ms[0] + delay_ms + stretch * (self.start_ms - self.start_ms[0]))

    def louder(self, gain_db: float | Floats) -> Self:
        return replace(self, amplitude_g=self.amplitude_g * 10 ** (gain_db / 20))

    def ringing(self, times_longer: float) -> Self:
        return replace(self, decay_per_s=self.decay_per_s / times_longer)

    def in_weather(self, cold: float) -> Self:
        """The mechanism in a season. `cold` runs from −1 in high summer to 1 in deep winter, with stiff grease."""
        return self.slowed(1.1 * cold, 1 + 0.014 * cold).louder(-0.45 * cold)

    def vibration(self, rng: np.random.Generator) -> Floats:
        """One operation in g, from the command until the ringing has died, without sensor noise."""
        return self.operation(rng)[0]

    def operation(self, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """The vibration of one operation, and the times in ms at which its impacts fell."""
        today = self.slowed(rng.normal(0, 0.25), rng.normal(1, 0.005)).louder(rng.normal(0, 0.35))
        starts = np.maximum(today.start_ms + rng.normal(0, 0.15, today.start_ms.shape), 0) * RATE_HZ / 1e3
        shape = self.amplitude_g.shape
        amplitudes = today.amplitude_g * 10 ** ((rng.normal(0, 0.6, (shape[0], 1)) + rng.normal(0, 0.9, shape)) / 20)
        turns = 2 * np.pi * self.frequency_hz * rng.normal(1, 0.003, shape)
        decays = self.decay_per_s * rng.lognormal(0, 0.05, shape)
        signal = np.zeros(max(WINDOW_SAMPLES, int(starts.max()) + 1 + _RING_SAMPLES))
        for start, amplitude, turn, decay in zip(starts, amplitudes, turns, decays, strict=True):
            first = int(start) + 1
            age_s = ((np.arange(_RING_SAMPLES) + first - start) / RATE_HZ).astype(np.float32)
            events = np.exp(-np.outer(decay, age_s), dtype=np.float32) * np.sin(np.outer(turn, age_s), dtype=np.float32)
            signal[first : first + _RING_SAMPLES] += amplitude @ events
        return signal, 1e3 * starts / RATE_HZ

    def record(self, rng: np.random.Generator) -> Floats:
        """One 150 ms record from the command, as a sensor would give it."""
        return self.vibration(rng)[:WINDOW_SAMPLES] + rng.normal(0, NOISE_G, WINDOW_SAMPLES)


def _impact(number: int) -> Floats:
    return np.eye(6)[:, [number]]


def _extra_bounce(m: Mechanism, severity: float) -> Mechanism:
    again = [*range(6), 4]
    start_ms = np.append(m.start_ms, m.start_ms[-1] + 22)
    amplitude_g = np.vstack([m.amplitude_g, 0.3 * severity * m.amplitude_g[4]])
    return Mechanism(start_ms, amplitude_g, m.frequency_hz[again], m.decay_per_s[again])


# Each takes a healthy mechanism and a severity: 0 is healthy, 1 is a plain case.
FAULTS: dict[str, Callable[[Mechanism, float], Mechanism]] = {
    "normal": lambda m, s: m,
    "core_jam": lambda m, s: m.slowed(12 * s),
    "loose_base": lambda m, s: m.louder(np.where(m.frequency_hz > 2_500, -7.0 * s, 0)).ringing(1 + 0.4 * s),
    "poor_lubrication": lambda m, s: m.slowed(1.5 * s, 1 + 0.12 * s).louder(-2.2 * s).ringing(1 + 0.25 * s),
    "weak_spring": lambda m, s: m.slowed(0, 1 + 0.06 * s).louder(-4.5 * s),
    "failed_buffer": lambda m, s: m.louder(9 * s * _impact(5)),
    "late_impact": lambda m, s: replace(m, start_ms=m.start_ms + 4 * s * _impact(3)[:, 0]),
    "missing_impact": lambda m, s: replace(m, amplitude_g=m.amplitude_g * (1 - min(s, 1) * _impact(3))),
    "extra_bounce": _extra_bounce,
    "cracked_frame": lambda m, s: replace(m, frequency_hz=m.frequency_hz * (1 - 0.08 * s)),
    "loose_end_stop": lambda m, s: replace(m, frequency_hz=m.frequency_hz * (1 - 0.15 * s * _impact(5))),
    "no_movement": lambda m, s: replace(m, amplitude_g=0 * m.amplitude_g),
}
PUBLISHED_FAULTS = ("core_jam", "loose_base", "poor_lubrication")


def records(
    healthy: Mechanism,
    fault: str,
    count: int,
    rng: np.random.Generator,
    severity: float = 1.0,
    all_year: bool = False,
) -> list[Floats]:
    """Records of one fault, its severity varying by a fifth, from one afternoon or from any day of the year."""
    return [
        FAULTS[fault](healthy, severity * rng.uniform(0.8, 1.2))
        .in_weather(rng.uniform(-1, 1) if all_year else 0.0)
        .record(rng)
        for _ in range(count)
    ]
