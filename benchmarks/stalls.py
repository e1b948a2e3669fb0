"""Trips that stall or run slowly, replayed through the daemon once it has seen three healthy ones. All is synthetic.

Each fault of each mechanical generator is played at rising severities, on any day of the year. The generator's own
mechanics say whether the travel finished within the record, and how long it took. Each trip is played alone, and as the
opening of a close-open, behind a closing from the `drawn` generator that peaks as high as the opening does.

    python -m benchmarks.stalls [DESIGN...]
"""

import copy
import math
import sys
from collections import Counter
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.common import table
from benchmarks.generators import drawn
from benchmarks.generators.common import LEAD, RATE_HZ, TIME_S
from daqmon.archive import alarms, database, events
from tests.support.processes import daqmon
from tests.support.scene import HELD_S, Scene

GENERATORS = ("spring", "hydraulic", "magnetic", "pneumatic")
DESIGNS = range(6)
SEVERITIES = (2, 3, 4)
KNOWN_TRIPS, HEALTHY_TRIPS = 3, 8
FINISHED_SHARE = 0.9  # of the travel, for a drive that may come to rest on its cushion
SLOW_RATIO = 1.25  # of the time from the command to the end of travel
PEAK_G = 100.0  # of a healthy trip, so that a violent one stays within the sensor's range
CYCLE_S, REST_S = 1.4, 0.7
HEALTHY, SLOW, STALLED = "healthy", "slow", "stalled"


def finish_s(breaker, stroke):
    """When the travel finished, from the command; NaN if it did not."""
    if hasattr(stroke, "travel_m"):
        has_finished = stroke.travel_m > FINISHED_SHARE * breaker.stroke_m
        return has_finished.argmax() / RATE_HZ if has_finished.any() else math.nan
    return stroke.stop_s if hasattr(stroke, "stop_s") else stroke.parting_s + stroke.travel_s


def trips(world, design, rng):
    """Each trip to play: what it truly is, its name, and its vibration and coil current."""
    healthy = world.build(design)
    usual_s = finish_s(healthy, world.simulate(healthy, world.Conditions(), rng))
    for _ in range(HEALTHY_TRIPS):
        yield HEALTHY, HEALTHY, world.operate(healthy, world.any_day(rng, False), rng)
    for name, fault in world.FAULTS.items():
        for severity in SEVERITIES:
            breaker, conditions = fault(healthy, severity), world.any_day(rng, False)
            try:  # `operate` begins with this same simulation, from the same random numbers
                took_s = finish_s(breaker, world.simulate(breaker, conditions, copy.deepcopy(rng)))
            except (TypeError, ValueError):
                print(f"left out, since the generator cannot solve it: {name} at {severity}, design {design}")
                continue
            if math.isnan(took_s) or took_s > SLOW_RATIO * usual_s:
                truth = STALLED if math.isnan(took_s) else SLOW
                yield truth, f"{name} at {severity}", world.operate(breaker, conditions, rng)


def command_s(coil_a):
    """How long a command lasts: until its coil's current is cut, or else until backup protection clears it."""
    last_s = TIME_S[np.flatnonzero(coil_a > 0.5 * coil_a.max())[-1]]
    return HELD_S if last_s == TIME_S[-1] else last_s


def recording(generator, design):
    """The scene, and for each of its cycles the truth, the name and whether it is a close-open."""
    world, rng = import_module(f"benchmarks.generators.{generator}"), np.random.default_rng([design, 33])
    known = [world.operate(world.build(design), world.Conditions(), rng) for _ in range(KNOWN_TRIPS)]
    cycles = [(None, "known", False, signals) for signals in known]
    for truth, name, signals in trips(world, design, rng):
        # A healthy trip on its own would be learned, and no more than three are to be known.
        cycles += [(truth, name, is_close_open, signals) for is_close_open in ([True] if truth == HEALTHY else [0, 1])]

    scene, closer = Scene(CYCLE_S * len(cycles) + 0.5, seed=design), drawn.build(design, kind="closing")
    gain = min(PEAK_G / np.abs(known[0][0]).max(), 1)
    for number, (_, _, is_close_open, (vibration_g, coil_a)) in enumerate(cycles):
        closing_g, closing_a = drawn.operate(closer, drawn.Conditions(), rng)
        closing_s = 0.3 + CYCLE_S * number
        trip_s = closing_s + (command_s(closing_a) + rng.uniform(0.005, 0.03) if is_close_open else REST_S)
        scene.add(0, closing_s, closing_g[LEAD:] * gain * np.abs(known[0][0]).max() / np.abs(closing_g).max())
        scene.add(0, trip_s, gain * vibration_g[LEAD:]).command(trip_s, command_s(coil_a))
    return scene, [(truth, name, bool(is_close_open)) for truth, name, is_close_open, _ in cycles]


def gravest_alarms(scene, folder):
    """For each cycle that raised an alarm, "critical" or "warning"."""
    daqmon("run", "--replay", scene.write(folder / "scene.wav"), "--fast", "--state-dir", folder / "state")
    found = {}
    with database.opened(folder / "state") as db:
        for alarm in sorted(alarms.list_open(db, "breaker", -1), key=lambda alarm: alarm.critical):
            if alarm.event_id and (context := events.get(db, alarm.event_id).context).commanded:
                found[int(context.trigger_sample / RATE_HZ / CYCLE_S)] = "critical" if alarm.critical else "warning"
    return found


def main(designs):
    counts, missed = Counter(), []
    for generator in GENERATORS:
        for design in designs:
            scene, cycles = recording(generator, design)
            with TemporaryDirectory() as folder:
                found = gravest_alarms(scene, Path(folder))
            for number, (truth, name, is_close_open) in enumerate(cycles):
                counts[generator, truth, is_close_open, found.get(number)] += 1
                if truth == STALLED and number not in found:
                    missed.append([generator, design, name, "close-open" if is_close_open else "alone"])

    rows = []
    for truth, is_close_open in [(STALLED, False), (STALLED, True), (SLOW, False), (SLOW, True), (HEALTHY, True)]:
        for generator in GENERATORS:
            figures = [counts[generator, truth, is_close_open, alarm] for alarm in ("critical", "warning", None)]
            rows.append([f"{truth}, {'in a close-open' if is_close_open else 'alone'}", generator, *figures])
    table("Trips once three healthy ones are known", ["trip", "generator", "critical", "warning", "no alarm"], rows)
    if missed:
        table("Stalled trips with no alarm", ["generator", "design", "fault", "played"], missed)


if __name__ == "__main__":
    main([int(design) for design in sys.argv[1:]] or DESIGNS)
