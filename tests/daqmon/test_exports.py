import csv
import io
from contextlib import suppress
from dataclasses import replace

import comtrade
import numpy as np
import pytest
from comtrade_io.parser.comtrade_file import ComtradeFile
from hypothesis import given
from hypothesis import strategies as st
from nptdms import TdmsFile

from daqmon.archive import database, events
from daqmon.base.errors import DaqmonError
from daqmon.domain.assessment import not_assessed
from daqmon.domain.capture import COIL_CHANNEL, Capture, Kind
from daqmon.domain.event import Event
from daqmon.files.captures import read_capture
from daqmon.files.dataset import read_dataset
from daqmon.files.export import SUFFIXES, export_capture, same_event, write_events_csv
from daqmon.files.read_options import ReadOptions
from daqmon_models.diagnosis import Coil
from daqmon_models.waveform import Conditions
from tests.support.processes import daqmon
from tests.support.signals import capture, made, trained

[SIGNAL, OTHER] = made("core_jam", 2, seed=9)
FAULTS = Conditions(temperature_c=-12.345678901234567, idle_h=1234.5678901234567, command_v=4.123456789012345)
CAPTURE = capture(SIGNAL, OTHER, simulated=True, names=["=A", "pole, B"], time_s=1.8e9 + 0.123456)
LOSSLESS = [form for form in SUFFIXES if form != "comtrade"]


def event_of(taken):
    fields = {"baseline_id": 1, "maintenance": False, "model_version": None, "software": None}
    return Event(id=22, kind=taken.kind, context=taken.context, assessment=not_assessed("no model"), **fields)


def export(folder, form, taken=CAPTURE):
    return export_capture(event_of(taken), taken, form, folder)[0]


def back(folder, form, taken=CAPTURE):
    return read_capture(export(folder, form, taken), ReadOptions())


def diagnosis(taken):
    return trained().diagnose(taken.waveforms[0])


@pytest.mark.parametrize("form", LOSSLESS)
def test_an_export_comes_back_as_the_same_capture_and_still_simulated(tmp_path, form):
    again = back(tmp_path, form)
    assert (again.digest, again.context.pre_samples, again.context.simulated) == (CAPTURE.digest, 1_280, True)
    assert diagnosis(again) == diagnosis(CAPTURE)


@pytest.mark.parametrize("condition", ["normal", "core_jam", "weak_spring", "no_movement"])
def test_16_bits_change_no_verdict(tmp_path, condition):
    taken = capture(*made(condition, 1, seed=4))
    again = back(tmp_path, "comtrade", taken)
    assert diagnosis(again).answer == diagnosis(taken).answer
    assert same_event(taken, again)


def test_16_bits_keep_what_is_clipped_or_missing(tmp_path):
    for spoilt in (np.clip(SIGNAL, -20, 20), np.where(np.arange(3_840) == 900, np.nan, SIGNAL), 0 * SIGNAL):
        before, after = diagnosis(capture(spoilt)), diagnosis(back(tmp_path, "comtrade", capture(spoilt)))
        assert (after.verdict, after.reason) == (before.verdict, before.reason)


def test_another_operation_or_time_is_not_the_same_event():
    assert not same_event(capture(SIGNAL), capture(SIGNAL + 0.01))
    assert not same_event(capture(SIGNAL), capture(SIGNAL, time_s=1.8e9 + 1))


@pytest.mark.parametrize("form", SUFFIXES)
@pytest.mark.parametrize("command", [Kind.OPENING, Kind.CLOSING, None])
def test_an_export_carries_its_time_kind_coil_and_conditions(tmp_path, form, command):
    plain = capture(SIGNAL, OTHER, names=["Trigger", "coil"], command=command, conditions=FAULTS, time_s=1.8e9 + 0.25)
    channels = (*plain.context.sensors, COIL_CHANNEL)
    taken = Capture(plain.context.model_copy(update={"channels": channels}), plain.samples)
    again = back(tmp_path, form, taken)
    assert (again.kind, again.context.command, again.context.conditions) == (taken.kind, command, FAULTS)
    assert (again.context.channels, again.context.time_s) == (channels, taken.context.time_s)
    assert same_event(taken, again)


@pytest.mark.parametrize("form", SUFFIXES)
@pytest.mark.parametrize("earlier_ms", [0, 10, 50])
def test_an_export_is_read_however_early_its_vibration_starts(tmp_path, form, earlier_ms):
    taken, first = capture(SIGNAL, names=["time"]), 1_280 - round(25.6 * earlier_ms)
    taken.samples[0, first : first + 3_000] += OTHER[700:3_700]
    again = back(tmp_path, form, taken)
    assert same_event(taken, again)
    assert again.kind == taken.kind


def test_an_exported_closing_is_not_trained_as_an_opening(tmp_path):
    (tmp_path / "normal").mkdir()
    export(tmp_path / "normal", "wav", capture(SIGNAL))
    closing = export(tmp_path / "normal", "tdms", capture(SIGNAL, command=Kind.CLOSING))
    _, unreadable = read_dataset(tmp_path, ReadOptions(kind=Kind.OPENING))
    assert unreadable == {f"normal/{closing.name}": "it was exported as closing, not opening"}


def test_a_csv_of_the_first_release_imports_at_its_time(tmp_path):
    path = export(tmp_path, "csv")
    path.write_text("# daqmon event 3 at 2026-03-04T10:11:12.010Z\n" + path.read_text().split("\n", 1)[1])
    again = read_capture(path, ReadOptions())
    assert (again.digest, again.context.time_s) == (CAPTURE.digest, 1_772_619_072.01)


def test_nptdms_reads_an_export(tmp_path):
    channel = TdmsFile.read(export(tmp_path, "tdms"))["capture"]["pole, B"]
    assert np.array_equal(channel[:], CAPTURE.samples[1])
    assert channel.properties["unit_string"] == "g"
    assert channel.time_track()[[0, 1_280]] == pytest.approx([-0.05, 0])


@pytest.mark.parametrize(
    ("form", "revision", "error_g"), [("comtrade", "1999", 0.002), ("comtrade-float32", "2013", 0)]
)
def test_the_comtrade_package_reads_an_export(tmp_path, form, revision, error_g):
    record = comtrade.load(str(export(tmp_path, form)))
    assert (record.rev_year, record.station_name, record.cfg.sample_rates) == (revision, "CB7", [[25_600, 5_120]])
    assert record.trigger_time == pytest.approx(0.05)
    assert np.abs(np.array(record.analog) - CAPTURE.samples).max() <= error_g


def test_an_independent_comtrade_reader_opens_the_commands_export(tmp_path):
    with database.opened(tmp_path, "rwc") as db:
        events.add(db, capture(SIGNAL, breaker="Bay 4/../CB7", conditions=FAULTS))
    daqmon("export", 1, "--format", "comtrade", "--line-hz", 60, "--out", tmp_path, "--state-dir", tmp_path)
    assert "already there as event 1" in daqmon("import", *tmp_path.glob("*.cfg"), "--state-dir", tmp_path).stdout
    record = ComtradeFile.from_file(tmp_path / "event-000001-Bay-4-CB7.cfg")
    assert record.sampling.freq == 60
    assert np.asarray(record.get_analog_channel(1).data)[1_280:] == pytest.approx(SIGNAL, abs=0.002)


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    return {form: export(tmp_path_factory.mktemp("exports"), form) for form in ("csv", "tdms", "wav")}


@given(form=st.sampled_from(["csv", "tdms", "wav"]), kept=st.floats(0, 0.6))
def test_a_truncated_export_is_never_judged(exported, form, kept):
    whole, cut = exported[form].read_bytes(), exported[form].with_stem("cut")
    cut.write_bytes(whole[: int(kept * len(whole))])
    with suppress(DaqmonError):
        assert diagnosis(read_capture(cut, ReadOptions(channels=("2",)))).verdict == "unassessed"


def test_the_event_list_has_the_conditions_advice_and_coil():
    text, coil = io.StringIO(), Coil(armature_ms=19.1, steady_a=3.25, cutoff_ms=None)
    assessment = not_assessed("no model").model_copy(update={"advice": "=1+1", "coil": coil})
    write_events_csv([replace(event_of(capture(SIGNAL, conditions=FAULTS)), assessment=assessment)], text)
    [row] = csv.DictReader(text.getvalue().splitlines())
    assert (row["temperature_c"], row["idle_h"], row["advice"]) == ("-12.346", "1234.568", "'=1+1")
    assert (row["coil_armature_ms"], row["coil_steady_a"], row["coil_cutoff_ms"]) == ("19.1", "3.25", "")


@pytest.mark.parametrize("form", SUFFIXES)
@pytest.mark.parametrize(
    "known",
    [
        {"command": None, "recognised": Kind.CLOSING, "next_command_ms": 61.25},
        {"recognised": Kind.CLOSE_OPEN, "failed_sensors": (1,), "conditions": FAULTS},
    ],
    ids=["unwired closing", "close-open"],
)
def test_an_export_carries_what_its_samples_do_not_show(tmp_path, form, known):
    again = back(tmp_path, form, capture(SIGNAL, OTHER, flaw="a gap", **known)).context
    assert {name: getattr(again, name) for name in known} == known
    assert again.flaw


@pytest.mark.parametrize("form", SUFFIXES)
def test_an_export_keeps_its_window_unless_the_user_gives_another(tmp_path, form):
    plain = capture(SIGNAL, window_ms=300.0)
    taken = Capture(plain.context, np.pad(plain.samples, ((0, 0), (0, 3_840))))
    again = back(tmp_path, form, taken)
    assert (again.context.window_ms, again.samples.shape) == (300, taken.samples.shape)
    shorter = read_capture(export(tmp_path, form, taken), ReadOptions(window_ms=200))
    assert (shorter.context.window_ms, len(shorter.waveforms[0].samples_g)) == (200, 5_120)
    assert same_event(taken, shorter)
