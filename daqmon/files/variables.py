"""Named arrays, as MATLAB and NumPy save them. A rate, start or unit belongs to the struct that holds it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from daqmon.files.axis import is_axis, own_axis_timing
from daqmon.files.limits import refuse_if_too_many
from daqmon.files.recording import Recording, Track, as_samples, with_unique_names
from daqmon.files.stated import Stated, read_settings
from daqmon.files.units import COIL_NAME, split_unit

_NUMBERS = "fiub"  # kinds of NumPy type
_LABELS = ("name", "label", "channelname", "channel_name", "title")

Setting = tuple[str, object]


@dataclass
class _Struct:
    path: str  # with a dot at its end, unless it is the file itself
    settings: list[Setting] = field(default_factory=list)
    arrays: list[tuple[str, NDArray[Any]]] = field(default_factory=list)
    children: list["_Struct"] = field(default_factory=list)

    def all_arrays(self) -> Iterator[NDArray[Any]]:
        yield from (array for _, array in self.arrays)
        for child in self.children:
            yield from child.all_arrays()


def from_variables(variables: Mapping[str, Any]) -> Recording:
    root = _struct("", variables)
    arrays = list(root.all_arrays())
    refuse_if_too_many(sum(a.size for a in arrays), sum(min(a.shape) if a.ndim > 1 else 1 for a in arrays))
    return Recording(with_unique_names(list(_tracks(root, Stated(), []))))


def _struct(path: str, fields: Mapping[str, Any]) -> _Struct:
    struct = _Struct(path)
    for name, value in _members(fields):
        if isinstance(value, Mapping):
            child = _struct(f"{path}{name}.", value)
            if child.arrays or child.children:
                struct.children.append(child)
            else:  # a header, which describes the arrays beside it
                struct.settings += child.settings
            continue
        array = np.squeeze(value)
        if array.ndim == 0 and array.dtype.kind in _NUMBERS + "U":
            struct.settings.append((name, array.item()))
        elif array.dtype.kind in _NUMBERS and array.ndim <= 2 and array.size:
            struct.arrays.append((name, array))
    return struct


def _members(fields: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """With each element of a cell or struct array as a member of its own."""
    for name, value in fields.items():
        if isinstance(value, list) or (isinstance(value, np.ndarray) and value.dtype == object):
            elements = value if isinstance(value, list) else value.ravel()
            yield from _members({f"{name} {number}": element for number, element in enumerate(elements, 1)})
        elif not name.startswith("__"):
            yield name, value


def _tracks(struct: _Struct, outer: Stated, outer_axes: Sequence[Track]) -> Iterator[tuple[str, Track]]:
    general = read_settings(struct.settings).over(outer)
    vectors = [vector for name, array in struct.arrays for vector in _vectors(name, array)]
    own_axes = [track for _, track in vectors if is_axis(track)]
    signals = [(name, track) for name, track in vectors if track not in own_axes]
    axes = own_axes or [axis for child in struct.children for axis in _only_axes(child)] or outer_axes
    label = next((str(value) for name, value in struct.settings if name.lower() in _LABELS), None)
    for name, track in signals:
        stated = read_settings(_own_settings(track.name, struct.settings)).over(general)
        timing = own_axis_timing(track, axes, stated)
        shown = label if label and struct.path and len(signals) == 1 else name
        yield struct.path, timing.on(replace(track, name=shown, unit=track.unit or stated.unit))
    for child in struct.children:
        yield from _tracks(child, general, axes)


def _only_axes(struct: _Struct) -> list[Track]:
    """A struct of nothing but times serves those beside it."""
    vectors = [track for name, array in struct.arrays if array.ndim == 1 for _, track in _vectors(name, array)]
    return vectors if len(vectors) == len(struct.arrays) and all(map(is_axis, vectors)) else []


def _vectors(key: str, array: NDArray[Any]) -> Iterator[tuple[str, Track]]:
    """Each with the name that users see, which is the variable's."""
    name, unit = split_unit(key)
    if array.ndim == 1:
        shown = name if name.lower() == COIL_NAME else key
        yield shown or "1", Track(name, as_samples(array), unit)
        return
    rows = [Track(name, as_samples(row)) for row in (array if array.shape[0] < array.shape[1] else array.T)]
    for number, row in enumerate(rows, 1):
        # A matrix's first column may be its times, whatever unit the others are in.
        yield f"{key} {number}".strip(), row if number == 1 and is_axis(row) else replace(row, unit=unit)


def _own_settings(name: str, settings: Sequence[Setting]) -> Iterator[Setting]:
    """`fs_vib` and `vib_fs` are the `fs` of `vib`."""
    affix = re.compile(f"^{re.escape(name)}_|_{re.escape(name)}$", re.I)
    return ((affix.sub("", key), value) for key, value in settings if name and affix.search(key))
