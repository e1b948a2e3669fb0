"""The constants that features depend on. A model keeps those that it was fitted with, and is always read by them."""

from pydantic import Field, PositiveFloat

from daqmon_models.arrays import Stored
from daqmon_models.signal.interference import HUM_HZ


class Recipe(Stored):
    """The defaults are what a new model gets. None turns a step off."""

    hum_hz: tuple[float, float] = HUM_HZ
    spike_ratio: float | None = Field(6.5, gt=1)  # to the rms on both sides
    noise_margin: float | None = Field(3.0, gt=0)  # what is judged stands this far above the background, in power
    # Shares of the usual peak. Noise above the first makes a change of shape doubtful, and above the second, health.
    doubtful_noise: float = 0.05
    drowning_noise: float | None = 0.05

    vmd_alpha: float = Field(2000.0, gt=0)
    vmd_tolerance: float = Field(0.0, ge=0)
    vmd_iterations: int = Field(8, ge=1, le=500)  # few, as they start from centres that have already converged

    predictor_taps: int = Field(40, ge=1, le=256)
    predictor_loading: float = 1.03  # stops the filter from raising empty bands without limit
    impact_range_db: float = 38.0  # anything further below the strongest impact is background
    least_rise_db: float = Field(4.0, gt=0)  # of an impact
    impact_spacing_ms: float = Field(3.0, ge=1)  # two rises closer than this are one impact
    reach_ms: float = Field(6.0, gt=0)  # how far one impact is followed from where the others put it
    stretch_penalty: float = 0.3  # among equal fits, the least stretch is the likeliest
    # With this many impacts, the first is taken for the trip's release, and is timed apart from the stroke.
    impacts_for_release: int | None = Field(4, ge=3)
    # A lone impact may have several rises, so it is timed by when this share of the energy has arrived.
    arrival_share: float | None = Field(0.02, gt=0, lt=1)
    rings_for_ms: float | None = 2.0  # a rise that is gone by then is no extra impact
    splice_ms: float | None = 1.25  # the modes are aligned by cutting them this long before each impact

    pitch_range_percent: float = Field(25.0, gt=0, le=50)
    line_band_hz: tuple[float, float] = (400.0, 11_000.0)
    line_levelling_db: float = 25.0  # how far the ringing is raised as it dies, so that all of it counts
    # A line's width in Hz; the breadth in Hz beyond which a rise is no line; and how many dB deep a gap is followed.
    broad_lines: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = (25.0, 200.0, 20.0)
    fine_lines: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = (12.0, 60.0, 2.0)
    decay_range_db: float = 45.0  # how far below its peak a mode's decay is followed

    # How far below its own mean each curve is floored.
    envelope_range_db: float = 24.0
    mode_range_db: float = 25.0
    spectrum_range_db: float = 35.0
    local_range_db: float = 25.0
    quiet_window_share: float = 3e-3  # of the mean window's power, added to each so that a silent one has no shape
