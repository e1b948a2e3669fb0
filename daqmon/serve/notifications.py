"""The threads that send notifications."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from daqmon.outputs.notify.collector import Collector
from daqmon.outputs.notify.destination import destinations
from daqmon.outputs.notify.outbox import open_outboxes
from daqmon.outputs.notify.sender import Sender
from daqmon.serve.supervisor import Supervisor
from daqmon.status.delivery import Delivery
from daqmon.status.station_reader import StationReader

_SENDER_POLL_S = 0.2
_STOP_WAIT_S = 20.0


@contextmanager
def notifying(
    supervisor: Supervisor, reader: StationReader, urls: Sequence[str], folder: Path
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


def _keep_collecting(reader: StationReader, collectors: Sequence[Collector], stopping: threading.Event) -> None:
    while not stopping.is_set():
        health = reader.health()
        for collector in collectors:
            collector.collect(health)
        stopping.wait(reader.poll_interval_s)


def _keep_sending(sender: Sender, stopping: threading.Event) -> None:
    while not stopping.is_set():
        if not sender.send_next(time.monotonic()):
            stopping.wait(_SENDER_POLL_S)
