"""What is not the breaker changes no verdict."""

import numpy as np
import pytest
from scipy.signal import resample_poly

from daqmon_drivers.sim.mechanism import NOISE_G, Mechanism
from daqmon_models.settings import METHODS
from daqmon_models.signal.cleaning import without_spikes
from daqmon_models.signal.screening import screen
from daqmon_models.waveform import Waveform
from tests.support.signals import RATE_HZ, made, trained

BEFORE = 1_280
TIMES_MS = 1e3 * np.arange(-BEFORE, 3_840) / RATE_HZ


def spike(at_ms, peak_g):
    lag = (TIMES_MS - at_ms) * RATE_HZ / 1e3
    return peak_g * np.sinc(0.9 * lag) * np.exp(-((lag / 10) ** 2))


def diagnoses(added, condition="normal", method="aligned-mlc", count=6):
    """`added(rng)` covers the 50 ms before the command too."""
    rng = np.random.default_rng(8)
    for signal in made(condition, count, seed=8):
        whole = np.concatenate([rng.normal(0, NOISE_G, BEFORE), signal]) + added(rng)
        yield trained(method, ("normal",)).diagnose(Waveform(whole[BEFORE:], whole[:BEFORE]))


@pytest.mark.parametrize("method", METHODS)
def test_every_method_judges_through_spikes_hum_and_noise(method):
    def weather(rng):
        hum = 0.3 * np.sin(2 * np.pi * 0.1 * TIMES_MS + rng.uniform(0, 7))
        return spike(0, 25) + spike(rng.uniform(110, 140), -200) + hum + rng.normal(0, 0.15, TIMES_MS.size)

    found = list(diagnoses(weather, method=method))
    assert [one.verdict for one in found] == ["normal"] * 6
    assert all("2 electrical spikes removed, at 0, 1" in one.details for one in found)
    assert {one.verdict for one in diagnoses(weather, "core_jam", method, 3)} == {"new_fault"}


def test_a_spike_amid_the_ringing_leaves_no_extra_impact():
    assert {one.verdict for one in diagnoses(lambda rng: spike(rng.uniform(66, 78), 150), count=10)} == {"normal"}


def test_a_spike_no_taller_than_the_ringing_is_found_too():
    assert {one.verdict for one in diagnoses(lambda rng: spike(rng.uniform(33, 41), 28), count=10)} == {"normal"}


def test_a_hard_blow_is_no_spike():
    age_s = np.maximum(TIMES_MS / 1e3, 0)[:, None]
    hz = np.linspace(500, 9_000, 16) + np.random.default_rng(0).uniform(-220, 220, 16)
    blow = (np.exp(-150 * age_s) * np.sin(2 * np.pi * hz * age_s)).sum(axis=1)
    for gap in range(200, 500, 20):
        assert without_spikes(blow + 0.7 * np.roll(blow, gap) + 1e-3 * np.sin(TIMES_MS * 40))[1] == []


def test_nor_is_a_blow_that_sets_off_only_a_slow_swing():
    age_ms = np.maximum(TIMES_MS - 15, 0)
    swing = 40 * np.sin(2 * np.pi * age_ms / 5) * np.exp(-age_ms / 8)
    noise = np.random.default_rng(0).normal(0, 0.8, TIMES_MS.size)
    assert without_spikes(spike(15, 250) + swing + noise)[1] == []
    assert without_spikes(spike(15, 250) + noise)[1] == [BEFORE + 384]


@pytest.mark.parametrize(("range_g", "oversampling"), [(70, 1), (160, 4), (400, 1)])
def test_nor_is_the_rounding_of_an_8_bit_oscilloscope(range_g, oversampling):
    step_g = range_g / 128
    for signal in made("normal", 3):
        rounded = step_g * np.round(resample_poly(signal, oversampling, 1) / step_g + 0.45)
        recorded = resample_poly(rounded, 1, oversampling)
        assert screen(Waveform(recorded)) is None
        assert without_spikes(recorded)[1] == []
        assert without_spikes(recorded + step_g * np.round(spike(130, 30)[BEFORE:] / step_g))[1] == [3_328]


def test_faults_of_shape_still_show_through_loud_noise():
    def noise(rng):
        return rng.normal(0, 0.4, TIMES_MS.size)

    assert {one.verdict for one in diagnoses(noise)} == {"normal"}
    for condition in ("loose_base", "missing_impact", "cracked_frame"):
        assert {one.verdict for one in diagnoses(noise, condition, count=3)} == {"new_fault"}


def test_a_drowned_record_is_never_normal_but_may_be_late():
    def roar(rng):
        return rng.normal(0, 1.5, TIMES_MS.size)

    assert {one.verdict for one in diagnoses(roar, count=3)} == {"unassessed"}
    assert {one.verdict for one in diagnoses(roar, "core_jam", count=3)} == {"new_fault"}


def test_a_neighbour_40_db_down_spoils_nothing():
    def neighbour(rng):
        heard = np.pad(0.01 * Mechanism.healthy(33).vibration(rng), (0, TIMES_MS.size))
        return np.roll(heard, rng.integers(-1_000, 2_000))[: TIMES_MS.size]

    assert {one.verdict for one in diagnoses(neighbour, count=12)} == {"normal"}


def test_the_block_that_held_a_spike_is_not_judged():
    click_ms = trained().template.impact_ms[0]
    [signal] = made("normal", 1, seed=8)
    spiked = signal + spike(click_ms + 0.5, 100)[BEFORE:]
    blocks, found = trained().model_.reference.extractor.blocks, trained().model_.compare(Waveform(spiked))
    assert blocks.holding(found.features.record.spikes_ms, found.features.alignment.shift_ms).nonzero()[0].tolist() == [
        0
    ]
    assert found.distance < 1
