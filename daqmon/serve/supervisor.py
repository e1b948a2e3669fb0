"""Run the threads of a process until SIGTERM or Ctrl-C."""

import queue
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress


class Supervisor:
    """Starts threads, and ends the process if one fails, so that systemd restarts it and no output stays dead."""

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
