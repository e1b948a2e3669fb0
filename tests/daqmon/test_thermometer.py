import os
import threading
import time

import pytest

from daqmon.base.errors import DaqmonError
from daqmon.rig import thermometer
from daqmon.rig.thermometer import read_temperature_c
from tests.support.processes import daqmon, until
from tests.support.scene import Played, Scene
from tests.support.streaming import StreamRunner, Wires, run_stream


def one_wire(millidegrees, check="YES", data="72 01 4b 46 7f ff 0e 10 57"):
    return f"{data} : crc=57 {check}\n{data} t={millidegrees}\n"


def written(folder, name, text, encoding="utf-8"):
    path = folder / name
    path.parent.mkdir(exist_ok=True)
    # By a rename, or the polling thread could find the file empty, and report that as another failure.
    draft = path.with_name("draft")
    draft.write_text(text, encoding=encoding)
    draft.replace(path)
    return path


@pytest.mark.parametrize(
    ("name", "text", "degrees"),
    [
        ("w1_slave", one_wire(23_125), 23.125),
        ("w1_slave", one_wire(-62), -0.062),
        ("temperature", "-12500\n", -12.5),
        ("28-0123456789ab/temperature", "62\n", 0.062),
        ("temp1_input", "41000\n", 41),
        ("temp1_input", "0\n", 0),
        ("temp2_input", "-50\n", -0.05),
        ("temperature", "23\n", 23),
        ("outside.txt", "\ufeff−7,5 °C\r\n", -7.5),
    ],
)
def test_each_kind_of_file_is_read(tmp_path, name, text, degrees):
    assert read_temperature_c(written(tmp_path, name, text)) == degrees


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (one_wire(85_000), "85 °C is not"),
        ("85000", "85 °C is not"),
        ("-127", "-127 °C is not"),
        ("500", "500 °C is not"),
        (one_wire(23_125, "NO"), "damaged"),
        (one_wire(0, data="00 00 00 00 00 00 00 00 00"), "damaged"),
        *((text, "does not hold") for text in ("", "nan", "70 F", "12\n13")),
    ],
)
def test_what_is_no_reading_is_refused(tmp_path, text, cause):
    with pytest.raises(DaqmonError, match=cause):
        read_temperature_c(written(tmp_path, "t", text))


def test_a_stale_or_missing_file_is_refused(tmp_path):
    path = written(tmp_path, "t", "20")
    os.utime(path, (0, time.time() - 7_200))
    with pytest.raises(DaqmonError, match=r"2\.0 hours ago"):
        read_temperature_c(path)
    with pytest.raises(DaqmonError, match="no such file"):
        read_temperature_c(tmp_path / "absent")


def test_captures_carry_the_latest_reading_and_a_failure_is_a_warning(tmp_path, monkeypatch):
    monkeypatch.setattr(thermometer, "_FILE_POLL_S", 0.01)
    wires = Wires(0.5)
    wires.open(0.1)
    runner = StreamRunner(conditions={"temperature_file": written(tmp_path, "t", "-4.5")})

    def captured_c():
        return runner.run_stream(*wires.blocks()).captures[-1].context.conditions.temperature_c

    until(lambda: captured_c() == -4.5)
    written(tmp_path, "t", "85")
    until(lambda: captured_c() is None)
    until(lambda: runner.run_stream(*wires.blocks()).conditions)
    [warning] = runner.conditions
    assert (warning.key, warning.critical, "85 °C is not a real" in warning.problem) == ("thermometer", False, True)
    written(tmp_path, "t", "7")
    until(lambda: captured_c() == 7 and runner.alarms == ["thermometer", "-thermometer"])
    runner.stream.close()


def test_a_read_that_hangs_does_not_hold_up_a_capture(tmp_path, monkeypatch):
    released, wires = threading.Event(), Wires(0.5)
    monkeypatch.setattr(thermometer, "read_temperature_c", lambda _: released.wait())
    wires.open(0.1)
    result = run_stream(wires, conditions={"temperature_file": tmp_path / "t"})
    assert result.captures[0].context.conditions.temperature_c is None
    result.stream.close()
    released.set()


def test_a_model_that_cannot_use_the_thermometer_says_so(tmp_path, capfd, model_file):
    config = tmp_path / "daqmon.toml"
    config.write_text(f"conditions.temperature_file = '{written(tmp_path, 't', '-4.5')}'")
    for options, is_said in ([], False), (["--config", config], True):
        played = Played(Scene(1), tmp_path, capfd, "--model", model_file, *options)
        said = daqmon("status", "--state-dir", played.state, code=2).stdout
        assert ("trained without the thermometer" in said) == is_said
