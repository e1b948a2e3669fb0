"""What is known of the circumstances of an operation."""

from pydantic import BaseModel, ConfigDict


class Conditions(BaseModel):
    """Each is None where it was not measured. The names are JSON keys, and are archived."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    temperature_c: float | None = None
    idle_h: float | None = None  # since the breaker last moved
    command_v: float | None = None  # the isolator's level, which follows the supply if the isolator is linear


UNKNOWN_CONDITIONS = Conditions()
