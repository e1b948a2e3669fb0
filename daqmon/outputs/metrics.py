"""Prometheus metrics, read afresh at each scrape."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from prometheus_client import CollectorRegistry, Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.exposition import choose_encoder
from prometheus_client.registry import Collector

from daqmon import __version__
from daqmon.base.disk import call_within
from daqmon.status import points
from daqmon.status.archive_reader import READ_ERRORS, ArchiveReader
from daqmon.status.concerns import Delivery, Level, StationState
from daqmon.status.health import Health
from daqmon.status.points import (
    ANSWERED,
    GAUGES,
    INFO,
    LIMIT_REACHED,
    MONITOR_INFO,
    NOTIFICATIONS_FAILING,
    STATE,
    drift_metric,
)
from daqmon.status.trend import RECENT_OPENINGS, drift, nearest_limit_s
from daqmon_models.measures import Measure

_TIMEOUT_S = 8.0  # Prometheus gives up on a scrape after 10 s by default


@dataclass(frozen=True, eq=False)
class _Scrape(Collector):
    health: Health
    drifts: Mapping[Measure, Mapping[str, float]]
    limit_reached_s: float | None

    def collect(self) -> Iterator[Metric]:
        readings = points.readings(self.health)
        for point, name in GAUGES.items():
            yield self._metric(name, points.POINTS[point].meaning, "", {"": readings[point].value})
        yield self._family("daqmon_operations_total", points.OPERATIONS)
        yield self._family("daqmon_sensor_noise_g", points.SENSOR_NOISE)
        for measure, family in points.LAST_MEASURES.items():
            yield self._family(f"daqmon_{measure.metric}", family, measure.metric_scale)
        for measure, by_sensor in self.drifts.items():
            meaning = f"The mean {measure.name} of the last {RECENT_OPENINGS} normal openings."
            yield self._metric(drift_metric(measure), meaning, "sensor", by_sensor, measure.metric_scale)
        meaning = "When the first measure with a trend is expected to reach its limit."
        yield self._metric(LIMIT_REACHED, meaning, "", {"": self.limit_reached_s})
        yield self._info()
        failing = {delivery.destination: delivery.problem is not None for delivery in self.health.deliveries}
        waiting = {delivery.destination: delivery.waiting for delivery in self.health.deliveries}
        yield self._metric(NOTIFICATIONS_FAILING, "1 while notifications are failing.", "destination", failing)
        yield self._metric("daqmon_notifications_waiting", "Notices not yet delivered.", "destination", waiting)
        holding = self.health.states
        states = {state.key: state in holding for state in StationState if state is not StationState.UNREACHABLE}
        yield self._metric(STATE, "1 for each state that holds, as the fleet lists them.", "state", states)
        monitor = self.health.monitor_state
        reasons = {} if monitor.level is Level.OK else {monitor.words: 1}
        yield self._metric(MONITOR_INFO, "Present while the monitor is not OK. Its label says why.", "reason", reasons)
        yield self._metric(ANSWERED, "When the station gave these metrics.", "", {"": time.time()})

    def _metric(
        self, name: str, meaning: str, label: str, values: Mapping[str, float | None], scale: float = 1
    ) -> Metric:
        kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
        made = kind(name, meaning, labels=["breaker", label] if label else ["breaker"])
        for key, value in values.items():
            if value is not None:
                made.add_metric([self.health.breaker, key], scale * value)
        return made

    def _family(self, name: str, family: points.Family, scale: float = 1) -> Metric:
        return self._metric(name, family.meaning, family.label, family.read(self.health), scale)

    def _info(self) -> Metric:
        design = self.health.daemon_status.design if self.health.daemon_status else None
        meaning = "Always 1. Its labels give the breaker's design and daqmon's version."
        made = GaugeMetricFamily(INFO, meaning, labels=["breaker", "design", "version"])
        made.add_metric([self.health.breaker, design or "", __version__], 1)
        return made


def scrape(reader: ArchiveReader, deliveries: Sequence[Delivery], accept: str) -> tuple[bytes, str]:
    """The body and its content type, for a request with this Accept header."""
    health, drifts, limit_reached_s = reader.health(_TIMEOUT_S), {}, None
    if health.last and not health.archive_trouble:
        with suppress(*READ_ERRORS):
            drifts = call_within(_TIMEOUT_S, lambda: drift(reader))
            limit_reached_s = call_within(_TIMEOUT_S, lambda: nearest_limit_s(reader))
    registry = CollectorRegistry()
    registry.register(_Scrape(replace(health, deliveries=deliveries), drifts, limit_reached_s))
    encode, content_type = choose_encoder(accept)
    return encode(registry), content_type
