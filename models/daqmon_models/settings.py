"""What an engineer may set before training. A model keeps the settings it was trained with."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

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


def _known_method(method: str) -> str:
    if method not in METHODS:
        raise ValueError(f"unknown method {method!r}; choose from {', '.join(METHODS)}")
    return method


def _possible_range(range_c: tuple[float, float]) -> tuple[float, float]:
    coldest_c, hottest_c = POSSIBLE_C
    if not coldest_c <= range_c[0] <= range_c[1] <= hottest_c:
        raise ValueError(f"must give the lowest first, and both between {coldest_c} and {hottest_c} °C")
    return range_c


TemperatureRange = Annotated[tuple[float, float], AfterValidator(_possible_range)]


@dataclass(kw_only=True, eq=False, repr=False)
class Parameters:
    """The keys of `Settings`. They are also the estimator's parameters, which scikit-learn wants kept unchecked."""

    method: Annotated[str, _ANY_CASE, AfterValidator(_known_method)] = DEFAULT_METHOD
    false_alarm_percent: Annotated[float, Field(ge=0.01, le=20)] = 0.5
    delay_tolerance_ms: Annotated[float, Field(gt=0, le=50)] = 2.0
    stroke_tolerance_percent: Annotated[float, Field(gt=0, le=50)] = 3.0
    impact_tolerance_ms: Annotated[float, Field(gt=0, le=20)] = 0.8
    level_tolerance_db: Annotated[float, Field(gt=0, le=20)] = 1.0
    frequency_tolerance_percent: Annotated[float, Field(ge=0, le=3)] = 0.5
    segment_by: Annotated[Literal["ts", "tp"], _ANY_CASE] = "ts"
    temperature_range_c: TemperatureRange = OUTDOOR_RANGE_C  # that the mechanism meets
    window_ms: Annotated[float, Field(ge=RECORD_MS, le=LONGEST_RECORD_MS)] = RECORD_MS


class Settings(BaseModel, Parameters):
    """The method and its tolerances, checked. A change smaller than its tolerance raises no alarm."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @property
    def false_alarm_rate(self) -> float:
        return self.false_alarm_percent / 100
