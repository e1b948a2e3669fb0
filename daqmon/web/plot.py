"""The one description of a plot, with its SVG for a report and its data for plotly.js on a page."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from daqmon.base.text import DAY_S, HOUR_S, utc
from daqmon_models.arrays import Floats

Range = tuple[float, float]
Tick = tuple[float, str]  # percent along the axis, and its text

_X_MARGIN, _Y_MARGIN = 0.03, 0.1  # of the range of the values
_COLUMNS = 640  # a longer curve is reduced to its outline
_DECIMALS = 3

SIDE = 10_000  # of the square in which curves are drawn
_ALONG_THE_TOP = 0.92  # of the y axis
_TICKS, _FEW_TICKS = 6, 3
_DATE_TICKS_PERCENT = (14, 50, 86)
_DAYS_S, _HOURS_S = 4 * DAY_S, HOUR_S  # an axis longer than these is marked in days, or in minutes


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
    events: Sequence[int] = ()  # the id of the operation behind each point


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
    x_unit: str = ""
    y_unit: str = ""
    marks: Sequence[Mark] = ()
    dated: bool = False  # x is seconds since 1970
    size: Literal["", "short", "tall"] = ""
    lanes: Sequence[str] = ()  # names for equal parts of the y axis, in place of numbers

    @property
    def drawn(self) -> list[Series]:
        return [series for series in self.series if np.size(series.x)]

    @property
    def legend(self) -> dict[str, Style]:
        """Each series' style by its label. Trend plots share one legend, so their operations are left out."""
        return {series.label: series.style for series in self.drawn if series.label and not series.events}

    def of_sensor(self, name: str, sensors: int) -> "Plot":
        """This plot with a sensor's name before its title, if there are several sensors."""
        return replace(self, title=f"{name}: {self.title}") if sensors > 1 else self


def outline(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """A long curve reduced to each column's lowest and highest value in turn, which looks much the same."""
    if len(y) <= 2 * _COLUMNS:
        return x, y
    starts = np.linspace(0, len(y), _COLUMNS, endpoint=False).astype(int)
    extremes = np.column_stack([np.minimum.reduceat(y, starts), np.maximum.reduceat(y, starts)])
    return np.repeat(x[starts], 2), extremes.ravel()


def x_extent(series: Iterable[Series]) -> Range:
    return _extent([one.x for one in series], _X_MARGIN)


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


def chart(plot: Plot) -> dict[str, object]:
    """A plot as the JSON that charts.js reads."""

    def numbers(values: ArrayLike) -> object:
        return np.nan_to_num(np.asarray(values, np.float64), posinf=0, neginf=0).round(_DECIMALS).tolist()

    series = [
        vars(one) | {"x": numbers(one.x), "y": numbers(one.y), "y_high": numbers(one.y_high)} for one in plot.drawn
    ]
    return vars(plot) | {"series": series, "marks": list(map(vars, plot.marks))}


def percent(value: float, span: Range) -> float:
    """How far along an axis a value lies."""
    return round(100 * float(_fraction(value, span)), 2)


def _fraction(values: ArrayLike, span: Range) -> Floats:
    return np.asarray((np.nan_to_num(np.asarray(values, dtype=np.float64)) - span[0]) / (span[1] - span[0]))


def places(series: Series, plot: Plot) -> list[tuple[float, float]]:
    """Each marker's place in an SVG, in percent from the left and the top."""
    across = _fraction(series.x, plot.x_range)
    up = _fraction(series.y, plot.y_range).clip(0, 1) if np.size(series.y) else np.full_like(across, _ALONG_THE_TOP)
    return list(zip((100 * across).round(2).tolist(), (100 - 100 * up).round(1).tolist(), strict=True))


def path(series: Series, plot: Plot) -> str:
    """The SVG path of a line, a band or ranges."""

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


def y_ticks(plot: Plot) -> list[Tick]:
    of_lanes = [(percent(index + 0.5, plot.y_range), name) for index, name in enumerate(plot.lanes)]
    return of_lanes or _round_ticks(plot.y_range, _FEW_TICKS if plot.size == "short" else _TICKS)


def _round_ticks(span: Range, most: int) -> list[Tick]:
    rough = (span[1] - span[0]) / most
    decade = 10.0 ** np.floor(np.log10(rough))
    step = next(factor * decade for factor in (1, 2, 5, 10) if factor * decade >= rough)
    values = step * np.arange(np.ceil(span[0] / step), np.floor(span[1] / step) + 1) + 0.0  # which makes -0 into 0
    return [(percent(value, span), f"{value:g}") for value in values]


def x_ticks(plot: Plot) -> list[Tick]:
    span = plot.x_range
    if not plot.dated:
        return _round_ticks(span, _TICKS)
    length_s = span[1] - span[0]
    if length_s > _DAYS_S:
        shown = slice(0, 10)
    elif length_s > _HOURS_S:
        shown = slice(5, 16)
    else:
        shown = slice(11, 19)
    return [(at, utc(span[0] + at / 100 * length_s)[shown].replace("T", " ")) for at in _DATE_TICKS_PERCENT]
