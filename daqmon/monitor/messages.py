"""The messages that the acquisition thread sends to the main thread, and the bounded queue that carries them."""

import queue
import threading
from dataclasses import dataclass, replace

from daqmon.domain.alarm import Alarm
from daqmon.domain.capture import Capture
from daqmon_drivers.trigger.recharge import Recharge

DEVICE = "device"


@dataclass(frozen=True)
class AlarmChange:
    """The start of a monitor alarm or, with no problem, its end."""

    key: str
    problem: str | None
    time_s: float = 0.0  # left out of a constant, which `begins` and `ends` date
    blinding: bool = False  # whether commands go unrecorded while it lasts
    critical: bool = True

    def begins(self, time_s: float) -> "AlarmChange":
        return replace(self, time_s=time_s)

    def ends(self, time_s: float) -> "AlarmChange":
        return AlarmChange(self.key, None, time_s)


@dataclass(frozen=True)
class Armed:
    """The sensors have settled, so operations can be judged."""

    time_s: float
    device: str
    notes: tuple[str, ...] = ()  # doubts about the sensors that are no reason for an alarm


@dataclass(frozen=True)
class Retrying:
    """The device failed, and is opened again after `wait_s`."""

    problem: str
    wait_s: float


@dataclass(frozen=True)
class Gap:
    """An expected pause in the samples, such as the re-arming of a digital trigger."""

    cause: str
    start_s: float
    end_s: float


@dataclass(frozen=True)
class Watched:
    """A notice that every command before this time has been passed on."""

    time_s: float
    sample: int  # the same moment, counted as a capture's `trigger_sample` is


@dataclass(frozen=True)
class Ended:
    """Acquisition has ended, with its error if it failed."""

    time_s: float
    error: Exception | None


Message = Capture | Alarm | AlarmChange | Armed | Retrying | Gap | Watched | Recharge | Ended


MOST_CAPTURES = 200  # 16 MB with four channels
_MOST_WHEN_WAITING = 4  # a source that can wait gains nothing by running far ahead


class Inbox:
    """Carries messages from the acquisition thread to the main one.

    Only captures count toward the bound: the other messages are small, and sent on a change.
    """

    def __init__(self, wait_for_room: bool) -> None:
        self._wait_for_room = wait_for_room
        self._room = threading.Semaphore(_MOST_WHEN_WAITING if wait_for_room else MOST_CAPTURES)
        self._messages: queue.SimpleQueue[Message] = queue.SimpleQueue()

    def put(self, message: Message) -> bool:
        """Queue a message. Returns False if it is a capture and there is no room."""
        if isinstance(message, Capture) and not self._room.acquire(blocking=self._wait_for_room):
            return False
        self._messages.put(message)
        return True

    def get(self, timeout_s: float) -> Message | None:
        try:
            message = self._messages.get(timeout=timeout_s)
        except queue.Empty:
            return None
        if isinstance(message, Capture):
            self._room.release()
        return message

    def is_empty(self) -> bool:
        return self._messages.empty()
