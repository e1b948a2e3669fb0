"""One capture, saved as people really save it."""

import re
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from daqmon.base.errors import DaqmonError
from daqmon.base.text import utc
from daqmon.files.captures import read_capture
from daqmon.files.read_options import ReadOptions
from tests.support.signals import made, trained

[SIGNAL] = np.round(made("core_jam", 1, seed=9), 5)
CLEAN = "time (s),accel (g)\n" + "".join(f"{n / 25_600:.8f},{value:.5f}\n" for n, value in enumerate(SIGNAL))
BODY = CLEAN.split("\n", 1)[1]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
LONE = "".join(f"{value:.5f}\n" for value in SIGNAL)
NUMBERED = "dt = 39.0625 us\nindex,accel (g)\n" + "".join(f"{n},{value}\n" for n, value in enumerate(SIGNAL))


def clock_table(first=datetime(2026, 3, 4, 10, 11, 12, tzinfo=UTC), form="%H:%M:%S.%f"):
    rows = (f"{first + timedelta(seconds=n / 25_600):{form}},{value}\n" for n, value in enumerate(SIGNAL))
    return "Time,accel (g)\n" + "".join(rows)


SAVED = {
    "clean": CLEAN,
    "semicolons and decimal commas": GERMAN,
    "tabs and decimal commas": GERMAN.replace(";", "\t"),
    "quoted decimal commas": re.sub(r"[^;\n]+", r'"\g<0>"', GERMAN).replace(";", ","),
    "spaces": "time_s accel_g\n" + BODY.replace(",", "   "),
    "BOM": CLEAN.encode("utf-8-sig"),
    "UTF-16": GERMAN.encode("utf-16"),
    "Windows-1252": ("Prüfung Süd\n" + GERMAN).encode("cp1252"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "title rows": "Breaker test, bay 4\nDate,2026-03-31\n2026,4\n\n" + CLEAN,
    "blank rows": CLEAN.replace("0\n", "0\n\n,\n"),
    "upper case": CLEAN.upper(),
    "Excel's hint": "sep=;\n" + GERMAN,
    "unit row": "x-axis,1\nsecond,g\n" + BODY,
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "footer": CLEAN + "End of data\n",
    "a rule below": CLEAN + "---,---\nEnd\n",
    "a column of markers": CLEAN.replace("\n", ",-\n").replace("-\n0.05000000", "TRIG\n0.05000000"),
    "row numbers": "".join(f"{n or ''},{line}\n" for n, line in enumerate(CLEAN.splitlines())),
    "milliseconds": "Time [ms];A [g]\n" + "".join(f"{n / 25.6:.3f};{value}\n" for n, value in enumerate(SIGNAL)),
    "three-digit times": "time,g\n" + "".join(f"{n / 25_600:.2E},{value}\n" for n, value in enumerate(SIGNAL)),
    "GBK": CLEAN.replace("time", "时间").replace("accel", "加速度").encode("gbk"),
    "Windows-1251": GERMAN.replace("time", "Время").replace("accel", "Ускорение").encode("cp1251"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "full-width brackets": CLEAN.replace("(", "\uff08").replace(")", "\uff09"),
    "units in the cells": "time,accel\n" + BODY.replace(",", " s,").replace("\n", "g\n"),
    "descriptions": "time,accel\ntime - seconds (computed),acceleration - g\n" + BODY,
    "group names": "Test 4,Test 4\n" + CLEAN,
    "dashes for units": "time (s),accel (g)\n-,-\n" + BODY,
    "a rule under the names": "time (s),accel (g)\n--------,---------\n" + BODY,
    "a heading for each block": re.sub(
        r"\n(?=0\.(05|10)000000)", "\n\nBlock 2\ntime (s),accel (g)\n", "Block 1\n" + CLEAN
    ),
    "clock times": clock_table(),
    "clock times past midnight": clock_table(datetime(2026, 3, 4, 23, 59, 59, 950_000, UTC), "%m/%d/%Y %I:%M:%S.%f %p"),
    "minutes and seconds": clock_table(form="%M:%S.%f"),
    "a clock in milliseconds": "Sampling rate (Hz),25600\n" + re.sub(r"(\.\d{3})\d{3},", r"\1,", clock_table()),
    "a clock in seconds": "Sampling rate (Hz),25600\n" + clock_table(form="%H:%M:%S"),
    "numbered rows and a step": NUMBERED,
    "stated rate": "Sample rate: 25.6 kHz\naccel (g)\n" + LONE.replace(".", ","),
}


def read(tmp_path, content, **options):
    (tmp_path / "capture.CSV").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_capture(tmp_path / "capture.CSV", ReadOptions(**options))


@pytest.mark.parametrize("form", SAVED)
def test_each_form_gives_the_clean_files_samples(tmp_path, form):
    assert np.array_equal(read(tmp_path, SAVED[form]).samples, [SIGNAL.astype(np.float32)])


@pytest.mark.parametrize(
    ("content", "option", "settled", "factor"),
    [
        ("accel (g)\n" + LONE, "--rate", {"rate_hz": 25_600}, 1),
        (BODY, "--unit", {"unit": "m/s2"}, 1 / 9.80665),
        (CLEAN.replace("(g)", "(V)"), "--sensitivity", {"sensitivity_mv_per_g": 20}, 50),
        ("t,a,b\n" + re.sub(r",(.*)", r",\1,\1", BODY), "--channel", {"channels": ("B",), "scale_g": 2}, 2),
    ],
    ids=["rate", "unit", "volts", "channel"],
)
def test_what_is_unknown_names_the_option_that_settles_it(tmp_path, content, option, settled, factor):
    with pytest.raises(DaqmonError, match=option):
        read(tmp_path, content)
    assert read(tmp_path, content, **settled).samples[0] == pytest.approx(factor * SIGNAL, rel=1e-6)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("1,25\n3,5\n2,75\n", "--decimal"),
        (CLEAN.replace("0.05000000,", "0.05000000,x"), "line 1282"),
        (CLEAN.replace("0.00000000,", "n/a,"), "time of sample 1 is missing"),
        (CLEAN.replace("accel (g)\n0.00000000,", "accel\n0.00000000,x"), "line 2"),
        (re.sub(r"0\.05000000.*\n", "", CLEAN), "worst at sample 1281: rows are missing"),
        (re.sub(r"\n15\d\d,.*", "", NUMBERED), "jump after 1499: rows are missing"),
        (re.sub(r"\n10:11:12\.05.*", "", clock_table()), "rows are missing"),
        (("accel (g)\n" + LONE) * 2, "line 3842 starts another block"),
        ("t (s),A (g),I (mA)\n" + BODY.replace("\n", ",1\n").replace("0.00000000", "late"), "line 2"),
        (re.sub(r",-(.*)", r",(\1)", CLEAN), "save the samples as plain numbers"),
        (re.sub(r",-(.*)", r",\1-", CLEAN), "save the samples as plain numbers"),
        (CLEAN + BODY, "do not rise evenly"),
        ("fs,25600\nSample rate,24000\naccel (g)\n" + LONE, "two sample rates.*--rate"),
        (re.sub(r"0\.05.*\n", "", CLEAN), "rows are missing"),
        ("a,b\nc,d\n", "no column of numbers"),
        ("", "empty"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_bad_table_names_the_cause(tmp_path, content, cause):
    with pytest.raises(DaqmonError, match=cause):
        read(tmp_path, content)


def with_command(zero_at):
    """The signal, with a command 100 samples in."""
    rows = enumerate(np.pad(SIGNAL, (100, 0)))
    return "t (s),A (g),Command (V)\n" + "".join(
        f"{(n - zero_at) / 25_600},{g},{4 * (99 < n < 900)}\n" for n, g in rows
    )


def test_a_time_zero_that_disagrees_with_the_command_channel_is_not_guessed(tmp_path):
    assert read(tmp_path, with_command(100)).context.trigger_sample == 100
    with pytest.raises(DaqmonError, match="--command Command or --command-at 15"):
        read(tmp_path, with_command(400))
    assert read(tmp_path, with_command(400), command="command").context.trigger_sample == 100


def test_an_oscilloscopes_stated_start_places_the_command(tmp_path):
    rows = "".join(f"{n},{value},\n" for n, value in enumerate(np.pad(SIGNAL, (256, 0))))
    found = read(
        tmp_path, f"X,CH1,Start,Increment,\nSequence,Volt,-1.0e-02,3.90625e-05\n{rows}", sensitivity_mv_per_g=1_000
    )
    assert found.waveforms[0].samples_g == pytest.approx(SIGNAL)


LEAD = np.pad(SIGNAL, (256, 0))  # 10 ms before the command


def rows(row):
    return "".join(row(n, (n - 256) / 25_600, g) + "\n" for n, g in enumerate(LEAD))


VALUES = rows(lambda n, s, g: f"{g}")
TIMED = {
    "a graph's export": "Time - Plot 0,Amplitude (g)\n" + rows(lambda n, s, g: f"{s:.7f},{g}"),
    "an unknown name": "Aika,accel (g)\n" + rows(lambda n, s, g: f"{s:.7f},{g}"),
    "times last": "accel (g),Zeitachse\n" + rows(lambda n, s, g: f"{g},{s:.7f}"),
    "an unstated unit": "fs,25600\nAika,accel (g)\n" + rows(lambda n, s, g: f"{1e3 * s:.4f},{g}"),
    "a stated unit": "X Units,ms\nx,accel (g)\n" + rows(lambda n, s, g: f"{1e3 * s:.4f},{g}"),
    "two prefixes": "t,accel (g)\n"
    + rows(lambda n, s, g: f"{1e6 * s:.1f}us,{g}" if n < 280 else f"{1e3 * s:.4f} ms,{g}"),
    "a clock too": "Clock,Time (s),A (g)\n" + rows(lambda n, s, g: f"10:11:{12 + s:.6f},{s:.7f},{g}"),
    "signed clock times": "Time,A (g)\n" + rows(lambda n, s, g: f"{'-' if s < 0 else ''}00:00:{abs(s):09.6f},{g}"),
    "a time for each channel": "t,I (A),t,B (g)\n" + rows(lambda n, s, g: f"{n / 1e3},{g},{s:.7f},{g}"),
    "XOrg": "XOrg, -1.0E-02\nXInc, 3.90625E-05\nY Units, g\nData,\n" + VALUES,
    "t0 and dt": "t0 (ms)\t-10\ndelta t (ms)\t0.0390625\n\nA (g)\n" + VALUES,
    "settings in the heading": "A (g),t0 = -0.01s,tInc = 3.90625e-05\n" + rows(lambda n, s, g: f"{g},,"),
    "units in a third cell": "Start,-10,ms\nSample rate,25.6,kS/s\nn,A (g)\n" + rows(lambda n, s, g: f"{n},{g}"),
    "a pretrigger": "Pre-trigger: 10 ms\ntime (s),A (g)\n" + rows(lambda n, s, g: f"{n / 25_600:.7f},{g}"),
    "pretrigger samples": "Pretrigger samples;256\nAbtastrate;25600\nA (g)\n" + VALUES,
    "rows from 128": "X,A,Start,Increment\nSequence,g,-0.015,3.90625e-05\n" + rows(lambda n, s, g: f"{n + 128},{g},"),
    "rows from -256": "fs=25600\nsample,A (g)\n" + rows(lambda n, s, g: f"{n - 256},{g}"),
    "no heading, and rounded times": ",(g)\n" + rows(lambda n, s, g: f"{s:.4f},{g}"),
    "a clock first": "Time,A (g),Zeit (s)\n" + rows(lambda n, s, g: f"10:11:{12 + s:.6f},{g},{s:.7f}"),
    "settings in a comment": "# fs=25.6 kHz t0=-10 ms unit=g\nA (g)\n" + VALUES,
    "settings after blanks": "Sample rate 25600 Hz\nStart time -0.01 s\nn A (g)\n" + rows(lambda n, s, g: f"{n} {g}"),
    "settings above one column": "t0,dt\n-0.01,3.90625e-5\nA (g)\n" + VALUES,
    "a unit after a comma": "t0,-0.01,s\nfs,25600,Hz\nInterval,600\nA (g)\n" + VALUES,
    "decimal commas": "Start;-0,01\nAbtastrate;25600,0\nA (g)\n" + VALUES.replace(".", ","),
    "Tektronix": "Model,MSO\nHorizontal Units,s\nTrigger Point,256\nVertical Units,g\nTIME,CH1\n"
    + rows(lambda n, s, g: f"{s:.6e},{g}"),
    "blank first values": "x-axis,1\nsecond,g\n" + rows(lambda n, s, g: f"{s:.7f},{g if n > 2 else ''}"),
}


@pytest.mark.parametrize("form", TIMED)
def test_time_zero_is_found_however_it_is_stated(tmp_path, form):
    assert np.array_equal(read(tmp_path, TIMED[form]).waveforms[0].samples_g, SIGNAL.astype(np.float32))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("Trigger Position,6.25\nA (g)\n" + VALUES, "Trigger Position as 6.25"),
        ("t0,-10 or so\nA (g)\n" + VALUES, "t0 as '-10 or so'"),
        ("HOffset,0.07\ntime,A (g)\n" + rows(lambda n, s, g: f"{n / 25_600:.7f},{g}"), "HOffset as 0.07"),
        ("time,A (g)\n" + rows(lambda n, s, g: f"T{s:+.6f},{g}"), "column time holds times such as 'T"),
        ("t0,-0.02\nsample,A (g)\n" + rows(lambda n, s, g: f"{n + 256},{g}"), "numbered from 256"),
        ("time,A (g)\n" + rows(lambda n, s, g: f"{s + 0.022:.7f},{g}"), "12.0 ms after its time zero"),
    ],
    ids=["position", "words", "offset", "text", "rows", "late start"],
)
def test_timing_that_is_not_understood_is_refused_until_an_option_settles_it(tmp_path, content, cause):
    with pytest.raises(DaqmonError, match=f"{cause}.*--command-at"):
        read(tmp_path, content, rate_hz=25_600)
    assert read(tmp_path, content, rate_hz=25_600, command_at_ms=10).waveforms[0].samples_g == pytest.approx(SIGNAL)


@pytest.mark.parametrize("mark", ["∞", "-∞", "Inf", "OVER", "-OVLD", "1.#INF", "9.9E37", "+++++++", "", "NaN"])
def test_an_over_range_mark_or_a_missing_value_is_never_judged(tmp_path, mark):
    found = read(tmp_path, re.sub(r"(?<=\n0\.05000000,).*", mark, CLEAN))
    assert trained().diagnose(found.waveforms[0]).verdict == "unassessed"


def test_a_title_row_is_not_taken_for_the_names(tmp_path):
    found = read(tmp_path, "Time,10:11:12\n" + CLEAN.replace("time", "Aika"))
    assert found.context.sensors[0].name == "accel"


def test_a_column_of_dates_and_times_dates_the_capture(tmp_path):
    found = read(tmp_path, clock_table(form="%Y-%m-%dT%H:%M:%S.%f+02:00"))
    assert utc(found.context.time_s) == "2026-03-04T08:11:12.000Z"


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        *((name, "cp1252") for name in ("Gehäuse Süd", "Süd 1", "Pôle")),
        *((name, "cp1251") for name in ("Ускорение", "Вибрация фазы")),
        *((name, "gbk") for name in ("加速度", "振动")),
        ("Su\u0308d", "utf-8"),
    ],
)
def test_names_are_decoded(tmp_path, name, encoding):
    assert read(tmp_path, CLEAN.replace("accel", name).encode(encoding)).context.sensors[0].name == name
