"""From labelled captures to a breaker's model."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from daqmon.base.errors import DaqmonError
from daqmon.domain.breaker_model import BreakerModel
from daqmon.domain.capture import Capture
from daqmon.domain.channel import setup_difference
from daqmon_models.settings import HEALTHY, Settings, TrainingError
from daqmon_models.training.fitting import Each, one_by_one, train

Captures = Mapping[str, Mapping[str, Capture]]  # by label, then by a name to show


@dataclass(frozen=True)
class Trained:
    model: BreakerModel
    left_out: dict[str, str]
    notes: list[str]


def train_model(captures: Captures, settings: Settings, each: Each = one_by_one) -> Trained:
    """The set-up that most healthy captures share is the model's; captures from any other are left out."""
    healthy = list(captures.get(HEALTHY, {}).values())
    if not healthy:
        raise DaqmonError("there are no healthy records to learn from")
    everything = {name: capture for members in captures.values() for name, capture in members.items()}
    simulated = [name for name, capture in everything.items() if capture.context.simulated]
    if 0 < len(simulated) < len(everything):
        raise DaqmonError(f"{simulated[0]} is simulated and others are not; simulated data never enters a field model")

    def backing(candidate: Capture) -> tuple[int, bool]:
        sensors = candidate.context.sensors
        return sum(not setup_difference(sensors, other.context.sensors) for other in healthy), bool(sensors[0].identity)

    sensors = max({c.context.sensors: c for c in healthy}.values(), key=backing).context.sensors
    differences = {name: setup_difference(sensors, capture.context.sensors) for name, capture in everything.items()}
    left_out = {name: f"another sensor set-up: {why}" for name, why in differences.items() if why}
    notes: list[str] = []
    parts, noises_g = [], []
    for index, sensor in enumerate(sensors):
        prefix = f"sensor {sensor.name}: " if len(sensors) > 1 else ""
        records = {
            label: {name: capture.waveforms[index] for name, capture in members.items() if not differences[name]}
            for label, members in captures.items()
        }
        try:
            training = train(records, settings, each)
        except TrainingError as error:
            raise DaqmonError(f"{prefix}{error}") from error
        parts.append(training.model)
        left_out = {name: prefix + why for name, why in training.left_out.items()} | left_out
        notes += [prefix + note for note in training.notes]
        # Only the rig's own captures say how this sensor sounds at rest.
        noises = [c.context.rest_noise_g[index] for c in healthy if c.context.sensors == sensors and sensor.identity]
        noises_g.append(float(np.median(known)) if (known := [noise for noise in noises if noise]) else None)
    model = BreakerModel(
        sensors=sensors, openings=tuple(parts), rest_noise_g=tuple(noises_g), simulated=bool(simulated)
    )
    return Trained(model, left_out, notes)
