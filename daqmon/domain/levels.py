"""A sensor's noise, offset and hum at rest."""

from pydantic import BaseModel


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
