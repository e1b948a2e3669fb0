"""Runs the walk-through in the operator's manual, as it is written there."""

import re
import shlex
from contextlib import ExitStack
from pathlib import Path

from tests.support.processes import Process, daqmon, json_lines

MANUAL = Path(__file__).parents[2] / "docs/operating.md"


def steps():
    """Each command of the console blocks, with the lines shown after it."""
    for block in re.findall(r"```console\n(.*?)```", MANUAL.read_text(), re.DOTALL):
        for step in block.split("$ daqmon ")[1:]:
            words, *shown = step.splitlines()
            yield shlex.split(words), shown


def test_the_walk_through_from_learning_to_return_to_service(tmp_path):
    env = {"DAQMON_STATE_DIR": str(tmp_path / "state")}
    (tmp_path / "cb2.toml").write_text(re.search(r"```toml\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1])
    daemons = []
    with ExitStack() as stack:
        for words, shown in steps():
            if words[0] == "run":
                daemons.append(stack.enter_context(Process(*words, cwd=tmp_path, env=env)))
                daemons[-1].wait_for_text(" armed ")
                continue
            output = daqmon(*words, cwd=tmp_path, env=env, code=None if words[0] == "status" else 0).stdout
            for line in shown:
                # An ellipsis stands for anything, and a measured figure may differ.
                pieces = (r"\s+".join(map(re.escape, piece.split())) for piece in line.split("..."))
                pattern = re.sub(r"(\\[-+])?\d+\\\.\d+", r"[-+]?[\\d.]+", ".*".join(pieces))
                assert re.search(pattern, output), f"{words} does not print {line!r}:\n{output}"
        assert [daemon.stop() for daemon in daemons] == [0, 0]
    answers = [event["fault"] or event["verdict"] for event in json_lines("events", env=env)]
    assert (
        answers
        == ["unassessed"] * 20 + ["normal"] * 3 + ["new_fault", "core_jam", "new_fault", "new_fault"] + ["normal"] * 2
    )
    assert [daemon.output.count(" armed ") for daemon in daemons] == [1, 1]
