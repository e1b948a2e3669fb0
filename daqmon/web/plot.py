"""Lay curves out as SVG paths and ticks. Only the paths stretch with the page, so text stays legible on a phone."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from daqmon.base.text import utc
from daqmon_models.arrays import Floats

WIDTH, HEIGHT = 100_000, 1_000  # fine enough to zoom in on single samples

Range = tuple[float, float]
Tick = tuple[float, str]  # percent along the axis, and its text


@dataclass(frozen=True)
class Series:
    style: Literal["line", "band", "points", "faults"]
    label: str
    x: ArrayLike
    y: ArrayLike
    y_high: ArrayLike = ()  # a band's other edge


@dataclass(frozen=True)
class Trace:
    style: str
    label: str
    path: str


@dataclass(frozen=True)
class Plot:
    title: str
    x_label: str
    x_range: Range
    x_ticks: list[Tick]
    y_ticks: list[Tick]
    traces: list[Trace]
    size: str = ""  # "short" or "tall"


def plot(
    title: str,
    x_label: str,
    series: Sequence[Series],
    x_range: Range | None = None,
    y_range: Range | None = None,
    size: str = "",
    dated: bool = False,
) -> Plot:
    """With `dated`, x is seconds since 1970."""
    x_range = x_range or _extent([s.x for s in series], 0.02)
    y_range = y_range or _extent([values for s in series for values in (s.y, s.y_high)], 0.08)
    traces = [Trace(s.style, s.label, _path(s, x_range, y_range)) for s in series if np.size(s.x)]
    x_ticks = _dates(x_range) if dated else _ticks(x_range, 6)
    return Plot(title, x_label, x_range, x_ticks, _ticks(y_range, 3 if size == "short" else 6), traces, size)


def outline(x: Floats, y: Floats, columns: int = 384) -> tuple[Floats, Floats]:
    """Each column's lowest and highest value in turn, which draws much as all of them would."""
    cut = y[: len(y) // columns * columns].reshape(columns, -1)
    return np.repeat(x[:: cut.shape[1]][:columns], 2), np.column_stack([cut.min(axis=1), cut.max(axis=1)]).ravel()


def _extent(arrays: Sequence[ArrayLike], margin: float) -> Range:
    values = np.concatenate([np.asarray(array, dtype=np.float64).ravel() for array in arrays])
    finite = values[np.isfinite(values)]
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)
    pad = margin * (high - low) or 1.0
    return low - pad, high + pad


def _fraction(values: ArrayLike, span: Range) -> Floats:
    return np.asarray((np.nan_to_num(np.asarray(values, dtype=np.float64)) - span[0]) / (span[1] - span[0]))


def _path(series: Series, x_range: Range, y_range: Range) -> str:
    def pairs(y: ArrayLike) -> list[str]:
        across = np.rint(WIDTH * _fraction(series.x, x_range)).astype(int).tolist()
        down = np.rint(HEIGHT * (1 - _fraction(y, y_range).clip(-0.1, 1.1))).astype(int).tolist()
        return [f"{a} {d}" for a, d in zip(across, down, strict=True)]

    if series.style == "band":
        return f"M{' '.join(pairs(series.y) + pairs(series.y_high)[::-1])}Z"
    if series.style in ("points", "faults"):
        return "".join(f"M{pair}h0" for pair in pairs(series.y))
    return f"M{' '.join(pairs(series.y))}"


def _ticks(span: Range, most: int) -> list[Tick]:
    rough = (span[1] - span[0]) / most
    decade = 10.0 ** np.floor(np.log10(rough))
    step = next(factor * decade for factor in (1, 2, 5, 10) if factor * decade >= rough)
    values = step * np.arange(np.ceil(span[0] / step), np.floor(span[1] / step) + 1) + 0.0
    return [(round(100 * at, 2), f"{value:g}") for at, value in zip(_fraction(values, span), values, strict=True)]


def _dates(span: Range) -> list[Tick]:
    length_s = span[1] - span[0]
    shown = slice(0, 10) if length_s > 4 * 86_400 else slice(5, 16) if length_s > 3_600 else slice(11, 19)
    return [(at, utc(span[0] + at / 100 * length_s)[shown].replace("T", " ")) for at in (14, 50, 86)]
