from pathlib import Path

import numpy as np
import pytest

from daqmon_drivers.sim import coil
from daqmon_models import coil_signature
from daqmon_models.signal.coil import rise_ms

REAL = Path(__file__).parents[3] / "shared/data/lv-breaker/coil.csv"


def trace(armature_ms=12.0, cut_ms=45.0):
    current_a = 3 * np.pad(coil.current(1, 20, armature_ms, cut_ms), (0, 3_840))[:3_840]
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


@pytest.mark.parametrize(("current_a", "rate_hz"), [([1], 1e4), ([1, np.nan], 1e4), ([[1, 2]], 1e4), ([1, 2], 0)])
def test_bad_arguments_are_named(current_a, rate_hz):
    with pytest.raises(ValueError, match="must be"):
        coil_signature(current_a, rate_hz)


@pytest.mark.skipif(not REAL.exists(), reason="the real coil traces are not part of this repository")
def test_real_traces():
    traces = np.loadtxt(REAL, delimiter=",", skiprows=1).T[1:]
    found = [coil_signature(current_a, 20_000) for current_a in traces]
    assert [one.armature_ms for one in found] == pytest.approx([18.0, 19.1, 26.6, 23.0, None], abs=0.2)
    assert [one.steady_a for one in found] == pytest.approx([8.67, 8.12, 5.76, 5.79, 7.80], rel=0.01)
    # A low supply and an aged coil draw the same current, and only the rise tells them apart.
    usual, low, aged = (rise_ms(traces[index], 20_000, found[index].steady_a) for index in (1, 2, 3))
    assert (usual / low, usual / aged) == pytest.approx((1, 1.4), abs=0.05)
