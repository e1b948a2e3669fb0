"""The first page: the latest operation, the next step, and what is open."""

from typing import Any

from daqmon.archive import browsing, database, events, model_versions
from daqmon.status.health import Health
from daqmon.status.source import Source
from daqmon.web.findings import most_pressing
from daqmon.web.guidance import next_steps
from daqmon.web.listing import OPERATIONS
from daqmon.web.operation import leading_plot

_RECENT_OPERATIONS = 8
_LISTED_ALARMS = 5


def overview_view(source: Source, health: Health) -> dict[str, Any]:
    recent, shown, waiting, trouble = [], [], None, health.archive_trouble
    if not trouble:
        try:
            with source.reading() as db:
                recent = events.several(db, browsing.ids_before(db, OPERATIONS, browsing.NO_ID, _RECENT_OPERATIONS))
                if recent:
                    shown = events.several(db, recent[0].sequence.event_ids if recent[0].sequence else [recent[0].id])
                waiting = model_versions.awaiting_approval(db)
        except database.ERRORS as error:
            recent, shown, trouble = [], [], database.trouble(error)
    latest = most_pressing(shown)
    return {
        "trouble": trouble,
        "latest": latest,
        "members": shown,
        "plot": latest and leading_plot(source, latest),
        "steps": next_steps(health, waiting),
        "recent": recent,
        "alarms": [*health.monitor_alarms, *health.breaker_alarms[:_LISTED_ALARMS]],
        "open_alarms": len(health.monitor_alarms) + health.open_counts.total(),
    }
