import sqlite3
from pathlib import Path

import pytest

from daqmon.archive import blind_intervals, database, events, labels, model_versions, verdicts
from daqmon.base.errors import DaqmonError
from daqmon.condition.actions import checked_label, label_events
from daqmon.domain.assessment import Assessment, Expectation, Finding, SequenceStep
from daqmon.domain.capture import Channel, Context
from daqmon_models.diagnosis import Coil, Diagnosis, Layer
from daqmon_models.measures import Measures
from daqmon_models.waveform import Conditions
from tests.support.signals import capture, made

CAPTURE = capture(*made("normal", 1))


@pytest.fixture
def db(tmp_path):
    with database.opened(tmp_path, "rwc") as opened:
        yield opened


@pytest.mark.parametrize("start", ["/", "//"])  # the second is how a Windows share begins
def test_the_archive_is_in_the_folder_that_is_given(start, tmp_path):
    folder = tmp_path / "Süd 100% #1?"
    with database.opened(Path(start + str(folder).lstrip("/")), "rwc"):
        assert (folder / database.FILE_NAME).stat().st_size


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


@pytest.mark.parametrize(
    ("kind", "names"),
    [
        (
            Context,
            "time_s source simulated channels breaker command recognised next_command_ms trigger_sample pre_samples"
            " window_ms rest_noise_g conditions flaw command_was_on failed_sensors recharge_g origin",
        ),
        (Channel, "name role identity range_g low_rate_hz position mounting"),
        (Conditions, "temperature_c idle_h command_v"),
        (
            Assessment,
            "verdict fault reason resembles evidence measures layers signature advice coil supply_percent low_supply"
            " channel spread_ms channels usable outcome start_ms impacts_ms headroom_db routine findings sequence"
            " expectation",
        ),
        (
            Measures,
            "start_ms peak_g delay_ms duration_ms level_db distance compensated_delay_ms compensated_duration_ms"
            " compensated_level_db damping_percent armature_ms tilt_db last_impact_db pitch_percent",
        ),
        (Layer, "question answer distance"),
        (Coil, "armature_ms steady_a cutoff_ms"),
        (Finding, "key message sensors"),
        (SequenceStep, "name dead_time_ms close_open_ms"),
        (
            Expectation,
            "responses command_usually_ends earlier_lasts_ms repeat opens_behind late_start_ms latest_start_ms",
        ),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_an_archived_field_keeps_its_name_and_a_new_one_has_a_default(kind, names):
    """Renaming one of these needs a migration of the archive and of rescue files."""
    required = {name for name, field in kind.model_fields.items() if field.is_required()}
    assert required <= set(names.split()) <= kind.model_fields.keys()


def test_a_verdict_is_read_back_as_it_was_stored(db):
    pole = Diagnosis(
        verdict="new_fault",
        measures=Measures(delay_ms=12.0, distance=float("inf")),
        layers=(Layer.of_distance("healthy?", 5.0),),
        coil=Coil(armature_ms=None, steady_a=2.0, cutoff_ms=40.0),
    )
    whole = {"channels": {"A": pole}, "sequence": SequenceStep(name="O"), "expectation": Expectation(repeat=True)}
    assessment = Assessment(**dict(pole), **whole, findings=[Finding(key="late", message="it was late")])
    verdicts.add(db, events.add(db, CAPTURE), assessment, None)
    assert events.get(db, 1).assessment == assessment
