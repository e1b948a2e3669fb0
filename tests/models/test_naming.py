"""One example names a fault, at another size, in another season and on another pole."""

import re
from copy import copy
from dataclasses import replace
from functools import cache

import pytest

from daqmon_drivers.sim.mechanism import Mechanism
from daqmon_models.classifier.effects import EffectKind
from daqmon_models.classifier.known_faults import likeness, signature_of
from daqmon_models.settings import Settings
from daqmon_models.waveform import Waveform
from tests.support.signals import dataset, made, train, trained

TAUGHT = ("core_jam", "loose_base", "poor_lubrication", "failed_buffer", "cracked_frame", "late_impact")
SISTER = Mechanism.healthy(7, pole=2)


@cache
def taught():
    return train(dataset(normal=made("normal"), **{fault: made(fault, 1) for fault in TAUGHT}), Settings()).model


@cache
def sister():
    own = train(dataset(normal=made("normal", breaker=SISTER)), Settings()).model
    return replace(own.model_, examples=taught().model_.examples)


def diagnoses(model, fault, count=3, **options):
    return [model.diagnose(Waveform(one)) for one in made(fault, count, seed=5, all_year=True, **options)]


@pytest.mark.parametrize("fault", TAUGHT)
def test_one_example_names_its_fault_here_and_on_a_sister(fault):
    assert {one.fault for one in diagnoses(taught(), fault, severity=1.3)} == {fault}
    assert {one.fault or one.resembles for one in diagnoses(sister(), fault, breaker=SISTER, severity=1.2)} == {fault}


@pytest.mark.parametrize("fault", ["missing_impact", "extra_bounce", "loose_end_stop"])
def test_a_fault_unlike_any_example_stays_new(fault):
    assert {(one.answer, one.resembles) for one in diagnoses(taught(), fault)} == {("new_fault", None)}


def test_the_evidence_gives_the_example_and_the_size():
    [example] = diagnoses(taught(), "core_jam", 1, severity=1.8)
    size = example.measures.delay_ms / taught().diagnose(Waveform(made("core_jam", 1)[0])).measures.delay_ms
    said = re.search(r"like core_jam 0, at ([\d.]+) times its size", example.details)
    assert float(said[1]) == pytest.approx(size, abs=0.15)


def test_a_far_larger_fault_only_resembles_its_example():
    found = {(one.answer, one.reason) for one in diagnoses(taught(), "core_jam", severity=4)}
    assert found == {("new_fault", "resembles core_jam")}


def test_many_examples_of_one_size_still_name_another():
    assert {one.fault for one in diagnoses(trained(), "core_jam", severity=1.9)} == {"core_jam"}


@pytest.mark.parametrize(
    ("fault", "part"),
    [
        ("core_jam", "plunger"),
        ("poor_lubrication", "lubrication"),
        ("failed_buffer", "damper"),
        ("loose_base", "bolts"),
    ],
)
def test_with_no_example_the_evidence_points_to_a_part(fault, part):
    for diagnosis in diagnoses(trained(labels=("normal",)), fault, 2):
        assert diagnosis.advice.startswith("General guidance: ")
        assert part in diagnosis.advice.split(";")[0]


def test_a_healthy_operation_gets_no_advice():
    assert {one.advice for one in diagnoses(taught(), "normal")} == {None}


def test_an_impact_whose_blocks_hold_no_power_leaves_the_signature_finite():
    comparison = taught().model_.compare(Waveform(made("core_jam", 1)[0]))
    healthy = comparison.reference.healthy
    effects = list(healthy.effects)
    silent = healthy.kinds.index(EffectKind.IMPACT_LEVEL)
    effects[silent] = replace(effects[silent], pattern=0 * effects[silent].pattern)
    reference = copy(comparison.reference)
    vars(reference)["healthy"] = replace(healthy, effects=effects)

    signature = signature_of(replace(comparison, reference=reference))

    assert likeness(signature_of(comparison), signature) > 0.99
