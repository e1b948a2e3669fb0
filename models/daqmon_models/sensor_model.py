"""The trained model of one sensor for one kind of operation, and its three layers: healthy, known, which."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from daqmon_models.arrays import Floats
from daqmon_models.classifier.effects import EffectKind
from daqmon_models.classifier.known_faults import (
    FaultExample,
    Match,
    match_resonances,
    match_signature,
    projection,
    signature_of,
)
from daqmon_models.classifier.reference import WHOLE, Comparison, Reference, Scope, in_usual_time
from daqmon_models.diagnosis import Diagnosis, Layer, Verdict, unassessed
from daqmon_models.explain.advice import advice
from daqmon_models.explain.evidence import circumstances, describe, low_supply, supply_share
from daqmon_models.explain.main_effects import main_effects
from daqmon_models.features.record import CleanedRecord
from daqmon_models.settings import DEFAULT_METHOD, HEALTHY, LEAST_FAULT_RECORDS, Settings
from daqmon_models.signal.screening import clipping, frame_rms, screen
from daqmon_models.waveform import Waveform

if TYPE_CHECKING:
    from daqmon_models.papers.methods import PaperDecision, PaperMethod

_DROWNING_SHARE = 0.05  # of the usual peak, or of the record's own if that is higher
_LOUDER_THAN_USUAL = 1.5  # times the usual background
_UNSURE = "its impacts do not fit the usual pattern well enough to judge by"
_UNSEEN = "its last impact is faint, or other vibration hides it"
_CONVERTED = "this model is from an earlier release, and can judge only timing, level and pitch; train it again"


@dataclass(frozen=True)
class Decision:
    """What the three layers answer, before it is explained."""

    verdict: Verdict
    distance: float | None = None  # None if the record could not be compared
    fault: str | None = None
    reason: str | None = None  # why it cannot be called normal
    match: Match | None = None
    layers: tuple[Layer, ...] = ()


@dataclass(frozen=True, eq=False)
class SensorModel:
    """All that is learned for one sensor and one kind of operation. A model file holds one for each."""

    reference: Reference
    waveforms: Mapping[str, list[Waveform]]  # the training records by label, so that any later release can refit it
    records: Mapping[str, int]  # how many of its own records of each label were used
    examples: tuple[FaultExample, ...] = ()  # its own, and those of other poles, earlier baselines and sisters
    fault_lines: Mapping[str, Floats] = field(default_factory=dict)  # the line spectrum of each of its own faults

    @property
    def settings(self) -> Settings:
        return self.reference.settings

    @property
    def converted(self) -> bool:
        """Whether it comes from an older model file, which had no waveforms to refit it from."""
        return self.reference.approximate

    @cached_property
    def paper_method(self) -> "PaperMethod | None":
        """The paper's classifier, where one is chosen. It is fitted again from the waveforms on first use."""
        if self.settings.method == DEFAULT_METHOD:
            return None
        from daqmon_models.papers.methods import PaperMethod  # slow to load, and the default does not need it

        labelled = {
            label: [_for_paper(self.reference.compare(self.record(one))) for one in members]
            for label, members in self.waveforms.items()
            if label == HEALTHY or len(members) >= LEAST_FAULT_RECORDS
        }
        return PaperMethod(self.settings, labelled, self.reference.peak_g)

    def with_reference(self, reference: Reference) -> "SensorModel":
        """This model with a reference that has learned more from service."""
        model = replace(self, reference=reference)
        vars(model)["paper_method"] = self.paper_method  # which does not learn in service, and is slow to fit
        projection(reference, False)  # now, so that the next verdict does not wait for it
        return model

    def record(self, waveform: Waveform) -> CleanedRecord:
        """The cleaned record. A reference that knows no command times every record from its own onset."""
        return CleanedRecord.of(replace(waveform, timed=waveform.timed and self.reference.timed))

    def compare(self, waveform: Waveform, scope: Scope = WHOLE, time_s: float | None = None) -> Comparison | None:
        """The comparison with the healthy reference, or None if the record is too unusable for one.

        `scope` has what is known beyond the waveform. Clipping and noise are found here.
        """
        waveform = waveform.in_window(self.settings.window_ms)
        flaw = screen(waveform)
        if flaw and screen(waveform, may_clip=True):
            return None
        clipped = flaw is not None
        # The closing soon ends, so it must not be taken for a background that goes on.
        record = self.record(replace(waveform, before_g=None) if scope.after_closing else waveform)
        if scope.recharge_g:  # whose level is known, and widens the limits of whatever it could change
            record = replace(record, background=record.background.with_bursts(scope.recharge_g))
            return self.reference.compare(record, replace(scope, clipped=clipped), time_s)
        noise_g = max(waveform.rest_noise_g or 0.0, record.background.rms_g)
        peak_g = max(self.reference.peak_g, float(frame_rms(record.vibration_g).max()))
        least_g = max(_LOUDER_THAN_USUAL * self.reference.background_g, _DROWNING_SHARE * peak_g)
        return self.reference.compare(record, replace(scope, clipped=clipped, drowned=noise_g > least_g), time_s)

    def features(self, waveform: Waveform) -> Floats:
        """The values that the method judges, as named by `feature_names`. NaN where one cannot be measured."""
        comparison = self.compare(waveform)
        if comparison is None:
            return np.full(len(self.feature_names), np.nan)
        if self.paper_method:
            return self.paper_method.features(*_for_paper(comparison))
        return comparison.features.values

    @property
    def feature_names(self) -> list[str]:
        return self.paper_method.feature_names if self.paper_method else self.reference.extractor.names

    def paper_decision(self, comparison: Comparison) -> "PaperDecision | None":
        """The verdict of a paper's classifier. It has learned only whole records, so the reference judges any other."""
        if self.paper_method is None or comparison.scope != WHOLE:
            return None
        return self.paper_method.decide(*_for_paper(comparison))

    def diagnose(self, waveform: Waveform, scope: Scope = WHOLE) -> Diagnosis:
        """The verdict with its evidence."""
        return self.diagnosis_of(waveform, self.compare(waveform, scope))

    def decide(self, waveform: Waveform, comparison: Comparison | None) -> Decision:
        """The verdict that follows from a waveform's comparison."""
        waveform = waveform.in_window(self.settings.window_ms)
        if comparison is None:
            flawed = _of_flawed(waveform)
            return Decision(flawed.verdict, fault=flawed.fault, reason=flawed.reason)

        # No fault has a say in the first layer, so labelling one can never turn a faulty record normal.
        paper = self.paper_decision(comparison)
        distance = paper.distance if paper else comparison.distance
        layers = [Layer.of_distance("healthy?", distance), *(paper.layers if paper else ())]
        reason = _why_not_normal(waveform, comparison)
        if distance <= 1 and not comparison.may_have_stalled:
            verdict = Verdict.UNASSESSED if reason else Verdict.NORMAL
            return Decision(verdict, distance, reason=reason, layers=tuple(layers))

        fault = paper.fault if paper else None
        match = self._match(comparison, fault)
        if match and not paper:
            layers.append(Layer(question="like a labelled example?", answer=_answer(match)))
            if match.known:
                fault = match.example.fault
                layers.append(Layer(question="which fault?", answer=fault))
        if reason in (_UNSURE, _UNSEEN, _CONVERTED):  # a fault's evidence says so
            reason = None
        verdict = Verdict.KNOWN_FAULT if fault else Verdict.NEW_FAULT
        return Decision(verdict, distance, fault, reason, match, tuple(layers))

    def diagnosis_of(self, waveform: Waveform, comparison: Comparison | None) -> Diagnosis:
        """The decision on a waveform's comparison, with its evidence, measures and advice."""
        decision = self.decide(waveform, comparison)
        if comparison is None or decision.distance is None:
            return _of_flawed(waveform.in_window(self.settings.window_ms))

        match, found = decision.match, main_effects(comparison)
        resembles = match.example.fault if match and not decision.fault else None
        reasons = [resembles and f"resembles {resembles}", decision.reason]
        evidence = [*describe(comparison, found), *circumstances(comparison), *([str(match)] if match else [])]
        supply = supply_share(comparison)
        return Diagnosis(
            verdict=decision.verdict,
            fault=decision.fault,
            reason="; ".join(filter(None, reasons)) or None,
            resembles=resembles,
            evidence=(*dict.fromkeys(evidence), f"distance {decision.distance:.2f} (boundary 1)"),
            measures=comparison.measures(decision.distance),
            layers=decision.layers,
            signature=tuple(signature_of(comparison).round(2).tolist()),
            advice=advice(comparison, found, match) if decision.verdict.is_fault else None,
            coil=comparison.features.record.coil,
            supply_percent=supply and 100 * supply,
            low_supply=low_supply(comparison) is not None,
        )

    def _match(self, comparison: Comparison, fault: str | None) -> Match | None:
        """The most similar example: of `fault` if a paper's classifier has named one, and otherwise of any."""
        examples = [example for example in self.examples if fault in (None, example.fault)]
        match = match_signature(examples, signature_of(comparison))
        if comparison.worst.kind is EffectKind.RESONANCES and fault is None:
            if by_lines := match_resonances(examples, self.fault_lines, comparison):
                return by_lines
        elif not (comparison.scope.after_closing or comparison.scope.is_timing_only):
            return match
        # The signature then misses what changed most, or most of what changed.
        return match and replace(match, known=False)


def _of_flawed(waveform: Waveform) -> Diagnosis:
    return screen(waveform) or unassessed("the record cannot be read")


def _for_paper(comparison: Comparison) -> tuple[Floats, float]:
    return in_usual_time(comparison.features), float(comparison.features.record.background.steady.sum())


def _answer(match: Match) -> str:
    return f"{'yes' if match.known else 'somewhat'}, {match.likeness:.0%}"


def _why_not_normal(waveform: Waveform, comparison: Comparison) -> str | None:
    """Why the record cannot be called normal, even if it lies inside the boundary."""
    if comparison.scope.clipped:
        return clipping(waveform)
    if comparison.scope.drowned and not comparison.scope.other_levels:
        noise_g = max(waveform.rest_noise_g or 0.0, comparison.features.record.background.rms_g)
        return f"background noise of {noise_g:.2g} g rms is too high to judge by; check the sensor and its cable"
    if comparison.scope.is_overlapped and not comparison.shows_last_impact:
        return _UNSEEN
    if not (comparison.features.alignment.matches or comparison.scope.after_closing):
        return _UNSURE
    if comparison.reference.approximate:
        return _CONVERTED
    return None
