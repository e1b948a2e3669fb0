"""Rate limits on captures, which bound what a faulty trigger or sensor can write and spare real operations."""

from enum import Enum, auto

from daqmon.domain.capture import Capture, Kind
from daqmon.domain.measurement import is_stroke
from daqmon_drivers.device import RATE_HZ, to_samples
from daqmon_models.signal.screening import moved

_DAY_S = 86_400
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
            return [_Bucket(_BURST, _FASTEST_PER_S), _Bucket(_BURST_DAYS * operations_a_day, operations_a_day / _DAY_S)]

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
