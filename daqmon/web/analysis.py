"""One sensor's operation against its reference: the plots of its samples and features, and the limits that decided."""

from dataclasses import dataclass, replace

import numpy as np

from daqmon.domain.breaker_model import BreakerModel
from daqmon.domain.capture import Capture, Kind, Role
from daqmon.domain.event import Event
from daqmon.domain.reference import Stroke
from daqmon.web.plot import Mark, Plot, Series, Style, on_one_scale, outline, y_extent
from daqmon_models.arrays import RATE_HZ
from daqmon_models.explain.plot_data import BAND_SIGMAS, Check, Curve, PlotData, comparison_plots, record_plots
from daqmon_models.features.record import CleanedRecord
from daqmon_models.measures import Measures
from daqmon_models.signal.screening import screen, still_ringing

_LINE_TITLES = {Role.COMMAND: "Command, V", Role.COIL: "Coil current, A"}


def time_label(event: Event) -> str:
    return "ms after the command" if event.context.commanded else "ms after the onset"


def waveform_plots(event: Event, capture: Capture, other: tuple[Event, Capture] | None = None) -> list[Plot]:
    """A plot for each channel. Sensors share one scale, and are matched with the other event's by position."""
    span_ms = (-1e3 * capture.context.pre_samples / RATE_HZ, capture.context.window_ms)
    plots = []
    for role in Role:
        channels = [channel for channel in capture.context.channels if channel.role is role]
        of_role = []
        for index, channel in enumerate(channels):
            series = _line(event, capture, role, index, Style.LINE)
            if other:
                series += _line(*other, role, index, Style.OTHER)
            of_role.append(
                Plot(
                    title=_LINE_TITLES.get(role) or f"Sensor {channel.name}, g",
                    x_label=time_label(event),
                    series=series,
                    x_range=span_ms,
                    y_range=y_extent(series),
                    marks=_marks(event, role),
                    x_unit="ms",
                    y_unit=channel.unit,
                    size="short" if role is Role.COMMAND else "",
                )
            )
        plots += on_one_scale(of_role)
    return plots


def _line(event: Event, capture: Capture, role: Role, index: int, style: Style) -> list[Series]:
    """One channel's series, in a list that is empty if the capture has no such channel."""
    times_ms = 1e3 * (np.arange(capture.samples.shape[1]) - capture.context.pre_samples) / RATE_HZ
    return [Series(style, f"event {event.id}", times_ms, row) for row in capture.rows(role)[index : index + 1]]


def _marks(event: Event, role: Role) -> list[Mark]:
    coil = event.assessment.coil
    if role is Role.COIL and coil:
        return _in_window(event, {"armature stops": coil.armature_ms, "cut off": coil.cutoff_ms})
    return makers_limit(event) if role is Role.VIBRATION else []


def makers_limit(event: Event) -> list[Mark]:
    if event.context.command is not Kind.OPENING:
        return []
    return _in_window(event, {"latest start": event.assessment.expectation.latest_start_ms})


def _in_window(event: Event, times_ms: dict[str, float | None]) -> list[Mark]:
    window_ms = event.context.window_ms
    return [Mark(at_ms, text) for text, at_ms in times_ms.items() if at_ms is not None and at_ms <= window_ms]


_OWN = "this operation"
_USUAL = f"healthy, mean ± {BAND_SIGMAS}σ"
_DEPTH_DB, _HEADROOM_DB = 75, 3  # of an envelope's axis, about its peak
_LANE_SWING = 0.6  # of a lane's height, for the largest mode's peak
_LISTED_CHECKS = 8  # those nearest their limits, or more if more are outside
_ALIGNED = "ms, in the baseline's stroke"


@dataclass(frozen=True)
class Limit:
    """One row of the "What decided" table: a test, the value found, and the range allowed."""

    name: str
    found: str
    allowed: str
    outside: bool


@dataclass(frozen=True)
class Analysis:
    """One sensor's curves in one operation, and the test of a paper's classifier where that decided."""

    data: PlotData
    paper_check: Check | None = None
    allowed: Measures | None = None  # the changes that, each alone, reach the boundary in its conditions


def analysis_of(capture: Capture, sensor: int, model: BreakerModel | None) -> Analysis | None:
    """One sensor's curves, as they were when it was judged. None if it is too spoilt to analyse."""
    waveform = replace(capture.waveforms[sensor], timed=capture.context.commanded)
    part = model.part(sensor, capture.kind) if model else None
    if part is None:
        return None if screen(waveform) else Analysis(record_plots(CleanedRecord.of(waveform)))
    after_closing = capture.kind is not Kind.CLOSING and still_ringing(waveform)
    comparison = part.compare(waveform, after_closing, time_s=capture.context.time_s)
    if comparison is None:
        return None
    paper, decision = part.paper_method, part.paper_decision(comparison)
    if paper and decision:
        return Analysis(comparison_plots(comparison), paper_check=Check(paper.gate, decision.distance))
    return Analysis(comparison_plots(comparison), allowed=comparison.reference.limits(comparison.covariates))


def plots_of(event: Event, analysis: Analysis) -> list[Plot]:
    """One sensor's plots: the envelope, timing, levels, spectra and modes. A curve that was not judged is left out."""
    data = analysis.data
    window_ms = (float(data.envelope.x[0]), float(data.envelope.x[-1]))
    # A paper's classifier has limits of its own, which are not these.
    range_label = "usual range" if analysis.paper_check else "allowed"

    def points(title: str, unit: str, curve: Curve | None, x_label: str = _ALIGNED) -> Plot:
        series = _points(curve, range_label) if curve else []
        return Plot(title, x_label, series, window_ms, y_extent(series), x_unit="ms", y_unit=unit)

    marks = makers_limit(event) + ([Mark(data.extra_impact_ms, "extra impact")] if data.extra_impact_ms else [])
    spectrum = spectrum_plot(data.spectrum)
    plots = [
        replace(envelope_plot(data.envelope), x_label=time_label(event), marks=marks),
        points("Time shift of each impact, ms late", "ms", data.shifts),
        points("Time shift since the stroke's start, ms late", "ms", data.stroke),
        points("Coil's armature stop and cut-off, ms late", "ms", data.coil_shifts),
        points("Change in each impact's level, dB", "dB", data.impact_levels),
        spectrum,
    ]
    if data.mode_levels:
        levels = points("Change in each mode's level, dB", "dB", _in_khz(data.mode_levels), spectrum.x_label)
        plots.append(replace(levels, x_range=spectrum.x_range, x_unit=spectrum.x_unit))
    if data.impact_spectrum:
        at_ms, curve = data.impact_spectrum
        plots.append(replace(spectrum_plot(curve), title=f"Spectrum of the impact at {at_ms:.0f} ms, dB"))
    lsvd_label = _ALIGNED if data.checks else time_label(event)
    plots += [points(f"LSVD of {group} modes, dB", "dB", curve, lsvd_label) for group, curve in data.lsvd.items()]
    return [plot for plot in (*plots, _modes_plot(data, time_label(event))) if plot.drawn]


def _points(curve: Curve, range_label: str) -> list[Series]:
    """The series that show each judged value on its allowed range, with another marker for those outside it."""
    if curve.own is None:
        return []
    if curve.low is None or curve.high is None:
        return [Series(Style.POINTS, _OWN, curve.x, curve.own)]
    judged = np.isfinite(curve.own)
    outside = (curve.own < curve.low) | (curve.own > curve.high)
    return [
        Series(Style.RANGES, range_label, curve.x[judged], curve.low[judged], curve.high[judged]),
        Series(Style.POINTS, "inside", curve.x[judged & ~outside], curve.own[judged & ~outside]),
        Series(Style.FAULTS, "outside", curve.x[outside], curve.own[outside]),
    ]


def _lines(curve: Curve) -> list[Series]:
    series = []
    if curve.low is not None and curve.high is not None:
        series.append(Series(Style.BAND, _USUAL, curve.x, curve.low, curve.high))
    if curve.median is not None:
        series.append(Series(Style.OTHER, "healthy, median", curve.x, curve.median))
    if curve.own is not None:
        series.append(Series(Style.LINE, _OWN, curve.x, curve.own))
    return series


def _in_khz(curve: Curve) -> Curve:
    return replace(curve, x=curve.x / 1e3)


def envelope_plot(curve: Curve) -> Plot:
    top_db = max(float(values.max()) for values in (curve.own, curve.high) if values is not None)
    ranges = (float(curve.x[0]), float(curve.x[-1])), (top_db - _DEPTH_DB, top_db + _HEADROOM_DB)
    return Plot("Envelope, dB re 1 g", "ms after the command", _lines(curve), *ranges, x_unit="ms", y_unit="dB")


def spectrum_plot(curve: Curve) -> Plot:
    series = _lines(_in_khz(curve))
    x_range = (0.0, RATE_HZ / 2e3)
    return Plot("Spectrum, dB re 1 g in each band", "kHz", series, x_range, y_extent(series), x_unit="kHz", y_unit="dB")


def _modes_plot(data: PlotData, x_label: str) -> Plot:
    count, samples = data.modes.shape
    times_ms = data.modes_from_ms + 1e3 * np.arange(samples, dtype=np.float64) / RATE_HZ
    lanes = np.arange(count)[:, None] + 0.5 + _LANE_SWING * data.modes / np.abs(data.modes).max()
    return Plot(
        title="VMD modes, by centre in kHz",
        x_label=x_label,
        series=[Series(Style.LINE, "", *outline(times_ms, lane)) for lane in lanes],
        x_range=(data.modes_from_ms, data.modes_from_ms + 1e3 * samples / RATE_HZ),
        y_range=(0, count),
        x_unit="ms",
        size="tall",
        lanes=[f"{hz / 1e3:.1f}" for hz in data.center_hz],
    )


def start_limits(event: Event, capture: Capture, sensor: int, moved: bool) -> list[Limit]:
    """The limits on the start, which hold whatever the model says."""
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
    """The model's limits, the furthest out first. A paper's classifier has one test of its own, shown alone."""
    checks = [analysis.paper_check] if analysis.paper_check else analysis.data.checks
    listed = max(_LISTED_CHECKS, sum(check.distance > 1 for check in checks))
    rows = [_limit(check) for check in checks[:listed]]
    if others := checks[listed:]:
        rows.append(_limit(Check(f"the furthest of {len(others)} more", others[0].distance)))
    return rows


def _limit(check: Check) -> Limit:
    """A test's row. It gives no size, which would be a second estimate of one that the evidence and figures give."""
    return Limit(check.name, f"distance {check.distance:.2f}", "up to 1", check.distance > 1)
