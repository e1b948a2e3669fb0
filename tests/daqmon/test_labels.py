import pytest

from daqmon.archive import alarms, database, events, verdicts
from daqmon.domain.alarm import breaker_alarm
from daqmon.domain.assessment import Assessment
from daqmon_models.diagnosis import Diagnosis
from tests.support.processes import daqmon
from tests.support.signals import capture, made
from tests.support.stored import unpack


@pytest.fixture
def state(tmp_path):
    """Event 1 has an open alarm, and was faulty on poles B and C."""
    poles = {name: Diagnosis(verdict="normal" if name == "A" else "new_fault") for name in "ABC"}
    with database.opened(tmp_path, "rwc") as db:
        event = events.add(db, capture(*made("normal", 3)))
        verdicts.add(db, event, Assessment(verdict="new_fault", channels=poles), None)
        alarms.add(db, breaker_alarm("fault", "late", 0, event.id))
    return "--state-dir", tmp_path


def test_a_label_goes_to_the_abnormal_poles_unless_others_are_named(state):
    assert "as core_jam on B, C;" in daqmon("label", 1, "core_jam", *state).stdout
    assert "as core_jam on B; loose_base on C;" in daqmon("label", 1, "loose_base", "--sensor", "c", *state).stdout
    assert "there are A, B, C" in daqmon("label", 1, "core_jam", "--sensor", "D", *state, code=1).stderr
    assert "as undetermined\n" in daqmon("label", 1, "undetermined", *state).stdout


def test_the_first_releases_labels_go_to_the_poles_that_were_abnormal(tmp_path):
    with database.opened(unpack("station-1", tmp_path) / "state", "read") as db:
        assert [events.get(db, event_id).label_text for event_id in (11, 12, 16)] == ["normal", "core_jam on B", None]


@pytest.mark.parametrize("word", ["false_alarm", "False alarm", "none", "OK", "no fault found", "new-fault"])
def test_a_word_for_no_fault_never_becomes_one(state, word):
    assert "undetermined" in daqmon("label", 1, word, *state, code=1).stderr
    assert "as normal\n" in daqmon("label", 1, "Normal", *state).stdout
    assert len(daqmon("model", "codes", *state).stdout.splitlines()) == 2


@pytest.mark.parametrize(("slip", "meant"), [("core_jma", "core_jam"), ("cor jam", "core_jam"), ("helthy", "healthy")])
def test_a_misspelt_label_makes_no_second_fault(state, slip, meant):
    daqmon("label", 1, "core_jam", *state)
    assert f"slip for '{meant}'" in daqmon("label", 1, slip, *state, code=1).stderr
    assert "new fault's name" in daqmon("label", 1, slip, "--new", *state).stdout


def test_names_that_differ_on_purpose_are_taken(state):
    for name in ("loose_base", "loose_bolt", "damper_1", "damper_2"):
        assert "new fault's name" in daqmon("label", 1, name, *state).stdout


def test_labelling_an_event_healthy_offers_to_close_its_alarm(state, monkeypatch):
    assert "`daqmon ack 1` closes it" in daqmon("label", 1, "healthy", *state).stdout
    monkeypatch.setattr("sys.stdin.isatty", lambda: True)
    monkeypatch.setattr("click.termui.visible_prompt_func", lambda _prompt: "y")
    assert "acknowledged event 1" in daqmon("label", 1, "healthy", *state).stdout
    assert "alarm" not in daqmon("label", 1, "healthy", "--ack", *state).stdout
