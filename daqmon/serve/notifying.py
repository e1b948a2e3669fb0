"""The threads that send notifications."""

import hashlib
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from daqmon.config import BENCH_STATE_DIR
from daqmon.outputs.notify.courier import Courier
from daqmon.outputs.notify.destination import destinations
from daqmon.outputs.notify.outbox import outboxes
from daqmon.outputs.notify.watch import Watch
from daqmon.serve.crew import Crew
from daqmon.status.delivery import Delivery
from daqmon.status.following import look, rest_s
from daqmon.status.source import Source

_COURIER_REST_S = 0.2
_STOP_WAIT_S = 20.0
_FOLDER_CHARACTERS = 12


def default_folder(state_dir: Path) -> Path:
    """In the unit's StateDirectory, or else among the user's own state. Each archive has a folder to itself."""
    given = os.environ.get("STATE_DIRECTORY", "").split(":")[0]
    parent = Path(given) if given else BENCH_STATE_DIR.with_name("daqmon-serve")
    return parent / hashlib.sha256(bytes(state_dir.resolve())).hexdigest()[:_FOLDER_CHARACTERS]


@contextmanager
def notifying(crew: Crew, source: Source, urls: Sequence[str], folder: Path) -> Iterator[Callable[[], list[Delivery]]]:
    """Each destination has its own thread, so that one which hangs delays no other."""
    targets, stopping = destinations(urls), threading.Event()
    with outboxes(folder, [target.id for target in targets]) as boxes:
        couriers = [Courier(target, outbox) for target, outbox in zip(targets, boxes, strict=True)]
        watches = [Watch(source, outbox) for outbox in boxes]
        threads = [crew.start("watch", partial(_keep_watch, source, watches, stopping))]
        threads += [crew.start("courier", partial(_keep_sending, courier, stopping)) for courier in couriers]
        try:
            yield lambda: [courier.delivery for courier in couriers]
        finally:
            # A message that is on its way is seen through, or the next start would send it again.
            stopping.set()
            deadline_s = time.monotonic() + _STOP_WAIT_S
            for thread in threads:
                thread.join(max(deadline_s - time.monotonic(), 0))


def _keep_watch(source: Source, watches: Sequence[Watch], stopping: threading.Event) -> None:
    while not stopping.is_set():
        began_s, health = time.thread_time(), look(source)
        for watch in watches:
            watch.look(health)
        stopping.wait(rest_s(time.thread_time() - began_s))


def _keep_sending(courier: Courier, stopping: threading.Event) -> None:
    while not stopping.is_set():
        if not courier.send_next(time.monotonic()):
            stopping.wait(_COURIER_REST_S)
