"""Kill the daemon at random moments, and check what it left."""

import sqlite3
import time
from contextlib import closing

from tests.support.standin import frames


def kill_repeatedly(station, model_file, kills, rng):
    """Kill the daemon at random. Returns how many verdicts were logged, and how many a later start worked out."""
    plays = [station.ni.stored(frames(station.vibration(condition))) for condition in ("normal", "core_jam")]
    station.configure(limits={"operations_a_day": 10**6})
    logged = []
    for number in range(kills):
        station.ni.do(*plays * 40)
        with station.launch("run", "--model", model_file, "--fast") as daemon:
            # One in five dies while it is still starting up and recovering.
            daemon.wait_for("starting" if number % 5 == 4 else "operation")
            time.sleep(rng.uniform(0, 0.25))
        logged += daemon.logged("operation")
    last = station.launch("run", "--model", model_file, "--operations", 1)
    station.ni.do(*plays)
    assert last.wait() == 0
    logged += last.logged("operation")

    with closing(sqlite3.connect(station.archive)) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        alarmed = {row[0] for row in db.execute("SELECT event_id FROM alarms WHERE key = 'fault'")}
    stored = {event.id: event for event in station.events()}
    assert len({entry["id"] for entry in logged}) == len(logged)
    for entry in logged:
        assert stored[entry["id"]].assessment.public().items() <= entry.items()
    for event in stored.values():
        assert event.software, f"event {event.id} has no verdict"
        assert (event.id in alarmed) == event.assessment.verdict.is_fault
        station.capture(event.id)  # checks the waveform against its digest
    return len(logged), sum(bool(entry["recovered"]) for entry in logged)
