"""All that is shown of one event."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from daqmon.archive import events, labels
from daqmon.base.errors import DaqmonError
from daqmon.domain.capture import Capture
from daqmon.domain.channel import Role
from daqmon.status.source import Source
from daqmon.web.plot import Plot, Series, outline, plot
from daqmon.workflows.similarity import most_similar
from daqmon_models.arrays import RATE_HZ, RECORD_MS, RECORD_SAMPLES
from daqmon_models.diagnosis import Diagnosis
from daqmon_models.judging.portrait import Curve, Impacts, Portrait, portrait
from daqmon_models.judging.sensor_model import SensorModel
from daqmon_models.waveform import Waveform

_AFTER_COMMAND = "ms after the command"
_WINDOW_MS = (0.0, RECORD_MS)
_OWN = "this operation"
_HEALTHY = "healthy, mean ± 3σ"


@dataclass(frozen=True)
class SensorView:
    name: str
    diagnosis: Diagnosis | None
    plots: list[Plot]
    distances: dict[str, float]  # of each view from the baseline


def operation_view(source: Source, event_id: int) -> dict[str, Any]:
    with source.reading() as db:
        event = events.get(db, event_id)
        capture = events.capture(db, event)
        view = {"event": event, "labels": labels.history(db, event_id)}
        similar = most_similar(db, event)
    view |= {"similar": [other for other, _ in similar], "separations": {other.id: apart for other, apart in similar}}
    parts: list[SensorModel | None] = [None] * len(capture.waveforms)
    if event.model_version and event.assessment.channels:
        try:
            model = source.model(event.model_version)
            if not model.refusal(event.context.sensors, event.context.source):
                parts = [model.part(index, capture.kind) for index in range(len(model.sensors))]
        except DaqmonError as error:
            view["trouble"] = str(error)
    sensors = [
        SensorView(sensor.name, event.assessment.channels.get(sensor.name), *_analysis(waveform, part))
        for sensor, waveform, part in zip(event.context.sensors, capture.waveforms, parts, strict=True)
    ]
    return view | {"waveforms": _waveforms(capture), "sensors": sensors}


def _waveforms(capture: Capture) -> list[Plot]:
    pre = capture.context.pre_samples
    times_ms = 1e3 * (np.arange(capture.samples.shape[1]) - pre) / RATE_HZ
    x_label = _AFTER_COMMAND if capture.context.commanded else "ms after the onset"
    span_ms = (-1e3 * pre / RATE_HZ, RECORD_MS)
    plots = []
    for channel, row in zip(capture.context.channels, capture.samples, strict=True):
        series = [Series("line", "", times_ms, row)]
        if channel.role is Role.VIBRATION:
            plots.append(plot(f"Sensor {channel.name}, g", x_label, series, span_ms))
        else:
            plots.append(plot(f"{channel.role.capitalize()}, {channel.unit}", x_label, series, span_ms, size="short"))
    return plots


def _analysis(waveform: Waveform, part: SensorModel | None) -> tuple[list[Plot], dict[str, float]]:
    drawn = portrait(waveform, part)
    if drawn is None:
        return [], {}
    plots = [envelope_plot(drawn.envelope)]
    if drawn.impacts:
        plots.append(_shift(drawn.impacts))
    if drawn.spectrum:
        plots.append(spectrum_plot(drawn.spectrum))
    if drawn.lsvd:
        title = "LSVD features, dB about their mean" if part else "LSVD features, g"
        plots.append(plot(title, _AFTER_COMMAND, _series(drawn.lsvd), _WINDOW_MS))
    return [*plots, _modes(drawn)], {check.name: check.distance for check in drawn.checks}


def _series(curve: Curve, x_scale: float = 1.0) -> list[Series]:
    series = []
    if curve.low is not None and curve.high is not None:
        series.append(Series("band", _HEALTHY, curve.x * x_scale, curve.low, curve.high))
    if curve.own is not None:
        series.append(Series("line", _OWN, curve.x * x_scale, curve.own))
    return series


def envelope_plot(curve: Curve) -> Plot:
    top_db = max(float(values.max()) for values in (curve.own, curve.high) if values is not None) + 3
    return plot("Envelope, dB re 1 g", _AFTER_COMMAND, _series(curve), _WINDOW_MS, (top_db - 75, top_db))


def spectrum_plot(curve: Curve) -> Plot:
    return plot("Spectrum, dB re 1 g in each band", "kHz", _series(curve, 1e-3))


def _shift(impacts: Impacts) -> Plot:
    at_ms, shift_ms, found = impacts.at_ms, impacts.shift_ms, impacts.found
    series = [
        Series("band", "allowed delay and stretch", at_ms, impacts.low_ms, impacts.high_ms),
        Series("line", _OWN, at_ms, shift_ms),
        Series("points", "impact", at_ms[found], shift_ms[found]),
        Series("faults", "impact not found", at_ms[~found], shift_ms[~found]),
    ]
    return plot("Time shift along the stroke, ms late", f"{_AFTER_COMMAND}, in the baseline", series, _WINDOW_MS)


def _modes(decomposition: Portrait) -> Plot:
    count = len(decomposition.modes)
    times_ms = 1e3 * np.arange(RECORD_SAMPLES) / RATE_HZ
    lanes = np.arange(count)[:, None] + 0.5 + 0.6 * decomposition.modes / np.abs(decomposition.modes).max()
    series = [Series("line", "", *outline(times_ms, lane)) for lane in lanes]
    drawn = plot("VMD modes on one scale, by centre in kHz", _AFTER_COMMAND, series, _WINDOW_MS, (0, count), "tall")
    drawn.y_ticks[:] = [(100 * (n + 0.5) / count, f"{hz / 1e3:.1f}") for n, hz in enumerate(decomposition.center_hz)]
    return drawn
