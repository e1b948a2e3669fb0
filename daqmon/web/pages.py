"""The web application. Its links are relative, so it works under any path of a proxy."""

import io
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory

from flask import Flask, Response, abort, request, send_file
from werkzeug.exceptions import HTTPException, SecurityError

from daqmon.archive import database, events
from daqmon.base.errors import NotFoundError
from daqmon.files.export import export_capture
from daqmon.status.points import readings
from daqmon.status.source import Source
from daqmon.web.operation import operation_view
from daqmon.web.rendering import render
from daqmon.web.reports import operation_report
from daqmon.web.trends import trend_view
from daqmon_models.diagnosis import Verdict

_PAGE_ROWS = 50
_DAY_S = 86_400
_SHOWN = {"": "all operations"} | {v.value: v.value for v in Verdict} | {"vibration": "vibration with no command"}
_DOWNLOADS = {"report": "Report", "csv": "CSV", "tdms": "TDMS", "wav": "WAV", "comtrade": "COMTRADE"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def application(source: Source, host_names: Sequence[str]) -> Flask:
    app = Flask(__name__, static_folder=str(files("daqmon.web") / "static"))
    # Or a web page elsewhere could reach this one through the reader's browser, by DNS rebinding.
    app.config["TRUSTED_HOSTS"] = ["localhost", "127.0.0.1", "[::1]", *host_names]

    def page(template: str, **values: object) -> str:
        health = source.health()
        return render(template, health=health, points=readings(health), **values)

    @app.get("/")
    def overview() -> str:
        recent = []
        with suppress(*database.ERRORS), source.reading() as db:  # the page says why, from the health
            recent = events.latest(db, 10)
        return page("overview", recent=recent)

    @app.get("/history")
    def history() -> str:
        asked = {name: request.args.get(name, "") for name in ("show", "since", "until")}
        before_id = min(max(request.args.get("before", 0, int), 0), 2**62)
        with source.reading() as db:
            found = events.latest(db, _PAGE_ROWS + 1, _filter(**asked), before_id or 2**62)
        more = len(found) > _PAGE_ROWS
        return page("history", events=found[:_PAGE_ROWS], more=more, paged=before_id, asked=asked, choices=_SHOWN)

    @app.get("/trend")
    def trend() -> str:
        return page("trend", **trend_view(source))

    @app.get("/operation-<int:event_id>")
    def operation(event_id: int) -> str:
        return page("operation", downloads=_DOWNLOADS, **operation_view(source, event_id))

    @app.get(f"/operation-<int:event_id>/<any({', '.join(_DOWNLOADS)}):form>")
    def download(event_id: int, form: str) -> Response:
        name, data = _file(source, event_id, form)
        return send_file(io.BytesIO(data), as_attachment=True, download_name=name)

    @app.errorhandler(SecurityError)
    def foreign_host(_error: SecurityError) -> Response:
        return Response("This host name is not trusted; see `daqmon serve --allow-host`.\n", 400, mimetype="text/plain")

    @app.errorhandler(HTTPException)
    def refused(error: HTTPException) -> tuple[str, int]:
        return page("problem", problem=error.description), error.code or 500

    def unavailable(error: Exception) -> tuple[str, int]:
        return page("problem", problem=database.trouble(error)), 404 if isinstance(error, NotFoundError) else 503

    for kind in database.ERRORS:
        app.register_error_handler(kind, unavailable)

    @app.after_request
    def harden(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    return app


def _filter(show: str, since: str, until: str) -> events.Filter:
    def midnight_s(date: str) -> float:
        try:
            return datetime.strptime(date, "%Y-%m-%d").replace(tzinfo=UTC).timestamp()
        except ValueError:
            abort(400, "Write dates as 2026-03-31.")

    if show not in _SHOWN:
        abort(400, "There is no such kind of event.")
    return events.Filter(
        vibration=show == "vibration",
        verdict=None if show in ("", "vibration") else show,
        since_s=midnight_s(since) if since else None,
        until_s=midnight_s(until) + _DAY_S if until else None,
    )


def _file(source: Source, event_id: int, form: str) -> tuple[str, bytes]:
    if form == "report":
        return f"event-{event_id:06}.html", operation_report(source, event_id).encode()
    with source.reading() as db:
        event = events.get(db, event_id)
        capture = events.capture(db, event)
    with TemporaryDirectory() as folder:
        first, *others = export_capture(event, capture, form, Path(folder))
        if not others:
            return first.name, first.read_bytes()
        bundle = io.BytesIO()
        with zipfile.ZipFile(bundle, "w") as archive:
            for path in (first, *others):
                archive.write(path, path.name)
        return f"{first.stem}.zip", bundle.getvalue()
