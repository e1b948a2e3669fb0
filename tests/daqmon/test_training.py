"""From captures to a breaker's model: poles, kinds, sisters and replaced sensors."""

from dataclasses import replace
from functools import cache

import pytest

from daqmon.base.errors import DaqmonError
from daqmon.commissioning.training import train_model
from daqmon.domain.assessing import assess
from daqmon.domain.capture import Kind
from daqmon.files.dataset import CaptureRow
from daqmon_drivers.sim.mechanism import Mechanism
from daqmon_models.settings import Settings
from tests.support.processes import daqmon, json_lines
from tests.support.signals import capture, made, write_wavs

POLES = [Mechanism.healthy(7, pole) for pole in range(3)]
CLOSER = Mechanism.healthy(107)
NOTE = "rust on the plunger"


def event(*conditions, seed, poles=POLES, **context):
    signals = [
        made(one, 1, seed * 10 + n, pole)[0] for n, (one, pole) in enumerate(zip(conditions, poles, strict=True))
    ]
    return capture(*signals, **context)


def healthy(count=12, poles=POLES, name="event", **context):
    captures = [event(*["normal"] * len(poles), seed=n, poles=poles, **context) for n in range(count)]
    return [CaptureRow.of("normal", f"{name} {n}", one) for n, one in enumerate(captures)]


def closings(count, closer=CLOSER):
    return healthy(count, [closer], "closing", command=Kind.CLOSING)


@cache
def three_poles():
    """Event 12 is odd on pole C alone, and event 22 is a jam on pole B."""
    odd = CaptureRow.of("normal", "event 12", event("normal", "normal", "core_jam", seed=12))
    jam = event("normal", "core_jam", "normal", seed=22)
    rows = [*healthy(), odd, CaptureRow.of("jam", "event 22", jam, origin="event 22 on CB7", note=NOTE)]
    return train_model(rows, Settings())


def answers(model, *conditions):
    return [one.answer for one in assess(event(*conditions, seed=50), model).channels.values()]


def test_a_jam_on_one_pole_names_a_jam_on_another_and_nothing_else():
    model = three_poles()[0]
    assert len(model.examples) == 1
    assert answers(model, "loose_base", "normal", "core_jam") == ["new_fault", "normal", "jam"]
    found = assess(event("normal", "normal", "core_jam", seed=51), model)
    assert "like event 22 on CB7, at" in found.details
    assert found.advice.endswith(NOTE)


def test_an_event_that_is_left_out_is_left_out_for_every_pole():
    assert three_poles()[1].left_out_by_name == {"event 12": "sensor C: unlike the rest of normal, in its delay"}
    assert [part.records["normal"] for part in three_poles()[0].openings] == [12, 12, 12]


def test_one_sensor_is_learned_afresh_while_the_others_are_kept():
    before = three_poles()[0]
    waiting = before.without_sensors({0})
    assert answers(waiting, "normal", "core_jam", "normal") == ["unassessed", "jam", "normal"]
    assert before.without_sensors({0, 1, 2}) is None
    louder = [POLES[0].louder(8), *POLES[1:]]
    after, _ = train_model(healthy(poles=louder, name="later"), Settings(), keep=waiting)
    assert after.openings[1].reference is before.openings[1].reference
    assert assess(event("core_jam", "normal", "normal", seed=52, poles=louder), after).answer == "jam"


def test_both_kinds_are_learned_into_one_model_once_each_has_enough():
    early, remarks = train_model(healthy(poles=POLES[:1]) + closings(4), Settings())
    assert not early.judges(Kind.CLOSING)
    assert any("closings are not judged: 4 are healthy" in note for note in remarks.notes)
    model, _ = train_model(healthy(poles=POLES[:1]) + closings(12), Settings())
    for pole, kind in ((POLES[0], Kind.OPENING), (CLOSER, Kind.CLOSING)):
        found = [
            assess(event(one, seed=53, poles=[pole], command=kind), model).answer for one in ("normal", "core_jam")
        ]
        assert found == ["normal", "new_fault"]


def test_trouble_with_the_closings_does_not_cost_the_openings_their_model():
    two_groups = closings(6) + closings(6, CLOSER.slowed(12))
    model, remarks = train_model(healthy(6, POLES[:1]) + two_groups, Settings())
    assert (model.judges(Kind.OPENING), model.judges(Kind.CLOSING)) == (True, False)
    assert any(note.startswith("not learned: closings: the healthy records fall into two") for note in remarks.notes)
    assert list(remarks.left_out) == two_groups


def test_rows_with_one_name_are_still_told_apart():
    rows = [replace(row, name="trip") for row in healthy(6, POLES[:1])]
    rows.append(CaptureRow.of("normal", "trip", event("no_movement", seed=1, poles=POLES[:1])))
    model, remarks = train_model(rows, Settings())
    assert (model.part(0).records, list(remarks.left_out)) == ({"normal": 6}, rows[-1:])


def test_a_simulated_fault_never_enters_a_field_model():
    made_up = replace(three_poles()[0], simulated=True)
    with pytest.raises(DaqmonError, match="event 22 on CB7 is a simulated fault"):
        train_model(healthy(poles=POLES[:1]), Settings(), inherited=made_up.examples)


def test_a_newer_label_replaces_an_inherited_one():
    again = [*healthy(), CaptureRow.of("stuck_pin", "event 22", event("normal", "core_jam", "normal", seed=22))]
    model, _ = train_model(again, Settings(), inherited=three_poles()[0].examples)
    assert [example.departure.fault for example in model.examples] == ["stuck_pin"]


def test_train_takes_a_sisters_faults_and_says_whose_they_are(model_file, tmp_path):
    write_wavs(tmp_path / "own/normal", made("normal", 12, breaker=POLES[1]))
    [jam] = write_wavs(tmp_path / "new", made("core_jam", 1, 3, POLES[1]))
    sisters = ["--sister", model_file] * 2
    assert "inherited: core_jam" in daqmon("train", tmp_path / "own", "--out", tmp_path / "m", *sisters).stdout
    [row] = json_lines("diagnose", "--model", tmp_path / "m", jam)
    assert row["fault"] == "core_jam"
    assert ".wav of model.json, at" in " ".join(row["evidence"])


def test_a_model_of_closings_alone_judges_files_as_closings_in_their_conditions(tmp_path):
    files = write_wavs(tmp_path / "own/normal", made("normal", 12, breaker=CLOSER))
    files += write_wavs(tmp_path / "new", made("normal", 1, 3, CLOSER.slowed(3.0, 1.06)))
    rows = [f"{file.relative_to(tmp_path)},{-30 if 'new' in file.parts else 30}," for file in files]
    (table := tmp_path / "conditions.csv").write_text("\n".join(["file,temperature_c,idle_h", *rows]))
    daqmon("train", tmp_path / "own", "--out", tmp_path / "m", "--kind", "closing", "--conditions", table)
    for options, verdict in (([], "new_fault"), (["--conditions", table], "normal")):
        assert json_lines("diagnose", "--model", tmp_path / "m", *options, files[-1])[0]["verdict"] == verdict

    judging = ("diagnose", "--model", tmp_path / "m", "--conditions", table, *files[-2:])
    assert "no conditions" not in daqmon(*judging).stderr
    table.write_text("\n".join(["file,temperature_c,idle_h", *rows[1:-1]]))
    assert f"no conditions for 1 file, first {files[-1]}" in daqmon(*judging).stderr
    measured = daqmon("features", tmp_path / "own", "--kind", "closing", "--conditions", table)
    assert f"no conditions for 1 file, first {files[0]}" in measured.stderr
