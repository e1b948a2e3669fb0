"""MATLAB and NumPy files: named arrays, with perhaps a rate or a time axis among them."""

import math
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from scipy import io

from daqmon.base.errors import DaqmonError
from daqmon.files.recording import (
    RATE_NAME,
    SECONDS_PER_UNIT,
    STEP_NAME,
    TIME_NAME,
    Recording,
    Track,
    rate_of,
    refuse_if_too_many,
    split_unit,
    unit_key,
)


def read_mat(path: Path) -> Recording:
    with path.open("rb") as file:
        if io.matlab.matfile_version(file)[0] == 2:
            raise DaqmonError("MATLAB 7.3 files are not read; save it with `save -v7`")
    refuse_if_too_many(sum(math.prod(shape) for _, shape, _ in io.whosmat(path)))
    return _recording(io.loadmat(path, simplify_cells=True))


def read_npy(path: Path) -> Recording:
    return _recording({"": np.load(path, mmap_mode="r")})


def read_npz(path: Path) -> Recording:
    with zipfile.ZipFile(path) as archive:
        refuse_if_too_many(sum(member.file_size for member in archive.infolist()) // 8)
    with np.load(path) as file:
        return _recording(dict(file))


def _flattened(variables: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in variables.items():
        if isinstance(value, dict):
            yield from _flattened(value)
        elif not name.startswith("__"):
            yield name, np.squeeze(value)


def _recording(variables: Mapping[str, Any]) -> Recording:
    rate_hz, start_s, common_unit = None, 0.0, None
    found: list[tuple[str, str | None, Any]] = []
    for key, value in _flattened(variables):
        name, unit = split_unit(key.removesuffix("_hz"))
        if value.dtype.kind == "U" and value.ndim == 0 and name.lower() in ("unit", "units"):
            common_unit = str(value)
        elif value.dtype.kind not in "fiub" or value.ndim > 2:
            continue
        elif value.ndim == 0:
            if value > 0 and (RATE_NAME.fullmatch(name) or STEP_NAME.fullmatch(name)):
                rate_hz = (
                    float(value)
                    if RATE_NAME.fullmatch(name)
                    else 1 / (float(value) * SECONDS_PER_UNIT.get(unit_key(unit), 1))
                )
        elif value.ndim == 1 and TIME_NAME.fullmatch(name) and value.size > 1 and (np.diff(value) >= 0).all():
            times_s = value * SECONDS_PER_UNIT.get(unit_key(unit), 1.0)
            rate_hz, start_s = rate_of(times_s), float(times_s[0])
        elif value.ndim == 1:
            found.append((key or "1", unit, value))
        else:
            refuse_if_too_many(value.size, min(value.shape))
            rows = value if value.shape[0] < value.shape[1] else value.T
            found += [(f"{key} {number}".strip(), unit, row) for number, row in enumerate(rows, 1)]
    refuse_if_too_many(sum(row.size for _, _, row in found), len(found))
    return Recording(
        [Track(name, np.array(row, np.float64), unit or common_unit, rate_hz, start_s) for name, unit, row in found]
    )
