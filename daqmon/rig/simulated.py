"""The simulated device, and the model that `run --simulate` trains for it."""

from pathlib import Path

import numpy as np

from daqmon.config import Config
from daqmon.domain.breaker_model import BreakerModel
from daqmon.domain.capture import Channel
from daqmon.rig.simulator_control import Mailbox
from daqmon_drivers.sim.device import SimulatedDevice
from daqmon_drivers.sim.mechanism import Mechanism, records
from daqmon_models.settings import ADVISED_HEALTHY_RECORDS, HEALTHY
from daqmon_models.training.fitting import train_poles
from daqmon_models.waveform import Row, Waveform

# The default script's other faults are left out, so that they show as `new_fault`.
_KNOWN = (HEALTHY, "core_jam", "loose_base")


def simulated_device(config: Config, state_dir: Path | None, paced: bool) -> SimulatedDevice:
    requests = Mailbox(state_dir) if state_dir else None
    return SimulatedDevice(config.sensor, config.trigger, config.simulator, paced, requests)


def bench_model(config: Config, sensors: tuple[Channel, ...]) -> BreakerModel:
    """Train a model on simulated healthy openings and two simulated faults."""
    rng = np.random.default_rng([config.simulator.seed, 3])

    def examples(pole: int, label: str) -> list[Waveform]:
        mechanism = Mechanism.healthy(config.simulator.seed, pole, config.simulator.sister)
        return [Waveform(samples) for samples in records(mechanism, label, ADVISED_HEALTHY_RECORDS, rng)]

    poles = range(len(config.sensor))
    made = {(pole, label): examples(pole, label) for pole in poles for label in _KNOWN}
    rows = [
        Row(label, f"simulated {label} example {number + 1}", [made[pole, label][number] for pole in poles])
        for label in _KNOWN
        for number in range(ADVISED_HEALTHY_RECORDS)
    ]
    models, _ = train_poles(rows, dict.fromkeys(poles, ""), config.model)
    return BreakerModel(
        sensors=sensors,
        openings=tuple(models.values()),
        rest_noise_g=(None,) * len(poles),
        simulated=True,
    )
