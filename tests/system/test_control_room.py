"""Modbus and Prometheus, as other people's programs see them."""

import json
import re
import socket
import subprocess
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.masters import mbpoll, read_registers
from tests.support.processes import until
from tests.support.serving import serve

RULES = Path(__file__).parents[2] / "systemd/daqmon-alerts.yml"


def test_mbpoll_reads_the_map_sees_a_dead_daemon_and_cannot_write(station, model_file, program):
    def read():
        return read_registers(program("mbpoll"), served.modbus_port, 14)

    served, daemon = serve(station, "--modbus-port", 0), station.start("--model", model_file)
    assert read()[:9] == [0, 0, 0, 0, 32_768, 0, 0, 0, 0]
    station.operate("loose_base", "core_jam")
    daemon.wait_for("operation", 2)
    last, values = station.events()[-1], read()
    assert values[:7] == [1, 0, 2, 3, round(10 * last.assessment.measures.delay_ms), 0, 2]
    assert values[7] * 65_536 + values[8] == int(last.time_s)
    assert "3     core_jam" in station.daqmon("model", "codes").stdout
    assert values[10:] == [0, 0, 0, 0]
    until(lambda: read()[9] != values[9], "the heartbeat")

    for kind, written in [(4, [0]), (4, [0, 0]), (0, [1])]:
        refused = mbpoll(program("mbpoll"), served.modbus_port, "-t", kind, "127.0.0.1", *written)
        assert (refused.returncode, "Illegal function" in refused.stderr) == (1, True)
    with socket.create_connection(("127.0.0.1", served.modbus_port), timeout=30) as link:
        link.sendall(bytes.fromhex("0007 0000 0006 01 08 0004 0000"))  # "force listen only mode"
        assert link.recv(99) == bytes.fromhex("0007 0000 0003 01 88 01")
    daemon.kill()
    assert read()[:4] == [1, 1, 2, 3]


def test_promtool_accepts_the_metrics_and_the_rules(station, model_file, program):
    def scrape():
        text = served.get("/metrics")[1].decode()
        subprocess.run([program("promtool"), "check", "metrics"], input=text, text=True, check=True)
        samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
        assert all(sample.name.startswith("daqmon_") and sample.labels.pop("breaker") == name for sample in samples)
        return {(sample.name, *sample.labels.values()): sample.value for sample in samples}

    station.configure(breaker=(name := 'Bay "4" \\ east'))
    served, daemon = serve(station), station.start("--model", model_file)
    assert served.modbus_port is None
    station.operate("core_jam")
    daemon.wait_for("operation")
    found = scrape()
    assert (
        found["daqmon_up",] == found["daqmon_breaker_alarms",] == found["daqmon_operations_total", "known_fault"] == 1
    )
    assert found["daqmon_last_delay_seconds", "A"] == pytest.approx(0.012, abs=0.0015)
    daemon.kill()
    assert (scrape()["daqmon_up",], scrape()["daqmon_monitor_failed",]) == (0, 1)
    subprocess.run([program("promtool"), "check", "rules", RULES], check=True)
    described = set(re.findall(r"(?m)^# TYPE (\w+)", served.get("/metrics")[1].decode()))
    assert set(re.findall(r"daqmon_\w+", RULES.read_text())) <= described


# Each example rule, with the metrics that must make it alone fire on a healthy station.
ALERTS = {
    "BreakerFailedToOperate": {"daqmon_no_movement": 1},
    "BreakerFault": {"daqmon_breaker_alarms": 1},
    "BreakerDefective": {"daqmon_condition": 2},
    "BreakerUrgentWarning": {"daqmon_urgent_warning": 1},
    "BreakerConditionUnknown": {"daqmon_condition": 3},
    "BreakerDrifting": {"daqmon_trend_warning": 1, "daqmon_breaker_warning": 1},
    "BreakerWarning": {"daqmon_breaker_warning": 1},
    "BreakerNotificationsFailing": {"daqmon_notifications_failing": 1},
    "BreakerMonitorFailed": {"daqmon_monitor_failed": 1},
    "BreakerMonitorUnreachable": {"up": 0},
    "BreakerMonitorWarning": {"daqmon_monitor_warning": 1},
}


def rule_test(scraped, changed, alerts):
    """A test for `promtool`: after two hours of these metrics, exactly these alerts fire."""
    series = []
    for family in text_string_to_metric_families(scraped):
        for sample in family.samples:
            labels = sample.labels | {"job": "daqmon", "instance": "cb7"}
            pairs = ",".join(f"{key}={json.dumps(value)}" for key, value in labels.items())
            value = changed.get(sample.name, sample.value)
            series.append({"series": f"{sample.name}{{{pairs}}}", "values": f"{value}+0x30"})
    firing = [{"labels": f'{{alertname="{alert}"}}', "value": 1} for alert in alerts]
    query = {"expr": 'count by (alertname) (ALERTS{alertstate="firing"})', "eval_time": "2h", "exp_samples": firing}
    return {"interval": "4m", "input_series": series, "promql_expr_test": [query]}


def test_each_example_rule_fires_on_its_own_metric(station, model_file, program, tmp_path):
    served, daemon = serve(station), station.start("--model", model_file)
    station.operate("normal")
    daemon.wait_for("operation", verdict="normal")
    # Prometheus itself adds `up`, and the other metric has a series only for each destination.
    scraped = served.get("/metrics")[1].decode() + 'up 1\ndaqmon_notifications_failing{destination="1"} 0\n'
    tests = [rule_test(scraped, {}, [])]
    tests += [rule_test(scraped, changed, [alert]) for alert, changed in ALERTS.items()]
    file = tmp_path / "rule_tests.json"
    file.write_text(json.dumps({"rule_files": [str(RULES)], "evaluation_interval": "4m", "tests": tests}))
    subprocess.run([program("promtool"), "test", "rules", file], check=True)
    assert set(ALERTS) == set(re.findall(r"alert: (\w+)", RULES.read_text()))


@pytest.mark.parametrize("option", ["--port", "--modbus-port"])
def test_a_taken_port_is_named(station, option):
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        assert f"127.0.0.1:{port}" in station.daqmon("serve", "--port", 0, option, port, code=1).stderr
