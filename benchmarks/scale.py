"""Start-up, commands and pages with 3,000 and 100,000 events archived; then 20 busy clients beside the daemon."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from benchmarks.common import best_ms, station_and_model, table
from daqmon.archive import alarms, database, events, model_versions, verdicts
from daqmon.domain.alarm import FAULT
from daqmon.domain.assessing import assess
from daqmon.files.model_file import model_document, read_model
from daqmon_models.waveform import Conditions
from tests.support.serving import serve
from tests.support.signals import capture, made

PAGES = [
    "/",
    "/banner",
    "/history",
    "/history?show=new_fault",
    "/history?show=normal&before=2000",
    "/history?until=2001-01-01",
    "/alarms?page=100",
    "/trend",
    "/trend?against=temperature",
    "/operation-2999?with=2990",
    "/metrics",
]
SMALL, LARGE = 3_000, 100_000
TEN_YEARS_S = 3_650 * 86_400
CLIENTS, LIVE_OPERATIONS = 20, 100


def fill(station, model_file, numbers):
    """Over ten years, in all weathers. One in ten is a fault, and none is ever acknowledged."""
    model = read_model(model_file)
    captures = [capture(one) for one in made("normal", 18, 1) + made("core_jam", 1, 1) + made("weak_spring", 1, 1)]
    judged = [(one, assess(one, model)) for one in captures]
    with database.opened(station.state, "rwc") as db, database.transaction(db):
        version = model_versions.in_use(db) or model_versions.add(
            db, model_document(model), model_versions.Review(summary="benchmark"), "benchmark"
        )
        for number in numbers:
            one, found = judged[number % len(judged)]
            time_s = time.time() - (1 - number / LARGE) * TEN_YEARS_S
            event = events.add(db, one.with_context(time_s=time_s, conditions=Conditions(temperature_c=number % 40)))
            verdicts.add(db, event, found, version)
            if found.verdict.is_fault:
                fields = {"message": found.summary, "raised_s": time_s, "event_id": event.id}
                alarms.add(db, alarms.Alarm(kind="breaker", key=FAULT, critical=True, **fields))


def timings_ms(station, model_file):
    def start_up():
        station.start("--model", model_file).kill()

    def fetch(path):
        assert served.get(path)[0] == 200

    found = {
        "Start-up, to armed": best_ms(start_up),
        "`status`": best_ms(lambda: station.daqmon("status", code=2, apart=True)),
        "`events --last 20`": best_ms(lambda: station.daqmon("events", "--last", 20, apart=True)),
    }
    served = serve(station)
    with served.process:
        return found | {
            f"`{path}`, worst of 10": max(best_ms(lambda p=path: fetch(p), 1) for _ in range(10)) for path in PAGES
        }


def under_load(station, model_file):
    station.ni.set(paced=1)
    served, daemon, over = serve(station), station.start("--model", model_file), threading.Event()

    def browse(seed):
        rng, answered = np.random.default_rng(seed), []
        while not over.is_set():
            answered.append(served.get(rng.choice(PAGES))[0])
        return answered

    with ThreadPoolExecutor(CLIENTS) as pool:
        clients = pool.map(browse, range(CLIENTS))
        try:
            station.operate(*["normal"] * LIVE_OPERATIONS)
            daemon.wait_for("operation", LIVE_OPERATIONS // 2)
            daemon.wait_for("operation", LIVE_OPERATIONS)
        finally:
            over.set()
        statuses = [status for client in clients for status in client]
    archived = len(daemon.logged("operation", saved=None))
    return [len(statuses), len(statuses) - statuses.count(200), LIVE_OPERATIONS, archived, len(daemon.logged("alarm"))]


if __name__ == "__main__":
    with station_and_model() as (station, model_file):
        fill(station, model_file, range(SMALL))
        small = timings_ms(station, model_file)
        fill(station, model_file, range(SMALL, LARGE))
        large = timings_ms(station, model_file)
        rows = [[name, round(small[name]), round(large[name])] for name in small]
        size_gb = station.archive.stat().st_size / 1e9
        title = f"Times in ms (synthetic, stand-in device); the larger archive is {size_gb:.1f} GB"
        table(title, ["", f"{SMALL:,} archived", f"{LARGE:,} archived"], rows)
        headings = ["Requests", "Failed", "Commands", "Archived at once", "Monitor alarms"]
        table(f"{CLIENTS} busy clients (stand-in device)", headings, [under_load(station, model_file)])
