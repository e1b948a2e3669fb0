"""The page never shows a state that is not true, and says what to do next."""

import re
import sqlite3
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect
from werkzeug import Response
from werkzeug.utils import redirect

from daqmon.archive import alarms
from daqmon.domain.alarm import FAULT, NO_MOVEMENT, Alarm, breaker_alarm
from daqmon.domain.assessing import assess
from daqmon.domain.assessment import SequenceStep, learning
from daqmon.domain.capture import Kind
from daqmon.status.concerns import Delivery
from daqmon.status.status_file import ModelState, ModelStatus
from tests.support.signals import capture, made

PAGES = ("", "history", "trend?kind=closing", "alarms", "operation-1")
TEXT = "all => all.map(one => one.innerText).join()"

pytestmark = pytest.mark.usefixtures("no_drawing")


def monitor_alarm(key, message):
    return Alarm(kind="monitor", key=key, critical=True, message=message, raised_s=1.7e9)


DOUBTS = {
    "the monitor is blind": {"armed": False, "alarms": [monitor_alarm("device", "the module was removed")]},
    "the monitor is still learning": {"model_status": ModelStatus(state=ModelState.LEARNING, learned=3)},
    "the model cannot be used": {
        "model_status": ModelStatus(state=ModelState.UNUSABLE),
        "alarms": [monitor_alarm("model", "model 1 is damaged")],
    },
}


@pytest.mark.parametrize("cause", DOUBTS)
def test_every_page_and_its_title_say_unknown_and_why(book, reader, model, cause):
    book.use(model)
    book.operate("normal")
    reader.open("history")
    reader.sees("#breaker", "OK")
    book.daemon.beat(**DOUBTS[cause])
    reader.wake()
    for path in (None, *PAGES):
        if path is not None:
            reader.open(path)
        expect(reader.page).to_have_title(re.compile(f"^Unknown: {cause} · "))
        details = [alarm.message[1:] for alarm in DOUBTS[cause].get("alarms", [])]
        reader.sees("#banners", f"Unknown: {cause}", *details)
        expect(reader("#breaker .badge")).to_have_text("Unknown")
        assert reader("header .OK, #breaker-state.OK").count() == 0


def test_an_open_alarm_does_not_hide_that_the_daemon_has_died(book, reader, model):
    book.use(model)
    book.operate("core_jam")
    book.daemon.die()
    reader.open("operation-1")
    reader.sees("#banners", "Unknown: the daemon is not running", "Nothing is listening")
    assert reader.page.title().startswith("Alarm · Unknown: the daemon is not running · Event 1")


def test_an_operation_is_being_judged_and_then_has_its_verdict(book, reader, model):
    book.use(model)
    for path, part in (("", "#latest"), ("history", "#events tbody"), ("operation-3", "#conclusion")):
        event = book.add_unjudged("normal")
        reader.open(path)
        reader.sees(part, "Being judged")
        assert not re.search("assessed|analysed", reader("main > :not(#filters)").evaluate_all(TEXT))
        expect(reader("#breaker .badge")).to_have_text("OK")
        book.judge(event)
        reader.wake()
        expect(reader(f"{part} .badge").first).to_have_text("normal")


def test_nothing_is_being_judged_once_the_daemon_has_died(book, reader, model):
    book.use(model)
    book.add_unjudged("normal")
    reader.open("operation-1")
    reader.sees("#conclusion", "Being judged")
    book.daemon.die()
    reader.wake()
    reader.sees("#conclusion", "Not judged yet")


def test_alarms_that_the_daemon_could_not_store_are_listed_too(book, reader):
    stored = monitor_alarm("noise", "sensor A is noisy")
    with book.writing() as db:
        alarms.add(db, stored)
    reader.open("alarms")
    book.daemon.beat(
        alarms=[stored, monitor_alarm("archive", "the disk is full"), breaker_alarm(FAULT, "a jam", 1.7e9)]
    )
    reader.wake()
    reader.sees("#held", "the disk is full", "a jam")
    assert reader("main").inner_text().count("sensor A is noisy") == 1


def test_history_updates_by_itself_and_keeps_the_readers_place(book, reader, model):
    book.use(model)
    book.operate("normal")
    reader.open("history")
    reader.page.get_by_label("From").fill("2019-05-05")
    reader.page.get_by_role("link", name="Event 1").focus()
    book.operate("core_jam")
    reader.sees("#events", "Event 2", "core_jam", "2 events")
    expect(reader.page).to_have_title(re.compile("^Alarm · History"))
    expect(reader.page.get_by_role("link", name="Event 1")).to_be_focused()
    expect(reader.page.get_by_label("From")).to_have_value("2019-05-05")


def test_an_unreadable_archive_gives_no_numbers_and_the_page_comes_back(book, reader, model):
    book.use(model)
    book.operate("core_jam")
    book.daemon.beat(alarms=[breaker_alarm(FAULT, "a jam", book.now_s)])
    reader.expects_failure("503")
    reader.open("history")
    mend = book.daemon.spoil_archive()
    reader.wake()
    reader.sees("main", "Cannot be read", "damaged")
    for path in PAGES:
        reader.open(path)
        reader.sees("main", "Cannot be read")
        assert "Unknown: the archive cannot be read" in reader.page.title()
        text = re.sub(r"\S+ \S+ UTC|Model version 1", "", reader("main").inner_text())
        assert not re.search(r"\d|None\b", text), text
    mend()
    reader.wake()
    reader.sees("#conclusion", "core_jam")


PROXIES = [
    (Response("<h1>Sign in</h1>", mimetype="text/html"), "sign in again"),
    (Response("Bad gateway", 502), "the server does not answer"),
    (redirect("/sign-in"), "sign in again"),
    (Response("Forbidden", 403), "sign in again"),
]


def test_a_proxy_in_the_way_is_a_lost_connection(book, reader, server, model):
    book.use(model)
    book.operate("normal")
    reader.expects_failure("502|403")
    reader.open()
    app = server.app
    for proxy, cause in PROXIES:
        server.app = proxy
        reader.wake()
        reader.sees("#offline", f"Connection lost: {cause}", re.compile(r"stood at \S+ \S+ UTC"))
        assert reader.page.title().startswith("Unknown: connection lost")
        assert reader("header").inner_text().split()[:2] == ["CB7", "Unknown"]
        assert "null" not in reader("body").inner_text()
        server.app = app
        reader.wake()
        expect(reader("#offline")).to_be_hidden()
        assert reader.page.title().startswith("OK")


def test_while_learning_the_next_step_is_to_operate_then_build_then_approve(book, reader, model):
    def learned(count, **more):
        book.daemon.beat(model_status=ModelStatus(state=ModelState.LEARNING, learned=count, **more))
        reader.open()

    learned(7)
    reader.sees("#next-step", "Operate the breaker", "7 of the 10")
    book.judge(book.add_unjudged("normal"), found=assess(capture(*made("normal", 1)), None, learning(20)))
    learned(20)
    reader.sees("#next-step", "Build the model", "daqmon baseline build")
    learned(20, waiting=book.offer(model))
    reader.sees("#next-step", "Approve model 1", "daqmon model approve 1 --by NAME")
    assert not re.search("build|of 10 openings", reader("body").inner_text())
    reader.sees("#banners", "until a model is approved")
    reader.sees("#breaker-state", "Unknown", "still learning")

    book.use(model)
    reader.open()
    reader.sees("#next-step", "The next opening that is judged will show it")
    book.daemon.beat(model_status=ModelStatus(state=ModelState.IN_FORCE, version=2, learned=4, learning_sensors=("B",)))
    reader.open()
    reader.sees("#banners", "Unknown: sensor B is learning a new baseline")
    assert reader("header .badge:visible").all_inner_texts() == ["Unknown", "Warning"]
    assert book.daqmon("status", code=1).stdout.startswith("WARNING")
    reader.sees("#next-step", "Operate the breaker", "4 of the 10")


def test_every_page_has_the_monitors_state_and_the_first_steps_on_a_phones_first_screen(book, reader, model):
    reader.page.set_viewport_size({"width": 390, "height": 600})
    for path in ("", "history", "trend", "alarms"):
        reader.open(path)
        expect(reader("#monitor")).to_be_in_viewport()
        expect(reader("#monitor .badge")).to_have_text("Warning")
        expect(reader.page.get_by_text("Operate the breaker")).to_be_in_viewport()
    book.use(model)
    reader.wake()
    reader.sees("#banners", "Wait for the first operation")
    book.operate("normal")
    book.daemon.fail("disk", "the disk is nearly full", critical=False)
    reader.wake()
    reader.sees("#banners", "The disk is nearly full")
    assert reader("#first-steps").count() == 0
    assert reader.page.title().startswith("OK · Monitor warning")


def test_a_from_after_to_keeps_the_form(book, reader):
    book.operate("normal")
    for path in ("history", "trend"):
        reader.open(f"{path}?since=2021-01-01&until=2019-01-01")
        reader.sees("#filters", "From is after To")
        expect(reader.page.get_by_label("From")).to_have_value("2021-01-01")


def test_no_link_leads_to_an_event_that_is_gone(book, reader, model):
    book.use(model)
    for name in ("O", "OC", "OCO"):
        found = assess(capture(*made("core_jam", 1)), model).model_copy(update={"sequence": SequenceStep(name=name)})
        book.judge(book.add_unjudged("core_jam"), found=found)
    with closing(sqlite3.connect(book.archive)) as db, db:
        for (trigger,) in db.execute("SELECT name FROM sqlite_master WHERE name LIKE 'no_delete%'").fetchall():
            db.execute(f"DROP TRIGGER {trigger}")
        db.execute("DELETE FROM events WHERE id = 1")
    book.daemon.beat(alarms=[breaker_alarm(FAULT, "a jam", book.now_s, event_id=9)])
    for path in ("", "alarms", "history", "trend", "operation-3"):
        assert reader.open(path).status == 200
        links = reader("a[href^=operation]").evaluate_all("all => all.map(one => one.getAttribute('href'))")
        assert {re.match(r"operation-(\d+)", link)[1] for link in links} <= {"2", "3"}
    reader.open("alarms")
    reader.sees("main", "Event 1", "Event 9")


def test_nobody_is_told_to_operate_a_faulty_breaker_or_one_that_is_not_heard(book, reader):
    status = ModelStatus(state=ModelState.IN_FORCE, version=2, learned=4, learning_sensors=("B",))
    book.daemon.beat(model_status=status, **DOUBTS["the monitor is blind"])
    reader.open()
    reader.sees("#next-step", "Restore the monitor")
    assert not re.search("Operate the breaker|others are judged", reader("body").inner_text())
    book.daemon.beat(model_status=status, armed=True, alarms=[breaker_alarm(NO_MOVEMENT, "stuck", 1.7e9)])
    reader.wake()
    reader.sees("#next-step", "unable to operate")
    assert "Operate the breaker" not in reader("body").inner_text()


def test_the_overview_opens_with_the_latest_evidence_and_what_to_do(book, reader, model):
    book.use(model)
    book.operate("normal")
    reader.open()
    reader.sees("#next-step", "Nothing to do")
    found = book.operate("core_jam")
    reader.wake()
    reader.sees("main > section", "Event 2", "core_jam", found.evidence[0], found.advice, "daqmon ack 2")
    expect(reader("#latest .plot")).to_contain_text("healthy")
    assert reader("#breaker-state").get_attribute("class") == "card CRITICAL"
    # Its colour is never all that tells one state from another.
    signs = reader(".badge").evaluate_all(
        "all => all.map(one => [one.className, getComputedStyle(one, '::before').content])"
    )
    assert len({tuple(pair) for pair in signs}) == len({sign for _, sign in signs}) == 4


def test_the_page_and_reports_show_a_defect_until_its_repair_is_proven(book, reader, model, tmp_path):
    book.use(model)
    book.operate("core_jam")
    book.daqmon("ack", "--note", "inspection <b>ordered</b>")
    book.operate("normal")
    reader.open("alarms?show=all")
    reader.sees("#banners", "Defective, and not yet repaired, since 2020-01-01 12:00:00 UTC", "core_jam")
    reader.sees("main", "inspection <b>ordered</b>")
    assert reader("#banners .banner.WARNING").count() == reader("#breaker .badge.WARNING").count() == 1
    reader.open()
    reader.sees("#next-step", "Repair the breaker", "daqmon repair")
    for subject in ([], ["--event", 2], ["--model", 1]):
        book.daqmon("report", *subject, "--out", tmp_path / "report.html")
        assert ">defective</span> since 2020-01-01" in (tmp_path / "report.html").read_text()
    book.daqmon("repair", "--note", "freed the plunger")
    reader.wake()
    reader.sees("#condition", "watch", "no opening has confirmed that yet", "freed the plunger")
    book.operate("normal")
    reader.wake()
    reader.sees("#condition", "good")
    reader.open("trend")
    reader.sees("#outlook", "Too few operations")


def test_a_sequence_is_shown_as_one_and_its_fault_is_not_hidden_by_its_last_stroke(book, reader, model):
    book.use(model)
    steps = [
        ("core_jam", Kind.OPENING, SequenceStep(name="O")),
        ("normal", Kind.CLOSING, SequenceStep(name="OC", dead_time_ms=312)),
        ("normal", Kind.OPENING, SequenceStep(name="OCO", dead_time_ms=312, close_open_ms=61)),
    ]
    for condition, kind, step in steps:
        found = assess(capture(*made(condition, 1, 100), command=kind), model)
        book.judge(book.add_unjudged(condition, command=kind), found=found.model_copy(update={"sequence": step}))
    reader.open()
    reader.sees("#latest", "Sequence OCO", "dead time 312 ms", "close-open time 61 ms", "not contact times", "late")
    reader.open("history")
    reader.sees("tbody.sequence", "Sequence OCO", "Event 1", "Event 2", "Event 3")
    expect(reader("tr:has-text('Event 2') .badge")).to_have_class("badge UNKNOWN")  # routine, and so no warning


def test_a_stroke_that_could_not_be_assessed_is_not_hidden_by_the_next(book, reader, model):
    book.use(model)
    dead = assess(capture(np.zeros(3_840)), model)
    book.judge(book.add_unjudged("normal"), found=dead.model_copy(update={"sequence": SequenceStep(name="O")}))
    routine = assess(capture(*made("normal", 1, 100), command=Kind.CLOSING), model)
    step = SequenceStep(name="OC", dead_time_ms=312)
    book.judge(book.add_unjudged("normal", command=Kind.CLOSING), found=routine.model_copy(update={"sequence": step}))
    reader.open()
    reader.sees("#latest .card.WARNING", "Sequence OC", "Event 1", dead.reason)


def test_every_alarm_can_be_reached_and_a_failure_to_move_comes_first(book, reader):
    with book.writing() as db:
        alarms.add(db, breaker_alarm(NO_MOVEMENT, "stuck", 1.7e9))
        for number in range(60):
            alarms.add(db, breaker_alarm(FAULT, f"fault {number}.", 1.7e9))
    reader.open()
    reader.sees("#next-step", "unable to operate", "daqmon ack --alarm 1")
    reader.follow("All 61 open alarms")
    reader.sees("#alarms tbody tr", "stuck")
    reader.follow("Next")
    reader.sees("#alarms", "51 to 61 of 61 alarms", "fault 0.")
    book.daqmon("ack", "--by", "night shift")
    reader.wake()
    expect(reader(".count").first).to_have_text("1 alarm")
    reader.open("alarms?show=all")
    reader.sees("#alarms", "61 alarms", "acknowledged by night shift")


def test_history_is_paged_both_ways_and_filters_survive_back(book, reader, model):
    def listed():
        return [int(text.split()[1]) for text in reader("#events td a").all_inner_texts()]

    book.use(model)
    book.repeat(103, "normal")
    book.operate("core_jam")
    book.operate("normal", command=None)
    book.repeat(12, "core_jam", source="import")
    reader.open()
    reader.sees("#latest", "Event 104")
    reader.follow("History")
    reader.sees("#events tbody tr", "Event 105", "vibration with no command", "2020-04-14 12:00:00 UTC")
    reader.follow("Older")
    reader.follow("Older")
    reader.sees(".pager", "101 to 105 of 105 events")
    assert listed() == [5, 4, 3, 2, 1]
    reader.follow("Newer")
    assert listed() == list(range(55, 5, -1))
    reader.follow("Newer")
    assert (listed()[0], reader("[rel=prev]").count()) == (105, 0)

    reader.page.get_by_label("Show").select_option("normal")
    reader.page.get_by_label("To, UTC").fill("2020-01-03")
    reader.follow("Filter")
    reader.page.get_by_label("Show").select_option("closings")  # and never applied
    reader.follow("Event 2")
    reader.page.go_back()
    expect(reader.page.get_by_label("Show")).to_have_value("normal")
    expect(reader.page.get_by_label("To, UTC")).to_have_value("2020-01-03")
    assert listed() == [3, 2, 1]
    reader.page.go_back()
    expect(reader.page.get_by_label("Show")).to_have_value("")
    reader.follow("12 imported files")
    assert listed() == list(range(117, 105, -1))


def test_a_missing_page_has_the_sites_style_at_any_depth(reader):
    reader.expects_failure("404")
    for path in ("nothing", "a/b/c", "operation-9/csv"):
        assert reader.open(path).status == 404
        reader.sees("main", "Not found")
        expect(reader("header")).to_have_css("background-color", "rgb(27, 36, 48)")
    for _ in reader.widths():
        reader.page.reload()
        reader.page.keyboard.press("Tab")
        expect(reader.page.get_by_role("link", name="Skip to the content")).to_be_focused()
    reader.follow("Go to the overview")
    assert reader.page.url == reader.url


def test_failing_notifications_have_a_banner(reader, server):
    working = Delivery("1 (E-Mail)", 0, None, None)
    deliveries = [working]
    server.app.config["DELIVERIES"] = deliveries.copy
    reader.open("history")
    assert "Notifications" not in reader("#banners").inner_text()
    deliveries.append(replace(working, destination="2 (JSON)", problem="it refused", failing_since_s=1.7e9))
    reader.wake()
    reader.sees("#banners", "Notifications are failing", "Destination 2 (JSON)", "it refused")
