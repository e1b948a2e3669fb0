"""One sensor's operation against its reference: the plots, and the limits that decided the verdict."""

from dataclasses import dataclass, replace

import numpy as np

from daqmon.domain.breaker_model import BreakerModel
from daqmon.domain.capture import Capture, Kind
from daqmon.domain.event import Event
from daqmon.web.plot import Plot, Series, Style, x_extent, y_extent
from daqmon.web.waveforms import makers_limit, time_label
from daqmon_models.arrays import RATE_HZ, RECORD_MS
from daqmon_models.judging.portrait import BAND_SIGMAS, Check, Curve, Impacts, Portrait, portrait
from daqmon_models.signal.movement import Outline, window_loudness
from daqmon_models.signal.screening import still_ringing

_WINDOW_MS = (0.0, RECORD_MS)
_OWN = "this operation"
_USUAL = f"healthy, mean ± {BAND_SIGMAS}σ"
_ENVELOPE_DEPTH_DB, _ENVELOPE_HEADROOM_DB = 75, 3
_LANE_SWING = 0.6  # of a lane's height, for the largest mode's peak
_LISTED_GATES = 8  # those nearest their limits, or more if more are outside
_BOX_MS = np.array([-4.0, 4.0])  # about an impact
_ALIGNED = "ms, in the baseline's stroke"


@dataclass(frozen=True)
class Limit:
    """A row of the table of what decided."""

    name: str
    found: str
    allowed: str
    outside: bool


def portrait_of(capture: Capture, sensor: int, model: BreakerModel | None) -> Portrait | None:
    """Seen just as it was when it was judged."""
    waveform = replace(capture.waveforms[sensor], timed=capture.context.commanded)
    is_closing = capture.kind is Kind.CLOSING
    part = model.part(sensor, Kind.CLOSING if is_closing else Kind.OPENING) if model else None
    return portrait(waveform, part, after_closing=not is_closing and still_ringing(waveform))


def plots_of(event: Event, seen: Portrait) -> list[Plot]:
    plots = [replace(envelope_plot(seen.envelope), x_label=time_label(event), marks=makers_limit(event))]
    if seen.impacts:
        plots.append(_shift_plot(seen.impacts, seen.checks_decided))
    if seen.spectrum:
        plots.append(spectrum_plot(seen.spectrum))
    if seen.lsvd:
        series = _series(seen.lsvd, Style.POINTS)
        if seen.lsvd.low is None:
            plots.append(Plot("LSVD features, g", time_label(event), series, _WINDOW_MS, y_extent(series)))
        else:
            plots.append(Plot("LSVD features, dB about their mean", _ALIGNED, series, _WINDOW_MS, y_extent(series)))
    return [*plots, _modes_plot(seen, time_label(event))]


def _series(curve: Curve, style: Style = Style.LINE) -> list[Series]:
    series = []
    if curve.low is not None and curve.high is not None:
        series.append(Series(Style.BAND, _USUAL, curve.x, curve.low, curve.high))
    if curve.own is not None:
        series.append(Series(style, _OWN, curve.x, curve.own))
    return series


def envelope_plot(curve: Curve) -> Plot:
    top_db = max(float(values.max()) for values in (curve.own, curve.high) if values is not None)
    y_range = (top_db - _ENVELOPE_DEPTH_DB, top_db + _ENVELOPE_HEADROOM_DB)
    return Plot("Envelope, dB re 1 g", "ms after the command", _series(curve), _WINDOW_MS, y_range)


def spectrum_plot(curve: Curve) -> Plot:
    series = _series(replace(curve, x=curve.x / 1e3))
    return Plot("Spectrum, dB re 1 g in each band", "kHz", series, x_extent(series), y_extent(series))


def _shift_plot(impacts: Impacts, decided: bool) -> Plot:
    """It shows the limits only where they had a say in the verdict."""
    at_ms, shift_ms = impacts.at_ms, impacts.shift_ms
    series = [
        Series(Style.LINE, "", at_ms, shift_ms),
        Series(Style.POINTS, "impact", at_ms[impacts.found], shift_ms[impacts.found]),
        Series(Style.RAW, "not found", at_ms[~impacts.found], shift_ms[~impacts.found]),
    ]
    if decided:
        series[:0] = _allowed_shifts(impacts)
    on_time = Series(Style.LINE, "", (), [0.0])
    return Plot("Time shift, ms late", _ALIGNED, series, _WINDOW_MS, y_extent([*series, on_time]))


def _allowed_shifts(impacts: Impacts) -> list[Series]:
    """A box for each gate: the stroke's start, and its end as counted from that start.

    One band for both would be their sum, and would hold operations that either gate had refused.
    """
    low_ms, high_ms = impacts.low_ms, impacts.high_ms
    first = int(np.flatnonzero(high_ms == high_ms[0])[-1])  # the allowance for the stroke begins here
    started_ms = impacts.shift_ms[first]
    boxes = {
        first: (low_ms[0], high_ms[0]),
        -1: (started_ms + low_ms[-1] - low_ms[0], started_ms + high_ms[-1] - high_ms[0]),
    }
    return [
        Series(Style.BAND, "allowed start and end", impacts.at_ms[index] + _BOX_MS, [low, low], [high, high])
        for index, (low, high) in boxes.items()
        if low < high  # with no command, any start will do
    ]


def _modes_plot(seen: Portrait, x_label: str) -> Plot:
    count, samples = seen.modes.shape
    lanes = np.arange(count)[:, None] + 0.5 + _LANE_SWING * seen.modes / np.abs(seen.modes).max()
    series = [Series(Style.LINE, "", 1e3 * np.arange(samples) / RATE_HZ, lane) for lane in lanes]
    names = [f"{hz / 1e3:.1f}" for hz in seen.center_hz]
    return Plot("VMD modes, by centre in kHz", x_label, series, _WINDOW_MS, (0, count), size="tall", lanes=names)


def start_limits(event: Event, capture: Capture, sensor: int, moved: bool) -> list[Limit]:
    """Those that hold whatever the model says."""
    expectation = event.assessment.expectation
    late_ms = next(iter(expectation.late_start_ms[sensor:]), None)
    if late_ms is not None:
        return [Limit("start after the command", f"{late_ms:.0f} ms", f"up to {RECORD_MS:g} ms", outside=True)]
    latest_ms = expectation.latest_start_ms
    if not moved or latest_ms is None or event.kind is not Kind.OPENING or not event.context.commanded:
        return []
    start_ms = Outline.of(window_loudness(capture.waveforms[sensor])).start_ms
    return [Limit("start, by the maker's limit", f"{start_ms:.1f} ms", f"up to {latest_ms:g} ms", start_ms > latest_ms)]


def model_limits(seen: Portrait) -> list[Limit]:
    """The furthest out first. A method with a gate of its own shows that one alone."""
    if not seen.checks_decided:
        return [_limit(seen.deciding)] if seen.deciding else []
    checks = sorted(seen.checks, key=lambda check: -check.distance)
    listed = max(_LISTED_GATES, sum(check.distance > 1 for check in checks))
    rows = [_limit(check) for check in checks[:listed]]
    if others := checks[listed:]:
        rows.append(_limit(Check(f"the furthest of {len(others)} more", others[0].distance)))
    return rows


def _limit(check: Check) -> Limit:
    if check.value is None:
        return Limit(check.name, f"distance {check.distance:.2f}", "up to 1", check.distance > 1)
    allowed = f"{check.low:+z.1f} to {check.high:+z.1f}"
    return Limit(check.name, f"{check.value:+z.1f} {check.unit}", allowed, check.distance > 1)
