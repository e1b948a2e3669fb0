"""From a capture's last sample to its log line, both commits included, in real time through the stand-in library."""

import json

import numpy as np

from benchmarks.common import station_and_model, table
from tests.support.processes import until
from tests.support.standin import frames

OPERATIONS = 300


def latencies_ms(station, model_file):
    # Odd lengths move the capture's end through the block. Commands that came sooner would be examined as repeats.
    conditions = ["normal", "core_jam", "normal", "weak_spring"] * (OPERATIONS // 4)
    pieces = [frames(station.vibration(condition), samples=14_001) for condition in conditions]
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
    with station_and_model() as (station, model_file):
        station.ni.set(paced=1)
        rows = [np.percentile(latencies_ms(station, model_file), [50, 99, 100]).tolist()]
    table(f"Latency over {OPERATIONS} operations (stand-in device)", ["Median ms", "p99 ms", "Worst ms"], rows)
