import numpy as np
import pytest

from daqmon.base.errors import DaqmonError
from daqmon.domain.capture import Kind, Role
from daqmon.files.captures import read_capture
from daqmon.files.conditions import read_conditions
from daqmon.files.dataset import expand_folders, read_dataset
from daqmon.files.read_options import ReadOptions
from daqmon_models.waveform import Conditions
from tests.support.signals import made, write_wavs

[SIGNAL] = made("normal", 1, seed=9)
CLEAN = "file,temperature_c,idle_h\nnormal/000.wav,-4.5,1200.25\nnormal/001.wav,,3\n"
GERMAN = CLEAN.replace(",", ";").replace(".5", ",5").replace(".25", ",25")


@pytest.fixture
def folder(tmp_path):
    write_wavs(tmp_path / "normal", [SIGNAL] * 3)
    return tmp_path


def table(folder, content):
    (folder / "conditions.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_conditions(folder / "conditions.csv")


SAVED = {
    "clean": CLEAN,
    "decimal commas": GERMAN,
    "thousands": GERMAN.replace("1200", "1.200"),
    "UTF-16 and tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "Windows": CLEAN.replace("/", "\\").replace("\n", "\r\n").encode("utf-8-sig"),
    "title and empty rows": "Bay 4, March\n\n" + CLEAN.replace("\n", "\n,,\n"),
    "headings with units": CLEAN.replace("file,temperature_c,idle_h", "File, Temperature (°C), Idle [h]"),
    "other order": "idle_h,note,file,temperature_c\n1200.25,cold,normal/000.wav,−4.5 °C\n3,,./normal/001.wav,n/a\n",
}


@pytest.mark.parametrize("form", SAVED)
def test_each_form_gives_the_same_conditions_and_is_no_recording(folder, form):
    found = table(folder, SAVED[form])
    assert [found.of(path) for path in expand_folders([folder])] == [
        Conditions(temperature_c=-4.5, idle_h=1200.25),
        Conditions(idle_h=3),
        Conditions(),
    ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("name,heat\na,1\n", "needs a heading row"),
        (CLEAN.replace("temperature_c", "temperature_f"), "temperature_f is not known"),
        (CLEAN.replace("-4.5", "cold"), "line 2: temperature_c 'cold' is not a number"),
        (CLEAN.replace("-4.5", "293"), "line 2: temperature_c 293 is outside"),
        (CLEAN.replace("-4.5", "-4,5"), "line 2 has more cells"),
        (CLEAN.replace("1200.25", '"1,200"'), "thousands or a fraction"),
        (CLEAN.replace("001", "000"), "line 3 gives normal/000.wav other conditions"),
        (CLEAN.replace("normal/", ""), "none of its files exists"),
    ],
)
def test_a_bad_table_names_the_cause(folder, content, cause):
    with pytest.raises(DaqmonError, match=rf"conditions\.csv: .*{cause}"):
        table(folder, content)


def test_a_dataset_carries_its_kind_and_conditions(folder):
    rows, _ = read_dataset(folder, ReadOptions(conditions=table(folder, CLEAN), kind=Kind.CLOSING))
    first = rows[0].capture
    assert (first.kind, first.waveforms[0].conditions.temperature_c) == (Kind.CLOSING, -4.5)


@pytest.mark.parametrize(("heading", "per_ampere"), [("coil (A)", 1), ("Coil_mA", 1e3), ("coil [A]", -1)])
def test_the_coil_current_is_no_sensor_and_its_rise_places_the_command(tmp_path, heading, per_ampere):
    age_ms = np.maximum(np.arange(-700, 3_840) / 25.6, 0)
    coil_a = 3 * (1 - np.exp(-age_ms / 2)) * (age_ms < 45) + np.random.default_rng(0).normal(0, 0.02, len(age_ms))
    columns = np.transpose([np.pad(SIGNAL, (700, 0)), per_ampere * coil_a])
    np.savetxt(tmp_path / "a.csv", columns, delimiter=",", header=f"A (g),{heading}", comments="")
    found = read_capture(tmp_path / "a.csv", ReadOptions(rate_hz=25_600))
    assert [channel.role for channel in found.context.channels] == [Role.VIBRATION, Role.COIL]
    assert found.context.trigger_sample == pytest.approx(700, abs=4)
    assert abs(found.waveforms[0].coil_a[800]) == pytest.approx(3, abs=0.1)
