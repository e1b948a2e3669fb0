"""`daqmon compare` on files."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from daqmon.domain.assessment import not_assessed
from daqmon.domain.capture import Channel, Kind
from daqmon.domain.event import Event
from daqmon.files.export import export_capture
from daqmon.visit.comparison import compare_sensor
from daqmon.visit.recordings import SensorRecords
from daqmon_drivers.sim.mechanism import FAULTS, Mechanism
from daqmon_models.waveform import Conditions, Waveform
from tests.support.processes import daqmon, json_lines
from tests.support.signals import BREAKER, capture, made


def save(folder, *captures):
    folder.mkdir(exist_ok=True)
    for number, one in enumerate(captures, len(list(folder.iterdir())) + 1):
        export_capture(
            Event(number, one.kind, one.context, 0, False, not_assessed(""), None, None), one, "tdms", folder
        )
    return folder


def healthy(seed, **context):
    return [capture(signal, **context) for signal in made("normal", 3, seed)]


@pytest.fixture
def before(tmp_path):
    return save(tmp_path / "before", *healthy(0))


def compared(*words):
    (found,) = json_lines("compare", *words)
    return found


def visit(breaker=BREAKER, seed=1, count=3, gain_db=0.0):
    rng = np.random.default_rng(seed)
    return [Waveform(10 ** (gain_db / 20) * breaker.record(rng)) for _ in range(count)]


def judged(earlier, later, sister=False):
    sides = (
        SensorRecords(Channel(name="A"), {f"{side} {number}": one for number, one in enumerate(waveforms)})
        for side, waveforms in (("before", earlier), ("after", later))
    )
    return compare_sensor(*sides, "after 0", sister)


BEFORE = visit(seed=0)


@pytest.mark.parametrize("count", [1, 3])
def test_a_sensor_mounted_afresh_is_no_change_and_its_gain_is_measured(count):
    found = judged(BEFORE[:count], visit(count=count, gain_db=-3.5))
    assert (found.verdict, found.level_db) == ("same", pytest.approx(-3.5, abs=1))


def test_it_measures_a_delay_and_a_stretch_along_the_stroke():
    found = judged(BEFORE, visit(BREAKER.slowed(6, 1.1)))
    assert [one.feature for one in found.features if one.changed] == ["start", "duration"]
    at_ms, shift_ms = np.transpose(found.curves["shift of each impact, ms"])
    assert shift_ms == pytest.approx(6 + 0.1 * (at_ms - BREAKER.start_ms[0]), abs=0.8)
    assert (found.delay_ms, found.duration_ms) == pytest.approx((shift_ms[0], shift_ms[-1] - shift_ms[0]), abs=0.5)


@pytest.mark.parametrize(
    ("condition", "words"),
    [("missing_impact", "impact at 44 ms is missing"), ("loose_base", "balance -"), ("cracked_frame", "pitch -")],
)
def test_a_fault_that_leaves_the_timing_alone_leads_with_its_own_evidence(condition, words):
    found = judged(BEFORE, visit(FAULTS[condition](BREAKER, 1.0)))
    assert (found.verdict, found.evidence[0].startswith(words)) == ("changed", True)


def test_the_first_trip_is_a_result_of_its_own():
    stiff = [*visit(BREAKER.slowed(4.6), seed=5, count=1), *visit(count=2)]
    found = judged(BEFORE, stiff)
    assert (found.verdict, found.first_trip.verdict) == ("changed", "changed")
    assert (found.delay_ms, found.first_trip.delay_ms) == pytest.approx((0, 4.6), abs=0.6)
    assert "in after 0, though not in most" in found.evidence[0]
    assert found.distance == found.first_trip.distance > 1


def test_the_first_trip_is_the_file_with_the_lowest_number(before, tmp_path):
    after = save(tmp_path / "after", *map(capture, made("core_jam", 1)), *healthy(1)[:1])
    for file, number in zip(sorted(after.iterdir()), (9, 10), strict=True):
        file.rename(after / f"trip{number}.tdms")
    found = compared(before, after)
    assert found["first_trip"]["delay_ms"] > 8
    assert [Path(file).name for file in found["after"]] == ["trip9.tdms", "trip10.tdms"]


def test_a_trip_after_a_movement_with_no_command_is_not_passed_as_the_first(before, tmp_path):
    missed = capture(made("core_jam", 1)[0], command=None)
    found = compared(before, save(tmp_path / "after", missed, *healthy(1)))
    assert (found["verdict"], found["first_trip"]["verdict"]) == ("same", "unassessed")
    assert "may have been its first trip" in found["notes"][-1]
    assert compared(before, save(tmp_path / "closed after", *healthy(1), missed))["first_trip"]["verdict"] == "same"


def test_a_slow_stroke_among_two_earlier_records_prevents_same():
    slow = BREAKER.slowed(0, 1.2)
    found = judged([*visit(slow, seed=5, count=1), BEFORE[0]], visit(slow))
    assert (found.verdict, found.first_trip.verdict) == ("unassessed", "unassessed")


def test_records_that_match_better_than_the_earlier_two_did_are_no_change():
    breaker = Mechanism.healthy(23)
    assert judged(visit(breaker, seed=28, count=2), visit(breaker, seed=78, count=2)).verdict == "same"


def test_a_stiff_first_trip_at_the_earlier_visit_hides_no_later_jam():
    stiff = [*visit(BREAKER.slowed(8), seed=5, count=1), *BEFORE[1:]]
    assert judged(stiff, visit(BREAKER.slowed(7))).verdict == "changed"
    assert judged(stiff[:2], visit(BREAKER.slowed(7), count=1)).verdict == "unassessed"


def test_a_repair_is_the_mirror_of_its_fault():
    slow = visit(BREAKER.slowed(0, 1.5))
    fault, repair = judged(BEFORE, slow), judged(slow, BEFORE)
    assert fault.duration_ms > 30
    assert (repair.delay_ms, repair.duration_ms) == pytest.approx((-fault.delay_ms, -fault.duration_ms), abs=0.3)
    assert (repair.verdict, "as after a repair" in repair.advice) == ("changed", True)
    assert repair.evidence[0].startswith("duration -3")
    assert repair.first_trip.duration_ms == pytest.approx(repair.duration_ms, abs=1.5)


def test_a_quicker_and_louder_stroke_is_not_taken_for_a_repair():
    found = judged(BEFORE, visit(BREAKER.slowed(0, 0.9), gain_db=12))
    assert "damper" in found.advice
    assert "repair" not in found.advice


def test_a_sister_is_compared_by_its_timing_alone():
    sister = Mechanism.healthy(7, sister=1)
    found = judged(BEFORE, visit(sister, gain_db=9), sister=True)
    assert (found.verdict, found.level_db, found.levels) == ("same", None, [])
    assert judged(BEFORE, visit(sister.slowed(6)), sister=True).evidence[0].startswith("start +")


def test_a_stroke_that_stalls_gives_no_figures_along_it():
    stalled = replace(BREAKER, amplitude_g=BREAKER.amplitude_g * (np.arange(6) < 3)[:, None])
    found = judged(BEFORE, visit(stalled), sister=True)
    assert (found.verdict, found.duration_ms, found.curves) == ("changed", None, {})


def test_a_stated_difference_in_temperature_widens_the_limits():
    def at(temperature_c, waveforms):
        return [replace(one, conditions=Conditions(temperature_c=temperature_c)) for one in waveforms]

    winter = visit(BREAKER.slowed(1.5, 1.05))
    assert judged(at(25, BEFORE), at(25, winter)).verdict == "changed"
    assert judged(at(25, BEFORE), at(-20, winter)).verdict == "same"


def test_the_pole_that_changed_decides_whatever_the_order_of_the_sensors(tmp_path):
    first = save(tmp_path / "1", *map(capture, made("normal", 3), made("normal", 3, 1)))
    swapped = (capture(b, a, names="BA") for a, b in zip(made("normal", 3, 2), made("core_jam", 3), strict=True))
    found = compared(first, save(tmp_path / "2", *swapped))
    assert (found["verdict"], found["sensor"], found["sensors"]["A"]["verdict"]) == ("changed", "B", "same")
    assert found["delay_ms"] == pytest.approx(12, abs=2.5)
    assert found["evidence"][0].startswith("B: start +1")


def test_one_operation_that_did_not_move_is_a_change(before, tmp_path):
    still = capture(np.random.default_rng(0).normal(0, 0.02, 3_840))
    after = save(tmp_path / "after", still, *healthy(1))
    found = compared(before, after)
    assert (found["verdict"], found["evidence"]) == ("changed", [f"no movement in {found['after'][0]}"])
    alone = compared(before, found["after"][0], "--out", tmp_path / "report.html")
    assert (alone["verdict"], alone["delay_ms"]) == ("changed", None)
    assert "nothing moved" in daqmon("compare", found["after"][0], before, code=1).stderr


def test_a_clipped_visit_keeps_its_timing_and_says_how_to_stop_the_clipping(before, tmp_path):
    clipped = (capture((10 * signal).clip(-100, 100)) for signal in made("core_jam", 3))
    found = compared(before, save(tmp_path / "after", *clipped))
    assert (found["verdict"], found["level_db"]) == ("changed", None)
    assert found["delay_ms"] == pytest.approx(12, abs=2.5)
    assert "fewer mV/g" in found["notes"][0]


def test_files_left_out_and_limitations_get_a_note(before, tmp_path):
    closing = capture(made("core_jam", 1)[0], command=Kind.CLOSING)
    after = save(tmp_path / "after", *healthy(1, breaker="CB8"), closing)
    assert compared(before, after)["verdict"] == "same"
    (after / "broken.wav").write_bytes(b"RIFF")
    found = compared(before, after)
    assert (found["verdict"], len(found["after"])) == ("unassessed", 3)
    assert "No action" not in found["advice"]
    wanted = ["broken.wav: it is damaged", "its kind is closing", "different breakers, CB7 and CB8"]
    assert all(text in note for text, note in zip(wanted, found["notes"], strict=True)), found["notes"]
    save(before, capture(made("core_jam", 1, 1)[0], command=Kind.CLOSING))
    found = compared(before, after, "--kind", "closing", "--out", tmp_path / "report.html")
    assert (found["kind"], found["after"]) == ("closing", [str(after / "event-000004-CB7.tdms")])
    assert "comparison of the closings" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_an_operation_that_is_on_both_sides_counts_once(before, tmp_path):
    copy = shutil.copytree(before, tmp_path / "copy")
    for after in (before, copy):
        assert "hold the same recordings" in daqmon("compare", before, after, code=1).stderr

    found = compared(before, save(copy, *map(capture, made("core_jam", 2))))
    assert (found["delay_ms"], len(found["after"])) == (pytest.approx(12, abs=2.5), 2)
    assert f"it is a copy of {found['before'][0]}" in found["notes"][0]

    found = compared(before, found["before"][2])
    assert (len(found["before"]), len(found["after"])) == (2, 1)
    assert "it is on both sides" in found["notes"][0]


def test_two_rehearsals_are_compared_though_the_simulator_repeats_its_samples(tmp_path):
    first, second = (save(tmp_path / f"{time_s}", *healthy(0, simulated=True, time_s=time_s)) for time_s in (1e9, 2e9))
    assert compared(first, second)["verdict"] == "same"


def test_a_visit_in_metres_per_second_squared_gets_a_hint(before, tmp_path):
    after = save(tmp_path / "after", *(capture(9.81 * signal) for signal in made("normal", 3, 1)))
    assert "it may be in m/s²" in compared(before, after)["notes"][0]
    assert "the baseline may be in m/s²" in compared(after, before)["notes"][0]


def test_records_placed_by_their_onset_give_no_delay(before, tmp_path):
    found = compared(before, save(tmp_path / "after", *map(capture, made("core_jam", 3))), "--onset")
    assert (found["verdict"], found["delay_ms"]) == ("same", None)
    assert "only the first 13" in found["notes"][0]
    assert "a delay would not show" in found["notes"][1]


def test_a_stroke_that_outlasts_the_window_gets_a_note(before, tmp_path):
    slow = [
        save(tmp_path / f"{seed}", *map(capture, made("normal", 3, seed, BREAKER.slowed(0, 2.4)))) for seed in (1, 2)
    ]
    (note,) = compared(*slow)["notes"]
    assert "runs past the window" in note
    assert compared(before, save(tmp_path / "after", *healthy(1)))["notes"] == []


def test_bad_requests_name_their_cause_and_lose_nothing(before, tmp_path):
    two = save(tmp_path / "two", capture(*made("normal", 2)))
    (tmp_path / "empty").mkdir()
    for words, cause in [
        ([tmp_path / "absent"], "no such file"),
        ([tmp_path / "empty"], "has 0 recordings"),
        ([two], "has 1 sensor, and"),
        ([before, "--out", next(before.iterdir())], "will not write over"),
    ]:
        assert cause in daqmon("compare", before, *words, code=1).stderr
    assert compared(before, two, "--channel", "A")["verdict"] == "same"


def test_the_report_stands_alone_and_keeps_a_name_as_text(before, tmp_path):
    name = "<script>CB & 7"
    one = capture(made("poor_lubrication", 1)[0], breaker=name)
    sensor = one.context.channels[0].model_copy(update={"position": "<b>top</b>, rate: 50 Hz"})
    after = save(tmp_path / "after", one.with_context(channels=(sensor, *one.context.channels[1:])))
    daqmon("compare", before, after, "--out", tmp_path / "report.html")
    html = Path(tmp_path / "report.html").read_text()
    for text in ("&lt;script&gt;CB &amp; 7", "&lt;b&gt;top", "Changed", "Signature", 'class="other"', "Shift of each"):
        assert text in html
    assert "<script" not in html
