"""Instruments' headers: each is read in its own dialect, or refused. The samples in dialects/ are synthetic."""

import json
import re
import warnings
from datetime import datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from daqmon.base.errors import DaqmonError
from daqmon.cli.files import import_, inspect
from daqmon.files.captures import read_capture
from daqmon.files.clock import timestamp_s
from daqmon.files.formats import matlab, read_recording
from daqmon.files.formats.dialects import DIALECTS
from daqmon.files.read_options import ReadOptions
from tests.support import instruments
from tests.support.instruments import comtrade_pair, comtrade_parts, mat_file
from tests.support.signals import made

with warnings.catch_warnings(action="ignore"):  # it sets an option that pandas has deprecated
    import matio

# Each sample's last channel holds these volts at 25.6 kS/s. If it says so, it is CH2 and starts 4 samples early.
VOLTS = 0.002 * np.array([0, 2, -3, 25, -50, 40, -20, 10, -5, 3, -2, 1, 0, -1, 1, 0, 0, 1, -1, 0])
TAKEN_S = datetime.fromisoformat("2026-03-24T10:11:12").timestamp()
UNSTATED = {
    "Audacity": {"name", "unit", "start", "time"},
    "catman": {"start"},
    "GW Instek": {"start"},
    "Keysight": {"name"},
    "LeCroy": {"name", "unit"},
    "Rigol": {"time"},
    "Tektronix": {"time"},
}

[SIGNAL] = np.round(made("core_jam", 1, seed=9), 2)
LEAD = np.pad(SIGNAL, (256, 0))
TIMES_S = instruments.times_s(LEAD, -0.01)


@pytest.mark.parametrize("name", [dialect.name for dialect in DIALECTS])
def test_each_dialect_reads_its_sample(name):
    recording = read_recording(Path(__file__).parent / f"dialects/{name.lower().replace(' ', '-')}.csv")
    track = recording.channels[-1]
    assert (recording.dialect, track.rate_hz, track.scale_problem) == (f"{name} table", 25_600, None)
    assert track.samples * track.ratio == pytest.approx(VOLTS)
    is_right = {
        "name": track.name == "CH2",
        "unit": track.unit in ("V", "Volt"),
        "start": track.start_s == pytest.approx(-4 / 25_600),
        "time": timestamp_s(recording.stamp or "") == TAKEN_S,
    }
    assert {field for field, right in is_right.items() if not right} == UNSTATED.get(name, set())


def sample_text(name):
    return (Path(__file__).parent / f"dialects/{name}.csv").read_text(encoding="utf-8")


def summary(path):
    recording = read_recording(path)
    tracks = [(c.name, c.unit, round(c.rate_hz), c.start_s, c.samples.tolist()) for c in recording.channels]
    return recording.dialect, timestamp_s(recording.stamp or ""), tracks


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(("separator", "decimal"), [",.", ";.", ";,", "\t.", "\t,"])
@pytest.mark.parametrize(("name", "own"), [("audacity", "\t"), ("catman", "\t"), ("lecroy", ","), ("moku", ",")])
def test_a_dialect_reads_the_same_however_it_is_saved(tmp_path, name, own, separator, decimal, line_end):
    mark_in_a_number = r"(?<![\d.])(\d+)[.,](?=\d+(?![\d.]))"  # and not in a date
    rows = [line.split(own) for line in sample_text(name).splitlines()]
    lines = [separator.join(re.sub(mark_in_a_number, rf"\1{decimal}", cell) for cell in row) for row in rows]
    saved = instruments.written(tmp_path / "a", ".ASC", line_end.join(lines).encode())
    assert summary(saved) == summary(Path(__file__).parent / f"dialects/{name}.csv")


def test_lecroys_time_of_day_is_read_where_blanks_separate_the_cells(tmp_path):
    path = instruments.written(tmp_path / "a", ".txt", sample_text("lecroy").replace(",", " "))
    assert timestamp_s(read_recording(path).stamp) == TAKEN_S


def test_mokus_date_has_its_zone(tmp_path):
    path = instruments.written(tmp_path / "a", ".csv", sample_text("moku").replace("10:11:12", "10:11:12 +1000"))
    assert timestamp_s(read_recording(path).stamp) == datetime.fromisoformat("2026-03-24T00:11:12Z").timestamp()


@pytest.mark.parametrize(
    ("head", "cause"),
    [
        ("Sample Rate: 25600 Hz.  Sample values on dB scale.", "levels in dB"),
        ("Level (dBV)", "levels in dB"),
        ("Level\ndB", "levels in dB"),
        ("Units: dBFS", "levels in dB"),
        ("Sample values on linear scale.\nLeft and right channels on alternate lines.", "a column for each channel"),
    ],
)
def test_samples_that_are_no_waveform_are_refused_whatever_the_options(tmp_path, head, cause):
    with pytest.raises(DaqmonError, match=cause):
        read(table(tmp_path, head, SIGNAL), rate_hz=25_600, scale_g=1.0, unit="g")


def test_the_manual_lists_each_dialect():
    manual = (Path(__file__).parents[2] / "docs/files.md").read_text()
    assert [dialect.name for dialect in DIALECTS if f"| {dialect.name} |" not in manual] == []


def table(tmp_path, head, *columns, separator=",", end=""):
    rows = "".join(separator.join(map(str, row)) + f"{end}\n" for row in zip(*columns, strict=True))
    return instruments.written(tmp_path / "a", ".csv", f"{head}\n{rows}")


def read(path, **options):
    return read_capture(path, ReadOptions(**options))


def is_the_signal(path, **options):
    return np.allclose(read(path, **options).waveforms[0].samples_g, SIGNAL, atol=1e-4)


@pytest.mark.parametrize("end", ["", ","])
@pytest.mark.parametrize(
    "head",
    [
        "Name,Time,A,B\nUnit,s,g,V",
        "Einheit,s,g,V\nKanal,Zeit,A,B",
        "Channel:,t,A,B\nUnits:,s,g,V\nData",
        "Signal,Time (s),A (g),B (V),Comment",
        "Name,X-Axis,A,B\nEU,s,g,V",
        "Signal,A,B\nUnit,g,V",
        "Time (s),A (g),B (V),Comment",
        "Time,A,B\nUnits,g,V",
        "Vertical Units,g,V\nLabel,,\nTime,A,B",
        "Channel,A\nUnit,g\nChannel,B\nUnit,V\nTime,A,B",
        "Units: g, V\nTime,A,B",
        "Record Length,4096\nSample Interval,3.90625e-5\nSource,B\nUnit,V\nSource,A\nUnit,g\nTime,A,B",
        "Units,g,peak,V,peak\nTime,A,B",
    ],
)
def test_each_column_gets_its_own_name_and_unit(tmp_path, head, end):
    path = table(tmp_path, head, TIMES_S, LEAD, LEAD[::-1], end=end)
    assert [(track.name, track.unit) for track in read_recording(path).channels] == [("A", "g"), ("B", "V")]
    assert is_the_signal(path)


@pytest.mark.parametrize(
    ("head", "separator", "names"),
    [
        ("Signal,A,B", ",", ["A", "B"]),
        ("# A B", " ", ["A", "B"]),
        ("CH1,CH2,CH3", ",", ["1", "2"]),
        ("frame,drive,Comment", ",", ["frame", "drive"]),
        ("Voie,frame,drive", ",", ["1", "2"]),
    ],
)
@pytest.mark.parametrize("has_end", [False, True])
def test_with_no_times_a_spare_heading_is_known_by_its_word_or_no_name_is_trusted(
    tmp_path, head, separator, names, has_end
):
    path = table(tmp_path, head, LEAD, LEAD[::-1], separator=separator, end=separator * has_end)
    assert [track.name for track in read_recording(path).channels] == names


def test_a_labelled_heading_is_shifted_though_a_remark_makes_the_rows_as_wide(tmp_path):
    path = table(tmp_path, "Name,Time,A (g),B (V),Remark", TIMES_S, LEAD, LEAD[::-1], end=",,checked")
    assert [(track.name, track.unit) for track in read_recording(path).channels] == [("A", "g"), ("B", "V")]


@pytest.mark.parametrize("heading", ["in s,C1 in V", "Time in s,C1 in V", "Zeit [in s],C1 (in V)", "t,C1\nin s,in V"])
def test_a_unit_may_follow_the_word_in(tmp_path, heading):
    assert is_the_signal(table(tmp_path, heading, TIMES_S, LEAD), channels=("C1",), sensitivity_mv_per_g=1_000)


@pytest.mark.parametrize(
    ("head", "values", "cause"),
    [
        ("Y Units,V", np.round(100 * LEAD), "is in V, and its samples are whole numbers"),
        ("Unit,mV\nVertical Scale,50", np.round(100 * LEAD), "Vertical Scale as 50"),
        ("Volts/div,0.5", np.round(100 * LEAD), "Volts/div as 0.5"),
        ("Unit,g\nCH1 scale per count: 0.01", np.round(100 * LEAD), "per count as 0.01"),
        ("Unit,g\nScale factor,0.01", 100 * LEAD + 1e-4, "Scale factor as 0.01"),
        ("Unit,V\nGain,100", 100 * LEAD + 1e-4, "Gain as 100"),
    ],
)
def test_scaling_that_no_dialect_explains_is_refused_until_a_scale_is_given(tmp_path, head, values, cause):
    path = table(tmp_path, f"{head}\ntime,A", TIMES_S, values)
    with pytest.raises(DaqmonError, match=f"{cause}.*--scale"):
        read(path, unit="V", sensitivity_mv_per_g=20)
    assert is_the_signal(path, scale_g=0.01)


@pytest.mark.parametrize("setting", ["Vertical Scale,20", "Gain,10", "Scale factor,1", "Horizontal Scale,0.02"])
def test_scaling_that_was_plainly_applied_is_no_obstacle(tmp_path, setting):
    assert is_the_signal(table(tmp_path, f"{setting}\ntime,A (g)", TIMES_S, LEAD))


def test_screen_points_need_the_commands_position(tmp_path):
    head = "Memory Length,4096,\nVertical Units,V,\nVertical Scale,0.25,\nSampling Period,3.90625E-05,\nWaveform Data,"
    path = table(tmp_path, head, np.round(10 * LEAD).astype(int), end=",")
    with pytest.raises(DaqmonError, match=r"which sample is the trigger's.*--command-at"):
        read(path, sensitivity_mv_per_g=100)
    found = read(path, sensitivity_mv_per_g=100, command_at_ms=10)
    assert found.waveforms[0].samples_g == pytest.approx(SIGNAL, abs=0.051)


@pytest.mark.parametrize("count", [1, 1_000, 3_000])
@pytest.mark.parametrize("mark", ["N/A", "#N/A", "NaN", "---", "null"])
def test_trailing_missing_values_are_kept_as_missing(tmp_path, mark, count):
    path = table(tmp_path, "time,A (g),B (g)", TIMES_S, [*LEAD[:-count], *[mark] * count], LEAD)
    first, second = read_recording(path).channels
    assert (np.isnan(first.samples).sum(), len(first.samples), len(second.samples)) == (count, 4_096, 4_096)


@pytest.mark.parametrize("count", [0, 20])
@pytest.mark.parametrize("head", ["time,A (g),B (g)", "VERT_UNITS,s,g,g\nSIGNAL,Time,A,B"])
def test_a_channel_with_few_samples_or_none_keeps_its_place(tmp_path, head, count):
    path = table(tmp_path, head, TIMES_S, [*LEAD[:count], *["N/A"] * (len(LEAD) - count)], LEAD)
    assert [(track.name, np.isfinite(track.samples).sum()) for track in read_recording(path).channels] == [
        ("A", count),
        ("B", len(LEAD)),
    ]


def test_leading_missing_values_keep_their_time(tmp_path):
    path = table(tmp_path, "fs,25600\nt0,-0.01\nA (g)", [*["N/A"] * 9, *LEAD[9:]])
    assert is_the_signal(path)


@pytest.mark.parametrize(("count", "with_times"), [(3, True), (1_000, True), (1_000, False)])
def test_trailing_rows_of_other_text_are_no_footer(tmp_path, count, with_times):
    columns = [TIMES_S] * with_times + [[*LEAD[:-count], *["BURNOUT"] * count]]
    with pytest.raises(DaqmonError, match=f"line {4_098 - count}: 'BURNOUT' is not a number"):
        read_recording(table(tmp_path, "time," * with_times + "A (g)", *columns))


@pytest.mark.parametrize(
    "head",
    [
        "#Date Time: 2026-03-24 10:11:12.000.000.000",
        "Date,2026/03/24\nTime,10:11:12",
        "Time,10:11:12\nDate,24.03.2026",
        "Date: 03/24/2026\nTime: 10:11:12 AM",
        "Date,24/03/2026,10:11:12",
        'Acquired,"Mar 24, 2026 10:11:12"',
        "Date: March 24, 2026 10:11:12",
        "Timestamp: Tue Mar 24 10:11:12 2026",
        "Record time,00:00:01\nDate,2026-03-24\nTime,10:11:12",
        "Saved 2026-03-24 10:11:12",
        "# 2026-03-24T10:11:12",
        "Calibration date,2025-01-20\nTrigger Time,2026-03-24 10:11:12",
    ],
)
def test_a_date_in_the_header_dates_the_command(tmp_path, head):
    assert read(table(tmp_path, f"{head}\ntime,A (g)", TIMES_S, LEAD)).context.time_s == pytest.approx(
        TAKEN_S, abs=1e-3
    )


@pytest.mark.parametrize("day", ["1601-01-01", "0001-01-01"])
def test_an_absurd_date_in_the_header_is_not_used(tmp_path, day):
    path = table(tmp_path, f"Date,{day} 10:11:12\ntime,A (g)", TIMES_S, LEAD)
    assert read(path).context.time_s == path.stat().st_mtime
    assert "no usable date" in CliRunner().invoke(inspect, [str(path)]).output


@pytest.mark.parametrize(("day", "order"), [("03/04/2026", "mdy"), ("4/3/26", "dmy"), ("26-03-04", "ymd")])
@pytest.mark.parametrize("in_each_row", [False, True])
def test_an_ambiguous_date_is_imported_only_with_its_order(tmp_path, day, order, in_each_row):
    if in_each_row:
        path = table(tmp_path, "time,A (g)", [f"{day} 00:11:{12 + s:.6f}" for s in TIMES_S[256:]], SIGNAL)
    else:
        path = table(tmp_path, f"Date,{day}\nTime,00:11:12\ntime,A (g)", TIMES_S, LEAD)
    assert is_the_signal(path)
    assert read(path, date_order=order).context.time_s == datetime.fromisoformat("2026-03-04T00:11:12").timestamp()
    words = [str(path), "--state-dir", str(tmp_path / "state")]
    refused = CliRunner().invoke(import_, words)
    assert (refused.exit_code, "2026-03-04" in refused.output, "--date-order" in refused.output) == (1, True, True)
    assert ": event 1:" in CliRunner().invoke(import_, [*words, "--date-order", order]).output


def cells(*values):
    return np.array(values, object)


IN_SI = 9.80665 * LEAD
MATLAB_HEADERS = {
    "by number": {
        "Channel_2_Header": {"Unit": "g"},
        "Channel_1_Header": {"Unit": "m/s^2"},
        "Channel_1_Data": IN_SI,
        "Channel_2_Data": LEAD,
    },
    "by name": {"drive_info": {"unit": "g"}, "frame_info": {"unit": "m/s2"}, "frame": IN_SI, "drive": LEAD},
    "a struct array": {
        "header": np.array([("m/s2",), ("g",)], [("unit", "O")]),
        "data": np.column_stack([IN_SI, LEAD]),
    },
    "a cell array": {"units": cells("m/s2", "g"), "data": np.column_stack([IN_SI, LEAD])},
    "inside each struct": {"a": {"head": {"unit": "m/s2"}, "y": IN_SI}, "b": {"head": {"unit": "g"}, "y": LEAD}},
    "beside each struct": {"h1": {"unit": "m/s2"}, "h2": {"unit": "g"}, "ch1": {"y": IN_SI}, "ch2": {"y": LEAD}},
}


@pytest.mark.parametrize("version", ["5", "7.3"])
@pytest.mark.parametrize("form", MATLAB_HEADERS)
def test_each_matlab_channel_gets_its_own_unit(tmp_path, form, version):
    path = mat_file(tmp_path / "a", File_Header={"SampleFrequency": "25600.0", "t0": -0.01}, **MATLAB_HEADERS[form])
    if version == "7.3":
        matio.save_to_mat(path, {name: v for name, v in matio.load_from_mat(path).items() if name[0] != "_"})
    assert is_the_signal(path, channels=("1",))
    assert is_the_signal(path, channels=("2",))


def test_the_only_header_times_every_channel_of_its_length_but_gives_only_its_own_a_unit(tmp_path):
    path = mat_file(tmp_path / "a", vib_info={"fs": 25_600, "t0": -0.01, "unit": "g"}, vib=LEAD, aux=LEAD, mic=SIGNAL)
    found = [(track.rate_hz, track.start_s, track.unit) for track in read_recording(path).channels]
    assert found == [(25_600, -0.01, "g"), (25_600, -0.01, None), (None, None, None)]


def test_a_header_with_an_empty_unit_does_not_take_anothers(tmp_path):
    header = np.array([("m/s2",), ("",)], [("unit", "O")])
    path = mat_file(tmp_path / "a", fs=25_600, header=header, data=np.column_stack([IN_SI, LEAD]))
    assert [track.unit for track in read_recording(path).channels] == ["m/s2", None]


def test_units_that_cannot_be_matched_to_their_channels_are_not_used(tmp_path):
    path = mat_file(tmp_path / "a", fs=25_600, first={"unit": "g"}, second={"unit": "V"}, frame=LEAD, drive=LEAD)
    assert [track.unit for track in read_recording(path).channels] == [None, None]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("version", ["v7", "v7.3"])
@pytest.mark.parametrize("form", ["timetable", "dated timetable", "table", "table of durations"])
def test_matlab_tables_and_timetables_are_read(tmp_path, form, version):
    durations = pd.to_timedelta(TIMES_S, "s")
    frame = {
        "timetable": pd.DataFrame({"A": LEAD}, durations),
        "dated timetable": pd.DataFrame({"A": SIGNAL}, pd.Timestamp("2026-03-24 10:11:12") + durations[256:]),
        "table": pd.DataFrame({"Time": TIMES_S, "A": LEAD}),
        "table of durations": pd.DataFrame({"When": durations, "A": LEAD}),
    }[form]
    matio.save_to_mat(tmp_path / "a.mat", {"run": {"shot": frame}}, version=version)
    assert is_the_signal(tmp_path / "a.mat", unit="g")
    if form == "dated timetable":
        assert read(tmp_path / "a.mat", unit="g").context.time_s == pytest.approx(TAKEN_S, abs=1e-3)


def test_a_timetables_units_go_to_its_variables():
    frame = pd.DataFrame({"ai0": LEAD, "ai1": LEAD}, pd.to_timedelta(TIMES_S, "s"))
    frame.attrs["varUnits"] = ["Gravities", "Volts"]  # where mat-io puts them; it cannot save them
    assert [track.unit for track in matlab._table(frame).values()] == ["s", "Gravities", "Volts"]


@pytest.mark.parametrize("rates", ["1\r\n25600,4596", "2\r\n25600,4096\r\n25600,4596", "0\r\n0,4596"])
def test_a_comtrade_gap_matters_only_within_the_window(tmp_path, rates):
    configuration, data = comtrade_parts(np.pad(LEAD, (0, 500)), -0.01)
    rows = np.frombuffer(data, "<u4,<u4,<i2").copy()
    rows["f1"][4_096:] += 6_000_000
    path = comtrade_pair(tmp_path / "a", configuration.replace("1\r\n25600,4596", rates), rows.tobytes())
    assert is_the_signal(path)
    for options in ({"window_ms": 160}, {"command_at_ms": 30}):
        with pytest.raises(DaqmonError, match="gap after sample 4096"):
            read(path, **options)


def test_inspect_gives_the_dialect_and_the_commands_position(tmp_path):
    def shown(*options):
        return CliRunner().invoke(inspect, [str(path), *options]).output

    path = table(tmp_path, "XOrg,-0.01\nXInc,3.90625e-05\nY Units,V", LEAD)
    assert "dialect: Keysight table\ncommand: 10.0 ms after the first sample, at its time zero" in shown()
    row = json.loads(shown("--json"))
    assert (row["dialect"], row["command_ms"], row["command_source"]) == ("Keysight table", 10, "its time zero")
    path = table(tmp_path, "A (g)", LEAD)
    row = json.loads(shown("--json"))
    assert (row["command_ms"], row["problem"]) == (None, "it does not state its sample rate; give --rate HZ")
    assert "dialect: plain table\ncommand: not placed: it does not state its sample rate; give --rate" in shown()
    assert "command: 4.0 ms" in shown("--rate", "25600", "--command-at", "4")
