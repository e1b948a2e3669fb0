"""A closing with no command, and an opening under a closing."""

import re

import numpy as np
import pytest

from daqmon_drivers.sim.mechanism import FAULTS, NOISE_G, Mechanism
from daqmon_models.explain.plot_data import comparison_plots
from daqmon_models.settings import Settings
from daqmon_models.waveform import Waveform
from tests.support.signals import BREAKER, train, trained

CLOSER = Mechanism.healthy(107).slowed(0, 1.15)


def tape(rng, *starts):
    samples_g = rng.normal(0, NOISE_G, 14_000)
    for start, mechanism in starts:
        vibration_g = mechanism.vibration(rng)
        samples_g[start : start + vibration_g.size] += vibration_g
    return samples_g


def cut(samples_g, zero, **more):
    return Waveform(samples_g[zero : zero + 3_840], samples_g[zero - 1_280 : zero], NOISE_G, **more)


def unwired(rng, mechanism):
    """The trigger level is passed now by the first impact, and now by a later one."""
    samples_g = tape(rng, (2_000, mechanism))
    return cut(samples_g, int(np.argmax(np.abs(samples_g) > rng.uniform(1, 15))), timed=False)


@pytest.mark.parametrize("learned_unwired", [True, False])
def test_a_closing_with_no_command_is_judged_from_its_own_onset(learned_unwired):
    rng, model = np.random.default_rng(1), trained(labels=("normal",))
    if learned_unwired:
        model = train({"normal": {str(n): unwired(rng, BREAKER) for n in range(20)}}, Settings()).model
    for _ in range(5):
        healthy = model.diagnose(unwired(rng, BREAKER))
        assert (healthy.verdict, healthy.measures.delay_ms) == ("normal", None)
        assert "its delay is unknown" in healthy.details
    assert "stroke takes" in model.diagnose(unwired(rng, FAULTS["poor_lubrication"](BREAKER, 1))).details


def test_a_late_closing_is_not_judged_by_what_lies_past_the_records_end():
    rng, long = np.random.default_rng(5), BREAKER.slowed(0, 1.5)
    model = train({"normal": {str(n): unwired(rng, long) for n in range(20)}}, Settings()).model
    assert {model.diagnose(cut(tape(rng, (2_000, long.slowed(14))), 2_000)).verdict for _ in range(4)} == {"normal"}


def close_open(rng, condition):
    trip = 2_000 + round(25.6 * rng.uniform(52, 90))
    samples_g = tape(rng, (2_000, CLOSER), (trip, FAULTS[condition](BREAKER, rng.uniform(0.7, 1.6))))
    return trained().diagnose(cut(samples_g, trip), after_closing=True)


def test_a_healthy_close_open_is_normal():
    rng = np.random.default_rng(2)
    found = [close_open(rng, "normal") for _ in range(15)]
    assert {one.verdict for one in found} == {"normal"}
    assert all("clear of the closing" in one.details for one in found)


def test_a_jam_in_a_close_open_is_a_fault_that_only_resembles_its_example():
    rng = np.random.default_rng(3)
    for one in (close_open(rng, "core_jam") for _ in range(8)):
        assert (one.verdict, one.resembles) == ("new_fault", "core_jam")
        assert one.evidence[0].startswith("ends")


@pytest.mark.parametrize("condition", ["poor_lubrication", "cracked_frame", "failed_buffer", "no_movement"])
def test_other_faults_show_in_a_close_open(condition):
    assert close_open(np.random.default_rng(4), condition).verdict.is_fault


def test_a_close_open_says_nothing_of_a_start_that_the_closing_hides():
    rng = np.random.default_rng(6)
    samples_g = tape(rng, (2_000, CLOSER), (3_700, FAULTS["weak_spring"](BREAKER, 2)))
    found = trained().diagnose(cut(samples_g, 3_700), after_closing=True)
    assert (found.verdict.is_fault, found.measures.delay_ms) == (True, None)
    assert re.match(r"ends \d+\.\d ms late", found.evidence[0])
    assert "start" not in found.details


@pytest.fixture(scope="module")
def of_unwired():
    rng = np.random.default_rng(7)
    return train({"normal": {str(n): unwired(rng, BREAKER) for n in range(8)}}, Settings()).model


@pytest.mark.parametrize("wired", [True, False], ids=["wired", "unwired"])
@pytest.mark.parametrize("condition", sorted(FAULTS.keys() - {"normal", "no_movement"}))
def test_the_evidences_times_are_those_of_the_waveform(of_unwired, condition, wired):
    """A commanded opening and a wired closing are judged alike, so one case serves for both."""
    faulty = FAULTS[condition](BREAKER, 1)
    samples_g = tape(np.random.default_rng(8), (2_000, faulty))
    zero = 2_000 if wired else int(np.argmax(np.abs(samples_g) > 10))
    model, waveform = (trained() if wired else of_unwired).model_, cut(samples_g, zero, timed=wired)
    details = model.diagnose(waveform).details
    # An impact is named by its own time or, if it has moved or gone, by the time at which it was due.
    impacts_ms = np.concatenate([faulty.start_ms, BREAKER.start_ms]) + (2_000 - zero) / 25.6
    times_ms = [float(ms) for ms in re.findall(r"impacts? (?:at|from) (-?\d+) ms", details)]
    assert all(np.abs(impacts_ms - at_ms).min() < 2 for at_ms in times_ms), details
    assert times_ms or condition not in ("extra_bounce", "failed_buffer", "late_impact", "missing_impact"), details

    envelope = comparison_plots(model.compare(waveform)).envelope
    loudest_ms = (np.abs(samples_g).argmax() - zero) / 25.6
    assert envelope.own[np.abs(envelope.x - loudest_ms) < 1].max() > envelope.own.max() - 4
