"""What every method is given."""

from dataclasses import dataclass

import numpy as np

from daqmon_models.arrays import RECORD_SAMPLES, Floats
from daqmon_models.conditions import UNKNOWN_CONDITIONS, Conditions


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
