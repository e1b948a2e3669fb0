"""Trials of breakers that are commissioned in one afternoon, and then judged all year outdoors.

The bare rig is the papers': one accelerometer. The full rig adds the coil current, a thermometer and the idle time, and
its station battery sometimes sags. An `unassessed` counts against the method.
"""

from dataclasses import dataclass
from importlib import import_module

import numpy as np

from daqmon_models.settings import HEALTHY, Settings
from daqmon_models.signal.screening import rest_noise_g
from daqmon_models.training.fitting import train_sensor
from daqmon_models.waveform import Conditions, Row, Waveform

THERMOMETER_ERROR_C = 2.0  # the cabinet is not quite the mechanism
AFTERNOON_RECORDS, HEALTHY_TESTS = 20, 100


@dataclass
class Site:
    """One breaker on one rig. `generator` names a module of `benchmarks.generators`."""

    generator: str
    design: int
    full_rig: bool
    rng: np.random.Generator
    unit: int = 0

    def __post_init__(self):
        self.world = import_module(f"benchmarks.generators.{self.generator}")
        self.healthy = self.world.build(self.design, self.unit)

    def waveform(self, breaker, conditions):
        vibration_g, coil_a = (row.astype(float) for row in self.world.operate(breaker, conditions, self.rng))
        after = self.world.TIME_S >= 0
        measured_c = conditions.temperature_c + self.rng.normal(0, THERMOMETER_ERROR_C)
        known = Conditions(temperature_c=measured_c, idle_h=conditions.idle_h) if self.full_rig else Conditions()
        before_g, coil_a = vibration_g[~after], coil_a[after] if self.full_rig else None
        return Waveform(vibration_g[after], before_g, rest_noise_g(before_g), coil_a=coil_a, conditions=known)

    def afternoon(self):
        day_c, draw = self.rng.uniform(0, 30), self.rng.normal
        days = [self.world.Conditions(draw(day_c, 0.7), draw(1, 0.004)) for _ in range(AFTERNOON_RECORDS)]
        return [(HEALTHY, self.waveform(self.healthy, conditions)) for conditions in days]

    def any_day(self, label, breaker):
        return label, self.waveform(breaker, self.world.any_day(self.rng, self.full_rig))

    def healthy_days(self, count):
        return [self.any_day(HEALTHY, self.healthy) for _ in range(count)]

    def faulty_days(self, names, count, least, most):
        return [
            self.any_day(name, self.world.FAULTS[name](self.healthy, severity))
            for name in names
            for severity in self.rng.uniform(least, most, count)
        ]


def trained(operations, inherited=()):
    rows = [Row(label, f"{label} {number}", [waveform]) for number, (label, waveform) in enumerate(operations)]
    return train_sensor(rows, Settings(), inherited)[0]


def year_records(generator, design, full_rig, severity, history=0, healthy_tests=HEALTHY_TESTS, each_fault=8):
    """The training operations, with `history` from service, and the test operations."""
    site = Site(generator, design, full_rig, np.random.default_rng([design, 2]))
    training = site.afternoon() + site.healthy_days(history)
    faulty = site.faulty_days(site.world.FAULTS, each_fault, 0.8 * severity, 1.2 * severity)
    return training, site.healthy_days(healthy_tests) + faulty


def year(generator, design, full_rig, severity, history=0):
    """For each healthy operation, whether it was not `normal`; for each faulty one, whether it was not flagged."""
    training, tests = year_records(generator, design, full_rig, severity, history)
    model = trained(training)
    verdicts = [(label, model.diagnose(waveform).verdict) for label, waveform in tests]
    return (
        [verdict != "normal" for label, verdict in verdicts if label == HEALTHY],
        [not verdict.is_fault for label, verdict in verdicts if label != HEALTHY],
    )


def naming(generator, design, severity, sister):
    """With one example of each fault but two: whether each known fault was named, and whether any was misnamed.

    Only a `known_fault` is a name. The same two lists follow for a `new_fault` that resembles one. The faults recur at
    other sizes, on the same breaker or on its sister.
    """
    site = Site(generator, design, True, np.random.default_rng([design, 3]))
    known = site.rng.permutation(list(site.world.FAULTS))[2:].tolist()
    model = trained(site.afternoon() + site.faulty_days(known, 1, 0.9 * severity, 1.3 * severity))
    if sister:
        site = Site(generator, design, True, site.rng, unit=1)
        model = trained(site.afternoon(), model.examples)
    names, resemblances = [], []
    for label, waveform in site.faulty_days(site.world.FAULTS, 8, 0.8 * severity, 1.6 * severity):
        found = model.diagnose(waveform)
        names.append((label, found.fault if found.verdict == "known_fault" else None))
        resemblances.append((label, found.resembles if found.verdict == "new_fault" else None))
    return (*_right_and_wrong(names, known), *_right_and_wrong(resemblances, known))


def _right_and_wrong(answers, known):
    """For (label, name) pairs: whether each known fault got its own name, and whether each fault got another's."""
    return (
        [name == label for label, name in answers if label in known],
        [name not in (label, None) for label, name in answers],
    )
