"""The trained model of one sensor, for one kind of operation."""

from dataclasses import replace

import numpy as np

from daqmon_models.arrays import Floats, Stored
from daqmon_models.diagnosis import Diagnosis, Layer, Verdict, unassessed
from daqmon_models.features.observation import Observation, from_onset, onset_ms
from daqmon_models.features.views import SPECTRUM_HZ, View
from daqmon_models.gates.overlap import read_after_closing
from daqmon_models.gates.profile import COIL_VIEWS, Comparison
from daqmon_models.gates.reference import Reference
from daqmon_models.gates.signature import signature
from daqmon_models.judging.advice import NO_MOVEMENT_ADVICE, advice
from daqmon_models.judging.evidence import circumstances, explain
from daqmon_models.judging.naming import FaultExample, Match, best_match, likest_faults
from daqmon_models.measures import Measures
from daqmon_models.methods import Decision, Method, gate_layer
from daqmon_models.settings import Settings
from daqmon_models.signal.screening import frame_rms, screen
from daqmon_models.waveform import Waveform

_NOT_AFTER_CLOSING = "close-open: the closing still rings, and this model cannot tell the opening from it"
_BEYOND_SPIKES = (View.DELAY, View.PITCH, View.LEVEL, *COIL_VIEWS)
_UNMOVED_BY_NOISE = (View.DELAY, View.STROKE, *COIL_VIEWS)
_JUST_BEFORE_SAMPLES = 256


def _at_the_command_g(waveform: Waveform) -> float:
    """The quieter of the last two 5 ms before it, so that a spike does not count."""
    if waveform.before_g is None or len(waveform.before_g) < _JUST_BEFORE_SAMPLES:
        return 0.0
    return float(np.nan_to_num(frame_rms(waveform.before_g[-_JUST_BEFORE_SAMPLES:])).min())


class SensorModel(Stored):
    settings: Settings
    reference: Reference
    classifier: Method
    examples: tuple[FaultExample, ...]  # its own, and those of other poles, earlier baselines and sisters
    records: dict[str, int]  # how many of its own records of each label were used

    @property
    def usual_envelope_db(self) -> Floats:
        """Of the healthy operations, at `FRAME_TIMES_MS`, in dB re 1 g and smoothed by `ENVELOPE_SMOOTHING_MS`."""
        return self.reference.envelope.mean_db

    def usual_spectrum(self) -> tuple[Floats, Floats]:
        """The bands in Hz, and the healthy operations' mean level in each, in dB re 1 g."""
        return SPECTRUM_HZ, self.reference.spectrum.mean_db

    def limits(self) -> Measures:
        """The changes that, each alone, reach the boundary."""
        return self.reference.limits()

    def scatter(self) -> Measures:
        """The standard deviations of the healthy records."""
        return self.reference.scatter()

    @property
    def timed(self) -> bool:
        return self.reference.timed

    def observe(self, waveform: Waveform) -> Observation:
        return Observation.of(self._placed(waveform), self.reference.center_hz, self.reference.recipe)

    def _placed(self, waveform: Waveform) -> Waveform:
        timed = waveform.timed and self.reference.timed
        return waveform if timed else from_onset(waveform, onset_ms(self.usual_envelope_db))

    def compare(self, waveform: Waveform) -> tuple[Observation, Comparison]:
        """With the reference. Where a doubtful spike may be all that is wrong, the record is cleaned both ways."""
        profile, seen = self.reference.profile, self.observe(waveform)
        comparison = profile.compare(seen)
        if comparison.distance > 1 and not comparison.outside(*_BEYOND_SPIKES):
            for other in seen.second_looks(self._placed(waveform), self.reference.center_hz):
                if (again := profile.compare(other)).distance <= 1:
                    return other, again
        return seen, comparison

    def is_healthy(self, waveform: Waveform) -> bool:
        """The first layer alone, for a record that is known to be sound."""
        return self.classifier.narrowed(()).decide(*self.compare(waveform)).distance <= 1

    def judge(self, waveform: Waveform, after_closing: bool = False) -> tuple[Observation, Comparison, Decision] | None:
        """None for a close-open that this model cannot see through."""
        profile = self.reference.profile
        if not after_closing:
            seen, comparison = self.compare(waveform)
            return seen, comparison, self._narrowed(comparison).decide(seen, comparison)
        # No classifier has learned a record with a closing on top, so the reference alone decides.
        # The closing soon ends, so it must not be taken for a background that goes on.
        seen = self.observe(replace(waveform, before_g=None))
        reading = read_after_closing(seen, profile)
        if reading is None:
            return None
        comparison = profile.compare(seen, reading)
        return seen, comparison, Decision(comparison.distance)

    def _narrowed(self, comparison: Comparison) -> Method:
        """Each fault's gates need the record read afresh, so only those of the likest faults are tried."""
        if comparison.distance <= 1 or comparison.causes is None or comparison.worst is View.RESONANCES:
            return self.classifier
        return self.classifier.narrowed(likest_faults(self.examples, signature(comparison)))

    def diagnose(self, waveform: Waveform, after_closing: bool = False) -> Diagnosis:
        """`after_closing` is for the opening of a close-open."""
        if early := screen(waveform):
            return early.model_copy(update={"advice": NO_MOVEMENT_ADVICE}) if early.fault else early
        judged = self.judge(waveform, after_closing)
        if judged is None:
            return unassessed(_NOT_AFTER_CLOSING)
        seen, comparison, decision = judged
        evidence = (*explain(self.reference, comparison), *circumstances(self.reference, seen, comparison))
        if doubt := self._doubt(waveform, seen, comparison, decision):
            return Diagnosis(verdict=Verdict.UNASSESSED, reason=doubt, evidence=evidence, coil=seen.coil)

        departure = signature(comparison)
        verdict, match, resembles = Verdict.NORMAL, None, None
        if decision.distance > 1:
            # A signature says nothing of what a closing covers, nor of which resonances have changed.
            described = not after_closing and comparison.worst is not View.RESONANCES
            decision, match = self._named(decision, departure, described)
            verdict = Verdict.KNOWN_FAULT if decision.fault else Verdict.NEW_FAULT
            resembles = match.example.fault if match and not decision.fault else None
        causes = comparison.causes
        # Added resistance lowers the current too, and is a fault of the coil.
        supplied = causes if causes and causes.supply and not comparison.outside(View.COIL_RESISTANCE) else None
        return Diagnosis(
            verdict=verdict,
            fault=decision.fault,
            reason=resembles and f"resembles {resembles}",
            resembles=resembles,
            evidence=(*evidence, *([str(match)] if match else []), f"distance {decision.distance:.2f} (boundary 1)"),
            measures=self.reference.measures(comparison, decision.distance),
            layers=(gate_layer("healthy?", decision.distance), *decision.layers),
            signature=tuple(np.round(departure, 2).tolist()),
            advice=advice(comparison, match) if verdict.is_fault else None,
            coil=seen.coil,
            supply_percent=100 * supplied.supply if supplied and supplied.supply else None,
            low_supply=supplied is not None and supplied.low_supply,
        )

    def _doubt(self, waveform: Waveform, seen: Observation, comparison: Comparison, decision: Decision) -> str | None:
        """Why the decision cannot be trusted, if the background is the reason."""
        recipe, faulty = self.reference.recipe, decision.distance > 1
        # Noise changes shapes but not timing, so a late breaker is reported even through a noisy sensor.
        if faulty and comparison.outside(*_UNMOVED_BY_NOISE):
            return None
        noise_g = waveform.rest_noise_g or 0.0
        if comparison.reading.whole and waveform.timed:
            noise_g = max(noise_g, seen.background.rms_g, _at_the_command_g(waveform))
        if self.reference.is_above(noise_g, recipe.doubtful_noise if faulty else recipe.drowning_noise):
            return f"background noise of {noise_g:.2g} g rms is too high to judge by; check the sensor and its cable"
        return None

    def _named(self, decision: Decision, departure: Floats, described: bool) -> tuple[Decision, Match | None]:
        """The classifier's name stands. Without one, an example may give it."""
        if decision.fault:
            return decision, best_match([one for one in self.examples if one.fault == decision.fault], departure)
        match = best_match(self.examples, departure)
        if not (match and match.sure and described and self.classifier.names_by_example):
            return decision, match
        layers = (
            Layer(question="like a labelled example?", answer=f"yes, {match.likeness:.0%}"),
            Layer(question="which fault?", answer=match.example.fault),
        )
        return replace(decision, fault=match.example.fault, layers=(*decision.layers, *layers)), match
