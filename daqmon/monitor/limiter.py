"""Bound what a faulty trigger or sensor can write, without ever costing a plausible operation."""

from daqmon.domain.capture import Capture
from daqmon_drivers.device import RATE_HZ
from daqmon_models.signal.screening import moved

_DAY_S = 86_400


class _Bucket:
    def __init__(self, burst: float, per_s: float) -> None:
        self._burst = self._tokens = burst
        self._per_s = per_s
        self._at_s = 0.0

    def take(self, at_s: float) -> bool:
        self._tokens = min(self._burst, self._tokens + (at_s - self._at_s) * self._per_s)
        self._at_s = at_s
        allowed = self._tokens >= 1
        self._tokens -= allowed
        return allowed


class Limiter:
    """Commands with and without movement have separate allowances, so a real trip gets through a storm."""

    def __init__(self, operations_a_day: int | None) -> None:
        self._still = _Bucket(20, 1 / 1_800)
        self._vibration = _Bucket(20, 1 / 1_800)
        self._moving = [_Bucket(20, 4.0)]  # faster than any mechanism can reset
        if operations_a_day:
            self._moving.append(_Bucket(5 * operations_a_day, operations_a_day / _DAY_S))

    def allows(self, capture: Capture) -> bool:
        at_s = capture.context.trigger_sample / RATE_HZ
        if not capture.context.commanded:
            return self._vibration.take(at_s)
        if not any(map(moved, capture.waveforms)):
            return self._still.take(at_s)
        return all(bucket.take(at_s) for bucket in self._moving)
