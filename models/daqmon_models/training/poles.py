"""What training is given for each pole, and which of those records it can use."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from daqmon_models.judging.sensor_model import SensorModel
from daqmon_models.settings import (
    MOST_RECORDS_A_CLASS,
    RESERVED_LABELS,
    TrainingError,
)
from daqmon_models.signal.screening import screen, still_ringing
from daqmon_models.waveform import Waveform

Dataset = Mapping[str, Mapping[str, Waveform]]  # by label, then by a name to show, unique across labels
Each = Callable[[Callable[[Any], Any], Sequence[Any], str], list[Any]]  # maps work over items, perhaps on many cores


@dataclass(frozen=True)
class Source:
    """Where a labelled record came from."""

    origin: str
    note: str = ""
    digest: str = ""
    breaker: str = ""
    pinned: bool = False  # whether its poles were named, rather than left to be the abnormal ones


@dataclass(frozen=True)
class Pole:
    dataset: Dataset
    prefix: str = ""  # of what is said about it
    kept: SensorModel | None = None  # a model that is to learn no more than the other poles' examples


@dataclass
class Remarks:
    left_out: dict[str, str] = field(default_factory=dict)  # why, by record name
    notes: list[str] = field(default_factory=list)


def unusable(pole: Pole) -> dict[str, str]:
    left_out = {}
    for label, records in sorted(pole.dataset.items()):
        if label in RESERVED_LABELS:
            raise TrainingError(f"{label!r} is a word that verdicts use, so it cannot be a label")
        if len(records) > MOST_RECORDS_A_CLASS:
            raise TrainingError(f"{label} has {len(records)} records; the limit is {MOST_RECORDS_A_CLASS} a label")
        first_with: dict[bytes, str] = {}
        for name, waveform in records.items():
            if flaw := screen(waveform):
                left_out[name] = f"no movement: {flaw.reason}" if flaw.fault else str(flaw.reason)
            elif waveform.timed and still_ringing(waveform):
                left_out[name] = "an earlier movement still rings at the command"
            # A copy would vouch for its original when that is left out, and draw the boundary too tight.
            elif (original := first_with.setdefault(waveform.window.tobytes(), name)) != name:
                left_out[name] = f"a copy of {original}"
    return {name: pole.prefix + why for name, why in left_out.items()}


def usable(pole: Pole, label: str, remarks: Remarks) -> dict[str, Waveform]:
    return {name: one for name, one in pole.dataset.get(label, {}).items() if name not in remarks.left_out}
