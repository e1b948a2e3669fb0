"""What is particular to each format."""

import re
import sys
import time
from datetime import timedelta

import numpy as np
import pytest
from nptdms import ChannelObject
from nptdms.timestamp import TdmsTimestamp

from daqmon.base.errors import DaqmonError
from daqmon.base.text import utc
from daqmon.files.captures import read_capture
from daqmon.files.dataset import recordings_in
from daqmon.files.formats import read_recording
from daqmon.files.read_options import ReadOptions
from tests.support import instruments
from tests.support.instruments import BEGAN, comtrade_pair, comtrade_parts, lvm_text, mat_file, tdms_channel, tdms_file
from tests.support.signals import made

[SIGNAL] = np.round(made("core_jam", 1, seed=9), 2)
LEAD = np.pad(SIGNAL, (256, 0))  # 10 ms before the command
TIMES_S = instruments.times_s(LEAD, -0.01)
COMMAND = np.repeat([0.0, 4.0, 0.0], [256, 900, 2_940])


@pytest.fixture
def stem(tmp_path):
    return tmp_path / "a"


@pytest.fixture
def two_hours_east(monkeypatch):
    monkeypatch.setenv("TZ", "EET-2")
    time.tzset()
    yield
    monkeypatch.undo()
    time.tzset()


def read(path, **options):
    return read_capture(path, ReadOptions(**options))


def is_the_signal(path, **options):
    return np.allclose(read(path, **options).waveforms[0].samples_g, SIGNAL, atol=1e-4)


LVM = lvm_text([(-0.01, LEAD)])
BLOCKS = [(-0.01 + first / 25_600, LEAD[first : first + 1_024]) for first in range(0, 4_096, 1_024)]
LVM_FORMS = {
    "plain": LVM,
    "commas": LVM.replace("\t", ",").replace("Tab", "Comma"),
    "decimal commas": LVM.replace(".", ","),
    "Windows": LVM.replace("\n", "\r\n").encode("utf-8-sig"),
    "no times": lvm_text([(-0.01, LEAD)], "No"),
    "no heading for the times": lvm_text([(-0.01, LEAD)], "No").replace("X_Value\tA\tComment", "\tA"),
    "a header for each block": lvm_text(BLOCKS),
    "blocks with no times": lvm_text(BLOCKS, "No"),
    "notes": lvm_text(BLOCKS).replace("Channels\t", "Notes\tX values guaranteed valid only for A\nChannels\t"),
    "a comment": re.sub(r"(\n0\.050000\t.*)", r"\1\tthe second impact", LVM),
    "a special block": LVM.replace("Y_Unit", "***Start_Special***\nChannels\t9\n***End_Special***\nY_Unit"),
}


@pytest.mark.parametrize("form", LVM_FORMS)
def test_each_form_of_lvm_is_read(stem, form):
    assert is_the_signal(instruments.written(stem, ".lvm", LVM_FORMS[form]))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (re.sub(r"\n0\.00[1-9].*", "", LVM), "rows are missing"),
        (LVM.replace("\n0.050000\t", "\n0.050000\tx"), "line 1556: 'x"),
        (LVM.replace("X_Dimension\tTime", "X_Dimension\tFrequency"), "against Frequency"),
        (LVM_FORMS["no times"].replace("X0\t-1.0000000000000000E-02", "X0\tNaN"), "time is absurd"),
        (LVM[: LVM.index("Delta_X")], "stops before its samples"),
        ("LabVIEW Measurement\t\n", "no segment header"),
    ],
    ids=["gap", "text", "spectrum", "start", "cut", "empty"],
)
def test_a_bad_lvm_names_the_cause(stem, content, cause):
    with pytest.raises(DaqmonError, match=cause):
        read(instruments.written(stem, ".lvm", content))


def test_lvm_segments_that_do_not_follow_on_stay_apart(stem):
    found = read_recording(instruments.written(stem, ".lvm", lvm_text([*BLOCKS[:2], BLOCKS[3]], "No"))).channels
    assert [(track.name, len(track.samples)) for track in found] == [("A", 2_048), ("A (segment 3)", 1_024)]


@pytest.mark.parametrize(
    ("save", "right"),
    [
        (instruments.lvm, "08:11:12.510"),
        (instruments.uff, "08:11:12.000"),
        (instruments.comtrade, "08:11:12.000"),
        (instruments.tdms, "10:11:12.000"),
    ],
)
def test_times_are_local_unless_the_format_has_them_in_utc(stem, two_hours_east, save, right):
    assert utc(read(save(stem, LEAD, -0.01)).context.time_s) == f"2026-03-04T{right}Z"


@pytest.mark.parametrize(("cut", "by_offset"), [(128, False), (128, True), (-512, False)])
def test_each_tdms_channel_has_its_own_start(stem, cut, by_offset):
    samples, late_s = np.pad(LEAD, (max(-cut, 0), 0))[max(cut, 0) :], cut / 25_600
    start = {"start_s": late_s} if by_offset else {"began": BEGAN + timedelta(seconds=late_s)}
    path = tdms_file(stem, tdms_channel("command", COMMAND, "V", group="DI"), tdms_channel("A", samples, **start))
    assert is_the_signal(path)
    assert np.argmax(read(path).samples[1] > 2) == read(path).context.pre_samples


def test_a_tdms_sensor_that_starts_after_the_command_is_refused(stem):
    late = tdms_channel("A", SIGNAL, began=BEGAN + timedelta(seconds=0.022))
    with pytest.raises(DaqmonError, match=r"A starts 12\.0 ms after the command"):
        read(tdms_file(stem, tdms_channel("command", COMMAND, "V"), late))


def test_tdms_sensors_that_start_apart_need_a_command(stem):
    late = tdms_channel("B", SIGNAL, began=BEGAN + timedelta(seconds=0.012))
    with pytest.raises(DaqmonError, match=r"12\.0 ms apart"):
        read(tdms_file(stem, tdms_channel("A", SIGNAL), late))


def test_a_tdms_channel_of_timestamps_is_a_time_axis(stem):
    stamps = np.datetime64("2026-03-04T10:11:12") + np.round(np.arange(3_840) * 1e6 / 25_600).astype("m8[us]")
    path = tdms_file(stem, ChannelObject("g", "Stamp", stamps), ChannelObject("g", "A", SIGNAL, {"unit_string": "g"}))
    assert is_the_signal(path)
    assert utc(read(path).context.time_s) == "2026-03-04T10:11:12.000Z"


def test_a_tdms_scale_that_cannot_be_applied_affects_only_its_channel(stem):
    scale = {"NI_Scaling_Status": "unscaled", "NI_Number_Of_Scales": 1, "NI_Scale[0]_Scale_Type": "MapRanges"}
    path = tdms_file(stem, tdms_channel("A", SIGNAL, **scale), tdms_channel("B", SIGNAL))
    with pytest.raises(DaqmonError, match="channel A has a MapRanges scale"):
        read(path)
    assert is_the_signal(path, channels=("B",))


@pytest.mark.parametrize("seconds", [2**62, 10**12, -(10**11), 10**10])
def test_an_absurd_tdms_time_is_refused(stem, seconds):
    with pytest.raises(DaqmonError, match="time is absurd"):
        read(tdms_file(stem, tdms_channel("A", SIGNAL, began=TdmsTimestamp(seconds, 0))))


def test_a_clock_that_was_never_set_gives_the_files_own_time(stem):
    path = tdms_file(stem, tdms_channel("A", SIGNAL, began=TdmsTimestamp(12, 0)))
    assert read(path).context.time_s == path.stat().st_mtime


@pytest.mark.parametrize("year", ["9999", "1601", "2200"])
def test_an_absurd_date_is_refused_in_other_formats(stem, year):
    configuration, data = comtrade_parts(LEAD, -0.01)
    pair = comtrade_pair(stem, configuration.replace("2026", year), data)
    for path in (pair, instruments.written(stem, ".lvm", LVM.replace("2026", year))):
        with pytest.raises(DaqmonError, match="time is absurd"):
            read(path)


OTHER = np.random.default_rng(0).normal(size=3_000)
MATLAB_FORMS = {
    "two structs": ({"vib": {"data": SIGNAL, "fs": 25_600}, "mic": {"data": OTHER, "fs": 24_000}}, "vib.data"),
    "a struct's own rate": ({"fs": 1_000, "vib": {"a": SIGNAL, "Fs": 25_600}}, "a"),
    "a header struct": ({"info": {"SampleRate": 25_600, "Tstart": -0.01}, "a": LEAD}, "a"),
    "rates by name": ({"vib": SIGNAL, "fs_vib": 25_600, "mic": OTHER, "mic_fs": 24_000}, "vib"),
    "a shaft's rate": ({"sr": 25_600, "a": SIGNAL, "rate": 25}, "a"),
    "Keysight": ({"Channel_1": {"Data": LEAD, "XOrg": -0.01, "XInc": 1 / 25_600}}, "Data"),
    "times by name": ({"AI_2": LEAD, "time_AI_2": TIMES_S / 2, "AI_1": LEAD, "time_AI_1": TIMES_S}, "AI_1"),
    "times in an unstated unit": ({"a": LEAD, "tt": 1e3 * TIMES_S, "fs": 25_600}, "a"),
    "times a level up": ({"out": {"time": TIMES_S, "signals": {"values": LEAD}}}, "values"),
    "times in a matrix": ({"data": np.column_stack([TIMES_S, LEAD])}, "1"),
    "a frequency vector": ({"a": SIGNAL, "f": np.linspace(0, 12_800, 3_840), "fs": 25_600}, "a"),
    "a struct array": (
        {"fs": 25_600, "Y": np.array([("force", OTHER), ("acc", SIGNAL)], [("Name", "O"), ("Data", "O")])},
        "acc",
    ),
}


@pytest.mark.parametrize("form", MATLAB_FORMS)
def test_each_form_of_matlab_file_is_read(stem, form):
    variables, channel = MATLAB_FORMS[form]
    assert is_the_signal(mat_file(stem, **variables), channels=(channel,), unit="g")


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"vib": {"a": SIGNAL}, "mic": {"b": OTHER, "fs": 24_000}}, "does not state its sample rate"),
        ({"a": SIGNAL, "fs": 25_600, "dt": 1e-4}, "two sample rates"),
        ({"a": LEAD, "fs": 25_600, "TriggerIndex": 257}, "TriggerIndex as 257"),
        ({"a": LEAD, "fs": 25_600, "t": TIMES_S[:-1]}, "differs in length"),
        ({"a": LEAD, "t1": TIMES_S, "t2": TIMES_S - 0.012}, "either t. or t."),
        ({"a": LEAD[:-300], "fs": 25_600, "t": np.delete(TIMES_S, slice(300, 600))}, "rows are missing"),
    ],
    ids=["a neighbour's rate", "two rates", "trigger", "length", "two axes", "gap"],
)
def test_an_ambiguous_matlab_file_names_the_cause(stem, variables, cause):
    with pytest.raises(DaqmonError, match=cause):
        read(mat_file(stem, **variables), channels=("a",), unit="g")


CONFIGURATION, DATA = comtrade_parts(LEAD, -0.01)
COMTRADE_FORMS = {
    "Windows-1251": CONFIGURATION.replace("BAY", "Подстанция Северная").encode("cp1251"),
    "GBK": CONFIGURATION.replace("BAY", "南京变电站").encode("gbk"),
    "blank lines": CONFIGURATION.replace("\n", "\n\r\n"),
    "whole seconds": CONFIGURATION.replace("12.000000", "12"),
    "blank fields": CONFIGURATION.replace("0,0,-32767,32767,1,1,P\r\n50", ",,,,,,\r\n"),
    "no date": CONFIGURATION.replace("04/03/2026", "00/00/0000"),
    "over midnight": CONFIGURATION.replace("04/03/2026,10:11:11", "03/03/2026,23:59:59").replace(
        "10:11:12", "00:00:00"
    ),
    "tracking rates": CONFIGURATION.replace("1\r\n25600,", "2\r\n25600,2000\r\n25601.5,"),
    "slow before the trigger": CONFIGURATION.replace("1\r\n25600,", "2\r\n1280,128\r\n25600,").replace(".990", ".895"),
    "timestamps alone": CONFIGURATION.replace("1\r\n25600,", "0\r\n0,"),
    "secondary values": CONFIGURATION.replace("0.01,0,0,-32767,32767,1,1,P", "0.001,0,0,-32767,32767,50,5,s"),
    "1991, whose -1 is a value": CONFIGURATION.replace(",1999", "").replace("BINARY\r\n1", "BINARY"),
}


@pytest.mark.parametrize("form", COMTRADE_FORMS)
def test_each_form_of_comtrade_is_read(stem, form):
    assert is_the_signal(comtrade_pair(stem, COMTRADE_FORMS[form], DATA))


def test_comtrade_text_may_have_blank_lines_and_missing_values(stem):
    configuration, data = comtrade_parts(LEAD, -0.01, "ASCII")
    assert is_the_signal(comtrade_pair(stem, configuration, data.replace(b"\n", b"\n\r\n") + b"\x1a"))
    marked = re.sub(rb"(\n1000,\d+,)-?\d+", rb"\g<1>99999", data)
    assert np.isnan(read(comtrade_pair(stem, configuration, marked)).samples).sum() == 1


def test_a_slower_tail_is_not_taken_for_the_rest_of_the_operation(stem):
    configuration = CONFIGURATION.replace("1\r\n25600,4096", "2\r\n25600,2000\r\n6400,4096")
    assert read(comtrade_pair(stem, configuration, DATA)).samples.shape == (1, 2_000)


@pytest.mark.parametrize(
    ("configuration", "right"),
    [
        (CONFIGURATION.replace("1999", "2013") + "+8,+8\r\n0,0\r\n", "2026-03-04T02:11:12"),
        (CONFIGURATION.replace("1999", "2013") + "-5h30,x\r\n", "2026-03-04T15:41:12"),
        (CONFIGURATION.replace("1999", "2013") + "0,+2\r\n0,0\r\n", "2026-03-04T10:11:12"),
        (CONFIGURATION.replace(",1999", "").replace("/2026", "/26"), "2026-04-03T08:11:12"),
        (CONFIGURATION.replace(",1999", "").replace("/2026", "/98"), "1998-04-03T08:11:12"),
    ],
    ids=["east", "west", "UTC", "1991", "last century"],
)
def test_comtrade_times(stem, two_hours_east, configuration, right):
    assert utc(read(comtrade_pair(stem, configuration, DATA)).context.time_s) == f"{right}.000Z"


@pytest.mark.parametrize(
    ("configuration", "data", "cause"),
    [
        (CONFIGURATION, DATA[:-10], "stops short"),
        (CONFIGURATION.replace(",4096", ",3996"), DATA[:3_000] + DATA[4_000:], "gap after sample 300"),
        (CONFIGURATION.replace("04/03", "03/31"), DATA, "no date with the day first"),
        ("[logging]\nlevel = 1\n", DATA, "not a COMTRADE configuration"),
    ],
    ids=["short", "gap", "date", "other"],
)
def test_a_bad_comtrade_record_names_the_cause(stem, configuration, data, cause):
    with pytest.raises(DaqmonError, match=cause):
        read(comtrade_pair(stem, configuration, data))


def test_only_a_zip_of_comtrade_is_a_recording(tmp_path):
    other = instruments.zip_file(tmp_path / "photos", ".zip", {"a.jpg": b""})
    record = instruments.comtrade_zip(tmp_path / "a", LEAD, -0.01)
    assert recordings_in(tmp_path) == [record]
    with pytest.raises(DaqmonError, match="0 COMTRADE records"):
        read(other)


def test_a_workbooks_settings_may_be_on_another_sheet(stem):
    settings = instruments.sheet([("Operator", "lab"), ("Sample rate (kHz)", 25.6), ("Start (ms)", -10)])
    assert is_the_signal(instruments.xlsx_file(stem, settings, instruments.sheet([("A (g)",), *zip(LEAD)])))


def test_a_workbook_may_hold_numbers_as_text_with_decimal_commas(stem):
    rows = [(time_s, f"{g:.2f}".replace(".", ",")) for time_s, g in zip(TIMES_S, LEAD, strict=True)]
    assert is_the_signal(instruments.xlsx_file(stem, instruments.sheet([("t (s)", "A (g)"), *rows])))


@pytest.mark.parametrize("suffix", [".ufb", ".UNV"])
def test_a_universal_file_may_have_another_ending(stem, suffix):
    assert is_the_signal(instruments.uff(stem, LEAD, -0.01).rename(stem.with_suffix(suffix)))


def test_a_wav_that_was_not_closed_is_refused_by_name(stem):
    head = b"RIFF\0\0\0\0WAVEfmt \x10\0\0\0\x01\0\x01\0\0\x64\0\0\0\xc8\0\0\x02\0\x10\0data\0\0\0\0"
    with pytest.raises(DaqmonError, match="did not close it"):
        read(instruments.written(stem, ".wav", head + bytes(8_000)))


@pytest.mark.parametrize(
    ("save", "library"),
    [(instruments.xlsx, "python_calamine"), (instruments.uff, "pyuff"), (instruments.mat_73, "h5py")],
)
def test_a_missing_extra_gives_the_command_to_install_it(stem, monkeypatch, save, library):
    path = save(stem, SIGNAL[:20], 0)
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(DaqmonError, match=r"pip install '\.\[formats\]'"):
        read(path)
