"""Named arrays, as MATLAB and NumPy save them. A rate, start or unit belongs to the struct that holds it."""

import re
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from daqmon.base.errors import DaqmonError
from daqmon.files.formats.axis import is_axis, with_own_axis
from daqmon.files.formats.header import Header, Setting, describe, read_header
from daqmon.files.recording import Recording, Track, as_samples, check_bytes, check_shape, with_unique_names
from daqmon.files.units import COIL_NAME, split_unit

_NUMBERS = "fiub"  # kinds of NumPy type
_LABELS = ("name", "label", "channelname", "channel_name", "title")
_ROLE_WORDS = re.compile(r"header|head|hdr|info|meta(data)?|prop(ertie)?s|settings|data|values?|samples|[\W_]")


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
