"""What the page and the reports give a crew on site."""

import pytest

from daqmon.archive import events, model_versions
from daqmon.domain.capture import COMMAND_CHANNEL, Channel
from daqmon.domain.levels import CommandState, LiveLevels, SensorPeak
from daqmon.files.model_file import model_document
from tests.support.signals import capture, made

pytestmark = pytest.mark.usefixtures("no_drawing")


def test_the_overview_shows_live_levels_only_while_they_are_live(book, reader):
    command = CommandState(name="opening", is_on=True, level_v=4.01, peak_v=4.1, count=2)
    book.daemon.beat(live=LiveLevels(sensors=[SensorPeak(name="A", peak_g=1.75)], commands=[command]))
    reader.open()
    reader.sees("#live", "1.75 g peak", "on, 4.01 V; 2 seen")
    book.daemon.beat(armed=False)
    reader.open()
    assert reader("#live").count() == 0


def test_an_operation_has_its_figures_with_no_model(book, reader):
    book.operate("normal")
    reader.open("operation-1")
    reader.sees("#conclusion", "start", "main impacts", "peak")
    shown = book.daqmon("show", 1).stdout
    assert all(f"\n{name}: " in shown for name in ("start", "main impacts", "peak"))


def test_the_commissioning_report_gives_the_mounting_the_peaks_and_a_place_to_sign(book, reader, model):
    sensor = Channel(name="A", range_g=250, position="<b>on top</b>", mounting="M5 stud")
    (signal,) = made("normal", 1)
    with book.writing() as db:
        for peak_g in (100, 125):
            events.add(
                db, capture(peak_g * signal / abs(signal).max()).with_context(channels=(sensor, COMMAND_CHANNEL))
            )
        review = model_versions.Review(
            summary="test", events={"normal": [1, 2]}, against_earlier=["it starts 3 ms later"]
        )
        model_versions.add(db, model_document(model), review, "test")
    book.daqmon("report", "--model", 1, "--out", book.state / "report.html")
    reader.page.goto((book.state / "report.html").as_uri())
    reader.sees("main", "<b>on top</b>", "M5 stud", "100 to 125 g", "6.0 dB", "Accepted by", "Signature")
    reader.sees("main", "Against the earlier baseline", "It starts 3 ms later")
