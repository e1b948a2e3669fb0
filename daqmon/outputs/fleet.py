"""The breakers that a Prometheus watches: each one's state, and how it compares with its sisters."""

import math
import time
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import quote, urljoin

from daqmon.base.errors import DaqmonError
from daqmon.base.text import DAY_S, HOUR_S, counted, utc
from daqmon.outputs.prometheus import Labels, Prometheus, without_password
from daqmon.status.concerns import Level, StationState
from daqmon.status.health import UNNAMED
from daqmon.status.points import CONDITION_CODES, drift_metric
from daqmon_models.diagnosis import Grade
from daqmon_models.measures import DELAY, DURATION, LEVEL, Measure

COMPARED = (DELAY, DURATION, LEVEL)

_USUAL_JOB = "daqmon"
_GRADES: dict[float | None, Grade] = {code: grade for grade, code in CONDITION_CODES.items()}

_STATE, _INFO, _MONITOR_INFO = "daqmon_state", "daqmon_station_info", "daqmon_monitor_info"
_CONDITION, _ALARMS, _SIMULATED = "daqmon_condition", "daqmon_breaker_alarms", "daqmon_simulated"
_LAST_OPERATION = "daqmon_last_operation_timestamp_seconds"
_LIMIT_REACHED = "daqmon_limit_reached_timestamp_seconds"
_ANSWERED = "daqmon_answered_timestamp_seconds"
_DRIFTS = {drift_metric(measure): measure for measure in COMPARED}
_ALWAYS_WANTED = ("up", _INFO, _CONDITION, _LIMIT_REACHED, *_DRIFTS)
# Most of these are 0 at most stations, and leaving those out halves the answer.
_WANTED_UNLESS_ZERO = (_STATE, _ALARMS, _SIMULATED, _LAST_OPERATION, _MONITOR_INFO)
_REMEMBERED = (_STATE, _ALARMS, _SIMULATED, _LAST_OPERATION, _CONDITION, _ANSWERED)
# The labels that a station sets itself, where they are not just `breaker`.
_OWN_LABELS = {
    "up": (),
    _INFO: ("breaker", "design", "version"),
    _STATE: ("breaker", "state"),
    _MONITOR_INFO: ("breaker", "reason"),
    **dict.fromkeys(_DRIFTS, ("breaker", "sensor")),
}
_Target = frozenset[tuple[str, str]]  # the labels that Prometheus adds to all that it scrapes from one station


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
    states: list[StationState]  # worst first, and never empty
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
        return max(state.level for state in self.states)

    @property
    def limit_reached(self) -> str | None:
        """`limit_reached_s` as a UTC date."""
        return None if self.limit_reached_s is None else utc(self.limit_reached_s).partition("T")[0]

    @property
    def summary(self) -> str:
        """Every state in words. For a station that does not answer, the others are the last that it gave."""
        words = list(map(self._words, self.states))
        if self.states[0] is StationState.UNREACHABLE and words[1:]:
            when = f"at {utc(self.last_answered_s, 'seconds')}" if self.last_answered_s else "last known"
            words[1] = f"{when}: {words[1]}"
        return "; ".join(words)

    def _words(self, state: StationState) -> str:
        if state is StationState.FAULT and self.alarms:
            return counted(self.alarms, "unacknowledged fault alarm")
        return state.words

    def public(self) -> dict[str, Any]:
        return {
            "breaker": self.name,
            "level": self.level.name,
            "state": self.states[0].key,
            "condition": self.condition.value,
            "limit_reached": self.limit_reached,
            "findings": [state.key for state in self.states],
            "summary": self.summary,
            "answering": StationState.UNREACHABLE not in self.states,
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
    counts = Counter(state for breaker in breakers for state in breaker.states)
    # Nothing says that a station which does not answer is still OK.
    counts[StationState.OK] = sum(breaker.states == [StationState.OK] for breaker in breakers)
    return {state: counts[state] for state in StationState if counts[state]}


def worst_first(breakers: Sequence[FleetBreaker]) -> list[FleetBreaker]:
    """Sort breakers: those that need action now, then by condition, then by when a limit will be reached."""

    def badness(breaker: FleetBreaker) -> tuple[float | str, ...]:
        rank, delay = breaker.states[0].rank, breaker.drifts.get(DELAY)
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


@dataclass
class _Station:
    """What Prometheus has of one station. A metric with several series has its value furthest from 0."""

    values: dict[str, float] = field(default_factory=dict)
    labels: Labels = field(default_factory=dict)
    state_keys: set[str] = field(default_factory=set)
    monitor_reason: str | None = None
    past_names: set[str] = field(default_factory=set)
    past_designs: set[str] = field(default_factory=set)
    scraping: dict[str, Any] = field(default_factory=dict)  # as Prometheus lists its targets

    def add(self, labels: Labels, value: float) -> None:
        metric = labels["__name__"]
        self.values[metric] = max(self.values.get(metric, 0.0), value, key=abs)
        self.labels |= labels
        if metric == _STATE and value:
            self.state_keys.add(_own_label(labels, "state"))
        if metric == _MONITOR_INFO:
            self.monitor_reason = _own_label(labels, "reason")

    @property
    def states(self) -> list[StationState]:
        return [state for state in StationState if state.key in self.state_keys]

    @property
    def answers(self) -> bool:
        return bool(self.states) and self.values.get("up") != 0

    def row(self, name: str, instance: str) -> FleetBreaker:
        """The row that these metrics give. Its page is behind the same proxy and path as they are."""
        scraped: str = self.scraping.get("scrapeUrl", "")
        if not scraped.startswith(("http://", "https://")):
            scraped = f"http://{quote(instance, safe=':[]')}/"
        values = self.values
        drifts = {one: values[metric] / one.metric_scale for metric, one in _DRIFTS.items() if metric in values}
        return FleetBreaker(
            name=name,
            instance=instance,
            page=urljoin(without_password(scraped), "."),
            states=self.states,
            reason=self.monitor_reason,
            design=self.labels.get("design"),
            simulated=bool(values.get(_SIMULATED)),
            last_answered_s=values.get(_ANSWERED),
            alarms=int(values.get(_ALARMS, 0)) if self.states else None,
            last_operation_s=values.get(_LAST_OPERATION),
            condition=_GRADES.get(values.get(_CONDITION), Grade.UNKNOWN),
            limit_reached_s=values.get(_LIMIT_REACHED),
            drifts={measure: MeanChange(own) for measure, own in drifts.items()},
        )


def survey(prometheus: Prometheus, remember_days: int) -> list[FleetBreaker]:
    """Every station that Prometheus scrapes, or did in the last `remember_days`, the worst first."""
    stations = _stations(prometheus, remember_days)
    jobs = {_USUAL_JOB, *(dict(target).get("job") for target, station in stations.items() if station.past_names)}
    answering = [station for station in stations.values() if station.answers]
    breakers = [one.row(one.labels.get("breaker", UNNAMED), one.labels.get("instance", "")) for one in answering]
    names = {breaker.name for breaker in breakers}
    silent = {
        target: station
        for target, station in stations.items()
        if not station.answers and _is_missed(dict(target).get("job"), station, jobs, names)
    }
    last_known = _last_known(prometheus, [target for target in silent if silent[target].past_names], remember_days)
    breakers += [
        _silent(dict(target), station, last_known.get(target, _Station())) for target, station in silent.items()
    ]
    if not breakers:
        raise DaqmonError(f"Prometheus at {prometheus.name} scrapes no daqmon station; add a job named {_USUAL_JOB}")
    compare_sisters(breakers)
    return worst_first(breakers)


def _stations(prometheus: Prometheus, remember_days: int) -> dict[_Target, _Station]:
    with ThreadPoolExecutor() as pool:
        present = pool.submit(prometheus.present, _ALWAYS_WANTED, _WANTED_UNLESS_ZERO)
        seen = pool.submit(prometheus.seen, ("daqmon_up", _INFO), time.time() - remember_days * DAY_S)
        targets = pool.submit(prometheus.targets)
    stations: dict[_Target, _Station] = defaultdict(_Station)
    for labels, value in present.result():
        stations[_target(labels)].add(labels, value)
    for labels in seen.result():
        station = stations[_target(labels)]
        station.past_names.add(labels.get("breaker", UNNAMED))
        if "design" in labels:
            station.past_designs.add(labels["design"])
    for scraping in targets.result():
        stations[frozenset(scraping["labels"].items())].scraping = scraping
    return stations


def _target(labels: Labels) -> _Target:
    """A series' labels less the station's own, which Prometheus prefixes with `exported_` on a clash."""
    rest = dict(labels)
    for own in _OWN_LABELS.get(rest.pop("__name__"), ("breaker",)):
        rest.pop(f"exported_{own}" if f"exported_{own}" in rest else own, None)
    return frozenset(rest.items())


def _own_label(labels: Labels, name: str) -> str:
    return labels.get(f"exported_{name}", labels.get(name, ""))


def _last_known(prometheus: Prometheus, silent: Collection[_Target], remember_days: int) -> dict[_Target, _Station]:
    """These stations' last metrics. The search widens by steps, since Prometheus reads every sample in its span."""
    found: dict[_Target, _Station] = {}
    for within_s in sorted({HOUR_S, DAY_S, max(remember_days, 1) * DAY_S}):
        wanted = set(silent) - found.keys()
        instances = sorted({dict(target).get("instance", "") for target in wanted})
        by_name: dict[tuple[_Target, str], _Station] = defaultdict(_Station)
        try:
            samples = prometheus.last(_REMEMBERED, instances, within_s)
        except DaqmonError:
            break  # a search too long for Prometheus must not cost the list, where they still show as not answering
        for labels, value in samples:
            by_name[_target(labels), _own_label(labels, "breaker")].add(labels, value)
        # A station that was renamed has series under each name, and the latest replaces the others.
        in_time_order = sorted(by_name.items(), key=lambda item: item[1].values.get(_ANSWERED, 0))
        found |= {target: station for (target, _), station in in_time_order if target in wanted}
    return found


def _is_missed(job: str | None, station: _Station, jobs: set[str | None], answering: set[str]) -> bool:
    """Whether a Prometheus target with no daqmon metrics is a daqmon station, to be listed as unreachable."""
    if "up" not in station.values:
        if station.scraping:  # and its first turn has yet to come
            return bool(station.past_names) or job in jobs
        # It has been dropped, unless it has only moved.
        return bool(station.past_names) and not (station.past_names - {UNNAMED}) & answering
    return bool(station.past_names) or job == _USUAL_JOB or (job in jobs and not station.values["up"])


def _silent(target: Labels, station: _Station, last: _Station) -> FleetBreaker:
    """The row of a station that does not answer.

    It gives every name that the station has had, because Prometheus's index of series does not say which is the latest.
    """
    if "up" not in station.values:
        silence = "Prometheus has yet to scrape it" if station.scraping else "Prometheus no longer scrapes it"
    elif station.values["up"]:
        silence = "what answers there gives no daqmon states; if it is a station, upgrade it"
    else:
        silence = station.scraping.get("lastError") or "Prometheus cannot scrape it"
    instance = target.get("instance", "")
    name = " or ".join(sorted(station.past_names - {UNNAMED})) or target.get("breaker") or instance
    row = replace(last, scraping=station.scraping).row(name, instance)
    row.states.insert(0, StationState.UNREACHABLE)
    row.reason, row.design = silence, " or ".join(sorted(station.past_designs)) or target.get("design")
    if row.condition is Grade.GOOD:  # a defect outlasts the silence, but nothing says that a good breaker still is
        row.condition = Grade.UNKNOWN
    return row
