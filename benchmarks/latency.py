"""From a capture's last sample to its log line, both commits included, in real time through the stand-in library."""

import json

import numpy as np

from benchmarks.common import station_and_model, table
from tests.support.processes import until
from tests.support.standin import frames

OPERATIONS = 300
# Odd lengths move the capture's end through the block. A command within half a second is first examined as a repeat.
SAMPLES_BY_SPACING_S = {0.37: 6_901, 0.65: 14_001}


def latencies_ms(station, model_file, samples):
    conditions = ["normal", "core_jam", "normal", "weak_spring"] * (OPERATIONS // 4)
    pieces = [frames(station.vibration(condition), samples=samples) for condition in conditions]
    with station.start("--model", model_file) as daemon:
        station.ni.play(*pieces)
        until(lambda: sum('"operation"' in line for line in daemon.lines) == OPERATIONS, patience_s=600)
    logged_s = [
        at_s
        for at_s, line in zip(daemon.arrived_s, daemon.lines, strict=True)
        if json.loads(line)["event"] == "operation"
    ]
    commands_s = [call["time_s"] for call in station.ni.calls("command") if call["pid"] == daemon.popen.pid]
    return 1e3 * (np.array(logged_s) - commands_s - 0.150)


if __name__ == "__main__":
    rows = []
    for spacing_s, samples in SAMPLES_BY_SPACING_S.items():
        with station_and_model() as (station, model_file):
            station.ni.set(paced=1)
            rows.append([f"{spacing_s} s", *np.percentile(latencies_ms(station, model_file, samples), [50, 99, 100])])
    headings = ["Spacing", "Median ms", "p99 ms", "Worst ms"]
    table(f"Latency over {OPERATIONS} operations (stand-in device)", headings, rows)
