"""Compare the recordings of two visits, sensor by sensor."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import median
from typing import Any

from daqmon.base.errors import DaqmonError
from daqmon.base.text import counted
from daqmon.domain.capture import Capture, Kind
from daqmon.domain.channel import Channel
from daqmon.files.captures import read_capture
from daqmon.files.dataset import recordings_in
from daqmon.files.read_options import ReadOptions
from daqmon.files.site_properties import with_site
from daqmon.files.units import unit_hint
from daqmon_models.arrays import RATE_HZ, RECORD_MS, samples_in
from daqmon_models.diagnosis import NO_MOVEMENT
from daqmon_models.explain.comparison import COVERED_TEMPERATURE_C, Aspect, Difference, SetComparison, compare
from daqmon_models.signal.screening import Flaw, flaw_of, screen
from daqmon_models.training.window import needed_window_ms
from daqmon_models.waveform import Waveform

MOST_RECORDS = 100  # in each visit; with more, train a model
ADVISED_RECORDS = 3
SHORTEST_MS = 100.0  # of a record. Less would hold too little of most strokes

_ALWAYS_SHOWN = (Aspect.START, Aspect.DURATION, Aspect.LEVEL)
_DIFFERENCE_KEYS = ("at_ms", "change", "limit", "scatter_before", "scatter_after")
_NO_MOVEMENT_ADVICE = "Confirm the breaker's position. If it did move, check the sensor's mounting and cable."
_SAME_ADVICE = "No action is needed. Keep these files, to compare with the next visit's."


@dataclass(frozen=True)
class Visit:
    """The operations of one kind in a file or folder."""

    path: Path
    captures: dict[str, Capture]  # by file
    left_out: dict[str, str]  # why, by file

    @property
    def sensors(self) -> tuple[Channel, ...]:
        return next(iter(self.captures.values())).context.sensors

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


@dataclass
class SensorRecords:
    """One sensor's part of a visit."""

    channel: Channel
    moving: dict[str, Waveform] = field(default_factory=dict)  # by file
    still: list[str] = field(default_factory=list)
    is_clipped: bool = False
    left_out: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class SensorResult:
    """The comparison of one sensor between two visits."""

    before: SensorRecords
    after: SensorRecords
    comparison: SetComparison | None  # None if nothing moved in any later record

    @property
    def name(self) -> str:
        return self.after.channel.name

    @property
    def changes(self) -> list[Difference]:
        return self.comparison.changes if self.comparison else []

    @property
    def has_changed(self) -> bool:
        return bool(self.after.still or self.changes)

    @property
    def severity(self) -> tuple[bool, bool, float]:
        """A sort key that orders sensors from the least changed to the most."""
        shares = [one.share_of_limit for one in self.comparison.differences] if self.comparison else []
        return bool(self.after.still), self.has_changed, max(shares, default=0.0)

    @property
    def evidence(self) -> list[str]:
        """What has changed or, if nothing has, the main figures."""
        files = list(self.after.moving)
        if not self.has_changed and self.comparison:
            return [one.words(files) for one in self.comparison.largest if one.feature in _ALWAYS_SHOWN]
        return [f"no movement in {file}" for file in self.after.still] + [one.words(files) for one in self.changes]

    @property
    def advice(self) -> str:
        if self.after.still:
            return _NO_MOVEMENT_ADVICE
        return (self.comparison and self.comparison.advice) or _SAME_ADVICE

    def public(self) -> dict[str, Any]:
        found = self.comparison
        return {
            "verdict": "changed" if self.has_changed else "same",
            "delay_ms": _rounded(found.delay_ms) if found else None,
            "duration_ms": _rounded(found.duration_ms) if found else None,
            "level_db": _rounded(found.level_db) if found else None,
            "evidence": self.evidence,
            "advice": self.advice,
        }

    def details(self) -> dict[str, Any]:
        """The figures along the stroke, and every feature with its limit and scatter."""
        if not (found := self.comparison):
            return {"shifts": [], "levels": [], "features": []}
        features = [
            {
                "feature": one.feature.name.lower(),
                "unit": one.feature.unit,
                "changed": one.has_changed,
                **{key: _rounded(getattr(one, key)) for key in _DIFFERENCE_KEYS},
            }
            for one in found.differences
        ]
        return {
            "shifts": [{"at_ms": _rounded(at), "shift_ms": _rounded(ms)} for at, ms in found.shift_ms],
            "levels": [{"at_ms": _rounded(at), "level_db": _rounded(db)} for at, db in found.levels_db],
            "features": features,
        }


@dataclass(frozen=True)
class VisitComparison:
    """The comparison of two visits, with a result for each sensor."""

    before: Visit
    after: Visit
    sister: bool
    sensors: list[SensorResult]
    notes: list[str]  # what was left out, and what limits the comparison

    @property
    def deciding(self) -> SensorResult:
        """The sensor that has changed most."""
        return max(self.sensors, key=lambda sensor: sensor.severity)

    @property
    def verdict(self) -> str:
        return "changed" if self.deciding.has_changed else "same"

    @property
    def simulated(self) -> bool:
        return any(one.context.simulated for visit in (self.before, self.after) for one in visit.captures.values())

    @property
    def evidence(self) -> list[str]:
        """The evidence of every sensor that has changed, or else of the one that is nearest to a limit."""
        shown = [sensor for sensor in self.sensors if sensor.has_changed] or [self.deciding]
        several = len(self.sensors) > 1
        return [f"{sensor.name}: {line}" if several else line for sensor in shown for line in sensor.evidence]

    def public(self) -> dict[str, Any]:
        return self.deciding.public() | {
            "evidence": self.evidence,
            "sensor": self.deciding.name,
            "sister": self.sister,
            "simulated": self.simulated,
            "before": list(self.before.captures),
            "after": list(self.after.captures),
            "notes": self.notes,
            "sensors": {sensor.name: sensor.public() | sensor.details() for sensor in self.sensors},
        }


def read_visit(path: Path, options: ReadOptions, kind: Kind) -> Visit:
    """Read a recording, or those in a folder, and keep the commanded operations of one kind."""
    files = recordings_in(path) if path.is_dir() else [path]
    if not 0 < len(files) <= MOST_RECORDS:
        raise DaqmonError(f"{path} has {len(files)} recordings; give 1 to {MOST_RECORDS} a side")
    visit = Visit(path, {}, {})
    for file in files:
        try:
            visit.captures[str(file)] = _operation(file, options, kind)
        except DaqmonError as error:
            visit.left_out[str(file)] = str(error)
    if not visit.captures:
        raise DaqmonError("{}: {}".format(*next(iter(visit.left_out.items()))))
    if len({len(capture.context.sensors) for capture in visit.captures.values()}) > 1:
        raise DaqmonError(f"the recordings in {path} differ in their number of sensors; choose with --channel")
    return visit


def _operation(file: Path, options: ReadOptions, kind: Kind) -> Capture:
    capture = with_site(read_capture(file, options, kind=kind), file)
    if not capture.context.commanded:
        raise DaqmonError("it is a movement with no command")
    if capture.kind is not kind:
        found = capture.kind.replace("_", "-")
        raise DaqmonError(f"its kind is {found}, and {kind}s are compared; see --kind")
    if capture.context.flaw:
        raise DaqmonError(capture.context.flaw)
    return capture


def compare_visits(before: Visit, after: Visit, *, sister: bool, timed: bool) -> VisitComparison:
    """Compare two visits, sensor by sensor. `timed` is False where time zero is each record's own onset."""
    if len(before.sensors) != len(after.sensors):
        counts = f"{before.path} has {counted(len(before.sensors), 'sensor')}, and {after.path} {len(after.sensors)}"
        raise DaqmonError(f"{counts}; choose with --channel")
    before, after = _without_copies(before, after)
    notes = [f"left out {file}: {why}" for visit in (before, after) for file, why in visit.left_out.items()]
    notes += _limitations(before, after, sister, timed)
    warmer_c = _warmer_c(before, after)
    results = []
    for index in range(len(before.sensors)):
        earlier, later = (_records(visit, before.sensors, index, timed) for visit in (before, after))
        earlier.left_out |= dict.fromkeys(earlier.still, "nothing moved")
        name = later.channel.name
        for visit, records in ((before, earlier), (after, later)):
            if len(records.left_out) == len(visit.captures):
                file, why = next(iter(records.left_out.items()))
                raise DaqmonError(f"sensor {name} has no usable record in {visit.path}; {file}: {why}")
            notes += [f"left out sensor {name} of {file}: {why}" for file, why in records.left_out.items()]
        unlike = _why_levels_cannot_be_compared(earlier, later)
        if unlike and not sister:
            notes.append(f"only the timing of sensor {name} is compared, since {unlike}")
        if needed_ms := needed_window_ms(list(earlier.moving.values())):
            notes.append(
                f"the stroke at sensor {name} runs past the window, so its end is not compared; give --window-ms"
                f" {needed_ms:g}, and set trigger.window_ms to that for `daqmon record`"
            )
        found = None
        if later.moving:
            sides = list(earlier.moving.values()), list(later.moving.values())
            found = compare(*sides, sister=sister, timing_only=bool(unlike), temperature_difference_c=warmer_c)
            if hint := unit_hint(found.level_db):
                notes.append(f"sensor {name}: {hint}")
        results.append(SensorResult(earlier, later, found))
    return VisitComparison(before, after, sister, results, notes)


def _without_copies(before: Visit, after: Visit) -> tuple[Visit, Visit]:
    """The visits with each operation once. A copy would hide a change, or understate the scatter.

    An operation that is on both sides stays with the earlier visit, unless the later one has nothing else.
    """
    earlier, later = ({_identity(one) for one in visit.captures.values()} for visit in (before, after))
    if earlier == later:
        raise DaqmonError(f"{before.path} and {after.path} hold the same recordings; give those of two visits")
    first_files: dict[object, str] = {}

    def without_those_seen(visit: Visit) -> Visit:
        kept = Visit(visit.path, {}, dict(visit.left_out))
        for file, capture in visit.captures.items():
            if first := first_files.get(_identity(capture)):
                kept.left_out[file] = "it is on both sides" if first == file else f"it is a copy of {first}"
            else:
                kept.captures[file], first_files[_identity(capture)] = capture, file
        return kept

    if later < earlier:
        after = without_those_seen(after)
        return without_those_seen(before), after
    return without_those_seen(before), without_those_seen(after)


def _identity(capture: Capture) -> tuple[str, float | None]:
    """A key that is equal for copies of one recording. The simulator repeats its samples, so its times count too."""
    return capture.digest, capture.context.time_s if capture.context.simulated else None


def _records(visit: Visit, sensors: tuple[Channel, ...], index: int, timed: bool) -> SensorRecords:
    """The records of `sensors[index]`: by name where a file has the same names, and else by position."""

    def place(found: tuple[Channel, ...]) -> int:
        names = [channel.name for channel in found]
        return names.index(sensors[index].name) if set(names) == {one.name for one in sensors} else index

    records = SensorRecords(visit.sensors[place(visit.sensors)])
    for file, capture in visit.captures.items():
        own = place(capture.context.sensors)
        whole = capture.waveforms[own]
        waveform = replace(whole, timed=timed, window_samples=max(len(whole.window), samples_in(SHORTEST_MS)))
        flaw = screen(waveform)
        if own in capture.context.failed_sensors:
            records.left_out[file] = "the sensor or its cable had failed"
        elif flaw is None or flaw_of(waveform) is Flaw.CLIPPED:
            records.moving[file] = waveform
            records.is_clipped |= flaw is not None
        elif flaw.fault == NO_MOVEMENT:
            records.still.append(file)
        else:
            records.left_out[file] = str(flaw.reason)
    return records


def _why_levels_cannot_be_compared(earlier: SensorRecords, later: SensorRecords) -> str | None:
    if earlier.is_clipped or later.is_clipped:
        return "it clipped; mount it further from the mechanism, or fit one with fewer mV/g"
    if earlier.channel.low_rate_hz != later.channel.low_rate_hz:
        return "the visits' sample rates hold different bands"
    return None


def _warmer_c(before: Visit, after: Visit) -> float:
    if before.temperature_c is None or after.temperature_c is None:
        return 0.0
    return after.temperature_c - before.temperature_c


def _limitations(before: Visit, after: Visit, sister: bool, timed: bool) -> list[str]:
    """Notes on whatever makes this comparison less sensitive or less certain."""
    notes = []
    if min(len(before.captures), len(after.captures)) < ADVISED_RECORDS:
        notes.append(f"with fewer than {ADVISED_RECORDS} operations a side, the scatter is partly assumed")
    captures = [*before.captures.values(), *after.captures.values()]
    lengths_ms = {1e3 * len(capture.waveforms[0].window) / RATE_HZ for capture in captures}
    shortest_ms = min((length_ms for length_ms in lengths_ms if length_ms >= SHORTEST_MS), default=RECORD_MS)
    if shortest_ms < max(*lengths_ms, RECORD_MS) - 1:
        notes.append(f"only the first {shortest_ms:.0f} ms are compared, since one record ends there")
    if not timed:
        notes.append("each record is placed by its onset, so a delay would not show")
    if abs(warmer_c := _warmer_c(before, after)) > COVERED_TEMPERATURE_C:
        notes.append(f"the temperature differs by {warmer_c:+.0f} °C, so the timing's limits are wider")
    if not sister and before.breaker and after.breaker and before.breaker != after.breaker:
        notes.append(f"the files name different breakers, {before.breaker} and {after.breaker}; for two, add --sister")
    return notes


def _rounded(value: float | None) -> float | None:
    return None if value is None else round(value, 2) + 0.0  # which makes -0 into 0
