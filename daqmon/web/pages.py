"""The web application. Its links are relative, so it works under any path of a proxy."""

import gzip
import io
import zipfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from importlib.metadata import distribution
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from flask import Flask, Response, request, send_file
from werkzeug.exceptions import HTTPException, NotFound

from daqmon.archive import database, events, history_queries
from daqmon.archive.database import NO_ID
from daqmon.base.errors import NotFoundError
from daqmon.domain.capture import Kind
from daqmon.files.export import export_capture, file_stem
from daqmon.status.archive_reader import ArchiveReader
from daqmon.status.health import Health
from daqmon.web import listing
from daqmon.web.badges import most_pressing
from daqmon.web.operation import OPERATIONS, leading_plot, operation_view
from daqmon.web.rendering import render, secure_app, sentence
from daqmon.web.reports import operation_report
from daqmon.web.trends import AXES, outlook, trend

REPORT = "report"
FORMS = {REPORT: "Report", "csv": "CSV", "tdms": "TDMS", "wav": "WAV", "comtrade": "COMTRADE"}

_PLOTLY = distribution("plotly")
_RECENT_OPERATIONS = 8
_LISTED_ALARMS = 5
_KINDS = {"opening": "openings", "closing": "closings"}
_UNREADABLE = "unreadable"  # in place of a revision
_KEEP_FOR_GOOD = "private, max-age=31536000, immutable"


def event_file(source: ArchiveReader, event_id: int, form: str) -> tuple[str, bytes]:
    """The name and content of an event's download. A format of several files comes as one zip."""
    with source.reading() as db:
        event = events.get(db, event_id)
        capture = None if form == REPORT else events.capture(db, event)
    if capture is None:
        return f"{file_stem(event)}.html", operation_report(source, event_id).encode()
    with TemporaryDirectory() as folder:
        first, *others = export_capture(event, capture, form, Path(folder))
        if not others:
            return first.name, first.read_bytes()
        bundle = io.BytesIO()
        with zipfile.ZipFile(bundle, "w") as archive:
            for path in (first, *others):
                archive.write(path, path.name)
        return f"{first.stem}.zip", bundle.getvalue()


def overview_view(source: ArchiveReader, health: Health) -> dict[str, Any]:
    recent, shown, trouble = [], [], health.archive_trouble
    if not trouble:
        try:
            with source.reading() as db:
                recent = events.latest(db, _RECENT_OPERATIONS, OPERATIONS)
                shown = events.sequence_of(db, recent[0]) if recent else []
        except database.ERRORS as error:
            recent, shown, trouble = [], [], database.describe_error(error)
    latest = most_pressing(shown)
    return {
        "trouble": trouble,
        "latest": latest,
        "members": shown,
        "plot": latest and leading_plot(source, latest),
        "recent": recent,
        "alarms": [*health.monitor_alarms, *health.breaker_alarms[:_LISTED_ALARMS]],
        "open_alarms": len(health.monitor_alarms) + health.open_counts.total(),
    }


def trend_view(source: ArchiveReader, query: listing.Query) -> dict[str, Any]:
    lines, changed_kind = outlook(source)
    kind = listing.choice(query, "kind", _KINDS) if query.get("kind") else changed_kind.value
    axis, before_id = AXES[listing.choice(query, "against", AXES)], listing.number(query, "before") or NO_ID
    return {
        "trend": trend(source, Kind(kind), listing.period(query), axis, before_id),
        "outlook": lines,
        "asked": {**query, "kind": kind},
        "kinds": _KINDS,
        "axes": {key: one.name for key, one in AXES.items()},
    }


def application(source: ArchiveReader, host_names: Sequence[str]) -> Flask:
    """The Flask app. Its `config` may be given DELIVERIES, which lists the notifications' states.

    In the demo it is also given DEMO_DIR, the state directory that the commands on the page must name.
    """
    app = secure_app("daqmon.web", "serve", host_names)

    def page(template: str, view: Callable[[Health], dict[str, Any]]) -> str:
        # The revision is read first, so that whatever is stored while the view is made brings another refresh.
        health = replace(source.health(), deliveries=app.config.get("DELIVERIES", list)())
        revision = _revision(source, health)
        demo_dir = app.config.get("DEMO_DIR")
        return render(
            template,
            **{"revision": revision, "asked": request.args.to_dict()} | view(health),
            health=health,
            daemon_alive=health.alive,
            starting=demo_dir and not health.armed and health.last is None,  # the demo's daemon, which has not failed
            demo_dir=demo_dir,
            is_archived=_linkable(source),
            root="../" * (request.path.count("/") - 1) or "./",
            plotly_version=_PLOTLY.version,
        )

    def problem(heading: str, text: str, status: int, **more: str) -> tuple[str, int]:
        return page("problem", lambda _: {"heading": heading, "problem": text, **more}), status

    @app.get("/")
    def overview() -> str:
        return page("overview", lambda health: overview_view(source, health))

    @app.get("/banner")
    def banner() -> str:
        """The header and banners alone, which are cheap enough to ask for every two seconds."""
        return page("page", lambda _: {})

    @app.get("/history")
    def history() -> str:
        return page("history", lambda _: listing.history_view(source, request.args))

    @app.get("/alarms")
    def alarms() -> str:
        return page("alarms", lambda health: listing.alarms_view(source, health, request.args))

    @app.get("/trend")
    def trends() -> str:
        return page("trend", lambda _: trend_view(source, request.args))

    @app.get("/operation-<int:event_id>")
    def operation(event_id: int) -> str:
        other_id = listing.number(request.args, "with")
        return page("operation", lambda _: operation_view(source, event_id, other_id) | {"forms": FORMS})

    @app.get(f"/operation-<int:event_id>/<any({', '.join(FORMS)}):form>")
    def download(event_id: int, form: str) -> Response:
        name, data = event_file(source, event_id, form)
        return send_file(io.BytesIO(data), as_attachment=True, download_name=name)

    @app.get("/plotly.js")
    def plotly() -> Response:
        """Serve plotly.js. Pages ask for it with its version in the URL, so it may be cached for good."""
        headers = {"Cache-Control": _KEEP_FOR_GOOD, "Vary": "Accept-Encoding"}
        if request.accept_encodings["gzip"]:
            headers["Content-Encoding"] = "gzip"
        return Response(_plotly_script("Content-Encoding" in headers), headers=headers, mimetype="text/javascript")

    @app.errorhandler(HTTPException)
    def refused(error: HTTPException) -> tuple[str, int]:
        if isinstance(error, NotFound):
            return problem("Not found", "There is no page at this address.", 404)
        return problem("This cannot be shown", str(error.description), error.code or 500)

    def unavailable(error: Exception) -> tuple[str, int]:
        if isinstance(error, NotFoundError):
            return problem("Not found", sentence(str(error)), 404)
        # Its revision makes the page ask again for as long as the rest of the archive can be read.
        return problem("Cannot be read", sentence(database.describe_error(error)), 503, revision=_UNREADABLE)

    for kind in database.ERRORS:
        app.register_error_handler(kind, unavailable)

    return app


@cache
def _plotly_script(compressed: bool) -> bytes:
    """plotly.js. In gzip it is a third of the size, which matters on a substation's link."""
    script = Path(str(_PLOTLY.locate_file("plotly/package_data/plotly.min.js"))).read_bytes()
    return gzip.compress(script, compresslevel=4) if compressed else script


def _revision(source: ArchiveReader, health: Health) -> str:
    """A token whose change makes a page be fetched again."""
    if not health.archive_trouble:
        with suppress(*database.ERRORS), source.reading() as db:
            return f"{history_queries.revision(db)}.{'alive' if health.alive else 'down'}"
    return _UNREADABLE


def _linkable(source: ArchiveReader) -> Callable[[int], bool]:
    """A test of whether the archive has the event that an alarm names. It reads the archive once at most."""

    @cache
    def last_and_lost() -> tuple[int, set[int]]:
        with suppress(*database.ERRORS), source.reading() as db:
            return events.last_id(db), history_queries.lost_event_ids(db)
        return 0, set()

    return lambda event_id: event_id <= last_and_lost()[0] and event_id not in last_and_lost()[1]
