"""Give each closing the recharge that followed it, and warn of one that is missing or takes far too long."""

from functools import partial

from daqmon.archive import events, recharges, verdicts
from daqmon.archive.database import Db
from daqmon.archive.recharges import UsualRecharge
from daqmon.domain.alarm import RECHARGE, breaker_alarm
from daqmon.domain.assessment import Outcome
from daqmon.domain.capture import Kind
from daqmon.domain.event import Event
from daqmon.monitor.alarm_board import AlarmBoard
from daqmon.monitor.log import Log
from daqmon.monitor.write_queue import WriteQueue
from daqmon_drivers.device import RATE_HZ
from daqmon_drivers.trigger.recharge import LATEST_START, SHORTEST, Recharge

_MOST_RATIO = 1.5  # against the usual length, which leaves room for frost and a low battery


class RechargeWatch:
    """Stores, logs and checks what the stream detects after a closing."""

    def __init__(self, writes: WriteQueue, board: AlarmBoard, log: Log) -> None:
        self._writes, self._board, self._log = writes, board, log
        self._earlier_id = writes.read(events.highest_id) or 0  # each run counts its samples from 0

    def record(self, recharge: Recharge) -> None:
        closing = self._writes.read(partial(self._closing_before, recharge=recharge))
        if closing is None or (closing.maintenance and not recharge.level_g):  # crews switch the motor off
            return
        seconds = 0.0
        if recharge.level_g:
            seconds = round((recharge.ended - max(recharge.began, closing.context.trigger_sample)) / RATE_HZ, 1)
            self._log.info("recharge", id=closing.id, recharge_s=seconds)

        def write(db: Db) -> str | None:
            usual = recharges.usual(db, closing.baseline_id)
            recharges.add(db, closing, seconds, recharge.level_g)
            has_opened_since = (verdicts.last_operation_id(db, Kind.OPENING) or 0) > closing.id
            is_shared = has_opened_since or recharge.began < closing.context.trigger_sample
            return _problem(seconds, recharge.threshold_g, is_shared, usual) if usual else None

        if problem := self._writes.attempt(write):
            self._board.latch(breaker_alarm(RECHARGE, problem, closing.time_s, closing.id))

    def _closing_before(self, db: Db, recharge: Recharge) -> Event | None:
        """The closing that a recharge belongs to; None if it followed only some other operation."""
        closing_id = verdicts.last_operation_id(db, Kind.CLOSING) or 0
        if closing_id <= self._earlier_id:
            return None
        closing = events.get(db, closing_id)
        latest = recharge.ended - (SHORTEST if recharge.level_g else LATEST_START)
        is_in_time = recharge.listened_from <= closing.context.trigger_sample <= latest
        is_awaited = closing.assessment.outcome is Outcome.MOVED and closing.recharge_s is None
        return closing if is_in_time and is_awaited else None


def _problem(seconds: float, threshold_g: float, is_shared: bool, usual: UsualRecharge) -> str | None:
    """What is wrong with a recharge, on a breaker where one has always been detected.

    One that `is_shared` with an opening may be long, since a pump must then make up for both.
    """
    if not usual.shortest_s:
        return None
    usually = f"it usually takes up to {usual.longest_s:.1f} s"
    if not seconds and usual.weakest_g > threshold_g:  # or else the background may have hidden it
        return f"no recharge followed the closing; {usually}"
    if not is_shared and seconds > _MOST_RATIO * usual.longest_s:
        return f"the recharge took {seconds:.1f} s; {usually}"
    return None
