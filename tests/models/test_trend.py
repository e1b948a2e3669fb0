import numpy as np
import pytest
from hypothesis import given, strategies

from daqmon_drivers.sim.mechanism import CONDITIONS
from daqmon_models.explain.trend import outlooks
from daqmon_models.measures import Measures
from daqmon_models.waveform import Waveform
from tests.support.signals import BREAKER, trained

LIMITS, SCATTER = Measures(delay_ms=4, duration_ms=2), Measures(delay_ms=0.2, duration_ms=0.1)


def watch(mechanisms):
    """What ends the quiet first: a drift warning, an alarm, or nothing."""
    rng, history = np.random.default_rng(4), []
    for mechanism in mechanisms:
        diagnosis = trained().diagnose(Waveform(mechanism.record(rng)))
        if diagnosis.verdict != "normal":
            return "alarm"
        history.append(diagnosis.measures)
        if any(one.is_drifting for one in outlooks(history, trained().limits(), trained().scatter())):
            return "warning"
    return None


@pytest.mark.parametrize(("condition", "final"), [("core_jam", 0.3), ("weak_spring", 0.8), ("poor_lubrication", 0.8)])
def test_slow_wear_is_warned_of_before_its_first_alarm(condition, final):
    assert watch(CONDITIONS[condition](BREAKER, severity) for severity in np.linspace(0, final, 150)) == "warning"


def test_a_year_of_seasons_brings_no_warning():
    assert watch(BREAKER.in_weather(cold) for cold in np.sin(np.linspace(0, 2 * np.pi, 100))) is None


def delay_outlook(delays_ms, references=None):
    noisy = np.asarray(delays_ms) + np.random.default_rng(2).normal(0, 0.2, len(delays_ms))
    return outlooks([Measures(delay_ms=value, duration_ms=0) for value in noisy], LIMITS, SCATTER, references)[0]


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("power", [1, 2])
def test_the_range_holds_the_crossing_and_the_rate_is_the_present_one(sign, power):
    outlook = delay_outlook(sign * 4 * (np.arange(61) / 70) ** power)
    first, last = outlook.operations_range
    assert 5 < first <= 10 <= last < 20
    assert outlook.rate == pytest.approx(sign * 4 * power * 60 ** (power - 1) / 70**power, rel=0.25)
    assert outlook.is_drifting


@pytest.mark.parametrize("last_ms", [[], [12], [12, 0, 0], [7, 7, 7], [7] * 10])
def test_scatter_a_stray_fault_and_a_sudden_fault_are_no_drift(last_ms):
    outlook = delay_outlook([0] * 30 + last_ms)
    assert (outlook.rate, outlook.is_drifting) == (None, False)


def test_a_lasting_step_short_of_the_limit_is_a_drift_with_no_trend():
    outlook = delay_outlook([0] * 30 + [3.2] * 20)
    assert (outlook.rate, outlook.is_drifting) == (None, True)


def test_wear_that_runs_past_the_limit_is_still_a_drift():
    outlook = delay_outlook(np.linspace(0, 9, 10))
    assert (outlook.is_drifting, outlook.operations_left) == (True, 0)


def test_the_rate_runs_on_through_a_new_zero():
    outlook = delay_outlook(0.05 * np.r_[np.arange(40), np.arange(3)], [1] * 40 + [2] * 3)
    assert (outlook.rate, outlook.value) == (pytest.approx(0.05, rel=0.3), pytest.approx(0.1, abs=0.3))


@pytest.mark.parametrize(("duration_sign", "drifting"), [(1, False), (0, True), (-1, True)])
def test_more_is_allowed_where_the_stroke_slows_with_the_delay_as_in_the_cold(duration_sign, drifting):
    shares = np.linspace(0, 0.65, 40)
    history = [Measures(delay_ms=4 * share, duration_ms=2 * share * duration_sign) for share in shares]
    assert any(one.is_drifting for one in outlooks(history, LIMITS, SCATTER)) is drifting


@pytest.mark.parametrize(
    ("pitch_percent", "day_sd_db", "drifting"), [(0, 0, True), (0.2, 0, False), (-0.2, 0, False), (0, 0.8, False)]
)
def test_more_is_allowed_where_the_pitch_moves_too_or_the_days_differ(pitch_percent, day_sd_db, drifting):
    days_db = np.random.default_rng(3).normal(0, day_sd_db, 40)
    history = [
        Measures(delay_ms=2.2 * share, duration_ms=0, level_db=day_db, pitch_percent=pitch_percent * share)
        for share, day_db in zip(np.linspace(0, 1, 40), days_db, strict=True)
    ]
    limits = LIMITS.model_copy(update={"pitch_percent": 1, "level_db": 1})
    assert outlooks(history, limits, SCATTER)[0].is_drifting is drifting


def test_a_change_that_the_classifier_allows_for_the_conditions_is_no_drift_and_not_at_its_limit():
    history = [Measures(delay_ms=delay_ms, duration_ms=0, distance=0.45) for delay_ms in np.linspace(0, 8, 40)]
    delay, _ = outlooks(history, LIMITS, SCATTER)
    assert not delay.is_drifting
    assert delay.operations_left > 10


@given(strategies.lists(strategies.tuples(strategies.floats(-500, 500), strategies.integers(1, 2)), min_size=6))
def test_any_history_gives_an_ordered_range_and_a_probability(operations):
    delays_ms, references = zip(*operations, strict=True)
    [outlook] = outlooks([Measures(delay_ms=value) for value in delays_ms], LIMITS, Measures(), references)
    assert 0 <= outlook.operations_range[0] <= outlook.operations_left <= outlook.operations_range[1]
    assert 0 <= outlook.drift_probability <= 1 + 1e-9
    assert np.isfinite(outlook.value)


def test_a_measure_with_too_few_values_or_no_limit_has_no_outlook():
    history = [Measures(delay_ms=1, level_db=1)] * 5 + [Measures(level_db=1)] * 5
    assert outlooks(history, LIMITS, SCATTER) == outlooks([], LIMITS, SCATTER) == []


def history_of(delays_ms, durations_ms):
    noise = np.random.default_rng(2).normal(0, [0.2, 0.1], (len(durations_ms), 2))
    rows = np.transpose([delays_ms, durations_ms]) + noise
    return [Measures(delay_ms=row[0], duration_ms=row[1], distance=max(0.35, *np.abs(row) / [4, 2])) for row in rows]


def test_two_faulty_operations_do_not_end_a_drift():
    delays_ms = np.r_[np.linspace(0, 2, 40), 16, 16]
    assert delay_outlook(delays_ms[:40]).is_drifting
    assert not delay_outlook(delays_ms).has_returned


def test_two_faulty_operations_long_ago_are_not_taken_for_weather():
    durations_ms = np.zeros(40)
    durations_ms[5:7] = -8
    assert outlooks(history_of(np.linspace(0, 2, 40), durations_ms), LIMITS, SCATTER)[0].is_drifting


def test_a_closing_with_no_delay_is_warned_of_as_early_as_one_with_it():
    history = [Measures(duration_ms=one.duration_ms) for one in history_of(np.zeros(40), np.linspace(0, 1, 40))]
    [outlook] = outlooks(history, Measures(duration_ms=2), SCATTER)
    assert outlook.is_drifting


@pytest.mark.parametrize(("before_ms", "first_ms"), [(np.linspace(0, 3, 40), 0), (np.zeros(40), 3)])
def test_the_first_operation_under_a_new_model_is_measured_from_its_own_zero_and_is_no_drift(before_ms, first_ms):
    outlook = delay_outlook([*before_ms, first_ms], ["old"] * 40 + ["new"])
    assert outlook.value == pytest.approx(first_ms, abs=0.5)
    assert not outlook.is_drifting
