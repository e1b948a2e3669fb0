"""The first page: the latest operation, the states, and the open alarms."""

from typing import Any

from daqmon.archive import database, events, history_queries
from daqmon.status.archive_reader import ArchiveReader
from daqmon.status.health import Health
from daqmon.web.findings import most_pressing
from daqmon.web.listing import OPERATIONS
from daqmon.web.operation import leading_plot

_RECENT_OPERATIONS = 8
_LISTED_ALARMS = 5


def overview_view(source: ArchiveReader, health: Health) -> dict[str, Any]:
    recent, shown, trouble = [], [], health.archive_trouble
    if not trouble:
        try:
            with source.reading() as db:
                recent = events.several(
                    db, history_queries.ids_before(db, OPERATIONS, history_queries.NO_ID, _RECENT_OPERATIONS)
                )
                shown = history_queries.sequence_of(db, recent[0]) if recent else []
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
