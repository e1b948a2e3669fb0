"""Watch the host: its disk, and whether the log is being read."""

import shutil
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from daqmon.monitor.log import LogOutput
from daqmon.monitor.messages import AlarmChange, FixedAlarm

_LOG = FixedAlarm(
    "log",
    "log lines are being dropped: the reader is blocked or the log file cannot be written",
    blinding=False,
    critical=False,
)


class HostWatch:
    """Raises the `disk` and `log` alarms."""

    def __init__(self, state_dir: Path, least_free_mb: float, output: LogOutput) -> None:
        self._state_dir, self._least_free_mb, self._output = state_dir, least_free_mb, output
        self._lines_dropped = 0

    def check(self) -> Iterator[AlarmChange]:
        with suppress(OSError):
            free_mb = shutil.disk_usage(self._state_dir).free / 1e6
            low = f"only {free_mb:.0f} MB of disk is free" if free_mb < self._least_free_mb else None
            yield AlarmChange("disk", low, time.time(), critical=False)
        if self._output.dropped > self._lines_dropped:
            yield _LOG.begins(time.time())

    def at_heartbeat(self) -> Iterator[AlarmChange]:
        """End the log's alarm, if no line was dropped since the last heartbeat."""
        if self._output.dropped == self._lines_dropped:
            yield _LOG.ends(time.time())
        self._lines_dropped = self._output.dropped
