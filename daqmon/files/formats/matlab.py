"""MATLAB files. Those saved with `-v7.3` are HDF5, and need the `formats` extra."""

import re
import struct
import warnings
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from scipy import io

from daqmon.base.errors import DaqmonError
from daqmon.files.limits import refuse_if_it_expands
from daqmon.files.recording import Recording
from daqmon.files.variables import from_variables

_LEVEL_5, _HDF5 = 1, 2  # as SciPy numbers the versions
_HEADER_BYTES = 128
_COMPRESSED = 15
_PIECE_BYTES = 1_000_000
_MOST_ARRAYS = 20_000
# The tag of an array's flags, and the next tag's type: each array, struct field and cell starts so.
_ARRAY_START = re.compile(rb"\x06\0\0\0\x08\0\0\0.{8}\x05\0\0\0", re.S)


def read_mat(path: Path) -> Recording:
    with path.open("rb") as file:
        version = io.matlab.matfile_version(file)[0]
        if version == _LEVEL_5:
            _check_level_5(file)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of objects that cannot be read, which hold no plain samples
        return from_variables(_hdf5_variables(path) if version == _HDF5 else io.loadmat(path, simplify_cells=True))


def _refuse_if_too_many_arrays(count: int) -> None:
    if count > _MOST_ARRAYS:
        raise DaqmonError(f"holds more than the limit of {_MOST_ARRAYS:,} variables, fields and cells; save fewer")


def _check_level_5(file: BinaryIO) -> None:
    size = arrays = 0
    for piece in _expanded(file):
        size += len(piece)
        arrays += len(_ARRAY_START.findall(piece))
        refuse_if_it_expands(size)
        _refuse_if_too_many_arrays(arrays)


def _expanded(file: BinaryIO) -> Iterator[bytes]:
    """The file's variables, a piece at a time."""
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


def _hdf5_variables(path: Path) -> dict[str, Any]:
    import h5py  # here, since these come with an extra
    import pymatreader

    sizes: list[int] = []

    def measure(_: str, member: Any) -> None:
        sizes.append(member.nbytes if isinstance(member, h5py.Dataset) else 0)
        _refuse_if_too_many_arrays(len(sizes))

    with h5py.File(path) as file:
        file.visititems(measure)
    refuse_if_it_expands(sum(sizes))
    variables: dict[str, Any] = _tidied(pymatreader.read_mat(path))
    return variables


def _tidied(value: Any) -> Any:
    """pymatreader gives fields in no fixed order, and a struct array as one struct of lists."""
    if not isinstance(value, dict):
        return value
    fields = {name: _tidied(value[name]) for name in sorted(value)}
    if all(isinstance(field, list) for field in fields.values()) and len(set(map(len, fields.values()))) == 1:
        return {
            str(n): dict(zip(fields, one, strict=True)) for n, one in enumerate(zip(*fields.values(), strict=True), 1)
        }
    return fields
