"""The long lists of events and alarms, a page at a time. Every filter is in the URL, so that bookmarks work."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlencode

from werkzeug.exceptions import BadRequest

from daqmon.archive import alarms, events
from daqmon.archive.database import NO_ID, Db
from daqmon.archive.events import Filter, Period
from daqmon.domain.alarm import Alarm
from daqmon.domain.capture import Kind
from daqmon.status.archive_reader import ArchiveReader
from daqmon.status.health import Health
from daqmon.web.operation import OPERATIONS
from daqmon_models.diagnosis import Verdict

Query = Mapping[str, str]

_DAY_S = 86_400


def period(query: Query) -> Period:
    """The period from `since` to `until`, with both days included. It is empty if they are in the wrong order."""
    since, until = query.get("since"), query.get("until")
    return Period(_midnight_s(since) if since else -math.inf, _midnight_s(until) + _DAY_S if until else math.inf)


def choice(query: Query, name: str, choices: Mapping[str, object]) -> str:
    """The parameter's value, which must be one of the choices; the first choice if it is absent."""
    chosen = query.get(name) or next(iter(choices))
    if chosen not in choices:
        raise BadRequest(f"Choose {name} from: {', '.join(filter(None, choices))}.")
    return chosen


def number(query: Query, name: str) -> int | None:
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


def history_view(source: ArchiveReader, query: Query) -> dict[str, Any]:
    """The History page's values. Paging is by event id, so that a new operation never shifts a page."""
    show, origin = choice(query, "show", _SHOWN), choice(query, "source", _SOURCES)
    selection = replace(_SHOWN[show][1], imported=bool(origin), period=period(query))
    before_id = number(query, "before") or NO_ID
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


def alarms_view(source: ArchiveReader, health: Health, query: Query) -> dict[str, Any]:
    only_open = not choice(query, "show", _ALARMS)
    with source.reading() as db:
        total = alarms.count(db, only_open)
        last_page = max(math.ceil(total / _ROWS), 1)
        page = min(number(query, "page") or 1, last_page)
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
