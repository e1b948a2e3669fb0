"""The faults that a new model takes over: those of earlier baselines, and those of sister breakers."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from daqmon.archive import baselines, labels, model_versions
from daqmon.archive.database import Db
from daqmon.base.errors import DaqmonError
from daqmon.base.parallel import parallel_map
from daqmon.domain.breaker_model import Example
from daqmon.workflows.stored_models import load_model
from daqmon.workflows.training import sister_examples, train_model
from daqmon.workflows.training_set import TrainingSet, build_training_set, healthy_in, presumed_healthy
from daqmon_models.settings import HEALTHY, Settings


@dataclass
class Inheritance:
    """The fault examples that a new model takes over, and notes for its review."""

    examples: list[Example] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def inherit(db: Db, own: TrainingSet, sisters: Sequence[Path], settings: Settings) -> Inheritance:
    """Collect the fault examples of sister breakers, of earlier baselines, and of the last model in force."""
    found, renewed = Inheritance(), set(own.labelled_digests)
    for path in sisters:
        examples = sister_examples(path)
        if not examples:
            found.notes.append(f"{path.name} knows no fault by example; retrain it on its own breaker first")
        found.examples += examples
        renewed |= {example.departure.digest for example in examples}
    for baseline_id in labels.baselines_labelled(db):
        if baseline_id != baselines.current(db):
            renewed |= _from_baseline(db, baseline_id, settings, found)

    # Whatever else the last model knew came from a sister or a file, and stays.
    if version := model_versions.last_in_force(db):
        simulated = any(capture.context.simulated for capture in own.captures[HEALTHY].values())
        try:
            earlier = load_model(db, version).examples
        except DaqmonError as error:
            found.notes.append(f"any faults that it took from sisters are not carried over: {error}")
        else:
            found.examples += [
                e for e in earlier if e.departure.digest not in renewed and (simulated or not e.simulated)
            ]
    return found


def _from_baseline(db: Db, baseline_id: int, settings: Settings, found: Inheritance) -> set[str]:
    """Add an earlier baseline's labelled faults to `found`, and return the digests of its labelled events.

    They are measured afresh, since one may have been labelled after that baseline's last model was built.
    """
    version = model_versions.last_in_force(db, baseline_id)
    healthy = healthy_in(model_versions.get(db, version).review) if version else {}
    training_set = build_training_set(db, baseline_id, healthy or dict.fromkeys(presumed_healthy(db, baseline_id)[0]))
    if training_set.captures.keys() - {HEALTHY}:
        try:
            found.examples += train_model(
                training_set.captures, settings, parallel_map, training_set.about
            ).model.examples
        except DaqmonError as error:
            found.notes.append(f"the faults of baseline {baseline_id} could not be measured again: {error}")
            return set()
    return training_set.labelled_digests
