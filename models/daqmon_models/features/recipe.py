"""The constants that features depend on. A model keeps those that it was fitted with, and is always read by them."""

from pydantic import Field

from daqmon_models.arrays import Stored


class Recipe(Stored):
    """The defaults are what a new model gets."""

    # Nothing passes below the first frequency, and everything above the second.
    hum_hz: tuple[float, float] = (130.0, 250.0)

    vmd_alpha: float = Field(2000.0, gt=0)
    vmd_tolerance: float = Field(1e-4, ge=0)
    vmd_iterations: int = Field(50, ge=1, le=500)

    predictor_taps: int = Field(64, ge=1, le=256)
    predictor_loading: float = 1.003  # stops the filter from raising empty bands without limit
    impact_range_db: float = 36.0  # anything further below the strongest impact is background
    least_rise_db: float = Field(4.0, gt=0)  # of an impact
    reach_ms: float = Field(6.0, gt=0)  # how far one impact is followed from where the others put it
    stretch_penalty: float = 0.3  # among equal fits, the least stretch is the likeliest

    # How far below its own mean each curve is floored.
    envelope_range_db: float = 27.0
    spectrum_range_db: float = 35.0
    local_range_db: float = 25.0
    quiet_window_share: float = 1e-3  # of the mean window's power, added to each so that a silent one has no shape
