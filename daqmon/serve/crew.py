"""The threads of a process that runs until SIGTERM or Ctrl-C."""

import queue
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress


class Crew:
    """If one of them fails, so does the process. systemd then restarts it, where a dead thread would go unnoticed."""

    def __init__(self) -> None:
        self._failures: queue.SimpleQueue[Exception] = queue.SimpleQueue()
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))

    def start(self, name: str, work: Callable[[], object]) -> threading.Thread:
        def run() -> None:
            try:
                work()
            except Exception as error:  # noqa: BLE001 (`wait` raises it)
                self._failures.put(error)

        thread = threading.Thread(target=run, name=name, daemon=True)
        thread.start()
        return thread

    def wait(self) -> None:
        with suppress(KeyboardInterrupt):
            while True:
                # A signal that another thread was given is handled only when this one wakes.
                with suppress(queue.Empty):
                    raise self._failures.get(timeout=1)
