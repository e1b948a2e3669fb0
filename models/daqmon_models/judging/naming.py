"""Name a fault by the labelled example whose departure from healthy points the same way."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from daqmon_models.arrays import Floats, Stored, StoredFloats
from daqmon_models.gates.signature import likeness

_SAME = 0.85  # likeness, for a name
_SIMILAR = 0.68  # for a resemblance
_UNRELATED = 0.3
_CLOSER_LOOKS = 2
_CLEAR_LEAD = 0.05  # over the best example of any other fault
_SIZES = (0.4, 2.5)  # times the example's, within which one example vouches for another
_LEAST_LENGTH = 4.5  # of a signature whose direction is more than scatter


class FaultExample(Stored):
    """One pole's departure in one labelled event. It holds no waveform, and so can serve any pole or sister."""

    fault: str
    signature: StoredFloats
    origin: str  # such as "event 22 on CB7", or a file's name
    breaker: str = ""  # its name, or else that of the model file through which it came
    note: str = ""  # of the inspection
    digest: str = ""  # of its capture
    rough: bool = False  # converted from an older form, and good only for a resemblance

    @property
    def whence(self) -> str:
        return self.origin if self.breaker in self.origin else f"{self.origin} of {self.breaker}"


@dataclass(frozen=True)
class Match:
    example: FaultExample
    likeness: float
    size: float  # as a multiple of the example's
    sure: bool

    def __str__(self) -> str:
        return f"like {self.example.whence}, at {self.size:.1f} times its size"


def likest_faults(examples: Sequence[FaultExample], signature: Floats) -> list[str]:
    """The few that are worth a closer look."""
    if not examples:
        return []
    alike = likeness(np.array([example.signature for example in examples]), signature)
    ranked = dict.fromkeys(examples[index].fault for index in np.argsort(-alike) if alike[index] > _UNRELATED)
    return list(ranked)[:_CLOSER_LOOKS]


def best_match(examples: Sequence[FaultExample], signature: Floats) -> Match | None:
    """The likest example, if it is like enough to mention."""
    if not examples:
        return None
    signatures = np.array([example.signature for example in examples])
    alike = likeness(signatures, signature)
    best = int(alike.argmax())
    example, length = examples[best], float(np.linalg.norm(signatures[best]))
    size = float(alike[best] * np.linalg.norm(signature)) / max(length, 1e-9)
    rival = max((one for other, one in zip(examples, alike, strict=True) if other.fault != example.fault), default=0)
    sure = (
        alike[best] >= max(_SAME, rival + _CLEAR_LEAD)
        and _SIZES[0] <= size <= _SIZES[1]
        and min(length, length * size) >= _LEAST_LENGTH
        and not example.rough
    )
    if alike[best] < _SIMILAR or min(length, length * size) < _LEAST_LENGTH / 2:
        return None
    return Match(example, float(alike[best]), size, bool(sure))
