import logging
import re
import threading
from dataclasses import dataclass, replace

import pytest
from flask import request
from playwright.sync_api import expect, sync_playwright
from werkzeug import Response
from werkzeug.serving import make_server

from daqmon.files.model_file import read_model
from daqmon.status.archive_reader import ArchiveReader
from daqmon.web.pages import application
from tests.support.logbook import Logbook

_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-first-run"]
_LOOPBACK_ONLY = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
_UNUSED_FEATURES = (
    # These cost a third of Chromium's time: its own toolbar, and a new renderer for each page.
    "InitialWebUI,WebUIReloadButton,WebUIOmniboxPopup,WebUIOmniboxAimPopup,WebUIOmniboxFullPopup",
    "RenderDocument,SpareRendererForSitePerProcess",
    # This list takes the place of Playwright's, so it repeats what matters of that one.
    "PaintHolding,HttpsUpgrades,NetworkTimeServiceQuerying,OptimizationHints,MediaRouter,AimEnabled,Translate",
)
# A page lives for a second or two, which never repays V8's optimising compilers or its early collections.
_V8 = "--js-flags=--max-optimized-bytecode-size=0 --no-maglev --min-semi-space-size=64 --no-flush-bytecode"
_LEAN = ["--disable-gpu", "--disable-software-rasterizer", f"--disable-features={','.join(_UNUSED_FEATURES)}", _V8]
_WIDTHS, _HEIGHT = (390, 1_280), 600


@dataclass
class Server:
    """One for many tests, so that the browser fetches and compiles plotly once."""

    app: object = None
    url: str = ""

    def __call__(self, environ, respond):
        return self.app(environ, respond)


@pytest.fixture(scope="package")
def server():
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    switch = Server()
    with make_server("127.0.0.1", 0, switch, threaded=True) as listening:
        switch.url = f"http://127.0.0.1:{listening.port}/"
        thread = threading.Thread(target=listening.serve_forever, args=(0.05,))
        thread.start()
        yield switch
        listening.shutdown()
        thread.join()


# Not for the session: while Playwright runs, no other test of this process could start an event loop.
@pytest.fixture(scope="package")
def tab(program, tmp_path_factory):
    """It has a profile on disk, where Chromium keeps plotly compiled. It is far from UTC, so a local time shows."""
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        chromium = program("chromium-headless-shell", "chromium", "chromium-browser")  # the first is much lighter
        with playwright.chromium.launch_persistent_context(
            tmp_path_factory.mktemp("profile"),
            executable_path=chromium,
            args=[*_QUIET, _LOOPBACK_ONLY, *_LEAN],
            timezone_id="Asia/Tokyo",
        ) as context:
            yield context.pages[0]


class Reader:
    """Someone at a browser. Any console error, or a request that leaves this host, fails the test."""

    def __init__(self, page, url=""):
        self.page, self.url = page, url
        self.errors, self.requests, self._excused = [], [], []
        self._listeners = {
            "pageerror": lambda error: self.errors.append(str(error)),
            "console": lambda line: line.type in ("error", "warning") and self.errors.append(line.text),
            "request": lambda sent: self.requests.append(sent.url),
        }
        for event, listener in self._listeners.items():
            page.on(event, listener)

    def __call__(self, selector):
        return self.page.locator(selector)

    def expects_failure(self, pattern):
        """Chromium itself logs each answer that is not a success."""
        self._excused.append(f"Failed to load resource.*({pattern})")

    def open(self, path=""):
        return self.page.goto(self.url + path)

    def sees(self, selector, *texts):
        """On a phone and on a desktop, with nothing wider than the window."""
        for _ in self.widths():
            found = self(selector).first
            expect(found).to_be_visible()
            for text in texts:
                expect(found).to_contain_text(text, use_inner_text=True)

    def widths(self):
        """The window's present width comes first, since each change redraws every plot."""
        for width in sorted(_WIDTHS, key=lambda one: one != self.page.viewport_size["width"]):
            if width != self.page.viewport_size["width"]:
                self.page.set_viewport_size({"width": width, "height": _HEIGHT})
            yield width
            assert self.page.evaluate("document.documentElement.scrollWidth") <= width, self.page.url

    def wake(self):
        """As when its tab comes to the front, which spares a test the wait for the next refresh."""
        self.page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")

    def follow(self, name, within="body"):
        """A link or a button, by keyboard. At each width, Tab must reach it and bring it into sight."""
        place = self(within)
        control = (
            place.get_by_role("link", name=name, exact=True)
            .or_(place.get_by_role("button", name=name, exact=True))
            .first
        )
        for _ in self.widths():
            control.press("Shift+Tab")
            self.page.keyboard.press("Tab")
            expect(control).to_be_focused()
            expect(control).to_be_in_viewport()
        with self.page.expect_navigation():
            self.page.keyboard.press("Enter")

    def chart(self, title):
        """Once it is drawn."""
        found = self.page.get_by_role("application", name=title, exact=True)
        found.scroll_into_view_if_needed()
        expect(found.locator(".trace").first).to_be_attached()
        return found

    def leave(self):
        self.page.goto("about:blank")
        for event, listener in self._listeners.items():
            self.page.remove_listener(event, listener)
        assert not [error for error in self.errors if not any(re.search(one, error) for one in self._excused)]
        assert all(re.match(r"https?://127\.0\.0\.1:|file:|about:|data:", url) for url in self.requests)


@pytest.fixture
def book(tmp_path, _shared_models):
    made = Logbook(tmp_path / "state")
    with made.daemon:
        yield made


@pytest.fixture
def reader(tab, server, book):
    server.app = application(ArchiveReader(book.state), [])
    # The tab is shared, and an earlier test's window or pointer must not count.
    tab.set_viewport_size({"width": _WIDTHS[-1], "height": _HEIGHT})
    tab.mouse.move(0, 0)
    someone = Reader(tab, server.url)
    yield someone
    someone.leave()


@pytest.fixture
def no_drawing(reader, server):
    """Drawing plots would double the time of these tests, and those that need none leave it to the others."""
    nothing = Response("export function drawAll() {}", mimetype="text/javascript")
    server.app.before_request(lambda: nothing if request.path == "/static/charts.js" else None)


@pytest.fixture
def visitor(tab):
    """For a real `daqmon serve`. It takes the options of a browser context."""
    visits = []

    def visit(url, **options):
        visits.append(Reader(tab.context.browser.new_context(**options).new_page(), url))
        return visits[-1]

    yield visit
    for one in visits:
        one.leave()
        one.page.context.close()


@pytest.fixture(scope="session")
def model(model_file):
    return read_model(model_file)


@pytest.fixture(scope="session")
def three_poles(model):
    sensors = tuple(model.sensors[0].model_copy(update={"name": name}) for name in "ABC")
    return replace(model, sensors=sensors, openings=model.openings * 3, rest_noise_g=(None,) * 3)


@pytest.fixture(scope="session")
def closing_too(three_poles):
    return replace(three_poles, closings=three_poles.openings)
