import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from daqmon_drivers.device import Block, Command
from daqmon_drivers.settings import Trigger
from daqmon_drivers.trigger.cutter import Cutter


def stream(*pulses, samples=60_000, knocks=()):
    rows = np.zeros((2, samples))
    rows[0] = np.arange(samples) / samples
    rows[0, list(knocks)] = 50
    for start, length in pulses:
        rows[1, start : start + length] = 4
    return rows


def as_block(rows):
    return Block(rows[:1], rows[1:])


def samples(window):
    return np.vstack([window.sensors_g, window.command_v])


def cut(rows, splits=(), **trigger):
    cutter = Cutter(1, Trigger(**trigger))
    return [
        one for block in np.split(rows, sorted(splits), axis=1) for one in cutter.feed(as_block(block))
    ] + cutter.finish()


def starts(rows, **trigger):
    return [one.trigger_sample for one in cut(rows, **trigger) if one.commanded]


def test_a_capture_is_150_ms_from_the_edge_with_history():
    rows = stream((30_000, 1_000))
    [one] = cut(rows)
    assert (one.trigger_sample, one.pre_samples) == (30_000, 1_280)
    assert np.array_equal(samples(one), rows[:, 28_720:33_840].astype(np.float32))


def test_bounce_gives_one_command_dated_from_its_first_edge():
    assert starts(stream((5_000, 6), (5_020, 10), (5_060, 900), (5_990, 40), (6_080, 30))) == [5_000]


def test_a_spike_under_a_millisecond_gives_none_and_does_not_move_the_next():
    assert starts(stream((5_000, 25))) == []
    assert starts(stream((5_000, 25), (5_300, 900))) == [5_300]


def test_noise_around_the_threshold_gives_one_command():
    rows = stream((5_000, 8_000))
    rows[1, 6_000:12_000] = 2 + 0.6 * np.sin(np.arange(6_000) / 400)
    assert starts(rows) == [5_000]


def test_windows_may_overlap():
    assert starts(stream((5_000, 500), (7_000, 500))) == [5_000, 7_000]


def test_a_falling_edge_can_be_the_command():
    rows = stream((5_000, 900))
    rows[1] = 4 - rows[1]
    assert starts(rows, edge="falling") == [5_000]


def test_a_line_that_is_on_from_the_start_is_stuck_and_its_window_says_so():
    cutter = Cutter(1, Trigger())
    [window] = cutter.feed(as_block(stream((0, 60_000))))
    assert (window.trigger_sample, window.was_on) == (0, True)
    assert cutter.lines.detectors[Command.OPEN].stuck_since == 0


def test_vibration_is_cut_apart_only_when_no_command_explains_it():
    found = cut(stream((5_000, 900), knocks=[4_990, 5_400, 30_000]))
    assert [(one.trigger_sample, one.commanded) for one in found] == [(5_000, True), (30_000, False)]


def test_a_gap_leaves_a_short_capture():
    [one] = cut(stream((59_000, 900)))
    assert samples(one).shape[1] - one.pre_samples == 1_000


@pytest.mark.parametrize("bounce_ms", [5, 19, 25, 60, 95])
@pytest.mark.parametrize(("on", "period"), [(5, 20), (12, 26), (20, 120)])
def test_a_long_bounce_keeps_its_first_edge(bounce_ms, on, period):
    end = 5_000 + round(25.6 * bounce_ms)
    assert starts(stream(*((at, on) for at in range(5_000, end, period)), (end, 1_000))) == [5_000]


def test_a_second_of_sparse_spikes_neither_is_a_command_nor_dates_the_next():
    spikes = [(at, 2) for at in range(5_000, 30_000, 256)]
    assert starts(stream(*spikes)) == []
    assert starts(stream(*spikes, (30_000, 900))) == [30_000]


def ringing(rows, at, peak_g, impacts=(0,)):
    """Impacts at these times in ms, each of which rings for some 10 ms."""
    age = np.arange(1_000)
    for start in (at + round(25.6 * ms) for ms in impacts):
        rows[0, start : start + 1_000] += peak_g * np.exp(-age / 130) * np.cos(0.9 * age)


STROKE_MS = (0, 12, 25, 40, 55)


@pytest.mark.parametrize("stroke_ms", [95, 110, 140, 149, 160, 175, 400])
@pytest.mark.parametrize("before", ["nothing", "spike", "click", "rattle"])
def test_a_late_stroke_always_has_a_window_from_its_own_onset(stroke_ms, before):
    rows, at = stream((5_000, 12_000)), 5_000 + round(25.6 * stroke_ms)
    if before == "spike":
        rows[0, [at - 2_000, at - 1_000]] = 200
    elif before == "click":
        ringing(rows, at - 1_000, 8)
    elif before == "rattle":
        ringing(rows, 5_300, 8, impacts=range(0, stroke_ms - 45, 20))
    ringing(rows, at, 60, STROKE_MS)
    assert any(0 <= one.trigger_sample - at < 64 for one in cut(rows) if not one.commanded)


@pytest.mark.parametrize("commanded", [True, False])
def test_a_click_and_its_own_stroke_are_one_window(commanded):
    rows = stream(*[(5_000, 1_200)] if commanded else [])
    ringing(rows, 5_300, 8)
    ringing(rows, 5_500, 60, STROKE_MS)
    assert [one.trigger_sample for one in cut(rows)] == [5_000 if commanded else 5_300]


PLACES = st.integers(0, 89_999)


@given(
    pulses=st.lists(st.tuples(PLACES, st.sampled_from([3, 25, 26, 70, 1_000])), min_size=1, max_size=12),
    bounces=st.lists(st.integers(1, 700), max_size=4),
    knocks=st.lists(PLACES, max_size=5),
    splits=st.lists(PLACES, max_size=40),
    near=st.lists(st.integers(-2, 30), max_size=6),
)
def test_captures_do_not_depend_on_the_blocks(pulses, bounces, knocks, splits, near):
    first = pulses[0][0]
    rows = stream(*pulses, *((first + later, 30) for later in bounces), samples=90_000, knocks=knocks)
    for at, peak_g in zip(knocks, [8, 60, 20], strict=False):
        ringing(rows, min(at + 700, 89_000), peak_g)
    whole = cut(rows)
    pieces = cut(rows, splits + [max(first + offset + lag, 0) for offset in near for lag in (0, 3_840)])
    assert [(c.trigger_sample, c.commanded) for c in pieces] == [(c.trigger_sample, c.commanded) for c in whole]
    for one, other in zip(pieces, whole, strict=True):
        assert np.array_equal(samples(one), samples(other))
        assert np.array_equal(one.history, other.history)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_impossible_values_do_not_stop_the_cutter(bad):
    rows = stream((30_000, 900))
    rows[:, 100:110] = bad
    assert starts(rows) == [30_000]
