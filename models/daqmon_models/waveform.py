"""What every method is given: a sensor's waveform, the circumstances of its operation, and its label for training."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from pydantic import BaseModel, ConfigDict

from daqmon_models.arrays import RECORD_SAMPLES, Floats, samples_in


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

    def in_window(self, window_ms: float) -> "Waveform":
        """The waveform taken to a model's window, whatever window it was captured with."""
        samples = samples_in(window_ms)
        return self if samples == self.window_samples else replace(self, window_samples=samples)


@dataclass(frozen=True, eq=False)
class Row:
    """One labelled operation. Rows are told apart by identity, so two may have the same name."""

    label: str
    name: str  # to show
    waveforms: Sequence[Waveform]  # one for each pole
    # The poles that its label counts for. None means all for a healthy row, and the abnormal ones for a fault.
    poles: frozenset[int] | None = None
    # A fault's example keeps these.
    origin: str = ""  # such as "event 22 on CB7"; by default its name
    breaker: str = ""
    note: str = ""
    digest: str = ""

    def counts_for(self, pole: int) -> bool:
        return self.poles is None or pole in self.poles
