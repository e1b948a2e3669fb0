"""The time base, operating conditions and mechanics that the generators share. Every figure is an assumption."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

RATE_HZ = 25_600
LEAD = 1_280  # samples before the command
STEPS = 3_840  # samples from the command on
TIME_S = np.arange(-LEAD, STEPS) / RATE_HZ
GRAVITY = 9.81  # m/s² in one g


@dataclass(frozen=True)
class Conditions:
    """The circumstances of one operation."""

    temperature_c: float = 20.0  # of the air
    supply: float = 1.0  # as a share of the rated control voltage
    idle_h: float = 0.05  # since the last operation
    in_service: bool = False  # breaking current, outdoors, among other plant


def any_day(rng: np.random.Generator, weak_battery: bool, coldest_c: float = -25.0) -> Conditions:
    """Draw the conditions of an operation in service. With `weak_battery`, one in five has a sagging supply."""
    air_c, supply = float(np.clip(rng.normal(8, 14), coldest_c, 40)), rng.normal(1, 0.015)
    if weak_battery and rng.random() < 0.2:
        supply = rng.uniform(0.75, 0.95)
    return Conditions(air_c, supply, math.exp(rng.uniform(math.log(0.1), math.log(5_000))), True)


def design_and_unit_rngs(seed: int, design: int, unit: int) -> tuple[np.random.Generator, np.random.Generator]:
    """Return the random generator that a design's units share, and the unit's own. They use `seed` and `seed + 1`."""
    return np.random.default_rng([seed, design]), np.random.default_rng([seed + 1, design, unit])


def draw(maker: np.random.Generator, works: np.random.Generator, low: float, high: float, tolerance: float) -> float:
    """Draw a design's nominal value from `maker`, and one unit's relative departure from it from `works`."""
    return maker.uniform(low, high) * (1 + works.uniform(-tolerance, tolerance))


def scatter(rng: np.random.Generator, value: float, deviation: float) -> float:
    """Return a value as it is in one operation: times a lognormal factor, whose logarithm has this deviation."""
    return value * rng.lognormal(0, deviation)


def scaling_fault(**factors: float) -> Callable[[Any, float], Any]:
    """Make a fault that multiplies each named field of a breaker by its factor, raised to the severity."""

    def fault(breaker: Any, severity: float) -> Any:
        return replace(breaker, **{name: getattr(breaker, name) * by**severity for name, by in factors.items()})

    return fault


def slide(speed: float, force: float, dry: float, drag: float, mass: float) -> float:
    """Return a mass's speed one sample later, with dry friction that can stick and implicit viscous drag (SI)."""
    inertia = mass * RATE_HZ
    push = inertia * speed + force
    if push > dry:
        return (push - dry) / (inertia + drag)
    if push < -dry:
        return (push + dry) / (inertia + drag)
    return 0.0
