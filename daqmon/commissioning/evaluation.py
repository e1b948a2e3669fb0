"""Held-out trials, and the rates that they give."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePath
from typing import Any

import numpy as np
from scipy.special import betaincinv

from daqmon.base.batches import parallel_map
from daqmon.base.errors import DaqmonError
from daqmon.commissioning.training import train_model
from daqmon.domain.assessing import assess
from daqmon.domain.breaker_model import LEARNED_KINDS, BreakerModel
from daqmon.domain.capture import Kind
from daqmon.files.dataset import CaptureRow
from daqmon_models.arrays import spaced
from daqmon_models.diagnosis import Verdict
from daqmon_models.settings import DEFAULT_METHOD, HEALTHY, LEAST_FAULT_RECORDS, LEAST_HEALTHY_RECORDS, Settings

NOT_TRAINED = "not trained"  # the answer for a record whose trial was refused in training

_FOLDS = 5
_MOST_FOLDED_HEALTHY, _MOST_FOLDED_FAULTY = 30, 8


@dataclass(frozen=True)
class Split:
    """The training and test rows of one trial."""

    train: list[CaptureRow]
    test: list[CaptureRow]
    unseen: list[str] = field(default_factory=list)  # each of these faults is then forgotten, and all its rows tested


@dataclass(frozen=True)
class TrialOutcome:
    """The answer that one held-out record got."""

    record: str
    label: str
    seen: bool  # whether training had enough of this label to name it
    answer: str


def splits(rows: Sequence[CaptureRow], trials: int, training_records: int, by_group: bool = False) -> Iterator[Split]:
    """Random splits, or each group held out in turn. In each, every fault is the unseen one in turn."""
    labels = sorted({row.label for row in rows})
    if sum(row.label == HEALTHY for row in rows) <= LEAST_HEALTHY_RECORDS:
        raise DaqmonError(f"evaluation needs more than {LEAST_HEALTHY_RECORDS} healthy records, to hold some out")
    groups = sorted(set(map(_group, rows))) if by_group else []
    if len(groups) == 1:
        raise DaqmonError("splitting by group needs at least two groups: put each label's records in subfolders")
    rng = np.random.default_rng(0)
    for trial in range(len(groups) or trials):
        split = Split([], [], [label for label in labels if label != HEALTHY])
        for label in labels:
            members = [row for row in rows if row.label == label]
            shuffled = [members[index] for index in rng.permutation(len(members))]
            if groups:
                split.train.extend([row for row in shuffled if _group(row) != groups[trial]][:training_records])
                split.test.extend(row for row in shuffled if _group(row) == groups[trial])
            else:
                least = LEAST_HEALTHY_RECORDS if label == HEALTHY else 0
                count = min(training_records, max(least, len(members) * 4 // 5))
                split.train.extend(shuffled[:count])
                split.test.extend(shuffled[count:])
        yield split


def _group(row: CaptureRow) -> str:
    """A file's subfolder below that of its label, if it has one."""
    subfolders = PurePath(row.name).parts[1:-1]
    return subfolders[0] if subfolders else ""


def folds(rows: Sequence[CaptureRow]) -> list[Split]:
    """Cross-validation folds over a sample of each label and kind, so that the time stays bounded.

    With few healthy rows, the folds are small enough to leave those that a model needs.
    """
    classes: dict[tuple[Kind, str], list[CaptureRow]] = defaultdict(list)
    for row in rows:
        classes[row.capture.kind, row.label].append(row)
    count, samples = _FOLDS, []
    for (_, label), members in classes.items():
        sample = spaced(members, _MOST_FOLDED_HEALTHY if label == HEALTHY else _MOST_FOLDED_FAULTY)
        samples.append(sample)
        if label == HEALTHY:
            count = max(count, math.ceil(len(sample) / max(len(sample) - LEAST_HEALTHY_RECORDS, 1)))

    def split(fold: int) -> Split:
        test = [row for sample in samples for row in sample[fold::count]]
        return Split([row for sample in samples for row in sample if row not in test], test)

    return [split(fold) for fold in range(count)]


def run_trials(trials: Sequence[Split], settings: Settings) -> tuple[list[TrialOutcome], list[str]]:
    """Train and test on each split.

    Returns the outcomes, and why any trial could not be trained. The answer for such a trial's records is
    `NOT_TRAINED`.
    """
    least = 1 if settings.method == DEFAULT_METHOD else LEAST_FAULT_RECORDS

    def trial(split: Split) -> tuple[list[TrialOutcome], str | None]:
        model, refusal = None, None
        try:
            model, _ = train_model(split.train, settings)
        except DaqmonError as error:
            refusal = str(error)

        def outcome(row: CaptureRow, judge: BreakerModel | None, seen: bool) -> TrialOutcome:
            return TrialOutcome(row.name, row.label, seen, _answer(row, judge) if judge else NOT_TRAINED)

        trained_on = Counter(row.label for row in split.train)
        outcomes = [outcome(row, model, trained_on[row.label] >= least) for row in split.test]
        for fault in split.unseen:
            unaware = model and without_fault(model, fault)
            outcomes += [outcome(row, unaware, False) for row in split.train + split.test if row.label == fault]
        return outcomes, refusal

    results = parallel_map(trial, trials, f"{settings.method} trials")
    return [outcome for outcomes, _ in results for outcome in outcomes], [refusal for _, refusal in results if refusal]


def _answer(row: CaptureRow, model: BreakerModel) -> str:
    """The answer for the worst of the poles that a row's label counts for."""
    assessment = assess(row.capture, model)
    if row.poles is None:
        return assessment.answer
    own = [diagnosis for pole, diagnosis in enumerate(assessment.channels.values()) if pole in row.poles]
    return max(own, key=lambda diagnosis: diagnosis.severity, default=assessment).answer


def without_fault(model: BreakerModel, fault: str) -> BreakerModel:
    """The model that training without this fault's rows would give. They have no part in its healthy reference."""

    def others(by_label: Mapping[str, Any]) -> dict[str, Any]:
        return {label: value for label, value in by_label.items() if label != fault}

    for kind in LEARNED_KINDS:
        for sensor, part in enumerate(model.parts(kind)):
            if part:
                examples = tuple(example for example in part.examples if example.fault != fault)
                waveforms, records, lines = others(part.waveforms), others(part.records), others(part.fault_lines)
                unaware = replace(part, waveforms=waveforms, records=records, examples=examples, fault_lines=lines)
                model = model.with_part(sensor, kind, unaware)
    return model


@dataclass(frozen=True)
class Rate:
    """A percentage of records, with its 95% confidence interval."""

    percent: float
    low_percent: float
    high_percent: float
    records: int

    def __str__(self) -> str:
        return f"{self.percent:.1f} ({self.low_percent:.1f} to {self.high_percent:.1f}; {self.records} records)"

    @classmethod
    def of(cls, hits: Iterable[tuple[str, bool]]) -> "Rate | None":
        """The share of hits, with a Clopper–Pearson interval. A record that was tested often counts once."""
        by_record = defaultdict(list)
        for record, hit in hits:
            by_record[record].append(hit)
        if not by_record:
            return None
        count, total = len(by_record), float(sum(np.mean(found) for found in by_record.values()))
        low = betaincinv(total, count - total + 1, 0.025) if total > 0 else 0.0
        high = betaincinv(total + 1, count - total, 0.975) if total < count else 1.0
        return cls(100 * total / count, 100 * float(low), 100 * float(high), count)


def rates(outcomes: list[TrialOutcome]) -> dict[str, Rate | None]:
    """The error rates among the judged records, and the share of all records whose trial could not be trained."""
    judged = [outcome for outcome in outcomes if outcome.answer != NOT_TRAINED]
    healthy = [outcome for outcome in judged if outcome.label == HEALTHY]
    faulty = [outcome for outcome in judged if outcome.label != HEALTHY]
    return {
        "false_alarms": Rate.of((o.record, o.answer not in (Verdict.NORMAL, Verdict.UNASSESSED)) for o in healthy),
        "faults_called_normal": Rate.of((o.record, o.answer == Verdict.NORMAL) for o in faulty),
        "known_named": Rate.of((o.record, o.answer == o.label) for o in faulty if o.seen),
        "unseen_called_new": Rate.of((o.record, o.answer == Verdict.NEW_FAULT) for o in faulty if not o.seen),
        "unassessed": Rate.of((o.record, o.answer == Verdict.UNASSESSED) for o in judged),
        "not_trained": Rate.of((o.record, o.answer == NOT_TRAINED) for o in outcomes),
    }


def confusion(outcomes: list[TrialOutcome]) -> dict[str, dict[str, int]]:
    """Counts of each answer, by true label."""
    table: dict[str, Counter[str]] = defaultdict(Counter)
    for outcome in sorted(outcomes, key=lambda o: (o.label != HEALTHY, not o.seen, o.label)):
        table[outcome.label if outcome.seen else f"{outcome.label} (unseen)"][outcome.answer] += 1
    return {label: dict(counts.most_common()) for label, counts in table.items()}
