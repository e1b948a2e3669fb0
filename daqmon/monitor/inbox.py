"""The bounded queue between the two threads."""

import queue
import threading

from daqmon.domain.capture import Capture
from daqmon.monitor.messages import Message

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
