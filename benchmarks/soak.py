"""Many commands at full speed through the stand-in library, with device failures at random moments."""

import argparse
import sys
import time
from collections import Counter

import numpy as np

from benchmarks.common import memory_mb, station_and_model, table
from daqmon.domain.capture import Role
from daqmon_models.diagnosis import NO_MOVEMENT
from tests.support.standin import frames

CODES = [-200279, -200361, -200284, -88709, -50405, -201390]


def script(station, count, rng):
    plays = [station.ni.stored(frames(station.vibration(c), samples=6_001)) for c in ["normal"] * 18 + ["core_jam"] * 2]
    calm = 0
    for _ in range(count):
        # A device that fails again within seconds, time after time, is meant to end the process.
        if calm > 15 and rng.random() < 0.05:
            yield f"fail {rng.choice(CODES)} {rng.integers(8_000)} {rng.integers(30_000)} {rng.integers(3)}"
            calm = 0
        elif rng.random() < 0.05:
            yield f"short {rng.integers(1, 1_280)}"
        calm += 1
        yield rng.choice(plays)
    yield "rest 60000"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--commands", type=int, default=10_000)
    count = parser.parse_args().commands
    with station_and_model() as (station, model_file):
        station.configure(limits={"operations_a_day": 10**6})
        lines = list(script(station, count, np.random.default_rng(0)))
        daemon = station.start("--model", model_file, "--fast")
        station.ni.do(*lines)
        memory = {}
        while (done := len(station.ni.calls("command"))) < count:
            assert daemon.popen.poll() is None, daemon.output[-2_000:]
            memory[done] = memory_mb(daemon)
            print(f"{done} of {count} commands", end="\r", file=sys.stderr)
            time.sleep(count / 2_000)  # about a hundred readings in all
        assert daemon.stop() == 0

        events, intervals = station.events(), station.blind()
        # A command that is on as the stream restarts is captured from the first sample, which is not its edge.
        resumed = [event for event in events if event.context.command_was_on]
        events = [event for event in events if not event.context.command_was_on]
        not_on = [event for event in resumed if station.capture(event.id).from_trigger(Role.COMMAND)[0] < 1]
        still = [event for event in events + resumed if event.assessment.fault == NO_MOVEMENT]  # every stroke is played
        captured = Counter(event.context.trigger_sample for event in events)
        commands = station.ni.calls("command")
        missed = [command for command in commands if command["sample"] not in captured]
        hidden = [c for c in missed if not any(i.start_s <= c["time_s"] <= (i.end_s or np.inf) for i in intervals)]
        invented = captured.keys() - {command["sample"] for command in commands}
        first_mb, last_mb = (np.median([mb for n, mb in memory.items() if 10 * n // count == k]) for k in (1, 9))
        rows = {
            "Commands": len(commands),
            "Device failures injected": sum(line.startswith("fail") for line in lines),
            "Captured exactly once": sum(count == 1 for count in captured.values()),
            "of which cut short by a gap, and `unassessed`": sum(bool(event.context.flaw) for event in events),
            "Inside a recorded blind interval": len(missed) - len(hidden),
            "Captures of a command that was on as the stream restarted": len(resumed),
            "Wrongly judged as `no_movement`": len(still),
            "Unaccounted for, doubled or invented": (
                wrong := len(hidden) + len(invented) + len(not_on) + len(events) - len(captured)
            ),
            "Memory in the second tenth of the commands, MB": float(first_mb),
            "Memory in the last tenth, MB": float(last_mb),
        }
        table("Soak (stand-in device)", ["", ""], rows.items())
        assert not wrong, (hidden[:5], invented)
        assert not still, still[:5]
