"""Only a main impact that the window cuts off is a reason to refuse."""

from dataclasses import replace

import numpy as np
import pytest

from daqmon_models import BreakerClassifier
from daqmon_models.training.window import window_note, window_problem
from daqmon_models.waveform import Waveform
from tests.support.signals import BREAKER, made


def strokes(breaker, samples=3_840, count=5):
    rng = np.random.default_rng(0)
    whole = [np.pad(breaker.vibration(rng), (0, samples))[:samples] for _ in range(count)]
    return [Waveform(one + rng.normal(0, 0.02, samples)) for one in whole]


def with_last_impact(at_ms, level_db):
    moved = replace(BREAKER, start_ms=np.append(BREAKER.start_ms[:-1], at_ms))
    return moved.louder(level_db * (np.arange(6) == 5)[:, None])


@pytest.mark.parametrize(
    ("breaker", "samples"),
    [(BREAKER.slowed(4, 2.1), 3_840), (with_last_impact(146, 6), 3_840), (with_last_impact(165, 6), 6_400)],
)
def test_a_main_impact_that_is_cut_shows_in_the_first_operation(breaker, samples):
    assert "trigger.window_ms, or --window-ms for files, to 2" in window_problem(strokes(breaker, samples, 1))


@pytest.mark.parametrize(("at_ms", "samples"), [(138, 3_840), (165, 6_400)])
def test_a_faint_late_click_is_only_noted(at_ms, samples):
    waveforms = strokes(with_last_impact(at_ms, -7), samples)
    assert window_problem(waveforms) is None
    assert "not judged" in window_note(waveforms)


def test_the_beats_in_one_blows_ringing_are_only_noted():
    rng = np.random.default_rng(0)
    age_s = np.maximum(np.arange(3_840) / 25_600 - 0.005, 0)[:, None]
    hz = np.array([1_200, 1_245, 3_100, 3_160, 5_400, 5_435])
    blow = (np.exp(-12 * age_s) * np.sin(2 * np.pi * hz * age_s)).sum(axis=1)
    model = BreakerClassifier().fit(blow + rng.normal(0, 0.01, (5, 3_840)))
    assert any("past the 150 ms window" in note for note in model.notes_)


def test_a_stroke_that_ends_in_the_window_needs_no_remark():
    waveforms = list(map(Waveform, made("normal", 5)))
    assert (window_problem(waveforms), window_note(waveforms)) == (None, None)
