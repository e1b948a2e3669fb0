"""What is known of the circumstances of an operation."""

from pydantic import BaseModel, ConfigDict


class Conditions(BaseModel):
    """An operation's temperature in °C, rest in hours and command level in volts; None where not measured."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    # The names are JSON keys, and are archived.
    temperature_c: float | None = None
    idle_h: float | None = None  # since the breaker last moved
    command_v: float | None = None  # the isolator's level, which follows the supply if the isolator is linear


UNKNOWN_CONDITIONS = Conditions()
