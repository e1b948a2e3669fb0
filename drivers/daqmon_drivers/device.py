"""The interface that every source of samples implements, and the pacing of one that has no clock of its own."""

import time
from dataclasses import dataclass
from enum import Enum
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

RATE_HZ = 25_600
WINDOW_SAMPLES = 3_840  # the default window: 150 ms from the command's edge
BLOCK_SAMPLES = 1_280  # 50 ms. Idle CPU goes with the number of reads

Floats = NDArray[np.float64]


def to_samples(seconds: float) -> int:
    return round(seconds * RATE_HZ)


class Command(Enum):
    """The two commands, in the order of a block's command rows."""

    OPEN = "opening"
    CLOSE = "closing"


class DeviceError(Exception):
    """The device cannot deliver samples. The message says why, and what to check."""


class DriverMissingError(DeviceError):
    """NI's driver is not installed or does not load, so no retry in this process can help."""


@dataclass(frozen=True)
class Block:
    """The samples of one read from a device."""

    sensors_g: Floats  # (sensors, n)
    commands_v: Floats  # (command inputs, n), the opening command's first
    gap: str | None = None  # why samples are missing between the previous block and this one
    age_samples: int = 0  # how many later samples the device already holds

    @property
    def length(self) -> int:
        return int(self.sensors_g.shape[1])

    def part(self, start: int, stop: int) -> "Block":
        return Block(self.sensors_g[:, start:stop], self.commands_v[:, start:stop])


class Device(Protocol):
    """One thread calls `open`, `read` any number of times, then `close`, and may then open again.

    After a `DeviceError` from either call, only `close` is valid. Samples never continue across an
    `open`. Closing is harmless in any state.
    """

    @property
    def source(self) -> str:
        """`ni9234`, `simulated` or `replay`."""

    @property
    def settle_samples(self) -> int:
        """How many samples after `open` the sensors need before they can be trusted.

        A device that needs any switches its sensors on as it opens, so each shows its bias dying away.
        """

    def open(self) -> str:
        """Start acquiring, and describe the device."""

    def read(self, enough_samples: int = BLOCK_SAMPLES) -> Block:
        """Wait for the next samples, a few seconds at most. Raises `EOFError` when a finite source ends.

        A device may stop at `enough_samples`, so that a finished capture does not wait for the rest of a block.
        """

    def close(self) -> None: ...


@runtime_checkable
class Inspectable(Protocol):
    """An open device that can say more about itself."""

    def facts(self) -> dict[str, str]:
        """What the device reports about itself, by subject, where the maker's documents are unclear."""

    def open_inputs(self) -> list[int] | None:
        """The inputs at which it has found no sensor; None if it cannot tell."""


class Pacer:
    """Sleeps so that samples are delivered in real time."""

    def __init__(self) -> None:
        self._due_s = time.monotonic()

    def wait(self, samples: int) -> None:
        # After a long pause, carry on from now rather than racing to catch up.
        self._due_s = max(self._due_s, time.monotonic() - 1) + samples / RATE_HZ
        time.sleep(max(self._due_s - time.monotonic(), 0))
