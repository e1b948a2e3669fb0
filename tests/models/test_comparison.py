from dataclasses import replace

import numpy as np
import pytest

from daqmon_drivers.sim.mechanism import CONDITIONS, Mechanism
from daqmon_models.explain.comparison import Aspect, compare
from daqmon_models.waveform import Waveform
from tests.support.signals import BREAKER


def visit(breaker=BREAKER, seed=1, count=3, gain_db=0.0):
    rng = np.random.default_rng(seed)
    return [Waveform(10 ** (gain_db / 20) * breaker.record(rng)) for _ in range(count)]


BEFORE = visit(seed=0)


def changed(comparison):
    return [one.feature for one in comparison.changes]


@pytest.mark.parametrize("count", [1, 3])
def test_a_sensor_mounted_afresh_is_no_change_and_its_gain_is_measured(count):
    found = compare(BEFORE[:count], visit(count=count, gain_db=-3.5))
    assert changed(found) == []
    assert found.level_db == pytest.approx(-3.5, abs=1)
    assert found.advice is None


def test_it_measures_a_delay_and_a_stretch_along_the_stroke():
    found = compare(BEFORE, visit(BREAKER.slowed(6, 1.1)))
    assert set(changed(found)) == {Aspect.START, Aspect.DURATION}
    at_ms, shift_ms = np.transpose(found.shift_ms)
    assert shift_ms == pytest.approx(6 + 0.1 * (at_ms - BREAKER.start_ms[0]), abs=0.8)
    assert (found.delay_ms, found.duration_ms) == pytest.approx((shift_ms[0], shift_ms[-1] - shift_ms[0]), abs=0.4)


@pytest.mark.parametrize(
    ("condition", "feature"),
    [
        ("core_jam", Aspect.START),
        ("poor_lubrication", Aspect.DURATION),
        ("late_impact", Aspect.IMPACT),
        ("failed_buffer", Aspect.SEGMENT),
        ("extra_bounce", Aspect.SEGMENT),
        ("loose_base", Aspect.BALANCE),
        ("cracked_frame", Aspect.PITCH),
    ],
)
def test_each_fault_leads_with_its_own_feature(condition, feature):
    assert changed(compare(BEFORE, visit(CONDITIONS[condition](BREAKER, 1.0))))[0] is feature


def test_one_slow_first_trip_is_not_hidden_by_the_median():
    (start,) = compare(BEFORE, [*visit(BREAKER.slowed(8), count=1), *visit(seed=2, count=2)]).changes
    assert abs(start.change) < start.limit
    assert start.outlier == (0, pytest.approx(8, abs=1))
    assert "in first, though not in most" in start.words(["first", "second", "third"])


def test_a_sister_is_compared_by_its_timing_alone():
    sister = Mechanism.healthy(7, sister=1)
    found = compare(BEFORE, visit(sister, gain_db=9), sister=True)
    assert (changed(found), found.level_db) == ([], None)
    assert changed(compare(BEFORE, visit(sister.slowed(6)), sister=True)) == [Aspect.START]


def test_a_missing_impact_is_a_change_of_level_and_is_given_no_time():
    found = compare(BEFORE, visit(CONDITIONS["missing_impact"](BREAKER, 1.0)))
    assert Aspect.SEGMENT in changed(found)
    assert [round(at_ms) for at_ms, _ in found.shift_ms] == [17, 30, 60, 82]


def test_a_stroke_that_stalls_gives_no_figures_along_it():
    stalled = replace(BREAKER, amplitude_g=BREAKER.amplitude_g * (np.arange(6) < 3)[:, None])
    found = compare(BEFORE, visit(stalled))
    assert changed(found)[0] is Aspect.PATTERN
    assert (found.duration_ms, found.shift_ms, found.levels_db) == (None, [], [])


def test_a_known_difference_in_temperature_widens_the_timing_limits():
    winter = visit(BREAKER.slowed(3.2))
    assert changed(compare(BEFORE, winter)) == [Aspect.START]
    assert changed(compare(BEFORE, winter, temperature_difference_c=-45)) == []


def test_spikes_hum_and_a_longer_record_change_nothing():
    spoilt = []
    for waveform in visit():
        samples_g = np.append(waveform.window, np.random.default_rng(0).normal(0, 0.02, 1_280))
        samples_g += 3 * np.sin(2 * np.pi * 50 * np.arange(samples_g.size) / 25_600)
        samples_g[[30, 3_300]] += 150
        spoilt.append(Waveform(samples_g, window_samples=samples_g.size))
    assert changed(compare(BEFORE, spoilt)) == changed(compare(spoilt, BEFORE)) == []
