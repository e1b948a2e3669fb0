"""systemd's notification protocol: one datagram a message (sd_notify(3))."""

import os
import socket
from contextlib import suppress


def notify(message: str) -> None:
    """Send a state such as `READY=1` to systemd. Outside systemd it does nothing."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            channel.sendto(message.encode(), socket.MSG_DONTWAIT, "\0" + address[1:] if address[0] == "@" else address)
