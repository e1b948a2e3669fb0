import pytest
from scipy.stats import binomtest

from daqmon_models.training.evaluation import NOT_TRAINED, Rate, TrialOutcome, confusion, rates, splits

NAMES = {label: [f"{label}{n}" for n in range(30)] for label in ("normal", "jam", "loose")}


def test_no_record_is_tested_on_a_model_that_saw_it():
    trials = list(splits(NAMES, 2, 20))
    assert [trial.unseen for trial in trials] == [None, "jam", "loose"] * 2
    for trial in trials:
        assert trial.unseen not in trial.train
        assert all(not set(names) & set(trial.train.get(label, [])) for label, names in trial.test.items())


def test_a_group_is_held_out_whole():
    groups = {name: str(int(name[-1]) % 3) for names in NAMES.values() for name in names}
    for trial in list(splits(NAMES, 1, 20, groups))[::3]:
        [held] = {groups[name] for names in trial.test.values() for name in names}
        assert held not in {groups[name] for names in trial.train.values() for name in names}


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
