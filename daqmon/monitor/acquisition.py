"""The thread that owns the device: open, read, and on failure close, wait and open again."""

import threading

from daqmon.base.errors import DaqmonError
from daqmon.monitor.messages import DEVICE, AlarmChange, Ended, Inbox, Retrying
from daqmon.monitor.stream import Stream
from daqmon_drivers.device import Device, DeviceError, DriverMissingError, to_samples

# After replugging, the driver can stay broken within one process, so a new process gets the next try.
MOST_ATTEMPTS = 7
_RECOVERED_SAMPLES = to_samples(2.0)  # past settling; a device that fails sooner has not recovered


class Acquisition(threading.Thread):
    """The thread that reads the device into a `Stream`, and reopens it after a failure."""

    def __init__(self, device: Device, stream: Stream, inbox: Inbox, retry_s: float) -> None:
        super().__init__(name="acquisition", daemon=True)
        self.stopping = threading.Event()
        self._device, self._stream, self._inbox, self._retry_s = device, stream, inbox, retry_s

    def run(self) -> None:
        failure = None
        try:
            self._keep_reading()
        except Exception as error:  # noqa: BLE001 (the main thread must learn of any death, and raises it)
            failure = error
        self._stream.close()
        self._inbox.put(Ended(self._stream.blind_from_s, failure))

    def _keep_reading(self) -> None:
        failures = 0
        while True:
            opened_at = self._stream.samples_read
            try:
                self._read_until_stopped()
                return
            except DeviceError as error:
                ran_for = self._stream.samples_read - opened_at - self._device.settle_samples
                failures = 1 if ran_for >= _RECOVERED_SAMPLES else failures + 1
                self._inbox.put(AlarmChange(DEVICE, str(error), self._stream.blind_from_s, blinding=True))
                if isinstance(error, DriverMissingError):
                    raise DaqmonError(str(error)) from error
                if failures == MOST_ATTEMPTS:
                    raise DaqmonError(f"giving up after {failures} attempts: {error}") from error
                wait_s = self._retry_s * 2 ** (failures - 1)
                self._inbox.put(Retrying(str(error), wait_s))
            if self.stopping.wait(wait_s):
                return

    def _read_until_stopped(self) -> None:
        stream = self._stream
        try:
            stream.restart(self._device.open())
            while not (self.stopping.is_set() or stream.has_enough):
                stream.feed(self._device.read(stream.enough_samples))
            # A capture under way is finished first.
            deadline = stream.samples_read + stream.window_samples
            while stream.mid_capture and stream.samples_read < deadline and not stream.has_enough:
                stream.feed(self._device.read(stream.enough_samples))
        except EOFError:
            pass
        finally:
            stream.cut_off()
            self._device.close()
