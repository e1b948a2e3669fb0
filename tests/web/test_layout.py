"""Words stay whole, a refresh leaves the reader's place alone, and reports are fit to print."""

import shutil
import subprocess

import pytest
from playwright.sync_api import expect

from daqmon.archive import database
from daqmon.domain.levels import LiveLevels, SensorPeak
from daqmon.outputs.fleet import COMPARED, FleetBreaker, MeanChange
from daqmon.serve import fleet_page
from daqmon.status.concerns import StationState
from daqmon_models.diagnosis import Grade
from tests.support.processes import daqmon
from tests.web.reading import report

pytestmark = pytest.mark.usefixtures("no_drawing")

# The words and times within an element that lie on more than one line.
BROKEN = r"""root => {
  const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT), range = new Range(), broken = [];
  while (walker.nextNode()) {
    for (const word of walker.currentNode.data.matchAll(/\d{4}-\d\d-\d\d( \S+ UTC)?|\w+/g)) {
      range.setStart(walker.currentNode, word.index);
      range.setEnd(walker.currentNode, word.index + word[0].length);
      if (new Set([...range.getClientRects()].map((box) => box.top)).size > 1) broken.push(word[0]);
    }
  }
  return broken;
}"""
SELECTED = "getSelection().toString()"


def select(element):
    element.evaluate("one => getSelection().selectAllChildren(one)")


def assert_whole(reader, selector, widths, text_size):
    reader.page.evaluate("size => document.documentElement.style.fontSize = size", text_size)
    for width in widths:
        reader.page.set_viewport_size({"width": width, "height": 600})
        assert reader(selector).evaluate(BROKEN) == [], width
        assert reader(selector).evaluate("one => one.getBoundingClientRect().left + one.scrollWidth") <= width + 1


@pytest.fixture
def fleet(reader, server, monkeypatch):
    monkeypatch.setattr(fleet_page, "_REFRESH_S", 0.2)
    facts = {"design": "LW9-72.5", "last_operation_s": 1.8e9, "limit_reached_s": 1.9e9, "condition": Grade.DEFECTIVE}
    facts |= {"alarms": 2, "drifts": dict.fromkeys(COMPARED, MeanChange(-12.3, -10.4))}
    states = [StationState.FAULT, StationState.DEFECTIVE]
    breakers = [FleetBreaker(f"Northumberland CB{n}", f"cb{n}", f"/cb{n}/", states, **facts) for n in range(3)]
    server.app = fleet_page.application(lambda: list(breakers), [])
    reader.open()
    return breakers


def test_the_fleet_breaks_no_word_or_time(reader, fleet):
    assert_whole(reader, "main", (390, 980, 1_100, 1_280, 1_920), "15px")
    expect(reader("thead")).to_be_visible()
    assert_whole(reader, "main", (1_280, 1_920), "30px")


def test_the_menu_breaks_no_word_with_large_text(reader):
    reader.open()
    assert_whole(reader, "nav", (320, 390, 1_280), "30px")


def test_the_fleets_refresh_keeps_the_focus_and_the_selection_and_says_when_it_fails(reader, server, fleet):
    link = reader.page.get_by_role("link", name="Northumberland CB2")
    link.focus()
    select(link)
    fleet.reverse()
    fleet[0].design = "rebuilt"
    expect(reader("tbody tr").first).to_contain_text("rebuilt")
    expect(link).to_be_focused()
    assert reader.page.evaluate(SELECTED) == "Northumberland CB2"
    assert reader("tbody a").all_inner_texts() == [one.name for one in fleet]
    reader.expects_failure("502")
    server.app = lambda _environ, respond: respond("502 Bad Gateway", []) and []
    reader.sees("#offline", "Connection lost")
    assert reader.page.title().startswith("Unknown")


def test_a_stations_refresh_keeps_the_focus_and_the_selection(book, reader, model):
    book.use(model)
    book.operate("normal")
    book.daemon.beat(live=LiveLevels(sensors=[SensorPeak(name="A", peak_g=1.0)], commands=[]))
    reader.open()
    link = reader("#recent").get_by_role("link", name="Event 1")
    link.focus()
    select(reader("#recent tbody td").nth(1))
    book.operate("core_jam")
    book.daemon.beat(live=LiveLevels(sensors=[SensorPeak(name="A", peak_g=2.0)], commands=[]))
    reader.wake()
    reader.sees("#live", "2.00 g")
    expect(reader("#recent a")).to_have_text(["Event 2", "Event 1"])
    expect(link).to_be_focused()
    assert reader.page.evaluate(SELECTED).strip() == "2020-01-01 12:00:00 UTC"


def test_a_restored_backups_reports_have_the_breakers_name_and_settings_in_words(book, reader, model, tmp_path):
    book.use(model)
    book.operate("normal", breaker="North 7")
    restored, path = tmp_path / "restored", tmp_path / "report.html"
    restored.mkdir()
    book.daqmon("backup", tmp_path / "backup")
    shutil.copy(tmp_path / "backup", restored / database.FILE_NAME)
    for words in ([], ["--model", 1]):
        daqmon("report", "--out", path, *words, "--state-dir", restored)
        reader.page.goto(path.as_uri())
        expect(reader("h1")).to_contain_text("North 7: ")
    reader.sees("#settings", "tolerance of the start", "2 ms", "-25 to 40 °C")
    assert "_" not in reader("#settings").inner_text()


# One document with many copies of the report, each begun lower down, so that a page ends at every place in it.
SHIFTED_COPIES = """offsets => {
  const parts = [...document.body.children];
  document.body.replaceChildren(...offsets.map((offset) => {
    const copy = document.createElement("div");
    copy.style = `break-before: page; padding-top: ${offset}px`;
    copy.append(...parts.map((part) => part.cloneNode(true)));
    return copy;
  }));
}"""


@pytest.mark.parametrize("words", [["--model", 1], []], ids=["commissioning", "period"])
def test_a_printed_page_never_ends_on_a_heading_or_holds_the_signatures_alone(
    book, reader, model, program, tmp_path, words
):
    book.use(model)
    book.operate("normal")
    report(book, reader, *words)
    reader.page.add_style_tag(content=".frame svg { display: none }")  # which keeps each plot's place, and saves time
    headings = {" ".join(text.split()) for text in reader("h2, h3, thead").all_inner_texts()}
    reader.page.evaluate(SHIFTED_COPIES, list(range(0, 480, 24)))
    reader.page.pdf(path=tmp_path / "report.pdf", width="210mm", height="130mm")
    command = [program("mutool"), "draw", "-F", "txt", tmp_path / "report.pdf"]
    printed = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    pages = [" ".join(page.split()) for page in printed.split("\f") if page.strip()]
    assert len(pages) > 40
    assert [page[-60:] for page in pages if page.endswith(tuple(headings))] == []
    assert [page for page in pages if page.startswith(("Signatures", "Written by"))] == []
