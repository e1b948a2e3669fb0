"""The printable report of `daqmon compare`."""

import numpy as np
from scipy.ndimage import uniform_filter1d

from daqmon.base.text import utc
from daqmon.web.plot import Plot, Series, Style, x_extent, y_extent
from daqmon.web.rendering import render
from daqmon.workflows.visit_comparison import SensorRecords, SensorResult, Visit, VisitComparison
from daqmon_models.arrays import RATE_HZ, Floats, decibels, samples_in
from daqmon_models.waveform import Waveform

_ENVELOPE_MS, _ENVELOPE_RANGE_DB = 1.0, 50.0
_MOST_DRAWN = 10  # envelopes a side


def comparison_report(result: VisitComparison) -> str:
    """One HTML file, with no script and no link."""
    several = len(result.sensors) > 1
    sensors = [
        {
            "result": sensor,
            "plots": [plot.of_sensor(sensor.after.channel.name) if several else plot for plot in _plots(sensor)],
            "setup": {"Before": _setup(sensor.before), "After": _setup(sensor.after)},
        }
        for sensor in result.sensors
    ]
    return render(
        "comparison_report",
        breaker=result.after.breaker or result.after.path.name,
        simulated=result.simulated,
        result=result,
        visits={"Before": _facts(result.before), "After": _facts(result.after)},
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


def _plots(sensor: SensorResult) -> list[Plot]:
    sides = ((Style.LINE, "before", sensor.before), (Style.OTHER, "after", sensor.after))
    waveforms, envelopes = [], []
    for style, label, records in sides:
        moving = list(records.moving.values())[:_MOST_DRAWN]
        waveforms += [Series(style, label, _times_ms(one), one.window) for one in moving[:1]]
        envelopes += [Series(style, label, _times_ms(one), _envelope_db(one)) for one in moving]
    is_timed = all(waveform.timed for waveform in sensor.before.moving.values())
    time_label = "ms after the command" if is_timed else "ms, placed by the onset"
    span_ms, top_db = x_extent(envelopes), y_extent(envelopes)[1]
    plots = [
        Plot("First operation of each, g", time_label, waveforms, span_ms, y_extent(waveforms)),
        Plot("Envelopes, dB re 1 g", time_label, envelopes, span_ms, (top_db - _ENVELOPE_RANGE_DB, top_db)),
    ]
    if found := sensor.comparison:
        for title, points in (("Shift of each impact, ms", found.shift_ms), ("Change in level, dB", found.levels_db)):
            if points:
                x, y = np.transpose(points)
                series = [Series(Style.LINE, "", x, y), Series(Style.POINTS, "", x, y)]
                # At least ±1, so that no trifle fills the plot.
                y_range = y_extent([*series, Series(Style.LINE, "", (), (-1, 1))])
                plots.append(Plot(title, "ms in the earlier stroke", series, span_ms, y_range))
    return plots


def _times_ms(waveform: Waveform) -> Floats:
    return 1e3 * np.arange(len(waveform.window), dtype=np.float64) / RATE_HZ


def _envelope_db(waveform: Waveform) -> Floats:
    power = uniform_filter1d((waveform.window - np.median(waveform.window)) ** 2, samples_in(_ENVELOPE_MS))
    return decibels(np.maximum(power, power.max() * 10 ** (-_ENVELOPE_RANGE_DB / 10)))
