"""The outlook's range and the drift warning, on simulated wear and on healthy years outdoors.

Every operation is simulated and then judged by a model that was trained on 20 operations of one afternoon. The true
crossing is where the same wear, with no scatter, puts the measure at its limit.
"""

from dataclasses import replace

import numpy as np

from benchmarks.common import table
from benchmarks.generators import drawn, spring
from daqmon_drivers.sim.mechanism import Mechanism
from daqmon_models.explain.trend import outlooks
from daqmon_models.measures import DELAY, DURATION, LEVEL
from daqmon_models.settings import Settings
from daqmon_models.waveform import Waveform
from tests.support.signals import train

WORN_BREAKERS, HEALTHY_DESIGNS = range(100, 106), range(100, 110)
# Each moves its measure by one of that measure's units, near enough; `size_at_limit` finds by how much exactly.
WEAR = {
    DELAY: lambda breaker, size: breaker.slowed(size),
    DURATION: lambda breaker, size: breaker.slowed(0, 1 + size / np.ptp(breaker.start_ms)),
    LEVEL: lambda breaker, size: breaker.louder(-size),
}
SHAPES = {
    "steady": lambda progress: progress,
    "accelerating, as a square": lambda progress: progress**2,
    "accelerating, exponentially": lambda progress: np.expm1(3 * progress) / np.expm1(3),
}
LOOKS = (0.4, 0.6, 0.8)  # the shares of the limit at which the outlook is read
OPERATIONS_A_YEAR = (12, 20, 30, 50, 80)
MEAN_C, SEASON_C, DAY_SD_C = 8.0, 15.0, 5.0  # a continental climate


def commissioned(records_g):
    return train({"normal": {str(n): Waveform(record_g) for n, record_g in enumerate(records_g)}}, Settings()).model


def measured(model, records_g):
    diagnoses = [model.diagnose(Waveform(record_g)) for record_g in records_g]
    return [one.measures for one in diagnoses if one.measures and one.measures.distance is not None]


def first_warning(model, history):
    """The number of operations after which it comes, or None."""
    for count in range(1, len(history) + 1):
        if any(one.is_drifting for one in outlooks(history[:count], model.limits(), model.scatter())):
            return count
    return None


def size_at_limit(model, breaker, measure, rng):
    """The wear that takes the measure's mean to its limit."""
    limit = measure.of(model.limits())
    healthy, worn = (
        np.mean(
            [measure.of(one) for one in measured(model, [WEAR[measure](breaker, size).record(rng) for _ in range(40)])]
        )
        for size in (0, limit)
    )
    return limit * (np.copysign(limit, worn) - healthy) / (worn - healthy)


def wear_trials(model, breaker, rng):
    """For each shape: whether each range held the crossing, its width, and whether a warning came before any fault."""
    for measure in WEAR:
        size = size_at_limit(model, breaker, measure, rng)
        for shape, curve in SHAPES.items():
            healthy, wearing = rng.integers(0, 30), rng.integers(30, 100)
            shares = curve(np.maximum(np.arange(1, healthy + wearing + 1) - healthy, 0) / wearing)
            history = measured(model, [WEAR[measure](breaker, size * share).record(rng) for share in shares])
            held, widths = [], []
            for look in LOOKS:
                count = int(np.argmax(shares >= look)) + 1
                found = outlooks(history[:count], model.limits(), model.scatter())
                first, last = next(one for one in found if one.measure is measure).operations_range
                held.append(first <= len(shares) - count <= last)  # "no trend" counts as a miss
                widths.append((last - first) / (len(shares) - count) if np.isfinite(last) else np.inf)
            fault = next((n for n, one in enumerate(history) if one.distance > 1), len(history))
            yield shape, held, widths, first_warning(model, history[:fault]) is not None


def recorded(generator, breaker, conditions, rng):
    return generator.operate(breaker, conditions, rng)[0][generator.TIME_S >= 0].astype(float)


def healthy_years(generator, design, rng):
    """For each duty, whether a year gets a warning. It is commissioned on an afternoon of any season."""
    breaker, start = generator.build(design), rng.uniform(0, 2 * np.pi)
    afternoon = generator.Conditions(temperature_c=MEAN_C + SEASON_C * np.cos(start))
    model = commissioned([recorded(generator, breaker, afternoon, rng) for _ in range(20)])
    for operations in OPERATIONS_A_YEAR:
        season = np.cos(start + 2 * np.pi * np.sort(rng.random(operations)))
        days_c = MEAN_C + SEASON_C * season + rng.normal(0, DAY_SD_C, operations)
        days = [replace(generator.any_day(rng, False), temperature_c=day_c) for day_c in days_c]
        history = measured(model, [recorded(generator, breaker, day, rng) for day in days])
        yield first_warning(model, history) is not None


if __name__ == "__main__":
    trials = []
    for seed in WORN_BREAKERS:
        rng, breaker = np.random.default_rng(seed), Mechanism.healthy(seed)
        trials += wear_trials(commissioned([breaker.record(rng) for _ in range(20)]), breaker, rng)
    rows = []
    for shape in SHAPES:
        held, widths, in_time = zip(*(trial[1:] for trial in trials if trial[0] == shape), strict=True)
        rows.append([shape, np.size(held), 100 * np.mean(held), np.median(widths), 100 * np.mean(in_time)])
    headings = ["Wear", "Ranges", "Held the crossing, %", "Median width / operations left", "Warned before a fault, %"]
    table("The 80% range (synthetic)", headings, rows)
    rows = []
    for name, generator in {"drawn": drawn, "spring": spring}.items():
        warned = [year for n in HEALTHY_DESIGNS for year in healthy_years(generator, n, np.random.default_rng(n))]
        rows.append([name, len(warned), sum(warned), 100 * np.mean(warned)])
    table("Healthy years outdoors, with no thermometer (synthetic)", ["Generator", "Years", "Warned", "%"], rows)
