"""IEC 104's spontaneous messages: each master's queue of changes, and their delivery on one connection."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import deepcopy
from functools import partial

from hat.drivers.iec60870 import apci

from daqmon.outputs.event_log import Cursor, PointChange
from daqmon.outputs.iec104 import objects
from daqmon.outputs.iec104.settings import Iec104Settings
from daqmon.outputs.poller import Poller

_ANY_MASTER = "IEC 104"  # the queue of what no master has acknowledged, from which a new one starts
_MOST_QUEUES = 64
_Message = tuple[bytes, Callable[[], None]]  # an ASDU, and what to do when it is acknowledged


def _name(hosts: Sequence[str]) -> str:
    return f"{_ANY_MASTER} {hosts[0]}"


def master_names(settings: Iec104Settings) -> list[str]:
    """The names of the masters' queues in the event log."""
    return [_ANY_MASTER, *map(_name, settings.masters)]


class Station:
    """The IEC 104 station's state that outlasts a connection."""

    def __init__(self, poller: Poller, settings: Iec104Settings) -> None:
        self.poller, self.address = poller, settings.common_address
        self.initialised: set[str] = set()  # the queues whose masters have acknowledged the end of initialisation
        self._names = {host: _name(hosts) for hosts in settings.masters for host in hosts}

    def queue_name(self, host: str) -> str:
        """The queue of the master at an IP address. One that was not configured gets its own at its first start."""
        name, cursors = self._names.get(host, _name([host])), self.poller.log.cursors
        if name not in cursors and len(cursors) < _MOST_QUEUES:
            cursors[name] = deepcopy(cursors[_ANY_MASTER])
        return name if name in cursors else _ANY_MASTER


class EventSender:
    """Sends each change once on a connection, while data transfer is started."""

    def __init__(self, station: Station, link: apci.Connection, host: str) -> None:
        self._station, self._link, self._host = station, link, host
        self._cursors: list[Cursor] = []  # the master's, and that of any master; none before the first start
        self._is_started = False
        self._sent_serial = self._sent_losses = 0
        self._discarded: list[_Message] = []  # the library discards what it has not sent when transfer stops

    def on_transfer_switched(self, is_started: bool) -> None:
        """Handle STARTDT or STOPDT. On a start, send whatever the master has not acknowledged."""
        was_started, self._is_started = self._is_started, is_started
        if was_started or not is_started:
            return
        station, log = self._station, self._station.poller.log
        name = station.queue_name(self._host)
        if not self._cursors and name not in station.initialised:
            self._queue((objects.end_of_initialisation(station.address), partial(station.initialised.add, name)))
        self._cursors = [log.cursors[name], log.cursors[_ANY_MASTER]]
        self._sent_losses = max(self._sent_losses, self._cursors[0].confirmed_losses)
        self._send_after(self._cursors[0])

    def send_new_changes(self) -> None:
        if self._is_started and self._link.is_open:
            self._send_after(Cursor())  # blank, so that another connection of the same master takes none from this one

    def _send_after(self, cursor: Cursor) -> None:
        log, address, losses = self._station.poller.log, self._station.address, self._cursors[0].losses
        messages, self._discarded = self._discarded, []
        if losses > self._sent_losses:
            messages.append((objects.events_lost(address, True), lambda: None))
            messages.append((objects.events_lost(address, False), partial(self._confirm_losses, self._loss_counts())))
        for change in log.unconfirmed(cursor, self._sent_serial):
            messages.append((objects.spontaneous(address, change.reading), partial(self._confirm, change)))
        self._sent_serial, self._sent_losses = log.serial, losses
        for message in messages:
            self._queue(message)

    def _queue(self, message: _Message) -> None:
        # A task for each, since a master may take ten seconds to acknowledge one. They start in order.
        self._link.async_group.spawn(self._send, message)

    async def _send(self, message: _Message) -> None:
        asdu, on_acknowledged = message
        with suppress(ConnectionError):
            try:
                await self._link.send(asdu, wait_ack=True)
                on_acknowledged()
            except apci.ConnectionDisabledError:
                self._discarded.append(message)
                self.send_new_changes()  # in case transfer has been started again already

    def _loss_counts(self) -> list[int]:
        return [cursor.losses for cursor in self._cursors]

    def _confirm_losses(self, counts: list[int]) -> None:
        for cursor, losses in zip(self._cursors, counts, strict=True):
            cursor.confirm_losses(losses)

    def _confirm(self, change: PointChange) -> None:
        for cursor in self._cursors:
            cursor.confirm(change)
