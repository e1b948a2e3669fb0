"""The figures that are measured from each operation.

The log, the page, the trend, the export and the metrics all read `MEASURES`. A new one needs a field and a row here,
and its readout in `classifier/reference.py`.
"""

from dataclasses import dataclass

from pydantic import BaseModel, ConfigDict

COMPENSATED = "compensated_"  # before a raw measure's key
AS_MEASURED = ("start_ms", "peak_g", "delay_ms", "duration_ms", "level_db", "pitch_percent", "distance")
_TO_BASE_UNIT = {"ms": 1e-3, "%": 1e-2}


class Measures(BaseModel):
    """Changes from the healthy reference, and the distance from it. The names are JSON keys, and are archived."""

    model_config = ConfigDict(frozen=True)

    # These two need no model.
    start_ms: float | None = None  # from the command
    peak_g: float | None = None
    delay_ms: float | None = None  # None for a closing whose command is not wired
    duration_ms: float | None = None
    level_db: float | None = None
    distance: float | None = None
    # Less what the temperature, the supply and the rest account for. These are what is judged.
    compensated_delay_ms: float | None = None
    compensated_duration_ms: float | None = None
    compensated_level_db: float | None = None
    damping_percent: float | None = None
    armature_ms: float | None = None
    tilt_db: float | None = None  # of the spectrum, an octave
    last_impact_db: float | None = None  # against the other impacts
    pitch_percent: float | None = None  # as measured, since it is the thermometer where there is no other


@dataclass(frozen=True)
class Measure:
    """How one field of `Measures` is named, shown and exported."""

    key: str  # its field in `Measures`
    name: str  # in a sentence or a heading
    unit: str
    title: str  # above a plot
    metric: str  # for Prometheus, in base units
    signed: bool = True  # whether it can depart either way

    @property
    def heading(self) -> str:
        return f"{self.name} {self.unit}".strip()

    @property
    def metric_scale(self) -> float:
        """The factor from `unit` to the metric's."""
        return _TO_BASE_UNIT.get(self.unit, 1.0)

    @property
    def is_compensated(self) -> bool:
        """Whether the conditions are allowed for in it, though its name does not say so."""
        return self.key not in AS_MEASURED and not self.key.startswith(COMPENSATED)

    def of(self, measures: Measures) -> float | None:
        """This measure's value, or None where the rig or the model cannot measure it."""
        value: float | None = getattr(measures, self.key)
        return value

    def compensated(self, measures: Measures) -> float | None:
        """Its value with the conditions allowed for, or None if there is no such figure."""
        if self.is_compensated:
            return self.of(measures)
        return vars(measures).get(COMPENSATED + self.key)

    def judged(self, measures: Measures) -> float | None:
        """Its compensated value where there is one, and otherwise its raw one."""
        compensated = self.compensated(measures)
        return self.of(measures) if compensated is None else compensated


DELAY = Measure("delay_ms", "delay", "ms", "Delay, ms", "last_delay_seconds")
DURATION = Measure("duration_ms", "duration", "ms", "Change in duration, ms", "last_duration_change_seconds")
LEVEL = Measure("level_db", "level", "dB", "Change in level, dB", "last_level_change_decibels")
DISTANCE = Measure("distance", "distance", "", "Distance from the baseline", "last_distance_ratio", signed=False)

COMPENSATED_DELAY = Measure(
    "compensated_delay_ms", "compensated delay", "ms", "Start after compensation, ms", "last_compensated_delay_seconds"
)
COMPENSATED_DURATION = Measure(
    "compensated_duration_ms",
    "compensated duration",
    "ms",
    "Compensated change in duration, ms",
    "last_compensated_duration_change_seconds",
)
ARMATURE = Measure("armature_ms", "armature", "ms", "Change in the armature's time, ms", "last_armature_change_seconds")

# A measure has a name above only if some rule singles it out.
MEASURES = (
    DELAY,
    DURATION,
    LEVEL,
    DISTANCE,
    COMPENSATED_DELAY,
    COMPENSATED_DURATION,
    Measure(
        "compensated_level_db",
        "compensated level",
        "dB",
        "Compensated change in level, dB",
        "last_compensated_level_change_decibels",
    ),
    Measure("damping_percent", "damping", "%", "Change in damping, %", "last_damping_change_ratio"),
    ARMATURE,
    Measure("tilt_db", "tilt", "dB/octave", "Change in spectral tilt, dB an octave", "last_tilt_change_decibels"),
    Measure("last_impact_db", "last impact", "dB", "Change in the last impact, dB", "last_end_impact_change_decibels"),
    Measure("pitch_percent", "pitch", "%", "Change in pitch, %", "last_pitch_change_ratio"),
    Measure("start_ms", "start", "ms", "Start after the command, ms", "last_start_seconds", signed=False),
    Measure("peak_g", "peak", "g", "Peak, g", "last_peak_g", signed=False),
)
# Those that are plotted and followed. A raw measure stands for its compensated one too.
MAIN_MEASURES = tuple(measure for measure in MEASURES if not measure.key.startswith(COMPENSATED))
