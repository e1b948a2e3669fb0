"""MATLAB files. Tables, timetables and files saved with `-v7.3` need the `formats` extra."""

import re
import struct
import warnings
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from scipy import io

from daqmon.files.clock import since_1970_s
from daqmon.files.formats.axis import clock_axis
from daqmon.files.formats.variables import from_variables
from daqmon.files.recording import Recording, Track, as_samples, check_bytes, check_count

_LEVEL_5, _HDF5 = 1, 2  # as SciPy numbers the versions
_HEADER_BYTES = 128
_COMPRESSED = 15
_PIECE_BYTES = 1_000_000
_MOST_ARRAYS = 20_000
# The tag of an array's flags, and the next tag's type: each array, struct field and cell starts so.
_ARRAY_START = re.compile(rb"\x06\0\0\0\x08\0\0\0.{8}\x05\0\0\0", re.S)
_TABLE_CLASS = re.compile(rb"MCOS.{0,16}table", re.S)
_SECOND = np.timedelta64(1, "s")


def read_mat(path: Path) -> Recording:
    """Read a MATLAB file, after checking its expanded size."""
    with path.open("rb") as file:
        version = io.matlab.matfile_version(file)[0]
        has_tables = version == _LEVEL_5 and _check_level_5(file)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of objects that cannot be read, which hold no plain samples
        if version != _HDF5 and not has_tables:
            return from_variables(io.loadmat(path, simplify_cells=True), "MATLAB")
        import matio  # type: ignore[import-untyped,unused-ignore]  # here, since it comes with an extra

        if version == _HDF5:
            _check_hdf5(path)
        variables = matio.load_from_mat(path, add_table_attrs=True)
        return from_variables(_simplified(variables, sort_fields=version == _HDF5), "MATLAB")


def _check_size(size: int, arrays: int) -> None:
    check_bytes(size, expanded=True)
    check_count(arrays, _MOST_ARRAYS, "variables, fields and cells")


def _check_level_5(file: BinaryIO) -> bool:
    """Refuse a file that is too large, and say whether it holds a table or timetable."""
    size, arrays, has_tables = 0, 0, False
    for piece in _expanded(file):
        size, arrays = size + len(piece), arrays + len(_ARRAY_START.findall(piece))
        has_tables = has_tables or bool(_TABLE_CLASS.search(piece))
        _check_size(size, arrays)
    return has_tables


def _expanded(file: BinaryIO) -> Iterator[bytes]:
    """The decompressed bytes of the file's variables, a piece at a time."""
    file.seek(0)
    tag = struct.Struct("<II" if file.read(_HEADER_BYTES).endswith(b"IM") else ">II")
    while len(head := file.read(tag.size)) == tag.size:
        kind, left = tag.unpack(head)
        inflater = zlib.decompressobj()
        while data := file.read(min(left, _PIECE_BYTES)):
            left -= len(data)
            if kind != _COMPRESSED:
                yield data
            while kind == _COMPRESSED and data and not inflater.eof:
                yield inflater.decompress(data, _PIECE_BYTES)
                data = inflater.unconsumed_tail


def _check_hdf5(path: Path) -> None:
    import h5py

    size = arrays = 0

    def measure(_: str, member: Any) -> None:
        nonlocal size, arrays
        size, arrays = size + (member.nbytes if isinstance(member, h5py.Dataset) else 0), arrays + 1
        _check_size(size, arrays)

    with h5py.File(path) as file:
        file.visititems(measure)


def _simplified(value: Any, sort_fields: bool) -> Any:
    """Convert mat-io's result as SciPy's `simplify_cells` would: structs to mappings, cells to lists."""
    if hasattr(value, "columns"):
        return _table(value)
    if isinstance(value, dict):
        return {str(name): _simplified(member, sort_fields) for name, member in value.items()}
    if not isinstance(value, np.ndarray) or value.dtype.kind not in "VOUT":
        return value
    # HDF5 lists variables by name, and channels are numbered likewise within its structs.
    names = sorted(value.dtype.names or ()) if sort_fields else value.dtype.names
    elements = [
        _simplified({name: one[name] for name in names} if names else one, sort_fields) for one in value.ravel()
    ]
    return elements[0] if len(elements) == 1 else elements


def _table(frame: Any) -> dict[str, Track]:
    """The columns of a table or timetable, which mat-io gives as a pandas frame."""
    units = frame.attrs.get("varUnits") or frame.attrs.get("VariableUnits") or []
    unit_of = dict(zip(frame.columns, units, strict=True)) if len(units) == len(frame.columns) else {}
    row_times = {frame.index.name or "Time": frame.index} if frame.index.dtype.kind in "mM" else {}
    tracks = {}
    for name, column in [*row_times.items(), *frame.items()] if len(frame) else []:
        values = np.asarray(column)
        if values.dtype.kind == "m":
            tracks[name] = Track(name, values / _SECOND, "s")
        elif values.dtype.kind == "M":
            day = values[0].astype("M8[D]")
            first_time_s = since_1970_s(day.item(), (values[0] - day) / _SECOND)
            tracks[name] = clock_axis(name, (values - values[0]) / _SECOND, first_time_s)
        elif values.dtype.kind in "fiub":
            tracks[name] = Track(name, as_samples(values), unit_of.get(name) or None)
    return tracks
