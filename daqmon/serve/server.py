"""Start a station's page and outputs, and run until SIGTERM or Ctrl-C."""

import hashlib
import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from flask import Response, request

from daqmon.base.system import BENCH_STATE_DIR
from daqmon.outputs import metrics
from daqmon.serve import http, scada
from daqmon.serve.sockets import Address, listen
from daqmon.serve.supervisor import Supervisor
from daqmon.status.delivery import Delivery
from daqmon.status.station_reader import StationReader
from daqmon.web.pages import application
from daqmon_models.signal.decomposition import never_compile

_FOLDER_CHARACTERS = 12


@dataclass(frozen=True)
class ServeOptions:
    """The options of `daqmon serve`."""

    address: Address
    host_names: Sequence[str] = ()
    protocols: Sequence[scada.Protocol] = ()
    notify_urls: Sequence[str] = ()
    serve_dir: Path | None = None
    demo: bool = False


def default_serve_dir(state_dir: Path) -> Path:
    """A folder for one archive's outboxes and SCADA events, in the unit's StateDirectory or the user's own state."""
    given = os.environ.get("STATE_DIRECTORY", "").split(":")[0]
    parent = Path(given) if given else BENCH_STATE_DIR.with_name("daqmon-serve")
    return parent / hashlib.sha256(bytes(state_dir.resolve())).hexdigest()[:_FOLDER_CHARACTERS]


def serve(state_dir: Path, options: ServeOptions, on_ready: Callable[[str, Supervisor], None]) -> None:
    """Serve until SIGTERM or Ctrl-C. Once all ports listen, `on_ready` gets a sentence that lists them."""
    supervisor, reader = Supervisor(), StationReader(state_dir)
    never_compile()
    listener, address = listen(options.address)
    folder, outputs = options.serve_dir or default_serve_dir(state_dir), []
    with ExitStack() as stack:
        if options.protocols:
            outputs += stack.enter_context(scada.serving(supervisor, reader, options.protocols, folder))
        deliveries: Callable[[], list[Delivery]] = list
        if options.notify_urls:
            from daqmon.serve.notifications import notifying  # Apprise is slow to load

            deliveries = stack.enter_context(notifying(supervisor, reader, options.notify_urls, folder))
            names = ", ".join(delivery.destination for delivery in deliveries())
            outputs.append(f"notifications to destination {names}, kept in {folder}")
        app = application(reader, [address.name, *options.host_names])
        app.config.update(DELIVERIES=deliveries, DEMO_DIR=state_dir if options.demo else None)

        @app.get("/metrics")
        def prometheus() -> Response:
            body, content_type = metrics.scrape(reader, deliveries(), request.headers.get("Accept", ""))
            return Response(body, content_type=content_type)

        http.start(supervisor, app, listener)
        on_ready(", and ".join([f"serving {state_dir} at http://{address}/", *outputs]), supervisor)
        supervisor.wait()
