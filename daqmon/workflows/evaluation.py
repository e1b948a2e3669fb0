"""Run held-out trials on captures."""

from collections.abc import Sequence
from pathlib import PurePath

from daqmon.base.errors import DaqmonError
from daqmon.base.parallel import each
from daqmon.domain.assessing import assess
from daqmon.workflows.training import Captures, train_model
from daqmon_models.settings import Settings
from daqmon_models.training.evaluation import Outcome, Split, is_seen, splits


def dataset_splits(captures: Captures, trials: int, training_records: int, by_group: bool) -> list[Split]:
    """A record's group is the subfolder that it has below its label's."""
    names = {label: list(members) for label, members in captures.items() if members}
    groups = {name: "/".join(PurePath(name).parts[1:-1][:1]) for members in names.values() for name in members}
    return list(splits(names, trials, training_records, groups if by_group else None))


def run_trials(captures: Captures, trials: Sequence[Split], settings: Settings) -> tuple[list[Outcome], list[str]]:
    """The outcomes, and the reasons of any trials that could not be trained."""

    def trial(split: Split) -> list[Outcome] | str:
        chosen = {
            label: {name: captures[label][name] for name in names} for label, names in split.train.items() if names
        }
        try:
            model = train_model(chosen, settings).model
        except DaqmonError as error:
            return str(error)
        return [
            Outcome(name, label, is_seen(split, label), assess(captures[label][name], model).answer)
            for label, names in split.test.items()
            for name in names
        ]

    results = each(trial, trials, f"{settings.method} trials")
    outcomes = [outcome for result in results if not isinstance(result, str) for outcome in result]
    return outcomes, [result for result in results if isinstance(result, str)]
