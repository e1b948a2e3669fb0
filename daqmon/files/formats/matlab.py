"""MATLAB and NumPy files, which hold named arrays. Tables, timetables and `-v7.3` need the `formats` extra."""

import re
import struct
import warnings
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from daqmon.base.errors import DaqmonError
from daqmon.files.clock import since_1970_s
from daqmon.files.formats.axis import clock_axis, is_axis, with_own_axis
from daqmon.files.formats.header import Header, Setting, describe, read_header
from daqmon.files.recording import (
    COIL_NAME,
    Recording,
    Track,
    as_samples,
    check_bytes,
    check_count,
    check_shape,
    split_unit,
    with_unique_names,
)

_NUMBERS = "fiub"  # kinds of NumPy type
_LABELS = ("name", "label", "channelname", "channel_name", "title")
_ROLE_WORDS = re.compile(r"header|head|hdr|info|meta(data)?|prop(ertie)?s|settings|data|values?|samples|[\W_]")

_LEVEL_5, _HDF5 = 1, 2  # as SciPy numbers the versions
_HEADER_BYTES = 128
_COMPRESSED = 15
_PIECE_BYTES = 1_000_000
_MOST_ARRAYS = 20_000
# The tag of an array's flags, and the next tag's type: each array, struct field and cell starts so.
_ARRAY_START = re.compile(rb"\x06\0\0\0\x08\0\0\0.{8}\x05\0\0\0", re.S)
_TABLE_CLASS = re.compile(rb"MCOS.{0,16}table", re.S)
_SECOND = np.timedelta64(1, "s")


@dataclass
class _Struct:
    """A MATLAB struct or a whole file, with its members sorted into settings, arrays and inner structs."""

    path: str  # with a dot at its end, unless it is the file itself
    settings: list[Setting] = field(default_factory=list)
    headers: dict[str, list[Setting]] = field(default_factory=dict)  # the structs in it that hold only settings
    arrays: dict[str, NDArray[Any] | Track] = field(default_factory=dict)
    children: list["_Struct"] = field(default_factory=list)

    def walk(self) -> Iterator["_Struct"]:
        yield self
        for child in self.children:
            yield from child.walk()

    def all_settings(self, *, but: Sequence[str] = ()) -> list[Setting]:
        return self.settings + [one for name, header in self.headers.items() if name not in but for one in header]


def read_npy(path: Path) -> Recording:
    array = np.load(path, mmap_mode="r")
    if path.stat().st_size > array.offset + array.nbytes:  # as when `numpy.save` is called twice on one open file
        raise DaqmonError("more follows its first array; save each in a file of its own")
    return from_variables({name: array[name] for name in array.dtype.names or ()} or {"": array}, "NumPy")


def read_npz(path: Path) -> Recording:
    with zipfile.ZipFile(path) as archive:
        check_shape(0, len(archive.infolist()))
        check_bytes(sum(member.file_size for member in archive.infolist()), expanded=True)
    with np.load(path) as file:
        return from_variables(dict(file), "NumPy")


def from_variables(variables: Mapping[str, Any], form: str) -> Recording:
    """Read nested mappings and lists of arrays, numbers, text and ready-made tracks."""
    root = _struct("", variables)
    arrays = [a.samples if isinstance(a, Track) else a for struct in root.walk() for a in struct.arrays.values()]
    check_shape(sum(a.size for a in arrays), sum(min(a.shape) if a.ndim > 1 else 1 for a in arrays))
    whole = read_header(setting for struct in root.walk() for setting in struct.all_settings())
    tracks = with_unique_names(list(_tracks(root, Header(), [])))
    return Recording(tracks, f"{whole.dialect.name} {form} variables", stamp=whole.stamp)


def _struct(path: str, fields: Mapping[str, Any]) -> _Struct:
    struct = _Struct(path)
    for name, value in _members(fields):
        if isinstance(value, Mapping):
            child = _struct(f"{path}{name}.", value)
            if child.arrays or child.children:
                struct.children.append(child)
            else:
                struct.headers[name] = child.all_settings()
        elif isinstance(value, Track):
            struct.arrays[name] = value
        elif not (array := np.squeeze(value)).size and "unit" in name.lower():
            struct.settings.append((name, "-"))  # it keeps its place, so that another channel's unit does not fill it
        elif array.dtype.kind == "U" or (array.dtype.kind in _NUMBERS and array.ndim == 0):
            struct.settings += [(name, one) for one in array.ravel()[:100].tolist()]
        elif array.dtype.kind in _NUMBERS and array.ndim <= 2 and array.size:
            struct.arrays[name] = array
    return struct


def _members(fields: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """The fields, with each element of a cell or struct array as one of its own. A list of text stays whole."""
    for name, value in fields.items():
        if isinstance(value, np.ndarray) and value.dtype == object:
            value = list(value.ravel())
        if isinstance(value, list) and not all(isinstance(element, str) for element in value):
            yield from _members({f"{name} {number}": element for number, element in enumerate(value, 1)})
        elif not name.startswith("__"):
            yield name, value


def _tracks(struct: _Struct, outer: Header, outer_axes: Sequence[Track]) -> Iterator[tuple[str, Track]]:
    """The signals in a struct and in those inside it, each with its struct's path."""
    vectors = [vector for name, array in struct.arrays.items() for vector in _vectors(name, array)]
    own_axes = [track for _, track in vectors if is_axis(track)]
    signals = [(name, track) for name, track in vectors if track not in own_axes]
    axes = own_axes or [axis for child in struct.children for axis in _only_axes(child)] or outer_axes
    inner = [child.path.removeprefix(struct.path) for child in struct.children]
    # A header that is named after one signal or struct describes that alone.
    owners = {_stem(name) for name in [*(name for name, _ in signals), *inner]} - {""}
    owned = {name: _stem(name) for name in struct.headers if _stem(name) in owners}
    general = read_header(struct.all_settings(but=list(owned))).over(outer)
    by_owner = {stem: read_header(struct.headers[name]).over(general) for name, stem in owned.items()}
    # The only header also times the signals of its owner's length. Their units may differ, so it gives them none.
    timing_by_length = {
        len(track.samples): general.over(replace(own, units=()))
        for name, track in signals
        if len(by_owner) == 1 and (own := by_owner.get(_stem(name)))
    }
    # A list of units goes with the columns of a matrix. Separate variables are in no order.
    is_ordered = len({track.name for _, track in signals}) == 1
    label = next((str(value) for name, value in struct.all_settings() if name.lower() in _LABELS), None)
    for n, (name, track) in enumerate(signals):
        shared = by_owner.get(_stem(name)) or timing_by_length.get(len(track.samples), general)
        header = with_own_axis(read_header(_settings_named_for(track.name, struct.settings)).over(shared), track, axes)
        named = replace(track, name=label if label and struct.path and len(signals) == 1 else name)
        is_listed = is_ordered and header.units == general.units
        yield struct.path, describe(named, header, *((n, len(signals)) if is_listed else (0, 1)))
    for name, child in zip(inner, struct.children, strict=True):
        yield from _tracks(child, by_owner.get(_stem(name), general), axes)


def _stem(name: str) -> str:
    """A name's channel number or core word, so that `Channel_1_Data` matches `Channel_1_Header`."""
    return " ".join(re.findall(r"[1-9]\d*|0\b", name)) or _ROLE_WORDS.sub("", name.lower())


def _only_axes(struct: _Struct) -> list[Track]:
    """The time axes of a struct that holds no other arrays, for its sibling structs to use; otherwise empty."""
    vectors = [track for name, array in struct.arrays.items() for _, track in _vectors(name, array)]
    return vectors if len(vectors) == len(struct.arrays) and all(map(is_axis, vectors)) else []


def _vectors(key: str, array: NDArray[Any] | Track) -> Iterator[tuple[str, Track]]:
    """An array's vectors, each with the name that users see."""
    name, unit = split_unit(key)
    if isinstance(array, Track) or array.ndim == 1:
        track = array if isinstance(array, Track) else Track(name, as_samples(array))
        yield name if name.lower() == COIL_NAME else key or "1", replace(track, name=name, unit=track.unit or unit)
        return
    for number, values in enumerate(array if array.shape[0] < array.shape[1] else array.T, 1):
        row = Track(name, as_samples(values))
        # A matrix's first column may be its times, whatever unit the others are in.
        yield f"{key} {number}".strip(), row if number == 1 and is_axis(row) else replace(row, unit=unit)


def _settings_named_for(name: str, settings: Sequence[Setting]) -> Iterator[Setting]:
    """The settings that carry a signal's name, without it: `fs_vib` and `vib_fs` are the `fs` of `vib`."""
    affix = re.compile(f"^{re.escape(name)}_|_{re.escape(name)}$", re.I)
    return ((affix.sub("", key), value) for key, value in settings if name and affix.search(key))


def read_mat(path: Path) -> Recording:
    """Read a MATLAB file, after checking its expanded size."""
    from scipy import io  # here, since NumPy's files do not need it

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
        elif values.dtype.kind in _NUMBERS:
            tracks[name] = Track(name, as_samples(values), unit_of.get(name) or None)
    return tracks
