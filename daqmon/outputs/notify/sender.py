"""Deliver the notices in an outbox: singly as a rule, as digests in a storm, and again after a failure."""

import logging
import time
from collections import Counter, defaultdict, deque
from dataclasses import dataclass

from daqmon.outputs.notify import messages
from daqmon.outputs.notify.destination import Destination
from daqmon.outputs.notify.messages import Notice, NoticeCategory
from daqmon.outputs.notify.outbox import Outbox
from daqmon.status.concerns import Delivery

_log = logging.getLogger(__name__)

# A storm is this many messages on one topic within the hour. The breaker is one topic, and so is each monitor alarm.
_STORM_MESSAGES, _STORM_WINDOW_S = 6, 3_600.0
BREAKER_GAP_S, MONITOR_GAP_S = 15.0, 300.0  # between digests, in a storm
_MOST_ONE_BY_ONE = 5  # more than this, waiting together, are a storm too
_MOST_IN_A_DIGEST = 80  # of the longest notices, about what e-mail and webhooks take in one message
_FIRST_RETRY_S, _LONGEST_RETRY_S = 1.0, 30.0
_OVERTAKE_AFTER_S = 10.0  # of failures, so that a short outage keeps the messages in order
_BREAKER_TOPIC = ""


@dataclass(frozen=True)
class _Backoff:
    wait_s: float
    retry_s: float  # by the monotonic clock
    began_s: float
    waiting_count: int  # one more notice ends the wait


class Sender:
    """Sends one outbox to one destination.

    A failure may be the link's or the message's own, so when it lasts, another notice is tried after each attempt. If
    that gets through and the first still fails, the first is being rejected. It is then retried alone, when nothing
    else is due, and so holds up no other.
    """

    def __init__(self, destination: Destination, outbox: Outbox) -> None:
        self._destination, self._outbox = destination, outbox
        self._sent_s: dict[str, deque[float]] = defaultdict(lambda: deque(maxlen=_STORM_MESSAGES))  # by topic
        self._backoff: _Backoff | None = None
        self._failure: tuple[str, float] | None = None  # the latest problem, and when the failures began
        self._failed_attempts: Counter[str] = Counter()  # by fingerprint
        self._rejected: set[str] = set()  # fingerprints

    @property
    def delivery(self) -> Delivery:
        """The state of delivery to this destination."""
        problem, since_s = self._failure or (self._destination.problem or self._outbox.problem, None)
        return Delivery(self._destination.name, len(self._outbox.waiting), problem, since_s)

    def send_next(self, now_s: float) -> bool:
        """Send the next message that is due, and return whether one went. `now_s` is by the monotonic clock."""
        waiting = self._outbox.waiting
        if self._backoff and now_s < self._backoff.retry_s and len(waiting) <= self._backoff.waiting_count:
            return False
        notices = self._choose(waiting, now_s)
        if not notices:
            return False
        if self._send(notices, now_s) or self._overtake(notices, waiting, now_s):
            return True
        self._back_off(len(waiting), now_s)
        return False

    def _choose(self, waiting: list[Notice], now_s: float) -> list[Notice]:
        """The notices for the next message: an urgent one, else those that are due, else a rejected one."""
        not_rejected = self._not_rejected(waiting)
        urgent = [notice for notice in not_rejected if _is_urgent(notice)]
        if urgent:
            return urgent[:1]
        if due := self._due(not_rejected, now_s):
            return due
        return self._least_tried([notice for notice in waiting if notice.fingerprint in self._rejected])

    def _overtake(self, failed: list[Notice], waiting: list[Notice], now_s: float) -> bool:
        """After lasting failures, try another notice, and return whether it went.

        If it did, and the `failed` ones still fail, they are marked as rejected.
        """
        failing_for_s = now_s - self._backoff.began_s if self._backoff else 0
        if failing_for_s < _OVERTAKE_AFTER_S or failed[0].fingerprint in self._rejected:
            return False
        # The end of a failure or a defect is never tried ahead of its beginning.
        other = self._least_tried([one for one in self._not_rejected(waiting) if not one.is_end and [one] != failed])
        if not other or not self._send(other, now_s):
            return False
        rest = [notice for notice in failed if notice not in other]
        if not self._send(rest, now_s):
            self._rejected |= {notice.fingerprint for notice in rest}
        return True

    def _back_off(self, waiting_count: int, now_s: float) -> None:
        """Wait before the next attempt, twice as long as the last time."""
        wait_s, began_s = _FIRST_RETRY_S, now_s
        if self._backoff:
            wait_s, began_s = min(2 * self._backoff.wait_s, _LONGEST_RETRY_S), self._backoff.began_s
        self._backoff = _Backoff(wait_s, now_s + wait_s, began_s, waiting_count)

    def _not_rejected(self, notices: list[Notice]) -> list[Notice]:
        return [notice for notice in notices if notice.fingerprint not in self._rejected]

    def _least_tried(self, notices: list[Notice]) -> list[Notice]:
        return sorted(notices, key=lambda notice: self._failed_attempts[notice.fingerprint])[:1]

    def _send(self, notices: list[Notice], now_s: float) -> bool:
        name, fingerprints = self._destination.name, {notice.fingerprint for notice in notices}
        if len(notices) == 1:
            message = messages.single(notices[0])
        else:
            message = messages.digest(notices, self._destination.most_characters)
        dropped = self._outbox.stored.dropped
        if problem := self._destination.send(messages.with_loss(message, dropped)):
            if self._failure is None:
                _log.error("notifications to destination %s are failing: %s", name, problem)
            self._failure = (problem, self._failure[1] if self._failure else time.time())
            self._failed_attempts.update(fingerprints)
            self._forget_all_but_waiting()
            return False
        self._outbox.remove_delivered(notices, dropped)
        self._backoff = None
        self._forget_all_but_waiting()
        for topic in {_topic(notice) for notice in notices if not _is_urgent(notice)}:
            self._sent_s[topic].append(now_s)
        if self._failure and not self._failed_attempts:
            _log.warning("notifications to destination %s are getting through again", name)
            self._failure = None
        return True

    def _forget_all_but_waiting(self) -> None:
        """Forget the failures of notices that have been delivered, or dropped from a full outbox."""
        for gone in self._failed_attempts.keys() - {notice.fingerprint for notice in self._outbox.waiting}:
            del self._failed_attempts[gone]
            self._rejected.discard(gone)

    def _due(self, waiting: list[Notice], now_s: float) -> list[Notice]:
        """The notices for the next message: one, several for a digest, or none while a storm's gap lasts."""
        in_storm = {topic for topic in set(map(_topic, waiting)) if self._is_in_storm(topic, now_s)}
        if not in_storm and len(waiting) <= _MOST_ONE_BY_ONE:
            return waiting[:1]
        others = [notice for notice in waiting if _topic(notice) not in in_storm]
        if in_storm and 0 < len(others) <= _MOST_ONE_BY_ONE:
            return others[:1]  # a new topic must not be hidden in a digest of something else
        gap_is_over = any(now_s - self._sent_s[topic][-1] >= _gap_s(topic) for topic in in_storm)
        if not (others or gap_is_over or len(waiting) >= _MOST_IN_A_DIGEST):
            return []
        breaker_first = sorted(waiting, key=lambda notice: _topic(notice) != _BREAKER_TOPIC)
        return breaker_first[:_MOST_IN_A_DIGEST]

    def _is_in_storm(self, topic: str, now_s: float) -> bool:
        sent_s = self._sent_s[topic]
        return len(sent_s) == _STORM_MESSAGES and now_s - sent_s[0] < _STORM_WINDOW_S


def _is_urgent(notice: Notice) -> bool:
    return notice.category is NoticeCategory.NO_MOVEMENT


def _topic(notice: Notice) -> str:
    return _BREAKER_TOPIC if notice.alarm.kind == "breaker" else notice.alarm.key


def _gap_s(topic: str) -> float:
    return BREAKER_GAP_S if topic == _BREAKER_TOPIC else MONITOR_GAP_S
