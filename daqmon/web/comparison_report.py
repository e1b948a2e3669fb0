"""The printable report of `daqmon compare`."""

import numpy as np
from scipy.ndimage import uniform_filter1d

from daqmon.base.text import utc
from daqmon.visit.recordings import SensorRecords, Visit
from daqmon.visit.result import SensorResult, VisitResult
from daqmon.web.plot import Plot, Series, Style, x_extent, y_extent
from daqmon.web.rendering import render
from daqmon_models.arrays import RATE_HZ, Floats, decibels, samples_in
from daqmon_models.waveform import Waveform

_ENVELOPE_MS, _ENVELOPE_RANGE_DB = 1.0, 50.0
_MOST_DRAWN = 10  # envelopes a side


def comparison_report(result: VisitResult, before: Visit, after: Visit) -> str:
    """One HTML file, with no script and no link."""
    sensors = []
    for earlier, later in zip(before.sensors, after.sensors, strict=True):
        name = later.channel.name
        plots = _plots(result.sensors[name], earlier, later)
        if len(result.sensors) > 1:
            plots = [plot.of_sensor(name) for plot in plots]
        setup = {"Before": _setup(earlier), "After": _setup(later)}
        sensors.append({"name": name, "result": result.sensors[name], "plots": plots, "setup": setup})
    return render(
        "comparison_report",
        breaker=after.breaker or after.path.name,
        simulated=result.simulated,
        result=result,
        visits={"Before": _facts(before), "After": _facts(after)},
        sensors=sensors,
    )


def _facts(visit: Visit) -> dict[str, object]:
    facts = {
        "breaker": visit.breaker,
        # Other files may be dated only by when they were copied.
        "time": visit.breaker and utc(visit.time_s, "seconds"),
        "temperature": None if visit.temperature_c is None else f"{visit.temperature_c:.1f} °C",
        "files": ", ".join(visit.captures),
    }
    return {name: value for name, value in facts.items() if value}


def _setup(records: SensorRecords) -> dict[str, object]:
    peaks = ", ".join(f"{np.abs(waveform.window).max():.3g}" for waveform in records.moving.values())
    facts = {
        "position": records.channel.position,
        "mounting": records.channel.mounting,
        "setup": records.channel.identity,
        "peaks": peaks and f"{peaks} g{', clipped' if records.is_clipped else ''}",
    }
    return {name: value for name, value in facts.items() if value}


def _plots(result: SensorResult, before: SensorRecords, after: SensorRecords) -> list[Plot]:
    sides = ((Style.LINE, "before", before), (Style.OTHER, "after", after))
    waveforms, envelopes = [], []
    for style, label, records in sides:
        moving = list(records.moving.values())[:_MOST_DRAWN]
        waveforms += [Series(style, label, _times_ms(one), one.window) for one in moving[:1]]
        envelopes += [Series(style, label, _times_ms(one), _envelope_db(one)) for one in moving]
    is_timed = all(waveform.timed for waveform in before.moving.values())
    time_label = "ms after the command" if is_timed else "ms, placed by the onset"
    span_ms, top_db = x_extent(envelopes), y_extent(envelopes)[1]
    plots = [
        Plot("First operation of each, g", time_label, waveforms, span_ms, y_extent(waveforms)),
        Plot("Envelopes, dB re 1 g", time_label, envelopes, span_ms, (top_db - _ENVELOPE_RANGE_DB, top_db)),
    ]
    for title, points in result.curves.items():
        x, y = np.transpose(points)
        series = [Series(Style.LINE, "", x, y), Series(Style.POINTS, "", x, y)]
        # At least ±1, so that no trifle fills the plot.
        y_range = y_extent([*series, Series(Style.LINE, "", (), (-1, 1))])
        plots.append(Plot(title[0].upper() + title[1:], "ms in the earlier stroke", series, span_ms, y_range))
    return plots


def _times_ms(waveform: Waveform) -> Floats:
    return 1e3 * np.arange(len(waveform.window), dtype=np.float64) / RATE_HZ


def _envelope_db(waveform: Waveform) -> Floats:
    power = uniform_filter1d((waveform.window - np.median(waveform.window)) ** 2, samples_in(_ENVELOPE_MS))
    return decibels(np.maximum(power, power.max() * 10 ** (-_ENVELOPE_RANGE_DB / 10)))
