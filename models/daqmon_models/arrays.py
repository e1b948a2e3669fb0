"""The record that every method works on, and arrays that a model file can hold."""

from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, PlainSerializer, PlainValidator

RATE_HZ = 25_600
RECORD_SAMPLES = 3_840
RECORD_MS = 1e3 * RECORD_SAMPLES / RATE_HZ
LONGEST_RECORD_MS = 500.0

Floats = NDArray[np.float64]


def samples_in(duration_ms: float) -> int:
    """The number of samples that span `duration_ms` at `RATE_HZ`."""
    return round(duration_ms * RATE_HZ / 1e3)


def _finite(values: Any) -> Floats:
    array = np.array(values, dtype=np.float64, order="C")
    if not np.isfinite(array).all():
        raise ValueError("holds a value that is not a finite number")
    return array


_AS_LIST = PlainSerializer(lambda array: array.tolist())
StoredFloats = Annotated[Floats, PlainValidator(_finite), _AS_LIST]
StoredInts = Annotated[NDArray[np.int64], PlainValidator(lambda values: np.array(values, dtype=np.int64)), _AS_LIST]


class Stored(BaseModel):
    """A part of a model file: plain JSON, checked when it is read."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


def decibels(power: Floats) -> Floats:
    return 10 * np.log10(np.maximum(power, 1e-300))


def vertex(costs: Floats, at: int) -> float:
    """The offset of a minimum from its index, by the parabola through it and its neighbours."""
    if not 0 < at < costs.size - 1:
        return 0.0
    before, middle, after = costs[at - 1 : at + 2]
    curvature = before - 2 * middle + after
    return float(np.clip((before - after) / (2 * curvature), -1, 1)) if 0 < curvature < np.inf else 0.0
