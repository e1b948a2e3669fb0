"""`BreakerClassifier` as a notebook uses it."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.signal import resample_poly
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score
from sklearn.utils import estimator_checks

import daqmon_models
from daqmon_models import BreakerClassifier, SegmentStatistics, VmdLsvd
from tests.support.outdoors import operation
from tests.support.processes import json_lines
from tests.support.signals import BREAKER, KNOWN, made, write_wavs

X, Y = np.concatenate([made("normal", 15), made("core_jam", 3)]), np.repeat(["normal", "core_jam"], [15, 3])
LATER = np.concatenate([made(label, 2, seed=3) for label in KNOWN])
ANSWERS = ["normal", "normal", "core_jam", "core_jam", "new_fault", "new_fault"]


@cache
def fitted():
    return BreakerClassifier(sample_rate_hz=25_600).fit(X, Y)


def test_it_predicts_scores_and_explains():
    assert fitted().predict(LATER).tolist() == ANSWERS
    assert (fitted().decision_function(LATER) > 0).tolist() == [True] * 2 + [False] * 4
    assert str(fitted().explain(LATER[2])).startswith("known_fault core_jam: starts 1")
    assert fitted().features(LATER).shape == (6, len(set(fitted().get_feature_names_out())))
    assert pickle.loads(pickle.dumps(fitted())).predict(LATER).tolist() == ANSWERS


def test_it_is_cloned_and_cross_validated():
    assert cross_val_score(clone(fitted()), X, Y, cv=3).mean() > 0.9


@pytest.mark.parametrize("estimator", [BreakerClassifier(), VmdLsvd(), SegmentStatistics()], ids=str)
@pytest.mark.parametrize(
    "check",
    [
        "check_estimator_cloneable",
        "check_estimator_repr",
        "check_no_attributes_set_in_init",
        "check_get_params_invariance",
        "check_set_params",
        "check_parameters_default_constructible",
        "check_do_not_raise_errors_in_init_or_set_params",
        "check_mixin_order",
        "check_valid_tag_types",
    ],
)
def test_the_waveform_estimators_pass_the_checks_that_need_no_data(estimator, check):
    getattr(estimator_checks, check)(type(estimator).__name__, estimator)


def test_another_rate_is_resampled_and_never_misread(tmp_path):
    fast = resample_poly(LATER, 2, 1, axis=1)
    model = BreakerClassifier(51_200).fit(resample_poly(X, 2, 1, axis=1), Y)
    assert model.predict(fast).tolist() == ANSWERS
    model.save(tmp_path / "model.json")
    assert BreakerClassifier.load(tmp_path / "model.json").predict(fast).tolist() == ANSWERS
    assert BreakerClassifier.load(tmp_path / "model.json", sample_rate_hz=25_600).predict(LATER).tolist() == ANSWERS
    with pytest.raises(ValueError, match=r"7680 samples a record.*sample rate"):
        fitted().predict(fast)


def test_python_and_the_command_read_each_others_models(model_file, tmp_path):
    fitted().save(tmp_path / "model.json")
    files = write_wavs(tmp_path / "later", LATER)
    for path in (tmp_path / "model.json", model_file):
        printed, model = json_lines("diagnose", "--model", path, *files), BreakerClassifier.load(path)
        assert [row["fault"] or row["verdict"] for row in printed] == model.predict(LATER).tolist()
        assert [1 - row["measures"]["distance"] for row in printed] == pytest.approx(
            model.decision_function(LATER), abs=1e-3
        )


def test_conditions_and_the_coil_are_used():
    rng = np.random.default_rng(0)
    healthy, sagging = [operation(rng) for _ in range(12)], operation(rng, supply=0.62)
    model = BreakerClassifier().fit(
        [one.samples_g for one in healthy],
        conditions=pd.DataFrame([dict(one.conditions) for one in healthy]),
        coil_a=[one.coil_a for one in healthy],
    )
    assert model.explain(sagging.samples_g).verdict == "new_fault"
    found = model.explain(sagging.samples_g, conditions={"temperature_c": 20}, coil_a=sagging.coil_a)
    assert (found.verdict, found.low_supply) == ("normal", True)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: BreakerClassifier().fit(X[0]), r"shape \(records, samples\), not \(3840,\)"),
        (lambda: BreakerClassifier().fit([X[0], X[1][:99]]), "rows of one length"),
        (lambda: BreakerClassifier().fit(X[:, :2_000]), "78.12 ms"),
        (lambda: BreakerClassifier().fit(np.where(np.arange(3_840) == 7, np.nan, X)), r"X\[0, 7\] is NaN"),
        (lambda: BreakerClassifier(25.6).fit(X), "sample_rate_hz must be from 1,000"),
        (lambda: BreakerClassifier(window_ms=900).fit(X), "window_ms"),
        (lambda: BreakerClassifier(method="svm").fit(X), "aligned-mlc, segment-oro, vmd-mlc"),
        (lambda: BreakerClassifier().fit(X, Y[:3]), "one label for each"),
        (lambda: BreakerClassifier().fit(X, np.zeros(18)), "'normal' for the healthy"),
        (lambda: BreakerClassifier().fit(X, conditions={"temp": 3}), "temperature_c"),
        (lambda: fitted().predict(X, conditions={"temperature_c": 293}), "°C, not 293"),
        (lambda: BreakerClassifier().fit(X, np.where(Y == "normal", Y, "Normal")), "no fault's name"),
        (lambda: BreakerClassifier().fit(X, coil_a=X[:2]), "shape of X"),
    ],
)
def test_bad_input_is_named(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()


def test_it_must_be_fitted_first():
    with pytest.raises(NotFittedError):
        BreakerClassifier().predict(X)


def long_stroke(count, samples, seed=0, last_db=0):
    slow, rng = BREAKER.slowed(4, 2.1).louder(last_db * (np.arange(6) == 5)[:, None]), np.random.default_rng(seed)
    padded = [np.pad(slow.vibration(rng), (0, samples))[:samples] for _ in range(count)]
    return padded + rng.normal(0, 0.02, (count, samples))


@pytest.mark.parametrize("samples", [3_840, 6_400])
def test_a_stroke_that_outlasts_the_window_is_refused(samples):
    with pytest.raises(ValueError, match=r"trigger\.window_ms.* to 2[05]0"):
        BreakerClassifier().fit(long_stroke(10, samples))


def test_a_longer_window_sees_a_failed_damper_after_150_ms():
    model = BreakerClassifier(window_ms=250).fit(long_stroke(12, 6_400))
    assert model.predict(long_stroke(2, 6_400, seed=1)).tolist() == ["normal"] * 2
    assert "damper" in model.explain(long_stroke(1, 6_400, seed=1, last_db=9)[0]).advice


def test_long_ringing_is_no_reason_to_refuse():
    assert BreakerClassifier().fit(made("normal", 10, breaker=BREAKER.ringing(8))).left_out_ == {}


@pytest.mark.parametrize("name", daqmon_models.__all__)
def test_each_public_name_has_a_docstring_of_its_own(name):
    assert not (getattr(daqmon_models, name).__doc__ or name).startswith(name)
