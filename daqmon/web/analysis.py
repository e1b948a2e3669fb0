"""One sensor's operation against its reference: the plots, and the limits that decided the verdict."""

from dataclasses import dataclass, replace

import numpy as np

from daqmon.domain.breaker_model import BreakerModel
from daqmon.domain.capture import Capture, Kind
from daqmon.domain.event import Event
from daqmon.domain.reference import Stroke
from daqmon.web.plot import Plot, Series, Style, x_extent, y_extent
from daqmon.web.waveforms import makers_limit, time_label
from daqmon_models.arrays import RATE_HZ
from daqmon_models.explain.plot_data import BAND_SIGMAS, Check, Curve, PlotData, comparison_plots, record_plots
from daqmon_models.features.record import Record
from daqmon_models.signal.screening import screen, still_ringing

_OWN = "this operation"
_USUAL = f"healthy, mean ± {BAND_SIGMAS}σ"
_ENVELOPE_DEPTH_DB, _ENVELOPE_HEADROOM_DB = 75, 3
_LANE_SWING = 0.6  # of a lane's height, for the largest mode's peak
_LISTED_CHECKS = 8  # those nearest their limits, or more if more are outside
_ALLOWED = "allowed for each alone, in these conditions"
_ALIGNED = "ms, in the baseline's stroke"


@dataclass(frozen=True)
class Limit:
    """A row of the table of what decided."""

    name: str
    found: str
    allowed: str
    outside: bool


@dataclass(frozen=True)
class Analysis:
    """One sensor's curves in one operation, and the test of a paper's classifier where that decided."""

    data: PlotData
    paper_check: Check | None = None


def analysis_of(capture: Capture, sensor: int, model: BreakerModel | None) -> Analysis | None:
    """The record as it was seen when it was judged. None if it is too spoilt to analyse."""
    waveform = replace(capture.waveforms[sensor], timed=capture.context.commanded)
    part = model.part(sensor, capture.kind) if model else None
    if part is None:
        return None if screen(waveform) else Analysis(record_plots(Record.of(waveform)))
    comparison = part.model_.compare(
        waveform, after_closing=capture.kind is not Kind.CLOSING and still_ringing(waveform)
    )
    if comparison is None:
        return None
    paper, decision = part.model_.paper_method, part.model_.paper_decision(comparison)
    return Analysis(comparison_plots(comparison), Check(paper.gate, decision.distance) if paper and decision else None)


def plots_of(event: Event, analysis: Analysis) -> list[Plot]:
    data = analysis.data
    window_ms = (0.0, float(data.envelope.x[-1]))
    plots = [replace(envelope_plot(data.envelope), x_label=time_label(event), marks=makers_limit(event))]
    if data.shifts:
        series = _series(data.shifts, Style.POINTS, _ALLOWED)
        on_time = Series(Style.LINE, "", (), [0.0])
        plots.append(Plot("Time shift, ms late", _ALIGNED, series, window_ms, y_extent([*series, on_time])))
    plots.append(spectrum_plot(data.spectrum))
    for group, curve in data.lsvd.items():
        if series := _series(curve, Style.POINTS, _ALLOWED):
            x_label = _ALIGNED if data.shifts else time_label(event)
            plots.append(Plot(f"LSVD of {group} modes, dB", x_label, series, window_ms, y_extent(series)))
    return [*plots, _modes_plot(data, time_label(event))]


def _series(curve: Curve, style: Style = Style.LINE, band_name: str = _USUAL) -> list[Series]:
    """The band and the record's own values, each without the points that were not judged."""
    series = []
    if curve.low is not None and curve.high is not None and (known := np.isfinite(curve.low)).any():
        series.append(Series(Style.BAND, band_name, curve.x[known], curve.low[known], curve.high[known]))
    if curve.own is not None and (known := np.isfinite(curve.own)).any():
        series.append(Series(style, _OWN, curve.x[known], curve.own[known]))
    return series


def envelope_plot(curve: Curve) -> Plot:
    top_db = max(float(values.max()) for values in (curve.own, curve.high) if values is not None)
    y_range = (top_db - _ENVELOPE_DEPTH_DB, top_db + _ENVELOPE_HEADROOM_DB)
    return Plot("Envelope, dB re 1 g", "ms after the command", _series(curve), (0.0, float(curve.x[-1])), y_range)


def spectrum_plot(curve: Curve) -> Plot:
    series = _series(replace(curve, x=curve.x / 1e3))
    return Plot("Spectrum, dB re 1 g in each band", "kHz", series, x_extent(series), y_extent(series))


def _modes_plot(seen: PlotData, x_label: str) -> Plot:
    count, samples = seen.modes.shape
    lanes = np.arange(count)[:, None] + 0.5 + _LANE_SWING * seen.modes / np.abs(seen.modes).max()
    series = [Series(Style.LINE, "", 1e3 * np.arange(samples) / RATE_HZ, lane) for lane in lanes]
    names = [f"{hz / 1e3:.1f}" for hz in seen.center_hz]
    return Plot(
        "VMD modes, by centre in kHz",
        x_label,
        series,
        (0.0, 1e3 * samples / RATE_HZ),
        (0, count),
        size="tall",
        lanes=names,
    )


def start_limits(event: Event, capture: Capture, sensor: int, moved: bool) -> list[Limit]:
    """Those that hold whatever the model says."""
    expectation = event.assessment.expectation
    late_ms = next(iter(expectation.late_start_ms[sensor:]), None)
    if late_ms is not None and expectation.is_late(sensor):
        return [
            Limit("start after the command", f"{late_ms:.0f} ms", f"up to {event.context.window_ms:g} ms", outside=True)
        ]
    latest_ms = expectation.latest_start_ms
    if not moved or latest_ms is None or event.kind is not Kind.OPENING or not event.context.commanded:
        return []
    measures = list(event.assessment.channels.values())[sensor].measures
    # An earlier release archived no start for each sensor.
    start_ms = (measures and measures.start_ms) or Stroke(capture.waveforms[sensor]).movement.start_ms
    return [Limit("start, by the maker's limit", f"{start_ms:.1f} ms", f"up to {latest_ms:g} ms", start_ms > latest_ms)]


def model_limits(analysis: Analysis) -> list[Limit]:
    """The furthest out first. A paper's classifier has one test of its own, which is shown alone."""
    checks = [analysis.paper_check] if analysis.paper_check else analysis.data.checks
    listed = max(_LISTED_CHECKS, sum(check.distance > 1 for check in checks))
    rows = [_limit(check) for check in checks[:listed]]
    if others := checks[listed:]:
        rows.append(_limit(Check(f"the furthest of {len(others)} more", others[0].distance)))
    return rows


def _limit(check: Check) -> Limit:
    if check.size is None or not check.unit:
        return Limit(check.name, f"distance {check.distance:.2f}", "up to 1", check.distance > 1)
    return Limit(check.name, f"{check.size:+z.1f} {check.unit}", f"±{check.limit:.1f}", check.distance > 1)
