"""train, diagnose, evaluate, inspect and export."""

import csv
import os
import pty
import signal
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from tests.support.processes import FAST, Process, command, daqmon, json_lines, run, start, until
from tests.support.signals import made, write_wavs


def test_training_twice_writes_the_same_file(dataset_folder, model_file, tmp_path):
    daqmon("train", dataset_folder, "--out", tmp_path / "again.json")
    assert (tmp_path / "again.json").read_bytes() == model_file.read_bytes()


def test_one_bad_file_does_not_stop_a_batch(model_file, tmp_path):
    good, silent = write_wavs(tmp_path, [*made("normal", 1, seed=9), np.zeros(3_840)])
    assert [row["verdict"] for row in json_lines("diagnose", "--model", model_file, good, silent)] == [
        "normal",
        "unassessed",
    ]
    rows = json_lines("diagnose", "--model", model_file, tmp_path / "none.wav", good, code=1)
    assert [(Path(row["file"]).name, row["reason"]) for row in rows] == [
        ("none.wav", "no such file"),
        ("000.wav", None),
    ]


def test_workers_give_the_results_of_one_process_in_the_same_order(model_file, tmp_path):
    paths = write_wavs(tmp_path, [*made("normal", 6, seed=9), *made("core_jam", 6, seed=9)])
    words = ("diagnose", "--model", model_file, *paths, tmp_path / "none.wav")
    at_once = "from daqmon.base import batches; batches._WORTH_FORKS_S = 0"
    two_cores = FAST | {"LOKY_MAX_CPU_COUNT": "2"}  # with the same VMD kernel as this process
    assert json_lines(*words, code=1, patch=at_once, env=two_cores) == json_lines(*words, code=1)


IN_FORKS = """
import multiprocessing, os, signal, time
from daqmon.base import batches
batches._WORTH_FORKS_S = 0
"""
IN_THE_CALLERS_POOL = """
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.apply(batches.parallel_map, (abs, range(-6, 0), "")))
"""
WITH_A_KILLED_WORKER = """
def work(item):
    if item == 2:
        time.sleep(600)
    if item == 3:
        os.kill(os.getpid(), signal.SIGKILL)
    time.sleep(batches._CHUNK_S)

signal.signal(signal.SIGTERM, lambda *_: None)
batches.parallel_map(work, range(6), "")
"""
WITH_CTRL_C = """
def work(item):
    if item == 3:
        busy.wait()
        os.killpg(0, signal.SIGINT)
    if item >= 2:
        busy.set()
        time.sleep(600)
    time.sleep(batches._CHUNK_S)

os.setsid()
busy = multiprocessing.get_context("fork").Event()
signal.signal(signal.SIGINT, signal.default_int_handler)
batches.parallel_map(work, range(9), "")
"""


@pytest.mark.parametrize(
    ("script", "printed"),
    [
        (IN_THE_CALLERS_POOL, "[6, 5, 4, 3, 2, 1]"),
        (WITH_A_KILLED_WORKER, "a worker process died"),
        (WITH_CTRL_C, "KeyboardInterrupt"),
    ],
    ids=["in the caller's pool", "a killed worker", "Ctrl-C during long items"],
)
def test_a_batch_ends_whatever_the_calling_program_has_set_up(script, printed):
    done = run([sys.executable, "-c", IN_FORKS + script], {"LOKY_MAX_CPU_COUNT": "2"})
    assert printed in done.stdout + done.stderr


def test_judging_one_file_loads_no_library_that_it_does_not_use(model_file, tmp_path):
    [path] = write_wavs(tmp_path, made("normal", 1, seed=9))
    report = "import atexit, sys; atexit.register(lambda: print(*sys.modules))"
    loaded = daqmon("diagnose", "--model", model_file, path, patch=report, env=FAST).stdout.split()
    assert "soundfile" in loaded
    assert not {"joblib", "nptdms", "numba", "rich", "scipy.io", "scipy.signal", "sklearn"} & set(loaded)


def test_a_level_that_is_off_by_the_size_of_g_gets_a_hint_at_the_unit(model_file, tmp_path):
    paths = write_wavs(tmp_path, [gain * made("normal", 1, seed=9)[0] for gain in (9.81, 3)])
    rows = json_lines("diagnose", "--model", model_file, *paths)
    assert ["m/s²" in row["evidence"][-1] for row in rows] == [True, False]
    assert json_lines("diagnose", "--model", model_file, paths[0], "--unit", "m/s2")[0]["verdict"] == "normal"


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("train . --out model.json", "subfolder named normal"),
        ("train few --out model.json", "3 usable, at least 5"),
        ("train few --out model.json --method svm", "unknown method"),
        ("train few --out nowhere/model.json", "no folder nowhere"),
        ("diagnose --model few/normal/000.wav few", "not a daqmon model"),
        ("run --config none.toml", "none.toml: No such file"),
        ("run --replay few/normal/000.wav --state-dir state", "command on a channel"),
        ("events --state-dir few", "no archive"),
    ],
)
def test_a_mistake_gets_one_line_and_loses_nothing(tmp_path, words, cause):
    write_wavs(tmp_path / "few/normal", made("normal", 3))
    (tmp_path / "model.json").write_text("the old model")
    assert cause in daqmon(*words.split(), cwd=tmp_path, code=1).stderr.splitlines()[-1]
    assert (tmp_path / "model.json").read_text() == "the old model"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["few", "model.json"]


def test_evaluate_compares_methods_by_group_with_a_progress_bar(tmp_path):
    for label, count in [("normal", 11), ("core_jam", 5)]:
        for seed, group in enumerate(["spring", "autumn"]):
            write_wavs(tmp_path / label / group, made(label, count, seed))
    screen, terminal = pty.openpty()
    words = command("evaluate", tmp_path, "--by-group", "--method", "aligned-mlc", "--method", "vmd-mlc")
    with (tmp_path / "table.log").open("w") as table:
        evaluation = start(words, table.fileno(), terminal, {"TERM": "xterm"})
    os.close(terminal)
    drawn = b""
    with suppress(OSError), open(screen, "rb", 0) as shown:  # noqa: PTH123 (a descriptor)
        while part := shown.read(4_096):
            drawn += part
    assert evaluation.wait() == 0
    output = (tmp_path / "table.log").read_text()
    assert b"aligned-mlc trials" in drawn
    assert "core_jam (unseen)" in output
    [row] = [line for line in output.splitlines() if line.startswith("false alarms")]
    assert "0.0 (0.0 to 15.4; 22 records)" in row
    assert row.count("records") == 2


def test_export_writes_every_event_and_a_list_that_a_spreadsheet_will_not_run(station, tmp_path):
    station.operate("normal", "normal")
    assert station.launch("run", "--operations", 2).wait() == 0
    station.daqmon("label", 2, "=cmd|calc")
    station.daqmon("export", "--all", "--format", "comtrade", "--out", tmp_path / "out")
    assert len(list((tmp_path / "out").iterdir())) == 5
    rows = list(csv.DictReader((tmp_path / "out/events.csv").read_text("utf-8-sig").splitlines()))
    assert [row["label"] for row in rows] == ["", "'=cmd|calc"]
    assert "already there as event 1" in station.daqmon("import", tmp_path / "out").stdout
    shown = json_lines("inspect", *tmp_path.glob("out/event-000001-*.cfg"))[1]
    assert {key: shown[key] for key in ("name", "unit", "rate_hz", "samples", "peak", "dialect", "command_ms")} == {
        "name": "command",
        "unit": "V",
        "rate_hz": 25_600,
        "samples": 5_120,
        "peak": pytest.approx(4, abs=0.02),
        "dialect": "COMTRADE 1999",
        "command_ms": 50,
    }


# With a second thread it does not fork, and starts new interpreters and a tracker, as on Windows.
A_THREAD = "import threading; threading.Thread(target=threading.Event().wait, daemon=True).start()"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.parametrize(("before", "processes"), [("", 2), (A_THREAD, 3)], ids=["forks", "interpreters"])
def test_an_interrupted_batch_ends_with_its_workers(tmp_path, number, before, processes):
    write_wavs(tmp_path / "normal", made("normal", 11))
    # As at a terminal: a shell's background job, which a test run may be, inherits Ctrl-C ignored.
    listening = f"import signal; signal.signal(signal.SIGINT, signal.default_int_handler); {before}"
    with Process("evaluate", tmp_path, "--trials", 1_000, patch=listening, env={"LOKY_MAX_CPU_COUNT": "2"}) as batch:
        children = Path(f"/proc/{batch.popen.pid}/task/{batch.popen.pid}/children")
        until(lambda: len(children.read_text().split()) >= processes, "two workers")
        done = len(batch.lines)
        until(lambda: len(batch.lines) > done, "their first results")
        batch.popen.send_signal(number)
        assert batch.wait()  # which reads its output to the end, as no worker still holds that open
