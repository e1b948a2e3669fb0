"""Start a station's page, SCADA protocols and notifications."""

import asyncio
import hashlib
import logging
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from functools import partial
from importlib import import_module
from pathlib import Path

from flask import Response, request

from daqmon.base.errors import DaqmonError
from daqmon.base.system import BENCH_STATE_DIR
from daqmon.outputs import metrics
from daqmon.outputs.poller import Poller
from daqmon.outputs.serve_options import ServeOptions
from daqmon.outputs.state_file import WRITE_TIMEOUT_S, reserved
from daqmon.serve.process import Address, Supervisor, listen, start_http
from daqmon.status.archive_reader import ArchiveReader
from daqmon.status.concerns import Delivery
from daqmon.web.pages import application

_EVENTS_FILE_NAME = "scada-events.json"
_FOLDER_CHARACTERS = 12
_SENDER_POLL_S = 0.2
_STOP_WAIT_S = 20.0


@contextmanager
def serving(state_dir: Path, options: ServeOptions, announce: Callable[[str], None]) -> Iterator[Supervisor]:
    """Serve during the block. Once all ports listen, `announce` gets a sentence that lists them."""
    supervisor, reader = Supervisor(), ArchiveReader(state_dir)
    listener, address = listen(Address(options.host, options.port))
    folder = options.serve_dir or default_serve_dir(state_dir)
    with ExitStack() as stack:
        outputs = stack.enter_context(_serving_scada(supervisor, reader, options, folder))
        deliveries: Callable[[], list[Delivery]] = list
        if options.notify_urls:
            deliveries = stack.enter_context(_notifying(supervisor, reader, options.notify_urls, folder))
            names = ", ".join(delivery.destination for delivery in deliveries())
            outputs.append(f"notifications to destination {names}, kept in {folder}")
        app = application(reader, [address.name, *options.host_names])
        app.config.update(DELIVERIES=deliveries, DEMO_DIR=state_dir if options.demo else None)

        @app.get("/metrics")
        def prometheus() -> Response:
            body, content_type = metrics.scrape(reader, deliveries(), request.headers.get("Accept", ""))
            return Response(body, content_type=content_type)

        start_http(supervisor, app, listener)
        announce(", and ".join([f"serving {state_dir} at http://{address}/", *outputs]))
        yield supervisor


def default_serve_dir(state_dir: Path) -> Path:
    """A folder for one archive's outboxes and SCADA events, in the unit's StateDirectory or the user's own state."""
    given = os.environ.get("STATE_DIRECTORY", "").split(":")[0]
    parent = Path(given) if given else BENCH_STATE_DIR.with_name("daqmon-serve")
    return parent / hashlib.sha256(bytes(state_dir.resolve())).hexdigest()[:_FOLDER_CHARACTERS]


@contextmanager
def _serving_scada(
    supervisor: Supervisor, reader: ArchiveReader, options: ServeOptions, folder: Path
) -> Iterator[list[str]]:
    """Serve the protocols that have a port, on one thread, and give a phrase for each that says where it listens.

    Each is a module of `outputs`, with `serve` and `queue_names`. Only those in use are imported.
    """
    for library in ("pymodbus", "py1815", "hat"):
        logging.getLogger(library).setLevel(logging.CRITICAL)  # or any port scan fills the journal
    logging.getLogger("asyncio").setLevel(logging.ERROR)  # it warns of each write to a master that has just gone
    servers, masters, phrases = [], [], []
    for name, key, host, port in (
        ("Modbus", "modbus", options.modbus_host, options.modbus_port),
        ("DNP3", "dnp3", options.dnp3_host, options.dnp3_port),
        ("IEC 104", "iec104", options.iec104_host, options.iec104_port),
    ):
        if port is None:
            continue
        try:
            protocol = import_module(f"daqmon.outputs.{key}")
        except ModuleNotFoundError as error:
            raise DaqmonError(f"{name} needs the scada extra: pip install 'daqmon[scada]'") from error
        listener, address = listen(Address(host, port), f"{key}-")
        servers.append(partial(protocol.serve, listener))
        masters += protocol.queue_names(options)
        phrases.append(f"{name} on {address}")
    if not servers:
        yield []
        return
    with reserved(folder / "scada.lock", _EVENTS_FILE_NAME, "SCADA events") if masters else nullcontext():
        poller = Poller(reader, folder / _EVENTS_FILE_NAME if masters else None, masters)
        loop = asyncio.SelectorEventLoop()  # Windows' default loop has no `add_reader`, which IEC 104 needs

        async def serve_all() -> None:
            await asyncio.gather(poller.run(), *(serve(poller, options) for serve in servers))

        supervisor.start("scada", lambda: loop.run_until_complete(serve_all()))
        try:
            yield phrases
        finally:
            # Or the next start would repeat the events that were confirmed last.
            with suppress(TimeoutError):
                asyncio.run_coroutine_threadsafe(poller.save(), loop).result(WRITE_TIMEOUT_S)


@contextmanager
def _notifying(
    supervisor: Supervisor, reader: ArchiveReader, urls: Sequence[str], folder: Path
) -> Iterator[Callable[[], list[Delivery]]]:
    """Send notifications, and give a function that lists their states. Each recipient has a thread to itself."""
    # Apprise is slow to import, and many stations do not use it.
    from daqmon.outputs.notify.collector import Collector
    from daqmon.outputs.notify.destination import destinations
    from daqmon.outputs.notify.outbox import open_outboxes
    from daqmon.outputs.notify.sender import Sender

    def keep_collecting(collectors: list[Collector]) -> None:
        while not stopping.is_set():
            health = reader.health()
            for collector in collectors:
                collector.collect(health)
            stopping.wait(reader.poll_interval_s)

    def keep_sending(sender: Sender) -> None:
        while not stopping.is_set():
            if not sender.send_next(time.monotonic()):
                stopping.wait(_SENDER_POLL_S)

    targets, stopping = destinations(urls), threading.Event()
    with open_outboxes(folder, [target.id for target in targets]) as boxes:
        senders = [Sender(target, outbox) for target, outbox in zip(targets, boxes, strict=True)]
        threads = [supervisor.start("collector", partial(keep_collecting, [Collector(reader, box) for box in boxes]))]
        threads += [supervisor.start("sender", partial(keep_sending, sender)) for sender in senders]
        try:
            yield lambda: [sender.delivery for sender in senders]
        finally:
            # A message that is on its way is seen through, or the next start would send it again.
            stopping.set()
            deadline_s = time.monotonic() + _STOP_WAIT_S
            for thread in threads:
                thread.join(max(deadline_s - time.monotonic(), 0))
