"""Prometheus metrics, read afresh at each scrape."""

from collections.abc import Iterator, Mapping

from prometheus_client import CollectorRegistry, Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.exposition import choose_encoder
from prometheus_client.registry import Collector

from daqmon.status import points
from daqmon.status.health import Health
from daqmon.status.source import Source

# Each metric's name after `daqmon_`, and its point.
_GAUGES = {
    "up": "up",
    "armed": "armed",
    "monitor_failed": "monitor_failed",
    "monitor_alarms": "monitor_alarms",
    "breaker_alarms": "breaker_alarms",
    "trend_warning": "trend_warning",
    "model_active": "model_active",
    "maintenance": "maintenance",
    "simulated": "simulated",
    "blind_seconds": "blind_s",
    "last_operation_timestamp_seconds": "last_operation_s",
}


class _HealthCollector(Collector):
    def __init__(self, source: Source) -> None:
        self._source = source

    def collect(self) -> Iterator[Metric]:
        return _metrics(self._source.health())


def scrape(source: Source, accept: str) -> tuple[bytes, str]:
    """The body and its content type, for a request with this Accept header."""
    registry = CollectorRegistry()
    registry.register(_HealthCollector(source))
    encode, content_type = choose_encoder(accept)
    return encode(registry), content_type


def _metrics(health: Health) -> Iterator[Metric]:
    def metric(name: str, meaning: str, label: str, values: Mapping[str, float | None], scale: float = 1) -> Metric:
        kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
        made = kind(f"daqmon_{name}", meaning, labels=["breaker", label] if label else ["breaker"])
        for key, value in values.items():
            if value is not None:
                made.add_metric([health.breaker, key], scale * value)
        return made

    def family(name: str, source: points.Family, scale: float = 1) -> Metric:
        return metric(name, source.meaning, source.label, source.read(health), scale)

    readings = points.readings(health)
    for name, point in _GAUGES.items():
        yield metric(name, points.POINTS[point].meaning, "", {"": readings[point].value})
    yield family("operations_total", points.OPERATIONS)
    yield family("sensor_noise_g", points.SENSOR_NOISE)
    for measure, source in points.LAST_MEASURES.items():
        yield family(measure.metric, source, measure.metric_scale)
