import signal

import pytest

from tests.support.processes import until
from tests.support.station import DIGITAL

CAUSES = {
    -200279: "overflow",
    -200361: "overflow",
    -200284: "stopped arriving",
    -88709: "removed",
    -201390: "unreachable",
}


@pytest.mark.parametrize("trigger", [{}, DIGITAL], ids=["analog", "digital"])
def test_the_daemon_recovers_from_each_failure_and_records_the_blind_time(station, model_file, trigger):
    station.configure(trigger=trigger)
    station.ni.set(network=1)
    for code in CAUSES:
        station.ni.do(f"fail {code} 100 0 0", "rest 60000", "short 77")
        station.operate("normal")
    daemon = station.launch("run", "--model", model_file, "--operations", len(CAUSES))
    assert daemon.wait() == 0
    assert len(daemon.logged("operation", verdict="normal")) == len(CAUSES)
    outages = [interval for interval in station.blind() if "NI-DAQmx" in interval.cause]
    assert len(outages) == len(CAUSES)
    # Found by code: the stand-in outruns the host's clock, so the intervals' starts need not be in order.
    for code, word in CAUSES.items():
        [outage] = [outage for outage in outages if str(code) in outage.cause]
        assert word in outage.cause
        assert outage.end_s
    assert len(station.ni.calls("reserve")) == len(station.ni.calls("clear")) == len(CAUSES) + 1


def test_a_device_absent_at_boot_is_waited_for(station):
    station.configure(device={"retry_s": 0.3})
    station.ni.set(absent=1)
    daemon = station.launch("run")
    daemon.wait_for("retrying")
    assert "not there" in station.daqmon("status", code=2).stdout
    station.ni.set(absent=0)
    daemon.wait_for("armed")
    assert daemon.logged("alarm cleared", alarm="device")


@pytest.mark.parametrize(
    ("setting", "cause"),
    [({"commit_error": -50103}, "reserved"), ({"rate": 17_066.7}, "sample rate")],
    ids=["reserved", "rate"],
)
def test_the_daemon_backs_off_then_exits_for_systemd_and_stays_one_alarm(station, setting, cause):
    station.ni.set(**setting)
    for _ in range(2):
        daemon = station.launch("run")
        assert daemon.wait() == 1
        assert [entry["wait_s"] for entry in daemon.logged("retrying")] == [0.01, 0.02, 0.04, 0.08, 0.16, 0.32]
        assert not daemon.logged("armed")
    [outage] = [interval for interval in station.blind() if interval.end_s is None]
    assert cause in outage.cause


def test_a_crash_inside_the_driver_is_recorded_as_downtime(station):
    station.operate("normal")
    daemon = station.start()
    daemon.wait_for("operation")
    station.ni.do("crash")
    assert daemon.wait() == -signal.SIGSEGV
    station.start()
    [down] = until(lambda: [interval for interval in station.blind() if interval.cause == "the daemon died"])
    assert down.start_s <= daemon.arrived_s[-1] + 2 < down.end_s + 2
