"""How operations are judged before a model is approved. Every scene is synthetic."""

from tests.support.processes import daqmon
from tests.support.scene import Played, Scene


def test_recompute_finds_a_departure_again(tmp_path, capfd):
    played = Played(Scene(4).learn(3).open(3.5, "core_jam"), tmp_path, capfd)
    again = daqmon("recompute", played.operations[-1].id, "--state-dir", played.state).stdout
    assert ": same: " in again
    assert played.alarms[0].message in again
