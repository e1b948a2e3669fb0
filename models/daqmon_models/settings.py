"""What an engineer may set before training. A model keeps the settings it was trained with."""

from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator

from daqmon_models.arrays import LONGEST_RECORD_MS, RECORD_MS
from daqmon_models.diagnosis import NO_MOVEMENT, Verdict

DEFAULT_METHOD = "aligned-mlc"
METHODS = (DEFAULT_METHOD, "segment-oro", "vmd-mlc")
HEALTHY = "normal"
RESERVED_LABELS = frozenset({NO_MOVEMENT, *(verdict.value for verdict in Verdict)}) - {HEALTHY}
OUTDOOR_RANGE_C = (-25.0, 40.0)
LEAST_HEALTHY_RECORDS = 5
ADVISED_HEALTHY_RECORDS = 10
SMALLEST_JAM_MS = 6.0  # the delay that every set of healthy records should be tight enough to find
LEAST_FAULT_RECORDS = 4  # for the papers' methods; the default method needs one
MOST_RECORDS_A_CLASS = 1_000

POSSIBLE_C = (-70, 100)  # of a mechanism, wherever a user gives its temperature
_ANY_CASE = BeforeValidator(lambda word: word.strip().lower() if isinstance(word, str) else word)


class TrainingError(ValueError):
    """The records cannot give a model. The message says why."""


class Settings(BaseModel):
    """The method and its tolerances. A change smaller than its tolerance raises no alarm."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    method: Annotated[str, _ANY_CASE] = DEFAULT_METHOD
    false_alarm_percent: float = Field(0.5, ge=0.01, le=20)
    delay_tolerance_ms: float = Field(2.0, gt=0, le=50)
    stroke_tolerance_percent: float = Field(3.0, gt=0, le=50)
    impact_tolerance_ms: float = Field(0.8, gt=0, le=20)
    level_tolerance_db: float = Field(1.0, gt=0, le=20)
    frequency_tolerance_percent: float = Field(0.5, ge=0, le=3)
    segment_by: Annotated[Literal["ts", "tp"], _ANY_CASE] = "ts"
    temperature_range_c: tuple[float, float] = OUTDOOR_RANGE_C  # that the mechanism meets
    window_ms: float = Field(RECORD_MS, ge=RECORD_MS, le=LONGEST_RECORD_MS)

    @field_validator("method")
    @classmethod
    def _is_known(cls, method: str) -> str:
        if method not in METHODS:
            raise ValueError(f"unknown method {method!r}; choose from {', '.join(METHODS)}")
        return method

    @field_validator("temperature_range_c")
    @classmethod
    def _is_a_range(cls, range_c: tuple[float, float]) -> tuple[float, float]:
        if not POSSIBLE_C[0] <= range_c[0] <= range_c[1] <= POSSIBLE_C[1]:
            raise ValueError("give the lowest and then the highest temperature, from {} to {} °C".format(*POSSIBLE_C))
        return range_c

    @property
    def false_alarm_rate(self) -> float:
        return self.false_alarm_percent / 100
