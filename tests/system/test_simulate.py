"""`daqmon simulate` against a running daemon."""

import pytest

from daqmon.domain.capture import Kind


@pytest.mark.parametrize("trigger", [{}, {"closing_input": 3, "amperes_per_volt": 10}], ids=["unwired", "wired"])
def test_it_prints_each_operation_of_a_cycle_and_of_a_reclose(station, trigger):
    station.configure(device={"kind": "simulated"}, trigger=trigger, simulator={"step": [], "interval_s": 0.5})
    station.start("--fast")
    cycle = station.daqmon("simulate", "--action", "cycle", "--temperature", -10, "--supply", 80).stdout
    reclose = station.daqmon("simulate", "--action", "reclose").stdout
    assert [[int(line.split()[0]) for line in out.splitlines()] for out in (cycle, reclose)] == [[1, 2], [3, 4, 5]]
    found = sorted(station.events() + station.events(vibration=True), key=lambda event: event.id)
    closing = Kind.CLOSING if trigger else None
    assert [event.context.command for event in found] == [Kind.OPENING, closing, Kind.OPENING, closing, Kind.OPENING]
    assert [event.context.conditions.temperature_c for event in found] == [-10, -10, None, None, None]
    if not trigger:
        assert found[0].context.conditions.command_v == pytest.approx(0.8 * 4, abs=0.01)
        assert "recorded nothing" in station.daqmon("simulate", "no_movement", "--action", "close").stdout
    assert "has no stage" in station.daqmon("simulate", "--stage", "closing", code=1).stderr
