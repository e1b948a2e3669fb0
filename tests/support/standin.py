"""Build the stand-in NI library, and drive it. standin.c lists its instructions."""

import ctypes.util
import itertools
import subprocess
from pathlib import Path

import numpy as np

from daqmon_drivers.settings import Step, Trigger
from daqmon_drivers.sim.breaker import SimulatedBreaker, rest_v

LEAD_SAMPLES = 2_560
COMMAND_SAMPLES = 1_024


def build(folder):
    # Under the real driver's name, where that is installed, so that the stand-in is loaded in its place.
    library = folder / (ctypes.util.find_library("nidaqmx") or "libnidaqmx.so")
    source = Path(__file__).with_name("standin.c")
    flags = ["-O2", "-shared", "-fPIC", f"-Wl,-soname,{library.name}"]
    subprocess.run(["cc", *flags, "-o", library, source, "-lm"], check=True)
    return library


def build_for_windows(folder):
    library = folder / "nicai_utf8.dll"
    source = Path(__file__).with_name("standin.c")
    flags = ["-O2", "-shared", "-static"]
    subprocess.run(["x86_64-w64-mingw32-gcc", *flags, "-o", library, source, "-lpthread"], check=True)
    return library


def frames(*sensors_g, commands=(0,), samples=10_240):
    """Vibration from a tenth of a second in, and a command pulse at each of `commands`, counted from there."""
    rows = np.zeros((LEAD_SAMPLES + samples, 5), dtype=np.float32)
    for at in commands:
        rows[LEAD_SAMPLES + at :][:COMMAND_SAMPLES, 3:] = 4.0
    for column, signal in enumerate(sensors_g):
        rows[LEAD_SAMPLES:, column] = np.pad(signal, (0, max(samples - len(signal), 0)))[:samples]
    return rows


def operation(condition="normal", *, poles="A", trigger=None, rng=None, rest=12_800, **step):
    """Frames of one step of the simulated breaker (`signals.BREAKER` is its first pole), wired as `trigger` says.

    operation("core_jam", action="reclose", stage="close_open", poles="ABC", trigger={"closing_input": 3})
    """
    wiring = Trigger(**trigger or {})
    signals = SimulatedBreaker(7, poles, wiring).play(
        Step(condition=condition, **step), rng or np.random.default_rng(0)
    )
    rows = np.zeros((LEAD_SAMPLES + signals.sensors_g.shape[1] + rest, 5), dtype=np.float32)
    columns = [*range(len(poles)), *(wiring.inputs if wiring.mode == "analog" else [4])]
    rows[LEAD_SAMPLES:][: signals.sensors_g.shape[1], columns] = np.vstack([signals.sensors_g, signals.commands_v]).T
    rows[:, columns[len(poles) :]] += rest_v(wiring.as_streamed)
    return rows


class StandIn:
    """The stand-in NI library's script of instructions, and its record of calls."""

    def __init__(self, library, folder):
        self.folder = folder
        self.environment = {"LD_LIBRARY_PATH": str(library.parent), "NI_STANDIN_DIR": str(folder)}
        self._numbers = itertools.count()
        folder.mkdir(parents=True)
        for name in ("script", "calls", "position"):
            (folder / name).touch()

    def set(self, **settings):
        for name, value in settings.items():
            (self.folder / name).write_text(str(value))

    def do(self, *lines):
        with (self.folder / "script").open("a") as script:
            script.write("".join(f"{line}\n" for line in lines))

    def stored(self, rows):
        """The instruction that plays these frames."""
        name = f"{next(self._numbers)}.f32"
        rows.astype(np.float32).tofile(self.folder / name)
        return f"play {name}"

    def play(self, *pieces):
        self.do(*map(self.stored, pieces))

    def calls(self, name):
        """The fields of each call of that name so far."""

        def value(text):
            return float(text) if text.lstrip("-")[0].isdigit() else text

        lines = (line.split() for line in (self.folder / "calls").read_text().splitlines())
        return [
            {key: value(text) for key, text in (f.split("=") for f in line[1:])} for line in lines if line[0] == name
        ]
