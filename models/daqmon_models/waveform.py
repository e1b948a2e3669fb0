"""What every method is given: one sensor's waveform, and the circumstances of its operation."""

from dataclasses import dataclass

import numpy as np
from pydantic import BaseModel, ConfigDict

from daqmon_models.arrays import RECORD_SAMPLES, Floats


class Conditions(BaseModel):
    """An operation's temperature in °C, rest in hours and command level in volts; None where not measured."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    # The names are JSON keys, and are archived.
    temperature_c: float | None = None
    idle_h: float | None = None  # since the breaker last moved
    command_v: float | None = None  # the isolator's level, which follows the supply if the isolator is linear


UNKNOWN_CONDITIONS = Conditions()


@dataclass(frozen=True)
class Waveform:
    """One sensor's view of one operation, in g at 25.6 kS/s."""

    samples_g: Floats  # from the command on
    before_g: Floats | None = None  # just before the command
    rest_noise_g: float | None = None  # rms at the quietest time in the second before the command
    range_g: float | None = None
    coil_a: Floats | None = None  # the coil's current, from the command on
    conditions: Conditions = UNKNOWN_CONDITIONS
    timed: bool = True  # False if its time zero is where its own vibration passed a trigger level, with no command
    window_samples: int = RECORD_SAMPLES  # how many of `samples_g` were meant to be captured

    @property
    def window(self) -> Floats:
        return np.asarray(self.samples_g[: self.window_samples], dtype=np.float64)
