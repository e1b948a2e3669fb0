"""Input past a limit is refused before it is expanded. The benchmark `files` measures the largest that is read."""

import os
import struct
import zlib

import h5py
import numpy as np
import pytest

from daqmon.base.errors import DaqmonError
from daqmon.files.captures import read_capture
from daqmon.files.formats import delimited, read_recording
from daqmon.files.read_options import ReadOptions
from daqmon.files.replay import read_playback
from daqmon_drivers.settings import Trigger
from tests.support import instruments
from tests.support.signals import made, write_wavs

[SIGNAL] = made("normal", 1, seed=9)


def huge_file(stem):
    path = instruments.written(stem, ".tdms", b"")
    os.truncate(path, 10**10)
    return path


def compressed_mat(stem):
    deflater = zlib.compressobj(1)
    megabyte = [deflater.compress(bytes(10**6)) + deflater.flush(zlib.Z_FULL_FLUSH) for _ in range(2)]
    variable = megabyte[0] + megabyte[1] * 300
    head = instruments.mat_file(stem).read_bytes()
    return instruments.written(stem, ".mat", head + struct.pack("<II", 15, len(variable)) + variable)


def many_cells(stem):
    return instruments.mat_file(stem, cells=np.zeros(21_000, object))


def sparse_mat_73(stem):
    path = instruments.mat_73(stem, SIGNAL, 0)
    with h5py.File(path, "r+") as file:
        file.create_dataset("big", (1, 10**9), "f8", compression="gzip")
    return path


def inflated(path):
    """With its last member's size given as 2 GB in the directory."""
    content = bytearray(path.read_bytes())
    struct.pack_into("<I", content, content.rindex(b"PK\x01\x02") + 24, 2 * 10**9)
    path.write_bytes(content)
    return path


def far_cell(stem):
    return instruments.xlsx_file(
        stem, instruments.sheet([(1,)]) + '<row r="999999"><c r="XFD999999"><v>1</v></c></row>'
    )


def long_cfg_line(stem):
    configuration, data = instruments.comtrade_parts(SIGNAL, 0)
    return instruments.comtrade_pair(stem, configuration.replace("BAY", " " * 900_000), data)


def counted_samples(stem):
    configuration, data = instruments.comtrade_parts(SIGNAL, 0)
    return instruments.comtrade_pair(stem, configuration.replace(",3840", ",9999999999"), data)


PAST_A_LIMIT = {
    "a huge file": (huge_file, "larger than the limit of 256 MB"),
    "a compressed MAT": (compressed_mat, "expands to more than the limit of 256 MB"),
    "a MAT of many cells": (many_cells, "20,000 variables"),
    "a compressed MAT 7.3": (sparse_mat_73, "expands to more"),
    "a compressed npz": (lambda stem: inflated(instruments.npz(stem, SIGNAL, 0)), "expands to more"),
    "a compressed zip": (lambda stem: inflated(instruments.comtrade_zip(stem, SIGNAL, 0)), "expands to more"),
    "a compressed workbook": (lambda stem: inflated(instruments.xlsx(stem, SIGNAL[:9], 0)), "expands to more"),
    "a far cell": (far_cell, "4,000,000 cells"),
    "a long row": (lambda stem: instruments.written(stem, ".csv", "a\n" + "0.5," * 10**6), "line 2 is longer"),
    "many columns": (lambda stem: instruments.written(stem, ".csv", ("0.5," * 4_000 + "\n") * 9), "1,024 channels"),
    "a long line in a cfg": (long_cfg_line, "line 1 is longer"),
    "many samples in a cfg": (counted_samples, "64,000,000 values"),
}


@pytest.mark.parametrize("case", PAST_A_LIMIT)
def test_a_file_past_a_limit_is_refused_by_name(tmp_path, case):
    make, cause = PAST_A_LIMIT[case]
    with pytest.raises(DaqmonError, match=cause):
        read_recording(make(tmp_path / "a"))


def test_only_irregular_rows_are_read_cell_by_cell(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "_MOST_SLOW_CELLS", 8_000)
    path = instruments.csv(tmp_path / "a", np.tile(SIGNAL, 5), 0)
    path.write_text(path.read_text() + "End of data\n")
    assert len(read_recording(path).channels[0].samples) == 19_200
    path.write_text(path.read_text().replace("\n", "\n,\n"))
    with pytest.raises(DaqmonError, match="past the limit of 8,000 cells"):
        read_recording(path)


def test_only_the_window_of_a_long_slow_recording_is_resampled(tmp_path):
    samples = np.zeros(700_000)
    samples[650_000:650_150] = SIGNAL[600:750]
    path, with_command = write_wavs(tmp_path, [samples, np.column_stack([samples, samples])], 1_000)
    assert read_capture(path, ReadOptions(onset=True)).context.trigger_sample == pytest.approx(650_000, abs=10)
    with pytest.raises(DaqmonError, match="limit of 600 s"):
        read_playback(with_command, ReadOptions(), Trigger(), [])
