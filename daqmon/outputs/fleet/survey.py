"""Work out each breaker's state from what Prometheus has scraped, and from what it no longer can."""

import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote, urljoin

from daqmon.base.errors import DaqmonError
from daqmon.outputs.fleet.breakers import COMPARED, FleetBreaker, MeanChange, StationState, compare_sisters, worst_first
from daqmon.outputs.fleet.prometheus import Labels, Prometheus, without_password
from daqmon.outputs.metric_names import GAUGES, INFO, LIMIT_REACHED, NOTIFICATIONS_FAILING, drift_metric
from daqmon.status.condition import Grade
from daqmon.status.health import Health, Level
from daqmon.status.points import CONDITION_CODES

_Target = frozenset[tuple[str, str]]  # the labels that Prometheus adds to all that it scrapes from one station

_USUAL_JOB = "daqmon"
_UNNAMED = Health(running=False, pulse=None).breaker  # what a station is called until its daemon first runs
_DAY_S = 86_400
_DRIFTS = {drift_metric(measure): measure for measure in COMPARED}
_GRADES: dict[float | None, Grade] = {code: grade for grade, code in CONDITION_CODES.items()}
_ALWAYS_WANTED = ("up", INFO, GAUGES["up"], GAUGES["condition"], LIMIT_REACHED, *_DRIFTS)
# Most of these are 0 at most stations, and leaving those out halves the answer.
_WANTED_UNLESS_ZERO = (
    NOTIFICATIONS_FAILING,
    *(
        GAUGES[point]
        for point in ("breaker_alarms", "no_movement", "trend_warning", "breaker_level", "last_operation_s")
    ),
    GAUGES["breaker_warning"],
    *(GAUGES[point] for point in ("monitor_failed", "monitor_alarms", "maintenance", "model_active", "simulated")),
)
# The labels that a station sets itself, where they are not just `breaker`.
_OWN_LABELS = {
    "up": (),
    INFO: ("breaker", "design", "version"),
    NOTIFICATIONS_FAILING: ("breaker", "destination"),
    **dict.fromkeys(_DRIFTS, ("breaker", "sensor")),
}


@dataclass
class _Station:
    """What Prometheus has of one station. Of a metric with several series, the value furthest from 0."""

    values: dict[str, float] = field(default_factory=dict)
    labels: Labels = field(default_factory=dict)
    past_names: set[str] = field(default_factory=set)
    past_designs: set[str] = field(default_factory=set)
    scraping: dict[str, Any] = field(default_factory=dict)  # as Prometheus lists its targets

    @property
    def answers(self) -> bool:
        return GAUGES["up"] in self.values and self.values.get("up") != 0

    @property
    def condition(self) -> Grade:
        """The breaker's condition; unknown for a station of an earlier release, which gives none."""
        return _GRADES.get(self.values.get(GAUGES["condition"]), Grade.UNKNOWN)

    def point(self, name: str) -> float:
        return self.values.get(GAUGES[name], 0.0)


def survey(prometheus: Prometheus, remember_days: int) -> list[FleetBreaker]:
    stations = _stations(prometheus, remember_days)
    jobs = {_USUAL_JOB, *(dict(target).get("job") for target, station in stations.items() if station.past_names)}
    answering = {station.labels.get("breaker") for station in stations.values() if station.answers}
    breakers = []
    for target, station in stations.items():
        if station.answers:
            breakers.append(_answering(station))
        elif _is_missed(dict(target).get("job"), station, jobs, answering):
            breakers.append(_silent(dict(target), station))
    if not breakers:
        raise DaqmonError(f"Prometheus at {prometheus.name} scrapes no daqmon station; add a job named {_USUAL_JOB}")
    compare_sisters(breakers)
    return worst_first(breakers)


def _stations(prometheus: Prometheus, remember_days: int) -> dict[_Target, _Station]:
    with ThreadPoolExecutor() as pool:
        present = pool.submit(prometheus.present, _ALWAYS_WANTED, _WANTED_UNLESS_ZERO)
        seen = pool.submit(prometheus.seen, (GAUGES["up"], INFO), time.time() - remember_days * _DAY_S)
        targets = pool.submit(prometheus.targets)
    stations: dict[_Target, _Station] = defaultdict(_Station)
    for labels, value in present.result():
        station, metric = stations[_target(labels)], labels["__name__"]
        station.values[metric] = max(station.values.get(metric, 0.0), value, key=abs)
        station.labels |= labels
    for labels in seen.result():
        station = stations[_target(labels)]
        station.past_names.add(labels.get("breaker", _UNNAMED))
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


def _is_missed(job: str | None, station: _Station, jobs: set[str | None], answering: set[str | None]) -> bool:
    """Whether a target that gives no daqmon metrics is a station that should."""
    if "up" not in station.values:
        if station.scraping:  # and its first turn has yet to come
            return bool(station.past_names) or job in jobs
        # It has been dropped, unless it has only moved.
        return bool(station.past_names) and not (station.past_names - {_UNNAMED}) & answering
    return bool(station.past_names) or job == _USUAL_JOB or (job in jobs and not station.values["up"])


def _answering(station: _Station) -> FleetBreaker:
    return FleetBreaker(
        name=station.labels.get("breaker", _UNNAMED),
        instance=station.labels.get("instance", ""),
        page=_page(station.labels, station),
        findings=_findings(station),
        design=station.labels.get("design"),
        simulated=bool(station.point("simulated")),
        alarms=int(station.point("breaker_alarms")),
        last_operation_s=station.point("last_operation_s") or None,
        condition=station.condition,
        limit_reached_s=station.values.get(LIMIT_REACHED),
        drifts={
            measure: MeanChange(station.values[metric] / measure.metric_scale)
            for metric, measure in _DRIFTS.items()
            if metric in station.values
        },
    )


def _findings(station: _Station) -> list[StationState]:
    point = station.point
    failed, drifting = point("monitor_failed"), point("trend_warning")
    # An overdue exercise raises the level with no open warning, as does a condition that has its own finding.
    is_graded_down = station.condition in (Grade.DEFECTIVE, Grade.WATCH)
    warned = point("breaker_warning") or (point("breaker_level") == Level.WARNING and not is_graded_down)
    found = {
        StationState.NO_MOVEMENT: point("no_movement"),
        StationState.FAULT: point("breaker_alarms"),
        StationState.DEFECTIVE: station.condition is Grade.DEFECTIVE and not point("breaker_alarms"),
        StationState.MONITOR_FAILED: failed,
        StationState.DRIFTING: drifting,
        StationState.WATCH: station.condition is Grade.WATCH and not drifting,
        StationState.BREAKER_WARNING: warned and not drifting,
        StationState.NOTIFICATIONS_FAILING: station.values.get(NOTIFICATIONS_FAILING),
        StationState.MONITOR_WARNING: point("monitor_alarms") and not failed,
        StationState.MAINTENANCE: point("maintenance"),
        StationState.NO_MODEL: not point("model_active") and not failed,
    }
    return [finding for finding, holds in found.items() if holds] or [StationState.OK]


def _silent(target: Labels, station: _Station) -> FleetBreaker:
    """The row of a station that does not answer. It lists all past names, as the index does not date them."""
    if "up" not in station.values:
        silence = "Prometheus has yet to scrape it" if station.scraping else "Prometheus no longer scrapes it"
    elif station.values["up"]:
        silence = "what answers there gives no daqmon metrics"
    else:
        silence = station.scraping.get("lastError") or "Prometheus cannot scrape it"
    instance = target.get("instance", "")
    return FleetBreaker(
        name=" or ".join(sorted(station.past_names - {_UNNAMED})) or target.get("breaker") or instance,
        instance=instance,
        page=_page(target, station),
        findings=[StationState.UNREACHABLE],
        design=" or ".join(sorted(station.past_designs)) or target.get("design"),
        silence=silence,
    )


def _page(labels: Labels, station: _Station) -> str:
    """The URL of a station's page, behind the same proxy and path as its metrics."""
    scraped: str = station.scraping.get("scrapeUrl", "")
    if scraped.startswith(("http://", "https://")):
        return urljoin(without_password(scraped), ".")
    return f"http://{quote(labels.get('instance', ''), safe=':[]')}/"
