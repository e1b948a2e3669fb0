"""From a capture's last sample to its log line, both commits included, in real time through the stand-in library.

The archive is that of a breaker in its tenth year. Give a number of operations for a longer run than the default.
"""

import json
import sys
import time

import numpy as np

from benchmarks.common import station_and_model, table
from daqmon.archive import alarms, database, events, model_versions, verdicts
from daqmon.condition.actions import label_events, record_repair
from daqmon.domain.assessing import assess
from daqmon.domain.assessment import alarms_of
from daqmon.files.model_file import model_document, read_model
from daqmon_models.diagnosis import Grade
from tests.support.processes import until
from tests.support.signals import capture, made
from tests.support.standin import frames

OPERATIONS = 120
# Odd lengths move the capture's end through the block. A command within half a second is first examined as a repeat.
SAMPLES_BY_SPACING_S = {0.37: 6_901, 0.65: 14_001}
DAYS, DAY_S = 3_650, 86_400
FAULT_EVERY_DAYS = 180


def live_ten_years(station, model_file):
    """Archive an opening a day. Twice a year one is a jam, which is acknowledged, labelled and repaired."""
    model = read_model(model_file)

    def judged(samples, grade):
        one = capture(samples)
        found = assess(one, model)
        poles = {name: pole.model_copy(update={"grade": grade}) for name, pole in found.channels.items()}
        return one, found.model_copy(update={"grade": grade, "channels": poles})

    healthy = [judged(samples, Grade.GOOD) for samples in made("normal", 30, 1)]
    jam = judged(made("core_jam", 1, 1)[0], Grade.DEFECTIVE)
    with database.opened(station.state, "rwc") as db, database.transaction(db):
        version = model_versions.add(db, model_document(model), model_versions.Review(summary="benchmark"), "benchmark")
        model_versions.approve(db, version, "benchmark", "")
        for day in range(1, DAYS + 1):
            is_jammed = day % FAULT_EVERY_DAYS == 0
            one, found = jam if is_jammed else healthy[day % len(healthy)]
            event = events.add(db, one.with_context(time_s=time.time() - (DAYS + 1 - day) * DAY_S))
            verdicts.add(db, event, found, version)
            for alarm in alarms_of(found, event.time_s, event.id):
                alarms.latch(db, alarm)
            if is_jammed:
                alarms.acknowledge(db, [], "benchmark", "")
                label_events(db, [event.id], "core_jam", "benchmark", "")
                record_repair(db, "benchmark", "cleaned the plunger")


def latencies_ms(station, count):
    """Each operation's latency, and the seconds from the start until the daemon was armed."""
    conditions = np.resize(["normal", "core_jam", "normal", "normal", "weak_spring"], count)
    lengths = np.resize(list(SAMPLES_BY_SPACING_S.values()), count)
    pieces = [frames(station.vibration(one), samples=length) for one, length in zip(conditions, lengths, strict=True)]
    began_s = time.monotonic()
    with station.start() as daemon:
        start_s = time.monotonic() - began_s
        station.ni.play(*pieces)
        until(lambda: sum('"operation"' in line for line in daemon.lines) == count, patience_s=60 + count)
    assert all(line["measures"] for line in daemon.logged("operation"))
    logged_s = [
        at_s
        for at_s, line in zip(daemon.arrived_s, daemon.lines, strict=True)
        if json.loads(line)["event"] == "operation"
    ]
    commands_s = [call["time_s"] for call in station.ni.calls("command") if call["pid"] == daemon.popen.pid]
    return 1e3 * (np.array(logged_s) - commands_s - 0.150), start_s


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else OPERATIONS
    with station_and_model() as (station, model_file):
        live_ten_years(station, model_file)
        station.ni.set(paced=1)
        found_ms, start_s = latencies_ms(station, count)
        [learned] = json.loads(station.daqmon("status", "--json", code=None).stdout)["learned"]
    # Each operation follows the length of the piece before it.
    by_spacing = dict(zip(SAMPLES_BY_SPACING_S, (found_ms[1::2], found_ms[::2]), strict=True))
    groups = {f"{spacing_s} s": some_ms for spacing_s, some_ms in by_spacing.items()} | {"all": found_ms}
    rows = [[name, *np.percentile(some_ms, [50, 99, 100])] for name, some_ms in groups.items()]
    title = (
        f"Latency over {count} operations, after {DAYS:,} archived and {learned['operations']} learned"
        f" (synthetic, stand-in device); armed {start_s:.1f} s after the start"
    )
    table(title, ["Spacing", "Median ms", "p99 ms", "Worst ms"], rows)
