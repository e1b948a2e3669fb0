"""Draws docs/fault.png, the README's picture of a synthetic fault against its baseline. It needs matplotlib."""

import matplotlib.pyplot as plt
import numpy as np

from benchmarks.field import Site, trained
from daqmon_models.explain.plot_data import comparison_plots

if __name__ == "__main__":
    site = Site("spring", design=20, full_rig=True, rng=np.random.default_rng(0))
    model = trained(site.afternoon())
    day = site.world.Conditions(model.reference.nominal.temperature_c)
    waveform = site.waveform(site.world.FAULTS["weak_opening_spring"](site.healthy, 1.0), day)
    curve, found = comparison_plots(model.compare(waveform)).envelope, model.diagnose(waveform)

    figure, plot = plt.subplots(figsize=(8, 2.6), layout="constrained")
    plot.fill_between(curve.x, curve.low, curve.high, color="#b9d8c2", label="20 healthy openings")
    plot.plot(curve.x, curve.own, color="#b3261e", linewidth=1.2, label="this opening")
    plot.set(xlim=(0, 110), ylim=(-15, 40), xlabel="ms after the command", ylabel="Vibration, dB re 1 g")
    plot.set_title(f"{found.verdict}: {found.evidence[0]} (a weak spring, synthetic)", loc="left", fontsize=11)
    plot.legend(loc="upper right", frameon=False)
    plot.spines[["top", "right"]].set_visible(False)
    figure.savefig("docs/fault.png", dpi=110)
