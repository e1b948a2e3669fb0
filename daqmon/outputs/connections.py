"""Accept a SCADA port's connections, and limit them, so that idle ones can never shut a real master out."""

import asyncio
import socket
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

MOST_CONNECTIONS = 64
_FIRST_REQUEST_TIMEOUT_S = 60.0
_IDLE_TIMEOUT_S = 3_600.0
_ACCEPT_AGAIN_S = 0.1

Handler = Callable[["Connection"], Awaitable[None]]


class Connection:
    """One client's connection, which a task of its own serves. Cancelling that task closes it."""

    def __init__(self, client: socket.socket, handle: Handler, may_idle: bool) -> None:
        self.socket = client
        self.is_master = False  # whether it has sent anything valid in the port's protocol
        self.active_s = time.monotonic()
        self._may_idle = may_idle
        self._deadline = asyncio.timeout(None if may_idle else _FIRST_REQUEST_TIMEOUT_S)
        self.task = asyncio.create_task(self._serve(handle))
        self.task.add_done_callback(lambda _task: client.close())

    async def _serve(self, handle: Handler) -> None:
        with suppress(OSError):  # which includes the deadline's TimeoutError
            async with self._deadline:
                await handle(self)

    def mark_active(self) -> None:
        self.is_master, self.active_s = True, time.monotonic()
        if not (self._may_idle or self.task.done() or self._deadline.expired()):
            self._deadline.reschedule(asyncio.get_running_loop().time() + _IDLE_TIMEOUT_S)


async def keep_accepting(listener: socket.socket, handle: Handler, may_idle: bool = False) -> None:
    """Serve each client with `handle`. A protocol's clients `may_idle` if it has test frames of its own.

    When the port is full, the longest idle connection makes room, preferably one that never sent a request.
    """
    connections: list[Connection] = []
    listener.setblocking(False)
    while True:
        try:
            client, _ = await asyncio.get_running_loop().sock_accept(listener)
        except OSError:  # the client has gone already, or there is no descriptor for it yet
            await asyncio.sleep(_ACCEPT_AGAIN_S)
            continue
        connections = [one for one in connections if not (one.task.done() or one.task.cancelling())]
        if len(connections) >= MOST_CONNECTIONS:
            min(connections, key=lambda one: (one.is_master, one.active_s)).task.cancel()
        connections.append(Connection(client, handle, may_idle))
        await asyncio.sleep(0)  # or a burst of connections would push a master out before its first request is read
