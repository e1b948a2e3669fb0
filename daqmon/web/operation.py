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
from daqmon_models.arrays import RATE_HZ, RECORD_MS, RECORD_SAMPLES, Floats, decibels
from daqmon_models.diagnosis import Diagnosis
from daqmon_models.features.observation import FRAME_TIMES_MS, Observation, envelope_db, usual_centers_hz
from daqmon_models.features.recipe import Recipe
from daqmon_models.features.singular_values import lsvd
from daqmon_models.features.views import BLOCK_MS, SPECTRUM_HZ, View
from daqmon_models.gates.profile import Comparison
from daqmon_models.gates.reference import ENVELOPE_SMOOTHING_MS, Band, Reference
from daqmon_models.signal.decomposition import Decomposition
from daqmon_models.signal.screening import screen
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
    references: list[Reference | None] = [None] * len(capture.waveforms)
    if event.model_version and event.assessment.channels:
        try:
            model = source.model(event.model_version)
            if not model.refusal(event.context.sensors, event.context.source):
                references = [part.reference for part in model.channels]
        except DaqmonError as error:
            view["trouble"] = str(error)
    sensors = [
        SensorView(sensor.name, event.assessment.channels.get(sensor.name), *_analysis(waveform, reference))
        for sensor, waveform, reference in zip(event.context.sensors, capture.waveforms, references, strict=True)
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


def _analysis(waveform: Waveform, reference: Reference | None) -> tuple[list[Plot], dict[str, float]]:
    if screen(waveform):
        return [], {}
    center_hz = reference.center_hz if reference else usual_centers_hz(waveform.window[None])
    seen = Observation.of(waveform.window, center_hz, reference.recipe if reference else Recipe())
    envelope = Series("line", _OWN, FRAME_TIMES_MS, envelope_db(seen.vibration, ENVELOPE_SMOOTHING_MS))
    if reference is None:
        features = Series("points", "", BLOCK_MS, lsvd(seen.decomposition.modes))
        plots = [
            plot("Envelope, dB re 1 g", _AFTER_COMMAND, [envelope], _WINDOW_MS),
            plot("LSVD features, g", _AFTER_COMMAND, [features], _WINDOW_MS),
        ]
        return [*plots, _modes(seen.decomposition)], {}
    comparison = reference.profile.compare(seen)
    spectrum = Series("line", _OWN, SPECTRUM_HZ / 1e3, decibels(comparison.reading.band_power))
    plots = [
        envelope_plot(reference, envelope),
        _shift(reference, comparison),
        spectrum_plot(reference, spectrum),
        _features(reference, comparison),
        _modes(seen.decomposition),
    ]
    return plots, {view.value: float(distances.max()) for view, distances in comparison.distances.items()}


def _healthy(x: Floats, band: Band) -> Series:
    return Series("band", _HEALTHY, x, band.mean_db - 3 * band.spread_db, band.mean_db + 3 * band.spread_db)


def envelope_plot(reference: Reference, *others: Series) -> Plot:
    series = [_healthy(FRAME_TIMES_MS, reference.envelope), *others]
    top_db = max(float(np.max(curve)) for curve in (series[0].y_high, *(other.y for other in others))) + 3
    return plot("Envelope, dB re 1 g", _AFTER_COMMAND, series, _WINDOW_MS, (top_db - 75, top_db))


def spectrum_plot(reference: Reference, *others: Series) -> Plot:
    return plot("Spectrum, dB re 1 g in each band", "kHz", [_healthy(SPECTRUM_HZ / 1e3, reference.spectrum), *others])


def _shift(reference: Reference, comparison: Comparison) -> Plot:
    warp, limits = comparison.reading.warp, reference.limits()
    at_ms = warp.impact_ms
    along = (at_ms - at_ms[0]) / (reference.stroke_ms or 1)
    ends_ms = np.array([0, *at_ms, RECORD_MS])
    allowed_ms = limits.delay_ms + limits.duration_ms * np.array([0, *along, along[-1]])
    series = [
        Series("band", "allowed delay and stretch", ends_ms, -allowed_ms, allowed_ms),
        Series("line", _OWN, at_ms, warp.shift_ms(at_ms)),
        Series("points", "impact", at_ms[warp.found], warp.shift_ms(at_ms)[warp.found]),
        Series("faults", "impact not found", at_ms[~warp.found], warp.shift_ms(at_ms)[~warp.found]),
    ]
    return plot("Time shift along the stroke, ms late", f"{_AFTER_COMMAND}, in the baseline", series, _WINDOW_MS)


def _features(reference: Reference, comparison: Comparison) -> Plot:
    cloud = reference.profile.shapes[View.ENVELOPE].clouds[0]
    features_db = comparison.reading.values[View.ENVELOPE][0, 0]
    series = [
        _healthy(BLOCK_MS, Band(mean_db=cloud.mean, spread_db=cloud.scale)),
        Series("points", _OWN, BLOCK_MS, features_db),
    ]
    return plot("LSVD features, dB about their mean", f"{_AFTER_COMMAND}, aligned to the baseline", series, _WINDOW_MS)


def _modes(decomposition: Decomposition) -> Plot:
    count = len(decomposition.modes)
    times_ms = 1e3 * np.arange(RECORD_SAMPLES) / RATE_HZ
    lanes = np.arange(count)[:, None] + 0.5 + 0.6 * decomposition.modes / np.abs(decomposition.modes).max()
    series = [Series("line", "", *outline(times_ms, lane)) for lane in lanes]
    drawn = plot("VMD modes on one scale, by centre in kHz", _AFTER_COMMAND, series, _WINDOW_MS, (0, count), "tall")
    drawn.y_ticks[:] = [(100 * (n + 0.5) / count, f"{hz / 1e3:.1f}") for n, hz in enumerate(decomposition.center_hz)]
    return drawn
