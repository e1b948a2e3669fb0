import numpy as np
import pytest

from daqmon_models.settings import METHODS
from daqmon_models.signal.screening import screen
from daqmon_models.waveform import Waveform
from tests.support.signals import made, trained

[GOOD] = made("normal", 1, seed=3)
NOISE = np.random.default_rng(0).normal(size=3_840)
TIMES_S = np.arange(3_840) / 25_600


def spoilt(start, stop, value):
    signal = GOOD.copy()
    signal[start:stop] = value
    return signal


@pytest.mark.parametrize(
    ("signal", "reason"),
    [
        (np.zeros(3_840), "flat"),
        (np.full(3_840, 2.5), "flat"),
        (np.empty(0), "short"),
        (GOOD[:3_839], "short"),
        (spoilt(900, 901, np.nan), "NaN"),
        (spoilt(900, 901, np.inf), "NaN"),
        (GOOD * 1e300, "impossible"),
        (GOOD.clip(-8, 8), "clipped at 8 g"),
        (spoilt(800, 1_200, 0), "gap"),
    ],
)
def test_a_spoilt_record_is_unassessed_with_its_reason(signal, reason):
    diagnosis = trained().diagnose(Waveform(signal))
    assert diagnosis.verdict == "unassessed"
    assert reason in diagnosis.reason


@pytest.mark.parametrize("method", METHODS)
def test_nonsense_is_never_normal(method):
    click = np.eye(1, 3_840, 3_839)[0]
    for signal in (5 * NOISE, np.sin(6_000 * TIMES_S), TIMES_S, click, GOOD[::-1], 1e-6 * GOOD, np.sign(NOISE)):
        assert trained(method).diagnose(Waveform(signal)).verdict != "normal"


@pytest.mark.parametrize("noise_g", [0.002, 0.4])
def test_no_movement_is_judged_against_the_resting_noise(noise_g):
    hum = 3 * noise_g * np.sin(2 * np.pi * 50 * TIMES_S)
    assert screen(Waveform(noise_g * NOISE + hum, rest_noise_g=noise_g)).fault == "no_movement"
    assert screen(Waveform(noise_g * (NOISE + GOOD), rest_noise_g=noise_g)) is None


def test_a_noisy_sensor_is_not_blamed_on_the_breaker():
    diagnosis = trained().diagnose(Waveform(GOOD + 1.5 * NOISE, rest_noise_g=1.5))
    assert diagnosis.verdict == "unassessed"
    assert "background noise" in diagnosis.reason


def test_offset_and_mains_hum_change_no_verdict():
    assert trained().diagnose(Waveform(GOOD + 1 + 0.4 * np.sin(2 * np.pi * 50 * TIMES_S))).verdict == "normal"


def test_a_sound_that_rings_through_the_whole_record_is_movement():
    ringing = np.exp(-4 * TIMES_S) * np.sin(2 * np.pi * 900 * TIMES_S) * (TIMES_S > 0.005)
    assert screen(Waveform(ringing + 0.01 * NOISE)) is None
