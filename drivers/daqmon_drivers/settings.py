"""The configuration's tables that describe the hardware and the simulator."""

import re
import unicodedata
from collections.abc import Collection, Iterator
from typing import Annotated, Any, Literal, Self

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

from daqmon_drivers.device import to_samples

FULL_SCALE_V = 5.0
DEFAULT_WINDOW_MS, LONGEST_WINDOW_MS = 150.0, 500.0
_ISOLATOR_THRESHOLD_V, _ISOLATOR_HYSTERESIS_V = 2.0, 1.0
_PROBE_THRESHOLD_A = 0.3  # far above a trip circuit's supervision, and below the dip of a 1 A coil on a weak battery
_MOST_ZERO_A, _MOST_ZERO_V = 1.0, 0.1  # a probe that rests beyond both is carrying a current
# What the simulated breaker can be asked for. They are named here so that a field daemon never loads the simulator.
SIMULATED_FAULTS = (
    "normal", "core_jam", "loose_base", "poor_lubrication", "weak_spring", "failed_buffer", "late_impact",
    "missing_impact", "extra_bounce", "cracked_frame", "loose_end_stop", "no_movement",
)  # fmt: skip


_JOINERS = str.maketrans("", "", "\u200c\u200d")  # unprintable, yet part of Persian words and of some emoji


def _plain_name(text: str) -> str:
    """Normalise a name, so that names that look alike are alike, whichever keyboard typed them."""
    name = "".join(" " if unicodedata.category(one) == "Zs" else one for one in unicodedata.normalize("NFC", text))
    if not name.translate(_JOINERS).isprintable():
        raise ValueError("must be one line of plain text")
    return name


def _plain_choice(word: object) -> object:
    return unicodedata.normalize("NFKC", word).strip().removesuffix(".").lower() if isinstance(word, str) else word


Name = Annotated[str, Field(min_length=1, max_length=64), AfterValidator(_plain_name)]
Note = Annotated[str, Field(min_length=1, max_length=200), AfterValidator(_plain_name)]
AnyCase = BeforeValidator(_plain_choice)


class Section(BaseModel):
    """A table of the configuration. It refuses unknown keys, and cannot be changed."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, str_strip_whitespace=True)

    @field_validator("*", mode="before")
    @classmethod
    def _is_no_stray_boolean(cls, value: object, info: ValidationInfo) -> object:
        """Refuse `true` for a number, which pydantic would take for 1."""
        if isinstance(value, bool) and cls.model_fields[str(info.field_name)].annotation is not bool:
            raise ValueError("cannot be true or false")
        return value


class Sensor(Section):
    """One accelerometer. The defaults are those of the papers' CA-YD-182A."""

    name: Name = "A"
    input: int = Field(0, ge=0, le=3)
    sensitivity_mv_per_g: float = Field(20.0, ge=0.1, le=10_000)
    range_g: float | None = Field(None, gt=0)
    serial: Name | None = None
    # For the commissioning record. A model does not check these two.
    position: Note | None = None
    mounting: Note | None = None

    @property
    def limit_g(self) -> float:
        return self.range_g or min(250.0, 1e3 * FULL_SCALE_V / self.sensitivity_mv_per_g)

    @model_validator(mode="after")
    def _fits_the_module(self) -> Self:
        volts = self.limit_g * self.sensitivity_mv_per_g / 1e3
        if volts > FULL_SCALE_V + 1e-9:
            raise ValueError(f"range_g × sensitivity_mv_per_g is {volts:g} V, beyond the NI 9234's ±{FULL_SCALE_V:g} V")
        return self


def _usual_threshold_v(given: dict[str, Any]) -> float:
    scale = given.get("amperes_per_volt")
    return _PROBE_THRESHOLD_A / scale if scale else _ISOLATOR_THRESHOLD_V


def _usual_hysteresis_v(given: dict[str, Any]) -> float:
    return abs(given.get("threshold_v", 0.0)) / 2 if given.get("amperes_per_volt") else _ISOLATOR_HYSTERESIS_V


class Trigger(Section):
    """The `[trigger]` table: how the commands are wired and detected."""

    mode: Annotated[Literal["analog", "digital"], AnyCase] = "analog"
    edge: Annotated[Literal["rising", "falling"], AnyCase] = "rising"
    input: int = Field(3, ge=0, le=3)
    closing_input: int | None = Field(None, ge=0, le=3)
    amperes_per_volt: float | None = Field(None, ge=0.1, le=1_000)
    threshold_v: float = Field(default_factory=_usual_threshold_v, gt=-FULL_SCALE_V, lt=FULL_SCALE_V)
    hysteresis_v: float = Field(default_factory=_usual_hysteresis_v, gt=0, lt=FULL_SCALE_V)
    debounce_ms: float = Field(1.0, gt=0, le=20)
    terminal: Name | None = None
    filter_delay_ms: float = Field(1.5, ge=0, le=5)
    vibration_g: float = Field(5.0, gt=0)
    window_ms: float = Field(DEFAULT_WINDOW_MS, ge=DEFAULT_WINDOW_MS, le=LONGEST_WINDOW_MS)
    single_pole: bool = False

    @model_validator(mode="after")
    def _can_be_wired(self) -> Self:
        if (self.mode == "digital") != (self.terminal is not None):
            raise ValueError('mode = "digital" and a terminal, such as "/cDAQ1/PFI0", go together')
        if self.mode == "digital" and (self.closing_input is not None or self.amperes_per_volt):
            raise ValueError('closing_input and amperes_per_volt need mode = "analog"')
        if (self.is_shared or self.amperes_per_volt) and not self.rests_at_zero:
            raise ValueError(
                "a probe or a shared input rests at 0 V, so threshold_v must lie further from zero than"
                " hysteresis_v, on the side that edge names"
            )
        return self

    @property
    def window_samples(self) -> int:
        """The length of a capture, from its trigger on."""
        return to_samples(self.window_ms / 1e3)

    @property
    def sign(self) -> int:
        """The factor, 1 or -1, that makes a command a rising signal."""
        return 1 if self.edge == "rising" else -1

    @property
    def on_v(self) -> float:
        """The threshold, for volts multiplied by `sign`. A probe's is a distance from its zero."""
        return abs(self.threshold_v) if self.amperes_per_volt else self.sign * self.threshold_v

    @property
    def off_v(self) -> float:
        return self.on_v - self.hysteresis_v

    @property
    def rests_at_zero(self) -> bool:
        """Whether the line rests at 0 V, so that a command can have an opposite polarity."""
        return self.off_v > 0

    @property
    def most_zero_v(self) -> float:
        """How far from 0 V a probe may rest."""
        return max(_MOST_ZERO_A / (self.amperes_per_volt or 1), _MOST_ZERO_V)

    @property
    def is_shared(self) -> bool:
        return self.closing_input == self.input

    @property
    def inputs(self) -> tuple[int, ...]:
        """The module's inputs that carry commands, in the order of a block's command rows."""
        if self.closing_input is None or self.is_shared:
            return (self.input,)
        return (self.input, self.closing_input)

    @property
    def as_streamed(self) -> "Trigger":
        """How to read a block's command row: a digital edge arrives there as a plain rising pulse."""
        return self if self.mode == "analog" else Trigger(vibration_g=self.vibration_g, window_ms=self.window_ms)


class DeviceSettings(Section):
    """The `[device]` table."""

    kind: Annotated[Literal["ni9234", "simulated"], AnyCase] = "ni9234"
    module: Name = "cDAQ1Mod1"
    chassis: Name | None = None
    settle_s: float = Field(5.0, ge=0, le=30)
    retry_s: float = Field(0.5, gt=0, le=1)

    @property
    def chassis_name(self) -> str:
        """The chassis's name. NI names a module after its chassis, unless someone has renamed it."""
        return self.chassis or re.sub(r"Mod\d+$", "", self.module)


_STAGES = {
    "open": ("opening",),
    "close": ("closing",),
    "cycle": ("opening", "closing"),
    "reclose": ("opening", "closing", "close_open"),
    "tap": (),
}


class Step(Section):
    """One step of the simulator's script: a number of operations with one fault, or with none."""

    condition: Annotated[str, AnyCase] = "normal"  # the fault, under the key that the manual gives it
    action: Annotated[Literal["open", "close", "cycle", "reclose", "tap"], AnyCase] = "open"  # a cycle opens and closes
    stage: Annotated[Literal["opening", "closing", "close_open"] | None, AnyCase] = None  # that has the fault
    count: int = Field(1, ge=1, le=1_000_000)
    severity: float = Field(1.0, ge=0, le=5)
    final_severity: float | None = Field(None, ge=0, le=5)  # reached by the last one, for slow wear
    sensor: Name | None = None  # the one pole that has the fault; all by default
    temperature_c: float | None = Field(None, ge=-50, le=70)
    supply_percent: float = Field(100.0, ge=60, le=120)
    second_coil: bool = False  # its openings come from a trip coil that is not wired
    pole: Name | None = None  # the one pole that is told to open or close; all by default
    recharge_s: float = Field(0.0, ge=0, le=600)  # how long the spring is wound after its closing

    @field_validator("condition")
    @classmethod
    def _is_simulated(cls, fault: str) -> str:
        if fault not in SIMULATED_FAULTS:
            raise ValueError(f"choose from {', '.join(SIMULATED_FAULTS)}")
        return fault

    @model_validator(mode="after")
    def _has_its_stage(self) -> Self:
        if self.stage and self.stage not in _STAGES[self.action]:
            raise ValueError(f"the action {self.action} has no stage {self.stage}")
        return self

    @property
    def supply(self) -> float:
        return self.supply_percent / 100

    def unknown_sensor(self, names: Collection[str]) -> str | None:
        """A sensor that the step names and that is not among these, if there is one."""
        return next((name for name in (self.sensor, self.pole) if name and name not in names), None)

    def affects(self, stage: str) -> bool:
        """Whether a stage has the fault. By default the openings do, or a closing that stands alone."""
        if self.stage:
            return stage == self.stage
        return stage != "closing" or self.action == "close"

    def one_by_one(self) -> Iterator["Step"]:
        """Steps of one opening, closing or reclosure each."""
        last = self.severity if self.final_severity is None else self.final_severity
        for number in range(self.count):
            severity = self.severity + (last - self.severity) * number / max(self.count - 1, 1)
            one = self.model_copy(update={"count": 1, "severity": severity, "final_severity": None})
            if self.action != "cycle":
                yield one
                continue
            for action, stage in (("open", "opening"), ("close", "closing")):
                fault = self.condition if self.affects(stage) else "normal"
                yield one.model_copy(update={"action": action, "stage": None, "condition": fault})


_DEFAULT_SCRIPT = ("normal", "core_jam", "normal", "extra_bounce", "loose_base", "normal", "poor_lubrication", "normal")


class Scenario(Section):
    """The `[simulator]` table: which breaker is simulated, and its script."""

    seed: int = Field(1, ge=0)
    sister: int = Field(0, ge=0, le=1_000)  # another breaker of the same design
    interval_s: float = Field(2.0, ge=0.4, le=86_400)
    repeat: bool = True
    operations_a_year: int | None = Field(None, ge=2)  # turns the seasons on
    step: tuple[Step, ...] = tuple(Step(condition=fault) for fault in _DEFAULT_SCRIPT)
