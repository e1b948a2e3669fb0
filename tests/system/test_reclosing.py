"""O–0.3 s–CO with three poles and both commands on one input, through the real `nidaqmx` package and the stand-in."""

from functools import partial

import numpy as np
import pytest

from tests.support.standin import operation

THREE = [{"name": name, "input": number} for number, name in enumerate("ABC")]
WIRING = {"closing_input": 3, "amperes_per_volt": 2.0}


@pytest.mark.usefixtures("_short_review")
def test_a_reclosure_that_is_healthy_jammed_in_the_close_open_or_fails_to_close(station, tmp_path):
    frames = partial(operation, poles="ABC", trigger=WIRING, rng=np.random.default_rng(3))
    (tmp_path / "temperature").write_text("20000")
    station.configure(sensor=THREE, trigger=WIRING, conditions={"temperature_file": "temperature"})
    station.ni.play(*(frames(action=action) for _ in range(12) for action in ("open", "close")))
    daemon = station.start("--fast")
    daemon.wait_for("operation", 24)
    assert "from 12 normal; closings: 12 normal" in station.daqmon("baseline", "build").stdout
    station.daqmon("model", "approve", 1, "--by", "the engineer")

    def played(*steps, count):
        done = len(daemon.logged("operation"))
        station.ni.do("rest 60000")
        station.ni.play(*steps)
        station.ni.do("rest 90000")
        daemon.wait_for("operation", done + count)
        return station.events()[done:]

    first, closing, last = played(frames(action="reclose"), count=3)
    assert [(event.kind, event.assessment.verdict) for event in (first, last)] == [
        ("opening", "normal"),
        ("close_open", "normal"),
    ]
    assert (closing.kind, first.sequence.step.name, first.sequence.event_ids) == ("closing", "OCO", (25, 26, 27))
    assert first.sequence.step.dead_time_ms == pytest.approx(330, abs=40)
    assert 40 < first.sequence.step.close_open_ms < 120
    assert (first.public()["conditions"]["temperature_c"], first.public()["coil"]["cutoff_ms"] > 0) == (20, True)
    station.daqmon("status", code=0)

    [sagging] = played(frames(supply_percent=75), count=1)
    assert (sagging.assessment.verdict, sagging.assessment.measures.delay_ms > 1) == ("normal", True)
    assert "the control supply was low" in station.daqmon("status", code=1).stdout

    first, _, last = played(frames("core_jam", action="reclose", stage="close_open"), count=3)
    assert (first.assessment.verdict, last.assessment.verdict) == ("normal", "new_fault")
    assert "plunger" in last.assessment.advice

    _, closing, _ = played(frames("core_jam", action="reclose", stage="closing"), count=3)
    assert (closing.assessment.verdict, closing.assessment.coil.armature_ms > 15) == ("new_fault", True)
    assert "the delay lies in the coil or its plunger" in closing.assessment.details

    first, closing = played(frames("no_movement", action="reclose", stage="closing"), count=2)
    assert (first.assessment.verdict, closing.kind, closing.assessment.fault) == ("normal", "closing", "no_movement")
    assert "a command did not move it" in station.daqmon("status", code=2).stdout
    assert daemon.logged("alarm") == []
