"""A figure stands once, names its pole, and has the level that the control room has."""

import re
from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect

from daqmon.archive import events
from daqmon.domain.assessment import Assessment
from daqmon.domain.capture import COMMAND_CHANNEL, Channel
from daqmon_models.diagnosis import Diagnosis
from daqmon_models.measures import Measures
from tests.support.signals import BREAKER, capture, made, trained
from tests.web.reading import marked, plot_data

pytestmark = pytest.mark.usefixtures("no_drawing")


def figure(reader, name):
    """The sizes in one row of the table of figures."""
    row = reader(f".figures tr:has(td:text-is('{name}'))").inner_text()
    return [float(number) for number in re.findall(r"[\d.]+", row)]


@pytest.mark.parametrize(
    ("fault", "name", "phrase"),
    [("core_jam", "delay", r"starts (\S+) ms late"), ("loose_base", "tilt", r"by (\S+) dB an octave")],
)
def test_the_tables_give_no_other_size_than_the_evidence(book, reader, model, fault, name, phrase):
    book.use(model)
    book.operate(fault)
    reader.open("operation-1")
    assert figure(reader, name)[0] == float(re.search(phrase, reader("#conclusion").inner_text())[1])
    tests = reader(".decisions:not(.figures) td:nth-child(2)").all_inner_texts()
    assert {text.split()[0] for text in tests} == {"distance"}


def test_the_damping_has_one_size(book, reader, model):
    book.use(model)
    book.operate(made("normal", 1, 101, replace(BREAKER, decay_per_s=BREAKER.decay_per_s / 2.3))[0])
    reader.open("operation-1")
    reader.sees("#conclusion", "ringing dies slower")
    size, limit = figure(reader, "damping")
    assert size > limit
    assert "%" not in reader(".decisions:not(.figures)").inner_text()


def test_each_figure_of_three_poles_names_its_pole(book, reader, three_poles):
    book.use(three_poles)
    sensors = (Channel(name="A", range_g=500), Channel(name="B", range_g=5_000), Channel(name="C", range_g=5_000))
    for pole in ("core_jam", "normal"):
        captured = capture(*(made(condition, 1, 100)[0] for condition in ("normal", pole, "normal")))
        with book.writing() as db:
            event = events.add(db, captured.with_context(channels=(*sensors, COMMAND_CHANNEL)))
        book.judge(event)
        reader.open(f"operation-{event.id}")
        named = "B" if pole == "core_jam" else "[ABC]"
        for name, on in {"start": named, "main impacts": named, "peak": named, "headroom": "A"}.items():
            expect(reader(f"#conclusion dt:text-is('{name}') + dd")).to_have_text(re.compile(f" on {on}$"))
        reader.sees("#conclusion li", re.compile(f"^pole {named}: start"))


def test_a_marginal_fault_is_a_warning_and_each_grade_has_its_reason(book, reader, three_poles):
    book.use(three_poles)
    good = Diagnosis(verdict="normal", grade="good")
    marginal = Diagnosis(verdict="new_fault", grade="watch", grade_reason="a marginal fault: starts 3.0 ms late")
    clear = Diagnosis(verdict="new_fault", grade="defective", grade_reason="a clear fault: starts 9.0 ms late")

    def operate(deciding, **poles):
        found = Assessment(**dict(poles[deciding]), channel=deciding, channels=poles)
        book.judge(book.add_unjudged(*["normal"] * 3), found=found)

    operate("B", A=good, B=marginal, C=good)
    for path in ("", "history", "operation-1"):
        reader.open(path)
        reader.sees("#breaker", "Warning")
        reader.sees("main .answer:has(.WARNING)", "new_fault on B")
        assert reader("main .CRITICAL").count() == 0
    reader.sees("#conclusion .WARNING", "Grade of pole B: watch A marginal fault: starts 3.0", "good It shows no fault")
    operate("C", A=good, B=marginal, C=clear)
    reader.open("operation-2")
    reader.sees("#conclusion .answer:has(.CRITICAL)", "new_fault on C")
    reader.sees("#conclusion .answer:has(.WARNING)", "new_fault on B")
    reader.sees("#conclusion .card.CRITICAL", "defective A clear fault")


def wear(book, shares):
    """One closing a day, with B's delay at each share of its limit. From a half on, it is a lasting change."""
    [samples], limit_ms = made("normal", 1), trained().limits().delay_ms
    for share in shares:
        poles = {}
        for name, own in {"A": 0, "B": share, "C": 0}.items():
            measures = Measures(delay_ms=own * limit_ms, duration_ms=0)
            poles[name] = Diagnosis(verdict="normal", measures=measures, grade="watch" if own >= 0.5 else "good")
        event = book.add_unjudged(samples, samples, samples, command="closing")
        book.judge(event, found=Assessment(verdict="normal", channels=poles))


def test_the_trend_leads_with_the_worst_pole_and_kind_at_the_limit_that_it_draws(book, reader, closing_too):
    book.use(closing_too)
    wear(book, np.arange(18) / 20)
    reader.open("trend")
    expect(reader("#outlook li")).to_have_count(6)
    reader.sees("#outlook li", "Warning: delay has drifted", "the closings of pole B")
    expect(reader("#outlook li").first).to_be_in_viewport()
    band = plot_data(reader, "B: Delay")["series"][0]
    said_ms = float(re.search(r"±(\S+) ms", reader("#outlook li").first.inner_text())[1])
    assert band["y_high"][-1] == pytest.approx(said_ms, abs=0.006)
    reader.sees("#closing-trend", "18 closings")
    reader.open("trend?kind=opening")
    reader.sees("#outlook li", "the closings of pole B")
    reader.sees("#opening-trend", "No opening")


def test_the_trend_marks_repairs_and_draws_each_pole_by_its_label(book, reader, three_poles):
    book.use(three_poles)
    for pole in ("core_jam", "core_jam", "core_jam", "normal"):
        book.operate("core_jam", pole, "normal")
    for event, label in [(1, "healthy"), (2, "test"), (4, "core_jam")]:
        book.daqmon("label", event, label, "--sensor", "B")
    book.daqmon("repair", "--sensor", "B", "--note", "cleaned the latch")
    reader.open("trend")
    assert [marked(reader, "B: Delay", style) for style in ("points", "excluded", "faults")] == [[1], [2], [3, 4]]
    assert marked(reader, "A: Delay", "faults") == [1, 2, 3, 4]
    marks = [[mark["text"] for mark in plot_data(reader, f"{name}: Delay")["marks"]] for name in "AB"]
    assert marks == [[], ["repair"]]
    reader.sees("#opening-marks", "Pole B was repaired", "cleaned the latch")
