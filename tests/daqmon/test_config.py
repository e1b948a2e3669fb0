import json
import re
from pathlib import Path

import pytest

from daqmon.base.errors import DaqmonError
from daqmon.config import Config, load_config, stated_state_dir
from daqmon.rig.configured import sensor_setups

EXAMPLE = (Path(__file__).parents[2] / "systemd/daqmon.toml").read_text()


@pytest.fixture
def load(tmp_path):
    def written(text, encoding="utf-8"):
        (tmp_path / "daqmon.toml").write_bytes(text.encode(encoding))
        return load_config(tmp_path / "daqmon.toml")

    return written


def test_the_example_shows_the_real_defaults(load):
    shown = load(re.sub(r"(?m)^# (\w+ = (?!.*none by default))", r"\1", EXAMPLE))
    plain = load(EXAMPLE)
    assert (shown.model, shown.limits, shown.log, shown.trigger) == (
        plain.model,
        plain.limits,
        plain.log,
        plain.trigger,
    )
    assert (shown.device.settle_s, shown.device.retry_s) == (plain.device.settle_s, plain.device.retry_s)
    assert (shown.state_path, shown.sensor[0].limit_g) == (plain.state_path, plain.sensor[0].limit_g)
    assert plain.sensor == Config().sensor


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_saved_by_notepad_loads(load, encoding):
    text = EXAMPLE.replace('"CB1"', '"Süd 1"')
    assert load(text.replace("\n", "\r\n"), encoding) == load(text)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda text: text.replace("\n", "\r"),
        lambda text: f"```toml\n{text}```\n",
        lambda text: text.replace(" ", "\u00a0"),
        lambda text: text.replace('"analog"', '"\uff41nalog."'),
        lambda text: text.replace("ü", "u\u0308"),
    ],
)
def test_a_file_pasted_or_typed_elsewhere_reads_the_same(load, spoil):
    text = EXAMPLE.replace('"CB1"', '"Süd 1"')
    assert load(spoil(text), "utf-8-sig") == load(text, "utf-8-sig")


def test_letter_case_does_not_matter(load):
    config = load(
        '[Trigger]\nMode = "DIGITAL"\nTerminal = "/cDAQ1/PFI0"\n[Model]\nMethod = "VMD-MLC"\nsegment_by = "Tp"'
    )
    assert (config.trigger.mode, config.model.method, config.model.segment_by) == ("digital", "vmd-mlc", "tp")


def test_paths_are_taken_from_the_files_folder(load, tmp_path):
    assert load('state_dir = "state"').state_path == tmp_path / "state"
    assert load('[conditions]\ntemperature_file = "t"').conditions.temperature_file == tmp_path / "t"


def test_the_model_settings_carry_the_window_and_the_temperature_range(load):
    config = load("[trigger]\nwindow_ms = 300\n[conditions]\ntemperature_range_c = [5, 30]\n[model]\nsegment_by = 'tp'")
    assert (config.model.window_ms, config.model.temperature_range_c) == (300, (5, 30))
    published = json.loads(config.model.model_dump_json(exclude_unset=True))
    assert Config.from_model_table(published).model == config.model


def test_the_daemons_limit_on_pole_spread_reaches_a_command_that_has_no_configuration(load):
    published = json.loads(json.dumps(load("[limits]\npole_spread_ms = 2.5").model_table))
    assert Config.from_model_table(published).limits.pole_spread_ms == 2.5


def test_a_probe_brings_thresholds_of_its_own_unless_they_are_given(load):
    usual = load("[trigger]\namperes_per_volt = 10").trigger
    given = load("[trigger]\namperes_per_volt = 10\nthreshold_v = 0.2").trigger
    assert (usual.on_v, usual.off_v, given.on_v, given.off_v) == pytest.approx((0.03, 0.015, 0.2, 0.1))


def test_only_wiring_that_changes_an_openings_readings_changes_the_identity(load):
    def identity(text):
        return sensor_setups(load(text))[0].identity

    released = "ni9234 input 0, analog trigger, 20 mV/g"
    assert identity(EXAMPLE) == identity("[trigger]\nclosing_input = 3") == released
    assert identity("[[sensor]]\nposition = 'top'\nmounting = 'stud'") == released
    assert len({released, *(identity(f"[trigger]\namperes_per_volt = {scale}") for scale in (1, 10))}) == 3


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[trigger]\ntreshold_v = 2", "unknown key trigger.treshold_v"),
        ("[[sensor]]\nsensitivity_mv_per_g = -20", "sensor[1].sensitivity_mv_per_g = -20"),
        ("[[sensor]]\nsensitivity_mv_per_g = true", "sensor[1].sensitivity_mv_per_g = True"),
        ("[[sensor]]\nsensitivity_mv_per_g = 100\nrange_g = 250", "25 V"),
        ("[[sensor]]\ninput = 3", "trigger.input"),
        ("[[sensor]]\n[[sensor]]\ninput = 1", "sensor.name"),
        ('[trigger]\nmode = "digital"', "terminal"),
        ("[trigger]\nclosing_input = 0", "trigger.closing_input: input 0 has a sensor"),
        ('[trigger]\nclosing_input = 3\nedge = "falling"', "rests at 0 V"),
        ('[trigger]\nmode = "digital"\nterminal = "/a/PFI0"\namperes_per_volt = 10', 'need mode = "analog"'),
        ("[trigger]\namperes_per_volt = 0", "trigger.amperes_per_volt = 0"),
        ('[[simulator.step]]\nstage = "closing"', "the action open has no stage closing"),
        ("[trigger]\nthreshold_v = nan", "trigger.threshold_v"),
        ("[trigger]\nthreshold_v = 2,5", "line 2"),
        ("[trigger]\nwindow_ms = 501", "trigger.window_ms = 501"),
        ("[model]\nwindow_ms = 200", "window_ms belongs under [trigger]"),
        ("[conditions]\ntemperature_range_c = [40, -25]", "lowest first"),
        ("[conditions]\ntemperature_range_c = [-25,5, 40]", "two numbers"),
        ('[model]\nmethod = "svm"', "model.method"),
        ('breaker = "a\\nb"', "one line"),
        ('[[simulator.step]]\ncondition = "rust"', "choose from normal"),
        pytest.param("#" * 1_000_001, "1 MB", id="huge"),
    ],
)
def test_a_mistake_is_named_in_one_line(load, text, cause):
    with pytest.raises(DaqmonError) as raised:
        load(text)
    assert cause in str(raised.value)
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize(
    ("text", "folder"),
    [
        ('breaker = CB1\nState_Dir = "kept"  # here\n[trigger\n', "kept"),
        ("breaker = 'CB1\r\nstate_dir = '/srv/cb1'\r\n", "/srv/cb1"),
        ('# state_dir = "old"\nstate_dir = 7\nunknown = 1\n', None),
    ],
)
def test_the_state_directory_is_read_from_a_file_that_is_otherwise_invalid(tmp_path, text, folder):
    (tmp_path / "daqmon.toml").write_text(text)
    assert stated_state_dir(tmp_path / "daqmon.toml") == (folder and tmp_path / folder)
