"""The one description of a plot, with its SVG for a report and its data for plotly.js on a page."""

import gzip
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from enum import StrEnum
from functools import cache
from importlib.metadata import distribution
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from daqmon.base.text import utc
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


SIDE = 10_000  # of the square in which curves are drawn

Tick = tuple[float, str]  # percent along the axis, and its text

_CURVES = (Style.LINE, Style.OTHER, Style.BAND, Style.RANGES)
_ALONG_THE_TOP = 0.92  # of the y axis
_TICKS, _FEW_TICKS = 6, 3
_DATE_TICKS_PERCENT = (14, 50, 86)
_DAYS_S, _HOURS_S = 4 * 86_400, 3_600  # an axis longer than these is marked in days, or in minutes


@dataclass(frozen=True)
class Drawing:
    """A plot's ticks, paths and markers, laid out for the SVG template."""

    x_ticks: list[Tick]
    y_ticks: list[Tick]
    marks: list[tuple[float, Mark]]  # each with its percent along the axis
    curves: list[tuple[Style, str]]  # each with its path
    # Percent from the left and the top. Each is drawn as a filled shape: PDF readers drop strokes of no length.
    markers: list[tuple[Style, list[tuple[float, float]]]]


def draw(plot: Plot) -> Drawing:
    y_ticks = [(100 * (index + 0.5) / len(plot.lanes), name) for index, name in enumerate(plot.lanes)]
    return Drawing(
        x_ticks=_dates(plot.x_range) if plot.dated else _ticks(plot.x_range, _TICKS),
        y_ticks=y_ticks or _ticks(plot.y_range, _FEW_TICKS if plot.size == "short" else _TICKS),
        marks=[(round(100 * float(_fraction(mark.x, plot.x_range)), 2), mark) for mark in plot.marks],
        curves=[(one.style, _path(one, plot)) for one in plot.drawn if one.style in _CURVES],
        markers=[(one.style, _places(one, plot)) for one in plot.drawn if one.style not in _CURVES],
    )


def _fraction(values: ArrayLike, span: Range) -> Floats:
    return np.asarray((np.nan_to_num(np.asarray(values, dtype=np.float64)) - span[0]) / (span[1] - span[0]))


def _places(series: Series, plot: Plot) -> list[tuple[float, float]]:
    across = _fraction(series.x, plot.x_range)
    up = _fraction(series.y, plot.y_range).clip(0, 1) if np.size(series.y) else np.full_like(across, _ALONG_THE_TOP)
    return list(zip((100 * across).round(2).tolist(), (100 - 100 * up).round(1).tolist(), strict=True))


def _path(series: Series, plot: Plot) -> str:
    def corners(x: ArrayLike, y: ArrayLike) -> list[str]:
        across = np.rint(SIDE * _fraction(x, plot.x_range)).astype(int).tolist()
        down = np.rint(SIDE * (1 - _fraction(y, plot.y_range).clip(-0.1, 1.1))).astype(int).tolist()
        return [f"{a} {d}" for a, d in zip(across, down, strict=True)]

    if series.style is Style.BAND:
        return f"M{' '.join(corners(series.x, series.y) + corners(series.x, series.y_high)[::-1])}Z"
    if series.style is Style.RANGES:
        ends = zip(corners(series.x, series.y), corners(series.x, series.y_high), strict=True)
        return "".join(f"M{low} {high}" for low, high in ends)
    return f"M{' '.join(corners(*outline(np.asarray(series.x), np.asarray(series.y))))}"


def _ticks(span: Range, most: int) -> list[Tick]:
    rough = (span[1] - span[0]) / most
    decade = 10.0 ** np.floor(np.log10(rough))
    step = next(factor * decade for factor in (1, 2, 5, 10) if factor * decade >= rough)
    values = step * np.arange(np.ceil(span[0] / step), np.floor(span[1] / step) + 1) + 0.0  # which makes -0 into 0
    return [(round(100 * at, 2), f"{value:g}") for at, value in zip(_fraction(values, span), values, strict=True)]


def _dates(span: Range) -> list[Tick]:
    length_s = span[1] - span[0]
    if length_s > _DAYS_S:
        shown = slice(0, 10)
    elif length_s > _HOURS_S:
        shown = slice(5, 16)
    else:
        shown = slice(11, 19)
    return [(at, utc(span[0] + at / 100 * length_s)[shown].replace("T", " ")) for at in _DATE_TICKS_PERCENT]


_DECIMALS = 3


@dataclass(frozen=True)
class Library:
    """The installed copy of plotly.js."""

    version: str
    path: Path


@cache
def library() -> Library:
    wheel = distribution("plotly")
    path = Path(str(wheel.locate_file("plotly/package_data/plotly.min.js")))
    return Library(wheel.version, path)


@cache
def compressed_library() -> bytes:
    """plotly.js in gzip. It is a third of the size, which matters on a substation's link."""
    return gzip.compress(library().path.read_bytes(), compresslevel=4)


def chart(plot: Plot) -> dict[str, object]:
    """A plot as the JSON that charts.js reads."""
    return {
        "series": [
            {
                "style": series.style,
                "label": series.label,
                "x": _numbers(series.x),
                "y": _numbers(series.y),
                "yHigh": _numbers(series.y_high),
                "events": list(series.event_ids),
            }
            for series in plot.drawn
        ],
        "marks": [asdict(mark) for mark in plot.marks],
        "xLabel": plot.x_label,
        "lanes": list(plot.lanes),
        "xRange": plot.x_range,
        "yRange": plot.y_range,
        "xUnit": plot.x_unit,
        "yUnit": plot.y_unit,
        "dated": plot.dated,
    }


def _numbers(values: ArrayLike) -> list[float]:
    numbers: list[float] = np.nan_to_num(np.asarray(values, np.float64), posinf=0, neginf=0).round(_DECIMALS).tolist()
    return numbers
