"""What a plot shows. `svg` draws it on the server, and `charts` hands it to the browser to zoom in."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

Range = tuple[float, float]

_X_MARGIN, _Y_MARGIN = 0.03, 0.1  # of the range of the values


class Style(StrEnum):
    """Each differs in shape as well as colour. The names are classes in style.css, and keys in charts.js."""

    LINE = "line"
    OTHER = "other"  # a second operation's line
    BAND = "band"
    POINTS = "points"
    RAW = "raw"
    FAULTS = "faults"
    STUCK = "stuck"
    WARNED = "warned"


@dataclass(frozen=True)
class Series:
    style: Style
    label: str
    x: ArrayLike
    y: ArrayLike
    y_high: ArrayLike = ()  # a band's other edge
    event_ids: Sequence[int] = ()  # the operation behind each point


@dataclass(frozen=True)
class Mark:
    """An upright line. Its text is never a user's, since plotly would read markup in it."""

    x: float
    text: str


@dataclass(frozen=True)
class Plot:
    title: str
    x_label: str
    series: Sequence[Series]
    x_range: Range
    y_range: Range
    marks: Sequence[Mark] = ()
    x_unit: str = ""
    y_unit: str = ""
    dated: bool = False  # x is seconds since 1970
    size: Literal["", "short", "tall"] = ""
    lanes: Sequence[str] = ()  # names for equal parts of the y axis, in place of numbers

    @property
    def drawn(self) -> list[Series]:
        return [series for series in self.series if np.size(series.x)]

    @property
    def legend(self) -> dict[str, Style]:
        """Of what is its own. Plots of operations come in sets, which share one legend."""
        return {series.label: series.style for series in self.drawn if series.label and not series.event_ids}


def x_extent(series: Iterable[Series], marks: Iterable[Mark] = ()) -> Range:
    return _extent([*(one.x for one in series), [mark.x for mark in marks]], _X_MARGIN)


def y_extent(series: Iterable[Series]) -> Range:
    return _extent([values for one in series for values in (one.y, one.y_high)], _Y_MARGIN)


def on_one_scale(plots: Sequence[Plot]) -> list[Plot]:
    """So that poles can be compared by eye."""
    if not plots:
        return []
    y_range = (min(plot.y_range[0] for plot in plots), max(plot.y_range[1] for plot in plots))
    return [plot if plot.lanes else replace(plot, y_range=y_range) for plot in plots]


def _extent(arrays: Sequence[ArrayLike], margin: float) -> Range:
    values = np.concatenate([[], *(np.asarray(array, dtype=np.float64).ravel() for array in arrays)])
    finite = values[np.isfinite(values)]
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)
    pad = margin * (high - low) or 1.0
    return low - pad, high + pad
