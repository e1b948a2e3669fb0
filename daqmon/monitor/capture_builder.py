"""Build a capture from a window that the trigger has cut, and limit how often a faulty trigger may do so."""

from enum import Enum, auto

import numpy as np

from daqmon.base.text import DAY_S
from daqmon.config import Config
from daqmon.domain.capture import COIL_CHANNEL, COMMAND_CHANNEL, Capture, Context, Kind
from daqmon.domain.measurement import is_stroke
from daqmon.rig.configured import Rig
from daqmon_drivers.device import RATE_HZ, Command, to_samples
from daqmon_drivers.settings import FULL_SCALE_V, Trigger
from daqmon_drivers.trigger.cutter import Window
from daqmon_models.signal.screening import moved, rest_noise_g
from daqmon_models.waveform import Conditions

_BURST = 20
_FASTEST_PER_S = 4.0  # faster than any mechanism can reset
_BURST_DAYS = 5
_TRICKLE_PER_S = 1 / 1_800
_EARNED_BY_AN_OPERATION = 3  # it brings an arc's spikes, a repeated command, and the knock of a recharged spring
_BRIEF = to_samples(0.008)  # no armature moves in less
_HELD = to_samples(0.100)  # an auxiliary contact ends a command sooner


class CaptureCategory(Enum):
    """A class of capture with its own allowance, so that a storm of one class cannot cost a capture of another."""

    OPENING = auto()
    CLOSING = auto()
    STROKE = auto()  # with no command: an unwired closing, a manual trip, or late movement
    HELD_COMMAND = auto()  # this and the next two moved nothing
    COMMAND = auto()
    BLIP = auto()
    KNOCK = auto()  # or a spike, or something faint


OPERATIONS = (CaptureCategory.OPENING, CaptureCategory.CLOSING, CaptureCategory.STROKE)


def category_of(capture: Capture, held_samples: int) -> CaptureCategory:
    """The category whose allowance a capture counts against. `held_samples` is how long its command lasted."""
    if not capture.context.commanded:
        return CaptureCategory.STROKE if any(map(is_stroke, capture.waveforms)) else CaptureCategory.KNOCK
    if any(map(moved, capture.waveforms)):
        return CaptureCategory.CLOSING if capture.context.command is Kind.CLOSING else CaptureCategory.OPENING
    if held_samples < _BRIEF:
        return CaptureCategory.BLIP
    return CaptureCategory.COMMAND if held_samples < _HELD else CaptureCategory.HELD_COMMAND


class _Bucket:
    """A token bucket."""

    def __init__(self, burst: float, per_s: float) -> None:
        self._burst = self.tokens = burst
        self._per_s = per_s
        self._at_s = 0.0

    def add(self, tokens: float) -> None:
        self.tokens = min(self._burst, self.tokens + tokens)

    def fill_until(self, at_s: float) -> None:
        self.add(max(at_s - self._at_s, 0) * self._per_s)
        self._at_s = at_s


class Limiter:
    """A token-bucket rate limiter for each category of capture."""

    def __init__(self, operations_a_day: int | None) -> None:
        def buckets(category: CaptureCategory) -> list[_Bucket]:
            if category not in OPERATIONS:
                return [_Bucket(_BURST, _TRICKLE_PER_S)]
            if operations_a_day is None:
                return [_Bucket(_BURST, _FASTEST_PER_S)]
            return [_Bucket(_BURST, _FASTEST_PER_S), _Bucket(_BURST_DAYS * operations_a_day, operations_a_day / DAY_S)]

        self._buckets = {category: buckets(category) for category in CaptureCategory}

    def allows(self, category: CaptureCategory, sample: int) -> bool:
        """Whether a capture at this sample is within its allowance. If so, it is counted."""
        buckets = self._buckets[category]
        for bucket in buckets:
            bucket.fill_until(sample / RATE_HZ)
        if any(bucket.tokens < 1 for bucket in buckets):
            return False
        for bucket in buckets:
            bucket.add(-1)
        if category in (CaptureCategory.OPENING, CaptureCategory.CLOSING):
            for small in CaptureCategory:
                if small not in OPERATIONS:
                    self._buckets[small][0].add(_EARNED_BY_AN_OPERATION)
        return True


_KINDS = {Command.OPEN: Kind.OPENING, Command.CLOSE: Kind.CLOSING, None: None}
_CLIPPED_V = 0.99 * FULL_SCALE_V


def as_capture(
    window: Window,
    rig: Rig,
    config: Config,
    *,
    time_s: float,
    settling: bool,
    recharge_g: float,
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
        recharge_g=recharge_g,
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
