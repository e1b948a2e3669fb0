"""Openings and closings drawn as a list of impacts, with dense ringing, weather, a sagging battery and interference.

No mechanics are simulated. Breakers of one design share their timing and how they answer the weather, but not their
resonances. The coil current's shape, and how the armature slows at low voltage, follow real traces of a low-voltage
breaker. Every other figure is an assumption, not a measurement.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from .common import RATE_HZ, TIME_S, Conditions

__all__ = ["FAULTS", "RATE_HZ", "TIME_S", "Breaker", "Conditions", "any_day", "build", "operate"]

_FFT = 8_192
_HZ = np.fft.rfftfreq(_FFT, 1 / RATE_HZ)
_MODES = 90


@dataclass(frozen=True)
class Breaker:
    """Timing and ringing at 20 °C and the usual voltage. The first impact is the armature's, on the latch."""

    armature_ms: float
    latch_ms: float  # from the armature's impact until the mechanism moves
    travel_ms: np.ndarray  # each later impact, from then
    auxiliary_ms: float  # likewise, until the auxiliary contact cuts the coil current
    strength_g: np.ndarray  # (impacts,)
    friction_g: float
    mode_hz: np.ndarray
    decay_per_s: np.ndarray
    paths: np.ndarray  # (impacts, modes), complex
    coil_a: float
    coil_rise_ms: float
    # Per degree colder: latch ms, travel share, level dB, frequency share, damping share.
    cold: np.ndarray
    supply_exponent: float
    idle_ms: float


Fault = Callable[[Breaker, float], Breaker]  # the float is severity, about 1


def build(design: int, unit: int = 0, kind: str = "opening") -> Breaker:
    """Return a healthy unit, for openings or for closings."""
    closing = kind == "closing"
    shared, own = np.random.default_rng([design, closing]), np.random.default_rng([design, closing, unit + 1])
    travel_ms = np.array([0, 17, 40, 58, 72, 86] if closing else [0, 10, 22, 38, 52, 64]) * shared.uniform(0.85, 1.1)
    travel_ms[1:] += shared.normal(0, 1, 5)
    strength_g = np.array([4, 20, 10, 16, 45, 30, 8] if closing else [4, 35, 18, 24, 40, 16, 7])
    return Breaker(
        armature_ms=shared.uniform(8, 17) * own.normal(1, 0.03),
        latch_ms=shared.uniform(5, 8) * own.normal(1, 0.03),
        travel_ms=travel_ms * own.normal(1, 0.03),
        auxiliary_ms=travel_ms[3] * shared.uniform(0.7, 0.95),
        strength_g=strength_g * shared.uniform(0.7, 1.3, 7) * own.lognormal(0, 0.2, 7),
        friction_g=shared.uniform(0.3, 1.2),
        mode_hz=np.sort(own.uniform(350, 10_500, _MODES)),
        decay_per_s=own.uniform(90, 420, _MODES),
        paths=own.lognormal(0, 0.6, _MODES) * (own.normal(size=(7, _MODES)) + 1j * own.normal(size=(7, _MODES))),
        coil_a=shared.uniform(1.5, 6) * own.normal(1, 0.02),
        coil_rise_ms=shared.uniform(1.3, 2.5),
        cold=shared.uniform([0.01, 3e-4, -0.03, 1e-4, -0.002], [0.05, 11e-4, 0.0, 2e-4, 0.003]),
        supply_exponent=shared.uniform(0.75, 1.1),
        idle_ms=shared.uniform(0.2, 1.5),
    )


def core_jam(b: Breaker, severity: float) -> Breaker:
    """Delay the armature."""
    return replace(b, armature_ms=b.armature_ms + 10 * severity)


def stiff_latch(b: Breaker, severity: float) -> Breaker:
    """Delay the mechanism's release."""
    return replace(b, latch_ms=b.latch_ms + 7 * severity)


def poor_lubrication(b: Breaker, severity: float) -> Breaker:
    """Slow the travel, soften its impacts and add rubbing."""
    slower = 1 + 0.13 * severity
    return replace(
        b,
        travel_ms=b.travel_ms * slower,
        auxiliary_ms=b.auxiliary_ms * slower,
        strength_g=b.strength_g * np.where(np.arange(7) > 1, 1 - 0.22 * severity, 1),
        friction_g=b.friction_g * (1 + 0.6 * severity),
    )


def loose_base(b: Breaker, severity: float) -> Breaker:
    """Muffle the high modes and lengthen the ringing."""
    muffled = b.paths * np.where(b.mode_hz > 2_500, 1 - 0.55 * severity, 1)
    return replace(b, paths=muffled, decay_per_s=b.decay_per_s * (1 - 0.3 * severity))


def worn_damper(b: Breaker, severity: float) -> Breaker:
    """Make the last impacts earlier and harder."""
    last = np.arange(7) >= 5
    return replace(
        b,
        strength_g=b.strength_g * np.where(last, 1 + 1.3 * severity, 1),
        travel_ms=b.travel_ms - 2.5 * severity * last[1:],
    )


def cracked_frame(b: Breaker, severity: float) -> Breaker:
    """Lower every mode's frequency."""
    return replace(b, mode_hz=b.mode_hz * (1 - 0.05 * severity))


FAULTS: dict[str, Fault] = {
    f.__name__: f for f in (core_jam, stiff_latch, poor_lubrication, loose_base, worn_damper, cracked_frame)
}


def any_day(rng: np.random.Generator, weak_battery: bool) -> Conditions:
    """With `weak_battery`, one operation in five comes during a loss of station supply."""
    sagging = weak_battery and rng.random() < 0.2
    return Conditions(
        temperature_c=float(np.clip(rng.normal(8, 14), -30, 40)),
        supply=rng.uniform(0.75, 0.95) if sagging else rng.normal(1, 0.015),
        idle_h=float(np.exp(rng.uniform(np.log(0.1), np.log(5_000)))),
        in_service=True,
    )


def operate(b: Breaker, c: Conditions, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return the vibration in g and the coil current in A of one operation, sampled at `TIME_S`."""
    colder = 20 - c.temperature_c
    latch_ms, travel, level_db, pitch, damping = b.cold * colder
    resistance = 1 - 0.0039 * colder  # copper
    armature_ms = b.armature_ms * c.supply**-b.supply_exponent * resistance**0.2 + rng.normal(0, 0.15)
    moves_ms = armature_ms + b.latch_ms + latch_ms + b.idle_ms * -np.expm1(-c.idle_h / 72) + rng.normal(0, 0.25)
    stretch = (1 + travel) * rng.normal(1, 0.006)
    impact_ms = np.append(armature_ms, moves_ms + b.travel_ms * stretch + rng.normal(0, 0.2, b.travel_ms.size))
    strength_g = b.strength_g * 10 ** (level_db / 20) * rng.lognormal(0, 0.04) * rng.lognormal(0, 0.07, impact_ms.size)
    strength_g[0] *= c.supply
    ringing = replace(b, mode_hz=b.mode_hz * (1 + pitch), decay_per_s=b.decay_per_s * (1 + damping))
    vibration = _vibration(ringing, impact_ms, strength_g, rng) + _interference(c, impact_ms[2], rng)
    cut_ms = moves_ms + b.auxiliary_ms * stretch + rng.normal(0, 0.4)
    coil = _coil(b.coil_a * c.supply / resistance, b.coil_rise_ms / resistance, armature_ms, cut_ms, rng)
    return vibration.astype(np.float32), coil.astype(np.float32)


def _vibration(b: Breaker, impact_ms: np.ndarray, strength_g: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the ringing of the impacts and the rubbing, in g."""
    hz = b.mode_hz * rng.normal(1, 0.001, _MODES)
    modes = RATE_HZ / (b.decay_per_s[:, None] + 2j * np.pi * (_HZ - hz[:, None]))
    paths = b.paths * rng.lognormal(0, 0.12, b.paths.shape) @ modes / np.sqrt(4 * _MODES)
    # Each impact chatters differently every time, so no two records share their fine structure.
    chatter_s = (
        impact_ms[:, None] + np.cumsum(rng.uniform(0.2, 0.9, (impact_ms.size, 4)) * [0, 1, 1, 1], axis=1)
    ) / 1e3
    weights = np.array([1, 0.45, 0.25, 0.12]) * rng.lognormal(0, 0.15, chatter_s.shape) * strength_g[:, None]
    forces = (weights[..., None] * np.exp(-2j * np.pi * _HZ * (chatter_s[..., None] - TIME_S[0]))).sum(axis=1)
    time_ms = 1e3 * (TIME_S[0] + np.arange(_FFT) / RATE_HZ)
    sliding = np.clip(np.minimum(time_ms - impact_ms[1], impact_ms[-2] - time_ms) / 8, 0, 1)
    friction = np.fft.rfft(0.15 * b.friction_g * sliding * rng.normal(size=_FFT))
    return np.fft.irfft((forces * paths).sum(axis=0) + friction * paths[2], _FFT)[: TIME_S.size]


def _interference(c: Conditions, contacts_part_ms: float, rng: np.random.Generator) -> np.ndarray:
    """Return the noise, hum and spikes, in g."""
    if not c.in_service:
        return rng.normal(0, 0.02, TIME_S.size)
    noise = rng.normal(0, np.exp(rng.uniform(np.log(0.02), np.log(0.3))), TIME_S.size)  # wind, rain, fans
    noise += rng.uniform(0, 0.3) * np.sin(2 * np.pi * 100 * TIME_S + rng.uniform(0, 7))
    # The coil's edge and the arc reach the cable electrically: as brief as the module's filter allows, with no ringing.
    spikes_ms = [0.0] * (rng.random() < 0.3) + list(contacts_part_ms + rng.uniform(0, 15, rng.poisson(0.7)))
    for at_ms in spikes_ms:
        lag = (TIME_S - at_ms / 1e3) * RATE_HZ
        noise += rng.choice([-1, 1]) * rng.uniform(3, 30) * np.sinc(0.9 * lag) * np.exp(-((lag / 6) ** 2))
    return noise


def _coil(steady_a: float, rise_ms: float, armature_ms: float, cut_ms: float, rng: np.random.Generator) -> np.ndarray:
    """Return the coil current, which rises, dips while the armature gathers speed, recovers and is cut."""
    ms = np.maximum(1e3 * TIME_S, 0)
    depth = 0.42 * rng.normal(1, 0.02)
    moving = -np.expm1(-ms / rise_ms) * (1 - depth * (ms / armature_ms) ** 2)
    stopped = 1 - depth * np.exp(-np.maximum(ms - armature_ms, 0) / rise_ms)
    current = steady_a * np.where(ms < armature_ms, moving, stopped) * np.exp(-np.maximum(ms - cut_ms, 0) / 0.8)
    return current + rng.normal(0, 0.008 * steady_a, ms.size) + rng.normal(0, 0.01)  # a clip-on sensor's noise and zero
