import re

import numpy as np
import pytest

from daqmon_models.settings import Settings
from daqmon_models.waveform import Waveform
from tests.support.signals import BREAKER, dataset, made, train, trained


def diagnose(signal):
    return trained().diagnose(Waveform(signal))


@pytest.mark.parametrize("delay_ms", [-3.5, 1.0, 4.3, 11.2, 30.0])
def test_an_injected_delay_is_recovered_within_half_a_millisecond(delay_ms):
    for signal in made("normal", 5, seed=2):
        shifted = diagnose(np.roll(signal, round(delay_ms * 25.6)))
        assert shifted.measures.delay_ms - diagnose(signal).measures.delay_ms == pytest.approx(delay_ms, abs=0.5)
        if abs(delay_ms) > 3:
            word = "late" if delay_ms > 0 else "early"
            assert shifted.evidence[0] == f"starts {abs(shifted.measures.delay_ms):.1f} ms {word}"


@pytest.mark.parametrize("gain_db", [-12, -4, 0.5, 6])
def test_an_injected_level_is_recovered_within_a_decibel(gain_db):
    for signal in made("normal", 5, seed=2):
        scaled = diagnose(signal * 10 ** (gain_db / 20))
        assert scaled.measures.level_db - diagnose(signal).measures.level_db == pytest.approx(gain_db, abs=1)
        assert f"level {scaled.measures.level_db:+.1f} dB" in scaled.evidence[0]


@pytest.mark.parametrize(
    ("condition", "pattern", "expected", "slack"),
    [
        ("late_impact", r"impact at (\d+) ms comes [345]\.\d ms late", BREAKER.start_ms[3], 2),
        ("missing_impact", r"impact at (\d+) ms is missing", BREAKER.start_ms[3], 2),
        ("extra_bounce", r"extra impact at (\d+) ms", BREAKER.start_ms[5] + 22, 2.5),
        ("cracked_frame", r"resonances ([\d.]+)% lower", 8, 2),
        ("loose_base", r"high frequencies weaker, by ([\d.]+) dB an octave", 2.8, 1),
    ],
)
def test_the_words_say_what_changed_and_where(condition, pattern, expected, slack):
    diagnosis = diagnose(made(condition, 1, seed=2, severity=1.25 if condition == "missing_impact" else 1)[0])
    assert float(re.search(pattern, diagnosis.details)[1]) == pytest.approx(expected, abs=slack)
    assert f"distance {diagnosis.measures.distance:.2f}" in diagnosis.details


@pytest.mark.parametrize("severity", [1, 2, 3])
def test_one_impact_is_a_fault_however_far_it_has_moved(severity):
    assert {diagnose(one).verdict for one in made("late_impact", 4, seed=101, severity=severity)} == {"new_fault"}


def test_evidence_owes_nothing_to_the_name():
    misnamed = train(dataset(normal=made("normal"), loose_base=made("core_jam")), Settings()).model
    [signal] = made("core_jam", 1, seed=2)
    assert misnamed.diagnose(Waveform(signal)).fault == "loose_base"
    *findings, example, distance = misnamed.diagnose(Waveform(signal)).evidence
    assert (*findings, distance) == trained(labels=("normal",)).diagnose(Waveform(signal)).evidence
    assert example.startswith("like loose_base")
