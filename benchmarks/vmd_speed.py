"""VMD at equal work: 3,840 samples, 10 modes, 499 iterations."""

from unittest.mock import patch

import modewise
from vmdpy import VMD

from benchmarks.common import best_ms, table
from daqmon_models import vmd
from daqmon_models.signal import decomposition
from daqmon_models.signal.fused_kernel import fused_kernel
from tests.support.signals import RATE_HZ, made

ITERATIONS = 499


def ours_ms(signal, kernel):
    with patch.object(decomposition, "kernel", lambda _: kernel):
        return best_ms(lambda: vmd(signal, RATE_HZ, 10, init="uniform", tolerance=0, max_iterations=ITERATIONS), 15)


if __name__ == "__main__":
    [signal] = made("normal", 1)
    assert len(VMD(signal, 2000, 0, 10, 0, 1, 0)[2]) == ITERATIONS
    options = {"init": "uniform", "tolerance": 1e-300, "tau": 0, "max_iterations": ITERATIONS}
    times_ms = {
        "vmdpy": best_ms(lambda: VMD(signal, 2000, 0, 10, 0, 1, 0), 3),
        "modewise": best_ms(lambda: modewise.vmd(signal[None], RATE_HZ, 10, 2000, **options), 15),
        "daqmon, plain": ours_ms(signal, decomposition.numpy_kernel),
        "daqmon, `fast`": ours_ms(signal, fused_kernel),
    }
    rows = [[name, ms, times_ms["vmdpy"] / ms, times_ms["modewise"] / ms] for name, ms in times_ms.items()]
    table("VMD, best of several runs (synthetic)", ["", "ms", "× vmdpy", "× modewise"], rows)
