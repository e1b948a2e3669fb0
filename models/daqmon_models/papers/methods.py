"""The papers' pipelines as the `vmd-mlc` and `segment-oro` methods of a sensor's model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from daqmon_models.arrays import RATE_HZ, Floats, samples_in
from daqmon_models.diagnosis import Layer
from daqmon_models.papers.novelty import LayeredClassifier
from daqmon_models.papers.segment_oro import OroClassifier, SegmentStatistics
from daqmon_models.papers.vmd_mlc import MultiLayerClassifier, VmdLsvd
from daqmon_models.settings import Settings

_NOISE_SHARE = 0.02  # of the usual peak


@dataclass(frozen=True)
class PaperDecision:
    """A paper's verdict on one record."""

    distance: float  # from the healthy records; 1 or less is normal
    fault: str | None
    layers: tuple[Layer, ...]  # those after "healthy?"


class PaperMethod:
    """One paper's pipeline, fitted to cleaned records. Each comes with its steady noise power in g²."""

    def __init__(self, settings: Settings, labelled: Mapping[str, Sequence[tuple[Floats, float]]], peak_g: float):
        self._length = samples_in(settings.window_ms)
        percent = settings.false_alarm_percent
        self._features: VmdLsvd | SegmentStatistics
        self._classifier: LayeredClassifier
        if settings.method == "vmd-mlc":
            self.gate, self._questions = "OCSVM 1, on the LSVD features", ("OCSVM 2", "SVM")
            self._features = VmdLsvd(RATE_HZ)
            self._classifier = MultiLayerClassifier(false_alarm_percent=percent)
            self._noise_g = 0.0
        else:
            self.gate, self._questions = "OCSVM, on the segments' statistics", ("its OCSVM", "random forest")
            self._features = SegmentStatistics(RATE_HZ, segment_by=settings.segment_by)
            self._classifier = OroClassifier(false_alarm_percent=percent)
            self._noise_g = _NOISE_SHARE * peak_g
        labels = [label for label, members in labelled.items() for _ in members]
        records = [self._with_noise(*member) for members in labelled.values() for member in members]
        self._classifier.fit(self._features.fit_transform(records, labels), labels)

    @property
    def feature_names(self) -> list[str]:
        return list(self._features.get_feature_names_out())

    def features(self, vibration_g: Floats, noise_power: float) -> Floats:
        return np.asarray(self._features.transform([self._with_noise(vibration_g, noise_power)])[0])

    def decide(self, vibration_g: Floats, noise_power: float) -> PaperDecision:
        found = self._classifier.decide(self.features(vibration_g, noise_power)[None])
        distance = float(found.healthy_distance[0])
        if distance <= 1 or found.known_distance is None or found.fault is None:
            return PaperDecision(distance, None, ())
        known = Layer.of_distance(f"a known fault? ({self._questions[0]})", float(found.known_distance[0]))
        if known.answer == "no":
            return PaperDecision(distance, None, (known,))
        which = Layer(question=f"which fault? ({self._questions[1]})", answer=str(found.fault[0]))
        return PaperDecision(distance, which.answer, (known, which))

    def _with_noise(self, vibration_g: Floats, noise_power: float) -> Floats:
        """The record with white noise added, to bring its noise up to a fixed level.

        Otherwise the statistics of a silent segment would depend on that day's background noise.
        """
        noise = np.random.RandomState(0).standard_normal(self._length)  # NumPy never changes this generator's stream
        return np.asarray(vibration_g[: self._length] + noise * np.sqrt(max(self._noise_g**2 - noise_power, 0)))
