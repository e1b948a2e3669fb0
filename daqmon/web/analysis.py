"""The plots of one operation: its waveforms, and each sensor's curves against its reference."""

from dataclasses import replace

import numpy as np

from daqmon.domain.capture import Capture, Kind, Role
from daqmon.domain.event import Event
from daqmon.web.plot import Mark, Plot, Series, Style, on_one_scale, outline, y_extent
from daqmon_models.arrays import RATE_HZ
from daqmon_models.explain.plot_data import BAND_SIGMAS, Curve, PlotData

_LINE_TITLES = {Role.COMMAND: "Command, V", Role.COIL: "Coil current, A"}
_OWN = "this operation"
_USUAL = f"healthy, mean ± {BAND_SIGMAS}σ"
_DEPTH_DB, _HEADROOM_DB = 75, 3  # of an envelope's axis, about its peak
_LANE_SWING = 0.6  # of a lane's height, for the largest mode's peak
_ALIGNED = "ms, in the baseline's stroke"


def time_label(event: Event) -> str:
    return "ms after the command" if event.context.commanded else "ms after the onset"


def waveform_plots(event: Event, capture: Capture, other: tuple[Event, Capture] | None = None) -> list[Plot]:
    """A plot for each channel, with the `other` event's too. Sensors share one scale."""
    span_ms = (-1e3 * capture.context.pre_samples / RATE_HZ, capture.context.window_ms)
    plots = []
    for role in Role:
        of_role = []
        for index, channel in enumerate(one for one in capture.context.channels if one.role is role):
            series = _line(event, capture, role, index, Style.LINE)
            if other:
                # By name where it has the same sensors, since they may have been put in another order.
                by_name = role is Role.VIBRATION and set(other[0].poles) == set(event.poles)
                series += _line(*other, role, other[0].poles.index(channel.name) if by_name else index, Style.OTHER)
            title = _LINE_TITLES.get(role) or f"Sensor {channel.name}, g"
            plot = Plot(title, time_label(event), series, span_ms, y_extent(series), "ms", channel.unit)
            of_role.append(replace(plot, marks=_marks(event, role), size="short" if role is Role.COMMAND else ""))
        plots += on_one_scale(of_role)
    return plots


def _line(event: Event, capture: Capture, role: Role, index: int, style: Style) -> list[Series]:
    """One channel's series, in a list that is empty if the capture has no such channel."""
    times_ms = 1e3 * (np.arange(capture.samples.shape[1]) - capture.context.pre_samples) / RATE_HZ
    return [Series(style, f"event {event.id}", times_ms, row) for row in capture.rows(role)[index : index + 1]]


def _marks(event: Event, role: Role) -> list[Mark]:
    """The coil's times on its current, and the maker's limit on an opening's vibration, where those are in sight."""
    coil, times_ms = event.assessment.coil, {}
    if role is Role.COIL and coil:
        times_ms = {"armature stops": coil.armature_ms, "cut off": coil.cutoff_ms}
    if role is Role.VIBRATION and event.context.command is Kind.OPENING:
        times_ms = {"latest start": event.assessment.expectation.latest_start_ms}
    window_ms = event.context.window_ms
    return [Mark(at_ms, text) for text, at_ms in times_ms.items() if at_ms is not None and at_ms <= window_ms]


def plots_of(event: Event, data: PlotData, range_label: str = "allowed") -> list[Plot]:
    """One sensor's plots: the envelope, timing, levels, spectra and modes. A curve that was not judged is left out."""
    window_ms = (float(data.envelope.x[0]), float(data.envelope.x[-1]))

    def points(title: str, unit: str, curve: Curve | None, x_label: str = _ALIGNED) -> Plot:
        series = _points(curve, range_label) if curve else []
        return Plot(title, x_label, series, window_ms, y_extent(series), "ms", unit)

    marks = _marks(event, Role.VIBRATION)
    if data.extra_impact_ms:
        marks.append(Mark(data.extra_impact_ms, "extra impact"))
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
    return Plot("Envelope, dB re 1 g", "ms after the command", _lines(curve), *ranges, "ms", "dB")


def spectrum_plot(curve: Curve) -> Plot:
    series = _lines(_in_khz(curve))
    x_range = (0.0, RATE_HZ / 2e3)
    return Plot("Spectrum, dB re 1 g in each band", "kHz", series, x_range, y_extent(series), "kHz", "dB")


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
