"""The one description of a plot. `svg` draws it for a report, and `charts` hands it to the browser for a page."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from daqmon_models.arrays import Floats

Range = tuple[float, float]

_X_MARGIN, _Y_MARGIN = 0.03, 0.1  # of the range of the values
_COLUMNS = 640  # a longer curve is reduced to its outline


class Style(StrEnum):
    """How a series is drawn. Styles differ in shape as well as colour, and are named in style.css and charts.js."""

    LINE = "line"
    OTHER = "other"  # a second operation's line
    BAND = "band"
    RANGES = "ranges"  # an upright bar at each x
    POINTS = "points"
    RAW = "raw"
    FAULTS = "faults"
    EXCLUDED = "excluded"  # an operation that says nothing of the mechanism
    ALARMED = "alarmed"
    WARNED = "warned"


@dataclass(frozen=True)
class Series:
    """One line, band or set of markers in a plot."""

    style: Style
    label: str
    x: ArrayLike
    y: ArrayLike = ()  # with none, its markers stand along the top
    y_high: ArrayLike = ()  # the upper edge of a band or of ranges
    event_ids: Sequence[int] = ()  # the operation behind each point


@dataclass(frozen=True)
class Mark:
    """A labelled vertical line. Its text is never a user's, since plotly would read markup in it."""

    x: float
    text: str
    at_top: bool = False  # where its text stands, since a repair and a new baseline often come together


@dataclass(frozen=True)
class Plot:
    """A plot's title, axes, series and marks, independent of how it is drawn."""

    title: str
    x_label: str  # the plots of a page that have the same one zoom together, and share a cursor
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
        """Each series' style by its label. Trend plots share one legend, so their operations are left out."""
        return {series.label: series.style for series in self.drawn if series.label and not series.event_ids}

    def of_sensor(self, name: str) -> "Plot":
        """This plot with a sensor's name before its title."""
        return replace(self, title=f"{name}: {self.title}")


def outline(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """A long curve reduced to each column's lowest and highest value in turn, which looks much the same."""
    if len(y) <= 2 * _COLUMNS:
        return x, y
    starts = np.linspace(0, len(y), _COLUMNS, endpoint=False).astype(int)
    extremes = np.column_stack([np.minimum.reduceat(y, starts), np.maximum.reduceat(y, starts)])
    return np.repeat(x[starts], 2), extremes.ravel()


def x_extent(series: Iterable[Series], marks: Iterable[Mark] = ()) -> Range:
    return _extent([*(one.x for one in series), [mark.x for mark in marks]], _X_MARGIN)


def y_extent(series: Iterable[Series]) -> Range:
    return _extent([values for one in series for values in (one.y, one.y_high)], _Y_MARGIN)


def on_one_scale(plots: Sequence[Plot]) -> list[Plot]:
    """The plots with one y range, so that poles can be compared by eye."""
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
