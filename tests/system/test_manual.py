"""Runs the walk-through in the operator's manual, as it is written there."""

from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support.manual import assert_shows, steps, toml_block
from tests.support.processes import Process, daqmon, json_lines

MANUAL = Path(__file__).parents[2] / "docs/operating.md"


@pytest.mark.usefixtures("_shared_fits", "_shared_models")
def test_the_walk_through_from_learning_to_return_to_service(tmp_path, monkeypatch):
    monkeypatch.setattr("daqmon.commissioning.evaluation._FOLDS", 2)  # five would be most of the time of four reviews
    env = {"DAQMON_STATE_DIR": str(tmp_path / "state")}
    (tmp_path / "cb2.toml").write_text(toml_block(MANUAL))
    daemons = []
    with ExitStack() as stack:
        for words, shown in steps(MANUAL):
            if words[0] == "run":
                daemons.append(stack.enter_context(Process(*words, cwd=tmp_path, env=env)))
                daemons[-1].wait_for_text(" armed ")
                continue
            output = daqmon(*words, cwd=tmp_path, env=env, code=None if words[0] == "status" else 0).stdout
            assert_shows(words, output, shown)
        assert [daemon.stop() for daemon in daemons] == [0, 0]
    answers = [event["fault"] or event["verdict"] for event in json_lines("events", env=env)]
    assert (
        answers
        == ["unassessed"] * 20 + ["normal"] * 3 + ["new_fault", "core_jam", "new_fault", "new_fault"] + ["normal"] * 2
    )
    assert [daemon.output.count(" armed ") for daemon in daemons] == [1, 1]
