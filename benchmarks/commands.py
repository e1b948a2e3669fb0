"""The time that commands and Python's readers take as whole processes, in a user's default environment.

    python -m benchmarks.commands [--beside CHECKOUT] [--only WORDS]

`--beside` names another checkout that has its own `.venv`, such as the last release's, to run the same on.
"""

import os
import resource
import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np
from scipy.signal import resample_poly

from benchmarks.common import table
from tests.support import instruments
from tests.support.processes import PLAIN
from tests.support.signals import KNOWN, RATE_HZ, made, write_wavs

# In order, since some use the model or the archive that an earlier one made. Each has how often to run it.
TRAIN, IMPORT = "-m daqmon train ../dataset --out model.json", "-m daqmon import ../dataset --state-dir state"
CASES = {
    "`--help`": ("-m daqmon --help", 5),
    "`train` on 60 files": (TRAIN, 1),
    "`diagnose` on one file": ("-m daqmon diagnose --model model.json ../many/000.wav", 5),
    "`diagnose` on one TDMS file": ("-m daqmon diagnose --model model.json ../one.tdms", 3),
    "`diagnose` on one file at 51.2 kS/s": ("-m daqmon diagnose --model model.json ../resampled/000.wav", 3),
    "`diagnose` on 1,000 files": ("-m daqmon diagnose --model model.json ../many", 1),
    "`diagnose` on 200 CSV files": ("-m daqmon diagnose --model model.json ../tables", 1),
    "`features` of 200 CSV files": ("-m daqmon features --model model.json ../tables", 1),
    "`inspect`": ("-m daqmon inspect ../one.cfg", 3),
    "`compare`": ("-m daqmon compare ../dataset/normal ../dataset/core_jam", 1),
    "`import` of 60 files": (IMPORT, 1),
    "`events`": ("-m daqmon events --state-dir state", 3),
    "`status`": ("-m daqmon status --state-dir state", 3),
    "`export --all`": ("-m daqmon export --all --out exports --state-dir state", 1),
    "`read_recording`": ("-c __import__('daqmon').read_recording('../many/000.wav')", 3),
    "`read_folder` of 1,000 files": ("-c __import__('daqmon').read_folder('../large')", 1),
    "`read_operations` of 60": ("-c list(__import__('daqmon').read_operations('state'))", 3),
}


def write_inputs(folder):
    for label in KNOWN:
        write_wavs(folder / "dataset" / label, made(label))
    signals = [*made("normal", 900, seed=21), *made("core_jam", 100, seed=21)]
    write_wavs(folder / "many", signals)
    shutil.copytree(folder / "many", folder / "large/normal")
    write_wavs(folder / "resampled", [resample_poly(signals[0], 2, 1)], 2 * RATE_HZ)
    instruments.tdms(folder / "one", signals[0], 0)
    instruments.comtrade(folder / "one", signals[0], 0)
    (folder / "tables").mkdir()
    for number, signal in enumerate(signals[:200]):
        columns = np.column_stack([np.arange(len(signal)) / RATE_HZ, signal])
        np.savetxt(folder / f"tables/{number}.csv", columns, "%.7f", ",", header="time (s),A (g)", comments="")


def default_environment(extra, bytecode):
    """As a user has it: no limit on threads, and compiled modules that are kept, though not in either checkout."""
    kept = {name: value for name, value in os.environ.items() if name in ("PATH", "HOME", "LANG")}
    return kept | extra | {"PYTHONPYCACHEPREFIX": str(bytecode), "NUMBA_CACHE_DIR": str(bytecode)}


def timed_s(python, words, folder, env):
    """The wall time and the CPU time of one run, its workers included."""
    began_s, before = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run([python, *words.split()], cwd=folder, env=env, capture_output=True, text=True, check=False)
    wall_s, after = time.perf_counter() - began_s, resource.getrusage(resource.RUSAGE_CHILDREN)
    assert done.returncode == 0 or (" status " in words and done.stdout), done.stderr  # its code is the state
    return wall_s, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def best_times_s(python, cases, folder, env):
    """The least wall and CPU time of each case, after a round that compiles the modules and makes the model."""
    folder.mkdir()
    for words in (TRAIN, IMPORT.replace("dir state", "dir warm"), CASES["`diagnose` on one file"][0]):
        timed_s(python, words, folder, env)
    if IMPORT not in [words for words, _ in cases.values()]:
        (folder / "warm").rename(folder / "state")
    return [
        np.min([timed_s(python, words, folder, env) for _ in range(runs)], axis=0) for words, runs in cases.values()
    ]


@click.command()
@click.option("--beside", type=click.Path(exists=True, path_type=Path, resolve_path=True), metavar="CHECKOUT")
@click.option("--only", default="", metavar="WORDS", help="Only the cases with these words in their names.")
@click.option("--install", "installs", type=click.Choice(["plain", "fast"]), multiple=True, default=["plain", "fast"])
def main(beside, only, installs):
    cases = {name: case for name, case in CASES.items() if only in name}
    with TemporaryDirectory() as name:
        scratch = Path(name)
        write_inputs(scratch)
        for install in installs:
            env = default_environment(PLAIN if install == "plain" else {}, scratch / "bytecode")
            ours = best_times_s(sys.executable, cases, scratch / install, env)
            headings = ["", "s", "CPU s"]
            rows = [[case, f"{wall_s:.2f}", f"{cpu_s:.2f}"] for case, (wall_s, cpu_s) in zip(cases, ours, strict=True)]
            if beside:
                theirs = best_times_s(beside / ".venv/bin/python", cases, scratch / f"{install}-beside", env)
                headings += ["s, beside", "CPU s, beside", "times as fast"]
                for row, (wall_s, _), (their_wall_s, their_cpu_s) in zip(rows, ours, theirs, strict=True):
                    row += [f"{their_wall_s:.2f}", f"{their_cpu_s:.2f}", their_wall_s / wall_s]
            table(f"Whole processes, {install} install (synthetic)", headings, rows)


if __name__ == "__main__":
    main()
