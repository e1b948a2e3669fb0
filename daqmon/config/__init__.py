"""The configuration file, and where state is kept."""

import re
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import AfterValidator, BaseModel, Field, ValidationError, ValidationInfo, field_validator, model_validator

from daqmon.base.errors import DaqmonError, error_prefix, first_problem
from daqmon.base.system import BENCH_STATE_DIR, SYSTEM_STATE_DIR
from daqmon.base.text import decode
from daqmon.domain.alarm import EXERCISE_DAYS
from daqmon_drivers.settings import LONGEST_WINDOW_MS, AnyCase, DeviceSettings, Name, Scenario, Section, Sensor, Trigger
from daqmon_models.settings import OUTDOOR_RANGE_C, Settings, TemperatureRange

_MOST_BYTES = 1_000_000
# The model settings that the file states outside [model], each with its table.
_STATED_ELSEWHERE = {"window_ms": "trigger", "temperature_range_c": "conditions"}
_REVIEW_LIMITS = ("pole_spread_ms",)  # of `[limits]`, which a model's review applies too
_FENCE = re.compile(r"^```\w*[ \t]*$", re.MULTILINE)
_QUOTED_OR_HARD_SPACE = re.compile(r"""("[^"\n]*"|'[^'\n]*')|\u00a0""")


_Model = TypeVar("_Model", bound=BaseModel)


def _beside_the_file(path: Path, info: ValidationInfo) -> Path:
    """A path, taken from the folder of the configuration's file, which `load_config` gives as the context."""
    try:
        return Path(info.context or "") / path.expanduser()
    except RuntimeError as error:
        raise ValueError("starts with the home of an unknown user") from error


ConfiguredPath = Annotated[Path, AfterValidator(_beside_the_file)]


class LogSettings(Section):
    """The `[log]` table."""

    format: Annotated[Literal["text", "json"], AnyCase] = "text"
    file: ConfiguredPath | None = None
    heartbeat_s: float = Field(600.0, ge=0.1, le=86_400)


class Limits(Section):
    """The `[limits]` table: the thresholds of alarms that need no model."""

    rest_noise_g: float = Field(0.5, gt=0)
    rest_offset_g: float = Field(2.0, gt=0)
    mains_hum_g: float = Field(0.5, gt=0)
    operations_a_day: int = Field(100, ge=1)
    free_disk_mb: float = Field(500.0, ge=0)
    latest_start_ms: float | None = Field(None, gt=0, le=LONGEST_WINDOW_MS)
    pole_spread_ms: float = Field(5.0, gt=0, le=LONGEST_WINDOW_MS)
    pole_open_s: float = Field(3.0, ge=0.1, le=600)
    exercise_days: float = Field(EXERCISE_DAYS, ge=0, le=36_500)


class ConditionSources(Section):
    """The `[conditions]` table."""

    temperature_file: ConfiguredPath | None = None
    temperature_range_c: TemperatureRange = OUTDOOR_RANGE_C  # that the mechanism meets

    @field_validator("temperature_range_c", mode="before")
    @classmethod
    def _is_two_numbers(cls, value: Any) -> Any:
        if not (isinstance(value, list | tuple) and len(value) == 2 and all(type(c) in (int, float) for c in value)):
            raise ValueError("must be two numbers, the lowest and the highest, such as [-25, 40]")
        return value


class ModelTable(Settings):
    """The `[model]` table: the settings that a model is trained with, and one that only the daemon reads."""

    learn_in_service: bool = Field(True, exclude=True)


class Config(Section):
    """A whole configuration file. `example.toml` describes every key."""

    breaker: Name = "breaker"
    design: Name | None = None
    state_dir: ConfiguredPath | None = None
    device: DeviceSettings = DeviceSettings()
    sensor: tuple[Sensor, ...] = Field((Sensor(),), min_length=1)
    trigger: Trigger = Trigger()
    conditions: ConditionSources = ConditionSources()
    model: ModelTable = Field(ModelTable(), validate_default=True)  # after the two tables that it draws on
    limits: Limits = Limits()
    log: LogSettings = LogSettings()
    simulator: Scenario = Scenario()

    @property
    def state_path(self) -> Path:
        """The state directory. Bench runs stay out of the service's."""
        return self.state_dir or (BENCH_STATE_DIR if self.device.kind == "simulated" else SYSTEM_STATE_DIR)

    def with_keys(self, table: str, **values: object) -> Self:
        """A copy in which some keys of one table have other values."""
        return self.model_copy(update={table: getattr(self, table).model_copy(update=values)})

    @property
    def model_table(self) -> dict[str, Any]:
        """The settings that it states for building and reviewing a model."""
        limits = self.limits.model_dump(include=set(_REVIEW_LIMITS), exclude_unset=True)
        return self.model.model_dump(exclude_unset=True) | limits

    @classmethod
    def from_model_table(cls, table: dict[str, Any]) -> Self:
        """A configuration with this `model_table`, as the status file gives it."""
        homes = _STATED_ELSEWHERE | dict.fromkeys(_REVIEW_LIMITS, "limits")
        tables: dict[str, dict[str, Any]] = {}
        for key, value in table.items():
            tables.setdefault(homes.get(key, "model"), {})[key] = value
        return cls.model_validate(tables)

    @field_validator("model")
    @classmethod
    def _add_settings_from_other_tables(cls, model: ModelTable, info: ValidationInfo) -> ModelTable:
        stated = {}
        for key, table in _STATED_ELSEWHERE.items():
            if key in model.model_fields_set:
                raise ValueError(f"{key} belongs under [{table}]")
            if table in info.data and key in info.data[table].model_fields_set:
                stated[key] = getattr(info.data[table], key)
        return model.model_copy(update=stated)

    @field_validator("sensor", mode="before")
    @classmethod
    def _is_a_list(cls, value: Any) -> Any:
        return [value] if isinstance(value, dict) else value

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        names = [sensor.name for sensor in self.sensor]
        inputs = [sensor.input for sensor in self.sensor]
        if len(set(inputs)) < len(inputs):
            raise ValueError("sensor.input: two sensors share an input")
        if len({name.casefold() for name in [*names, "command"]}) <= len(names):
            raise ValueError('sensor.name: each sensor needs a name of its own, other than "command"')
        if self.trigger.mode == "analog" and self.trigger.input in inputs:
            raise ValueError(
                f"trigger.input: input {self.trigger.input} has a sensor; four sensors need the digital trigger"
            )
        if self.trigger.closing_input in inputs:
            raise ValueError(
                f"trigger.closing_input: input {self.trigger.closing_input} has a sensor; set it to trigger.input,"
                " and wire the closing command there in the opposite polarity"
            )
        for step in self.simulator.step:
            if unknown := step.unknown_sensor(names):
                raise ValueError(f"simulator.step: no sensor is named {unknown!r}")
        return self


def usual_state_dir() -> Path:
    """The state directory where nothing names one: the installed service's if it exists, and else the bench's."""
    return SYSTEM_STATE_DIR if SYSTEM_STATE_DIR.is_dir() else BENCH_STATE_DIR


def validated(model: type[_Model], values: Mapping[str, Any], folder: Path | None = None) -> _Model:
    """A model of a user's values, or a `DaqmonError` that names the first bad one. Paths are taken from `folder`."""
    try:
        return model.model_validate(values, context=folder)
    except ValidationError as error:
        raise DaqmonError(first_problem(error)) from error


def overridden(settings: Settings, **options: object) -> Settings:
    """The settings with those options that were given. A bad one fails now, not after the records have been read."""
    return validated(type(settings), dict(settings) | {name: value for name, value in options.items() if value})


def load_config(path: Path) -> Config:
    """Read and check a configuration file. Paths in it are taken from the file's own folder."""
    with error_prefix(path):
        try:
            return validated(Config, _lower_keys(tomllib.loads(_read_text(path))), path.absolute().parent)
        except (ValueError, RecursionError) as error:
            raise DaqmonError(f"not valid TOML: {error}") from error


def stated_state_dir(path: Path) -> Path | None:
    """The `state_dir` of a configuration file that may be invalid in any other line; None if it gives none."""
    for line in _read_text(path).split("\n"):
        with suppress(ValueError, RecursionError):
            if isinstance(given := _lower_keys(tomllib.loads(line)).get("state_dir"), str):
                return validated(Config, {"state_dir": given}, path.absolute().parent).state_dir
    return None


def _read_text(path: Path) -> str:
    """The file's text, without what an old editor, or copying from a web page, adds. Every line keeps its number."""
    with path.open("rb") as file:
        data = file.read(_MOST_BYTES + 1)
    if len(data) > _MOST_BYTES:
        raise DaqmonError("larger than the 1 MB that a configuration may be")
    text = _FENCE.sub("", re.sub(r"\r\n?", "\n", decode(data)))
    return _QUOTED_OR_HARD_SPACE.sub(lambda found: found[1] or " ", text)


def _lower_keys(value: Any) -> Any:
    if isinstance(value, list):
        return [_lower_keys(item) for item in value]
    if not isinstance(value, dict):
        return value
    lowered = {key.lower(): _lower_keys(item) for key, item in value.items()}
    if len(lowered) < len(value):
        raise DaqmonError(
            f"{next(key for key in value if key != key.lower())} is given twice, in different letter case"
        )
    return lowered
