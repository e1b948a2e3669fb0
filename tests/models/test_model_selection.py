"""`BreakerClassifier` under scikit-learn's scorers and cross-validation, and saved again after `load`."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from sklearn import config_context
from sklearn.metrics import get_scorer
from sklearn.model_selection import cross_val_score

from daqmon_models import BreakerClassifier
from daqmon_models.sensor_model import SensorModel
from daqmon_models.training import model_file
from tests.support.signals import made

X, Y = np.concatenate([made("normal", 8), made("core_jam", 2)]), np.repeat(["normal", "core_jam"], [8, 2])
TRAINING, TEST = [0, 1, 2, 3, 4, 5, 8], [6, 7, 9]
METADATA = {"conditions": [{"temperature_c": 20.0 + index} for index in range(10)], "coil_a": np.zeros_like(X)}


@cache
def healthy_only():
    return BreakerClassifier().fit(X[:6])


@pytest.mark.parametrize("fault", ["core_jam", "weak_spring"])
def test_roc_auc_is_right_whatever_the_fault_is_called(fault):
    labels = np.where(Y == "normal", "normal", fault)
    model = BreakerClassifier().fit(X[TRAINING], labels[TRAINING])
    assert get_scorer("roc_auc")(model, X[TEST], labels[TEST]) == 1
    assert (model.score_samples(X[TEST]) > 0).tolist() == [True, True, False]


def test_with_no_fault_labels_the_decision_is_positive_where_healthy():
    assert (healthy_only().decision_function(X[TEST]) > 0).tolist() == [True, True, False]


def test_conditions_and_the_coil_reach_the_scoring(monkeypatch):
    judged, decide = [], SensorModel.decide
    monkeypatch.setattr(SensorModel, "decide", lambda self, one, to: judged.append(one) or decide(self, one, to))
    with config_context(enable_metadata_routing=True):
        cross_val_score(BreakerClassifier(), X, Y, cv=[(TRAINING, TEST)], params=METADATA, error_score="raise")
    assert [one.conditions.temperature_c for one in judged] == [26, 27, 29]
    assert all(one.coil_a is not None for one in judged)


@pytest.mark.parametrize(("routing", "scoring"), [(False, None), (True, "roc_auc")])
def test_where_scikit_learn_withholds_them_a_warning_says_so(routing, scoring):
    with config_context(enable_metadata_routing=routing), pytest.warns(match="fitted with coil_a and conditions"):
        cross_val_score(BreakerClassifier(), X, Y, cv=[(TRAINING, TEST)], params=METADATA, scoring=scoring)


def test_only_what_fit_was_given_is_missed():
    model, warm = BreakerClassifier().fit(X[:6], conditions={"temperature_c": 20}), {"temperature_c": 25}
    for method in (model.predict, model.decision_function, model.score_samples):
        with pytest.warns(match="fitted with conditions, which"):
            without = method(X[TEST])
        assert np.array_equal(method(X[TEST], conditions={}), without)  # any warning here is an error
    assert model.score(X[6:8], Y[6:8], conditions=warm) == 1
    assert len(model.features(X[TEST])) == 3


@pytest.mark.parametrize("kind", ["openings", "closings"])
def test_a_loaded_model_is_saved_as_it_was(kind, tmp_path):
    first, second = tmp_path / "first.json", tmp_path / "second.json"
    healthy_only().save(first)
    plain = model_file.read(first)
    sensor = model_file.StoredSensor("B", "simulated input 1, 20 mV/g", 250.0)
    parts = {"openings": (), kind: plain.openings}
    first.write_text(model_file.dumps(replace(plain, sensors=(sensor,), simulated=True, rest_noise_g=(0.02,), **parts)))
    loaded = BreakerClassifier.load(first)
    loaded.save(second)
    assert second.read_text() == first.read_text()
    loaded.fit(X[:6]).save(second)
    assert model_file.read(second).sensors == plain.sensors
