"""Start a station's page and outputs, and run until SIGTERM or Ctrl-C."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from flask import Response, request

from daqmon.outputs import metrics
from daqmon.serve import http, scada
from daqmon.serve.crew import Crew
from daqmon.serve.listening import Address, listen
from daqmon.status.delivery import Delivery
from daqmon.status.source import Source
from daqmon.web.pages import application
from daqmon_models.signal.decomposition import never_compile


@dataclass(frozen=True)
class Options:
    address: Address
    host_names: Sequence[str] = ()
    protocols: Sequence[scada.Protocol] = ()
    notify_urls: Sequence[str] = ()
    notify_dir: Path | None = None
    demo: bool = False


def serve(state_dir: Path, options: Options, announce: Callable[[str], None]) -> None:
    crew, source = Crew(), Source(state_dir)
    never_compile()
    listener, address = listen(options.address)
    outputs = scada.start(crew, source, options.protocols) if options.protocols else []
    with ExitStack() as stack:
        deliveries: Callable[[], list[Delivery]] = list
        if options.notify_urls:
            from daqmon.serve.notifying import default_folder, notifying  # Apprise is slow to load

            folder = options.notify_dir or default_folder(state_dir)
            deliveries = stack.enter_context(notifying(crew, source, options.notify_urls, folder))
            names = ", ".join(delivery.destination for delivery in deliveries())
            outputs.append(f"notifications to destination {names}, kept in {folder}")
        app = application(source, [address.name, *options.host_names])
        app.config.update(DELIVERIES=deliveries, DEMO=options.demo)

        @app.get("/metrics")
        def prometheus() -> Response:
            body, content_type = metrics.scrape(source, deliveries(), request.headers.get("Accept", ""))
            return Response(body, content_type=content_type)

        http.start(crew, app, listener)
        announce(", and ".join([f"serving {state_dir} at http://{address}/", *outputs]))
        crew.wait()
