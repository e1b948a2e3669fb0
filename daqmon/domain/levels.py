"""The levels of each input: at rest, and at this moment. The daemon publishes both, so a tap test needs no outage."""

from pydantic import BaseModel

HOLD_S = 3.0  # a peak is held for longer than the page takes to refresh


class SensorLevels(BaseModel):
    name: str
    noise_g: float | None = None
    offset_g: float | None = None
    hum_g: float | None = None

    @property
    def summary(self) -> str:
        if self.noise_g is None:
            return "not measured yet"
        return f"noise {self.noise_g:.2g} g rms, offset {self.offset_g or 0:+.3f} g, hum {self.hum_g or 0:.3f} g"


class SensorPeak(BaseModel):
    """One accelerometer's largest swing in the last `HOLD_S`."""

    name: str
    peak_g: float


class CommandState(BaseModel):
    """One command line. Voltages are as the module reads them, and a closing on a shared input has its sign turned."""

    name: str  # "opening" or "closing"
    is_on: bool
    level_v: float  # now
    peak_v: float  # the furthest in the direction of a command, in the last `HOLD_S`
    count: int  # of commands since acquisition began

    def __str__(self) -> str:
        return f"{self.name} command {'on' if self.is_on else 'off'}, {self.level_v:z.2f} V, {self.count} seen"


class LiveLevels(BaseModel):
    """The state of every input. Both lists are empty until samples arrive."""

    sensors: list[SensorPeak] = []
    commands: list[CommandState] = []

    def __str__(self) -> str:
        peaks = (f"{sensor.name} {sensor.peak_g:7.2f} g" for sensor in self.sensors)
        return "  ".join([*peaks, *map(str, self.commands)])
