import sqlite3

import pytest

from daqmon.archive import blind_intervals, database, events, labels, model_versions
from daqmon.base.errors import DaqmonError
from daqmon.workflows.labelling import checked_label, label_events
from tests.support.signals import capture, made

CAPTURE = capture(*made("normal", 1))


@pytest.fixture
def db(tmp_path):
    with database.opened(tmp_path, "rwc") as opened:
        yield opened


def test_the_archive_is_durable_and_readable_by_a_read_only_user(db):
    assert db.execute("PRAGMA journal_mode").fetchone()[0] == "delete"
    assert database.scalar(db, "PRAGMA synchronous") == 3  # EXTRA


@pytest.mark.parametrize("statement", ["DELETE FROM waveforms", "UPDATE labels SET label = 'x'", "DELETE FROM audit"])
def test_history_cannot_be_rewritten(db, statement):
    label_events(db, [events.add(db, CAPTURE).id], "jam", "someone", "")
    with pytest.raises(sqlite3.IntegrityError, match="append only"):
        db.execute(statement)


def test_a_damaged_waveform_is_detected(db):
    event = events.add(db, CAPTURE)
    db.executescript("DROP TRIGGER no_update_waveforms; UPDATE waveforms SET samples = zeroblob(length(samples))")
    with pytest.raises(DaqmonError, match="damaged"):
        events.capture(db, event)


def test_another_programs_database_is_left_alone(tmp_path):
    other = sqlite3.connect(tmp_path / database.FILE_NAME)
    other.execute("CREATE TABLE mine (x)")
    other.close()
    with pytest.raises(DaqmonError, match="not a daqmon archive"):
        database.connect(tmp_path, "rwc")


def test_a_fault_keeps_its_code_and_spelling_and_the_latest_label_counts(db):
    event_id = events.add(db, CAPTURE).id
    for text in ("core_jam", "worn'; DROP TABLE labels", "Core Jam", "Healthy", "sensor problem"):
        label_events(db, [event_id], checked_label(db, text, is_new=False), "someone", "")
    assert labels.fault_codes(db) == {"no_movement": 1, "core_jam": 2, "worn'; DROP TABLE labels": 3}
    assert [label.label for label in labels.history(db, event_id)][2:] == ["core_jam", "normal", "sensor_problem"]
    assert events.get(db, event_id).label == "sensor_problem"


def test_each_rollback_goes_further_back(db):
    for document in "abc":
        model_versions.approve(
            db, model_versions.add(db, document, model_versions.Review(summary=""), "someone"), "someone", ""
        )
    assert [model_versions.roll_back(db, "someone", "") for _ in range(2)] == [2, 1]
    with pytest.raises(DaqmonError, match="no earlier model"):
        model_versions.roll_back(db, "someone", "")


def test_overlapping_blind_time_counts_once():
    intervals = [
        blind_intervals.Interval("", 0, 20),
        blind_intervals.Interval("", 15, 30),
        blind_intervals.Interval("", 90, None),
    ]
    assert blind_intervals.total_s(intervals, 10, 100) == 30
