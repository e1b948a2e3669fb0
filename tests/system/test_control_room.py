"""Modbus and Prometheus, as other people's programs see them."""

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


@pytest.mark.parametrize("option", ["--port", "--modbus-port"])
def test_a_taken_port_is_named(station, option):
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        assert f"127.0.0.1:{port}" in station.daqmon("serve", "--port", 0, option, port, code=1).stderr
