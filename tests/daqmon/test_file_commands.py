"""What the commands that read files do with their options."""

import pytest

from daqmon.cli.files import _settings
from daqmon.files.read_options import ReadOptions
from tests.support import instruments
from tests.support.processes import daqmon
from tests.support.signals import made, trained, write_wavs

[SIGNAL] = made("normal", 1, seed=9)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    write_wavs(folder / "set/normal", [SIGNAL])
    (folder / "link.wav").symlink_to(folder / "set/normal/000.wav")
    instruments.comtrade(folder / "pair", SIGNAL, 0)
    trained().save(folder / "model.json")
    (folder / "conditions.csv").write_text("file,temperature_c\n")
    (folder / "daqmon.toml").write_text("[trigger]\nwindow_ms = 300\n")
    (folder / "daemon.status").write_text("{}")
    return folder


@pytest.mark.parametrize(
    ("command", "out"),
    [
        ("features --model model.json set/normal/000.wav", "set/normal/000.wav"),
        ("features --model model.json link.wav", "set/normal/000.wav"),
        ("features --model model.json link.wav", "model.json"),
        ("features --model model.json pair.cfg", "pair.dat"),
        ("features set", "set/../set/normal/000.wav"),
        ("train set --conditions conditions.csv", "conditions.csv"),
        ("train set --sister model.json", "model.json"),
        ("compare set link.wav", "link.wav"),
        ("report --config daqmon.toml", "daqmon.toml"),
        ("report --state-dir .", "daemon.status"),
    ],
)
def test_no_command_writes_over_its_input(folder, command, out):
    before = (folder / out).read_bytes()
    assert "will not write over" in daqmon(*command.split(), "--out", out, cwd=folder, code=1).stderr
    assert (folder / out).read_bytes() == before


def test_a_feature_table_among_the_recordings_is_written_afresh(folder):
    for _ in range(2):
        daqmon("features", "--model", "model.json", "set", "--out", "set/features.csv", cwd=folder)
    assert len((folder / "set/features.csv").read_text().splitlines()) == 2


@pytest.mark.parametrize(("given_ms", "used_ms"), [(None, 300), (150, 150), (200, 200)])
def test_a_window_that_is_given_outranks_the_configuration(folder, given_ms, used_ms):
    assert _settings(folder / "daqmon.toml", None, None, ReadOptions(window_ms=given_ms)).window_ms == used_ms


def test_a_temperature_range_that_the_configuration_takes_is_good_for_training(tmp_path):
    (tmp_path / "daqmon.toml").write_text("[conditions]\ntemperature_range_c = [-65, 40]\n", encoding="utf-8")
    assert _settings(tmp_path / "daqmon.toml", None, None, ReadOptions()).temperature_range_c == (-65, 40)
