"""Make a generated stream arrive as a real one would."""

import time

from daqmon_drivers.device import RATE_HZ


class Pacer:
    """Sleeps so that samples are delivered in real time."""

    def __init__(self) -> None:
        self._due_s = time.monotonic()

    def wait(self, samples: int) -> None:
        # After a long pause, carry on from now rather than racing to catch up.
        self._due_s = max(self._due_s, time.monotonic() - 1) + samples / RATE_HZ
        time.sleep(max(self._due_s - time.monotonic(), 0))
