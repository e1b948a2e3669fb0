"""The fleet, through a real Prometheus."""

import html
import re
import statistics
import threading
import time
from contextlib import ExitStack
from functools import cache
from wsgiref.simple_server import WSGIRequestHandler, make_server

import pytest
from hypothesis import given, strategies
from prometheus_client.exposition import ThreadingWSGIServer

from daqmon.base.text import utc
from daqmon.outputs import metrics
from daqmon.outputs.fleet import FleetBreaker, MeanChange, compare_sisters, survey, totals, worst_first
from daqmon.outputs.prometheus import Prometheus
from daqmon.serve.fleet_page import application
from daqmon.status.archive_reader import ArchiveReader
from daqmon.status.concerns import StationState
from daqmon.status.status_file import ModelState, ModelStatus
from daqmon_models.diagnosis import Grade
from daqmon_models.measures import DELAY
from tests.support import prometheus
from tests.support.processes import Process, daqmon, json_lines
from tests.support.receivers import Webhook, refusing_address
from tests.support.scripted import ScriptedDaemon
from tests.support.serving import Served, serving

ODD_NAME = 'Bay "4" <b>east</b>'
ONE_SENSOR_LEARNING = ModelStatus(state=ModelState.IN_FORCE, version=1, learning_sensors=("B",))


class _Quiet(WSGIRequestHandler):
    def log_message(self, *_):
        pass


def exporting(stack, body):
    """A station's /metrics without the cost of a process. Gives its address."""

    def answer(_environ, start_response):
        start_response("200 OK", [("Content-Type", "text/plain")])
        return [body()]

    server = stack.enter_context(make_server("127.0.0.1", 0, answer, ThreadingWSGIServer, _Quiet))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    stack.callback(server.shutdown)
    return f"127.0.0.1:{server.server_port}"


@pytest.fixture(scope="module")
def fleet(tmp_path_factory, program):
    """CB3 is a real `serve`, and is killed once it has been scraped. The job is not the one in the docs."""
    folder = tmp_path_factory.mktemp("fleet")
    with ExitStack() as stack:

        def station(name, design, *delays_ms, fault=None, **daemon_status):
            daemon = stack.enter_context(
                ScriptedDaemon(folder / str(len(daemons)), name, design=design, **daemon_status)
            )
            daemon.approve_model()
            for delay_ms in delays_ms:
                daemon.operate(delay_ms=delay_ms)
            if fault:
                daemon.operate(fault, 30.0)
            daemons.append(daemon)
            return daemon

        def scraped(daemon):
            """Read once, at the first scrape: on a busy host, eight readings could outlast a scrape's second."""
            return exporting(stack, cache(lambda: metrics.scrape(ArchiveReader(daemon.state), [], "")[0]))

        daemons = []
        dead = stack.enter_context(serving(station("CB3", "LW9", fault="core_jam", simulated=True).state))
        addresses = {
            "CB1": scraped(station("CB1", "LW9", *[9.0] * 3, *[0.2] * 10)),
            "CB2": scraped(station("CB2", "LW9", 1.0, 2.0, fault="core_jam")),
            ODD_NAME: scraped(station(ODD_NAME, "lw9", -3.0)),
            "CB5": scraped(station("CB5", "LW9", 7.0, simulated=True)),
            "CB6": scraped(station("CB6", None, fault="no_movement")),
            "CB7": scraped(station("CB7", None, 0.0, model_status=ONE_SENSOR_LEARNING)),
            "CB8": scraped(station("CB8", "other")),
            "CB9": scraped(station("CB9", None, fault="core_jam")),
            "never": stack.enter_context(refusing_address()),
            "CB3": f"127.0.0.1:{Served.by(dead).port}",
        }
        daemons[-2].fail("disk", "the disk is nearly full", critical=False)
        daemons[-2].die()
        daemons[-1].acknowledge()
        labelled = {"targets": [addresses.pop("CB1")], "labels": {"breaker": "CB1 north", "region": "north"}}
        jobs = [
            {
                "job_name": "breakers",
                "static_configs": [{"targets": list(addresses.values())}],
            },
            {"job_name": "proxied", "metrics_path": "/cb1/metrics", "static_configs": [labelled]},
            {"job_name": "node", "static_configs": [{"targets": [stack.enter_context(refusing_address())]}]},
        ]
        url = stack.enter_context(prometheus.running(program("prometheus"), folder, jobs))
        prometheus.wait_for(url, "count(daqmon_up) == 9 and count(up) == 11")
        dead.kill()
        prometheus.wait_for(url, f"count(up == 0) == 3 and on() up{{instance='{addresses['CB3']}'}} == 0")
        yield url, addresses | {"CB1": labelled["targets"][0]}


def test_every_breaker_is_listed_worst_first_with_the_silent_on_top(fleet):
    url, addresses = fleet
    found = {one["breaker"]: one for one in json_lines("fleet", "--prometheus", url)}
    assert [(name, one["state"]) for name, one in found.items()] == [
        ("CB3", "unreachable"),
        (addresses["never"], "unreachable"),
        ("CB6", "no_movement"),
        ("CB2", "fault"),
        ("CB9", "defective"),
        ("CB8", "monitor_failed"),
        ("CB7", "no_model"),
        (ODD_NAME, "ok"),
        ("CB1 north", "ok"),
        ("CB5", "ok"),
    ]
    assert (found["CB3"]["design"], found["CB3"]["page"]) == ("LW9", f"http://{addresses['CB3']}/")
    assert found["CB3"]["reason"]
    assert found["CB1 north"]["page"] == f"http://{addresses['CB1']}/cb1/"
    drifts = {
        name: (one["drift"]["delay_ms"], one["sisters_drift"]["delay_ms"])
        for name, one in found.items()
        if one["drift"] and one["design"]
    }
    assert drifts == {
        "CB1 north": pytest.approx((0.2, -0.75)),
        "CB2": pytest.approx((1.5, -1.4)),
        ODD_NAME: pytest.approx((-3.0, 0.85)),
        "CB5": pytest.approx((7.0, None)),
    }
    table = daqmon("fleet", env={"DAQMON_PROMETHEUS": url}).stdout
    assert re.search(
        r"CB2 +1 unacknowledged fault alarm; defective, and not yet repaired +defective +- +LW9 +\+1\.5 \(-1\.4\)",
        table,
    )
    assert "CB5 [simulated]" in table


def test_a_silent_station_keeps_its_last_state_and_every_state_is_listed_with_its_reason(fleet):
    found = {one.name: one.public() for one in survey(Prometheus(fleet[0]), 14)}
    silent, failed, learning = found["CB3"], found["CB8"], found["CB7"]
    assert silent["findings"] == ["unreachable", "fault", "defective"]
    assert (silent["simulated"], silent["condition"], silent["alarms"]) == (True, "defective", 1)
    assert silent["last_operation"] < silent["last_answered"] < utc(time.time())
    assert f"at {silent['last_answered'][:19]}Z: 1 unacknowledged fault alarm" in silent["summary"]
    assert failed["findings"] == ["monitor_failed", "monitor_warning"]
    assert "the daemon is not running" in failed["reason"]
    assert learning["level"] == "WARNING"
    assert "sensor B is learning" in learning["reason"]


def test_the_page_lists_the_same_and_links_to_each_station(fleet):
    url, _ = fleet
    with Process("fleet", "--prometheus", url.replace("//", "//duty:hunter2@"), "--port", 0) as process:
        served = Served.by(process)
        page = served.get("/")[1].decode()
        assert served.get("/static/fleet.css")[0] == 200
        assert served.get("/", Host="elsewhere.example")[0] == 400
        assert process.stop() == 0
    links = [(html.unescape(name), link) for link, name in re.findall(r'<a href="([^"]+)">([^<]+)</a>', page)]
    assert links == [(one["breaker"], one["page"]) for one in json_lines("fleet", "--prometheus", url)]
    assert "hunter2" not in page + process.output


def test_a_station_that_is_not_scraped_yet_or_any_more_is_listed_unless_it_has_moved():
    class Forgetful(Prometheus):
        def present(self, _metrics, _unless_zero):
            station = {"instance": "new", "breaker": "CB1"}
            return [
                (station | {"__name__": "daqmon_state", "state": "fault"}, 1.0),
                (station | {"__name__": "daqmon_breaker_alarms"}, 1.0),
                ({"__name__": "up", "instance": "stateless"}, 1.0),  # as a release before 0.3 is
            ]

        def last(self, _metrics, _instances, _within_s):
            return []

        def seen(self, _metrics, _since_s):
            places = {"new": "CB1", "old": "CB1", "gone": "CB2", "stateless": "CB3"}
            return [{"__name__": "daqmon_up", "instance": place, "breaker": name} for place, name in places.items()]

        def targets(self):
            return [{"labels": {"job": job, "instance": "added"}} for job in ("daqmon", "node")]

    found = [(one.name, one.summary, one.page) for one in survey(Forgetful("http://127.0.0.1"), 14)]
    assert found == [
        ("CB2", "not answering", "http://gone/"),
        ("CB3", "not answering", "http://stateless/"),
        ("added", "not answering", "http://added/"),
        ("CB1", "1 unacknowledged fault alarm", "http://new/"),
    ]


def test_a_prometheus_that_cannot_be_asked_is_named_without_its_password():
    with refusing_address() as address:
        url = f"http://duty:hunter2@{address}"
        said = daqmon("fleet", "--prometheus", url, code=1).stderr
        answer = application(lambda: survey(Prometheus(url), 14), []).test_client().get("/")
    assert answer.status_code == 503
    for words in (said, answer.text):
        assert "cannot be reached" in words
        assert "hunter2" not in words
    assert "http://HOST:9090" in daqmon("fleet", "--prometheus", "127.0.0.1:9090", code=1).stderr
    with Webhook() as other:
        said = daqmon("fleet", "--prometheus", f"http://127.0.0.1:{other.server_port}", code=1).stderr
    assert "is not Prometheus" in said


def test_the_order_is_by_condition_and_then_by_the_nearest_date():
    ordered = [
        FleetBreaker("z", "", "", [StationState.DEFECTIVE], condition=Grade.DEFECTIVE),
        FleetBreaker("y", "", "", [StationState.WATCH], condition=Grade.WATCH, limit_reached_s=200),
        FleetBreaker("x", "", "", [StationState.DRIFTING], condition=Grade.WATCH, limit_reached_s=300),
        FleetBreaker("w", "", "", [StationState.NO_MODEL]),
        FleetBreaker("v", "", "", [StationState.OK], condition=Grade.GOOD, limit_reached_s=100),
        FleetBreaker("u", "", "", [StationState.OK], condition=Grade.GOOD),
    ]
    assert worst_first(ordered[::-1]) == ordered


@given(strategies.lists(strategies.integers(-5, 5), min_size=2, max_size=9))
def test_the_sisters_figure_is_the_median_of_the_others(delays_ms):
    family = [
        FleetBreaker("", "", "", [StationState.OK], "LW9", drifts={DELAY: MeanChange(delay_ms)})
        for delay_ms in delays_ms
    ]
    compare_sisters(family)
    others = [delays_ms[:place] + delays_ms[place + 1 :] for place in range(len(family))]
    assert [breaker.drifts[DELAY].sisters for breaker in family] == list(map(statistics.median, others))


def test_the_totals_count_every_state_of_a_station():
    states = [("FAULT", "DEFECTIVE", "MONITOR_FAILED"), ("DEFECTIVE",), ("UNREACHABLE", "OK"), ("OK",)]
    breakers = [FleetBreaker("CB", "", "", [StationState[name] for name in names]) for names in states]
    counts = {state.key: count for state, count in totals(breakers).items()}
    assert counts == {"unreachable": 1, "fault": 1, "defective": 2, "monitor_failed": 1, "ok": 1}
