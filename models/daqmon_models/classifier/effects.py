"""The table of effects: the ways in which a record can differ from the healthy ones.

An effect is a pattern over the feature vector, such as "every impact 1 ms later". The same table says how much of each
is tolerated, how much of each the conditions may cause, what is tested, and what the evidence is made of.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from daqmon_models.arrays import Floats
from daqmon_models.features.extraction import Extractor
from daqmon_models.features.levels import GROUPS, MODES
from daqmon_models.settings import Settings

# The table's timing is for a breaker with these times to its first impact, to its start, and from first to last impact.
# The conditions move a slower breaker's impacts further.
_TRIP_MS, _START_MS, _STROKE_MS = 7.0, 15.0, 60.0
_BROAD_LINES_WEIGHT = 0.4  # weather moves resonances apart by less than a broad line's width
_STRONG_ONSET = 0.7
_OWN_TIME = 0.5  # the weight that even the first impact has, for a time of its own
_MOST_OCTAVES = 2.0  # below the middle mode; the lowest mode is too broad to have a frequency of its own


class EffectKind(StrEnum):
    """A kind of effect. The values are shown to users."""

    DELAY = "delay"
    RELEASE = "release"
    STROKE = "stroke"
    LATER_IMPACTS = "later impacts"
    IMPACT_TIME = "impact time"
    LEVEL = "level"
    TILT = "tilt"
    DAMPING = "damping"
    IMPACT_LEVEL = "impact level"
    BLOCK_LEVEL = "block level"
    BAND_LEVEL = "band level"
    MODE_LEVEL = "mode level"
    SPECTRUM = "spectrum"
    PITCH = "pitch"
    RESONANCES = "resonances"
    EXTRA_IMPACT = "extra impact"
    ARMATURE = "armature"
    RESISTANCE = "coil resistance"
    CUTOFF = "cut-off"


@dataclass(frozen=True)
class EffectPrior:
    """What is assumed of one kind of effect, in its unit. What a condition may cause is a standard deviation."""

    unit: str
    tolerance: str | float  # a setting's name, or a fixed size
    temperature: float  # for a change of 20 °C
    day: float = 0.0  # from one day to another, at the same temperature
    rest: float = 0.0  # for a long rest
    supply: float = 0.0  # for each ms by which the supply is expected to slow the armature
    tail: float = 1.0  # widens the limit of an estimate whose healthy scatter has heavier tails than a Gaussian
    frost: int = 0  # the sign in which thick oil moves it, and in which it has a long tail


EFFECT_TABLE = {
    EffectKind.DELAY: EffectPrior("ms", "delay_tolerance_ms", 0.17, rest=0.2, supply=0.2),
    EffectKind.RELEASE: EffectPrior("ms", "impact_tolerance_ms", 0.25, day=0.15, rest=0.35, supply=0.25, tail=1.05),
    EffectKind.STROKE: EffectPrior("%", "stroke_tolerance_percent", 0.7, rest=0.2, frost=1),
    EffectKind.LATER_IMPACTS: EffectPrior("ms", 0.0, 0.2, day=0.13, tail=1.03, frost=1),
    EffectKind.IMPACT_TIME: EffectPrior("ms", "impact_tolerance_ms", 0.15, day=0.15, supply=0.1, tail=1.05, frost=1),
    EffectKind.LEVEL: EffectPrior("dB", "level_tolerance_db", 0.3, day=0.2, tail=1.15),
    EffectKind.TILT: EffectPrior("dB/octave", 0.35, 0.07, day=0.14),
    EffectKind.DAMPING: EffectPrior("%", 5.0, 3.0, day=3.0),
    EffectKind.IMPACT_LEVEL: EffectPrior("dB", "level_tolerance_db", 0.22, day=0.5, supply=0.2, tail=1.1, frost=-1),
    EffectKind.BLOCK_LEVEL: EffectPrior("dB", "level_tolerance_db", 0.15, tail=1.45, frost=-1),
    EffectKind.BAND_LEVEL: EffectPrior("dB", "level_tolerance_db", 0.3, tail=2.05),
    EffectKind.MODE_LEVEL: EffectPrior("dB", "level_tolerance_db", 0.3, tail=1.5),
    EffectKind.SPECTRUM: EffectPrior("dB", 1.0, 0.13, tail=2.2),
    EffectKind.PITCH: EffectPrior("%", "frequency_tolerance_percent", 0.25, day=0.12, tail=1.35),
    EffectKind.RESONANCES: EffectPrior("", 0.03, 0.08, day=0.015, tail=1.45),
    EffectKind.EXTRA_IMPACT: EffectPrior("dB", 4.0, 0.5, tail=2.2),
    EffectKind.ARMATURE: EffectPrior("ms", "impact_tolerance_ms", 0.25, day=0.15, rest=0.1, supply=0.2, tail=1.1),
    EffectKind.RESISTANCE: EffectPrior("%", 10.0, 4.0, supply=1.0),
    EffectKind.CUTOFF: EffectPrior("ms", 4.0, 0.5, tail=1.2),
}


@dataclass(frozen=True)
class Effect:
    """One way in which a record can differ: `pattern` is the change in the feature vector for one unit of it."""

    kind: EffectKind
    pattern: Floats
    at_ms: float | None = None  # in the template, if it belongs to one place
    band: str | None = None  # if it belongs to part of the spectrum
    weight: float = 1.0  # of its prior's standard deviations

    @property
    def prior(self) -> EffectPrior:
        return EFFECT_TABLE[self.kind]

    @property
    def name(self) -> str:
        place = "" if self.at_ms is None else f" at {self.at_ms:.0f} ms"
        return f"{self.kind}{place}{f', {self.band}' if self.band else ''}"

    def prior_sd(self, cause: str) -> float:
        """The standard deviation that one unit of a cause may add. `cause` names a field of `EffectPrior`."""
        # The supply's unit is this breaker's own armature time, so a slower breaker is allowed for already.
        weight = min(self.weight, 1) if cause == "supply" else self.weight
        return float(weight * getattr(self.prior, cause))

    def tolerance(self, settings: Settings) -> float:
        tolerance = self.prior.tolerance
        return float(getattr(settings, tolerance)) if isinstance(tolerance, str) else tolerance


def effects_of(extractor: Extractor) -> list[Effect]:
    """Every effect that this sensor's features can show."""
    vector = extractor.vector
    return [
        *_timing(extractor),
        *_levels(extractor),
        Effect(EffectKind.PITCH, vector(pitch_percent=1)),
        Effect(EffectKind.RESONANCES, vector(line_mismatch=[1, 0]), band="broad lines", weight=_BROAD_LINES_WEIGHT),
        Effect(EffectKind.RESONANCES, vector(line_mismatch=[0, 1]), band="fine lines"),
        Effect(EffectKind.EXTRA_IMPACT, vector(extra_impact_db=1)),
        Effect(EffectKind.ARMATURE, vector(armature_ms=1)),
        Effect(EffectKind.RESISTANCE, vector(coil_resistance_percent=1)),
        Effect(EffectKind.CUTOFF, vector(cutoff_ms=1)),
    ]


def _timing(extractor: Extractor) -> Iterator[Effect]:
    vector, template = extractor.vector, extractor.template
    impact_ms, first = template.impact_ms, template.first_main
    index = np.arange(impact_ms.size)
    yield Effect(
        EffectKind.DELAY, vector(shift_ms=1, armature_ms=1, cutoff_ms=1), weight=max(impact_ms[0] / _TRIP_MS, 1)
    )
    # However loud the first impact is, the latch or the valve may come after it.
    released = index >= min(max(first, 1), index[-1])
    weight = max(template.start_ms / _START_MS, 1)
    yield Effect(EffectKind.RELEASE, vector(shift_ms=released, cutoff_ms=1), weight=weight)
    if impact_ms.size == 1:
        return
    since_start_ms = np.maximum(impact_ms - template.start_ms, 0)
    yield Effect(EffectKind.STROKE, vector(shift_ms=since_start_ms / 100, cutoff_ms=template.stroke_ms / 200))
    impact_ms_span = np.ptp(impact_ms)
    for impact, at_ms in enumerate(impact_ms):
        # The further the mechanism has travelled, the more the conditions can have changed its timing.
        weight = ((at_ms - impact_ms[0]) / impact_ms_span) ** 2 * max(impact_ms_span / _STROKE_MS, 1)
        yield Effect(
            EffectKind.IMPACT_TIME, vector(shift_ms=index == impact), at_ms, weight=np.hypot(weight, _OWN_TIME)
        )
        if impact > first:
            yield Effect(EffectKind.LATER_IMPACTS, vector(shift_ms=index >= impact), at_ms, weight=weight)


def _levels(extractor: Extractor) -> Iterator[Effect]:
    vector, blocks, center_hz = extractor.vector, extractor.blocks, extractor.bank.center_hz
    usual_db, impact_of_span = extractor.usual_db, blocks.impact[blocks.span_starts]
    fall_db = np.maximum(usual_db[:, np.searchsorted(impact_of_span, impact_of_span)] - usual_db, 0)
    # A block near its floor hardly follows its own impact.
    gain = blocks.span_means(1 - extractor.floor / extractor.usual_power)
    height = np.log2(center_hz / center_hz.mean()).clip(-_MOST_OCTAVES)
    height -= height.mean()
    onsets = np.maximum(extractor.template.curves.onset[extractor.template.impact_frames], _STRONG_ONSET / 2)
    group_height = np.array([[height[group].mean()] for group in GROUPS.values()])
    yield Effect(EffectKind.LEVEL, vector(lsvd_db=1, mode_db=1))
    yield Effect(EffectKind.TILT, vector(lsvd_db=group_height, mode_db=height))
    yield Effect(EffectKind.DAMPING, vector(lsvd_db=-fall_db / 100, mode_db=-0.04))
    for impact, at_ms in enumerate(extractor.template.impact_ms):
        # A faint onset is most often a rebound, which comes and goes with the conditions.
        weight = max(_STRONG_ONSET / onsets[impact], 1) ** 2
        yield Effect(EffectKind.IMPACT_LEVEL, vector(lsvd_db=gain * (impact_of_span == impact)), at_ms, weight=weight)
        own = np.arange(onsets.size) == impact
        yield Effect(EffectKind.SPECTRUM, vector(spectrum_change_db=own), at_ms, weight=weight)
    for block, at_ms in enumerate(extractor.span_ms):
        column = np.arange(impact_of_span.size) == block
        yield Effect(EffectKind.BLOCK_LEVEL, vector(lsvd_db=column), at_ms)
        for row, group in enumerate(GROUPS):
            cell = np.outer(np.arange(len(GROUPS)) == row, column)
            yield Effect(EffectKind.BAND_LEVEL, vector(lsvd_db=cell), at_ms, f"{group} modes")
    for mode, hz in enumerate(center_hz):
        yield Effect(EffectKind.MODE_LEVEL, vector(mode_db=np.arange(MODES) == mode), band=f"{hz / 1e3:.1f} kHz")
