"""One capture, saved as people really save it."""

import re

import numpy as np
import pytest

from daqmon.base.errors import DaqmonError
from daqmon.files.captures import read_capture
from daqmon.files.read_options import ReadOptions
from tests.support.signals import made

[SIGNAL] = np.round(made("core_jam", 1, seed=9), 5)
CLEAN = "time (s),accel (g)\n" + "".join(f"{n / 25_600:.8f},{value:.5f}\n" for n, value in enumerate(SIGNAL))
BODY = CLEAN.split("\n", 1)[1]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
LONE = "".join(f"{value:.5f}\n" for value in SIGNAL)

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
    "row numbers": "".join(f"{n or ''},{line}\n" for n, line in enumerate(CLEAN.splitlines())),
    "milliseconds": "Time [ms];A [g]\n" + "".join(f"{n / 25.6:.3f};{value}\n" for n, value in enumerate(SIGNAL)),
    "three-digit times": "time,g\n" + "".join(f"{n / 25_600:.2E},{value}\n" for n, value in enumerate(SIGNAL)),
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
        (CLEAN.replace("0.00000000,", "n/a,"), "line 2"),
        (re.sub(r",-(.*)", r",(\1)", CLEAN), "is not a number"),
        (re.sub(r"0\.05.*\n", "", CLEAN), "rows are missing"),
        ("a,b\nc,d\n", "no column of numbers"),
        ("", "empty"),
    ],
    ids=["ambiguous", "text", "first row", "brackets", "rows", "words", "empty"],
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
