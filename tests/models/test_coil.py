from dataclasses import replace

import numpy as np
import pytest

from benchmarks.field import Site
from daqmon_drivers.sim.breaker import current as coil_current
from daqmon_models import coil_signature
from daqmon_models.settings import Settings
from daqmon_models.signal.coil import CoilCurrent
from daqmon_models.training.fitting import fit_healthy
from daqmon_models.waveform import Conditions, Waveform
from tests.support import outside_data
from tests.support.signals import made

REAL = outside_data.FOLDER / "lv-breaker/coil.csv"


def trace(armature_ms=12.0, cut_ms=45.0):
    current_a = 3 * np.pad(coil_current(1, 20, armature_ms, cut_ms), (0, 3_840))[:3_840]
    return current_a + np.random.default_rng(0).normal(0, 0.03, 3_840)


@pytest.mark.parametrize(("step", "sign"), [(1, 1), (1, -1), (8, 1)])
def test_the_dip_the_plateau_and_the_cut_are_found(step, sign):
    current_a = trace()
    current_a[[8, 600]] += [9, -4]
    found = coil_signature(sign * current_a[::step], 25_600 / step)
    assert (found.armature_ms, found.cutoff_ms) == pytest.approx((12, 45), abs=0.5)
    assert found.steady_a == pytest.approx(3, rel=0.01)


def test_a_jam_has_no_dip_and_no_cut_even_with_a_chargers_ripple():
    found = coil_signature(trace(None, 300) + 0.09 * np.sin(2 * np.pi * np.arange(3_840) / 256), 25_600)
    assert (found.armature_ms, found.cutoff_ms) == (None, None)
    assert found.steady_a == pytest.approx(3, rel=0.03)


def slow_rise(*dips, seed=0):
    """A rise with a time constant of 8 ms, less a dip for each (time in ms, depth as a share of the current)."""
    ms = np.arange(3_840) / 25.6
    shape = -np.expm1(-ms / 8) * (ms < 60)
    for at_ms, depth in dips:
        shape *= 1 - depth * np.where(ms < at_ms, (ms / at_ms) ** 6, np.exp((at_ms - ms) / 5))
    return 3 * shape + np.random.default_rng(seed).normal(0, 0.01, ms.size)


@pytest.mark.parametrize("depth", [0.2, 0.3, 0.4, 0.5])
@pytest.mark.parametrize("at_ms", [6, 7, 8, 9])
def test_neither_the_dips_depth_nor_its_height_changes_the_figures(at_ms, depth):
    found = CoilCurrent.of(slow_rise((at_ms, depth + 0.05)), 25_600)
    assert found.figures.armature_ms == pytest.approx(at_ms, abs=0.4)
    assert found.rise_ms == pytest.approx(8, rel=0.15)


def test_a_dip_that_may_or_may_not_be_the_last_deep_one_makes_the_time_unsure():
    assert CoilCurrent.of(slow_rise((20, 0.3), (35, 0.17)), 25_600).armature_sd_ms > 5
    assert CoilCurrent.of(slow_rise((20, 0.3), (35, 0.3)), 25_600).armature_sd_ms == 0


@pytest.mark.parametrize(
    ("usual_depth", "ripple_a", "verdict"), [(0.3, 0, "new_fault"), (0.07, 0, "normal"), (0.3, 0.1, "normal")]
)
def test_a_missing_dip_counts_only_if_it_is_usually_clear_and_would_have_shown(usual_depth, ripple_a, verdict):
    *healthy, later = made("normal", 6)
    waveforms = [Waveform(one, coil_a=slow_rise((20, usual_depth), seed=n)) for n, one in enumerate(healthy)]
    current_a = slow_rise() + ripple_a * np.sin(2 * np.pi * np.arange(3_840) / 85)
    assert fit_healthy(waveforms, Settings()).diagnose(Waveform(later, coil_a=current_a)).verdict == verdict


@pytest.mark.parametrize("has_probe", [True, False])
def test_a_low_supply_excuses_no_slow_latch_on_a_drive_that_hardly_slows(has_probe):
    site = Site("magnetic", 20, True, np.random.default_rng(0))

    def opening(supply, shown_supply, late_ms=0):
        made = site.waveform(site.healthy, site.world.Conditions(20, supply))
        samples_g = np.roll(made.samples_g, round(25.6 * late_ms))
        if has_probe:
            return replace(made, samples_g=samples_g, coil_a=made.coil_a * shown_supply / supply)
        return replace(made, samples_g=samples_g, coil_a=None, conditions=Conditions(command_v=5 * shown_supply))

    model = fit_healthy([opening(1, 1) for _ in range(6)], Settings())
    for supply in (0.7, 1):
        assert model.diagnose(opening(supply, 0.7)).verdict == "normal"
        assert model.diagnose(opening(supply, 0.7, late_ms=7)).verdict == "new_fault"


@pytest.mark.parametrize(("current_a", "rate_hz"), [([1], 1e4), ([1, np.nan], 1e4), ([[1, 2]], 1e4), ([1, 2], 0)])
def test_bad_arguments_are_named(current_a, rate_hz):
    with pytest.raises(ValueError, match="must be"):
        coil_signature(current_a, rate_hz)


@outside_data.needs(REAL, "a real breaker's coil currents")
def test_real_traces():
    traces = np.loadtxt(REAL, delimiter=",", skiprows=1).T[1:]
    found = [coil_signature(current_a, 20_000) for current_a in traces]
    assert [one.armature_ms for one in found] == pytest.approx([18.0, 19.1, 26.6, 23.0, None], abs=0.2)
    assert [one.steady_a for one in found] == pytest.approx([8.67, 8.12, 5.76, 5.79, 7.80], rel=0.01)
    # A low supply and an aged coil draw the same current, and only the rise tells them apart.
    usual, low, aged = (CoilCurrent.of(traces[index], 20_000).rise_ms for index in (1, 2, 3))
    assert (usual / low, usual / aged) == pytest.approx((1, 1.4), abs=0.05)
