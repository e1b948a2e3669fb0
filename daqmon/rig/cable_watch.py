"""Notice a sensor's cable opening or shorting.

An IEPE sensor sits at a bias of some 12 V. An open cable takes that to the module's compliance voltage, and a short
takes it to zero. Through the AC coupling, either is a step of volts that dies away in a second or two and leaves the
module's own noise, which a live sensor at rest barely exceeds. So the step is the only sign, and must be remembered.
A step the other way may be the repair, or an open cable that shorts, so only vibration shows that the sensor is back.
"""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum

import numpy as np

from daqmon_drivers.device import RATE_HZ, Floats, to_samples
from daqmon_drivers.settings import FULL_SCALE_V, Sensor
from daqmon_drivers.trigger.vibration import FRAME_SAMPLES, Framer, strength

_SWITCH_ON_SAMPLES = to_samples(0.5)  # in which a sensor that has just been powered shows its bias

_LEAST_STEP_V = 0.2
_LEAST_SWITCH_ON_V = 0.02  # what is left of the bias if the task takes two seconds to start
_PINNED_V = 0.95 * FULL_SCALE_V
_SMOOTH_SHARE = 0.03  # of a frame's level; noise and hum stay below it, and ringing does not
_TAIL_FRAMES = 16  # 40 ms
_TAIL_SAMPLES = _TAIL_FRAMES * FRAME_SAMPLES
_TIME_CONSTANTS_S = (0.1, 1.0)  # the module's is 0.32 s
_EDGE_FRAMES = 2  # that one clean step can touch
_RINGING_SAMPLES = to_samples(0.1)  # an offset this soon after vibration may be the sensor's answer to it
_NEVER = 2**62

# A tap, in frames: rest for a cycle of the mains or more, ringing for longer than a spike, and then its decay.
_REST_FRAMES, _RINGING_FRAMES, _DECAY_FRAMES = 20, 3, 40
_TAP_FRAMES = 1 + _RINGING_FRAMES + _DECAY_FRAMES  # it may begin anywhere in the first
_TAP_RATIO, _LEAST_TAP_G = 10, 0.1  # of its ringing

NO_BIAS_STEP = (
    "no bias step at switch-on; the input may have stayed charged, so tap beside the sensor in `daqmon doctor --live`"
)


class CableFault(Enum):
    """What is wrong with a sensor's cable. Each value is the alarm's message."""

    OPEN = "its bias jumped up, so the cable is open; mend it, then tap beside the sensor"
    SHORTED = "its bias jumped down, so the cable is shorted; mend it, then tap beside the sensor"
    ABSENT = "no bias appeared at switch-on, so the input is empty or the cable broken; mend it, then tap beside it"


def switch_on_v(first_g: Floats, sensor: Sensor) -> float | None:
    """The size of the bias step in the first samples after switch-on; None if there is none."""
    pieces = np.array_split(np.nan_to_num(first_g[:_SWITCH_ON_SAMPLES]), _SWITCH_ON_SAMPLES // to_samples(0.1))
    step_v = max(abs(float(np.median(piece))) for piece in pieces) * sensor.sensitivity_mv_per_g / 1e3
    return step_v if step_v >= _LEAST_SWITCH_ON_V else None


def _is_tap(strengths_g: Sequence[float]) -> bool:
    """Whether these frames' strengths are rest, then ringing far above it, which dies away."""
    rest_g = max(strengths_g[:_REST_FRAMES])
    ringing_g = strengths_g[_REST_FRAMES + 1 :][:_RINGING_FRAMES]
    rings = min(ringing_g) > max(_TAP_RATIO * rest_g, _LEAST_TAP_G)
    dies_away = max(strengths_g[-_REST_FRAMES:]) < max(ringing_g) / 2
    return rings and dies_away


@dataclass
class _Excursion:
    """Frames in a row whose level is far from zero, on one side."""

    sign: int
    began: int
    is_abrupt: bool = False
    is_judged: bool = False
    is_cable: bool = False
    rough_frames: int = 0
    tail_v: deque[float] = field(default_factory=lambda: deque(maxlen=_TAIL_FRAMES))  # the latest smooth levels

    def dies_away(self, is_pinned: bool) -> bool:
        if len(self.tail_v) < _TAIL_FRAMES:
            return False
        elapsed_s = (_TAIL_FRAMES - 1) * FRAME_SAMPLES / RATE_HZ
        least, most = (math.exp(-elapsed_s / constant_s) for constant_s in _TIME_CONSTANTS_S)
        return is_pinned or least < self.tail_v[-1] / self.tail_v[0] < most


class CableWatch:
    """Detects the bias steps in one sensor's samples, and keeps the resulting `fault`."""

    def __init__(self, sensor: Sensor) -> None:
        self.fault: CableFault | None = None
        self._sensor, self._v_per_g = sensor, sensor.sensitivity_mv_per_g / 1e3
        self._faulty_from = self._faulty_until = self._stepped_at = self._tail_until = -_NEVER
        self.restart(0, switched_on=False)

    def restart(self, first_sample: int, switched_on: bool, must_step: bool = False) -> None:
        """Begin a new run of samples. The step that switching on makes is no fault; with `must_step`, its lack is."""
        self.note: str | None = None  # a doubt about the sensor that is no reason for an alarm
        self._must_step = must_step
        self._strengths_g: deque[float] = deque(maxlen=_REST_FRAMES + _TAP_FRAMES)
        self._framer, self._first_sample = Framer(), first_sample
        self._first_g: list[Floats] | None = [] if switched_on else None
        self._awaits_bias = switched_on
        self._excursion: _Excursion | None = None
        self._dropout: tuple[int, float] | None = None  # the end and level of an excursion too brief to judge
        self._levels_v = deque([0.0] * _EDGE_FRAMES, maxlen=_EDGE_FRAMES)
        self._swung_at = {1: -_NEVER, -1: -_NEVER}  # when vibration last reached far to each side

    def feed(self, samples_g: Floats, first_sample: int) -> None:
        frames_g, start = self._framer.feed(samples_g, first_sample)
        if frames_g.size and (self._excursion or np.abs(frames_g).max() * self._v_per_g >= _LEAST_STEP_V):
            self._follow(np.nan_to_num(frames_g, posinf=0, neginf=0) * self._v_per_g, start)
        elif frames_g.size:
            self._levels_v.extend([0.0] * _EDGE_FRAMES)
        if self.fault and frames_g.size:
            self._listen_for_tap(np.nan_to_num(frames_g, posinf=0, neginf=0), start)
        if self._first_g is not None:
            self._first_g.append(samples_g)
            end = first_sample + len(samples_g)
            if end - self._first_sample >= _SWITCH_ON_SAMPLES:
                self._judge_switch_on(np.concatenate(self._first_g))
                self._first_g = None

    def restore(self, fault: CableFault) -> None:
        """Take over a fault that an earlier run of the daemon found."""
        self._change(fault, 0)

    def clear(self, sample: int) -> None:
        """End any fault, because the sensor gave a real signal from this sample on."""
        if self.fault and sample >= self._tail_until:
            self._change(None, sample)

    def is_faulty_between(self, start: int, stop: int) -> bool:
        """Whether the sensor gave no valid signal at some time between these samples."""
        if self._faulty_from < stop and start < max(self._faulty_until, self._tail_until):
            return True
        # A step at the very end of the stretch cannot be confirmed yet.
        late = self._excursion
        if late is None or late.is_judged:
            return False
        return stop - _TAIL_SAMPLES - _RINGING_SAMPLES < late.began < stop and self._may_be_a_step(late)

    def is_stepping(self, start: int, stop: int) -> bool:
        """Whether a step or its tail reaches into this stretch."""
        return self._stepped_at < stop and start < self._tail_until

    def _judge_switch_on(self, first_g: Floats) -> None:
        has_stepped = switch_on_v(first_g, self._sensor) is not None
        if not has_stepped and self._must_step:
            self._change(self.fault or CableFault.ABSENT, self._first_sample)
            return
        if not has_stepped:
            self.note = NO_BIAS_STEP
        # No other fault ends here, since an open input may step too, as it rises to the compliance voltage.
        if self.fault is CableFault.ABSENT:
            self.clear(self._first_sample)

    def _listen_for_tap(self, frames_g: Floats, start: int) -> None:
        is_offset = np.abs(frames_g.mean(axis=1)) * self._v_per_g >= _LEAST_STEP_V
        for index, strength_g in enumerate(strength(frames_g).tolist()):
            self._strengths_g.append(strength_g)
            if is_offset[index]:  # a connector that crackles moves the bias, and a tap does not
                self._strengths_g.clear()
            if len(self._strengths_g) == self._strengths_g.maxlen and _is_tap(list(self._strengths_g)):
                self.clear(start + (index + 1 - _TAP_FRAMES) * FRAME_SAMPLES)

    def _follow(self, frames_v: Floats, start: int) -> None:
        levels_v, spreads_v = frames_v.mean(axis=1), frames_v.std(axis=1)
        extremes_v = {1: frames_v.max(axis=1), -1: -frames_v.min(axis=1)}
        for index, (level_v, spread_v) in enumerate(zip(levels_v.tolist(), spreads_v.tolist(), strict=True)):
            at = start + index * FRAME_SAMPLES
            for side, extreme_v in extremes_v.items():
                if extreme_v[index] >= _LEAST_STEP_V and spread_v > _SMOOTH_SHARE * abs(level_v):
                    self._swung_at[side] = at
            self._take_frame(at, level_v, spread_v)
            self._levels_v.append(level_v)

    def _take_frame(self, at: int, level_v: float, spread_v: float) -> None:
        sign, size_v = (1 if level_v > 0 else -1), abs(level_v)
        jump_v = sign * (level_v - self._levels_v[0])
        if earlier := self._excursion:
            is_new_step = earlier.is_judged and jump_v >= _LEAST_STEP_V and len(earlier.tail_v) > _EDGE_FRAMES
            if size_v < _LEAST_STEP_V or sign != earlier.sign or is_new_step:
                if earlier.tail_v and not earlier.is_judged:
                    self._dropout = (at, earlier.sign * earlier.tail_v[-1])
                self._excursion = None
        if size_v < _LEAST_STEP_V:
            return
        excursion = self._excursion = self._excursion or _Excursion(sign, at)
        excursion.is_abrupt |= jump_v >= _LEAST_STEP_V / 2
        if spread_v > _SMOOTH_SHARE * size_v:
            excursion.rough_frames += 1
            excursion.tail_v.clear()
        else:
            excursion.tail_v.append(size_v)
        # A recording may have been clipped short of the module's range.
        is_pinned = size_v >= _PINNED_V or math.isclose(spread_v, 0, abs_tol=1e-9)
        if not excursion.is_judged and excursion.dies_away(is_pinned):
            self._judge(excursion, size_v)
        if excursion.is_cable:
            self._tail_until = at + FRAME_SAMPLES

    def _may_be_a_step(self, excursion: _Excursion) -> bool:
        if not (excursion.is_abrupt and excursion.tail_v):
            return False
        # A hard blow can shift a sensor's zero, but its ringing then rides on the offset. A break ends all ringing.
        follows_vibration = min(self._swung_at.values()) > excursion.began - _RINGING_SAMPLES
        return not (follows_vibration and excursion.rough_frames > _EDGE_FRAMES)

    def _judge(self, excursion: _Excursion, size_v: float) -> None:
        excursion.is_judged = True
        awaited, self._awaits_bias = self._awaits_bias, False
        if excursion.began - self._first_sample < (_SWITCH_ON_SAMPLES if awaited else FRAME_SAMPLES):
            return
        if not self._may_be_a_step(excursion):
            return
        excursion.is_cable = True
        if excursion.began > self._tail_until + _TAIL_SAMPLES:  # or else it carries the last step's tail on
            self._stepped_at = excursion.began
        if self._dropout:
            ended, level_v = self._dropout
            if excursion.began - ended <= _EDGE_FRAMES * FRAME_SAMPLES and -excursion.sign * level_v > size_v:
                # The contact came back at once, and this is the coupling's answer to that.
                self._faulty_from = self._faulty_from if self.fault else ended
                return
        found = CableFault.OPEN if excursion.sign > 0 else CableFault.SHORTED
        self._change(self.fault or found, excursion.began)

    def _change(self, fault: CableFault | None, sample: int) -> None:
        if fault and not self.fault:
            self._faulty_from = sample
            self._strengths_g.clear()
        self.fault, self._faulty_until = fault, _NEVER if fault else sample
