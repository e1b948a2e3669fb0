"""Listening sockets, and an HTTP server on which idle or half-sent requests can never shut a real client out."""

import logging
import socket
from typing import Any, NamedTuple, cast

from flask import Flask
from waitress.channel import HTTPChannel
from waitress.server import BaseWSGIServer, create_server

from daqmon.base.errors import DaqmonError
from daqmon.serve.supervisor import Supervisor

BACKLOG = 2_048  # with less, a crowd of connections makes the kernel drop a real client's, which retries after 1 s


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
        listener = socket.create_server(address, family=family, backlog=BACKLOG)
    except OSError as error:
        advice = f"give another --{option_prefix}port or --{option_prefix}host"
        raise DaqmonError(f"cannot listen on {address}: {error.strerror}; {advice}") from error
    # Connections inherit this. Without it, each run of small frames waits 40 ms for the client's acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener, address._replace(port=listener.getsockname()[1])


MOST_CONNECTIONS = 100
_IDLE_TIMEOUT_S = 30
_MOST_HEADER_BYTES = 65_536


class _Channel(HTTPChannel):
    """A connection that, on a full port, takes the place of the longest idle. waitress would stop accepting."""

    def __init__(self, server: BaseWSGIServer, *others: Any, **named: Any) -> None:
        channels = cast(dict[int, HTTPChannel], server.active_channels).values()
        if len(channels) >= MOST_CONNECTIONS:
            min(
                channels, key=lambda one: (bool(one.requests or one.total_outbufs_len), one.last_activity)
            ).handle_close()
        super().__init__(server, *others, **named)


def start(supervisor: Supervisor, app: Flask, listener: socket.socket) -> None:
    """Serve `app` on a listening socket, on a thread of its own."""
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    server = create_server(
        app,
        sockets=[listener],
        ident="daqmon",
        backlog=BACKLOG,
        connection_limit=2 * MOST_CONNECTIONS,  # never reached
        channel_timeout=_IDLE_TIMEOUT_S,
        cleanup_interval=1,
        max_request_header_size=_MOST_HEADER_BYTES,
        max_request_body_size=1_024,
        asyncore_use_poll=True,  # select() fails on a descriptor past 1,023
    )
    cast(BaseWSGIServer, server).channel_class = _Channel
    supervisor.start("http", server.run)
