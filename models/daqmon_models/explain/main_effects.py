"""The few effects that together account for a record's departure, by forward selection."""

from dataclasses import dataclass, replace

import numpy as np

from daqmon_models.classifier.effects import Effect, EffectKind
from daqmon_models.classifier.reference import Comparison

_MOST_EFFECTS = 4
# The figures that an engineer reads first. Each is named whenever it is past its own limit.
_HEADLINES = {
    EffectKind.DELAY: "delay_ms",
    EffectKind.STROKE: "duration_ms",
    EffectKind.LEVEL: "level_db",
    EffectKind.PITCH: "pitch_percent",
}
# Nearly any change also shows in these, so they are named only when nothing else is.
DETAILS = (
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
    """One effect with its size and its limit, in its own unit, with the other main effects allowed for."""

    effect: Effect
    size: float
    limit: float

    @property
    def kind(self) -> EffectKind:
        return self.effect.kind


def main_effects(comparison: Comparison) -> list[EffectSize]:
    """The effects that put a record outside the boundary, the most telling first. Empty if it is inside."""
    if comparison.distance <= 1:
        return []
    healthy = comparison.reference.healthy
    # Where impacts may have been taken for one another, their times would mislead.
    untold = () if comparison.features.alignment.is_regular else _OF_THE_PATTERN
    found = [_as_measured(comparison, one) for one in _selected(comparison) if one.kind not in untold]
    telling = [one for one in found if one.kind is not EffectKind.IMPACT_LEVEL or abs(one.size) > _LEAST_IMPACT_DB]
    found = telling or found
    has_more_than_details = any(one.kind not in DETAILS for one in found)
    for kind, name in _HEADLINES.items():
        size = comparison.reading(name, compensated=True)
        is_new = all(one.kind is not kind for one in found)
        if is_new and size and abs(size) > (_HEADLINE_SHARE if has_more_than_details else 1) * comparison.limit(name):
            found.append(EffectSize(healthy.effects[healthy.kinds.index(kind)], size, comparison.limit(name)))
    return [one for one in found if one.kind not in DETAILS] or found


def _selected(comparison: Comparison) -> list[EffectSize]:
    """Stepwise regression: add the effect that explains most, and drop any that a later one makes needless."""
    healthy, departure = comparison.reference.healthy, comparison.departure
    # After whitening, the noise is the same in every direction, and least squares is the best estimate.
    root = np.linalg.cholesky(departure.covariance)
    patterns = np.linalg.solve(root, healthy.patterns[:, departure.judged].T).T
    residual = np.linalg.solve(root, departure.residual[departure.judged])
    sigmas = healthy.threshold * healthy.tails

    chosen: list[int] = []
    while len(chosen) < _MOST_EFFECTS:
        basis = np.linalg.qr(patterns[chosen].T)[0]
        rest = patterns - patterns @ basis @ basis.T
        lengths = np.linalg.norm(rest, axis=1)
        scores = np.where(lengths > 1e-6, np.abs(rest @ residual) / np.maximum(lengths, 1e-6) / sigmas, 0)
        if scores.max() <= 1:
            break
        chosen.append(int(scores.argmax()))
    while chosen:
        weights = np.linalg.pinv(patterns[chosen].T)
        sizes, limits = weights @ residual, sigmas[chosen] * np.linalg.norm(weights, axis=1)
        if (np.abs(sizes) > limits).all():
            return list(map(EffectSize, [healthy.effects[index] for index in chosen], sizes.tolist(), limits.tolist()))
        del chosen[int((np.abs(sizes) / limits).argmin())]
    # The record is outside only by an effect's own features.
    worst = int(departure.distances.argmax())
    return [EffectSize(healthy.effects[worst], float(departure.sizes[worst]), float(departure.limits[worst]))]


def _as_measured(comparison: Comparison, sized: EffectSize) -> EffectSize:
    """The same, with an impact's level measured directly against the baseline. Other kinds are unchanged.

    The fitted size is relative to the overall level, which a change in another impact may have moved.
    """
    if sized.kind is not EffectKind.IMPACT_LEVEL:
        return sized
    departure, span_rank = comparison.departure, comparison.reference.extractor.span_rank
    weights = sized.effect.pattern * departure.judged * (span_rank == 0)
    if not weights.any():
        return sized
    return replace(sized, size=float(weights @ departure.residual / weights.sum()))
