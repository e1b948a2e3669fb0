"""The numbered steps that bring an older archive up to date.

A step works on plain rows and JSON, and imports no live class, so that it means the same in ten years. It never
changes `waveforms`, which is too large to copy: an older archive is read through a migrated copy of all the rest.
"""

import sqlite3
from collections.abc import Callable

from daqmon.archive.migrations import to_2, to_3, to_4

# By the schema that each one makes.
STEPS: dict[int, Callable[[sqlite3.Connection], None]] = {2: to_2.migrate, 3: to_3.migrate, 4: to_4.migrate}
SCHEMA_VERSION = max(STEPS)


def apply(db: sqlite3.Connection, from_version: int) -> None:
    """Run every step after `from_version`. The caller holds the transaction."""
    for version in range(from_version + 1, SCHEMA_VERSION + 1):
        STEPS[version](db)
        db.execute(f"PRAGMA user_version = {version}")
