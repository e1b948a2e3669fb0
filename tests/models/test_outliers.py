"""Healthy records that fall into two groups are refused, and those that only vary are not."""

import numpy as np
import pytest
from scipy.signal import resample_poly

from benchmarks.generators import drawn
from daqmon_drivers.sim.mechanism import Mechanism
from daqmon_models.settings import Settings, TrainingError
from tests.support import outside_data
from tests.support.signals import BREAKER, dataset, made, train

HITS = outside_data.FOLDER / "flange-hits/hits.npz"


@pytest.mark.parametrize(
    "fault", ["core_jam", "loose_base", "poor_lubrication", "missing_impact", "cracked_frame", "loose_end_stop"]
)
def test_two_groups_are_refused_and_listed(fault):
    with pytest.raises(TrainingError, match="two groups") as refusal:
        train(dataset(normal=made("normal", 12) + made(fault, 8, severity=1.25)), Settings())
    assert f"The other has 8: {', '.join(f'normal {number}' for number in range(12, 20))}." in str(refusal.value)


@pytest.mark.parametrize("seed", range(3))
def test_so_is_a_jam_among_records_whose_levels_scatter_widely(seed):
    breaker, rng = drawn.build(5), np.random.default_rng(seed)
    breakers = [breaker] * 12 + [drawn.core_jam(breaker, 2)] * 8
    with pytest.raises(TrainingError, match="The other has 8"):
        train(dataset(normal=[drawn.operate(one, drawn.Conditions(), rng)[0][1_280:] for one in breakers]), Settings())


@pytest.mark.parametrize("least", [0.4, 0.8])
def test_so_is_a_jam_whose_size_varies(least):
    jams = [made("core_jam", 1, seed, severity=severity)[0] for seed, severity in enumerate(np.linspace(least, 1.5, 8))]
    with pytest.raises(TrainingError, match="The other has 8"):
        train(dataset(normal=made("normal", 12) + jams), Settings())


@pytest.mark.parametrize("fault", ["core_jam", "poor_lubrication", "cracked_frame"])
def test_so_are_two_groups_of_equal_size(fault):
    with pytest.raises(TrainingError, match="The other has 10"):
        train(dataset(normal=made("normal", 10) + made(fault, 10, severity=1.5)), Settings())


def slowed(delays_ms):
    rng = np.random.default_rng(0)
    return dataset(normal=[BREAKER.slowed(delay_ms).record(rng) for delay_ms in delays_ms])


def test_so_is_a_half_whose_delays_vary():
    with pytest.raises(TrainingError, match="The other has 10"):
        train(slowed([*[0] * 10, *np.linspace(8, 18, 10)]), Settings())


@pytest.mark.parametrize("delays_ms", [np.linspace(12, 0, 20), 12 * np.exp(-np.arange(20) / 6), np.linspace(12, 0, 5)])
def test_trips_that_free_up_are_refused_as_a_trend(delays_ms):
    with pytest.raises(TrainingError, match=r"trend: the start comes (9|1[0-2])\.\d ms earlier"):
        train(slowed(delays_ms), Settings())


def test_so_is_a_stroke_that_slows_steadily():
    rng = np.random.default_rng(0)
    slowing = [BREAKER.slowed(0, stretch).record(rng) for stretch in np.linspace(1, 1.25, 10)]
    with pytest.raises(TrainingError, match=r"trend: the stroke ends 1\d\.\d ms later"):
        train(dataset(normal=slowing), Settings())


def test_jams_of_every_size_in_no_order_are_refused_and_a_tolerated_spread_gets_a_note():
    shares = np.random.default_rng(0).permutation(np.linspace(0, 1, 20))
    with pytest.raises(TrainingError, match="start times spread over"):
        train(slowed(12 * shares), Settings())
    tolerated = train(slowed(8 * shares), Settings(delay_tolerance_ms=4))
    assert any("start times scatter by" in note for note in tolerated.notes)
    assert train(slowed([0] * 10), Settings()).notes == []


def test_two_modes_that_share_a_line_keep_their_order():
    records = made("normal", 12, breaker=Mechanism.healthy(5, pole=1))
    reference = train(dataset(normal=records), Settings()).model.model_.reference
    assert np.diff(reference.extractor.bank.center_hz).min() < 200
    assert np.ptp(reference.rows[:, reference.extractor.kinds == "mode_db"], axis=0).max() < 8


def test_delays_of_many_sizes_do_not_let_one_another_in():
    breaker, rng = drawn.build(60), np.random.default_rng(0)

    def late(delay_ms):
        start = 1_280 - round(25.6 * delay_ms)
        return drawn.operate(breaker, drawn.Conditions(), rng)[0][start : start + 3_840]

    trained = train(dataset(normal=[late(delay_ms) for delay_ms in [0] * 15 + [5, 7, 9, 12, 15]]), Settings())
    assert {"normal 17", "normal 18", "normal 19"} <= set(trained.left_out)
    assert trained.model.explain(late(12)).verdict == "new_fault"


def test_delays_with_a_long_tail_and_no_gap_are_not_refused_and_lose_only_the_longest():
    trained = train(slowed([0] * 13 + [1, 2, 2.5, 3.5, 5, 7, 7.5]), Settings())
    assert set(trained.left_out) == {"normal 19"}


def test_so_are_several_faults_that_together_pass_a_quarter():
    mixed = made("normal", 12) + made("core_jam", 4) + made("failed_buffer", 4, severity=1.4)
    with pytest.raises(TrainingError, match="The other has 8"):
        train(dataset(normal=mixed), Settings())


def test_half_in_summer_and_half_in_winter_are_one_class():
    seasons = made("normal", 10, breaker=BREAKER.in_weather(1)) + made("normal", 10, 1, BREAKER.in_weather(-1))
    assert train(dataset(normal=seasons), Settings()).left_out == {}


@outside_data.needs(HITS, "real hammer hits")
@pytest.mark.parametrize(
    ("name", "flange", "which"),
    [("hits", 1, slice(-5, None)), ("hits", 2, slice(-5, None)), ("more-hits", 3, slice(5))],
)
def test_a_flange_struck_in_four_places_is_one_class(name, flange, which):
    with np.load(HITS.with_stem(name)) as hits:
        tight = (hits["flange"] == flange) & (hits["torque"] == 50)
        sounds, areas = hits["x"][tight] / 16_384, hits["area"][tight]
    chosen = np.concatenate([sounds[areas == area][which] for area in np.unique(areas)])
    assert len(train(dataset(normal=resample_poly(chosen, 8, 15, axis=1)), Settings()).left_out) <= 1
