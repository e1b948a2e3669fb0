"""Read the recordings of two visits, and sort them by sensor."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import median

from daqmon.base.errors import DaqmonError
from daqmon.base.text import counted
from daqmon.domain.capture import Capture, Channel, Kind
from daqmon.files.captures import read_capture
from daqmon.files.dataset import recordings_in
from daqmon.files.formats.tdms import with_site
from daqmon.files.read_options import ReadOptions
from daqmon_models.arrays import samples_in
from daqmon_models.diagnosis import NO_MOVEMENT
from daqmon_models.signal.screening import clipping, screen
from daqmon_models.waveform import Waveform

MOST_RECORDS = 100  # in each visit; with more, train a model
SHORTEST_MS = 100.0  # of a record. Less would hold too little of most strokes
_MOST_DIGITS = 20  # of a number in a file's name
_NO_COMMAND = "it is a movement with no command"


@dataclass
class SensorRecords:
    """One sensor's part of a visit."""

    channel: Channel
    moving: dict[str, Waveform] = field(default_factory=dict)  # by file
    still: list[str] = field(default_factory=list)
    is_clipped: bool = False
    left_out: dict[str, str] = field(default_factory=dict)


@dataclass
class Visit:
    """The operations of one kind in a file or folder. Each dict is by file, in the order of their names."""

    path: Path
    kind: Kind
    captures: dict[str, Capture] = field(default_factory=dict)
    unusable: dict[str, str] = field(default_factory=dict)  # why, of files that may hold such an operation
    others: dict[str, str] = field(default_factory=dict)  # why, of copies and of other kinds of operation
    sensors: list[SensorRecords] = field(default_factory=list)

    @property
    def channels(self) -> tuple[Channel, ...]:
        return next(iter(self.captures.values())).context.sensors

    @property
    def first_file(self) -> str:
        """The file of the first operation, whether or not it could be read."""
        return min([*self.captures, *self.unusable], key=_name_order)

    @property
    def may_lack_first_trip(self) -> bool:
        """Whether it began with a movement that had no command, which may be a trip whose command was missed."""
        uncommanded = [file for file, why in self.others.items() if why == _NO_COMMAND]
        return self.kind is Kind.OPENING and min([self.first_file, *uncommanded], key=_name_order) in uncommanded

    @property
    def breaker(self) -> str:
        """The name that its files give, if they give one."""
        return ", ".join(dict.fromkeys(filter(None, (one.context.breaker for one in self.captures.values()))))

    @property
    def time_s(self) -> float:
        return min(capture.context.time_s for capture in self.captures.values())

    @property
    def temperature_c(self) -> float | None:
        stated = [one.context.conditions.temperature_c for one in self.captures.values()]
        known = [temperature_c for temperature_c in stated if temperature_c is not None]
        return median(known) if known else None


def _name_order(file: str | Path) -> tuple[str, ...]:
    """A key that orders files by name, with numbers by their value, so that trip9 comes before trip10."""
    return tuple(re.sub(r"\d+", lambda number: number[0].zfill(_MOST_DIGITS), part) for part in Path(file).parts)


def read_visits(earlier: Path, later: Path, options: ReadOptions, kind: Kind) -> tuple[Visit, Visit]:
    """Read two recordings or folders. Both visits have their sensors in the order of the earlier one's."""
    before, after = _read_visit(earlier, options, kind), _read_visit(later, options, kind)
    if len(before.channels) != len(after.channels):
        counts = f"{earlier} has {counted(len(before.channels), 'sensor')}, and {later} {len(after.channels)}"
        raise DaqmonError(f"{counts}; choose with --channel")
    _drop_copies(before, after)
    names = [channel.name for channel in before.channels]
    for visit in (before, after):
        visit.sensors = [_records(visit, names, index, timed=not options.onset) for index in range(len(names))]
    for records in before.sensors:
        records.left_out |= dict.fromkeys(records.still, "nothing moved")
    for visit in (before, after):
        for records in visit.sensors:
            if len(records.left_out) == len(visit.captures):
                file, why = next(iter(records.left_out.items()))
                raise DaqmonError(f"sensor {records.channel.name} has no usable record in {visit.path}; {file}: {why}")
    return before, after


def _read_visit(path: Path, options: ReadOptions, kind: Kind) -> Visit:
    files = recordings_in(path) if path.is_dir() else [path]
    if not 0 < len(files) <= MOST_RECORDS:
        raise DaqmonError(f"{path} has {len(files)} recordings; give 1 to {MOST_RECORDS} a side")
    visit = Visit(path, kind)
    for file in sorted(files, key=_name_order):
        try:
            capture = with_site(read_capture(file, replace(options, kind=kind)), file)
        except DaqmonError as error:
            visit.unusable[str(file)] = str(error)
            continue
        if not capture.context.commanded:
            visit.others[str(file)] = _NO_COMMAND
        elif capture.kind is not kind:
            found = capture.kind.replace("_", "-")
            visit.others[str(file)] = f"its kind is {found}, and {kind}s are compared; see --kind"
        elif capture.context.flaw:
            visit.unusable[str(file)] = capture.context.flaw
        else:
            visit.captures[str(file)] = capture
    if not visit.captures:
        name, why = next(iter((visit.unusable | visit.others).items()))
        raise DaqmonError(f"{name}: {why}")
    if len({len(capture.context.sensors) for capture in visit.captures.values()}) > 1:
        raise DaqmonError(f"the recordings in {path} differ in their number of sensors; choose with --channel")
    return visit


def _drop_copies(before: Visit, after: Visit) -> None:
    """Keep each operation once. A copy would hide a change, or understate the scatter.

    An operation that is on both sides stays with the earlier visit, unless the later one has nothing else.
    """
    earlier, later = ({_identity(one) for one in visit.captures.values()} for visit in (before, after))
    if earlier == later:
        raise DaqmonError(f"{before.path} and {after.path} hold the same recordings; give those of two visits")
    first_files: dict[object, str] = {}
    for visit in (after, before) if later < earlier else (before, after):
        for file, capture in list(visit.captures.items()):
            if first := first_files.get(_identity(capture)):
                visit.others[file] = "it is on both sides" if first == file else f"it is a copy of {first}"
                del visit.captures[file]
            else:
                first_files[_identity(capture)] = file


def _identity(capture: Capture) -> tuple[str, float | None]:
    """A key that is equal for copies of one recording. The simulator repeats its samples, so its times count too."""
    return capture.digest, capture.context.time_s if capture.context.simulated else None


def _records(visit: Visit, names: list[str], index: int, timed: bool) -> SensorRecords:
    """The records of the sensor `names[index]`: by name where a file has the same names, and else by position."""

    def place(channels: tuple[Channel, ...]) -> int:
        own_names = [channel.name for channel in channels]
        return own_names.index(names[index]) if set(own_names) == set(names) else index

    records = SensorRecords(visit.channels[place(visit.channels)])
    for file, capture in visit.captures.items():
        own = place(capture.context.sensors)
        whole = capture.waveforms[own]
        waveform = replace(whole, timed=timed, window_samples=max(len(whole.window), samples_in(SHORTEST_MS)))
        flaw = screen(waveform, may_clip=True)
        if own in capture.context.failed_sensors:
            records.left_out[file] = "the sensor or its cable had failed"
        elif flaw is None:
            records.moving[file] = waveform
            records.is_clipped |= clipping(waveform) is not None
        elif flaw.fault == NO_MOVEMENT:
            records.still.append(file)
        else:
            records.left_out[file] = str(flaw.reason)
    return records
