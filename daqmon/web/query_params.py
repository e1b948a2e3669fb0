"""Parse the query parameters of a page. Every filter is in the URL, so that Back and bookmarks keep it."""

from collections.abc import Mapping
from datetime import UTC, datetime

from werkzeug.exceptions import BadRequest

from daqmon.archive.history_queries import ALL_TIME, NO_ID, Period

Query = Mapping[str, str]

_DAY_S = 86_400


def period(query: Query) -> Period:
    """The period from `since` to `until`, with both days included. It is empty if they are in the wrong order."""
    since, until = query.get("since"), query.get("until")
    return Period(
        _midnight_s(since) if since else ALL_TIME.since_s, _midnight_s(until) + _DAY_S if until else ALL_TIME.until_s
    )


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
