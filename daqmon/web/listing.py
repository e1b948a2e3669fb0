"""The long lists, a page at a time: events and alarms."""

import math
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import urlencode

from daqmon.archive import alarms, events, history_queries
from daqmon.archive.database import Db
from daqmon.archive.history_queries import NO_ID, Selection
from daqmon.domain.alarm import Alarm
from daqmon.domain.capture import Kind
from daqmon.status.archive_reader import ArchiveReader
from daqmon.status.health import Health
from daqmon.web import query_params
from daqmon.web.query_params import Query
from daqmon_models.diagnosis import Verdict

OPERATIONS = Selection(kinds=(Kind.OPENING, Kind.CLOSE_OPEN, Kind.CLOSING))

_ROWS = 50
_SHOWN = {
    "": ("everything", Selection()),
    "operations": ("operations", OPERATIONS),
    "openings": ("openings", Selection(kinds=(Kind.OPENING, Kind.CLOSE_OPEN))),
    "closings": ("closings", Selection(kinds=(Kind.CLOSING,))),
    "vibration": ("vibration with no command", Selection(uncommanded=True)),
} | {verdict.value: (verdict.value, replace(OPERATIONS, verdict=verdict)) for verdict in Verdict}
_SOURCES = {"": "the monitor", "import": "imported files"}
_ALARMS = {"": "open alarms", "all": "all alarms"}


@dataclass(frozen=True)
class Pager:
    """The position of one page in a long list, and the links to its neighbours."""

    total: int
    skipped: int
    shown: int
    newer: str | None  # addresses
    older: str | None


def _address(path: str, asked: dict[str, str], **place: int | None) -> str:
    query = urlencode({name: value for name, value in (asked | place).items() if value})
    return f"{path}?{query}" if query else path


def history_view(source: ArchiveReader, query: Query) -> dict[str, Any]:
    """The History page's values. Paging is by event id, so that a new operation never shifts a page."""
    show, origin = query_params.choice(query, "show", _SHOWN), query_params.choice(query, "source", _SOURCES)
    asked = {"show": show, "source": origin, "since": query.get("since", ""), "until": query.get("until", "")}
    selection = replace(_SHOWN[show][1], imported=bool(origin), period=query_params.period(query))
    before_id = query_params.number(query, "before") or NO_ID
    with source.reading() as db:
        ids = history_queries.ids_before(db, selection, before_id, _ROWS)
        later = history_queries.ids_from(db, selection, before_id, _ROWS + 1)
        total, skipped = (
            history_queries.count(db, selection),
            history_queries.count(db, selection, after_id=before_id - 1),
        )
        imports = 0 if origin else history_queries.count(db, replace(selection, imported=True))
        found = events.several(db, ids)
    newer = _address("history", asked, before=later[_ROWS] if len(later) > _ROWS else None) if later else None
    older = _address("history", asked, before=ids[-1]) if ids and skipped + len(ids) < total else None
    return {
        "events": found,
        "pager": Pager(total, skipped, len(ids), newer, older),
        "asked": asked,
        "choices": {value: words for value, (words, _) in _SHOWN.items()},
        "sources": _SOURCES,
        "imports": imports,
        "imports_address": _address("history", asked | {"source": "import"}),
    }


def alarms_view(source: ArchiveReader, health: Health, query: Query) -> dict[str, Any]:
    asked = {"show": query_params.choice(query, "show", _ALARMS)}
    only_open = not asked["show"]
    with source.reading() as db:
        total = alarms.count(db, only_open)
        last_page = max(math.ceil(total / _ROWS), 1)
        page = min(query_params.number(query, "page") or 1, last_page)
        skipped = (page - 1) * _ROWS
        found = alarms.list_open(db, None, _ROWS, skipped) if only_open else alarms.list_all(db, _ROWS, skipped)
        held = _held_alarms(db, health)
    newer = _address("alarms", asked, page=page - 1) if page > 1 else None
    older = _address("alarms", asked, page=page + 1) if page < last_page else None
    return {
        "alarms": found,
        "held": held,
        "pager": Pager(total, skipped, len(found), newer, older),
        "asked": asked,
        "choices": _ALARMS,
    }


def _held_alarms(db: Db, health: Health) -> list[Alarm]:
    """The alarms that the daemon has raised and could not store, as when the disk is full."""
    stored = {alarm.key for alarm in alarms.list_open(db, "monitor")}
    of_breaker = [alarm for alarm in health.breaker_alarms if alarm.id is None]
    return of_breaker + [alarm for alarm in health.monitor_alarms if alarm.key not in stored]
