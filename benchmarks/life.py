"""Four years of a breaker's life: false call-outs, and how soon faults and wear are found. All is synthetic.

A breaker is commissioned in one afternoon, and then opens about 24 times a year, through seasons and spells of weather.
Whenever a healthy one is graded `defective`, a crew goes out and the operation is labelled healthy. Faults begin on
copies of the monitor, in its first year and in its third or fourth, and last for five operations. Wear grows to
severity 2 over the last three years. The monitor is not told the climate.
"""

from collections import defaultdict
from copy import deepcopy
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import partial
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.common import table
from daqmon.base.batches import parallel_map
from daqmon_models import BreakerClassifier, BreakerMonitor

DESIGNS = range(6)  # development used designs from 20 on
DEVELOPMENT, KEPT_ASIDE = ("spring", "hydraulic", "magnetic", "pneumatic"), "motor"
OPERATIONS, A_YEAR, FAULT_LASTS = 96, 24, 5
ONSETS = {"young": range(4, 20), "seasoned": range(56, 90)}  # the operations at which a fault may begin
WEAR_FROM, WEAR_KINDS = 24, 3
RAISED = ("watch", "defective")
NEW_YEAR = datetime(2030, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class Climate:
    mean_c: float
    swing_c: float
    coldest_day: float  # of the year

    def season_c(self, day):
        return float(self.mean_c - self.swing_c * np.cos(2 * np.pi * (day - self.coldest_day) / 365))


CLIMATES = (Climate(8, 16, 20), Climate(12, 11, 200), Climate(6, 17, 30))  # the second is southern


@dataclass(frozen=True)
class Setup:
    """How a breaker is monitored. The full rig adds the coil current and a thermometer, and its battery may sag."""

    name: str
    full_rig: bool = False
    commissioning: int = 20
    has_sister: bool = False  # with three years in service


SETUPS = (
    Setup("One accelerometer"),
    Setup("Five operations and a sister", commissioning=5, has_sister=True),
    Setup("Full rig", full_rig=True),
)


class Site:
    """One breaker, and the dates and weather of its operations. Each operation is the arguments of `observe`."""

    def __init__(self, world, design, full_rig, unit=0):
        self.world, self.full_rig, self.healthy = world, full_rig, world.build(design, unit)
        self.climate = CLIMATES[design % len(CLIMATES)]
        self.rng = rng = np.random.default_rng([design, unit, 5])
        gaps_d = rng.exponential(365 / A_YEAR, OPERATIONS) + 0.01
        self.first_day = self.climate.coldest_day + rng.uniform(70, 270)  # nobody commissions in midwinter
        self.days = self.first_day + np.cumsum(gaps_d)
        self.weather, spell_c = [], 0.0
        for day, gap_d in zip(self.days, gaps_d, strict=True):
            kept = np.exp(-gap_d / 4)
            spell_c = kept * spell_c + np.sqrt(1 - kept**2) * rng.normal(0, 6)
            hour_c = -4 * np.cos(2 * np.pi * (day - 0.12))
            air_c = float(np.clip(self.climate.season_c(day) + spell_c + hour_c, -25, 40))
            self.weather.append(replace(world.any_day(rng, full_rig), temperature_c=air_c, idle_h=24 * gap_d))

    def commissioned(self, count, sisters=()):
        rng = self.rng
        day_c = self.climate.season_c(self.first_day) + rng.normal(3, 3)
        afternoon = [self.world.Conditions(rng.normal(day_c, 0.7), rng.normal(1, 0.004)) for _ in range(count)]
        made = [self._operate(self.healthy, weather, self.first_day) for weather in afternoon]
        model = BreakerClassifier().fit(
            [one["x"] for one in made],
            conditions=[one["conditions"] for one in made],
            coil_a=[one["coil_a"] for one in made] if self.full_rig else None,
            sisters=sisters,
        )
        return BreakerMonitor(model)

    def grade(self, monitor, number, fault=None, severity=0.0):
        breaker = self.world.FAULTS[fault](self.healthy, severity) if fault else self.healthy
        monitor.observe(**self._operate(breaker, self.weather[number], self.days[number]))
        return monitor.grade

    def healthy_grade(self, monitor, number):
        grade = self.grade(monitor, number)
        if grade == "defective":
            monitor.label_healthy()
        return grade

    def _operate(self, breaker, weather, day):
        vibration_g, coil_a = (row[self.world.TIME_S >= 0] for row in self.world.operate(breaker, weather, self.rng))
        conditions = {"idle_h": weather.idle_h, "temperature_c": weather.temperature_c + self.rng.normal(0, 2)}
        if not self.full_rig:
            coil_a, conditions = None, {"idle_h": weather.idle_h}
        time = NEW_YEAR + timedelta(days=float(day))
        return {"x": vibration_g, "time": time, "conditions": conditions, "coil_a": coil_a}


def sister(world, design, full_rig):
    site = Site(world, design, full_rig, unit=1)
    monitor = site.commissioned(20)
    for number in range(3 * A_YEAR):
        site.healthy_grade(monitor, number)
    with TemporaryDirectory() as folder:
        monitor.save(Path(folder, "sister.json"))
        return BreakerClassifier.load(Path(folder, "sister.json"))


def wear_found_at(site, monitor, fault):
    """The severity from which the grade no longer returns to good; infinite if it is good at the end."""
    severities, found_at = np.linspace(0, 2, OPERATIONS - WEAR_FROM), np.inf
    for number, severity in enumerate(severities, WEAR_FROM):
        is_raised = site.grade(monitor, number, fault, severity) in RAISED
        found_at = min(found_at, severity) if is_raised else np.inf
    return found_at


def life(generator, setup, design):
    """The outcomes of one breaker's life, by name."""
    world = import_module(f"benchmarks.generators.{generator}")
    sisters = [sister(world, design, setup.full_rig)] if setup.has_sister else []
    site, faults = Site(world, design, setup.full_rig), list(world.FAULTS)
    monitor = site.commissioned(setup.commissioning, sisters)
    onsets = {(age, fault): site.rng.choice(span) for age, span in ONSETS.items() for fault in faults}
    outcomes = defaultdict(list)
    for number in range(OPERATIONS):
        for age, fault in [key for key, onset in onsets.items() if onset == number]:
            for size, severity in (("early", 1), ("serious", 2)):
                branch = deepcopy(monitor)
                grade = [site.grade(branch, number + later, fault, severity) for later in range(FAULT_LASTS)][-1]
                outcomes[f"{size} {age}"].append(grade not in RAISED)
                outcomes[f"{size} not defective"].append(grade != "defective")
        if number == WEAR_FROM:
            for kind in range(WEAR_KINDS):
                fault = faults[(WEAR_KINDS * design + kind) % len(faults)]
                outcomes["wear"].append(wear_found_at(site, deepcopy(monitor), fault))
        grade = site.healthy_grade(monitor, number)
        outcomes["call-outs"].append(grade == "defective")
        outcomes["not good"].append(grade != "good")
    return outcomes


def figures(generator, setup):
    """The percentages of `HEADINGS`, and the median severity at which wear is found."""
    lives = parallel_map(partial(life, generator, setup), DESIGNS, generator)
    pooled = {name: np.concatenate([one[name] for one in lives]) for name in lives[0]}
    names = ["call-outs", "not good", "early young", "early seasoned", "serious young", "serious seasoned"]
    shares = [*(pooled[name].mean() for name in names), pooled["serious not defective"].mean()]
    return [*(100 * np.array([*shares, np.isinf(pooled["wear"]).mean()])), np.median(pooled["wear"])]


HEADINGS = [
    "Generator",
    "False call-outs",
    "Healthy not `good`",
    "Early faults missed",
    "Serious faults missed",
    "Serious not `defective`",
    "Wear missed; found at",
]


def row(name, values):
    forms = "{:.1f}|{:.1f}|{:.1f}, {:.1f}|{:.1f}, {:.1f}|{:.1f}|{:.1f}; {:.2f}"
    return [name, *forms.format(*values).split("|")]


def life_tables(setups=SETUPS):
    for setup in setups:
        found = {generator: figures(generator, setup) for generator in DEVELOPMENT}
        rows = [row(f"`{generator}`", values) for generator, values in found.items()]
        rows.append(row("Their mean", np.mean(list(found.values()), axis=0)))
        if setup is SETUPS[0]:
            rows.append(row(f"`{KEPT_ASIDE}`, kept aside", figures(KEPT_ASIDE, setup)))
        table(f"{setup.name}, in percent (synthetic)", HEADINGS, rows)


if __name__ == "__main__":
    life_tables()
