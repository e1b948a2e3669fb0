"""No failure to sync or rename may cost a capture."""

import errno
import os
from pathlib import Path

import numpy as np
import pytest
from nptdms import TdmsFile

from daqmon.base.disk import UnconfirmedWriteError, write_text
from daqmon.config import Config
from daqmon.monitor.capture_store import Rescue, read_rescued
from daqmon.rig.configured import configured_rig
from daqmon.rig.simulator_control import with_simulator_script
from daqmon.visit.recorder import record_operations
from tests.support.signals import capture, made

SYNC, RENAME, COPY = "os.fsync", "pathlib.Path.replace", "shutil.copyfile"


@pytest.fixture
def breaking(monkeypatch):
    def break_calls(*names, code=errno.EIO):
        def fail(*_):
            raise OSError(code, os.strerror(code))

        for name in names:
            monkeypatch.setattr(name, fail)

    return break_calls


@pytest.mark.parametrize(("broken", "warnings"), [([SYNC], 2), ([RENAME], 0), ([SYNC, RENAME, COPY], 2)])
def test_record_keeps_each_operation_and_goes_on(breaking, broken, warnings, tmp_path):
    config, said = with_simulator_script(Config(), "normal"), []
    rig = configured_rig(config, None, paced=False)
    breaking(*broken)
    recorded = list(record_operations(rig, config, tmp_path, 2, None, said.append, lambda: False))
    assert sorted(tmp_path.iterdir()) == [one.path for one in recorded]
    assert len(recorded) == 2
    for one in recorded:
        assert np.array_equal(TdmsFile.read(one.path)["capture"]["A"][:], one.capture.samples[0])
    assert sum("the disk did not confirm it" in line for line in said) == warnings


@pytest.mark.parametrize("broken", [[SYNC], [RENAME], [SYNC, RENAME]])
def test_a_rescue_file_outlives_both_its_writes(breaking, broken, tmp_path):
    rescue, original = Rescue(tmp_path), capture(made("normal", 1)[0])
    breaking(*broken)
    path = rescue.save(original)
    assert rescue.save(original, path) == path
    (found,) = map(read_rescued, rescue.paths())
    assert np.array_equal(found.capture.samples, original.samples)


@pytest.mark.parametrize("broken", [SYNC, RENAME])
def test_a_file_is_not_replaced_by_one_that_may_not_be_on_the_disk(breaking, broken, tmp_path):
    write_text(tmp_path / "file", "old")
    breaking(broken)
    with pytest.raises(OSError, match="Input/output"):
        write_text(tmp_path / "file", "new")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_file_that_another_program_holds_is_named(breaking, tmp_path):
    write_text(tmp_path / "table.csv", "old")
    breaking(RENAME, code=errno.EACCES)
    with pytest.raises(PermissionError, match="close any program that has it open") as raised:
        write_text(tmp_path / "table.csv", "new")
    assert raised.value.filename == str(tmp_path / "table.csv")


def test_a_failed_sync_is_reported_unless_the_file_system_has_none(breaking, tmp_path):
    breaking(SYNC)
    with pytest.raises(UnconfirmedWriteError) as raised:
        write_text(tmp_path / "file", "first")
    assert Path(raised.value.filename).read_text() == "first"
    breaking(SYNC, code=errno.EINVAL)
    write_text(tmp_path / "file", "second")
    assert (tmp_path / "file").read_text() == "second"
