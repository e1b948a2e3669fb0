"""What each view adds: the faults that are detected with it alone, and with all but it.

The simulator's ten faults are at half their plain size. Ten more change a part of the spectrum, ringing or stroke.
"""

import sys
from dataclasses import replace

import numpy as np

from benchmarks.common import table
from daqmon.base.parallel import each
from daqmon_drivers.sim.mechanism import CONDITIONS, Mechanism
from daqmon_models.features.views import View
from daqmon_models.gates.profile import COIL_VIEWS, MOUNTING_VIEWS
from daqmon_models.settings import Settings
from daqmon_models.training.fitting import train
from daqmon_models.waveform import Waveform
from tests.support.signals import RATE_HZ, dataset, made

FIRST_SEED = int(sys.argv[1]) if len(sys.argv) > 1 else 2_000
SEEDS = range(FIRST_SEED, FIRST_SEED + 8)
RECORDS = 10
VIEWS = [view for view in View if view not in COIL_VIEWS]
OF_THE_MODES = [View.DAMPING, View.MODE_DECAYS, View.MODE_CENTRES, View.MODE_ENERGIES, View.ENVELOPE]


def in_band(mechanism):
    return (mechanism.frequency_hz > 3_000) & (mechanism.frequency_hz < 4_600)


def rubbing(mechanism, rng):
    """A part scrapes for 20 ms after the last impact, with no blow to start it."""
    since_ms = 1e3 * np.arange(3_840) / RATE_HZ - mechanism.start_ms[-1] - 25
    ringing = np.abs(np.fft.rfft(mechanism.record(rng))) * np.exp(2j * np.pi * rng.random(1_921))
    return mechanism.record(rng) + 0.1 * np.exp(-((since_ms / 10) ** 2)) * np.fft.irfft(ringing)


def knocking(mechanism):
    again = [*range(6), 4]
    start_ms = np.append(mechanism.start_ms, mechanism.start_ms[5] - 6)
    amplitude_g = np.vstack([mechanism.amplitude_g, 0.25 * mechanism.amplitude_g[4]])
    return Mechanism(start_ms, amplitude_g, mechanism.frequency_hz[again], mechanism.decay_per_s[again])


def changed(change):
    return lambda mechanism, rng: change(mechanism).record(rng)


FAULTS = {
    **{
        name: changed(lambda m, fault=fault: fault(m, 0.5))
        for name, fault in CONDITIONS.items()
        if name not in ("normal", "no_movement")
    },
    "25% more damping": changed(lambda m: m.ringing(1 / 1.25)),
    "20% less damping": changed(lambda m: m.ringing(1 / 0.8)),
    "one band's damping": changed(lambda m: m.ringing(np.where(in_band(m), 1.7, 1))),
    "one band's level": changed(lambda m: m.louder(-5.0 * in_band(m))),
    "one band's pitch": changed(lambda m: replace(m, frequency_hz=m.frequency_hz * (1 + 0.03 * in_band(m)))),
    "rubbing": rubbing,
    "first impact early": changed(lambda m: replace(m, start_ms=m.start_ms - [3.5, 0, 0, 0, 0, 0])),
    "uneven stroke": changed(lambda m: replace(m, start_ms=m.start_ms + 0.6 * np.array([0, 0, 1, -1, 1, -1]))),
    "uneven impacts": changed(lambda m: m.louder(2.0 * np.array([[0], [1], [-1], [1], [-1], [1]]))),
    "knock in mid-stroke": changed(knocking),
}


def distances(seed):
    """(faults, records, views)"""
    breaker, rng = Mechanism.healthy(seed), np.random.default_rng(seed)
    model = train(dataset(normal=made("normal", 20, seed, breaker)), Settings()).model

    def one(fault):
        seen = model.observe(Waveform(fault(breaker.in_weather(rng.uniform(-1, 1)), rng)))
        found = model.reference.profile.compare(seen).distances
        return [found[view].max() if view in found else 0 for view in VIEWS]

    return [[one(fault) for _ in range(RECORDS)] for fault in FAULTS.values()]


def detected(found, views):
    """The percent of each fault. The mounting's gate is made of three views, and shrinks with any that is left out."""
    columns = {view: found[..., VIEWS.index(view)] for view in VIEWS}
    if View.MOUNTING in views and set(MOUNTING_VIEWS) & set(views):
        whole = np.linalg.norm([columns[view] for view in MOUNTING_VIEWS], axis=0)
        kept = np.linalg.norm([columns[view] for view in MOUNTING_VIEWS if view in views], axis=0)
        columns[View.MOUNTING] = columns[View.MOUNTING] * kept / np.maximum(whole, 1e-9)
    return 100 * (np.max([columns[view] for view in views], axis=0) > 1).mean(axis=1)


if __name__ == "__main__":
    found = np.concatenate(each(distances, SEEDS, "breakers"), axis=1)
    together, rows = detected(found, VIEWS), []
    for name, views in {"all five views of the modes": OF_THE_MODES, **{view.value: [view] for view in VIEWS}}.items():
        others = detected(found, [view for view in VIEWS if view not in views])
        loss = together - others
        needed = f"{list(FAULTS)[loss.argmax()]}, by {loss.max():.0f} points" if loss.any() else "none"
        rows.append([name, detected(found, views).mean(), others.mean(), needed])
    title = f"Percent of {len(FAULTS)} slight faults detected, where all views give {together.mean():.1f} (synthetic)"
    table(title, ["View", "It alone", "All but it", "Fault that loses most without it"], rows)
