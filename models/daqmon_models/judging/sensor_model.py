"""The trained model of one sensor."""

import numpy as np

from daqmon_models.arrays import Floats, Stored, StoredFloats
from daqmon_models.diagnosis import Diagnosis, Verdict
from daqmon_models.features.observation import Observation
from daqmon_models.features.views import SPECTRUM_HZ, View
from daqmon_models.gates.reference import ALIKE, Reference, separation
from daqmon_models.judging.evidence import explain
from daqmon_models.measures import Measures
from daqmon_models.methods import Method, gate_layer
from daqmon_models.settings import Settings
from daqmon_models.signal.screening import screen
from daqmon_models.waveform import Waveform


class SensorModel(Stored):
    settings: Settings
    reference: Reference
    classifier: Method
    signatures: dict[str, StoredFloats]  # of every labelled fault, however few its examples
    records: dict[str, int]  # how many of each label were used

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

    def observe(self, waveform: Waveform) -> Observation:
        return Observation.of(waveform.window, self.reference.center_hz, self.reference.recipe)

    def diagnose(self, waveform: Waveform) -> Diagnosis:
        if early := screen(waveform):
            return early
        seen = self.observe(waveform)
        comparison = self.reference.profile.compare(seen)
        decision = self.classifier.decide(seen, comparison)
        signature = self.reference.signature(comparison)
        evidence = explain(self.reference, comparison)

        verdict = (
            Verdict.KNOWN_FAULT if decision.fault else Verdict.NORMAL if decision.distance <= 1 else Verdict.NEW_FAULT
        )
        noise_g = waveform.rest_noise_g or 0.0
        # Noise changes shapes but not timing, so a late breaker is reported even through a noisy sensor.
        if verdict.is_fault and self.reference.drowned_by(noise_g) and not comparison.outside(View.DELAY, View.STROKE):
            reason = f"background noise of {noise_g:.2g} g rms is too high to judge by; check the sensor and its cable"
            return Diagnosis(verdict=Verdict.UNASSESSED, reason=reason, evidence=tuple(evidence))

        resembles = self._resembles(signature) if verdict is Verdict.NEW_FAULT else None
        return Diagnosis(
            verdict=verdict,
            fault=decision.fault,
            reason=resembles and f"resembles {resembles}",
            resembles=resembles,
            evidence=(*evidence, f"distance {decision.distance:.2f} (boundary 1)"),
            measures=self.reference.measures(comparison, decision.distance),
            layers=(gate_layer("healthy?", decision.distance), *decision.layers),
            signature=tuple(np.round(signature, 2).tolist()),
        )

    def _resembles(self, signature: StoredFloats) -> str | None:
        apart = {name: float(separation(usual, signature)) for name, usual in self.signatures.items()}
        return min((name for name in apart if apart[name] < ALIKE), key=apart.__getitem__, default=None)
