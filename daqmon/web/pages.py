"""The web application. Its links are relative, so it works under any path of a proxy, and its filters are in them."""

import gzip
import io
import math
import zipfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import distribution
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import urlencode

from flask import Flask, Response, request, send_file
from werkzeug.exceptions import BadRequest, HTTPException, NotFound

from daqmon.archive import alarms, database, events, history_queries
from daqmon.archive.database import NO_ID, Db
from daqmon.archive.events import Filter, Period
from daqmon.base.errors import NotFoundError
from daqmon.base.text import DAY_S
from daqmon.domain.alarm import Alarm
from daqmon.domain.capture import Kind
from daqmon.files.export import export_capture, file_stem
from daqmon.status.archive_reader import ArchiveReader
from daqmon.status.health import Health
from daqmon.web.badges import most_pressing
from daqmon.web.operation import OPERATIONS, leading_plot, operation_view
from daqmon.web.rendering import render, secure_app, sentence
from daqmon.web.reports import operation_report
from daqmon.web.trends import AXES, outlook, trend
from daqmon_models.diagnosis import Verdict

Query = Mapping[str, str]

_FORMS = {"report": "Report", "csv": "CSV", "tdms": "TDMS", "wav": "WAV", "comtrade": "COMTRADE"}
_PLOTLY = distribution("plotly")
_RECENT_OPERATIONS = 8
_LISTED_ALARMS = 5
_KINDS = {"opening": "openings", "closing": "closings"}
_UNREADABLE = "unreadable"  # in place of a revision
_KEEP_FOR_GOOD = "private, max-age=31536000, immutable"
_ROWS = 50
_SHOWN = {
    "": ("everything", Filter()),
    "operations": ("operations", OPERATIONS),
    "openings": ("openings", Filter(kinds=(Kind.OPENING, Kind.CLOSE_OPEN))),
    "closings": ("closings", Filter(kinds=(Kind.CLOSING,))),
    "vibration": ("vibration with no command", Filter(commanded=False)),
} | {verdict.value: (verdict.value, replace(OPERATIONS, verdict=verdict)) for verdict in Verdict}
_SOURCES = {"": "the monitor", "import": "imported files"}
_ALARMS = {"": "open alarms", "all": "all alarms"}


def _period(query: Query) -> Period:
    """The period from `since` to `until`, with both days included. It is empty if they are in the wrong order."""
    since, until = query.get("since"), query.get("until")
    return Period(_midnight_s(since) if since else -math.inf, _midnight_s(until) + DAY_S if until else math.inf)


def _choice(query: Query, name: str, choices: Mapping[str, object]) -> str:
    """The parameter's value, which must be one of the choices; the first choice if it is absent."""
    chosen = query.get(name) or next(iter(choices))
    if chosen not in choices:
        raise BadRequest(f"Choose {name} from: {', '.join(filter(None, choices))}.")
    return chosen


def _number(query: Query, name: str) -> int | None:
    """The parameter as a whole number above zero, or None if it is anything else."""
    try:
        return min(max(int(query.get(name, "")), 0), NO_ID) or None
    except ValueError:
        return None


def _midnight_s(date: str) -> float:
    try:
        return datetime.strptime(date, "%Y-%m-%d").replace(tzinfo=UTC).timestamp()
    except ValueError:
        raise BadRequest("Write dates as 2026-03-31.") from None


@dataclass(frozen=True)
class Pager:
    """The position of one page in a long list, and the links to its neighbours."""

    total: int
    skipped: int
    shown: int
    newer: str | None  # addresses
    older: str | None


def _address(path: str, query: Query, **changes: object) -> str:
    changed = urlencode({name: value for name, value in {**query, **changes}.items() if value})
    return f"{path}?{changed}" if changed else path


def _history(source: ArchiveReader, query: Query) -> dict[str, Any]:
    """The History page's values. Paging is by event id, so that a new operation never shifts a page."""
    show, origin = _choice(query, "show", _SHOWN), _choice(query, "source", _SOURCES)
    selection = replace(_SHOWN[show][1], imported=bool(origin), period=_period(query))
    before_id = _number(query, "before") or NO_ID
    with source.reading() as db:
        ids = events.ids_before(db, selection, before_id, _ROWS)
        later = events.ids_from(db, selection, before_id, _ROWS + 1)
        total = events.count(db, selection)
        skipped = events.count(db, selection, after_id=before_id - 1)
        imports = 0 if origin else events.count(db, replace(selection, imported=True))
        found = events.several(db, ids)
    newer = _address("history", query, before=later[_ROWS] if len(later) > _ROWS else None) if later else None
    older = _address("history", query, before=ids[-1]) if ids and skipped + len(ids) < total else None
    return {
        "events": found,
        "pager": Pager(total, skipped, len(ids), newer, older),
        "choices": {value: words for value, (words, _) in _SHOWN.items()},
        "sources": _SOURCES,
        "imports": imports,
        "imports_address": _address("history", query, source="import", before=None),
    }


def _alarms(source: ArchiveReader, health: Health, query: Query) -> dict[str, Any]:
    only_open = not _choice(query, "show", _ALARMS)
    with source.reading() as db:
        total = alarms.count(db, only_open)
        last_page = max(math.ceil(total / _ROWS), 1)
        page = min(_number(query, "page") or 1, last_page)
        skipped = (page - 1) * _ROWS
        found = alarms.list_open(db, None, _ROWS, skipped) if only_open else alarms.list_all(db, _ROWS, skipped)
        held = _held_alarms(db, health)
    newer = _address("alarms", query, page=page - 1) if page > 1 else None
    older = _address("alarms", query, page=page + 1) if page < last_page else None
    pager = Pager(total, skipped, len(found), newer, older)
    return {"alarms": found, "held": held, "pager": pager, "choices": _ALARMS}


def _held_alarms(db: Db, health: Health) -> list[Alarm]:
    """The alarms that the daemon has raised and could not store, as when the disk is full."""
    stored = {alarm.key for alarm in alarms.list_open(db, "monitor")}
    of_breaker = [alarm for alarm in health.breaker_alarms if alarm.id is None]
    return of_breaker + [alarm for alarm in health.monitor_alarms if alarm.key not in stored]


def _event_file(source: ArchiveReader, event_id: int, form: str) -> tuple[str, bytes]:
    """The name and content of an event's download. A format of several files comes as one zip."""
    with source.reading() as db:
        event = events.get(db, event_id)
        capture = None if form == "report" else events.capture(db, event)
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


def _overview(source: ArchiveReader, health: Health) -> dict[str, Any]:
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


def _trend(source: ArchiveReader, query: Query) -> dict[str, Any]:
    lines, changed_kind = outlook(source)
    kind = _choice(query, "kind", _KINDS) if query.get("kind") else changed_kind.value
    axis, before_id = AXES[_choice(query, "against", AXES)], _number(query, "before") or NO_ID
    return {
        "trend": trend(source, Kind(kind), _period(query), axis, before_id),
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
        return page("overview", lambda health: _overview(source, health))

    @app.get("/banner")
    def banner() -> str:
        """The header and banners alone, which are cheap enough to ask for every two seconds."""
        return page("page", lambda _: {})

    @app.get("/history")
    def history() -> str:
        return page("history", lambda _: _history(source, request.args))

    @app.get("/alarms")
    def alarm_list() -> str:
        return page("alarms", lambda health: _alarms(source, health, request.args))

    @app.get("/trend")
    def trends() -> str:
        return page("trend", lambda _: _trend(source, request.args))

    @app.get("/operation-<int:event_id>")
    def operation(event_id: int) -> str:
        other_id = _number(request.args, "with")
        return page("operation", lambda _: operation_view(source, event_id, other_id) | {"forms": _FORMS})

    @app.get(f"/operation-<int:event_id>/<any({', '.join(_FORMS)}):form>")
    def download(event_id: int, form: str) -> Response:
        name, data = _event_file(source, event_id, form)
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
