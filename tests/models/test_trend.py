import numpy as np
import pytest
from hypothesis import given, strategies

from daqmon_models.explain.trend import outlooks
from daqmon_models.measures import Measures

LIMITS, SCATTER = Measures(delay_ms=4, duration_ms=2), Measures(delay_ms=0.2, duration_ms=0.1)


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


@pytest.mark.parametrize("last_ms", [[], [12], [12, 0, 0], [7, 7, 7], [7] * 10, [3.2] * 20])
def test_scatter_a_stray_fault_and_a_step_are_no_trend(last_ms):
    assert delay_outlook([0] * 30 + last_ms).rate is None


def test_wear_that_has_run_past_the_limit_has_no_operations_left():
    assert delay_outlook(np.linspace(0, 9, 10)).operations_left == 0


def test_the_rate_runs_on_through_a_new_zero():
    outlook = delay_outlook(0.05 * np.r_[np.arange(40), np.arange(3)], [1] * 40 + [2] * 3)
    assert (outlook.rate, outlook.value) == (pytest.approx(0.05, rel=0.3), pytest.approx(0.1, abs=0.3))


@given(strategies.lists(strategies.tuples(strategies.floats(-500, 500), strategies.integers(1, 2)), min_size=6))
def test_any_history_gives_an_ordered_range(operations):
    delays_ms, references = zip(*operations, strict=True)
    [outlook] = outlooks([Measures(delay_ms=value) for value in delays_ms], LIMITS, Measures(), references)
    assert 0 <= outlook.operations_range[0] <= outlook.operations_left <= outlook.operations_range[1]
    assert np.isfinite(outlook.value)


def test_a_measure_with_too_few_values_or_no_limit_has_no_outlook():
    history = [Measures(delay_ms=1, level_db=1)] * 5 + [Measures(level_db=1)] * 5
    assert outlooks(history, LIMITS, SCATTER) == outlooks([], LIMITS, SCATTER) == []


@pytest.mark.parametrize(("before_ms", "first_ms"), [(np.linspace(0, 3, 40), 0), (np.zeros(40), 3)])
def test_the_first_operation_under_a_new_model_is_measured_from_its_own_zero(before_ms, first_ms):
    outlook = delay_outlook([*before_ms, first_ms], ["old"] * 40 + ["new"])
    assert outlook.value == pytest.approx(first_ms, abs=0.5)
