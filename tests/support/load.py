"""Connections that a station's own ports must outlast, and the least that a real client of each one says."""

import resource
import socket
from contextlib import ExitStack, contextmanager

from tests.support.processes import PATIENCE_S

CROWD = 1_100
# For a process's `patch`: systemd's usual limit.
FEW_DESCRIPTORS = "import resource; resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))"

# By the port's name in `Served`: a request, and how its answer begins.
EXCHANGES = {
    "port": (b"GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n", b"HTTP/1.1 200"),
    "modbus_port": (bytes.fromhex("0007 0000 0006 01 04 0000 0001"), bytes.fromhex("0007 0000 0005 01 04")),
    "dnp3_port": (bytes.fromhex("0564 05 c9 0a00 0100 feda"), bytes.fromhex("0564 05 0b")),  # link status
    "iec104_port": (bytes.fromhex("6804 0700 0000"), bytes.fromhex("6804 0b00 0000")),  # start data transfer
}


def connect(port):
    return socket.create_connection(("127.0.0.1", port), timeout=PATIENCE_S)


def is_answered(link, port_name):
    request, beginning = EXCHANGES[port_name]
    link.sendall(request)
    return link.recv(len(beginning), socket.MSG_WAITALL) == beginning


@contextmanager
def crowd(port, port_name):
    """Open many idle connections. Half send nothing, and the others stop in the middle of a request."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2 * CROWD), hard))
    with ExitStack() as stack:
        for number in range(CROWD):
            link = stack.enter_context(connect(port))
            if number % 2:
                link.sendall(EXCHANGES[port_name][0][:-3])
        yield
