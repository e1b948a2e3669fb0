"""The few effects that together account for a record's departure, by forward selection."""

from dataclasses import dataclass

import numpy as np

from daqmon_models.classifier.effects import Effect, EffectKind
from daqmon_models.classifier.reference import Comparison

_MOST_FINDINGS = 4
# The figures that an engineer reads first. Each is a finding whenever it is past its own limit.
_HEADLINES = {
    EffectKind.DELAY: "delay_ms",
    EffectKind.STROKE: "duration_ms",
    EffectKind.LEVEL: "level_db",
    EffectKind.PITCH: "pitch_percent",
}
# Nearly any change also shows in these, so they are findings only when nothing else is.
_DETAILS = (
    EffectKind.BLOCK_LEVEL,
    EffectKind.BAND_LEVEL,
    EffectKind.MODE_LEVEL,
    EffectKind.SPECTRUM,
    EffectKind.RESONANCES,
)
_OF_THE_PATTERN = (EffectKind.STROKE, EffectKind.LATER_IMPACTS, EffectKind.IMPACT_TIME)
_LEAST_IMPACT_DB = 2.0
_HEADLINE_SHARE = 0.75  # of its limit, from which a figure of a faulty record is worth saying


@dataclass(frozen=True)
class EffectSize:
    """One effect and its size, in its own unit, with the other findings allowed for."""

    effect: Effect
    size: float

    @property
    def kind(self) -> EffectKind:
        return self.effect.kind


def findings(comparison: Comparison) -> list[EffectSize]:
    """The effects that put a record outside the boundary, the most telling first. Empty if it is inside."""
    if comparison.distance <= 1:
        return []
    healthy, departure = comparison.reference.healthy, comparison.departure
    # After whitening, the noise is the same in every direction, and least squares is the best estimate.
    root = np.linalg.cholesky(departure.covariance)
    patterns = np.linalg.solve(root, healthy.patterns[:, departure.judged].T).T
    residual = np.linalg.solve(root, departure.residual[departure.judged])
    limits = healthy.threshold * np.array([effect.prior.tail for effect in healthy.effects])

    # Where impacts may have been taken for one another, their times would mislead.
    told = np.array([comparison.features.alignment.is_regular or kind not in _OF_THE_PATTERN for kind in healthy.kinds])
    chosen: list[int] = []
    while len(chosen) < _MOST_FINDINGS:
        basis = np.linalg.qr(patterns[chosen].T)[0]
        rest = patterns - patterns @ basis @ basis.T
        lengths = np.linalg.norm(rest, axis=1)
        scores = np.where(lengths > 1e-6, np.abs(rest @ residual) / np.maximum(lengths, 1e-6) / limits, 0)
        if scores.max() <= 1:
            break
        chosen.append(int(scores.argmax()))
    chosen = chosen or [int(departure.distances.argmax())]
    sizes = np.linalg.lstsq(patterns[chosen].T, residual)[0]
    found = [EffectSize(healthy.effects[index], float(size)) for index, size in zip(chosen, sizes, strict=True)]

    found = [_as_measured(comparison, one) for one, index in zip(found, chosen, strict=True) if told[index]]
    found = [
        one for one in found if one.kind is not EffectKind.IMPACT_LEVEL or abs(one.size) > _LEAST_IMPACT_DB
    ] or found
    has_main_finding = any(one.kind not in _DETAILS for one in found)
    for kind, name in _HEADLINES.items():
        size = comparison.reading(name, compensated=True)
        is_new = all(one.kind is not kind for one in found)
        if is_new and size and abs(size) > (_HEADLINE_SHARE if has_main_finding else 1) * comparison.limit(name):
            found.append(EffectSize(healthy.effects[healthy.kinds.index(kind)], size))
    return [one for one in found if one.kind not in _DETAILS] or found


def _as_measured(comparison: Comparison, finding: EffectSize) -> EffectSize:
    """An impact's level against the baseline's own, and not against an overall level that another impact has moved."""
    if finding.kind is not EffectKind.IMPACT_LEVEL:
        return finding
    departure, span_rank = comparison.departure, comparison.reference.extractor.span_rank
    weights = finding.effect.pattern * departure.judged * (span_rank == 0)
    if not weights.any():
        return finding
    return EffectSize(finding.effect, float(weights @ departure.residual / weights.sum()))
