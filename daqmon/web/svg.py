"""Lay a plot out as SVG, with no script. Only the curves stretch with the page, so text stays legible on a phone."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from daqmon.base.text import utc
from daqmon.web.plot import Mark, Plot, Range, Series, Style, outline
from daqmon_models.arrays import Floats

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
