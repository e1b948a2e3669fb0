"""The manual's commands on Windows Python, under Wine. `.ci/windows` sets that up, and then runs this file."""

import json
import os
import pty
import re
import shlex
import signal
import subprocess
import termios
import threading
from contextlib import closing, suppress
from http.client import HTTPConnection
from pathlib import Path

import pytest
from pymodbus.client import ModbusTcpClient

from tests.support import signals, standin
from tests.support.manual import assert_shows, steps, toml_block
from tests.support.masters import Dnp3Master, Iec104Client
from tests.support.processes import Process, until
from tests.support.serving import EVERY_PROTOCOL, Served
from tests.support.station import Station

DOCS = Path(__file__).parents[2] / "docs"
PATIENCE_S = 600
DAQMON = ("python", "-m", "daqmon")  # with no launcher in between, for commands that are sent a signal


def wine(*words, cwd, code=0, env=None):
    """Run a Windows program to its end, and return all that it printed."""
    done = subprocess.run(
        ["wine", *map(str, words)],
        cwd=cwd,
        env=os.environ | (env or {}),
        input=b"",
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        timeout=PATIENCE_S,
    )
    output = done.stdout.decode().replace("\r\n", "\n")
    assert "Traceback" not in output, output
    assert done.returncode == code, output
    return output


class InConsole(Process):
    """A command left running in a console, which Wine shows on a terminal."""

    def __init__(self, *words, cwd, env=None):
        self.lines = []
        self._terminal, device = pty.openpty()
        termios.tcsetwinsize(device, (50, 1_000))  # so that no line is folded
        self.popen = subprocess.Popen(
            ["setsid", "--ctty", "wine", *DAQMON, *map(str, words)],
            cwd=cwd,
            env=os.environ | {"LC_ALL": "C.UTF-8"} | (env or {}),
            stdin=device,
            stdout=device,
            stderr=device,
        )
        os.close(device)
        self._reader = threading.Thread(target=self._collect, daemon=True)
        self._reader.start()

    def _collect(self):
        with suppress(OSError), open(self._terminal, "rb", closefd=False) as screen:
            for line in screen:
                text = re.sub(r"\x1b\[(\d+)C", lambda move: " " * int(move[1]), line.decode())
                self.lines.append(re.sub(r"\x1b\[[\d;?]*[A-Za-z]", "", text).strip())

    def _await(self, find, what):
        until(lambda: not self._reader.is_alive() or find(), lambda: f"{what} in:\n{self.output}", PATIENCE_S)
        return super()._await(find, what)

    def press_ctrl_c(self):
        os.write(self._terminal, b"\x03")
        return self.wait(PATIENCE_S)

    def __exit__(self, *_):
        with suppress(ProcessLookupError):
            os.killpg(self.popen.pid, signal.SIGKILL)
        self.popen.wait()
        self._reader.join(PATIENCE_S)
        os.close(self._terminal)


@pytest.fixture(scope="session")
def library():
    """The stand-in, where NI's installer puts the real library."""
    return standin.build_for_windows(Path(os.environ["WINEPREFIX"], "drive_c/windows/system32"))


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "Umspannwerk Süd").mkdir()
    return tmp_path / "Umspannwerk Süd"


@pytest.fixture
def station(library, tmp_path):
    with Station(library, tmp_path) as made:
        yield made


def test_the_visit(station, folder):
    page = DOCS / "site-visit.md"
    (folder / "cb1.toml").write_text(toml_block(page))
    for words, shown in steps(page):
        station.play_the_visit(words)
        output = wine("daqmon", *words, cwd=folder, env=station.ni.environment)
        assert_shows(words, output.replace("\\", "/"), shown)
    assert len(list((folder / "2026").iterdir())) == 3
    assert "above the damper" in (folder / "report.html").read_text()


def test_ctrl_c_ends_a_recording_and_keeps_its_trip(station, tmp_path):
    station.operate("normal")
    words = ("record", "--config", station.config.name, "--operations", 3, "--out", "visit")
    with InConsole(*words, cwd=tmp_path, env=station.ni.environment) as recording:
        recording.wait_for_text("opening: start")
        assert recording.press_ctrl_c() == 0
    assert "recorded 1 operation of 3" in recording.output
    assert [path.suffix for path in (tmp_path / "visit").iterdir()] == [".tdms"]


def test_messages_name_ni_max(station, tmp_path):
    words, env = ("daqmon", "doctor", "--config", station.config.name), station.ni.environment
    station.ni.set(absent=1)
    assert "a name that NI MAX lists" in wine(*words, cwd=tmp_path, env=env, code=1)
    no_driver = {"NIDAQMX_C_LIBRARY": "nicaiu"}  # NI's other library, for which there is no stand-in
    assert "which includes NI MAX" in wine(*words, cwd=tmp_path, env=no_driver, code=1)


def test_training_and_diagnosis_with_a_wildcard(folder):
    for label in ("normal", "core_jam"):
        signals.write_wavs(folder / "set" / label, signals.made(label, 12))
    wine("daqmon", "train", "set", "--out", "model.json", cwd=folder)
    # Windows' shells leave a wildcard to the program.
    output = wine("daqmon", "diagnose", "--model", "model.json", "--json", r"set\core_jam\*.wav", cwd=folder)
    found = [json.loads(line) for line in output.splitlines() if line.startswith("{")]
    assert [one["fault"] for one in found] == ["core_jam"] * 12


def test_syncing_keeps_a_last_byte_that_would_end_a_text_file(folder):
    (folder / "capture").write_bytes(b"samples\x1a")
    script = "from pathlib import Path; from daqmon.base.system import sync; sync(Path('capture'))"
    wine("python", "-c", script, cwd=folder)
    assert (folder / "capture").read_bytes() == b"samples\x1a"


def test_a_batch_can_use_workers(folder):
    batch = "from daqmon.base.batches import _in_new_interpreters as run; print(list(run(abs, [-1, -2])))"
    assert "[1, 2]" in wine("python", "-c", batch, cwd=folder, env={"LOKY_MAX_CPU_COUNT": "2"})


def test_the_simulated_daemon_is_served_refuses_a_second_and_stops_at_ctrl_c(folder):
    (folder / "cb.toml").write_text('breaker = "Süd Ω"\nstate_dir = "state"\n[limits]\nfree_disk_mb = 0\n')
    config = ("--config", "cb.toml")
    # Some installers leave this in the registry, and a browser then refuses the page's script.
    wine("reg", "add", r"HKCR\.js", "/v", "Content Type", "/d", "text/plain", "/f", cwd=folder)
    with InConsole("run", "--simulate", *config, "--state-dir", "state", cwd=folder) as daemon:
        daemon.wait_for_text('"Süd Ω" .* operation id=1 ')
        second = wine("daqmon", "run", "--simulate", *config, "--state-dir", "state", cwd=folder, code=1)
        assert "another daqmon is already running" in second

        with InConsole("serve", "--port", 0, *EVERY_PROTOCOL, *config, "--serve-dir", "serve", cwd=folder) as process:
            served = Served.by(process)
            for path in ("/", "/history", "/trend", "/operation-1"):
                status, body = served.get(path)
                assert (status, "Süd Ω" in body.decode()) == (200, True)
            with closing(HTTPConnection("127.0.0.1", served.port, timeout=PATIENCE_S)) as connection:
                connection.request("HEAD", "/static/page.js")
                assert connection.getresponse().headers.get_content_type() == "text/javascript"
            until(lambda: served.metrics()["daqmon_monitor_failed"] == 0, "the daemon to show as alive", PATIENCE_S)
            with ModbusTcpClient("127.0.0.1", port=served.modbus_port, timeout=60) as client:
                assert client.read_input_registers(0).registers
            with Dnp3Master(served.dnp3_port) as master, Iec104Client(served.iec104_port) as client:
                assert len(master.read()) == len(client.read()) > 0
            assert process.press_ctrl_c() == 0

        assert daemon.press_ctrl_c() == 0
    assert " shutdown " in daemon.output
    assert "opening" in wine("daqmon", "show", 1, *config, cwd=folder)


def test_the_python_walk_through(folder):
    manual = (DOCS / "python.md").read_text()
    (folder / "walk.py").write_text("\n".join(re.findall(r"```python\n(.*?)```", manual, re.DOTALL)))
    assert "known_fault core_jam" in wine("python", "-X", "utf8", "walk.py", cwd=folder, env={"MPLBACKEND": "agg"})
    assert (folder / "modes.png").read_bytes().startswith(b"\x89PNG")
    for line in re.findall(r"\$ daqmon (.*)", manual):
        wine("daqmon", *shlex.split(line), cwd=folder)
