"""Runs docs/python.md as it is written."""

import csv
import re
import shlex
from pathlib import Path

import matplotlib
import pytest

from tests.support.processes import daqmon

MANUAL = (Path(__file__).parents[2] / "docs/python.md").read_text()


def test_the_walk_through_from_a_folder_to_a_model_that_the_daemon_loads(tmp_path, monkeypatch, capsys):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    names = {}
    makes_a_folder, *blocks = re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)
    exec(makes_a_folder, {})  # apart, since a reader with a folder skips it
    for block in blocks:
        exec(block, names)
    assert names["scores"].mean() > 0.9
    assert "known_fault core_jam: starts" in capsys.readouterr().out
    assert (tmp_path / "modes.png").read_bytes().startswith(b"\x89PNG")
    diagnosed, logged = (daqmon(*shlex.split(line)).stdout for line in re.findall(r"\$ daqmon (.*)", MANUAL))
    assert "known_fault core_jam" in diagnosed
    assert "verdict=normal" in logged

    daqmon("features", "recordings", "--out", "table.csv")
    rows = list(csv.DictReader((tmp_path / "table.csv").read_text().splitlines()))
    assert list(rows[0]) == ["file", "label", *names["model"].get_feature_names_out()]
    assert [row["label"] for row in rows] == names["y"].tolist()
    [row] = csv.DictReader(daqmon("features", "--model", "model.json", "recordings/core_jam/0.wav").stdout.splitlines())
    values = [float(cell or "nan") for cell in list(row.values())[2:]]
    assert values == pytest.approx(names["model"].features(names["X"][:1])[0], abs=1e-3, nan_ok=True)
