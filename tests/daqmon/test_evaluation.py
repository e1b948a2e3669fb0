import pytest
from scipy.stats import binomtest

from daqmon.commissioning.evaluation import NOT_TRAINED, Rate, TrialOutcome, confusion, rates, splits, without_fault
from daqmon.commissioning.review import held_out
from daqmon.commissioning.training import train_model
from daqmon.files.dataset import CaptureRow
from daqmon.files.model_file import model_document
from daqmon_models.settings import Settings
from daqmon_models.waveform import Row
from tests.support.signals import capture, made

ROWS = [Row(label, f"{label}/{n % 3}/{n}.wav", []) for label in ("normal", "jam", "loose") for n in range(30)]


def test_no_record_is_tested_on_a_model_that_saw_it():
    trials = list(splits(ROWS, 2, 20))
    assert [trial.unseen for trial in trials] == [["jam", "loose"]] * 2
    assert all(set(trial.test).isdisjoint(trial.train) for trial in trials)


def test_a_model_that_forgets_a_fault_is_the_one_that_never_saw_it():
    rows = [
        CaptureRow.of(label, f"{label} {number}", capture(signal))
        for label, count in (("normal", 5), ("core_jam", 1), ("loose_base", 1))
        for number, signal in enumerate(made(label, count))
    ]
    never_saw, _ = train_model([row for row in rows if row.label != "core_jam"], Settings())
    forgot = without_fault(train_model(rows, Settings())[0], "core_jam")
    assert model_document(forgot) == model_document(never_saw)


def test_a_baseline_of_one_sensor_is_held_out_on_that_sensor():
    rows = [
        CaptureRow.of("normal", str(number), capture(signal, signal), poles=frozenset({1}))
        for number, signal in enumerate(made("normal", 7))
    ]
    assert held_out(rows, Settings()) == ({"normal": {"normal": 7}}, False)


def test_a_group_is_held_out_whole():
    for trial in splits(ROWS, 1, 20, by_group=True):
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
