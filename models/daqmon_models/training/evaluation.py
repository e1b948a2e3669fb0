"""Held-out trials, and the rates that they give."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import betaincinv

from daqmon_models.diagnosis import Verdict
from daqmon_models.settings import HEALTHY, LEAST_HEALTHY_RECORDS, TrainingError

NOT_TRAINED = "not trained"  # the answer for a record whose trial was refused in training

Names = Mapping[str, list[str]]  # record names by label


@dataclass(frozen=True)
class Split:
    """The training and test records of one trial."""

    train: Names
    test: Names
    unseen: str | None = None  # the fault that was kept from training

    def without(self, fault: str) -> "Split":
        train = {label: names for label, names in self.train.items() if label != fault}
        return Split(train, {fault: self.train[fault] + self.test[fault]}, fault)


@dataclass(frozen=True)
class TrialOutcome:
    """The answer that one held-out record got."""

    record: str
    label: str
    seen: bool  # whether training had enough of this label to name it
    answer: str


def splits(
    names: Names, trials: int, training_records: int, groups: Mapping[str, str] | None = None
) -> Iterator[Split]:
    """Random splits, or each group held out in turn; after each, every fault in turn as the unseen one."""
    if len(names.get(HEALTHY, [])) <= LEAST_HEALTHY_RECORDS:
        raise TrainingError(f"evaluation needs more than {LEAST_HEALTHY_RECORDS} healthy records, to hold some out")
    held_groups = sorted(set(groups.values())) if groups else []
    if groups and len(held_groups) < 2:
        raise TrainingError("splitting by group needs at least two groups: put each label's records in subfolders")
    rng = np.random.default_rng(0)
    for trial in range(len(held_groups) or trials):
        train, test = {}, {}
        for label, members in sorted(names.items()):
            shuffled = [members[index] for index in rng.permutation(len(members))]
            if groups:
                test[label] = [name for name in shuffled if groups[name] == held_groups[trial]]
                train[label] = [name for name in shuffled if groups[name] != held_groups[trial]][:training_records]
            else:
                least = LEAST_HEALTHY_RECORDS if label == HEALTHY else 0
                count = min(training_records, max(least, len(members) * 4 // 5))
                train[label], test[label] = shuffled[:count], shuffled[count:]
        split = Split(train, test)
        yield split
        yield from (split.without(label) for label in sorted(names) if label != HEALTHY)


def is_seen(split: Split, label: str, least: int) -> bool:
    return len(split.train.get(label, [])) >= least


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
