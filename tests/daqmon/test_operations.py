"""An operation is an opening or a closing, commanded or not. Every scene is synthetic."""

from unittest import mock

from daqmon import read_operations
from daqmon.archive import database, events, verdicts
from daqmon.domain.tracker import Tracker
from tests.support.processes import daqmon
from tests.support.scene import Played, Scene


def test_unwired_closings_and_manual_trips_are_read_exported_and_counted(tmp_path, capfd, model_file):
    scene = Scene(5).open(0.5).command(0.7, 0.04).close(1.5).spike(2.5, 80).shake(3.5)
    played = Played(scene, tmp_path, capfd, "--model", model_file)
    opening, _repeated = played.operations
    closing, *_, manual_trip = played.uncommanded
    assert [one.id for one in read_operations(played.state)] == [opening.id, closing.id, manual_trip.id]
    daqmon("export", "--all", "--format", "wav", "--out", tmp_path / "out", "--state-dir", played.state)
    assert len(list((tmp_path / "out").glob("*.wav"))) == 3
    with database.opened(played.state) as db:
        assert sum(verdicts.tallies(db).values()) == 3
    assert closing.kind == "closing"


def test_the_samples_are_committed_before_any_analysis(tmp_path, capfd):
    committed, decide = [], Tracker.decide

    def deciding(tracker, capture, *rest):
        with database.opened(tmp_path / "state") as db:
            committed.append(events.with_samples(db, capture))
        return decide(tracker, capture, *rest)

    with mock.patch.object(Tracker, "decide", deciding):
        Played(Scene(2).open(0.5).close(1.2), tmp_path, capfd)
    assert committed == [1, 2]
