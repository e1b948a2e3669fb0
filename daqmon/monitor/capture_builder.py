"""Build a capture from a window that the trigger has cut."""

import numpy as np

from daqmon.config import Config
from daqmon.domain.capture import Capture, Context, Kind
from daqmon.domain.channel import COIL_CHANNEL, COMMAND_CHANNEL
from daqmon.rig.description import Rig
from daqmon_drivers.device import RATE_HZ, Command
from daqmon_drivers.settings import FULL_SCALE_V, Trigger
from daqmon_drivers.trigger.cutter import Window
from daqmon_models.conditions import Conditions
from daqmon_models.signal.screening import rest_noise_g

_KINDS = {Command.OPEN: Kind.OPENING, Command.CLOSE: Kind.CLOSING, None: None}
_CLIPPED_V = 0.99 * FULL_SCALE_V


def as_capture(
    window: Window,
    rig: Rig,
    config: Config,
    *,
    time_s: float,
    settling: bool,
    recharging: bool,
    failed_sensors: tuple[int, ...],
    temperature_c: float | None,
) -> Capture:
    """A window's samples with their context. A probe's line is converted to amperes."""
    trigger = config.trigger
    channel, line = COMMAND_CHANNEL, window.command_v
    if trigger.amperes_per_volt and window.commanded:
        channel, line = COIL_CHANNEL, np.float32(trigger.sign * trigger.amperes_per_volt) * line
    context = Context(
        time_s=time_s,
        source=rig.device.source,
        simulated=rig.simulated,
        channels=(*rig.sensors, channel),
        breaker=config.breaker,
        command=_KINDS[window.command],
        trigger_sample=window.trigger_sample,
        pre_samples=window.pre_samples,
        window_ms=trigger.window_ms,
        next_command_ms=None if window.next_command is None else 1e3 * window.next_command / RATE_HZ,
        rest_noise_g=tuple(rest_noise_g(row) for row in window.history.astype(np.float64)),
        conditions=Conditions(temperature_c=temperature_c, command_v=_level_v(window, trigger, rig.in_field)),
        flaw=_flaw(window, trigger, settling),
        command_was_on=window.was_on,
        failed_sensors=failed_sensors,
        recharging=recharging,
    )
    return Capture(context, np.vstack([window.sensors_g, line]))


def _flaw(window: Window, trigger: Trigger, settling: bool) -> str | None:
    length = len(window.command_v) - window.pre_samples
    if length < trigger.window_samples:
        return f"gap: the samples stop {1e3 * length / RATE_HZ:.0f} ms after the command"
    if window.was_on:
        return "the command was already on as the stream started"
    if window.is_masked:
        return "the closing command cancelled it on their shared input; make the opening's level the larger"
    return "the sensors were still settling" if settling else None


def _level_v(window: Window, trigger: Trigger, can_clip: bool) -> float | None:
    """The command's median voltage while it is on, used to estimate the control supply.

    None if the wiring cannot show the supply, or if the level is missing or clipped.
    """
    if trigger.mode != "analog" or trigger.amperes_per_volt or not trigger.rests_at_zero:
        return None
    held_v = trigger.sign * window.command_v[window.pre_samples :][: window.held_samples]
    on_v = held_v[np.isfinite(held_v) & (held_v >= trigger.on_v)]
    if not on_v.size:
        return None
    level_v = round(float(np.median(on_v)), 3)
    return None if can_clip and level_v >= _CLIPPED_V else level_v
