"""Run held-out trials on captures."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import PurePath

from daqmon.base.errors import DaqmonError
from daqmon.base.parallel import parallel_map
from daqmon.domain.assessing import assess
from daqmon.workflows.training import LEARNED_KINDS, CaptureInfo, Captures, train_model
from daqmon_models.arrays import spaced
from daqmon_models.settings import DEFAULT_METHOD, HEALTHY, LEAST_FAULT_RECORDS, LEAST_HEALTHY_RECORDS, Settings
from daqmon_models.training.evaluation import NOT_TRAINED, Split, TrialOutcome, is_seen, splits

_FOLDS = 5
_MOST_FOLDED_HEALTHY, _MOST_FOLDED_FAULTY = 30, 8


def dataset_splits(captures: Captures, trials: int, training_records: int, by_group: bool) -> list[Split]:
    """Split a dataset for trials: at random, or by group. A record's group is its subfolder below its label's."""
    names = {label: list(members) for label, members in captures.items() if members}
    groups = {name: "/".join(PurePath(name).parts[1:-1][:1]) for members in names.values() for name in members}
    return list(splits(names, trials, training_records, groups if by_group else None))


def folds(captures: Captures) -> list[Split]:
    """Cross-validation folds over a sample of each label and kind, so that the time stays bounded.

    With few healthy records, the folds are small enough to leave ten.
    """
    groups = [
        (label, spaced(names, _MOST_FOLDED_HEALTHY if label == HEALTHY else _MOST_FOLDED_FAULTY))
        for kind in LEARNED_KINDS
        for label, members in captures.items()
        if (names := [name for name, capture in members.items() if capture.kind is kind])
    ]
    healthy = [len(names) for label, names in groups if label == HEALTHY]
    count = max([_FOLDS, *(math.ceil(size / max(size - LEAST_HEALTHY_RECORDS, 1)) for size in healthy)])

    def split(fold: int) -> Split:
        train: dict[str, list[str]] = defaultdict(list)
        test: dict[str, list[str]] = defaultdict(list)
        for label, names in groups:
            train[label] += [name for index, name in enumerate(names) if index % count != fold]
            test[label] += names[fold::count]
        return Split(dict(train), dict(test))

    return [split(fold) for fold in range(count)]


def run_trials(
    captures: Captures, trials: Sequence[Split], settings: Settings, about: Mapping[str, CaptureInfo] | None = None
) -> tuple[list[TrialOutcome], list[str]]:
    """Train and test on each split.

    Returns the outcomes, and why any trial could not be trained. The answer for such a trial's records is
    `NOT_TRAINED`.
    """
    least = 1 if settings.method == DEFAULT_METHOD else LEAST_FAULT_RECORDS

    def trial(split: Split) -> tuple[list[TrialOutcome], str | None]:
        chosen = {
            label: {name: captures[label][name] for name in names} for label, names in split.train.items() if names
        }
        model, refusal = None, None
        try:
            model = train_model(chosen, settings, about=about).model
        except DaqmonError as error:
            refusal = str(error)

        def answer(label: str, name: str) -> str:
            return assess(captures[label][name], model).answer if model else NOT_TRAINED

        tested = [(label, name) for label, names in split.test.items() for name in names]
        return [
            TrialOutcome(name, label, is_seen(split, label, least), answer(label, name)) for label, name in tested
        ], refusal

    results = parallel_map(trial, trials, f"{settings.method} trials")
    return [outcome for outcomes, _ in results for outcome in outcomes], [refusal for _, refusal in results if refusal]
