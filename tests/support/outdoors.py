"""The simulator's breaker in known conditions, with a coil, and with a pitch that follows the cold."""

from dataclasses import replace
from functools import cache

import numpy as np

from daqmon_drivers.sim.breaker import current as coil_current
from daqmon_models.settings import Settings
from daqmon_models.waveform import Conditions, Waveform
from tests.support.signals import BREAKER, train

STEADY_A = 2.5


def operation(rng, temperature_c=20.0, supply=1.0, idle_h=0.1, latch_ms=0.0, breaker=BREAKER, wired=True, copper_c=0.0):
    """One simulated operation. `latch_ms` delays all but the armature, and `copper_c` warms the coil alone."""
    colder = 20 - temperature_c
    armature_ms = breaker.start_ms[0] * (1 / supply - 1)
    stroke = np.arange(breaker.start_ms.size) > 0
    today = breaker.slowed(armature_ms, 1 + 8e-4 * colder).louder(-0.02 * colder)
    today = replace(
        today,
        start_ms=today.start_ms + stroke * (latch_ms + 0.035 * colder),
        frequency_hz=today.frequency_hz * (1 + 1.6e-4 * colder),
    )
    vibration_g, impacts_ms = today.operation(rng)
    samples_g = vibration_g[:3_840] + rng.normal(0, 0.02, 3_840)
    if not wired:
        return Waveform(samples_g)
    current = coil_current(supply, temperature_c + copper_c, impacts_ms[0], impacts_ms[3] + 5)
    current_a = STEADY_A * np.pad(current, (0, 3_840))[:3_840] + rng.normal(0, 0.01, 3_840)
    conditions = Conditions(temperature_c=temperature_c + rng.normal(0, 1.5), idle_h=idle_h)
    return Waveform(samples_g, coil_a=current_a, conditions=conditions)


@cache
def commissioned(wired=True, temperature_c=20.0, from_service=0):
    rng = np.random.default_rng(11)
    days_c = [temperature_c] * 20 + list(np.linspace(-25, 38, from_service))
    healthy = {str(number): operation(rng, day_c, wired=wired) for number, day_c in enumerate(days_c)}
    return train({"normal": healthy}, Settings()).model
