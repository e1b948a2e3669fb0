"""Send what waits in an outbox: at once as a rule, as digests in a storm, and again after a failure."""

import logging
import time
from collections import defaultdict, deque
from dataclasses import dataclass

from daqmon.outputs.notify import wording
from daqmon.outputs.notify.destination import Destination
from daqmon.outputs.notify.notice import Matter, Notice
from daqmon.outputs.notify.outbox import Outbox
from daqmon.status.delivery import Delivery

_log = logging.getLogger(__name__)

# A storm is this many messages on one topic within the hour. The breaker is one topic, and so is each monitor alarm.
_STORM_MESSAGES, _STORM_WINDOW_S = 6, 3_600.0
BREAKER_GAP_S, MONITOR_GAP_S = 15.0, 300.0  # between digests, in a storm
_MOST_ONE_BY_ONE = 5  # more than this, waiting together, are a storm too
_MOST_IN_A_DIGEST = 80  # of the longest notices, about what e-mail and webhooks take in one message
_FIRST_RETRY_S, _LONGEST_RETRY_S = 1.0, 30.0
_BREAKER_TOPIC = ""


@dataclass(frozen=True)
class _Failure:
    problem: str
    since_s: float
    wait_s: float
    retry_s: float  # by the monotonic clock
    urgent_waiting: int


class Courier:
    def __init__(self, destination: Destination, outbox: Outbox) -> None:
        self._destination, self._outbox = destination, outbox
        self._sent_s: dict[str, deque[float]] = defaultdict(lambda: deque(maxlen=_STORM_MESSAGES))  # by topic
        self._failure: _Failure | None = None

    @property
    def delivery(self) -> Delivery:
        failure = self._failure
        problem = failure.problem if failure else self._outbox.trouble
        return Delivery(
            self._destination.name, len(self._outbox.waiting), problem, failure.since_s if failure else None
        )

    def send_next(self, now_s: float) -> bool:
        """Whether a message was due and went. `now_s` is by the monotonic clock."""
        waiting = self._outbox.waiting
        urgent = [notice for notice in waiting if notice.matter is Matter.NO_MOVEMENT]
        if self._failure and now_s < self._failure.retry_s and len(urgent) <= self._failure.urgent_waiting:
            return False
        notices = urgent[:1] or self._due(waiting, now_s)
        if not notices:
            return False
        message = wording.single(notices[0]) if len(notices) == 1 else wording.digest(notices, self._destination.room)
        if problem := self._destination.send(message):
            self._failed(problem, now_s, len(urgent))
            return False
        self._outbox.delivered(notices)
        if not urgent:
            for topic in set(map(_topic, notices)):
                self._sent_s[topic].append(now_s)
        if self._failure:
            _log.warning("notifications to destination %s are getting through again", self._destination.name)
        self._failure = None
        return True

    def _due(self, waiting: list[Notice], now_s: float) -> list[Notice]:
        """What the next message tells of."""
        topics = set(map(_topic, waiting))
        stormy = {topic for topic in topics if self._is_stormy(topic, now_s)}
        if not stormy and len(waiting) <= _MOST_ONE_BY_ONE:
            return waiting[:1]
        calm = [notice for notice in waiting if _topic(notice) not in stormy]
        if stormy and 0 < len(calm) <= _MOST_ONE_BY_ONE:
            return calm[:1]  # news must not be buried in a digest of something else
        rested = any(now_s - self._sent_s[topic][-1] >= _gap_s(topic) for topic in stormy)
        if not (calm or rested or len(waiting) >= _MOST_IN_A_DIGEST):
            return []
        breaker_first = sorted(waiting, key=lambda notice: _topic(notice) != _BREAKER_TOPIC)
        return breaker_first[:_MOST_IN_A_DIGEST]

    def _is_stormy(self, topic: str, now_s: float) -> bool:
        sent_s = self._sent_s[topic]
        return len(sent_s) == _STORM_MESSAGES and now_s - sent_s[0] < _STORM_WINDOW_S

    def _failed(self, problem: str, now_s: float, urgent_waiting: int) -> None:
        before = self._failure
        if before is None:
            _log.error("notifications to destination %s are failing: %s", self._destination.name, problem)
        wait_s = min(2 * before.wait_s, _LONGEST_RETRY_S) if before else _FIRST_RETRY_S
        since_s = before.since_s if before else time.time()
        self._failure = _Failure(problem, since_s, wait_s, now_s + wait_s, urgent_waiting)


def _topic(notice: Notice) -> str:
    return _BREAKER_TOPIC if notice.alarm.kind == "breaker" else notice.alarm.key


def _gap_s(topic: str) -> float:
    return BREAKER_GAP_S if topic == _BREAKER_TOPIC else MONITOR_GAP_S
