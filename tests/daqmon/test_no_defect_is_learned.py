"""No defect becomes a baseline. Every history is synthetic."""

import re

import numpy as np
import pytest

from daqmon.archive import database, events, model_versions
from daqmon.commissioning.rows import presumed_healthy
from daqmon.commissioning.stored_models import load_model
from daqmon.domain.assessing import assess
from daqmon_drivers.sim.mechanism import Mechanism
from daqmon_models.diagnosis import Grade
from tests.support.logbook import Logbook
from tests.support.processes import daqmon
from tests.support.scene import Played, Scene
from tests.support.signals import BREAKER, capture, made

pytestmark = pytest.mark.usefixtures("_short_review", "_shared_fits", "_shared_models")

BY = ("--by", "the engineer")


@pytest.fixture
def book(tmp_path):
    logbook = Logbook(tmp_path)
    with logbook.daemon:
        yield logbook


def trips(book, delays_ms, seed=0):
    rng = np.random.default_rng(seed)
    for delay_ms in delays_ms:
        book.operate(BREAKER.slowed(delay_ms).record(rng))


def judged_now(book, delay_ms):
    with database.opened(book.state, "read") as db:
        model = load_model(db, model_versions.active(db))
    return assess(capture(BREAKER.slowed(delay_ms).record(np.random.default_rng(9))), model)


def test_three_healthy_trips_and_twelve_jammed_are_refused_however_healthy_the_closings(tmp_path, capfd):
    scene = Scene(16)
    for number in range(15):
        scene.open(0.5 + number, "normal" if number < 3 else "core_jam").close(1.1 + number)
    state = "--state-dir", Played(scene, tmp_path, capfd).state
    refusal = daqmon("baseline", "build", *state, code=1).stderr
    assert "too few healthy operations: 3 usable, at least 5 needed and 10 advised" in refusal
    assert "left out event 7: it raised an alarm" in refusal
    daqmon("repair", "--note", "cleaned the plunger", *state)
    assert "3 usable" in daqmon("baseline", "build", *state, code=1).stderr


def test_trips_that_free_up_are_refused_for_their_trend(tmp_path, capfd):
    scene = Scene(12.5)
    for number, delay_ms in enumerate(np.linspace(12, 0, 20)):
        scene.poles = [BREAKER.slowed(delay_ms)]
        scene.open(0.3 + 0.6 * number)
    state = Played(scene, tmp_path, capfd).state
    assert "follow a trend" in daqmon("baseline", "build", "--state-dir", state, code=1).stderr


@pytest.mark.parametrize("grade", [Grade.WATCH, Grade.DEFECTIVE])
def test_an_operation_that_was_graded_down_is_healthy_only_by_a_label(book, grade):
    event = book.add_unjudged("normal")
    found = assess(capture(*made("normal", 1)), None)
    graded = {name: one.model_copy(update={"grade": grade}) for name, one in found.channels.items()}
    book.judge(event, found=found.model_copy(update={"grade": grade, "channels": graded}))
    with database.opened(book.state, "read") as db:
        assert presumed_healthy(db, event.baseline_id) == ([], {1: f"graded {grade}; label it healthy to include it"})
    book.daqmon("label", 1, "healthy")
    with database.opened(book.state, "read") as db:
        assert presumed_healthy(db, event.baseline_id) == ([1], {})


def test_a_jam_on_one_pole_is_not_made_healthy_by_a_label_on_another(book):
    book.operate("normal", "core_jam")
    book.daqmon("label", 1, "core_jam", "--sensor", "B")
    book.daqmon("label", 1, "healthy", "--sensor", "A")
    with database.opened(book.state, "read") as db:
        assert presumed_healthy(db, events.get(db, 1).baseline_id)[0] == []


def test_a_baseline_too_loose_to_find_a_jam_needs_acceptance(book):
    trips(book, [8, 0, 12, 4, 6, 10, 2, 7, 11, 1, 5, 9, 3])
    assert "approve 1 --by NAME --accept-change" in book.daqmon("baseline", "build").stdout
    assert "too loose to find a jam" in book.daqmon("model", "approve", 1, *BY, code=1).stderr
    book.daqmon("model", "approve", 1, *BY, "--accept-change")


def test_a_first_model_of_a_defective_breaker_needs_acceptance(book):
    book.operate("no_movement")
    trips(book, [0] * 5)
    book.daqmon("baseline", "build")
    assert "the breaker is defective" in book.daqmon("model", "approve", 1, *BY, code=1).stderr
    book.daqmon("model", "approve", 1, *BY, "--accept-change")


def test_a_baseline_too_loose_to_find_a_slow_stroke_needs_acceptance(book):
    rng = np.random.default_rng(0)
    for stretch in (1, 1.2, 1.1, 1.05, 1.15, 1, 1.22, 1.08):
        book.operate(BREAKER.slowed(0, stretch).record(rng))
    book.daqmon("baseline", "build")
    assert "ms longer and read as normal" in book.daqmon("model", "approve", 1, *BY, code=1).stderr


def test_a_repair_does_not_clear_a_model_of_the_trips_before_it(book):
    trips(book, [9] * 5)
    book.operate("no_movement")
    book.daqmon("baseline", "build")
    book.daqmon("repair", "--note", "cleaned the plunger")
    assert "came before the repair of pole A" in book.daqmon("model", "approve", 1, *BY, code=1).stderr


def test_one_trip_after_a_repair_vouches_for_those_before_it_that_are_like_it(book):
    trips(book, [0] * 5)
    book.daqmon("repair", "--note", "greased")
    trips(book, [0], seed=1)
    book.daqmon("baseline", "build")
    book.daqmon("model", "approve", 1, *BY)


def test_a_majority_of_jams_does_not_outvote_a_trip_that_started_sooner(book):
    trips(book, [0] + [7] * 6)
    book.daqmon("label", 1, "healthy")
    assert "left out event 1" in book.daqmon("baseline", "build").stdout
    assert (
        "started sooner than those that it learned (event 1 by"
        in book.daqmon("model", "approve", 1, *BY, code=1).stderr
    )


def test_two_groups_that_raised_no_alarm_are_refused_until_one_is_labelled(book):
    trips(book, [0] * 5 + [12] * 3)
    assert "two groups" in book.daqmon("baseline", "build", code=1).stderr
    book.daqmon("label", 6, 7, 8, "core_jam")
    assert "from 5 normal, 3 core_jam" in book.daqmon("baseline", "build").stdout


def test_the_review_gives_the_poles_real_spread_and_warns(book):
    rng = np.random.default_rng(0)
    for _ in range(5):
        book.operate(*(Mechanism.healthy(7, pole).slowed(7 * (pole == 1)).record(rng) for pole in range(3)))
    review = book.daqmon("baseline", "build").stdout
    assert float(re.search(r"pole spread (\S+) ms in the openings", review)[1]) == pytest.approx(7, abs=1.2)
    assert "warning: pole B starts its openings" in review


def worn_baseline(book, repair=False):
    """Commission the breaker, and build a second baseline once it has worn to 1.6 ms."""
    trips(book, [0] * 7)
    book.daqmon("baseline", "build")
    book.daqmon("model", "approve", 1, *BY)
    first = judged_now(book, 2.9).measures
    if repair:
        book.daqmon("repair", "--note", "overhaul")
    book.new_baseline("new sensor")
    trips(book, [1.6] * 7, seed=1)
    return first, book.daqmon("baseline", "build").stdout


def test_timing_keeps_its_first_zero_through_a_new_baseline_and_a_retraining(book):
    first, review = worn_baseline(book)
    assert re.search(r"the timing has moved within its limits; start \+1\.\d ms", review)
    book.daqmon("model", "approve", 2, *BY)
    book.daqmon("retrain")
    book.daqmon("model", "approve", 3, *BY)
    found = judged_now(book, 2.9)
    assert found.verdict == "new_fault"
    assert found.measures.delay_ms == pytest.approx(first.delay_ms, abs=0.2)
    assert found.measures.start_ms == pytest.approx(first.start_ms, abs=0.4)


@pytest.mark.parametrize(("repair", "options"), [(True, []), (False, ["--accept-change"])])
def test_a_repair_or_an_acceptance_gives_timing_a_new_zero(book, repair, options):
    first, _ = worn_baseline(book, repair)
    book.daqmon("model", "approve", 2, *BY, *options)
    assert judged_now(book, 2.9).measures.delay_ms == pytest.approx(first.delay_ms - 1.6, abs=0.5)
