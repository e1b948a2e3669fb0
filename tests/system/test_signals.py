"""Command and sensor signals, good and bad, through the running daemon."""

import numpy as np
import pytest

from daqmon_drivers.sim.mechanism import Mechanism
from tests.support.standin import LEAD_SAMPLES, frames, operation


def test_a_stuck_command_is_alarmed_and_counted_as_blind(station):
    stuck = frames(station.vibration(), samples=80_000)
    stuck[LEAD_SAMPLES:, 3] = 4
    station.ni.play(stuck)
    daemon = station.start()
    daemon.wait_for("alarm cleared", alarm="stuck command")
    assert "stuck on" in daemon.logged("alarm", alarm="stuck command")[0]["message"]
    assert len(station.events()) == 1
    assert any("stuck" in interval.cause for interval in station.blind())


def test_a_trigger_storm_is_bounded_and_a_real_trip_gets_through(station, model_file):
    storm = station.ni.stored(frames(commands=range(0, 100_000, 2_000), samples=106_000))
    station.ni.do(*[storm] * 10)
    station.operate("core_jam")
    daemon = station.start("--model", model_file, "--fast")
    daemon.wait_for("operation", fault="core_jam")
    assert daemon.logged("alarm", alarm="trigger storm")
    assert len(station.ni.calls("command")) == 501
    assert len(station.events()) == 21


def test_every_opening_of_a_reclose_is_captured(station, model_file):
    closing, second = round(0.34 * 25_600), round(0.42 * 25_600)
    signal = np.zeros(25_600)
    for start, piece in [
        (0, station.vibration()),
        (closing, station.vibration(pole=Mechanism.healthy(8))),
        (second, station.vibration()),
    ]:
        signal[start : start + len(piece)] += piece
    station.ni.do("rest 25600")
    station.ni.play(frames(signal, commands=(0, second), samples=25_600))
    assert station.launch("run", "--model", model_file, "--operations", 2).wait() == 0
    first, last = station.events()
    assert (first.kind, first.assessment.verdict) == ("opening", "normal")
    assert (last.kind, last.assessment.verdict) == ("close_open", "normal")
    assert last.context.trigger_sample - first.context.trigger_sample == second
    assert len(station.events(vibration=True)) == 1


def test_unusable_captures_are_unassessed_and_stillness_is_critical_even_with_no_model(station):
    station.ni.play(frames(30 * station.vibration()), frames())
    station.ni.do("fail -200279 4500 0 0")
    station.operate("normal")
    station.ni.do("sensor 0 0 0 0", "rest 25600")
    station.ni.play(frames())
    daemon = station.launch("run", "--operations", 4)
    assert daemon.wait() == 0
    clipped, still, gap, flat = daemon.logged("operation")
    assert (still["verdict"], still["fault"], still["level"]) == ("known_fault", "no_movement", "critical")
    assert "did not move or the sensor has come off" in still["reason"]
    for entry, reason in [(clipped, "clipped"), (gap, "gap"), (flat, "flat")]:
        assert (entry["verdict"], entry["level"]) == ("unassessed", "warning")
        assert entry["reason"].startswith(reason)


def test_vibration_with_no_command_is_kept_apart_and_rate_limited(station):
    station.ni.do(*[station.ni.stored(frames([50.0], commands=()))] * 30)
    station.operate("normal")
    daemon = station.launch("run", "--operations", 1)
    assert daemon.wait() == 0
    assert len(daemon.logged("vibration")) == len(station.events(vibration=True)) == 20
    assert daemon.logged("alarm", alarm="vibration storm")
    assert station.daqmon("events").stdout.count("\n") == 1


def test_a_broken_cable_is_alarmed_with_no_event_and_cleared_by_a_tap_once_mended(station):
    station.ni.do("rest 30000", "cable 0 9", "rest 100000", "cable 0 0", "rest 60000")
    station.ni.play(operation(action="tap"))
    daemon = station.start()
    daemon.wait_for("alarm cleared", alarm="sensor A")
    assert daemon.logged("alarm", alarm="sensor A")[0]["message"].startswith("sensor A: its bias jumped up")
    assert not station.events() + station.events(vibration=True)


@pytest.mark.parametrize("open_steps", [0, 1])
def test_an_open_cable_is_still_an_alarm_after_a_restart_whether_or_not_its_input_steps(station, open_steps):
    station.configure(device={"settle_s": 3})
    station.ni.set(open_steps=open_steps)
    station.ni.do("rest 100000", "cable 0 9", "rest 100000")
    daemon = station.start()
    daemon.wait_for("alarm", alarm="sensor A")
    daemon.stop()
    station.ni.set(empty=0)
    station.ni.do("rest 200000")
    assert not station.start().logged("alarm cleared")
    assert "the cable is open" in station.daqmon("status", code=2).stdout
