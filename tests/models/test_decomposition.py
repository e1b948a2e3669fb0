import numpy as np
import pytest
from vmdpy import VMD

from daqmon_models import choose_modes, vmd
from daqmon_models.features.levels import lsvd
from daqmon_models.signal import decomposition
from daqmon_models.signal.fused_kernel import fused_kernel
from tests.support.signals import RATE_HZ, TABLE_1, made, table_1


@pytest.fixture(params=[decomposition.numpy_kernel, fused_kernel], ids=["numpy", "fast"])
def _each_kernel(request, monkeypatch):
    monkeypatch.setattr(decomposition, "kernel", lambda _: request.param)


@pytest.fixture(scope="module")
def by_vmdpy():
    return VMD(table_1(0)[1], 2000, 0, 5, 0, 1, 1e-9)


@pytest.mark.usefixtures("_each_kernel")
class TestEachKernel:
    def test_table_1_is_recovered_in_every_noise_draw(self):
        for seed in range(20):
            events, signal = table_1(seed)
            found = vmd(signal, RATE_HZ, modes=5)
            assert found.center_hz == pytest.approx(TABLE_1[:, 2], rel=0.02)
            assert min(np.corrcoef(mode, event)[0, 1] for mode, event in zip(found.modes, events, strict=True)) > 0.95

    def test_the_distance_rule_picks_five_modes(self):
        assert [choose_modes(table_1(seed)[1], RATE_HZ) for seed in range(3)] == [5, 5, 5]

    def test_a_uniform_start_agrees_with_vmdpy(self, by_vmdpy):
        signal = table_1(0)[1]
        theirs, _, centers = by_vmdpy
        theirs = theirs[np.argsort(centers[-1])]
        ours = vmd(signal, RATE_HZ, modes=5, init="uniform", tolerance=0, max_iterations=len(centers) - 1).modes
        assert (np.linalg.norm(ours - theirs, axis=1) / np.linalg.norm(theirs, axis=1)).max() < 0.001

    def test_no_tolerance_runs_every_iteration(self):
        assert vmd(table_1(0)[1], RATE_HZ, 5, tolerance=0, max_iterations=77).iterations == 77

    @pytest.mark.parametrize("signal", [np.zeros(3_840), np.full(3_840, 3.0), np.array([1.0, -1.0, 2.0])])
    def test_degenerate_signals_give_finite_modes(self, signal):
        found = vmd(signal, RATE_HZ)
        assert found.modes.shape == (10, len(signal))
        assert np.isfinite(found.modes).all()

    def test_scale_changes_nothing(self):
        [signal] = made("normal", 1)
        assert vmd(1e-9 * signal, RATE_HZ).modes * 1e9 == pytest.approx(vmd(signal, RATE_HZ).modes, abs=1e-6)


@pytest.mark.parametrize(
    ("signal", "options", "cause"),
    [
        ([1, np.nan], {}, "NaN"),
        ([[1, 2]], {}, r"shape \(samples,\)"),
        ([1, 2], {"modes": 0}, "positive"),
        ([1, 2], {"init": "x"}, "init"),
    ],
)
def test_bad_arguments_are_named(signal, options, cause):
    with pytest.raises(ValueError, match=cause):
        vmd(signal, RATE_HZ, **options)


def test_lsvd_is_each_blocks_largest_singular_value():
    modes = np.random.default_rng(0).normal(size=(10, 3_840))
    assert lsvd(modes) == pytest.approx([np.linalg.svd(block)[1][0] for block in np.split(modes, 30, axis=1)])
