"""Train a breaker's model from labelled captures."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from daqmon.base.errors import DaqmonError
from daqmon.base.text import printable
from daqmon.domain.breaker_model import BreakerModel, Example, Parts
from daqmon.domain.capture import Capture, Kind
from daqmon.domain.channel import Channel, setup_difference
from daqmon.files.captures import read_capture
from daqmon.files.model_file import read_model
from daqmon.files.read_options import ReadOptions
from daqmon_models.arrays import LONGEST_RECORD_MS, spaced
from daqmon_models.classifier.known_faults import FaultExample
from daqmon_models.settings import HEALTHY, LEAST_HEALTHY_RECORDS, Settings, TrainingError
from daqmon_models.training.fitting import Each, ExampleSource, Pole, Remarks, one_by_one, train_poles
from daqmon_models.waveform import Waveform

Captures = Mapping[str, Mapping[str, Capture]]  # by label, then by a name to show

LEARNED_KINDS = (Kind.OPENING, Kind.CLOSING)
_MOST_READ_AGAIN = 5


@dataclass(frozen=True)
class CaptureInfo:
    """The origin, note and poles of one labelled capture."""

    origin: str  # such as "event 22 on CB7"
    note: str = ""
    # The poles that its label counts for. None means all for a healthy one, and the abnormal ones for a fault.
    sensors: frozenset[int] | None = None


@dataclass(frozen=True)
class TrainingResult:
    """A trained model, with why any capture was left out, and notes for its review."""

    model: BreakerModel
    left_out: dict[str, str]
    notes: list[str]


def sister_examples(path: Path) -> list[Example]:
    """The faults of another breaker's model file. An origin that names no breaker is given the file's name."""

    def placed(departure: FaultExample) -> FaultExample:
        if departure.breaker:
            return departure
        return replace(departure, breaker=printable(path.name))

    return [replace(example, departure=placed(example.departure)) for example in read_model(path).examples]


def with_later_samples(folder: Path, healthy: Mapping[str, Capture], options: ReadOptions) -> dict[str, Capture]:
    """A few of a dataset's captures, with whatever their files hold after the window.

    Training then sees for itself whether the stroke's impacts run past the window's end.
    """
    longer = {}
    for name in spaced(list(healthy), _MOST_READ_AGAIN):
        with suppress(DaqmonError):  # such as a gap, which does no harm after the window
            whole, capture = read_capture(folder / name, replace(options, window_ms=LONGEST_RECORD_MS)), healthy[name]
            if np.array_equal(whole.samples[:, : capture.samples.shape[1]], capture.samples):
                longer[name] = Capture(capture.context, whole.samples)
    return longer


def train_model(
    captures: Captures,
    settings: Settings,
    each: Each = one_by_one,
    about: Mapping[str, CaptureInfo] | None = None,
    inherited: Sequence[Example] = (),
    keep: BreakerModel | None = None,
    approved: bool = False,
) -> TrainingResult:
    """Train a classifier for each sensor and each kind of operation that has enough healthy captures.

    `inherited` are the examples of earlier models and of sisters. The parts that `keep` has are not fitted again.
    `approved` says that a person has already accepted the healthy captures, so that none is questioned.
    """
    everything = {name: capture for members in captures.values() for name, capture in members.items()}
    training = _Training(captures, about or {}, _shared_setup(captures, about or {}), keep, Remarks(), approved)
    simulated = _all_simulated(everything, keep)
    training.leave_out_unusable()
    examples_to_inherit = _distinct_inherited([*inherited, *(keep.examples if keep else ())], everything, simulated)
    parts = {kind: training.parts(kind, settings, each, examples_to_inherit) for kind in training.kinds()}
    model = BreakerModel(
        sensors=training.sensors,
        openings=parts.get(Kind.OPENING, ()),
        closings=parts.get(Kind.CLOSING, ()),
        rest_noise_g=tuple(map(training.rest_noise_g, range(len(training.sensors)))),
        simulated=simulated,
    )
    return TrainingResult(model, training.remarks.left_out, training.remarks.notes)


def _shared_setup(captures: Captures, about: Mapping[str, CaptureInfo]) -> tuple[Channel, ...]:
    """The sensor set-up that most healthy captures share.

    Those that count for only some poles are from before a change of sensor, and are not counted.
    """
    healthy = captures.get(HEALTHY, {})
    if not healthy:
        raise DaqmonError("there are no healthy records to learn from")
    for_all = [capture for name, capture in healthy.items() if name not in about or about[name].sensors is None]
    setups = [capture.context.sensors for capture in for_all] or [list(healthy.values())[-1].context.sensors]

    def support(candidate: tuple[Channel, ...]) -> tuple[int, bool]:
        return sum(not setup_difference(candidate, other) for other in setups), bool(candidate[0].identity)

    return max(dict.fromkeys(setups), key=support)


def _all_simulated(captures: Mapping[str, Capture], keep: BreakerModel | None) -> bool:
    """Whether the captures are simulated. Raises if only some are."""
    marks = {name: capture.context.simulated for name, capture in captures.items()}
    if keep:
        marks["the model that is kept"] = keep.simulated
    simulated = [name for name, mark in marks.items() if mark]
    if 0 < len(simulated) < len(marks):
        raise DaqmonError(f"{simulated[0]} is simulated and others are not; simulated data never enters a field model")
    return bool(simulated)


@dataclass
class _Training:
    """The inputs of one training, and the remarks that it collects."""

    captures: Captures
    about: Mapping[str, CaptureInfo]
    sensors: tuple[Channel, ...]
    keep: BreakerModel | None
    remarks: Remarks
    approved: bool

    def poles_of(self, name: str) -> frozenset[int]:
        named = self.about[name].sensors if name in self.about else None
        return frozenset(range(len(self.sensors))) if named is None else named

    def of_kind(self, kind: Kind, label: str) -> dict[str, Capture]:
        members = self.captures[label].items()
        return {name: one for name, one in members if one.kind is kind and name not in self.remarks.left_out}

    def leave_out_unusable(self) -> None:
        for members in self.captures.values():
            for name, capture in members.items():
                if difference := self._difference(name, capture.context.sensors):
                    self.remarks.left_out[name] = f"another sensor set-up: {difference}"
                elif capture.kind not in LEARNED_KINDS:
                    self.remarks.left_out[name] = "neither a plain opening nor a closing"

    def _difference(self, name: str, found: tuple[Channel, ...]) -> str | None:
        if len(found) != len(self.sensors):
            return setup_difference(self.sensors, found)
        poles = sorted(self.poles_of(name))
        return setup_difference(tuple(self.sensors[i] for i in poles), tuple(found[i] for i in poles))

    def kinds(self) -> list[Kind]:
        """The kinds of operation that have enough healthy captures to learn, or that the kept model already judges.

        If there is none, it returns the kind with the most, so that training it reports what is missing.
        """
        counts = {kind: len(self.of_kind(kind, HEALTHY)) for kind in LEARNED_KINDS}
        kinds = [k for k in counts if counts[k] >= LEAST_HEALTHY_RECORDS or (self.keep and self.keep.judges(k))]
        kinds = kinds or [max(counts, key=counts.__getitem__)]
        for kind in counts.keys() - kinds:
            names = [name for label in self.captures for name in self.of_kind(kind, label)]
            self.remarks.left_out |= dict.fromkeys(names, f"{kind}s are not learned yet")
            if names:
                self.remarks.notes.append(
                    f"{kind}s are not judged: {counts[kind]} are healthy, and {LEAST_HEALTHY_RECORDS} are needed"
                )
        return kinds

    def parts(self, kind: Kind, settings: Settings, each: Each, examples_to_inherit: Sequence[Example]) -> Parts:
        """Train each sensor's classifier for one kind of operation. One with too few healthy records gets None."""
        labelled = {label: self.of_kind(kind, label) for label in self.captures}
        poles = {index: self._pole(index, kind, labelled) for index in range(len(self.sensors))}
        # A replaced sensor waits for its own healthy records, while the others go on.
        ready = {i: p for i, p in poles.items() if p.kept or len(p.dataset[HEALTHY]) >= LEAST_HEALTHY_RECORDS} or poles
        self.remarks.notes += [
            f"{poles[i].prefix}too few healthy records, so it is not judged yet" for i in poles.keys() - ready
        ]
        sources = {name: self._source(name, one) for members in labelled.values() for name, one in members.items()}
        inherited: list[FaultExample] = [one.departure for one in examples_to_inherit if one.kind is kind]
        try:
            models, remarks = train_poles(list(ready.values()), settings, each, sources, inherited, self.approved)
        except TrainingError as error:
            examples = "".join(f"; left out {name}: {why}" for name, why in list(self.remarks.left_out.items())[:1])
            raise DaqmonError(f"{error}{examples}") from error
        self.remarks.left_out |= remarks.left_out
        for note in remarks.notes:
            self.remarks.note(note)
        by_pole = dict(zip(ready, models, strict=True))
        return tuple(by_pole.get(index) for index in poles)

    def _pole(self, index: int, kind: Kind, labelled: Captures) -> Pole:
        def waveform(capture: Capture) -> Waveform:
            return replace(capture.waveforms[index], timed=capture.context.commanded)

        dataset = {
            label: {name: waveform(capture) for name, capture in members.items() if index in self.poles_of(name)}
            for label, members in labelled.items()
            if members or label == HEALTHY
        }
        prefix = "closings: " if kind is Kind.CLOSING else ""
        if len(self.sensors) > 1:
            prefix += f"sensor {self.sensors[index].name}: "
        kept = self.keep.part(index, kind) if self.keep else None
        return Pole(dataset, prefix, kept)

    def _source(self, name: str, capture: Capture) -> ExampleSource:
        about = self.about.get(name, CaptureInfo(name))
        breaker = capture.context.breaker
        return ExampleSource(about.origin, about.note, capture.digest, breaker, pinned=about.sensors is not None)

    def rest_noise_g(self, index: int) -> float | None:
        """A sensor's median resting noise, from the captures that the rig itself made with it."""
        sensor, contexts = self.sensors[index], [capture.context for capture in self.captures[HEALTHY].values()]
        noises_g = [
            one.rest_noise_g[index] for one in contexts if sensor.identity and one.sensors[index:][:1] == (sensor,)
        ]
        return float(np.median(known)) if (known := [noise_g for noise_g in noises_g if noise_g]) else None


def _distinct_inherited(examples: Sequence[Example], own: Mapping[str, Capture], simulated: bool) -> list[Example]:
    """The inherited examples, each once, less those of events that are labelled here, since that label is newer."""
    if not simulated and (simulated_example := next((example for example in examples if example.simulated), None)):
        raise DaqmonError(
            f"{simulated_example.departure.source} is a simulated fault, and those never enter a field model"
        )
    digests = {capture.digest for capture in own.values()}
    distinct = {
        (one.kind, one.departure.digest, one.departure.signature.tobytes()): one
        for one in reversed(examples)
        if one.departure.digest not in digests
    }
    return list(reversed(distinct.values()))
