"""The figures that are measured from each operation.

The log, the page, the trend, the export and the metrics all read `MEASURES`. A new one needs a field and a row here.
"""

from dataclasses import dataclass

from pydantic import BaseModel, ConfigDict


class Measures(BaseModel):
    """Changes from the healthy reference, and the distance from it. The names are JSON keys, and are archived."""

    model_config = ConfigDict(frozen=True)

    delay_ms: float
    duration_ms: float
    level_db: float
    distance: float


@dataclass(frozen=True)
class Measure:
    key: str  # its field in `Measures`
    name: str  # in a sentence or a heading
    unit: str
    title: str  # above a plot
    metric: str  # for Prometheus, in base units
    metric_scale: float = 1.0
    signed: bool = True  # whether it can depart either way

    @property
    def heading(self) -> str:
        return f"{self.name} {self.unit}".strip()

    def of(self, measures: Measures) -> float | None:
        """None where the rig or the model cannot measure it."""
        value: float | None = getattr(measures, self.key)
        return value


DELAY = Measure("delay_ms", "delay", "ms", "Delay, ms", "last_delay_seconds", 1e-3)
DURATION = Measure("duration_ms", "duration", "ms", "Change in duration, ms", "last_duration_change_seconds", 1e-3)
LEVEL = Measure("level_db", "level", "dB", "Change in level, dB", "last_level_change_decibels")
DISTANCE = Measure("distance", "distance", "", "Distance from the baseline", "last_distance_ratio", signed=False)

MEASURES = (DELAY, DURATION, LEVEL, DISTANCE)
