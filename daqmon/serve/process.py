"""What a serving process is made of: its threads, its listening sockets and its HTTP server."""

import logging
import queue
import signal
import socket
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple, cast

from flask import Flask
from waitress.channel import HTTPChannel
from waitress.server import BaseWSGIServer, create_server

from daqmon.base.errors import DaqmonError

_BACKLOG = 2_048  # with less, a crowd of connections makes the kernel drop a real client's, which retries after 1 s
MOST_CONNECTIONS = 100  # to the page
_IDLE_TIMEOUT_S = 30
_MOST_HEADER_BYTES = 65_536


class Supervisor:
    """Starts threads, and ends the process if one fails, so that systemd restarts it and no output stays dead."""

    def __init__(self) -> None:
        self._failures: queue.SimpleQueue[Exception] = queue.SimpleQueue()
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))

    def start(self, name: str, work: Callable[[], object]) -> threading.Thread:
        def run() -> None:
            try:
                work()
            except Exception as error:  # noqa: BLE001 (`wait` raises it)
                self._failures.put(error)

        thread = threading.Thread(target=run, name=name, daemon=True)
        thread.start()
        return thread

    def wait(self) -> None:
        with suppress(KeyboardInterrupt):
            while True:
                # A signal that another thread was given is handled only when this one wakes.
                with suppress(queue.Empty):
                    raise self._failures.get(timeout=1)


class Address(NamedTuple):
    """A host and a TCP port to listen on."""

    host: str
    port: int

    @property
    def name(self) -> str:
        """The host, as a URL has it."""
        return f"[{self.host}]" if ":" in self.host else self.host

    def __str__(self) -> str:
        return f"{self.name}:{self.port}"


def listen(address: Address, option_prefix: str = "") -> tuple[socket.socket, Address]:
    """A listening socket and the address that it got, which differs for port 0."""
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        listener = socket.create_server(address, family=family, backlog=_BACKLOG)
    except OSError as error:
        advice = f"give another --{option_prefix}port or --{option_prefix}host"
        raise DaqmonError(f"cannot listen on {address}: {error.strerror}; {advice}") from error
    # Connections inherit this. Without it, each run of small frames waits 40 ms for the client's acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener, address._replace(port=listener.getsockname()[1])


class _Channel(HTTPChannel):
    """A connection that, on a full port, takes the place of the longest idle. waitress would stop accepting."""

    def __init__(self, server: BaseWSGIServer, *others: Any, **named: Any) -> None:
        channels = cast(dict[int, HTTPChannel], server.active_channels).values()
        if len(channels) >= MOST_CONNECTIONS:
            idlest = min(channels, key=lambda one: (bool(one.requests or one.total_outbufs_len), one.last_activity))
            idlest.handle_close()
        super().__init__(server, *others, **named)


def start_http(supervisor: Supervisor, app: Flask, listener: socket.socket) -> None:
    """Serve `app` on a listening socket, on a thread of its own. Idle connections never shut a real client out."""
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    server = create_server(
        app,
        sockets=[listener],
        ident="daqmon",
        backlog=_BACKLOG,
        connection_limit=2 * MOST_CONNECTIONS,  # never reached
        channel_timeout=_IDLE_TIMEOUT_S,
        cleanup_interval=1,
        max_request_header_size=_MOST_HEADER_BYTES,
        max_request_body_size=1_024,
        asyncore_use_poll=True,  # select() fails on a descriptor past 1,023
    )
    cast(BaseWSGIServer, server).channel_class = _Channel
    supervisor.start("http", server.run)
