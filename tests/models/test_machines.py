import numpy as np
import pytest
from scipy import stats
from sklearn.svm import SVC, OneClassSVM

from daqmon_models.features.segment_statistics import STATISTICS, segment_statistics
from daqmon_models.gates.machines import Forest, OneClassSvm, Svm, grow_forest, stacked
from daqmon_models.gates.selection import select_features
from daqmon_models.methods.segment_oro import segment_length
from daqmon_models.settings import Settings
from daqmon_models.waveform import Waveform
from tests.support.signals import BREAKER, made, trained

RNG = np.random.default_rng(0)
CLASSES = {name: RNG.normal(middle, 1, (20, 4)) for name, middle in zip("abc", (0, 1.5, 3), strict=True)}
ROWS = RNG.normal(1.5, 2, (60, 4))


def test_the_stored_machines_answer_as_scikit_learn_does():
    ones = np.ones(4)
    svm, forest, gate = Svm.fit(CLASSES, ones), Forest.fit(CLASSES), OneClassSvm.fit(CLASSES["a"], 0.01, ones)
    assert [svm.name(row) for row in ROWS] == [
        "abc"[i] for i in SVC(C=10, gamma="auto").fit(*stacked(CLASSES)).predict(ROWS)
    ]
    assert [forest.name(row) for row in ROWS] == ["abc"[i] for i in grow_forest(CLASSES, 100).predict(ROWS)]
    theirs = OneClassSVM(nu=0.1, gamma="auto").fit(CLASSES["a"]).decision_function(ROWS)
    assert [gate.expansion.decision(row) for row in ROWS] == pytest.approx(theirs)


def test_a_boundary_from_twenty_records_keeps_near_its_false_alarm_rate():
    rng = np.random.default_rng(1)
    gates = [OneClassSvm.fit(rng.normal(size=(20, 30)), 0.05, np.ones(30)) for _ in range(15)]
    assert 0.01 < np.mean([gate.distance(row) > 1 for gate in gates for row in rng.normal(size=(100, 30))]) < 0.1


def test_segment_statistics_agree_with_scipy():
    waveform = np.random.default_rng(2).normal(1, 2, 3_840)
    found, x = dict(zip(STATISTICS, segment_statistics(waveform, 132)[:, 1], strict=True)), waveform[132:264]
    assert segment_statistics(waveform, 132).size == 493
    assert found["skewness"] == pytest.approx(stats.skew(x))
    assert found["kurtosis"] == pytest.approx(stats.kurtosis(x, fisher=False))
    assert found["Shannon entropy"] == pytest.approx(stats.entropy(x**2))
    assert found["Tsallis entropy"] == pytest.approx(1 - np.exp(-found["Renyi entropy"]))
    assert found["crest factor"] == pytest.approx(np.abs(x).max() / np.sqrt(np.mean(x**2)))


def test_selection_finds_the_features_that_separate():
    rng = np.random.default_rng(3)
    classes = {name: rng.normal(size=(20, 80)) for name in "ab"}
    classes["b"][:, [5, 40]] += 6
    assert set(select_features(classes)[:2]) == {5, 40}


def test_segments_are_measured_from_the_healthy_records():
    seen = [trained().observe(Waveform(signal)) for signal in made("normal")]
    assert segment_length(seen, Settings()) / 25.6 == pytest.approx(BREAKER.start_ms[0], abs=1)
    assert segment_length(seen, Settings(segment_by="tp")) / 25.6 > BREAKER.start_ms[1]
