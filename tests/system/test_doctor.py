import pytest

from tests.support.standin import frames, operation


def test_doctor_passes_a_working_rig_and_its_tap_and_trigger_test(station):
    """The sensor is still powered from the last run, and the working folder has a .env that nidaqmx cannot read."""
    station.configure(device={"settle_s": 4})
    (station.config.parent / ".env").write_bytes(b"\xff\xfe")
    station.ni.do("rest 160000")
    station.operate("normal")
    station.ni.do("rest 30000")
    done = station.daqmon("doctor", "--live", 1.5, cwd=station.config.parent)
    for text in ("NI 9234 cDAQ1Mod1", "/cDAQ1/PFI0", "bias step", "felt a tap", "1 command(s) seen", "reaches 4.0"):
        assert text in done.stdout
    assert "V, 1 seen" in done.stderr


def test_doctor_says_what_to_do(station):
    stuck = frames(samples=70_000)
    stuck[:, 3] = 4
    station.ni.do("sensor 0 0.02 0 3", station.ni.stored(stuck))
    found = station.daqmon("doctor", code=1).stdout
    assert "FAIL  sensor A: mains hum of 3 g at rest; check the shield" in found
    assert "FAIL  command: rests at 4.00 V" in found
    station.ni.set(absent=1)
    assert "check its power and cable" in station.daqmon("doctor", code=1).stdout


def test_doctor_fails_an_empty_input_a_reversed_command_a_missing_one_and_a_dead_thermometer(station):
    station.configure(
        device={"settle_s": 4},
        sensor=[{"name": "A"}, {"name": "B", "input": 1}],
        trigger={"closing_input": 2},
        conditions={"temperature_file": "w1"},
    )
    (station.config.parent / "w1").write_text("85000")
    station.ni.set(empty=1, loop_flag=1)
    station.ni.do("rest 160000", station.ni.stored(-frames(station.vibration())), "rest 30000")
    failed = [line for line in station.daqmon("doctor", "--live", 1, code=1).stdout.splitlines() if "FAIL" in line]
    wanted = [
        "85 °C is not a real reading",
        "sensor B: the module finds input 1 open",
        "sensor B: no bias appeared",
        "sensor B: felt no tap",
        "command: went the wrong way",
        "no command seen",
        "no closing command seen",
    ]
    assert all(text in line for text, line in zip(wanted, failed, strict=True)), failed


def test_doctor_passes_a_shared_probe_and_a_thermometer(station):
    trigger = {"closing_input": 3, "amperes_per_volt": 10}
    station.configure(trigger=trigger, conditions={"temperature_file": "w1"})
    (station.config.parent / "w1").write_text("-3500")
    station.ni.do("rest 52000")
    station.ni.play(operation(trigger=trigger), operation(action="close", trigger=trigger))
    station.ni.do("rest 30000")
    found = station.daqmon("doctor", "--live", 2).stdout
    for text in ("thermometer: -3.5 °C", "ok    command: reaches 2.5", "ok    closing command: reaches 2.0"):
        assert text in found


@pytest.mark.parametrize("stays_charged", [0, 1])
def test_a_missing_bias_step_is_an_alarm_only_once_doctor_has_seen_one_on_a_warm_start(station, stays_charged):
    station.configure(device={"settle_s": 3})
    station.ni.set(stays_charged=stays_charged)
    station.ni.do("rest 3000000")
    assert "sensor A: a 5.0 V bias step at switch-on" in station.daqmon("doctor").stdout

    # With a charged input, a healthy sensor looks just like this empty one.
    if not stays_charged:
        station.ni.set(empty=0)
    daemon = station.start()
    daemon.stop()
    found = station.daqmon("doctor", code=0 if stays_charged else 1).stdout
    if stays_charged:
        assert "note  sensor A: no bias step" in found
        assert "sensor A: no bias step" in daemon.logged("armed")[0]["notes"][0]
        assert not daemon.logged("alarm")
    else:
        assert "FAIL  sensor A: no bias appeared" in found
        assert "no bias appeared" in daemon.logged("alarm", alarm="sensor A")[0]["message"]
