"""Start a station's page, outputs and notifications, and run until SIGTERM or Ctrl-C."""

import hashlib
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from flask import Response, request

from daqmon.base.system import BENCH_STATE_DIR
from daqmon.outputs import metrics
from daqmon.outputs.notify.collector import Collector
from daqmon.outputs.notify.destination import destinations
from daqmon.outputs.notify.outbox import open_outboxes
from daqmon.outputs.notify.sender import Sender
from daqmon.serve import ports, scada
from daqmon.serve.ports import Address, listen
from daqmon.serve.supervisor import Supervisor
from daqmon.status.archive_reader import ArchiveReader
from daqmon.status.concerns import Delivery
from daqmon.web.pages import application

_SENDER_POLL_S = 0.2
_STOP_WAIT_S = 20.0


@contextmanager
def notifying(
    supervisor: Supervisor, reader: ArchiveReader, urls: Sequence[str], folder: Path
) -> Iterator[Callable[[], list[Delivery]]]:
    """Send notifications, and give a function that lists their states. Each recipient has a thread to itself."""
    targets, stopping = destinations(urls), threading.Event()
    with open_outboxes(folder, [target.id for target in targets]) as boxes:
        senders = [Sender(target, outbox) for target, outbox in zip(targets, boxes, strict=True)]
        collectors = [Collector(reader, outbox) for outbox in boxes]
        threads = [supervisor.start("collector", partial(_keep_collecting, reader, collectors, stopping))]
        threads += [supervisor.start("sender", partial(_keep_sending, sender, stopping)) for sender in senders]
        try:
            yield lambda: [sender.delivery for sender in senders]
        finally:
            # A message that is on its way is seen through, or the next start would send it again.
            stopping.set()
            deadline_s = time.monotonic() + _STOP_WAIT_S
            for thread in threads:
                thread.join(max(deadline_s - time.monotonic(), 0))


def _keep_collecting(reader: ArchiveReader, collectors: Sequence[Collector], stopping: threading.Event) -> None:
    while not stopping.is_set():
        health = reader.health()
        for collector in collectors:
            collector.collect(health)
        stopping.wait(reader.poll_interval_s)


def _keep_sending(sender: Sender, stopping: threading.Event) -> None:
    while not stopping.is_set():
        if not sender.send_next(time.monotonic()):
            stopping.wait(_SENDER_POLL_S)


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
    supervisor, reader = Supervisor(), ArchiveReader(state_dir)
    listener, address = listen(options.address)
    folder, outputs = options.serve_dir or default_serve_dir(state_dir), []
    with ExitStack() as stack:
        if options.protocols:
            outputs += stack.enter_context(scada.serving(supervisor, reader, options.protocols, folder))
        deliveries: Callable[[], list[Delivery]] = list
        if options.notify_urls:
            deliveries = stack.enter_context(notifying(supervisor, reader, options.notify_urls, folder))
            names = ", ".join(delivery.destination for delivery in deliveries())
            outputs.append(f"notifications to destination {names}, kept in {folder}")
        app = application(reader, [address.name, *options.host_names])
        app.config.update(DELIVERIES=deliveries, DEMO_DIR=state_dir if options.demo else None)

        @app.get("/metrics")
        def prometheus() -> Response:
            body, content_type = metrics.scrape(reader, deliveries(), request.headers.get("Accept", ""))
            return Response(body, content_type=content_type)

        ports.start(supervisor, app, listener)
        on_ready(", and ".join([f"serving {state_dir} at http://{address}/", *outputs]), supervisor)
        supervisor.wait()
