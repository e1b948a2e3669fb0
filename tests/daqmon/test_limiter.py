import numpy as np
import pytest

from daqmon.domain.capture import Kind
from daqmon.monitor.capture_builder import CaptureCategory, Limiter, category_of
from tests.support.signals import RATE_HZ, capture, made


def allowed(limiter, category, times_s):
    return sum(limiter.allows(category, round(time_s * RATE_HZ)) for time_s in times_s)


def noise(spike_g=0.0):
    samples = np.random.default_rng(0).normal(0, 0.02, 3_840)
    samples[30] += spike_g
    return samples


KNOCK = noise() + 40 * np.exp(-np.arange(3_840) / 130) * np.cos(np.arange(3_840))


@pytest.mark.parametrize(
    ("signal", "command", "held_ms", "category"),
    [
        (made("normal", 1)[0], Kind.OPENING, 50, CaptureCategory.OPENING),
        (made("normal", 1)[0], Kind.CLOSING, 50, CaptureCategory.CLOSING),
        (made("normal", 1)[0], None, 0, CaptureCategory.STROKE),
        (noise() + made("normal", 1)[0] / 100, None, 0, CaptureCategory.KNOCK),
        (KNOCK, None, 0, CaptureCategory.KNOCK),
        (noise(200), None, 0, CaptureCategory.KNOCK),
        (noise(200), Kind.OPENING, 2, CaptureCategory.BLIP),
        (noise(), Kind.OPENING, 40, CaptureCategory.COMMAND),
        (noise(200), Kind.OPENING, 150, CaptureCategory.HELD_COMMAND),
    ],
)
def test_a_capture_is_sorted_by_what_it_holds(signal, command, held_ms, category):
    assert category_of(capture(signal, command=command), round(25.6 * held_ms)) is category


@pytest.mark.parametrize("storm", CaptureCategory)
def test_a_storm_of_one_category_is_bounded_and_costs_no_other_category_anything(storm):
    limiter = Limiter(100)
    assert 20 <= allowed(limiter, storm, np.arange(0, 600, 0.1)) <= 501
    assert all(allowed(limiter, other, [600] * 20) == 20 for other in CaptureCategory if other is not storm)


def test_what_moves_nothing_may_come_again_after_half_an_hour():
    assert allowed(Limiter(100), CaptureCategory.COMMAND, [0] * 30 + [1_700, 1_801, 1_802]) == 21


def test_only_a_real_rig_has_a_daily_limit():
    times_s = np.arange(1_000)
    assert (
        allowed(Limiter(None), CaptureCategory.OPENING, times_s),
        allowed(Limiter(10), CaptureCategory.OPENING, times_s),
    ) == (
        1_000,
        50,
    )


def test_an_afternoon_of_commissioning_loses_nothing():
    """Each cycle has an opening, a repeated command, an unwired closing, and two knocks of the spring's gear."""
    limiter, cycle = (
        Limiter(100),
        [
            CaptureCategory.OPENING,
            CaptureCategory.COMMAND,
            CaptureCategory.STROKE,
            CaptureCategory.KNOCK,
            CaptureCategory.KNOCK,
        ],
    )
    assert all(limiter.allows(category, 10 * RATE_HZ * number) for number, category in enumerate(cycle * 200))
