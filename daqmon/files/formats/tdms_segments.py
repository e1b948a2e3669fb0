"""Check that the segments of a TDMS channel join. npTDMS joins them all, and keeps only each property's last value."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from nptdms import TdmsChannel
from nptdms.reader import TdmsReader
from nptdms.timestamp import TdmsTimestamp

SECONDS_PER_FRACTION = 2.0**-64

_STARTS = ("wf_start_time", "wf_start_offset")  # their sum is the time of a segment's first sample
_CONSTANT = re.compile(r"wf_increment|unit_string|NI_Scale\[.*")
_SLACK_S = 1e-4  # of a segment's start, which may be rounded

_History = dict[int, Any]  # a property's values, each under a count of the channel's samples


@dataclass(frozen=True)
class Joins:
    """How one channel's segments follow each other."""

    part_starts: tuple[int, ...]  # the first sample of each but the first
    first_properties: dict[str, Any]  # the timing, unit and scale of the first
    defect: str | None  # a clause for a message, if they do not join


class _SegmentReader(TdmsReader):  # type: ignore[misc]
    """npTDMS's reader, which here notes each segment. It has no public way to give one segment's properties."""

    def __init__(self, stream: BinaryIO) -> None:
        super().__init__(stream)
        self.firsts: dict[str, list[int]] = defaultdict(list)  # by channel: the first sample of each segment
        self.histories: dict[str, dict[str, _History]] = defaultdict(lambda: defaultdict(dict))

    def _update_object_metadata(self, segment: Any, *others: Any) -> None:
        for member in segment.ordered_objects:
            self.firsts[member.path].append(self._get_or_create_object(member.path).num_values)
        super()._update_object_metadata(segment, *others)

    def _update_object_properties(self, properties: Mapping[str, Any] | None, *others: Any) -> None:
        for path, stated in (properties or {}).items():
            for name, value in stated:
                if name in _STARTS or _CONSTANT.fullmatch(name):
                    self.histories[path][name][self.firsts[path][-1]] = value
        super()._update_object_properties(properties, *others)


def read_joins(path: Path, channels: Sequence[TdmsChannel]) -> dict[str, Joins]:
    """The joins of each channel, by its path within the file."""
    with path.open("rb") as stream:
        reader = _SegmentReader(stream)
        reader.read_metadata()
    joins = {}
    for channel in channels:
        stated = reader.histories[channel.path]
        histories = {name: _by_first_sample(history, len(channel)) for name, history in stated.items()}
        part_starts = tuple(sorted(set(reader.firsts[channel.path]) - {0, len(channel)}))
        first_properties = {name: history[0] for name, history in histories.items()}
        joins[channel.path] = Joins(part_starts, first_properties, _change(histories) or _gap(histories))
    return joins


def seconds(time: object) -> float:
    """A timestamp in seconds since 1904, or a number as it is; 0 for anything else."""
    if isinstance(time, TdmsTimestamp):
        return int(time.seconds) + int(time.second_fractions) * SECONDS_PER_FRACTION
    return float(time) if isinstance(time, int | float) else 0.0


def _by_first_sample(history: _History, length: int) -> _History:
    """A property's values, each under the first sample that it describes. `history` has the samples before each."""
    firsts = list(history)
    if firsts[0] > 0:  # LabVIEW may write the properties after their samples
        firsts = [0, *firsts[:-1]]
    values = dict(zip(firsts, history.values(), strict=True))
    if length and length in values:  # no sample follows it, so it corrects the value before
        correction = values.pop(length)
        values[max(values)] = correction
    return values


def _change(histories: Mapping[str, _History]) -> str | None:
    """A clause, if the step, the unit or the scale changes between segments."""
    for name, history in histories.items():
        for first, value in history.items() if name not in _STARTS else ():
            are_floats = isinstance(value, float) and isinstance(history[0], float)
            if first and not (math.isclose(value, history[0], rel_tol=1e-6) if are_floats else value == history[0]):
                return f"changes its {name[:60]} after sample {first}; save each part in a file of its own"
    return None


def _gap(histories: Mapping[str, _History]) -> str | None:
    """A clause, if a segment states a new start that is not where the samples before it end."""
    starts = [histories[name] for name in _STARTS if name in histories]
    step_s = seconds(histories.get("wf_increment", {}).get(0))
    if not step_s:
        return None
    latest_s = [0.0] * len(starts)  # how far each has moved since the first segment
    for first in sorted({first for history in starts for first in history}):
        before_s = sum(latest_s)
        for number, history in enumerate(starts):
            if first in history:
                latest_s[number] = seconds(history[first]) - seconds(history[0])
        late_s = sum(latest_s) - first * step_s
        # A start that is only repeated is that of the whole channel.
        if sum(latest_s) != before_s and abs(late_s) > max(_SLACK_S, step_s / 2):
            return (
                f"has a segment after sample {first} that starts {1e3 * abs(late_s):.1f} ms"
                f" {'late' if late_s > 0 else 'early'}, so its parts do not join; save each in a file of its own"
            )
    return None
