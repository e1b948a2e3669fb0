"""Synthetic signals, and what is built from them."""

import pickle
from functools import cache, lru_cache
from types import SimpleNamespace

import numpy as np
from scipy.io import wavfile

from daqmon.domain.capture import COMMAND_CHANNEL, Capture, Channel, Context
from daqmon_drivers.sim.mechanism import NOISE_G, Mechanism, records
from daqmon_models import BreakerClassifier
from daqmon_models.settings import Settings
from daqmon_models.training.fitting import train_sensor
from daqmon_models.waveform import Row, Waveform

RATE_HZ = 25_600
BREAKER = Mechanism.healthy(7)
KNOWN = ("normal", "core_jam", "loose_base")

# The VMD paper's Table 1: amplitude, start in ms, frequency in Hz and decay in 1/s.
TABLE_1 = np.array(
    [(0.15, 15, 1200, 80), (0.2, 50, 3000, 50), (0.3, 25, 4500, 95), (1, 30, 5500, 75), (0.5, 40, 7000, 60)]
)


def table_1(seed):
    """The five events, and their sum at a signal-to-noise ratio of 20 dB."""
    amplitude, start_ms, hz, decay = TABLE_1.T[:, :, None]
    age_s = np.maximum(np.arange(3_840) / RATE_HZ - start_ms / 1e3, 0)
    events = amplitude * np.exp(-decay * age_s) * np.sin(2 * np.pi * hz * age_s)
    clean = events.sum(axis=0)
    return events, clean + np.random.default_rng(seed).normal(0, clean.std() / 10, clean.size)


def made(condition, count=20, seed=0, breaker=BREAKER, **options):
    """Records of a condition. Many tests ask for the same few, so the latest are kept, and copied."""
    return [record.copy() for record in _made(pickle.dumps(breaker), condition, count, seed, **options)]


@lru_cache(maxsize=64)
def _made(pickled_breaker, condition, count, seed, **options):
    rng = np.random.default_rng([seed, *condition.encode()])
    return records(pickle.loads(pickled_breaker), condition, count, rng, **options)


def dataset(**signals):
    return {label: {f"{label} {n}": Waveform(one) for n, one in enumerate(some)} for label, some in signals.items()}


def train(labelled, settings):
    """One sensor's classifier, with what training had to say."""
    rows = [Row(label, name, [one]) for label, some in labelled.items() for name, one in some.items()]
    model, remarks = train_sensor(rows, settings)
    return SimpleNamespace(model=BreakerClassifier.of(model), left_out=remarks.left_out_by_name, notes=remarks.notes)


@cache
def trained(method="aligned-mlc", labels=KNOWN):
    return train(dataset(**{label: made(label) for label in labels}), Settings(method=method)).model


def write_wavs(folder, signals, rate_hz=RATE_HZ):
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{number:03}.wav" for number in range(len(signals))]
    for path, signal in zip(paths, signals, strict=True):
        wavfile.write(path, rate_hz, np.asarray(signal, dtype=np.float32))
    return paths


def capture(*signals, time_s=1.8e9, names="ABC", **context):
    """A capture as the daemon would cut it, with 50 ms of history and the command."""
    before = np.random.default_rng(1).normal(0, NOISE_G, (len(signals), 1_280))
    command = np.repeat([0.0, 4.0, 0.0], [1_280, 1_024, 2_816])
    fields = {"source": "ni9234", "simulated": False, "breaker": "CB7", "pre_samples": 1_280} | context
    sensors = tuple(Channel(name=name) for name in names[: len(signals)])
    return Capture(
        Context(time_s=time_s, channels=(*sensors, COMMAND_CHANNEL), rest_noise_g=(NOISE_G,) * len(signals), **fields),
        np.vstack([np.hstack([before, signals]), command]).astype(np.float32),
    )
