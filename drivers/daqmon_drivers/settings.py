"""The hardware, described as data."""

import re
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)

FULL_SCALE_V = 5.0
# What the simulated breaker can be asked for. They are named here so that a field daemon never loads the simulator.
SIMULATED_CONDITIONS = (
    "normal", "core_jam", "loose_base", "poor_lubrication", "weak_spring", "failed_buffer", "late_impact",
    "missing_impact", "extra_bounce", "cracked_frame", "loose_end_stop", "no_movement",
)  # fmt: skip


def _printable(text: str) -> str:
    if not text.isprintable():
        raise ValueError("must be one line of plain text")
    return text


Name = Annotated[str, Field(min_length=1, max_length=64), AfterValidator(_printable)]
AnyCase = BeforeValidator(lambda word: word.strip().lower() if isinstance(word, str) else word)


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, str_strip_whitespace=True)

    @field_validator("*", mode="before")
    @classmethod
    def _is_no_stray_boolean(cls, value: object, info: ValidationInfo) -> object:
        """pydantic would take `true` for 1."""
        if isinstance(value, bool) and cls.model_fields[str(info.field_name)].annotation is not bool:
            raise ValueError("cannot be true or false")
        return value


class Sensor(Section):
    """The defaults are the papers' CA-YD-182A."""

    name: Name = "A"
    input: int = Field(0, ge=0, le=3)
    sensitivity_mv_per_g: float = Field(20.0, ge=0.1, le=10_000)
    range_g: float | None = Field(None, gt=0)
    serial: Name | None = None

    @property
    def limit_g(self) -> float:
        return self.range_g or min(250.0, 1e3 * FULL_SCALE_V / self.sensitivity_mv_per_g)

    @model_validator(mode="after")
    def _fits_the_module(self) -> Self:
        volts = self.limit_g * self.sensitivity_mv_per_g / 1e3
        if volts > FULL_SCALE_V + 1e-9:
            raise ValueError(f"range_g × sensitivity_mv_per_g is {volts:g} V, beyond the NI 9234's ±{FULL_SCALE_V:g} V")
        return self


class Trigger(Section):
    mode: Annotated[Literal["analog", "digital"], AnyCase] = "analog"
    edge: Annotated[Literal["rising", "falling"], AnyCase] = "rising"
    input: int = Field(3, ge=0, le=3)
    threshold_v: float = Field(2.0, gt=-FULL_SCALE_V, lt=FULL_SCALE_V)
    hysteresis_v: float = Field(1.0, gt=0, lt=FULL_SCALE_V)
    debounce_ms: float = Field(1.0, gt=0, le=20)
    terminal: Name | None = None
    filter_delay_ms: float = Field(1.5, ge=0, le=5)
    vibration_g: float = Field(5.0, gt=0)

    @model_validator(mode="after")
    def _has_its_terminal(self) -> Self:
        if (self.mode == "digital") != (self.terminal is not None):
            raise ValueError('mode = "digital" and a terminal, such as "/cDAQ1/PFI0", go together')
        return self

    @property
    def as_streamed(self) -> "Trigger":
        """How to read a block's command row: a digital edge arrives there as a plain rising pulse."""
        return self if self.mode == "analog" else Trigger(vibration_g=self.vibration_g)


class DeviceSettings(Section):
    kind: Annotated[Literal["ni9234", "simulated"], AnyCase] = "ni9234"
    module: Name = "cDAQ1Mod1"
    chassis: Name | None = None
    settle_s: float = Field(5.0, ge=0, le=30)
    retry_s: float = Field(0.5, gt=0, le=1)

    @property
    def chassis_name(self) -> str:
        """NI names a module after its chassis, unless someone has renamed it."""
        return self.chassis or re.sub(r"Mod\d+$", "", self.module)


class Step(Section):
    """Some operations of the simulated breaker."""

    condition: Annotated[str, AnyCase] = "normal"
    action: Annotated[Literal["open", "close", "reclose"], AnyCase] = "open"
    count: int = Field(1, ge=1, le=1_000_000)
    severity: float = Field(1.0, ge=0, le=5)
    final_severity: float | None = Field(None, ge=0, le=5)  # reached by the last one, for slow wear
    sensor: Name | None = None  # the one pole that has the condition; all by default

    @field_validator("condition")
    @classmethod
    def _is_simulated(cls, condition: str) -> str:
        if condition not in SIMULATED_CONDITIONS:
            raise ValueError(f"choose from {', '.join(SIMULATED_CONDITIONS)}")
        return condition


_TOUR = ("normal", "core_jam", "normal", "extra_bounce", "loose_base", "normal", "poor_lubrication", "normal")


class Scenario(Section):
    seed: int = Field(1, ge=0)
    interval_s: float = Field(2.0, ge=0.4, le=86_400)
    repeat: bool = True
    operations_a_year: int | None = Field(None, ge=2)  # turns the seasons on
    step: tuple[Step, ...] = tuple(Step(condition=condition) for condition in _TOUR)
