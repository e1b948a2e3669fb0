"""The fleet page with 2,000 breakers behind a real Prometheus; then each port of a station under a crowd."""

import shutil
import threading
import time
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.common import best_ms, table
from daqmon.outputs import metrics
from daqmon.status.archive_reader import ArchiveReader
from tests.support import load, prometheus
from tests.support.processes import Process, daqmon
from tests.support.scripted import ScriptedDaemon
from tests.support.serving import EVERY_PROTOCOL, Served, serving

BREAKERS, DESIGNS, SAMPLES, ONE_DEAD_IN = 2_000, 10, 20, 100
INTERVAL_S, REPEATS = 30, 10


def sample_metrics(folder):
    """What real stations answer: some healthy, with different drifts, and one with a fault."""
    for number in range(SAMPLES):
        with ScriptedDaemon(folder / str(number), "NAME", design="DESIGN") as daemon:
            daemon.approve_model()
            daemon.operate(delay_ms=number / 10)
            if number == 1:
                daemon.operate("core_jam", 12.0)
            yield metrics.scrape(ArchiveReader(daemon.state), [], "")[0]


def stations(samples):
    """One server that answers for every station, by its path."""

    class Answer(BaseHTTPRequestHandler):
        def do_GET(self):
            number = int(self.path.split("/")[1])
            body = samples[number % SAMPLES].replace(b"NAME", b"CB%d" % number)
            self.send_response(200 if number % ONE_DEAD_IN else 503)
            self.end_headers()
            self.wfile.write(body.replace(b"DESIGN", b"design %d" % (number // SAMPLES % DESIGNS)))

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Answer)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server


def fleet_rows(folder):
    with ExitStack() as stack:
        server = stack.enter_context(stations(list(sample_metrics(folder))))
        stack.callback(server.shutdown)
        targets = [
            {
                "targets": [f"127.0.0.1:{server.server_port}"],
                "labels": {"instance": f"cb{number}", "__metrics_path__": f"/{number}/metrics"},
            }
            for number in range(BREAKERS)
        ]
        jobs = [{"job_name": "daqmon", "static_configs": targets}]
        url = stack.enter_context(prometheus.running(shutil.which("prometheus"), folder, jobs, INTERVAL_S))
        time.sleep(INTERVAL_S)
        prometheus.wait_for(url, f"count(up) == {BREAKERS}", 4 * INTERVAL_S)
        served = Served.by(stack.enter_context(Process("fleet", "--prometheus", url, "--port", 0)))

        def page():
            assert served.get("/")[1].count(b"<td><a href") == BREAKERS

        def command():
            assert len(daqmon("fleet", "--prometheus", url, "--json", apart=True).stdout.splitlines()) == BREAKERS

        for name, work in (("The page", page), ("`fleet --json`, with start-up", command)):
            times_ms = sorted(best_ms(work, 1) for _ in range(REPEATS))
            yield [name, round(times_ms[REPEATS // 2]), round(times_ms[-1])]


def crowd_rows(state):
    with ScriptedDaemon(state), serving(state, *EVERY_PROTOCOL, patch=load.FEW_DESCRIPTORS) as process:
        served = Served.by(process)
        for name, title in zip(load.EXCHANGES, ("HTTP", "Modbus", "DNP3", "IEC 104"), strict=True):
            port, times_ms = getattr(served, name), []

            def ask(port=port, name=name):
                with load.connect(port) as link:
                    assert load.is_answered(link, name)

            for _ in range(REPEATS):
                with load.crowd(port, name):
                    times_ms.append(best_ms(ask, 1))
            yield [title, round(max(times_ms))]


if __name__ == "__main__":
    with TemporaryDirectory() as name:
        title = f"{BREAKERS:,} breakers (synthetic), while Prometheus scrapes each every {INTERVAL_S} s"
        table(title, ["", "Median, ms", f"Worst of {REPEATS}, ms"], fleet_rows(Path(name)))
        title = f"A new client, straight after {load.CROWD:,} idle and half-sent connections"
        table(title, ["Port", f"Worst of {REPEATS}, ms"], crowd_rows(Path(name) / "crowded"))
