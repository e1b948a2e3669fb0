"""Start the listeners, and run until SIGTERM or Ctrl-C."""

import logging
import signal
import socket
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from flask import Response, request
from waitress.server import create_server

from daqmon.base.errors import DaqmonError
from daqmon.outputs import metrics, modbus
from daqmon.status.source import Source
from daqmon.web.pages import application
from daqmon_models.signal.decomposition import never_compile

Address = tuple[str, int]


def serve(
    state_dir: Path,
    address: Address,
    host_names: Sequence[str],
    modbus_address: Address | None,
    announce: Callable[[str], None],
) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    logging.getLogger("pymodbus").setLevel(logging.CRITICAL)  # or any port scan fills the journal
    source, (host, port) = Source(state_dir), address
    name = f"[{host}]" if ":" in host else host
    try:
        listener = socket.create_server(address, family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise DaqmonError(f"cannot listen on {name}:{port}: {error.strerror}; give another --port or --host") from error
    also = f", and Modbus on {modbus_address[0]}:{modbus.start(source, modbus_address)}" if modbus_address else ""
    never_compile()
    app = application(source, [name, *host_names])

    @app.get("/metrics")
    def prometheus() -> Response:
        body, content_type = metrics.scrape(source, request.headers.get("Accept", ""))
        return Response(body, content_type=content_type)

    server = create_server(app, sockets=[listener], max_request_body_size=1_024, ident="daqmon")
    announce(f"serving {state_dir} at http://{name}:{listener.getsockname()[1]}/{also}")
    server.run()
