"""The functions that `daqmon` exports."""

import subprocess
import sys

import numpy as np
import pytest

import daqmon
from daqmon.archive import database
from daqmon.cli.files import diagnose
from daqmon.commissioning.file_import import import_files
from daqmon.config import Config
from daqmon.files.read_options import ReadOptions
from daqmon.rig.configured import configured_rig
from daqmon.visit.recorder import record_operations
from tests.support import instruments
from tests.support.signals import made, write_wavs

SIGNALS = np.round(made("normal", 3, seed=9), 2)


def test_importing_daqmon_loads_no_numpy():
    subprocess.run([sys.executable, "-c", "import daqmon, sys; assert 'numpy' not in sys.modules"], check=True)


def test_a_recording_is_cut_at_its_command(tmp_path):
    path = instruments.tdms(tmp_path / "a", np.pad(SIGNALS[0], (256, 4_000)), -0.01)
    (tmp_path / "conditions.csv").write_text("file,temperature_c\na.tdms,-4.5\n")
    record = daqmon.read_recording(str(path), channels=1, conditions=tmp_path / "conditions.csv")
    assert record.vibration_g == pytest.approx(SIGNALS[:1])
    assert (record.before_g.shape, record.rate_hz, record.channels, record.coil_a) == ((1, 256), 25_600, ("A",), None)
    assert (record.time, record.conditions.temperature_c, record.kind) == (instruments.BEGAN, -4.5, "opening")
    assert daqmon.read_recording(path, window_ms=250).vibration_g.shape == (1, 6_400)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, r"a\.csv: it does not state its sample rate; give rate_hz="),
        ({"rate_hz": float("nan")}, "rate_hz: nan is not a number"),
        ({"scale_g": "two"}, "scale_g: 'two' is not a valid float"),
        ({"scale_g": [2]}, "scale_g: .*number"),
        ({"window_ms": 501}, "window_ms: 501.0 is not in the range 150<=x<=500"),
        ({"rate": 25_600}, "no option rate"),
        ({"decimal": "dot"}, "decimal: 'dot' is not one of 'point', 'comma'"),
        ({"channels": "drive"}, "no channel 'drive'"),
        ({"onset": True, "command_at_ms": 0}, "give onset=True or command_at_ms=, not both"),
    ],
)
def test_bad_input_is_a_value_error_that_names_the_cause(tmp_path, options, cause):
    np.savetxt(tmp_path / "a.csv", SIGNALS[0], header="A (g)")
    with pytest.raises(ValueError, match=cause):
        daqmon.read_recording(tmp_path / "a.csv", **options)


def test_each_reading_option_is_on_the_command_line_and_in_the_docstring():
    offered = {option.name for option in diagnose.params}
    for name in vars(ReadOptions()).keys() - {"needs_date"}:
        assert name in offered
        assert f" {name}: " in daqmon.read_recording.__doc__


def test_a_folder_from_record_gives_one_kind(tmp_path):
    script = {"step": [{"action": "cycle", "count": 2}]}
    config = Config(device={"kind": "simulated"}, trigger={"closing_input": 2}, simulator=script)
    rig = configured_rig(config, None, paced=False)
    recorded = list(record_operations(rig, config, tmp_path / "normal", 4, None, print, lambda: False))
    names = [f"normal/{one.path.name}" for one in recorded]
    assert daqmon.read_folder(tmp_path).files == names[0::2]
    assert daqmon.read_folder(tmp_path, kind="closing").files == names[1::2]
    with pytest.raises(ValueError, match="is of the kind 'close_open'"):
        daqmon.read_folder(tmp_path, kind="close_open")
    with pytest.raises(ValueError, match="kind must be one of"):
        daqmon.read_folder(tmp_path, kind="trip")


def test_a_folder_gives_records_labels_and_names(tmp_path):
    write_wavs(tmp_path / "core_jam", SIGNALS[:1])
    write_wavs(tmp_path / "Healthy", SIGNALS[1:])
    records, labels, files = daqmon.read_folder(tmp_path)
    assert files == ["Healthy/000.wav", "Healthy/001.wav", "core_jam/000.wav"]
    assert labels.tolist() == ["normal", "normal", "core_jam"]
    assert records == pytest.approx(SIGNALS[[1, 2, 0]])


@pytest.mark.parametrize(
    ("samples", "cause"),
    [(SIGNALS[0, :2_560], "holds 100.0 ms"), (SIGNALS[:2].T, "has 2 sensors"), (SIGNALS[0] + np.nan, "missing")],
)
def test_a_folder_with_an_unusable_recording_is_refused(tmp_path, samples, cause):
    write_wavs(tmp_path / "normal", [SIGNALS[0], samples])
    with pytest.raises(ValueError, match=rf"normal/001\.wav: .*{cause}"):
        daqmon.read_folder(tmp_path)


def test_an_archive_gives_its_operations(tmp_path):
    with pytest.raises(ValueError, match="there is no archive"):
        daqmon.read_operations(tmp_path)
    with database.opened(tmp_path, "rwc") as db:
        added = list(import_files(db, tmp_path, write_wavs(tmp_path / "in", SIGNALS), ReadOptions(), "normal", "lab"))
    operations = list(daqmon.read_operations(tmp_path))
    assert [(op.id, op.label) for op in operations] == [(1, "normal"), (2, "normal"), (3, "normal")]
    assert np.array([op.vibration_g[0] for op in operations]) == pytest.approx(SIGNALS)
    shown = added[0][1][0].public()
    assert (operations[0].verdict, operations[0].measures) == (shown["verdict"], shown["measures"] or {})
