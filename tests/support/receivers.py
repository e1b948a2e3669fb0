"""A webhook and a mail server, on loopback."""

import email
import email.policy
import json
import socket
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from aiosmtpd.controller import Controller

from tests.support.processes import until

PASSWORD, TOKEN = "hunter%402", "T0KEN77"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def refusing_address():
    """An address that refuses connections. It stays bound, so that nothing else can listen there."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


class Webhook(ThreadingHTTPServer):
    """An HTTP server that answers with `status`, and keeps each message that it accepted."""

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Post)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.status, self.messages, self.refused = 200, [], 0
        self.on_message, self.rejected_text = lambda: None, None
        self.url = f"json://duty:{PASSWORD}@127.0.0.1:{self.server_port}/hooks/{TOKEN}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    @property
    def titles(self):
        return [message["title"] for message in self.messages]

    @property
    def text(self):
        return "\n".join(message["message"] for message in self.messages)

    def wait_for(self, words):
        until(lambda: words in self.text, lambda: f"{words} in:\n{self.text}")

    def handle_error(self, *_):
        """Ignore errors, since some tests kill the sender in the middle of a request."""

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Post(BaseHTTPRequestHandler):
    def do_POST(self):
        message, status = json.loads(self.rfile.read(int(self.headers["Content-Length"]))), self.server.status
        if self.server.rejected_text and self.server.rejected_text in message["message"]:
            status = 400
        if status == 200:
            on_message = self.server.on_message  # since a test that sees this message may set one for the next
            self.server.messages.append(message)
            on_message()
        else:
            self.server.refused += 1
        self.send_response(status)
        self.send_header("Location", "/login")
        self.end_headers()

    def do_GET(self):
        """The login page, to which a status such as 302 leads."""
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


class MailServer:
    """An SMTP server that keeps each message."""

    def __init__(self, **options):
        self.mails, port = [], free_port()
        self.refused, self.subjects = set(), {}  # recipients, and what each of the others got
        self.url = f"mailto://127.0.0.1:{port}?from=cb7@example.net&to=duty@example.net"
        self._controller = Controller(self, "127.0.0.1", port, server_hostname="localhost", ready_timeout=60, **options)

    @property
    def titles(self):
        return [mail["Subject"] for mail in self.mails]

    async def handle_RCPT(self, _server, _session, envelope, address, _options):  # noqa: N802
        if address in self.refused:
            return "550 No such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, _server, _session, envelope):  # noqa: N802
        self.mails.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        for recipient in envelope.rcpt_tos:
            self.subjects.setdefault(recipient, []).append(self.mails[-1]["Subject"])
        return "250 OK"

    def __enter__(self):
        self._controller.start()
        return self

    def __exit__(self, *_):
        self._controller.stop()
