"""The second and third layers: whether a fault is a known one, and which, by its most similar labelled example."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from daqmon_models.arrays import Floats
from daqmon_models.classifier.reference import Comparison
from daqmon_models.classifier.signature import likeness
from daqmon_models.features.extraction import Feature
from daqmon_models.features.spectral_lines import match_lines

_SAME = 0.85  # likeness, for a name
_SIMILAR = 0.67  # for a resemblance
_CLEAR_LEAD = 0.14  # over the best example of any other fault
_SIZES = (0.4, 2.5)  # times the example's, within which it can name a fault
_SAME_LINES = 0.7  # of the correlation that a healthy record has with the healthy lines
_LEAST_LENGTH = 4.5  # of a signature whose direction is more than scatter


@dataclass(frozen=True)
class FaultExample:
    """One pole's departure in one labelled event. Its signature can serve any pole or sister."""

    fault: str
    signature: Floats  # NaN in the parts that an earlier release measured in another way
    origin: str  # such as "event 22 on CB7", or a file's name
    breaker: str = ""  # its name, or else that of the model file through which it came
    note: str = ""  # of the inspection
    digest: str = ""  # of its capture
    rough: bool = False  # good only for a resemblance: it lay inside the boundary, or is from a model of format 1

    @property
    def source(self) -> str:
        return self.origin if self.breaker in self.origin else f"{self.origin} of {self.breaker}"


@dataclass(frozen=True)
class Match:
    """The most similar example of a record's fault."""

    example: FaultExample
    likeness: float
    size: float | None  # as a multiple of the example's; None if it was matched by its resonances
    known: bool  # whether it is like enough to give its name, and not only a resemblance

    def __str__(self) -> str:
        if self.size is None:
            return f"rings like {self.example.source}"
        return f"like {self.example.source}, at {self.size:.1f} times its size"


def match_signature(examples: Sequence[FaultExample], signature: Floats) -> Match | None:
    """The example whose signature points most nearly the same way, if it is like enough to mention."""
    if not examples:
        return None
    alike = likeness(np.array([example.signature for example in examples]), signature)
    best = int(alike.argmax())
    example = examples[best]
    measured = np.nan_to_num(example.signature)
    length = float(np.linalg.norm(measured))
    size = float(measured @ signature) / max(length**2, 1e-9)
    shorter = min(length, length * size)
    rival = max((one for other, one in zip(examples, alike, strict=True) if other.fault != example.fault), default=0)
    if alike[best] < max(_SIMILAR, rival + _CLEAR_LEAD) or shorter < _LEAST_LENGTH / 2:
        return None
    known = alike[best] >= _SAME and _SIZES[0] <= size <= _SIZES[1] and shorter >= _LEAST_LENGTH and not example.rough
    return Match(example, float(alike[best]), size, bool(known))


def match_resonances(
    examples: Sequence[FaultExample], fault_lines: Mapping[str, Floats], comparison: Comparison
) -> Match | None:
    """Match a record to a known fault of this sensor by its spectral lines.

    None unless they match the fault's lines closely, and at least as well as the healthy ones. Signatures cannot do
    this, since each breaker's frame has its own resonances.
    """
    if not fault_lines:
        return None
    reference, lines = comparison.reference, comparison.features.lines
    correlations = {fault: match_lines(lines, usual)[1] for fault, usual in fault_lines.items()}
    fault = max(correlations, key=correlations.__getitem__)
    healthy = 1 - reference.healthy.mean[reference.extractor.kinds == Feature.RESONANCES][-1]
    if correlations[fault] < max(_SAME_LINES * healthy, match_lines(lines, reference.extractor.lines)[1]):
        return None
    return Match(next(one for one in examples if one.fault == fault), correlations[fault], None, known=True)
