import numpy as np
import pytest

from daqmon_drivers.sim.mechanism import FAULTS
from daqmon_models import BreakerClassifier
from daqmon_models.settings import METHODS, Settings, TrainingError
from daqmon_models.waveform import Waveform
from tests.support.signals import KNOWN, dataset, made, train, trained

each_method = pytest.mark.parametrize("method", METHODS)


def diagnoses(model, condition, count=10, **options):
    return [model.diagnose(Waveform(signal)) for signal in made(condition, count, seed=1, **options)]


def answers(model, condition, count=10, **options):
    return [diagnosis.answer for diagnosis in diagnoses(model, condition, count, **options)]


@each_method
def test_each_method_names_what_it_was_taught(method):
    right = sum(answers(trained(method), label).count(label) for label in KNOWN)
    assert right >= (30 if method == "aligned-mlc" else 21)


@each_method
@pytest.mark.parametrize("labels", [("normal",), ("normal", "loose_base")])
def test_each_method_trains_with_no_fault_or_one(method, labels):
    model = trained(method, labels)
    assert answers(model, "normal").count("normal") >= 8
    assert answers(model, "core_jam").count("new_fault") >= 8


@each_method
def test_training_repeats_and_a_saved_model_judges_alike(method, tmp_path):
    trained(method).save(tmp_path / "first")
    trained.__wrapped__(method).save(tmp_path / "second")
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()
    loaded = BreakerClassifier.load(tmp_path / "first")
    for condition in (*KNOWN, "weak_spring"):
        assert answers(loaded, condition, 3) == answers(trained(method), condition, 3)


@pytest.mark.parametrize("condition", sorted(FAULTS.keys() - {*KNOWN, "no_movement"}))
def test_the_default_calls_unseen_faults_new(condition):
    assert answers(trained(), condition, all_year=True) == ["new_fault"] * 10


def test_seasons_raise_no_alarm():
    assert answers(trained(), "normal", 100, all_year=True).count("normal") >= 99


def test_a_wider_tolerance_lets_a_delay_pass():
    tolerant = train(dataset(normal=made("normal")), Settings(delay_tolerance_ms=8)).model
    assert set(answers(trained(), "core_jam", severity=0.35)) <= {"new_fault", "core_jam"}
    assert set(answers(tolerant, "core_jam", severity=0.35)) == {"normal"}


def test_labelling_a_fault_never_turns_a_faulty_record_normal():
    alone = trained(labels=("normal",))
    slight = made("core_jam", severity=0.2)
    taught = train(dataset(normal=made("normal"), core_jam=slight), Settings()).model
    for severity in (0.1, 0.2, 0.3):
        before, after = (answers(model, "core_jam", severity=severity) for model in (alone, taught))
        assert [answer == "normal" for answer in after] == [answer == "normal" for answer in before]


def test_a_papers_method_only_resembles_a_fault_with_few_examples():
    training = train(dataset(normal=made("normal"), core_jam=made("core_jam", 3)), Settings(method="vmd-mlc"))
    assert "core_jam has 3 of the 4 examples" in training.notes[0]
    found = {(d.answer, d.reason) for d in diagnoses(training.model, "core_jam")}
    assert found == {("new_fault", "resembles core_jam")}
    assert {d.resembles for d in diagnoses(training.model, "failed_buffer")} == {None}


def test_five_records_work_at_a_stated_cost_and_four_are_refused():
    training = train(dataset(normal=made("normal", 5)), Settings())
    assert "with 5 healthy records instead of 10" in training.notes[0]
    assert set(answers(training.model, "core_jam")) == {"new_fault"}
    with pytest.raises(TrainingError, match="4 usable, at least 5"):
        train(dataset(normal=made("normal", 4)), Settings())


def test_bad_and_odd_training_records_are_pointed_out():
    good = made("normal")
    extra = [np.zeros(3_840), good[0], *made("core_jam", 2), good[1][:2_000]]
    training = train(dataset(normal=good + extra), Settings())
    reasons = [training.left_out.pop(f"normal {number}") for number in range(20, 25)]
    for reason, expected in zip(reasons, ["flat", "copy of normal 0", "unlike", "unlike", "short"], strict=True):
        assert expected in reason
    assert not training.left_out
    assert set(answers(training.model, "core_jam")) == {"new_fault"}
