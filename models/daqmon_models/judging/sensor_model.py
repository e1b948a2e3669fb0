"""The trained model of one sensor."""

from typing import Any

import numpy as np
from pydantic import SerializeAsAny, model_validator

from daqmon_models.arrays import Floats, Stored, StoredFloats
from daqmon_models.diagnosis import Diagnosis, Verdict
from daqmon_models.features.observation import Observation
from daqmon_models.features.views import View
from daqmon_models.gates.reference import ALIKE, Reference, separation
from daqmon_models.judging.evidence import explain
from daqmon_models.measures import Measures
from daqmon_models.methods import Method, gate_layer, method
from daqmon_models.settings import Settings
from daqmon_models.signal.screening import screen
from daqmon_models.waveform import Waveform


class SensorModel(Stored):
    settings: Settings
    baseline: Reference
    classifier: SerializeAsAny[Method]
    signatures: dict[str, StoredFloats]  # of every labelled fault, however few its examples
    records: dict[str, int]  # how many of each label were used

    @model_validator(mode="before")
    @classmethod
    def _load_classifier(cls, fields: Any) -> Any:
        if isinstance(fields, dict) and isinstance(fields.get("classifier"), dict):
            kind = method(Settings.model_validate(fields.get("settings")).method)
            return fields | {"classifier": kind.model_validate(fields["classifier"])}
        return fields

    @property
    def usual_envelope_db(self) -> Floats:
        """Of the healthy operations, at `FRAME_TIMES_MS`, in dB re 1 g and smoothed by `ENVELOPE_SMOOTHING_MS`."""
        return self.baseline.envelope.mean_db

    def limits(self) -> Measures:
        """The changes that, each alone, reach the boundary."""
        return self.baseline.limits()

    def observe(self, waveform: Waveform) -> Observation:
        return Observation.of(waveform.window, self.baseline.center_hz)

    def diagnose(self, waveform: Waveform) -> Diagnosis:
        if early := screen(waveform):
            return early
        seen = self.observe(waveform)
        comparison = self.baseline.profile.compare(seen)
        decision = self.classifier.decide(seen, comparison)
        signature = self.baseline.signature(comparison)
        evidence = explain(self.baseline, comparison)

        verdict = (
            Verdict.KNOWN_FAULT if decision.fault else Verdict.NORMAL if decision.distance <= 1 else Verdict.NEW_FAULT
        )
        noise_g = waveform.rest_noise_g or 0.0
        # Noise changes shapes but not timing, so a late breaker is reported even through a noisy sensor.
        if verdict.is_fault and self.baseline.drowned_by(noise_g) and not comparison.outside(View.DELAY, View.STROKE):
            reason = f"background noise of {noise_g:.2g} g rms is too high to judge by; check the sensor and its cable"
            return Diagnosis(verdict=Verdict.UNASSESSED, reason=reason, evidence=tuple(evidence))

        resembles = self._resembles(signature) if verdict is Verdict.NEW_FAULT else None
        return Diagnosis(
            verdict=verdict,
            fault=decision.fault,
            reason=resembles and f"resembles {resembles}",
            resembles=resembles,
            evidence=(*evidence, f"distance {decision.distance:.2f} (boundary 1)"),
            measures=self.baseline.measures(comparison, decision.distance),
            layers=(gate_layer("healthy?", decision.distance), *decision.layers),
            signature=tuple(np.round(signature, 2).tolist()),
        )

    def _resembles(self, signature: StoredFloats) -> str | None:
        apart = {name: float(separation(usual, signature)) for name, usual in self.signatures.items()}
        return min((name for name in apart if apart[name] < ALIKE), key=apart.__getitem__, default=None)
