import numpy as np
import pytest

from daqmon_drivers.sim.mechanism import CONDITIONS
from daqmon_models.judging.trend import drifts
from daqmon_models.waveform import Waveform
from tests.support.signals import BREAKER, trained


def watch(mechanisms):
    """What ends the quiet first: a drift warning, an alarm, or nothing."""
    rng, history = np.random.default_rng(4), []
    for mechanism in mechanisms:
        diagnosis = trained().diagnose(Waveform(mechanism.record(rng)))
        if diagnosis.verdict != "normal":
            return "alarm"
        history.append(diagnosis.measures)
        if warnings := drifts(history, trained()):
            return warnings[0]
    return None


@pytest.mark.parametrize(
    ("condition", "final_severity", "word"),
    [("core_jam", 0.3, "delay"), ("weak_spring", 0.8, "has drifted"), ("poor_lubrication", 0.4, "has drifted")],
)
def test_slow_wear_is_warned_of_before_its_first_alarm(condition, final_severity, word):
    assert word in watch(CONDITIONS[condition](BREAKER, severity) for severity in np.linspace(0, final_severity, 150))


def test_a_year_of_seasons_brings_no_warning():
    assert watch(BREAKER.in_weather(cold) for cold in np.sin(np.linspace(0, 2 * np.pi, 100))) is None
