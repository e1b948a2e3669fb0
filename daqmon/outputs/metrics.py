"""Prometheus metrics, read afresh at each scrape: the SCADA points, and what only Prometheus is told."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.exposition import choose_encoder
from prometheus_client.registry import Collector

from daqmon import __version__
from daqmon.base.disk import call_within
from daqmon.status.archive_reader import READ_ERRORS, ArchiveReader
from daqmon.status.concerns import Delivery, Level, StationState
from daqmon.status.health import Health
from daqmon.status.points import POINTS, drift_metric
from daqmon.status.trend import RECENT_OPENINGS, drift, nearest_limit_s
from daqmon_models.measures import MEASURES, Measure

_TIMEOUT_S = 8.0  # Prometheus gives up on a scrape after 10 s by default


@dataclass(frozen=True)
class _Scrape(Collector):
    health: Health
    drifts: Mapping[Measure, Mapping[str, float]]
    limit_reached_s: float | None

    def collect(self) -> Iterator[Metric]:
        for point in POINTS.values():
            if point.metric:
                yield self._gauge(point.metric, point.meaning, point.read(self.health))
        yield from self._of_breaker()
        yield from self._of_monitor()
        yield from self._for_fleet()

    def _of_breaker(self) -> Iterator[Metric]:
        reported = self.health.reported
        poles = reported.assessment.channels if reported else {}
        yield self._by("verdict", "daqmon_operations_total", "Operations, by verdict.", self.health.tallies)
        for measure in MEASURES:
            last = {name: measure.of(pole.measures) for name, pole in poles.items() if pole.measures}
            meaning = f"The last opening's {measure.name}."
            yield self._by("sensor", f"daqmon_{measure.metric}", meaning, last, measure.metric_scale)
        for measure, by_sensor in self.drifts.items():
            meaning = f"The mean {measure.name} of the last {RECENT_OPENINGS} normal openings."
            yield self._by("sensor", drift_metric(measure), meaning, by_sensor, measure.metric_scale)
        meaning = "When the first measure with a trend is expected to reach its limit."
        yield self._gauge("daqmon_limit_reached_timestamp_seconds", meaning, self.limit_reached_s)

    def _of_monitor(self) -> Iterator[Metric]:
        health = self.health
        yield self._gauge("daqmon_up", "1 while the daemon is running and responding.", health.alive)
        yield self._gauge("daqmon_armed", "1 while an opening command would be captured.", health.armed)
        yield self._gauge("daqmon_model_active", "1 while a model is in force.", health.judging)
        yield self._gauge(
            "daqmon_monitor_alarms", "Open monitor alarms, warnings included.", len(health.monitor_alarms)
        )
        blind_s = None if health.archive_trouble else health.blind_s
        yield self._gauge("daqmon_blind_seconds", "Time blind in the last 30 days.", blind_s)
        sensors = health.daemon_status.sensors if health.daemon_status and health.alive else []
        noise_g = {sensor.name: sensor.noise_g for sensor in sensors}
        yield self._by("sensor", "daqmon_sensor_noise_g", "Resting noise, rms.", noise_g)
        failing = {delivery.destination: delivery.problem is not None for delivery in health.deliveries}
        yield self._by("destination", "daqmon_notifications_failing", "1 while notifications are failing.", failing)
        waiting = {delivery.destination: delivery.waiting for delivery in health.deliveries}
        yield self._by("destination", "daqmon_notifications_waiting", "Notices not yet delivered.", waiting)

    def _for_fleet(self) -> Iterator[Metric]:
        health, monitor = self.health, self.health.monitor_state
        design = health.daemon_status.design if health.daemon_status else None
        meaning = "Always 1. Its labels give the breaker's design and daqmon's version."
        info = GaugeMetricFamily("daqmon_station_info", meaning, labels=["breaker", "design", "version"])
        info.add_metric([health.breaker, design or "", __version__], 1)
        yield info
        states = {state.key: state in health.states for state in StationState if state is not StationState.UNREACHABLE}
        yield self._by("state", "daqmon_state", "1 for each state that holds, as the fleet lists them.", states)
        meaning = "Present while the monitor is not OK. Its label says why."
        yield self._by(
            "reason", "daqmon_monitor_info", meaning, {} if monitor.level is Level.OK else {monitor.words: 1}
        )
        yield self._gauge("daqmon_answered_timestamp_seconds", "When the station gave these metrics.", time.time())

    def _gauge(self, name: str, meaning: str, value: float | None) -> Metric:
        return self._by(None, name, meaning, {"": value})

    def _by(
        self, label: str | None, name: str, meaning: str, values: Mapping[str, float | None], scale: float = 1
    ) -> Metric:
        """A metric with a sample for each value of `label`, but for those that were not measured."""
        kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
        made = kind(name, meaning, labels=["breaker", label] if label else ["breaker"])
        for key, value in values.items():
            if value is not None:
                made.add_metric([self.health.breaker, key], scale * value)
        return made


def scrape(reader: ArchiveReader, deliveries: Sequence[Delivery], accept: str) -> tuple[bytes, str]:
    """The body and its content type, for a request with this Accept header."""
    health = replace(reader.health(_TIMEOUT_S), deliveries=deliveries)
    found = _Scrape(health, {}, None)
    if health.last and not health.archive_trouble:
        with suppress(*READ_ERRORS):
            found = call_within(_TIMEOUT_S, lambda: _Scrape(health, drift(reader), nearest_limit_s(reader)))
    encode, content_type = choose_encoder(accept)
    return encode(found), content_type
