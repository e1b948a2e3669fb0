"""The outlook's range and the drift warning, on simulated wear and on healthy years outdoors.

Every operation is simulated and then judged by a model that was trained on 20 operations of one afternoon. The true
crossing is where the same wear, with no scatter, puts the measure at its limit.
"""

from dataclasses import replace

import numpy as np

from benchmarks.common import table
from daqmon_drivers.sim.mechanism import Mechanism
from daqmon_models.explain.trend import outlooks
from daqmon_models.measures import DELAY, DURATION, LEVEL
from daqmon_models.settings import Settings
from daqmon_models.training.fitting import train
from daqmon_models.waveform import Waveform

BREAKERS = range(100, 112)
# Each moves its measure by one of that measure's units, near enough; `unit_change` finds by how much exactly.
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
OPERATIONS_A_YEAR = (12, 24, 50, 100)
YEARS_OF_EACH = 3


def commissioned(breaker, rng):
    return train({"normal": {str(n): Waveform(breaker.record(rng)) for n in range(20)}}, Settings()).model


def measured(model, mechanisms, rng):
    diagnoses = [model.diagnose(Waveform(mechanism.record(rng))) for mechanism in mechanisms]
    return [diagnosis.measures for diagnosis in diagnoses if diagnosis.measures]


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
        np.mean([measure.of(one) for one in measured(model, [WEAR[measure](breaker, size)] * 40, rng)])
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
            history = measured(model, [WEAR[measure](breaker, size * share) for share in shares], rng)
            held, widths = [], []
            for look in LOOKS:
                count = int(np.argmax(shares >= look)) + 1
                found = outlooks(history[:count], model.limits(), model.scatter())
                first, last = next(one for one in found if one.measure is measure).operations_range
                held.append(first <= len(shares) - count <= last)  # "no trend" counts as a miss
                widths.append((last - first) / (len(shares) - count) if np.isfinite(last) else np.inf)
            fault = next((n for n, one in enumerate(history) if one.distance > 1), len(history))
            yield shape, held, widths, first_warning(model, history[:fault]) is not None


def in_weather(breaker, cold):
    """The simulator's season, in which the resonances also rise with the cold, as steel's do."""
    today = breaker.in_weather(cold)
    return replace(today, frequency_hz=today.frequency_hz * (1 + 0.003 * cold))


def healthy_year(seed, operations, rng):
    """Whether it gets a warning. It is commissioned on any day, and each day's weather strays from the season's."""
    breaker, start = Mechanism.healthy(seed), rng.uniform(0, 2 * np.pi)
    model = commissioned(in_weather(breaker, np.cos(start)), rng)
    season = np.cos(start + 2 * np.pi * np.sort(rng.random(operations)))
    days = [in_weather(breaker, cold) for cold in season + rng.normal(0, 0.2, operations)]
    return first_warning(model, measured(model, days, rng)) is not None


if __name__ == "__main__":
    trials, years = [], {operations: [] for operations in OPERATIONS_A_YEAR}
    for seed in BREAKERS:
        rng, breaker = np.random.default_rng(seed), Mechanism.healthy(seed)
        trials += wear_trials(commissioned(breaker, rng), breaker, rng)
        for operations, warned in years.items():
            warned += [healthy_year(seed, operations, rng) for _ in range(YEARS_OF_EACH)]
    rows = []
    for shape in SHAPES:
        held, widths, in_time = zip(*(trial[1:] for trial in trials if trial[0] == shape), strict=True)
        rows.append([shape, np.size(held), 100 * np.mean(held), np.median(widths), 100 * np.mean(in_time)])
    headings = ["Wear", "Ranges", "Held the crossing, %", "Median width / operations left", "Warned before a fault, %"]
    table("The 80% range (synthetic)", headings, rows)
    rows = [[operations, len(warned), sum(warned)] for operations, warned in years.items()]
    table("Healthy years with no thermometer (synthetic)", ["Operations a year", "Years", "Warned"], rows)
