"""The temperature at the mechanism, from a file that the kernel or another program keeps."""

import re
import threading
import time
from pathlib import Path

from daqmon.base.errors import DaqmonError
from daqmon.base.text import decode

_PLAUSIBLE_C = (-60.0, 85.0)  # the upper one is excluded: a DS18B20 gives exactly 85 until its first conversion
_MOST_BYTES = 256
_STALE_FILE_S = 3_600
_STALE_READING_S = 120.0  # past this, the read has hung
_KERNEL_POLL_S = 20.0  # a 1-wire read takes 0.75 s, and warms the sensor
_FILE_POLL_S = 1.0
_FAILED_READS = 5  # in a row. Fewer may be a file that is being rewritten, or noise on a 1-wire bus
_LEAST_MILLIDEGREES = 1_000  # in a file that does not show its unit, only a whole number this large is in thousandths

_NUMBER = re.compile(r"([-+]?\d+(?:[.,]\d+)?)\s*(?:°?\s*C)?", re.IGNORECASE)
_ONE_WIRE = re.compile(r"(?P<bytes>[0-9a-f ]*):\s*crc=\w+ (?P<check>YES|NO)\s.*t=(?P<value>-?\d+)", re.DOTALL)
_KERNEL_NAME = re.compile(r".*/(temp\d+_input|[0-9a-f]{2}-[0-9a-f]{12}/temperature|thermal_zone\d+/temp)")


def _is_sysfs(path: Path) -> bool:
    """Whether a file is under `/sys`, where it is made afresh at each read and its date means nothing."""
    return path.resolve().is_relative_to("/sys")


def read_temperature_c(path: Path) -> float:
    """Read a temperature file. Raises `DaqmonError` if it is missing, stale, damaged or implausible."""
    try:
        if not path.is_file():
            raise DaqmonError("there is no such file")
        age_s = 0.0 if _is_sysfs(path) else time.time() - path.stat().st_mtime
        with path.open("rb") as file:
            text = decode(file.read(_MOST_BYTES)).strip().replace("−", "-")
    except OSError as error:
        raise DaqmonError(f"it cannot be read: {error.strerror}") from error
    if age_s > _STALE_FILE_S:
        raise DaqmonError(f"it was last written {age_s / 3_600:.1f} hours ago")
    degrees = _degrees(text, _is_sysfs(path) or bool(_KERNEL_NAME.fullmatch(str(path))))
    if not _PLAUSIBLE_C[0] <= degrees < _PLAUSIBLE_C[1]:
        raise DaqmonError(f"{degrees:g} °C is not a real reading")
    return degrees


def _degrees(text: str, in_millidegrees: bool) -> float:
    if one_wire := _ONE_WIRE.fullmatch(text):
        # A shorted bus reads as all zeros, whose checksum is right.
        if one_wire["check"] == "NO" or not one_wire["bytes"].strip("0 "):
            raise DaqmonError("the 1-wire sensor's answer is damaged")
        return int(one_wire["value"]) / 1e3
    number = _NUMBER.fullmatch(text)
    if not number:
        raise DaqmonError("it does not hold one temperature in °C")
    value = float(number[1].replace(",", "."))
    is_bare_integer = text.lstrip("+-").isdecimal()
    return value / 1e3 if is_bare_integer and (in_millidegrees or abs(value) >= _LEAST_MILLIDEGREES) else value


class Thermometer(threading.Thread):
    """Polls the temperature file on its own thread, since a 1-wire read is slow and a network file can hang."""

    def __init__(self, path: Path) -> None:
        super().__init__(name="thermometer", daemon=True)
        self.has_read, self.stopping = threading.Event(), threading.Event()
        self._path = path
        self._latest: tuple[float, float] | None = None  # degrees, and when
        self._failure: str | None = None
        self._answered_s = time.monotonic()

    @property
    def problem(self) -> str | None:
        """Why it gives no temperature, in the words of a monitor alarm."""
        has_hung = time.monotonic() - self._answered_s > _STALE_READING_S
        failure = "it has stopped answering" if has_hung else self._failure
        return failure and f"thermometer {self._path}: {failure}; operations are judged with no temperature"

    @property
    def temperature_c(self) -> float | None:
        latest = self._latest
        return latest[0] if latest and time.monotonic() - latest[1] < _STALE_READING_S else None

    def run(self) -> None:
        failures = _FAILED_READS  # one that has never worked is reported at once
        while not self.stopping.is_set():
            try:
                self._latest = (read_temperature_c(self._path), time.monotonic())
                self._failure, failures = None, 0
            except DaqmonError as error:
                failures += 1
                if failures >= _FAILED_READS:
                    self._latest, self._failure = None, str(error)
            self._answered_s = time.monotonic()
            self.has_read.set()
            self.stopping.wait(_KERNEL_POLL_S if not failures and _is_sysfs(self._path) else _FILE_POLL_S)
