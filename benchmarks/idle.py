"""The cost of being armed with a model loaded, on all four inputs and on two. The stand-in's own work is included."""

import os
import time
from pathlib import Path

from benchmarks.common import memory_mb, station_and_model, table
from tests.support.processes import FAST, PLAIN
from tests.support.standin import frames

WATCH_S = 20


def cpu_s(daemon):
    user, system = Path(f"/proc/{daemon.popen.pid}/stat").read_text().split()[13:15]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def idle(station, model_file, env, sensors):
    with station.start("--model", model_file, env=env) as daemon:
        station.ni.play(frames(*(station.vibration() for _ in range(sensors))))
        assert daemon.wait_for("operation")["measures"]
        before_s = cpu_s(daemon)
        time.sleep(WATCH_S)
        return 100 * (cpu_s(daemon) - before_s) / WATCH_S, round(memory_mb(daemon, "VmHWM"))


if __name__ == "__main__":
    rows = []
    for sensors, installs in (3, {"plain": PLAIN, "`fast`": FAST}), (1, {"plain": PLAIN}):
        with station_and_model(sensors) as (station, model_file):
            station.configure(sensor=[{"name": name, "input": number} for number, name in enumerate("ABC"[:sensors])])
            rows += [[sensors, name, *idle(station, model_file, env, sensors)] for name, env in installs.items()]
    headings = ["Sensors", "Install", "% of one core", "Peak MB"]
    table(f"Armed and idle for {WATCH_S} s (stand-in device)", headings, rows)
