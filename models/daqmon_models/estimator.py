"""The default method as a scikit-learn estimator. The daemon and the commands judge by the `SensorModel` inside it."""

import warnings
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import ValidationError
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.validation import check_is_fitted

from daqmon_models.arrays import RATE_HZ, Floats, finite_array, samples_in
from daqmon_models.classifier.reference import CLOSING_LASTS_MS, Scope
from daqmon_models.classifier.sister import other_design, with_borrowed
from daqmon_models.diagnosis import Diagnosis, Verdict
from daqmon_models.features.aligner import Template
from daqmon_models.measures import Measures
from daqmon_models.sensor_model import Decision, SensorModel
from daqmon_models.settings import HEALTHY, POSSIBLE_C, Parameters, Settings
from daqmon_models.signal.resampling import WHOLE_BAND_RATE_HZ, checked_rate_hz, require_length, resampled
from daqmon_models.signal.screening import pinned_level
from daqmon_models.threads import one_blas_thread
from daqmon_models.training import model_file
from daqmon_models.training.fitting import train_sensor
from daqmon_models.waveform import UNKNOWN_CONDITIONS, Conditions, Row, Waveform

# For each record, a `Conditions` or a dict; or one column for each condition, as in a dict of arrays or a DataFrame.
ConditionsLike = Sequence[Conditions | Mapping[str, float | None]] | Mapping[str, Any] | None
_ROUTED = {"conditions": True, "coil_a": True}


@dataclass(eq=False, repr=False)
class BreakerClassifier(ClassifierMixin, BaseEstimator, Parameters):  # type: ignore[misc]
    """Judges one sensor's vibration in a breaker's operations: normal, a known fault, or a new one.

    Each record is aligned with the healthy stroke, described by its time shifts and its VMD-LSVD levels, and tested
    against a Gaussian model of the healthy records. A fault is named by the most similar labelled example. The layers
    are those of the VMD and multi-layer classifier paper; `docs/methods.md` has the equations.

    `X` is always (records, samples) in g at `sample_rate_hz`, from the command on, and at least `window_ms` long. The
    other parameters are the configuration's `[model]` keys, with `conditions.temperature_range_c` and
    `trigger.window_ms`. `conditions` gives `temperature_c`, `idle_h` or `command_v` for each record, and `coil_a` is
    the coil current in A with the shape of `X`. Both are optional. If `fit` was given one, `predict` and the scores
    warn when they are not.

    After `fit`, `classes_` has the labels, `left_out_` says which records were not used and why, and `notes_` has any
    other remarks.
    """

    sample_rate_hz: float = RATE_HZ
    _is_simulated = False  # whether its file, or a sister, is marked so

    # With scikit-learn's metadata routing on, each fold's share of these reaches `fit` and `score`.
    # Its named scorers pass nothing on to `predict` or `decision_function`, but a `Pipeline` does.
    __metadata_request__fit = __metadata_request__score = _ROUTED
    __metadata_request__predict = __metadata_request__decision_function = _ROUTED

    @one_blas_thread()
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        *,
        conditions: ConditionsLike = None,
        coil_a: ArrayLike | None = None,
        sisters: Sequence["BreakerClassifier"] = (),
    ) -> Self:
        """Learn from 5 or more records labelled "normal", and from any faults. With no `y`, all are healthy.

        `sisters` are fitted classifiers of other breakers of the same design. They lend their faults' names, and what
        a `BreakerMonitor` had learned in service when it saved them. A simulated one marks this model as simulated.
        """
        if not isinstance(sisters, Sequence) or not all(isinstance(one, BreakerClassifier) for one in sisters):
            raise ValueError("sisters must be a list of fitted classifiers, as from BreakerClassifier.load")
        lenders = [sister.fitted_model() for sister in sisters]
        is_simulated = any(sister._is_simulated for sister in sisters)  # so that the field refuses what she lends
        settings, records = self._settings(), finite_array(X, "X", "(records, samples)")
        waveforms = self._waveforms(records, conditions, coil_a, settings)
        labels = np.full(len(records), HEALTHY) if y is None else np.asarray(y, dtype=object)
        if labels.shape != (len(records),):
            raise ValueError(f"y must have one label for each of the {len(records)} records, not shape {labels.shape}")
        if not all(isinstance(label, str) for label in labels) or HEALTHY not in labels:
            raise ValueError(f"y must hold text labels, with {HEALTHY!r} for the healthy records")
        if unclear := [one for one in labels if one != HEALTHY and one.strip().lower() in ("", HEALTHY, "healthy")]:
            raise ValueError(f"{unclear[0]!r} is no fault's name; label the healthy records {HEALTHY!r}")
        rows = [Row(str(label), f"record {index}", [waveforms[index]]) for index, label in enumerate(labels)]
        model, remarks = train_sensor(rows, settings, [example for one in lenders for example in one.examples])
        for number, lender in enumerate(lenders):
            if difference := other_design(lender.reference, model.reference):
                raise ValueError(f"sisters[{number}] is of another design: {difference}")
        model = replace(model, reference=with_borrowed(model.reference, [one.reference for one in lenders]))
        self._adopt(model, records.shape[1])
        self.classes_ = np.array(sorted(set(map(str, labels))))  # even one left out whole, which a scorer still meets
        self._fitted_with = _given(conditions, coil_a)
        self._is_simulated = is_simulated
        self.left_out_, self.notes_ = remarks.left_out_by_name, remarks.notes
        return self

    def predict(
        self, X: ArrayLike, *, conditions: ConditionsLike = None, coil_a: ArrayLike | None = None
    ) -> NDArray[np.str_]:
        """For each record, "normal", a fault's label, "new_fault", "no_movement" or "unassessed"."""
        return np.array([one.fault or one.verdict.value for one in self._decisions(X, conditions, coil_a)])

    def score(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        conditions: ConditionsLike = None,
        coil_a: ArrayLike | None = None,
    ) -> float:
        """The share of the records that `predict` gets right."""
        answers = self.predict(X, conditions=conditions, coil_a=coil_a)
        return float(accuracy_score(y, answers, sample_weight=sample_weight))

    def decision_function(
        self, X: ArrayLike, *, conditions: ConditionsLike = None, coil_a: ArrayLike | None = None
    ) -> Floats:
        """`score_samples`, but with two classes it is positive for `classes_[1]`, as scikit-learn's scorers assume."""
        scores = self.score_samples(X, conditions=conditions, coil_a=coil_a)
        if len(self.classes_) == 2 and self.classes_[1] != HEALTHY:
            return -scores
        return scores

    def score_samples(
        self, X: ArrayLike, *, conditions: ConditionsLike = None, coil_a: ArrayLike | None = None
    ) -> Floats:
        """1 less the distance from the healthy records: positive if a record is normal, and NaN if it is not judged."""
        scores = []
        for decision in self._decisions(X, conditions, coil_a):
            if decision.distance is None or decision.verdict is Verdict.UNASSESSED:
                scores.append(np.nan)
            else:
                scores.append(1 - decision.distance)
        return np.array(scores)

    def explain(
        self,
        x: ArrayLike,
        *,
        conditions: Conditions | Mapping[str, float | None] | None = None,
        coil_a: ArrayLike | None = None,
    ) -> Diagnosis:
        """The verdict on one record of shape (samples,), with its evidence, measures and advice."""
        return self.diagnose(self.waveform_of(x, conditions, coil_a))

    def waveform_of(
        self, x: ArrayLike, conditions: Conditions | Mapping[str, float | None] | None, coil_a: ArrayLike | None
    ) -> Waveform:
        """One record, checked and brought to the rate that the model judges at."""
        coil_a = None if coil_a is None else finite_array(coil_a, "coil_a", "(samples,)")[None]
        record = finite_array(x, "x", "(samples,)")[None]
        return self._to_judge(record, [UNKNOWN_CONDITIONS if conditions is None else conditions], coil_a)[0]

    def fitted_model(self) -> SensorModel:
        """All that has been learned. It raises scikit-learn's NotFittedError before `fit`."""
        check_is_fitted(self)
        return self.model_

    def judging_by(self, model: SensorModel) -> Self:
        """A copy of this estimator that judges by a later model of the same sensor."""
        estimator = copy(self)
        estimator.model_ = model
        if self._loaded and self._loaded.openings:
            estimator._loaded = replace(self._loaded, openings=(model,))
        elif self._loaded:
            estimator._loaded = replace(self._loaded, closings=(model,))
        return estimator

    @one_blas_thread()
    def features(self, X: ArrayLike, *, coil_a: ArrayLike | None = None) -> Floats:
        """The feature table, (records, features), with NaN where one cannot be measured."""
        waveforms = self._to_judge(X, None, coil_a)
        return np.array([self.model_.features(waveform) for waveform in waveforms])

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """The name of each column of `features`, with its unit and its time in the healthy stroke."""
        check_is_fitted(self)
        return np.array(self.model_.feature_names, dtype=object)

    @one_blas_thread()
    def diagnose(self, waveform: Waveform, after_closing: bool = False) -> Diagnosis:
        """The verdict on a waveform as the daemon captures it. `after_closing` is for the opening of a close-open."""
        return self.model_.diagnose(waveform, Scope(CLOSING_LASTS_MS if after_closing else None))

    def limits(self) -> Measures:
        """The changes that, each alone, reach the boundary in the conditions of the healthy records."""
        check_is_fitted(self)
        return self.model_.reference.usual_limits

    def scatter(self) -> Measures:
        """The standard deviations of the healthy records, once their conditions are allowed for."""
        check_is_fitted(self)
        return self.model_.reference.scatter()

    @property
    def template(self) -> Template:
        """The healthy stroke, for `align`."""
        return self.model_.reference.template

    def save(self, path: str | PathLike[str]) -> None:
        """Write the file that `load` and the commands' `--model` read.

        A fitted model is saved as one of openings. A loaded one keeps its sensor's set-up, kind and simulated mark.
        """
        check_is_fitted(self)
        rate_hz = float(self.sample_rate_hz)
        sensor = model_file.StoredSensor("A", low_rate_hz=rate_hz if rate_hz < WHOLE_BAND_RATE_HZ else None)
        contents = model_file.ModelFile(
            (sensor,), (self.model_,), (), (None,), self._is_simulated, rate_hz, self.n_features_in_
        )
        Path(path).write_text(model_file.dumps(self._loaded or contents), encoding="utf-8")

    @classmethod
    @one_blas_thread()
    def load(
        cls,
        path: str | PathLike[str],
        *,
        sample_rate_hz: float | None = None,
        sensor: str | None = None,
        kind: str | None = None,
    ) -> Self:
        """Read a file from `save`, `daqmon train` or `daqmon model save`.

        `sample_rate_hz` is that of the records that will be judged: by default the rate at which it was fitted in
        Python, or else 25,600. `sensor` names one of several. `kind` is "opening", the default, or "closing".
        """
        contents = model_file.read(Path(path))
        names = [one.name for one in contents.sensors]
        if sensor not in names and (sensor is not None or len(names) > 1):
            raise ValueError(f"{path} has the sensors {', '.join(names)}; choose one with sensor=")
        parts = {"opening": contents.openings, "closing": contents.closings}
        kind = kind or ("opening" if any(contents.openings) else "closing")
        index = names.index(sensor or names[0])
        model = parts[kind][index] if parts.get(kind) else None
        if model is None:
            raise ValueError(f"{path} has no model of the kind {kind!r} for that sensor")
        rate_hz = checked_rate_hz(sample_rate_hz or contents.sample_rate_hz or RATE_HZ)
        low_rate_hz = contents.sensors[index].low_rate_hz
        if min(rate_hz, low_rate_hz or RATE_HZ) < WHOLE_BAND_RATE_HZ and sample_rate_hz not in (None, low_rate_hz):
            raise ValueError(
                f"{path} was fitted at {low_rate_hz or RATE_HZ:g} S/s, whose band is not that of {rate_hz:g}"
            )
        estimator = cls.of(model, rate_hz, contents.samples if rate_hz == contents.sample_rate_hz else None)
        estimator._is_simulated = contents.simulated
        own = slice(index, index + 1)
        estimator._loaded = replace(
            contents,
            sensors=contents.sensors[own],
            openings=contents.openings[own] if kind == "opening" else (),
            closings=contents.closings[own],
            rest_noise_g=contents.rest_noise_g[own],
        )
        return estimator

    @classmethod
    def of(cls, model: SensorModel, sample_rate_hz: float = RATE_HZ, samples: int | None = None) -> Self:
        """The fitted estimator that judges by an already trained model."""
        estimator = cls(sample_rate_hz, **model.settings.model_dump())
        estimator._adopt(model, samples or round(model.settings.window_ms * sample_rate_hz / 1e3))
        return estimator

    def _adopt(self, model: SensorModel, samples: int) -> None:
        self.model_, self.n_features_in_ = model, samples
        self._fitted_with = set()
        self._is_simulated = False
        self._loaded: model_file.ModelFile | None = None
        self.classes_ = np.array(sorted({HEALTHY, *(example.fault for example in model.examples)}))

    def _settings(self) -> Settings:
        try:
            return Settings(**{name: getattr(self, name) for name in Settings.model_fields})
        except ValidationError as error:
            problem = error.errors()[0]
            raise ValueError(f"{problem['loc'][0]}: {problem['msg'].removeprefix('Value error, ')}") from None

    def _decisions(self, X: ArrayLike, conditions: ConditionsLike, coil_a: ArrayLike | None) -> list[Decision]:
        waveforms = self._to_judge(X, conditions, coil_a)
        if missing := self._fitted_with - _given(conditions, coil_a):
            warnings.warn(
                f"the model was fitted with {' and '.join(sorted(missing))}, which these records are judged without."
                " Give the same keywords as to `fit`. To cross-validate, call"
                " sklearn.set_config(enable_metadata_routing=True) and give no `scoring`",
                stacklevel=3,
            )
        with one_blas_thread():
            return [self.model_.decide(waveform, self.model_.compare(waveform)) for waveform in waveforms]

    def _to_judge(self, X: ArrayLike, conditions: ConditionsLike, coil_a: ArrayLike | None) -> list[Waveform]:
        check_is_fitted(self)
        records = finite_array(X, "X", "(records, samples)")
        require_length(records, self.n_features_in_, self.sample_rate_hz)
        return self._waveforms(records, conditions, coil_a, self.model_.settings)

    def _waveforms(
        self, records: Floats, conditions: ConditionsLike, coil_a: ArrayLike | None, settings: Settings
    ) -> list[Waveform]:
        rate_hz, length = checked_rate_hz(self.sample_rate_hz), samples_in(settings.window_ms)
        if records.shape[1] < round(settings.window_ms * rate_hz / 1e3):
            raise ValueError(
                f"X has {records.shape[1]} samples a record, which is {1e3 * records.shape[1] / rate_hz:.4g} ms at a"
                f" sample_rate_hz of {rate_hz:g}, and window_ms is {settings.window_ms:g}"
            )

        def at_rate(rows: Floats) -> Floats:
            rows = resampled(rows, rate_hz)
            return np.pad(rows, ((0, 0), (0, max(length - rows.shape[1], 0))), mode="edge")

        coils: Any = [None] * len(records)
        if coil_a is not None:
            coils = finite_array(coil_a, "coil_a", "(records, samples)")
            if coils.shape != records.shape:
                raise ValueError(f"coil_a must have the shape of X, {records.shape}, not {coils.shape}")
            coils = at_rate(coils)
        # Resampling would round off the flat tops that show clipping.
        columns = (at_rate(records), map(pinned_level, records), coils, _each_records(conditions, len(records)))
        return [
            Waveform(samples_g, range_g=range_g, coil_a=coil, conditions=known, window_samples=length)
            for samples_g, range_g, coil, known in zip(*columns, strict=True)
        ]


def _given(conditions: ConditionsLike, coil_a: ArrayLike | None) -> set[str]:
    return {name for name, value in {"conditions": conditions, "coil_a": coil_a}.items() if value is not None}


def _each_records(conditions: Any, count: int) -> list[Conditions]:
    """One `Conditions` for each record. NaN stands for a condition that was not measured."""
    if conditions is None:
        return [UNKNOWN_CONDITIONS] * count
    found: list[Conditions] = []
    try:
        if hasattr(conditions, "keys"):
            columns = {name: np.broadcast_to(np.asarray(conditions[name], float), count) for name in conditions}
            conditions = [{name: column[index] for name, column in columns.items()} for index in range(count)]
        rows = [{name: value for name, value in dict(row).items() if value == value} for row in conditions]
        if len(rows) == count and all(row.keys() <= Conditions.model_fields.keys() for row in rows):
            found = [Conditions(**row) for row in rows]
    except (TypeError, ValueError):
        pass
    lowest_c, highest_c = POSSIBLE_C
    for one in found:
        if one.temperature_c is not None and not lowest_c <= one.temperature_c <= highest_c:
            raise ValueError(f"temperature_c must be from {lowest_c} to {highest_c} °C, not {one.temperature_c:g}")
    if found:
        return found
    raise ValueError(
        f"conditions must give finite {', '.join(Conditions.model_fields)} for each of the {count} records"
    )
