import numpy as np
import pytest

from daqmon_models.features.alignment import Template
from daqmon_models.features.observation import FRAME_TIMES_MS
from daqmon_models.features.recipe import Recipe

STRONG = {10: 20, 30: 20, 70: 20, 90: 20}


def onsets(rises_db):
    return sum(rise * np.exp(-(((FRAME_TIMES_MS - at_ms) / 0.6) ** 2)) for at_ms, rise in rises_db.items())


def test_a_strong_impact_is_followed_when_it_slips():
    warp = Template.fit([onsets(STRONG | {50: 15})] * 10, Recipe()).align(onsets(STRONG | {54: 15}), Recipe())
    assert warp.slip_ms == pytest.approx([0, 0, 4, 0, 0], abs=0.2)


def test_a_faint_beat_is_not_taken_for_its_neighbour():
    warp = Template.fit([onsets(STRONG | {50: 4.5})] * 10, Recipe()).align(
        onsets(STRONG | {50: 2.5, 54: 4.5}), Recipe()
    )
    assert warp.slip_ms == pytest.approx([0] * 5, abs=0.2)
