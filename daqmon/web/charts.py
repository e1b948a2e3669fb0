"""Plots that zoom. plotly.js draws them in the browser, and comes from plotly's wheel; its Python is never imported."""

import gzip
from dataclasses import asdict, dataclass
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from daqmon.web.plot import Plot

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
