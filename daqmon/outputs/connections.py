"""Limit a SCADA port's connections, so that idle ones can never shut a real master out."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass

MOST_CONNECTIONS = 64
# asyncio accepts this many at a time. It is far below the cap, so a master's first request is read before enough
# others have come after it to push it out.
ACCEPTED_AT_ONCE = 4
_FIRST_REQUEST_TIMEOUT_S = 60.0
_IDLE_TIMEOUT_S = 3_600.0
_SWEEP_S = 1.0


@dataclass(eq=False)
class Connection:
    """One client's connection, and when it was last active."""

    close: Callable[[], None]
    active_s: float
    is_master: bool = False  # whether it has sent anything valid in the port's protocol

    def mark_active(self) -> None:
        self.is_master, self.active_s = True, time.monotonic()


class Connections:
    """The open connections of one port."""

    def __init__(self) -> None:
        self._open: set[Connection] = set()

    def admit(self, close: Callable[[], None]) -> Connection:
        """Add a connection. If the port is full, close the longest idle, preferring one that never sent a request."""
        if len(self._open) >= MOST_CONNECTIONS:
            self._drop(min(self._open, key=lambda other: (other.is_master, other.active_s)))
        connection = Connection(close, time.monotonic())
        self._open.add(connection)
        return connection

    def remove(self, connection: Connection) -> None:
        self._open.discard(connection)

    def keep_closing_idle(self) -> None:
        """Close idle connections, now and every second. This is for a protocol with no test frames of its own."""
        now_s = time.monotonic()
        for connection in list(self._open):
            if now_s - connection.active_s > (_IDLE_TIMEOUT_S if connection.is_master else _FIRST_REQUEST_TIMEOUT_S):
                self._drop(connection)
        asyncio.get_running_loop().call_later(_SWEEP_S, self.keep_closing_idle)

    def _drop(self, connection: Connection) -> None:
        self.remove(connection)
        connection.close()
