"""The statistical model, on feature vectors drawn from itself."""

import numpy as np

from daqmon_models.explain.plot_data import comparison_plots
from daqmon_models.waveform import Waveform
from tests.support.signals import made, trained


def test_all_the_tests_together_keep_within_the_false_alarm_rate():
    healthy = trained(labels=("normal",)).model_.reference.healthy
    usual = healthy.departure(healthy.mean, healthy.familiar)
    draws = np.full((3_000, healthy.mean.size), np.nan)
    draws[:, usual.judged] = np.random.default_rng(0).multivariate_normal(
        healthy.mean[usual.judged], usual.covariance, 3_000
    )
    assert 0 < np.mean([healthy.departure(one, healthy.familiar).distance > 1 for one in draws]) <= 0.005


def test_the_stated_limit_is_where_the_alarm_comes():
    model = trained(labels=("normal",))
    for record in made("normal", 3, seed=2):
        for share in (0.75, 1.35):
            wanted_ms = share * model.limits().delay_ms - model.diagnose(Waveform(record)).measures.delay_ms
            assert model.diagnose(Waveform(np.roll(record, round(25.6 * wanted_ms)))).verdict.is_fault == (share > 1)


def test_the_check_that_is_shown_first_is_the_one_that_decided():
    jam = Waveform(made("core_jam", 1, seed=6)[0])
    drawn = comparison_plots(trained().model_.compare(jam))
    assert next(iter(drawn.checks.items())) == ("delay", trained().diagnose(jam).measures.distance)
    assert [name for name, distance in drawn.checks.items() if distance > 1] == ["delay"]
    assert {"release", "stroke"} <= drawn.checks.keys()
    assert (drawn.shifts.own > drawn.shifts.high).all()
