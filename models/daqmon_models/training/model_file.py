"""The model file: JSON with a format version and a checksum.

Format 3 holds, for each sensor and kind of operation, the training waveforms and what was fitted to them. Arrays are
base64 text of their little-endian bytes. The stored keys are the fields of the dataclasses below `SensorModel`, and
`tests/models/test_model_file.py` fails if one changes: that needs a new format, whose reader refits from the waveforms.
"""

import base64
import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, fields, is_dataclass, replace
from pathlib import Path
from types import NoneType
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np
from pydantic import BaseModel

from daqmon_models.sensor_model import SensorModel
from daqmon_models.training.old_formats import converted_part, parts_of_old_format
from daqmon_models.waveform import Waveform

FORMAT = "daqmon-model"
FORMAT_VERSION = 3
_MOST_BYTES = 200_000_000
_DTYPES = ("<f4", "<f8", "<i8")


class ModelFileError(ValueError):
    """A model file cannot be used. The message says why."""


@dataclass(frozen=True)
class StoredSensor:
    """How a sensor was set up, so that a model is not used with another."""

    name: str
    identity: str | None = None
    range_g: float | None = None
    low_rate_hz: float | None = None  # if it was recorded too slowly to hold the whole band


@dataclass(frozen=True)
class ModelFile:
    """A model file's contents. `openings` and `closings` have an entry for each sensor, or none at all."""

    sensors: tuple[StoredSensor, ...]
    openings: tuple[SensorModel | None, ...]
    closings: tuple[SensorModel | None, ...]
    rest_noise_g: tuple[float | None, ...]
    simulated: bool
    sample_rate_hz: float | None = None  # this and the samples a record are those of a model that was fitted to arrays
    samples: int | None = None

    def __post_init__(self) -> None:
        if any(len(each) != len(self.sensors) for each in (self.openings, self.closings, self.rest_noise_g) if each):
            raise ValueError("its sensors and parts differ in number")
        if not any((*self.openings, *self.closings)):
            raise ValueError("it has learned nothing")


def dumps(contents: ModelFile) -> str:
    body = _stored(contents)
    return _compact({"format": FORMAT, "version": FORMAT_VERSION, "sha256": _checksum(body), "model": body})


def loads(document: str | bytes, name: str) -> ModelFile:
    """Read a document of any format. `name` is for messages."""
    try:
        file = json.loads(document)
        if not isinstance(file, dict) or file.get("format") != FORMAT:
            raise ModelFileError(f"{name} is not a daqmon model; make one with `daqmon train`")
        if file["version"] > FORMAT_VERSION:
            raise ModelFileError(f"{name} is from a newer daqmon (format {file['version']}); upgrade daqmon")
        body = file["model"]
        if file["sha256"] != _checksum(body):
            raise ModelFileError(f"{name} is damaged: its checksum is wrong")
        contents: ModelFile = _from_stored(ModelFile, body) if file["version"] == FORMAT_VERSION else _converted(body)
        for part in filter(None, (*contents.openings, *contents.closings)):
            _ = part.reference.usual_limits  # arrays that do not fit together fail now, and not at the next operation
    except ModelFileError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise ModelFileError(f"{name} is damaged or is not a daqmon model") from error
    return contents


def read(path: Path) -> ModelFile:
    if path.stat().st_size > _MOST_BYTES:
        raise ModelFileError(f"{path} is larger than the {_MOST_BYTES // 10**6} MB that a model may be")
    return loads(path.read_bytes(), str(path))


def _converted(body: dict[str, Any]) -> ModelFile:
    openings, closings = (
        tuple(converted_part(part) if part else None for part in parts) for parts in parts_of_old_format(body)
    )
    sensors = _from_stored(tuple[StoredSensor, ...], body["sensors"])
    return ModelFile(sensors, openings, closings, tuple(body["rest_noise_g"]), body["simulated"])


def _compact(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"))


def _checksum(body: Any) -> str:
    return hashlib.sha256(_compact(body).encode()).hexdigest()


def _stored(live: Any) -> Any:
    """The value, converted to what JSON can hold."""
    if isinstance(live, Waveform):
        live = _as_captured(live)
    if is_dataclass(live):
        return {field.name: _stored(getattr(live, field.name)) for field in fields(live)}
    if isinstance(live, BaseModel):
        return live.model_dump(mode="json")
    if isinstance(live, np.ndarray):
        array = live.astype(live.dtype.newbyteorder("<"))
        return {"dtype": array.dtype.str, "shape": array.shape, "base64": base64.b64encode(array.tobytes()).decode()}
    if isinstance(live, Mapping):
        return {key: _stored(value) for key, value in live.items()}
    if isinstance(live, list | tuple):
        return [_stored(value) for value in live]
    return live.item() if isinstance(live, np.generic) else live


def _as_captured(waveform: Waveform) -> Waveform:
    """The waveform cut to its window, in single precision, which holds all 24 bits of the converter."""

    def single(samples: Any, length: int | None = None) -> Any:
        return None if samples is None else np.asarray(samples[:length], dtype=np.float32)

    return replace(
        waveform,
        samples_g=single(waveform.window),
        before_g=single(waveform.before_g),
        coil_a=single(waveform.coil_a, waveform.window_samples),
    )


def _from_stored(kind: Any, stored: Any) -> Any:
    """The value of type `kind` that `_stored` made into `stored`."""
    origin, arguments = get_origin(kind), get_args(kind)
    if NoneType in arguments:
        return None if stored is None else _from_stored(arguments[0], stored)
    if origin is np.ndarray or getattr(origin, "__name__", "") == "NDArray":
        dtype = _DTYPES[_DTYPES.index(stored["dtype"])]
        return np.frombuffer(base64.b64decode(stored["base64"]), dtype).reshape(stored["shape"])
    if origin is Mapping:
        return {key: _from_stored(arguments[1], value) for key, value in stored.items()}
    if origin in (list, tuple):
        return origin(_from_stored(arguments[0], value) for value in stored)
    if is_dataclass(kind):
        return kind(**{name: _from_stored(hint, stored[name]) for name, hint in get_type_hints(kind).items()})  # type: ignore[operator]
    if issubclass(kind, BaseModel):
        return kind.model_validate(stored)
    return kind(stored)
