import re

import numpy as np
import pytest
from click.testing import CliRunner
from scipy import stats
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from benchmarks import papers
from daqmon_models import MultiLayerClassifier, OroClassifier, SegmentStatistics, VmdLsvd, segment_statistics
from daqmon_models.papers import segment_oro
from daqmon_models.papers.novelty import Boundary
from daqmon_models.papers.segment_oro import STATISTICS
from tests.support.signals import BREAKER, KNOWN, made, write_wavs

X, Y = np.concatenate([made(label, 15) for label in KNOWN]), np.repeat(KNOWN, 15)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@parametrize_with_checks([MultiLayerClassifier(), OroClassifier(trees=5)])
def test_the_papers_classifiers_pass_scikit_learns_checks(estimator, check):
    check(estimator)


def test_the_first_pipeline_works_in_a_grid_search():
    pipeline = make_pipeline(VmdLsvd(sample_rate_hz=25_600), MultiLayerClassifier())
    search = GridSearchCV(pipeline, {"vmdlsvd__blocks": [2, 30]}, cv=3).fit(X, Y)
    assert search.best_params_ == {"vmdlsvd__blocks": 30}
    assert search.best_score_ > 0.7
    assert search.best_estimator_[0].get_feature_names_out()[-1] == "lsvd_30"
    assert "new_fault" in search.predict(made("poor_lubrication", 4, severity=2))


def test_the_second_pipeline_is_cross_validated_and_names_its_features():
    pipeline = make_pipeline(SegmentStatistics(), OroClassifier(trees=20))
    assert cross_val_score(pipeline, X, Y, cv=3).mean() > 0.7
    features = clone(pipeline[0]).fit(X, Y)
    assert features.transform(X[:1]).size == len(set(features.get_feature_names_out()))
    assert features.segment_samples_ / 25.6 == pytest.approx(BREAKER.start_ms[0], abs=1)
    assert SegmentStatistics(segment_by="tp").fit(X, Y).segment_samples_ / 25.6 > BREAKER.start_ms[1]


def test_a_transformer_refuses_records_of_another_rate():
    with pytest.raises(ValueError, match=r"7680 samples a record.*sample rate"):
        VmdLsvd().fit(X).transform(np.repeat(X, 2, axis=1))


def test_a_boundary_from_twenty_records_keeps_near_its_false_alarm_rate():
    rng = np.random.default_rng(1)
    boundaries = [Boundary.fit(rng.normal(size=(20, 30)), np.ones(30), 0.05) for _ in range(15)]
    assert 0.01 < np.mean([one.distances(rng.normal(size=(100, 30))) > 1 for one in boundaries]) < 0.1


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
    rows, labels = np.random.default_rng(3).normal(size=(40, 80)), np.repeat(["normal", "worn"], 20)
    rows[20:, [5, 40]] += 6
    oro = segment_oro.OroClassifier().fit(rows, labels)
    assert set(oro.selected_[:2]) == set(np.argsort(oro.importances_)[-2:]) == {5, 40}
    assert oro.fisher_[1] > oro.fisher_[2] > oro.fisher_[-1]


@pytest.mark.parametrize("classifier", [MultiLayerClassifier, OroClassifier])
def test_nu_and_the_kernels_width_reach_the_one_class_svm(classifier):
    rows, labels = np.random.default_rng(4).normal(size=(20, 5)), ["normal"] * 20
    usual, changed = classifier().fit(rows, labels), classifier(nu=0.82, kernel_width=3).fit(rows, labels)
    assert len(changed.healthy_.svm.support_) >= 0.82 * 20 > len(usual.healthy_.svm.support_)
    assert changed.healthy_.scale == pytest.approx(3 * usual.healthy_.scale)
    for name in ("nu", "kernel_width"):
        with pytest.raises(ValueError, match=f"{name} must be"):
            classifier(**{name: 0}).fit(rows, labels)


def test_the_benchmark_draws_the_figures_and_tables_of_a_users_folder(tmp_path, monkeypatch):
    monkeypatch.setattr("benchmarks.paper_plots.MOST_MODES", 3)
    for label in ("normal", "core_jam"):
        write_wavs(tmp_path / "mine" / label, made(label, 10))
    words = [str(tmp_path / "mine"), "--out", str(tmp_path / "figures"), "--splits", "1", "--nu", "0.2"]
    done = CliRunner().invoke(papers.main, words, catch_exceptions=False)
    names = sorted(path.stem for path in (tmp_path / "figures").glob("*.png"))
    assert names == ["distance-against-k", "fisher-curve", "gini-ranking", "lsvd-vectors", "modes"]
    assert re.search(r"Table 2: LSVD, layered at 10% \| \d+ \| 100 \|", done.output)
    assert "is not a folder" in CliRunner().invoke(papers.main, [str(tmp_path / "none")]).output
