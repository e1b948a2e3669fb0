"""The outlook's range on simulated wear, and whether a lasting change is warned of before it is a defect.

Every operation is simulated and then judged by a model that was trained on 20 operations of one afternoon. The true
crossing is where the same wear, with no scatter, puts the measure at its limit.
"""

from datetime import UTC, datetime, timedelta

import numpy as np

from benchmarks.common import table
from daqmon_drivers.sim.mechanism import Mechanism
from daqmon_models import BreakerMonitor
from daqmon_models.explain.trend import outlooks
from daqmon_models.measures import DELAY, DURATION, LEVEL
from daqmon_models.settings import Settings
from daqmon_models.waveform import Waveform
from tests.support.signals import train

WORN_BREAKERS = range(100, 106)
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
START, INTERVAL = datetime(2030, 1, 1, tzinfo=UTC), timedelta(days=15)


def commissioned(records_g):
    return train({"normal": {str(n): Waveform(record_g) for n, record_g in enumerate(records_g)}}, Settings()).model


def measured(model, records_g):
    diagnoses = [model.diagnose(Waveform(record_g)) for record_g in records_g]
    return [one.measures for one in diagnoses if one.measures and one.measures.distance is not None]


def is_warned_in_time(model, records_g):
    monitor = BreakerMonitor(model)
    for number, record_g in enumerate(records_g):
        found = monitor.observe(record_g, time=START + number * INTERVAL)
        if found.is_lasting_change or monitor.grade == "defective":
            return monitor.grade == "watch"
    return False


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
    """For each shape: whether each range held the crossing, its width, and whether a warning came before a defect."""
    for measure in WEAR:
        size = size_at_limit(model, breaker, measure, rng)
        for shape, curve in SHAPES.items():
            healthy, wearing = rng.integers(0, 30), rng.integers(30, 100)
            shares = curve(np.maximum(np.arange(1, healthy + wearing + 1) - healthy, 0) / wearing)
            records_g = [WEAR[measure](breaker, size * share).record(rng) for share in shares]
            history = measured(model, records_g)
            held, widths = [], []
            for look in LOOKS:
                count = int(np.argmax(shares >= look)) + 1
                found = outlooks(history[:count], model.limits(), model.scatter())
                first, last = next(one for one in found if one.measure is measure).operations_range
                held.append(first <= len(shares) - count <= last)  # "no trend" counts as a miss
                widths.append((last - first) / (len(shares) - count) if np.isfinite(last) else np.inf)
            yield shape, held, widths, is_warned_in_time(model, records_g)


if __name__ == "__main__":
    trials = []
    for seed in WORN_BREAKERS:
        rng, breaker = np.random.default_rng(seed), Mechanism.healthy(seed)
        trials += wear_trials(commissioned([breaker.record(rng) for _ in range(20)]), breaker, rng)
    rows = []
    for shape in SHAPES:
        held, widths, in_time = zip(*(trial[1:] for trial in trials if trial[0] == shape), strict=True)
        rows.append([shape, np.size(held), 100 * np.mean(held), np.median(widths), 100 * np.mean(in_time)])
    headings = ["Wear", "Ranges", "Held the crossing, %", "Median width / operations left", "Warned before a defect, %"]
    table("The 80% range (synthetic)", headings, rows)
