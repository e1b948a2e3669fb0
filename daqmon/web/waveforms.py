"""Plots of a capture's own samples, with another's laid over them."""

import numpy as np

from daqmon.domain.capture import Capture, Kind
from daqmon.domain.channel import Role
from daqmon.domain.event import Event
from daqmon.web.plot import Mark, Plot, Series, Style, on_one_scale, y_extent
from daqmon_models.arrays import RATE_HZ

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
