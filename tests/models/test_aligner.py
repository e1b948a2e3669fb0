from dataclasses import replace

import numpy as np
import pytest

from benchmarks.generators import spring
from daqmon_models import Template, align
from tests.support.signals import BREAKER, made

TEMPLATE = Template.fit(made("normal"))
LEAD_MS = -0.5  # the steepest rise of a smoothed envelope comes a little before the impact


def shifts_ms(mechanism, seed=1):
    """The aligner's shifts, less the true ones."""
    vibration_g, impacts_ms = mechanism.operation(np.random.default_rng(seed))
    found = align(vibration_g[:3_840], TEMPLATE)
    return found, TEMPLATE.impact_ms + found.shift_ms - impacts_ms - LEAD_MS


def test_the_template_has_the_mechanisms_impacts():
    assert TEMPLATE.impact_ms == pytest.approx(BREAKER.start_ms, abs=1.5)
    assert TEMPLATE.first_main == 1


def test_an_end_stop_far_louder_than_the_rest_is_not_the_start():
    breaker = BREAKER.louder(np.where(np.arange(6) == 5, 20, 0)[:, None])
    assert Template.fit(made("normal", 5, breaker=breaker)).first_main == 1


@pytest.mark.parametrize(
    "changed",
    [
        BREAKER.slowed(45),
        BREAKER.slowed(-3, 0.85),
        BREAKER.slowed(0, 1.39),
        BREAKER.louder(18),
        BREAKER.louder(-18),
        replace(BREAKER, start_ms=BREAKER.start_ms + 25 * (np.arange(6) > 0)),
        replace(BREAKER, start_ms=BREAKER.start_ms + 4 * (np.arange(6) == 3)),
    ],
)
def test_every_impact_is_followed(changed):
    found, errors_ms = shifts_ms(changed)
    assert found.sure
    assert np.abs(errors_ms).max() < 0.7


def test_a_missing_impact_is_placed_by_the_others():
    found, errors_ms = shifts_ms(BREAKER.louder(np.where(np.arange(6) == 3, -200, 0)[:, None]))
    assert found.found.tolist() == [True, True, True, False, True, True]
    assert np.abs(errors_ms[found.found]).max() < 0.7


def test_a_stroke_that_stops_is_not_taken_for_a_late_one():
    found, errors_ms = shifts_ms(BREAKER.louder(np.where(np.arange(6) > 1, -200, 0)[:, None]))
    assert found.found.tolist() == [True] * 2 + [False] * 4
    assert np.abs(errors_ms[:2]).max() < 0.7


def test_it_is_unsure_where_a_rebound_may_be_taken_for_the_end_stop():
    breaker, rng = spring.build(1), np.random.default_rng(0)
    template = Template.fit([spring.operate(breaker, spring.Conditions(), rng)[0][1_280:] for _ in range(8)])
    for _ in range(6):
        record = spring.operate(spring.FAULTS["dashpot_oil_loss"](breaker, 2), spring.Conditions(), rng)[0][1_280:]
        found = align(record, template)
        assert abs(found.delay_ms) < 1
        assert found.duration_ms < 10 or not found.sure


def test_clipping_moves_no_impact_far():
    [record] = made("failed_buffer", 1, severity=2)
    clipped = align(np.clip(record, -8, 8), TEMPLATE)
    assert clipped.shift_ms == pytest.approx(align(record, TEMPLATE).shift_ms, abs=1)


def test_it_is_unsure_of_noise():
    assert not align(np.random.default_rng(0).normal(size=3_840), TEMPLATE).sure


def test_crowded_impacts_keep_their_places():
    breaker, rng = spring.build(31), np.random.default_rng(0)
    records = [spring.operate(breaker, spring.Conditions(), rng)[0][1_280:] for _ in range(12)]
    template = Template.fit(records[:6])
    assert np.diff(template.impact_ms).min() < 4
    for record in records[6:]:
        found = align(record, template)
        assert (found.delay_ms, found.duration_ms) == pytest.approx((0, 0), abs=1.5)
