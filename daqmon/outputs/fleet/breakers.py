"""One breaker of the fleet: its state, and how it compares with its sisters."""

import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from daqmon.base.text import counted, utc
from daqmon.status.concerns import Level, StationState
from daqmon_models.diagnosis import Grade
from daqmon_models.measures import DELAY, DURATION, LEVEL, Measure

COMPARED = (DELAY, DURATION, LEVEL)


@dataclass
class MeanChange:
    """A breaker's mean change in one measure beside its sisters', in the measure's own unit."""

    own: float  # of the sensor that has moved furthest
    sisters: float | None = None  # the median of the others of its design

    def __str__(self) -> str:
        return f"{self.own:+z.1f}" if self.sisters is None else f"{self.own:+z.1f} ({self.sisters:+z.1f})"


@dataclass
class FleetBreaker:
    """One row of the fleet's list."""

    name: str
    instance: str
    page: str
    findings: list[StationState]  # worst first, and never empty
    design: str | None = None
    simulated: bool = False
    reason: str | None = None  # why it does not answer, or why its monitor is not OK
    last_answered_s: float | None = None  # if it no longer does
    alarms: int | None = None
    last_operation_s: float | None = None
    drifts: dict[Measure, MeanChange] = field(default_factory=dict)
    sisters: int = 0
    condition: Grade = Grade.UNKNOWN
    limit_reached_s: float | None = None  # when the first of its measures is expected to reach its limit

    @property
    def level(self) -> Level:
        return max(finding.level for finding in self.findings)

    @property
    def limit_reached(self) -> str | None:
        """`limit_reached_s` as a UTC date."""
        return None if self.limit_reached_s is None else utc(self.limit_reached_s).partition("T")[0]

    @property
    def summary(self) -> str:
        """Every state in words. For a station that does not answer, the others are the last that it gave."""
        words = list(map(self._words, self.findings))
        if self.findings[0] is StationState.UNREACHABLE and words[1:]:
            when = f"at {utc(self.last_answered_s, 'seconds')}" if self.last_answered_s else "last known"
            words[1] = f"{when}: {words[1]}"
        return "; ".join(words)

    def _words(self, finding: StationState) -> str:
        if finding is StationState.FAULT and self.alarms:
            return counted(self.alarms, "unacknowledged fault alarm")
        return finding.words

    def public(self) -> dict[str, Any]:
        return {
            "breaker": self.name,
            "level": self.level.name,
            "state": self.findings[0].key,
            "condition": self.condition.value,
            "limit_reached": self.limit_reached,
            "findings": [finding.key for finding in self.findings],
            "summary": self.summary,
            "answering": StationState.UNREACHABLE not in self.findings,
            "reason": self.reason,
            "last_answered": None if self.last_answered_s is None else utc(self.last_answered_s),
            "simulated": self.simulated,
            "alarms": self.alarms,
            "last_operation": None if self.last_operation_s is None else utc(self.last_operation_s),
            "design": self.design,
            "sisters": self.sisters,
            "drift": {measure.key: drift.own for measure, drift in self.drifts.items()},
            "sisters_drift": {measure.key: drift.sisters for measure, drift in self.drifts.items()},
            "instance": self.instance,
            "page": self.page,
        }


def totals(breakers: Sequence[FleetBreaker]) -> dict[StationState, int]:
    """How many breakers are in each state, the worst first. One that is in several counts in each."""
    counts = Counter(state for breaker in breakers for state in breaker.findings)
    # Nothing says that a station which does not answer is still OK.
    counts[StationState.OK] = sum(breaker.findings == [StationState.OK] for breaker in breakers)
    return {state: counts[state] for state in StationState if counts[state]}


def worst_first(breakers: Sequence[FleetBreaker]) -> list[FleetBreaker]:
    """Sort breakers: those that need action now, then by condition, then by when a limit will be reached."""

    def badness(breaker: FleetBreaker) -> tuple[float | str, ...]:
        rank, delay = breaker.findings[0].rank, breaker.drifts.get(DELAY)
        apart_ms = abs(delay.own - (delay.sisters or 0)) if delay else 0
        urgency = min(rank, StationState.MONITOR_FAILED.rank + 1)
        date_s = breaker.limit_reached_s or math.inf
        ties = rank, -(breaker.alarms or 0), -apart_ms, breaker.name
        return urgency, breaker.condition.rank, breaker.simulated, date_s, *ties

    return sorted(breakers, key=badness)


def compare_sisters(breakers: Sequence[FleetBreaker]) -> None:
    """Fill in each breaker's sisters' median drift. Simulated breakers are compared only with one another."""
    families = defaultdict(list)
    for breaker in breakers:
        if breaker.design and breaker.drifts:
            families[breaker.design.casefold(), breaker.simulated].append(breaker)
    for family in families.values():
        for breaker in family:
            breaker.sisters = len(family) - 1
        for measure in COMPARED:
            drifts = [breaker.drifts[measure] for breaker in family if measure in breaker.drifts]
            ordered = sorted(drift.own for drift in drifts)
            for drift in drifts:
                drift.sisters = _median_without(ordered, bisect_left(ordered, drift.own))


def _median_without(ordered: Sequence[float], left_out: int) -> float | None:
    """The median of sorted values less the one at index `left_out`, with no further sorting."""
    count = len(ordered) - 1
    if not count:
        return None
    low, high = (ordered[index if index < left_out else index + 1] for index in ((count - 1) // 2, count // 2))
    return (low + high) / 2
