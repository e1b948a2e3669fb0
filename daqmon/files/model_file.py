"""A model's file: JSON with a format version and a checksum."""

import hashlib
import json
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from daqmon.base.errors import DaqmonError, first_problem
from daqmon.domain.breaker_model import BreakerModel
from daqmon.files import model_format_1, model_layout

FORMAT = "daqmon-model"
FORMAT_VERSION = 2
_MOST_BYTES = 200_000_000


def model_document(model: BreakerModel) -> str:
    body = {"grid": model_layout.GRID, **model_layout.to_stored(model)}
    return _compact({"format": FORMAT, "version": FORMAT_VERSION, "sha256": _checksum(body), "model": body})


def parse_model(document: str | bytes, name: str) -> BreakerModel:
    try:
        file = json.loads(document)
        if not isinstance(file, dict) or file.get("format") != FORMAT:
            raise DaqmonError(f"{name} is not a daqmon model; make one with `daqmon train`")
        if file["version"] > FORMAT_VERSION:
            raise DaqmonError(f"{name} is from a newer daqmon (format {file['version']}); upgrade daqmon")
        if file["sha256"] != _checksum(file["model"]):
            raise DaqmonError(f"{name} is damaged: its checksum is wrong")
        body = model_format_1.to_format_2(file["model"]) if file["version"] == 1 else file["model"]
        if body["grid"] != model_layout.GRID:
            raise DaqmonError(f"{name} was fitted on a grid of times and bands that this daqmon lacks; train it again")
        model: BreakerModel = model_layout.from_stored(BreakerModel, body)
        return model
    except ValidationError as error:
        raise DaqmonError(f"{name} is damaged: {first_problem(error)}") from error
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise DaqmonError(f"{name} is damaged or is not a daqmon model") from error


def read_model(path: Path) -> BreakerModel:
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise DaqmonError(f"{path} is larger than the {_MOST_BYTES // 10**6} MB that a model may be")
        return parse_model(path.read_bytes(), str(path))
    except OSError as error:
        raise DaqmonError(f"cannot read the model {path}: {error.strerror}") from error


def _compact(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"))


def _checksum(body: Any) -> str:
    return hashlib.sha256(_compact(body).encode()).hexdigest()
