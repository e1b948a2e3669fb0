"""The second and third layers: a record's departure as a signature, and the known fault that is most like it.

A signature's layout and units are fixed, so its direction says which fault it is on any pole or sister breaker,
and its length says how severe. Archives and model files store signatures, so `PARTS` must not change.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from daqmon_models.arrays import RECORD_MS, Floats
from daqmon_models.classifier.effects import EffectKind
from daqmon_models.classifier.reference import Comparison, Reference
from daqmon_models.features.extraction import Feature
from daqmon_models.features.spectra import match_lines

ALONG_MS = np.linspace(0, RECORD_MS, 16)
BANDS = 16

# Each part's length, and its unit, which is about its everyday scatter.
PARTS = {
    "start_ms": (1, 0.7),  # of the first impact
    "release_ms": (1, 0.7),
    "stretch_percent": (1, 1.0),
    "strength_db": (1, 0.7),
    "tilt_db": (1, 0.3),
    "pitch_percent": (1, 0.35),
    "damping_percent": (1, 5.0),
    "resistance_percent": (1, 4.0),
    "cutoff_ms": (1, 2.0),
    "slips_ms": (ALONG_MS.size, 0.35),
    "levels_db": (ALONG_MS.size, 1.0),
    "extra_db": (ALONG_MS.size, 0.7),
    "bands_db": (BANDS, 3.0),
    "local_spectra": (10, 0.3),
}
PART_OF_ELEMENT = np.repeat(list(PARTS), [length for length, _ in PARTS.values()])
LENGTH = PART_OF_ELEMENT.size
ALIKE = 0.35  # two signatures nearer than this, by `separation`, depart from healthy in much the same way

_BAND_HZ = np.linspace(200, 11_400, BANDS + 1)[:-1] + 350
_LOCAL_MS = np.linspace(7.5, RECORD_MS - 7.5, 10)
_SPREAD_MS = 6.0  # a sister's impact may lie a few ms away, and must still overlap
_FADE_SIGMAS = 2.0
# How much each part counts in a likeness, where that is not 1. The start and the strength tell faults apart best, and
# the parts that are spread over many elements, or that nearly any fault changes, do so least.
_PART_WEIGHTS = {
    **dict.fromkeys(("start_ms", "release_ms", "strength_db"), 1.5),
    **dict.fromkeys(("pitch_percent", "damping_percent"), 0.7),
    **dict.fromkeys(("stretch_percent", "slips_ms", "extra_db", "bands_db", "local_spectra"), 0.55),
}
_WEIGHTS = np.array([_PART_WEIGHTS.get(name, 1.0) for name in PART_OF_ELEMENT])
_IS_EXTRA = np.isin(PART_OF_ELEMENT, "extra_db")
_COMPRESSED_FROM = 5.0  # a larger change counts by its logarithm, so that it does not hide the pattern of the others

_SAME = 0.85  # likeness, for a name
_SIMILAR = 0.67  # for a resemblance
_CLEAR_LEAD = 0.14  # over the best example of any other fault
_SIZES = (0.4, 2.5)  # times the example's, within which it can name a fault
_SAME_LINES = 0.7  # of the correlation that a healthy record has with the healthy lines
_LEAST_LENGTH = 4.5  # of a signature whose direction is more than scatter


def signature_of(comparison: Comparison) -> Floats:
    """The signature of a record. A change that is no larger than its own standard deviation fades out."""
    reference, features, departure = comparison.reference, comparison.features, comparison.departure
    weights = projection(reference, comparison.scope.after_closing)[:, departure.judged]
    extra_ms = features.extra_impact_ms - features.alignment.shift_ms[-1]
    weights[_IS_EXTRA] *= _spread(ALONG_MS, np.array([extra_ms * RECORD_MS / reference.settings.window_ms]))
    changes = weights @ departure.residual[departure.judged]
    variances = np.vecdot(weights @ departure.covariance, weights)
    signature = changes**3 / (changes**2 + _FADE_SIGMAS**2 * variances + 1e-12)
    if not comparison.timed:
        signature[0] = 0
    return np.asarray(signature)


@lru_cache(maxsize=8)  # four sensors' openings and closings
def projection(reference: Reference, after_closing: bool) -> Floats:
    """The matrix that takes a change in the feature vector to the parts of a signature, in their units.

    It has the extra impact at every time, since that time is each record's own.
    """
    extractor, template, readouts = reference.extractor, reference.template, reference.readouts
    features = np.eye(extractor.kinds.size)
    shifts, modes, spectra = (
        features[extractor.places[kind]] for kind in (Feature.SHIFT, Feature.MODE, Feature.SPECTRUM)
    )
    # The layout spans 150 ms, so a longer window's times are scaled to it.
    to_layout = RECORD_MS / reference.settings.window_ms
    impact_ms, first = template.impact_ms, template.first_main
    if after_closing:
        shifts = shifts[np.maximum(np.arange(impact_ms.size), template.last_main)]

    line = np.column_stack([np.ones(impact_ms.size - first), (impact_ms[first:] - template.start_ms) / 100])
    fitted = np.linalg.pinv(line) @ shifts[first:]
    patterns = reference.healthy.patterns_of(EffectKind.IMPACT_LEVEL)
    patterns = patterns / np.diag(reference.healthy.covariance) * (extractor.span_rank < 2)
    has_level = patterns.sum(axis=1) > 0  # an impact whose blocks hold no power has none
    levels = patterns[has_level] / patterns[has_level].sum(axis=1, keepdims=True)
    bands = np.array([np.interp(_BAND_HZ, extractor.bank.center_hz, one) for one in np.eye(len(modes))]).T @ modes
    parts = {
        "start_ms": shifts[0],
        "release_ms": shifts[first] - shifts[0],
        "stretch_percent": fitted[1],
        "strength_db": readouts["level_db"] if reference.approximate else levels.mean(axis=0),
        "tilt_db": readouts["tilt_db"],
        "pitch_percent": readouts["pitch_percent"],
        "damping_percent": readouts["damping_percent"],
        "resistance_percent": extractor.vector(coil_resistance_percent=1),
        "cutoff_ms": extractor.vector(cutoff_ms=1) - extractor.vector(shift_ms=1 / impact_ms.size),
        "slips_ms": _spread(ALONG_MS, to_layout * impact_ms[first:]) @ (shifts[first:] - line @ fitted),
        "levels_db": _spread(ALONG_MS, to_layout * impact_ms[has_level]) @ (levels - levels.mean(axis=0)),
        "extra_db": np.tile(extractor.vector(extra_impact_db=1), (ALONG_MS.size, 1)),
        "bands_db": bands - modes.mean(axis=0),
        "local_spectra": _spread(_LOCAL_MS, to_layout * impact_ms) @ spectra,
    }
    return np.vstack([parts[name] / unit for name, (_, unit) in PARTS.items()])


def _spread(grid_ms: Floats, at_ms: Floats) -> Floats:
    """The matrix that spreads values at these times over a fixed grid."""
    weights = np.exp(-0.5 * ((grid_ms[:, None] - at_ms) / _SPREAD_MS) ** 2)
    return np.asarray(weights / np.maximum(np.linalg.norm(weights, axis=0), 1e-9))


def likeness(signatures: Floats, signature: Floats) -> Floats:
    """The cosine with each of `signatures`: 1 for the same fault at any size, about 0 for an unrelated one.

    Where one of `signatures` is NaN, that part is left out of its comparison.
    """
    theirs = np.arcsinh(_WEIGHTS * np.nan_to_num(signatures) / _COMPRESSED_FROM)
    own = np.arcsinh(_WEIGHTS * signature / _COMPRESSED_FROM) * np.isfinite(signatures)
    sizes = np.linalg.norm(theirs, axis=-1) * np.linalg.norm(own, axis=-1)
    return np.asarray(np.vecdot(theirs, own) / np.maximum(sizes, 1e-9))


def separation(signatures: Floats, signature: Floats) -> Floats:
    """Half the distance between directions: 0 for the same departure, about 0.7 for an unrelated one."""
    return np.asarray(np.sqrt(np.maximum(1 - likeness(signatures, signature), 0) / 2))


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
