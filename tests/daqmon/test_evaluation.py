import pytest
from scipy.stats import binomtest

from daqmon.commissioning.evaluation import NOT_TRAINED, Rate, TrialOutcome, confusion, rates, splits
from daqmon_models.waveform import Row

ROWS = [Row(label, f"{label}/{n % 3}/{n}.wav", []) for label in ("normal", "jam", "loose") for n in range(30)]


def test_no_record_is_tested_on_a_model_that_saw_it():
    trials = list(splits(ROWS, 2, 20))
    unseen = [{row.label for row in trial.test} - {row.label for row in trial.train} for trial in trials]
    assert unseen == [set(), {"jam"}, {"loose"}] * 2
    assert all(set(trial.test).isdisjoint(trial.train) for trial in trials)


def test_a_group_is_held_out_whole():
    for trial in list(splits(ROWS, 1, 20, by_group=True))[::3]:
        [held] = {row.name.split("/")[1] for row in trial.test}
        assert held not in {row.name.split("/")[1] for row in trial.train}


def test_repeating_trials_does_not_narrow_an_interval():
    hits = [(str(n), n < 3) for n in range(20)]
    exact = binomtest(3, 20).proportion_ci()
    assert Rate.of(hits * 50) == Rate.of(hits)
    assert (Rate.of(hits).low_percent, Rate.of(hits).high_percent) == pytest.approx((100 * exact.low, 100 * exact.high))


def test_each_outcome_counts_toward_its_own_rate():
    outcomes = [
        TrialOutcome("1", "normal", True, "normal"),
        TrialOutcome("2", "normal", True, "jam"),
        TrialOutcome("3", "jam", True, "jam"),
        TrialOutcome("4", "jam", False, "normal"),
        TrialOutcome("5", "normal", True, NOT_TRAINED),
    ]
    assert [rate.percent for rate in rates(outcomes).values()] == [50, 50, 100, 0, 0, 20]
    assert confusion(outcomes)["jam (unseen)"] == {"normal": 1}
    assert confusion(outcomes)["normal"][NOT_TRAINED] == 1
