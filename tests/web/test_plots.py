"""An operation's page, the trend and the reports."""

import re
import subprocess
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect

from daqmon.archive import alarms, events
from daqmon.domain.alarm import DEPARTURE, FAULT, TREND, breaker_alarm
from daqmon.domain.assessing import assess
from daqmon.domain.assessment import Expectation, Finding
from daqmon.domain.capture import COMMAND_CHANNEL, Kind
from daqmon.web import trends
from daqmon_drivers.sim.mechanism import NOISE_G
from tests.support.signals import BREAKER, capture, made, trained
from tests.web.reading import marked, plot_data, report

HTML_NOTE = '<img src=x onerror="document.title=1"><b>bold</b>'
SILENCE = np.random.default_rng(3).normal(0, NOISE_G, 3_840)


def late(delay_ms, stretch=1.0):
    return made("normal", 1, 100, BREAKER.slowed(delay_ms, stretch))[0]


def axis(chart, name="xaxis"):
    return chart.evaluate(f"one => one.layout.{name}.range")


def readout(chart):
    return chart.locator("..").locator("output")


def has_points_outside(reader):
    """Of the plot of each impact's shift, and of the plot of the shift since the stroke's start."""
    titles = ("Time shift of each", "Time shift since")
    return [any(one["label"] == "outside" for one in plot_data(reader, title)["series"]) for title in titles]


def outside(reader):
    return reader(".decisions tr:has(.outside) td:first-child").all_inner_texts()


def test_a_late_operation_shows_the_limit_that_decided_it(book, reader, model):
    book.use(model)
    assert book.operate("normal").verdict == "normal"
    assert book.operate(late(4.5)).verdict.is_fault
    assert book.operate("normal", expectation=Expectation(latest_start_ms=10)).verdict.is_fault
    assert book.operate(SILENCE, expectation=Expectation(late_start_ms=(420,))).verdict.is_fault
    assert book.operate(late(-1, stretch=1.12)).verdict.is_fault
    reader.open("operation-5")
    assert "stroke" in outside(reader)
    assert has_points_outside(reader)[1]
    reader.open("operation-1")
    assert has_points_outside(reader) == [False, False]
    assert not outside(reader)
    reader.open("operation-2")
    reader.sees(".decisions tbody tr", re.compile(r"delay\s+distance \d\.\d\d\s+up to 1\s+outside"))
    reader.sees(".figures tbody tr", re.compile(r"delay\s+\+[45]\.\d ms\s+\+[45]\.\d ms\s+±\d\.\d ms"))
    assert has_points_outside(reader) == [True, False]
    reader.sees(".figures", "Measured", "Compensated", "which fault?")
    assert reader(".plot").count() == reader(".chart").count() > 10
    for title, text in [
        ("Envelope, dB re 1 g", r"^[\d.]+ ms · this operation: \S+ dB · healthy, mean ± 3σ: \S+ to \S+ dB$"),
        ("Time shift of each impact, ms late", r"^[\d.]+ ms · (in|out)side: [45]\.\d+ ms · allowed: -\S+ to \S+ ms$"),
        ("Spectrum, dB re 1 g in each band", r"^[\d.]+ kHz · this operation: \S+ dB"),
        ("VMD modes, by centre in kHz", r"^[\d.]+ ms$"),
    ]:
        chart = reader.chart(title)
        chart.hover(force=True)
        expect(readout(chart)).to_have_text(re.compile(text))
        expect(chart.locator(".cursor")).to_be_visible()
    reader.open("operation-3")
    assert outside(reader) == ["start, by the maker's limit"]
    expect(reader.chart("Sensor A, g")).to_contain_text("latest start")
    reader.open("operation-4")
    reader.sees(".decisions", "420 ms", "up to 150 ms", "outside")


@pytest.mark.usefixtures("no_drawing")
def test_a_closing_with_no_command_has_no_delay_and_no_limit_on_it(book, reader, model):
    book.use(replace(model, closings=model.openings))
    book.operate("normal", command=None, recognised=Kind.CLOSING, temperature_c=-7)
    reader.open("operation-1")
    reader.sees("main", "closing with no command", "-7.0 °C", "ms after the onset")
    assert "delay" not in " ".join(reader(".decisions").all_inner_texts())
    assert reader(".plot b").filter(has_text="Time shift").all_inner_texts() == [
        "Time shift since the stroke's start, ms late"
    ]
    reader.open("trend?kind=closing")
    assert reader(".plot b").first.inner_text() == "Change in duration, ms"


@pytest.mark.usefixtures("no_drawing")
def test_another_method_shows_its_own_test_and_no_other(book, reader, model):
    book.use(replace(model, openings=(trained("vmd-mlc", ("normal",)).model_,)))
    for number, samples in enumerate([made("normal", 1, 100)[0], late(12)], 1):
        found = book.operate(samples)
        reader.open(f"operation-{number}")
        reader.sees(".decisions", "OCSVM", f"distance {found.measures.distance:.2f}")
        assert reader(".decisions:not(.figures) tbody tr").count() == 1
        assert bool(outside(reader)) == found.verdict.is_fault == (number == 2)
        assert plot_data(reader, "Time shift of each")["series"][0]["label"] == "usual range"


def test_two_faulty_poles_are_both_named_and_drawn_on_one_scale(book, reader, three_poles):
    book.use(three_poles)
    book.operate("core_jam", "normal", "weak_spring")
    book.daqmon("ack", 1, "--by", "night shift")
    book.daqmon("label", 1, "core_jam", "--sensor", "A", "--note", HTML_NOTE)
    reader.open("operation-1")
    reader.sees("#conclusion .lead", "known_fault core_jam on A", "new_fault on C", "labelled core_jam on A")
    assert len({tuple(axis(reader.chart(f"Sensor {name}, g"), "yaxis")) for name in "ABC"}) == 1
    for title in ("Envelope", "Time shift of each", "Spectrum, dB"):
        assert len({tuple(plot_data(reader, f"{name}: {title}")["y_range"]) for name in "ABC"}) == 1
    expect(reader("#alarms tbody tr")).to_have_count(2)
    reader.sees("#alarms", re.compile(r"acknowledged by night shift at \S+ \S+ UTC"))
    reader.sees("#labels", HTML_NOTE)
    assert reader("main img").count() == 0
    reader.open("trend")
    assert len({tuple(axis(reader.chart(f"{name}: Delay, ms"), "yaxis")) for name in "ABC"}) == 1
    for verdict in ("known_fault", "new_fault"):
        reader.open(f"history?show={verdict}")
        reader.sees("#events", "1 event", "Event 1")
        assert book.daqmon("events", "--verdict", verdict).stdout.split()[0] == "1"
    for words in (["--event", 1], ["--model", 1], []):
        report(book, reader, *words)
        titles = reader(".plot b").all_inner_texts()
        assert titles
        assert [title for title in titles if not re.match(r"[ABC]: |Sensor [ABC]|Command", title)] == []


@pytest.mark.usefixtures("no_drawing")
def test_a_changed_sensor_costs_the_other_poles_nothing(book, reader, three_poles):
    a, b, c = three_poles.sensors
    book.use(replace(three_poles, sensors=(a, b, c.model_copy(update={"identity": "serial 1"}))))
    captured = capture(*(made(condition, 1, 100)[0] for condition in ("normal", "core_jam", "normal")))
    channels = (a, b, c.model_copy(update={"identity": "serial 2"}), COMMAND_CHANNEL)
    with book.writing() as db:
        event = events.add(db, captured.with_context(channels=channels))
    assert [pole.verdict for pole in book.judge(event).channels.values()] == ["normal", "known_fault", "unassessed"]
    reader.open("operation-1")
    reader.sees("#sensor-2 .decisions", "delay", "outside")
    styles = {name: [one["style"] for one in plot_data(reader, f"{name}: Envelope")["series"]] for name in "BC"}
    assert styles == {"B": ["band", "line"], "C": ["line"]}


def test_a_click_on_a_three_pole_trend_opens_that_point_and_moves_nothing(book, reader, three_poles):
    book.use(three_poles)
    for pole in ("normal", "normal", "core_jam", "normal"):
        book.operate("normal", pole, "normal")
    reader.page.set_viewport_size({"width": 1_000, "height": 600})
    reader.open("trend")
    chart = reader.chart("B: Change in level, dB")
    places = "all => all.map(one => one.getBoundingClientRect().top)"
    before = reader(".chart").evaluate_all(places)
    point = chart.locator(".trace").last.locator(".point").bounding_box()
    reader.page.mouse.move(point["x"] + point["width"] / 2, point["y"] + point["height"] / 2, steps=20)
    expect(readout(chart)).to_contain_text("Event 3")
    assert reader(".chart").evaluate_all(places) == before
    reader.page.mouse.down()
    reader.page.mouse.up()
    expect(reader("h1")).to_have_text("Event 3: opening")


def test_alarms_with_no_figure_are_marked_in_the_trend_and_in_history(book, reader, three_poles):
    unjudged = assess(capture(*made("normal", 3)), None)
    book.judge(
        book.add_unjudged(*["normal"] * 3),
        found=unjudged.model_copy(
            update={"findings": (Finding(key=DEPARTURE, message="unlike the earlier openings"),)}
        ),
    )
    reader.open("history")
    expect(reader("#events .badge.CRITICAL")).to_have_text("departure")
    reader.open("trend")
    expect(reader.chart("A: Distance from the baseline").locator(".point")).to_have_count(1)
    book.operate("normal", "normal", "normal", expectation=Expectation(latest_start_ms=1))
    book.use(three_poles)
    book.operate("normal", SILENCE, "normal")
    book.operate("core_jam", "normal", "normal")
    reader.open("trend")
    assert [marked(reader, f"{name}: Delay", "alarmed") for name in "AB"] == [[1, 2], [1, 2, 3]]
    assert marked(reader, "A: Delay", "faults") == [4]


def test_a_trend_warning_is_on_its_own_poles_plots_alone(book, reader, closing_too):
    book.use(closing_too)
    for command in (Kind.OPENING, Kind.CLOSING):
        book.operate("normal", "normal", "normal", command=command)
    with book.writing() as db:
        alarms.add(db, breaker_alarm(TREND, "B's closings have drifted", book.now_s, 2, ["B"]))
    report(book, reader)
    titles = reader("#closing-trend .plot:has(g.warned) b").all_inner_texts()
    assert "B: Delay, ms" in titles
    assert {title[0] for title in titles} == {"B"}
    assert reader("g.warned").count() == len(titles)


@pytest.mark.usefixtures("no_drawing")
def test_earlier_pages_by_events_within_one_day(book, reader, model, monkeypatch):
    monkeypatch.setattr(trends, "MOST_POINTS", 2)
    book.use(model)
    captured = capture(made("normal", 1)[0])
    found = assess(captured, model)
    for second in range(5):
        with book.writing() as db:
            event = events.add(db, captured.with_context(time_s=1.7e9 + second))
        book.judge(event, found=found)
    reader.open("trend")
    for link, expected in [("Earlier", [2, 3]), ("Earlier", [1]), ("Latest", [4, 5])]:
        reader.page.get_by_role("link", name=link).click()
        reader.page.wait_for_load_state()
        assert marked(reader, "Delay, ms", "points") == expected


def test_waveforms_zoom_with_a_cursor_and_any_two_are_overlaid(book, reader, model):
    book.use(model)
    for condition in ("core_jam", "normal", "core_jam"):
        book.operate(condition)
    reader.open()
    expect(reader.chart("Envelope, dB re 1 g").locator(".trace")).to_have_count(2)
    reader.open("operation-3")
    expect(reader("#similar a").first).to_have_text("Event 1")
    with reader.page.expect_download() as download:
        reader.page.get_by_role("link", name="CSV").click()
    assert "time (s),A (g),command (V)" in Path(download.value.path()).read_text()
    reader.page.get_by_label("Overlay event").fill("2")
    reader.follow("Overlay")
    for _ in reader.widths():
        command, sensor = reader.chart("Command, V"), reader.chart("Sensor A, g")
        expect(sensor.locator(".trace")).to_have_count(2)
        reader.page.wait_for_function("one => one._fullLayout.width === one.clientWidth", arg=sensor.element_handle())
        frame = sensor.locator(".nsewdrag").bounding_box()
        reader.page.mouse.move(frame["x"] + 0.3 * frame["width"], frame["y"] + 30)
        expect(readout(command)).to_contain_text(re.compile(r"^(9|10)\.\d+ ms · event 3: 4.00 V · event 2: 4.00 V"))
        reader.page.mouse.down()
        reader.page.mouse.move(frame["x"] + 0.6 * frame["width"], frame["y"] + 30, steps=2)
        reader.page.mouse.up()
        reader.page.mouse.move(0, 0)
        reader.page.wait_for_function("one => one.layout.xaxis.range[0] > 0", arg=command.element_handle())
        assert axis(sensor) == axis(command) == pytest.approx([10, 70], abs=2)
        sensor.press("0")
        assert axis(command) == [-50, 150]
        for key in ("Home", "ArrowRight", "+"):
            sensor.press(key)
        expect(readout(sensor)).to_contain_text("-48.01 ms")
        assert axis(command) == [-50, 50]
        reader.page.get_by_role("button", name="Pan right").press("Enter")
        assert axis(sensor) == [0, 100]
        loud = axis(sensor, "yaxis")
        for key in ("End", "+", "+"):
            sensor.press(key)
        assert axis(sensor, "yaxis")[1] < loud[1] / 10
        sensor.press("0")


@pytest.mark.usefixtures("no_drawing")
def test_a_damaged_waveform_hides_only_its_plot(book, reader, model):
    book.use(model)
    book.operate("normal")
    found = book.operate("core_jam")
    with book.writing() as db:
        db.execute("DROP TRIGGER no_update_waveforms")
        db.execute("UPDATE waveforms SET samples = zeroblob(length(samples)) WHERE event_id = 2")
    assert reader.open("operation-2").status == 200
    reader.sees("main", found.evidence[0], "Alarm", "Measured", "The waveform of event 2 is damaged")
    assert reader(".plot").count() == 0
    reader.open()
    reader.sees("#latest", found.evidence[0])
    for other, trouble in ((2, "event 2 is damaged"), (99, "no event 99")):
        reader.open(f"operation-1?with={other}")
        reader.sees("#waveform", trouble)
        assert reader("#waveform .chart").count() == 2


def fill_two_baselines(book, model):
    """Events 1 to 5, with a jam at 3 and a failure to move at 4; then an overhaul, and 6 and 7."""
    book.use(model)
    for temperature_c, pole in enumerate(["normal", "normal", "core_jam", SILENCE, "normal"]):
        book.operate(pole, temperature_c=10 + temperature_c)
    book.new_baseline("overhaul")
    book.use(replace(model, closings=model.openings))
    book.operate("normal", temperature_c=30)
    book.operate("normal")


def test_the_trend_leads_to_its_operations(book, reader, model):
    fill_two_baselines(book, model)
    book.operate("normal", command=Kind.CLOSING)
    for _ in reader.widths():
        reader.open("trend")
        delay = reader.chart("Delay, ms")
        expect(delay).to_contain_text("baseline 2")
        assert delay.evaluate("one => one.data[0].x[1]") == "2020-01-05 18:00:00.000"  # the old limit ends there
        expect(reader(".legend")).to_contain_text("alarm with no figure")
        point = delay.locator(".trace").filter(has=reader(".point")).nth(2).locator(".point").bounding_box()
        reader.page.mouse.move(point["x"] + point["width"] / 2, point["y"] + point["height"] / 2)
        expect(readout(delay)).to_contain_text("Event 3 · 2020-01-03 12:00:00 UTC · fault")
        reader.page.mouse.down()
        reader.page.mouse.up()
        expect(reader("h1")).to_have_text("Event 3: opening")

    reader.open("trend?since=2020-01-02")
    delay = reader.chart("Delay, ms")
    assert delay.evaluate("one => one.data.at(-1).x") == ["2020-01-04 12:00:00.000"]
    whole = axis(delay)
    delay.press("ArrowRight")
    expect(readout(delay)).to_contain_text("Event 2")
    for _ in reader.widths():
        for key in ("0", "Home", "ArrowRight", "ArrowRight", "+"):
            delay.press(key)
        expect(readout(delay)).to_have_text("Event 4 · 2020-01-04 12:00:00 UTC · alarm with no figure")
        zoomed = axis(delay)
        assert whole[0] < zoomed[0] < "2020-01-04 12" < zoomed[1] < whole[1]
    book.operate("normal")
    reader.wake()
    reader.sees("#opening-trend", "6 openings")
    delay = reader.chart("Delay, ms")
    assert axis(delay) == zoomed
    expect(delay).to_be_focused()
    reader.page.keyboard.press("Enter")
    expect(reader("h1")).to_have_text("Event 4: opening")
    reader.page.go_back()
    assert axis(reader.chart("Delay, ms")) == zoomed

    reader.open("trend")
    reader.page.get_by_label("Against").select_option("temperature")
    reader.page.get_by_label("To, UTC").fill("2020-01-06")
    reader.follow("Plot")
    assert reader.chart("Delay, ms").evaluate("one => one.data.at(-2).x") == [10, 11, 14, 30]
    reader.open("trend?kind=closing")
    reader.sees("#closing-trend", "1 closing measured")


@pytest.mark.usefixtures("no_drawing")
def test_a_trend_warning_is_listed_for_its_kind_and_period(book, reader, model):
    def warnings(query):
        reader.open(f"trend?{query}")
        return reader("li:has-text('Trend warning')").count()

    book.use(model)
    book.repeat(3, "normal")
    book.latch(TREND, "a small change that lasts")
    for _ in range(25):
        book.latch(FAULT, "a fault that comes before it in the list of alarms")
    reader.open("trend")
    reader.sees("#opening-marks", "Trend warning", "a small change that lasts", "2020-01-03 12:00:00 UTC")
    expect(reader(".legend")).to_contain_text("trend warning")
    assert [warnings(query) for query in ("until=2020-01-02", "since=2020-02-01", "kind=closing")] == [0, 1, 0]
    book.daqmon("ack", "--by", "night shift")
    report(book, reader, "--until", "2020-01-04")
    reader.sees("#opening-marks", "Trend warning", "acknowledged by night shift")


def test_a_past_periods_trend_outlives_its_baseline(book, reader, model):
    fill_two_baselines(book, model)
    delay = reader.page.get_by_role("img", name="Delay, ms")
    report(book, reader, "--until", "2020-01-05")
    assert [delay.locator(f".{style} path").count() for style in ("points", "faults", "alarmed")] == [2, 1, 1]
    reader.sees("main", "4 operations", "Baseline 2 began after this period", "overhaul")
    report(book, reader, "--since", "2020-01-02", "--until", "2020-02-01")
    assert [delay.locator(part).count() for part in (".points path", "path.band")] == [4, 2]
    reader.sees(".plot", "baseline 2")


def test_one_sensors_new_baseline_is_not_told_as_the_breakers(book, reader, three_poles):
    book.use(three_poles)
    book.operate("normal", "normal", "normal")
    book.daqmon("baseline", "new", "--sensor", "C", "--reason", "replaced")
    report(book, reader)
    reader.sees("#opening-marks", "Baseline 2, for C alone, began", "replaced")


def test_reports_stand_alone_and_fit_a_phone(book, reader, model):
    book.use(model)
    book.operate("core_jam")
    book.daqmon("label", 1, "x" * 64, "--note", HTML_NOTE)
    book.offer(model)
    for words, text in [(["--event", 1], HTML_NOTE), (["--model", 2], "Not approved"), ([], "1 operation")]:
        report(book, reader, *words)
        reader.sees("main", text)
    for path in ("", "history", "operation-1"):
        reader.open(path)
        reader.sees("main", "x" * 64)


def grey_page(command, path):
    subprocess.run(command, check=True, capture_output=True)
    data = path.read_bytes()
    width, height = map(int, re.search(rb"(\d+) (\d+)\s+255\s", data).groups())
    return np.frombuffer(data[-width * height :], np.uint8).reshape(height, width).astype(int)


@pytest.mark.parametrize("path", ["trend", "operation-3"])
def test_a_printed_page_has_the_whole_of_every_plot(book, reader, model, program, tmp_path, path):
    """Each plot's last tick is at its right end, and is the first thing that a narrower page would cut off."""
    fill_two_baselines(book, model)
    reader.page.set_viewport_size({"width": 1_280, "height": 600})
    reader.open(path)
    reader.chart(reader(".plot b").first.inner_text())
    reader.page.pdf(path=tmp_path / "page.pdf")
    words = [program("mutool"), "draw", "-F", "txt", tmp_path / "page.pdf"]
    printed = subprocess.run(words, check=True, capture_output=True, text=True).stdout
    ticks = Counter(
        reader(".chart .xtick:last-child text").evaluate_all("all => all.map(one => one.firstChild.textContent)")
    )
    assert ticks.total() == reader(".chart").count()
    assert [text for text, count in ticks.items() if printed.splitlines().count(text) < count] == []


def test_fault_markers_survive_pdf_and_black_and_white(book, reader, model, program, tmp_path):
    """Each kind of marker is found as the ink that goes when it is hidden."""
    fill_two_baselines(book, model)
    report(book, reader)
    reader.page.add_style_tag(content="main > :not(#opening-trend), .plot ~ .plot, .legend { display: none }")
    pdf, picture = tmp_path / "report.pdf", tmp_path / "page.pgm"
    renderers = [
        [program("gs"), "-q", "-sDEVICE=pgmraw", "-r144", "-dLastPage=1", "-o", picture, pdf],
        [program("mutool"), "draw", "-c", "gray", "-r", "144", "-o", picture, pdf, "1"],
    ]

    def printed():
        reader.page.pdf(path=pdf)
        return np.array([grey_page(command, picture) for command in renderers])

    before, ink = printed(), {}
    for style in ("faults", "alarmed", "points"):
        reader.page.add_style_tag(content=f".axes .{style} {{ visibility: hidden }}")
        after = printed()
        ink[style], before = ((before < 128) & (after >= 128)).sum(axis=(1, 2)), after
    assert (ink["alarmed"] > 100).all(), ink
    assert (ink["faults"] > 1.5 * ink["points"] / 5).all(), ink  # the one cross outweighs each of five dots
    assert (ink["points"] > 5 * 20).all(), ink
