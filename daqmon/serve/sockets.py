"""Open a listening socket, or say why that failed."""

import socket
from typing import NamedTuple

from daqmon.base.errors import DaqmonError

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
