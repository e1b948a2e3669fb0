"""The model file: JSON with a format version and a checksum.

Format 4 holds, for each sensor and kind of operation, the training waveforms and what was fitted to them. Arrays are
base64 text of their little-endian bytes. The stored keys are the fields of the dataclasses below `SensorModel`, and
`tests/models/test_model_file.py` fails if one changes: that needs a new format, whose reader refits from the waveforms.
"""

import base64
import hashlib
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import cache
from pathlib import Path
from types import NoneType
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np
from pydantic import BaseModel

from daqmon_models.classifier import known_faults
from daqmon_models.features.extraction import Feature
from daqmon_models.sensor_model import SensorModel
from daqmon_models.training.old_formats import converted_part, parts_of_old_format, refitted_part
from daqmon_models.waveform import Waveform

FORMAT = "daqmon-model"
FORMAT_VERSION = 4
# Limits, each above what training can give, so that no file takes much more memory than a large model does.
_MOST_BYTES = 200_000_000
_MOST_VALUES = 4_000_000  # in its JSON, where an array is one text
_MOST_ARRAY_BYTES = 16_000_000
_MOST_FEATURES = 1_200
_MAY_HOLD_NAN = ("rows", "values", "signature")  # where it means "not measured"
_UNCHECKED = ("before_g", "coil_a")  # of a waveform, which is judged without them if they are not finite
_ALWAYS_MEASURED = (Feature.SHIFT, Feature.MODE, Feature.PITCH)
_DTYPES = ("<f4", "<f8", "<i8")
_COMPACT = json.JSONEncoder(separators=(",", ":"))
# Or each waveform of a file would work them out again.
_type_hints: Callable[[Any], dict[str, Any]] = cache(get_type_hints)


class ModelFileError(ValueError):
    """A model file cannot be used. The message says why."""


class _DamageError(Exception):
    """What is wrong with a file, in words that do not name it."""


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
        if not self.parts:
            raise ValueError("it has learned nothing")

    @property
    def parts(self) -> list[SensorModel]:
        return [part for part in (*self.openings, *self.closings) if part]

    def with_each_part(self, change: Callable[[SensorModel], SensorModel]) -> "ModelFile":
        openings = tuple(change(part) if part else None for part in self.openings)
        closings = tuple(change(part) if part else None for part in self.closings)
        return replace(self, openings=openings, closings=closings)


def dumps(contents: ModelFile) -> str:
    body = _stored(contents)
    return _COMPACT.encode({"format": FORMAT, "version": FORMAT_VERSION, "sha256": _checksum(body), "model": body})


def loads(document: str, name: str) -> ModelFile:
    """Read a document of any format. `name` is for messages."""
    if sum(map(document.count, ",[{")) > _MOST_VALUES:
        raise ModelFileError(f"{name} is not a daqmon model: it has more than {_MOST_VALUES // 10**6} million values")
    try:
        file = json.loads(document)
        if not isinstance(file, dict) or file.get("format") != FORMAT:
            raise ModelFileError(f"{name} is not a daqmon model; make one with `daqmon train`")
        if file["version"] > FORMAT_VERSION:
            raise ModelFileError(f"{name} is from a newer daqmon (format {file['version']}); upgrade daqmon")
        if file["sha256"] != _checksum(file["model"]):
            raise _DamageError("its checksum is wrong")
        return _contents(file["model"], file["version"])
    except _DamageError as error:
        raise ModelFileError(f"{name} is damaged: {error}") from error
    except ModelFileError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError) as error:
        raise ModelFileError(f"{name} is damaged or is not a daqmon model") from error
    except MemoryError as error:
        raise ModelFileError(f"there is too little memory to load {name}") from error


def read(path: Path) -> ModelFile:
    if path.stat().st_size > _MOST_BYTES:
        raise ModelFileError(f"{path} is larger than the {_MOST_BYTES // 10**6} MB that a model may be")
    return loads(path.read_text(encoding="utf-8-sig", errors="replace"), str(path))


def _contents(body: dict[str, Any], version: int) -> ModelFile:
    contents: ModelFile = _converted(body) if version < 3 else _from_stored(ModelFile, body)
    _check_numbers(contents, "model")
    for part in contents.parts:
        _check_features(part)
    if version == 3:
        contents = contents.with_each_part(refitted_part)
    for part in contents.parts:
        _ = part.reference.usual_limits  # arrays that do not fit together fail now, and not at the next operation
    return contents


def _check_numbers(live: Any, name: str) -> None:
    """Refuse NaN and infinity, since no comparison with them is true and so every record would pass."""
    if isinstance(live, np.ndarray | float):
        has_nan = name not in _MAY_HOLD_NAN and np.isnan(live).any()
        if name not in _UNCHECKED and (has_nan or np.isinf(live).any()):
            raise _DamageError(f"its {name} holds NaN or infinity")
    elif is_dataclass(live):
        for field in fields(live):
            _check_numbers(getattr(live, field.name), field.name)
    elif isinstance(live, Mapping):
        _check_numbers(list(live.values()), name)
    elif isinstance(live, list | tuple):
        for value in live:
            _check_numbers(value, name)


def _check_features(part: SensorModel) -> None:
    """Refuse too many features, and a lack of those that every record has, which would then never be judged."""
    kinds, rows = part.reference.extractor.kinds, part.reference.rows
    if kinds.size > _MOST_FEATURES:
        raise _DamageError(f"it has {kinds.size} features, and no model has more than {_MOST_FEATURES}")
    if np.isnan(rows[:, np.isin(kinds, _ALWAYS_MEASURED)]).any():
        raise _DamageError("its rows hold NaN or infinity")
    for example in part.examples:  # or it would fail only when a fault is to be named
        if example.signature.shape != (known_faults.LENGTH,):
            raise _DamageError(f"its example of {example.fault} has a signature of the wrong length")


def _converted(body: dict[str, Any]) -> ModelFile:
    openings, closings = (
        tuple(converted_part(part) if part else None for part in parts) for parts in parts_of_old_format(body)
    )
    sensors = _from_stored(tuple[StoredSensor, ...], body["sensors"])
    return ModelFile(sensors, openings, closings, tuple(body["rest_noise_g"]), body["simulated"])


def _checksum(body: Any) -> str:
    checksum = hashlib.sha256()
    for piece in _COMPACT.iterencode(body):  # in pieces, so that a large model is not held twice more
        checksum.update(piece.encode())
    return checksum.hexdigest()


def _stored(live: Any) -> Any:
    """The value, converted to what JSON can hold."""
    if isinstance(live, Waveform):
        live = _as_captured(live)
    if isinstance(live, BaseModel):
        return live.model_dump(mode="json")
    if is_dataclass(live):
        return {field.name: _stored(getattr(live, field.name)) for field in fields(live)}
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
        if len(stored["base64"]) * 3 / 4 > _MOST_ARRAY_BYTES:
            raise _DamageError(f"it has an array of more than {_MOST_ARRAY_BYTES // 10**6} MB, which no model has")
        dtype = _DTYPES[_DTYPES.index(stored["dtype"])]
        return np.frombuffer(base64.b64decode(stored["base64"]), dtype).reshape(stored["shape"])
    if origin is Mapping:
        return {key: _from_stored(arguments[1], value) for key, value in stored.items()}
    if origin in (list, tuple):
        return origin(_from_stored(arguments[0], value) for value in stored)
    if issubclass(kind, BaseModel):
        return kind.model_validate(stored)
    if is_dataclass(kind):
        hints = _type_hints(kind)  # a field that an earlier format lacks takes its default
        return kind(**{name: _from_stored(hints[name], value) for name, value in stored.items()})  # type: ignore[operator]
    return kind(stored)
