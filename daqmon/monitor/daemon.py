"""Start-up, the main loop and shutdown."""

import gc
import math
import signal
import threading
import time
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path

from daqmon import __version__
from daqmon.archive import audit, events
from daqmon.base.errors import DaqmonError
from daqmon.base.system import notify
from daqmon.base.text import printable
from daqmon.condition.record import read_record
from daqmon.condition.rules import Record, condition_of
from daqmon.config import Config
from daqmon.domain.alarm import Alarm
from daqmon.domain.capture import REPLAY_SOURCE, Capture, is_field_source
from daqmon.monitor.acquisition import Acquisition, Stream
from daqmon.monitor.active_model import ActiveModel, LoadedModel
from daqmon.monitor.alarm_board import AlarmBoard
from daqmon.monitor.capture_store import LOST, CaptureStore
from daqmon.monitor.continuity import Continuity
from daqmon.monitor.host_watch import ClockWatch, HostWatch
from daqmon.monitor.log import Log
from daqmon.monitor.log_lines import CHANGE_THE_CONDITION, log_actions, log_heartbeat
from daqmon.monitor.messages import DEVICE, AlarmChange, Armed, Ended, Gap, Inbox, Message, Retrying, Watched
from daqmon.monitor.pipeline import Pipeline
from daqmon.monitor.recharge_watch import RechargeWatch
from daqmon.monitor.write_queue import WriteQueue
from daqmon.rig.configured import Rig
from daqmon.status.status_file import UNWRITABLE, DaemonStatus, StatusFileWriter, last_source, read_status
from daqmon_drivers.trigger.recharge import Recharge

_CHECK_INTERVAL_S = 0.5
_STOP_WAIT_S = 10.0  # for a read that is stuck inside the driver
_LAST_ATTEMPTS = 4  # on an archive in trouble, before the process ends
_HUNG_S = 5.0
_EXERCISE_CHECK_S = 60.0


@dataclass(frozen=True)
class RunOptions:
    """The options of `daqmon run` that are not in the configuration."""

    state_dir: Path
    pinned_model: LoadedModel | None = None
    bench_model: bool = False
    operations: int | None = None
    fast: bool = False


def run(rig: Rig, config: Config, options: RunOptions) -> None:
    """Run the daemon until it is stopped or its source of samples ends."""
    with ExitStack() as stack:
        status_writer = stack.enter_context(closing(StatusFileWriter(options.state_dir)))
        writes = stack.enter_context(closing(WriteQueue(options.state_dir)))
        archived = writes.read(events.latest_source)
        if not archived and is_field_source(last := last_source(options.state_dir)):
            archived = last  # a breaker may wait months for its first operation
        if archived and is_field_source(archived) != rig.in_field:
            raise DaqmonError(
                f"{options.state_dir} is for {archived} captures, and field and bench data are never mixed;"
                " give another --state-dir"
            )
        log = stack.enter_context(closing(Log(config.log, config.breaker, rig.device.source, rig.simulated)))
        _Daemon(rig, config, options, writes, status_writer, log).run()


class _Daemon:
    """The main thread, which handles the acquisition thread's messages and the periodic checks."""

    def __init__(
        self, rig: Rig, config: Config, options: RunOptions, writes: WriteQueue, writer: StatusFileWriter, log: Log
    ) -> None:
        self._config, self._options, self._writes = config, options, writes
        self._status_writer, self._log = writer, log
        self._status = DaemonStatus(
            breaker=config.breaker, design=config.design, source=rig.device.source, simulated=rig.simulated
        )
        self._status.model_table = config.model_table
        self._status.exercise_days = config.limits.exercise_days
        self._inbox = Inbox(wait_for_room=options.fast)
        self._stream = Stream(rig, config, self._inbox, options.operations)
        self._acquisition = Acquisition(rig.device, self._stream, self._inbox, config.device.retry_s)
        self._before = read_status(options.state_dir)
        self._status.logged_audit_id = self._before.logged_audit_id if self._before else None
        if self._before and rig.in_field:
            self._stream.restore_cable_faults(self._before.cable_faults)
        is_original = self._before is not None and self._before.file_id in (None, writer.file_id)
        self._continuity = Continuity.after(self._before, is_original)
        self._board = AlarmBoard(writes, self._log, self._continuity)
        self._model = ActiveModel(rig, config, writes, self._board, self._log)
        self._store = CaptureStore(options.state_dir, writes, self._board, self._log)
        self._pipeline = Pipeline(rig.sensors, config, writes, self._store, self._model, self._board, self._log)
        self._recharges = RechargeWatch(writes, self._board, self._log)
        self._host = HostWatch(options.state_dir, config.limits.free_disk_mb, log)
        self._clock = ClockWatch(writes, self._log)
        self._heartbeat_due_s = time.monotonic() + config.log.heartbeat_s
        self._exercise_due_s = math.inf if rig.device.source == REPLAY_SOURCE else 0.0
        self._samples_at_last_feed = 0
        self._last_feed_s = time.monotonic()
        self._device_failed_s: float | None = None

    def run(self) -> None:
        stopping = self._acquisition.stopping
        for number in (signal.SIGTERM, signal.SIGINT):
            # From another thread, since a second signal inside Event.set would deadlock on its lock.
            signal.signal(number, lambda *_: threading.Thread(target=stopping.set).start())
        self._log.info("starting", version=__version__, state_dir=str(self._options.state_dir))
        self._board.start(self._before)
        self._clock.start()
        self._log_actions()
        self._write_status()
        # Whoever reads a line and then asks for the status must find what the line told, even after a crash.
        self._log.before_each_line = self._write_status
        if self._options.bench_model:
            self._model.start(self._options.pinned_model, is_bench=True)
            self._acquisition.start()
        else:
            # A real breaker does not wait, so listening comes first, and captures queue while the model loads.
            self._acquisition.start()
            self._model.start(self._options.pinned_model, is_bench=False)
        self._recover()
        self._pipeline.refresh()  # while the sensors settle, so that no verdict waits for it once the log says `armed`
        if not gc.get_freeze_count():
            gc.freeze()  # or a full collection would search all that has been loaded, and hold a verdict up
        self._shut_down(self._loop())

    def _loop(self) -> Ended:
        checks_due_s, give_up_s = 0.0, float("inf")
        while time.monotonic() < give_up_s or not self._inbox.is_empty():
            message = self._inbox.get(_CHECK_INTERVAL_S)
            if isinstance(message, Ended):
                return message
            if message:
                self._handle(message)
            if time.monotonic() >= checks_due_s:
                self._periodic_checks()
                checks_due_s = time.monotonic() + _CHECK_INTERVAL_S * 0.9
            if self._acquisition.stopping.is_set():
                give_up_s = min(give_up_s, time.monotonic() + _STOP_WAIT_S)
        return Ended(self._stream.blind_from_s, None)

    def _handle(self, message: Message) -> None:
        match message:
            case Capture():
                self._writes.check_file()
                self._board.notice_breaks()
                self._pipeline.record(message)
                self._watched(message.context.time_s)
                self._save_status()
            case Watched(time_s, sample):
                self._pipeline.watched(sample)
                self._watched(time_s)
                self._save_status()
            case Recharge():
                self._recharges.record(message)
            case Armed(time_s, device, notes):
                if self._device_failed_s is not None:
                    self._pipeline.skipped(time_s - self._device_failed_s)
                    self._device_failed_s = None
                self._status.armed = True
                self._board.armed(time_s)
                self._watched(time_s)
                self._log.info("armed", device=device, model=str(self._model.status), notes=list(notes))
                notify("READY=1\nSTATUS=armed")
            case Alarm():
                self._board.latch(message)
            case AlarmChange():
                if message.key == DEVICE:
                    self._status.armed = False
                    self._device_failed_s = self._device_failed_s or message.time_s
                    notify(f"STATUS={printable(str(message.problem))}")
                self._board.set(message)
            case Retrying(problem, wait_s):
                self._log.warning("retrying", wait_s=wait_s, reason=problem)
            case Gap():
                self._pipeline.skipped(message.end_s - message.start_s)
                self._board.gap(message)

    def _save_status(self) -> None:
        """Write the status file now, so that a new id or alarm outlives whatever happens to the archive next."""
        self._board.refresh()
        self._write_status()

    def _watched(self, time_s: float) -> None:
        # What waits for the archive would die with the process, so that time does not count as watched yet.
        if not self._writes.trouble:
            self._continuity.watched_until_s = time_s

    def _periodic_checks(self) -> None:
        self._watch_samples()
        self._check_lock()
        self._check_archive()
        self._log_actions()
        if self._inbox.is_empty():
            self._pipeline.stop_waiting_if_stalled()
            self._check_clock()
        if self._model.model:
            for watch, noise_g in zip(self._stream.watches, self._model.model.rest_noise_g, strict=True):
                watch.usual_noise_g = noise_g or watch.usual_noise_g
        if time.monotonic() >= self._exercise_due_s and not self._writes.trouble:
            self._exercise_due_s = time.monotonic() + _EXERCISE_CHECK_S
            self._board.warn_when_exercise_is_due(self._config.limits.exercise_days)
        for change in self._host.check():
            self._board.set(change)
        self._write_status()
        if time.monotonic() >= self._heartbeat_due_s:
            self._heartbeat()

    def _watch_samples(self) -> None:
        """Feed the watchdog while samples arrive, and raise an alarm when they stop.

        A read can hang inside the driver, past its own timeout. Only systemd's watchdog can end that.
        """
        if self._stream.samples_read > self._samples_at_last_feed:
            self._samples_at_last_feed, self._last_feed_s = self._stream.samples_read, time.monotonic()
            notify("WATCHDOG=1")
        hung = self._status.armed and self._inbox.is_empty() and time.monotonic() - self._last_feed_s > _HUNG_S
        problem = "the driver has stopped answering; restart the daemon, and power-cycle the chassis if this recurs"
        time_s = self._stream.blind_from_s if hung else time.time()
        self._board.set(AlarmChange("hang", problem if hung else None, time_s, blinding=True))

    def _check_clock(self) -> None:
        step_s = self._clock.check()
        if self._device_failed_s is not None:
            self._device_failed_s += step_s

    def _check_lock(self) -> None:
        """Reopen a status file that was moved or read-only. If another daemon has taken it, this one ends."""
        problem = None
        if not self._status_writer.is_in_place():
            try:
                before = self._status_writer.file_id
                self._status_writer.open_again()
                if before not in (None, self._status_writer.file_id):
                    self._log.warning("state directory moved", state_dir=str(self._options.state_dir))
            except OSError as error:
                problem = (
                    f"{self._options.state_dir} cannot be written: {error.strerror}; check the disk and the folder"
                )
        self._board.set(AlarmChange(UNWRITABLE, problem, time.time()))

    def _check_archive(self) -> None:
        if self._writes.migration_backup:
            self._log.info("migrated", backup=str(self._writes.migration_backup))
            self._writes.migration_backup = None
        self._writes.check_file()
        if self._writes.trouble:
            self._report_archive()
            if self._writes.retry(self._board.refresh):
                self._board.set(LOST.ends(time.time()))
                self._recover()
        self._pipeline.refresh()
        self._board.end_maintenance_when_due()
        self._board.refresh()
        # Only now, or an archive that opens and then fails one of those reads would flap the alarm.
        self._report_archive()

    def _recover(self) -> None:
        self._pipeline.recover()
        self._board.save_held()

    def _report_archive(self) -> None:
        trouble = self._writes.trouble
        self._board.set(
            AlarmChange("archive", f"{trouble}; captures are held" if trouble else self._writes.damage, time.time())
        )
        self._board.set(AlarmChange("software", self._writes.software_fault, time.time()))

    def _heartbeat(self) -> None:
        self._heartbeat_due_s = time.monotonic() + self._config.log.heartbeat_s
        for change in self._host.at_heartbeat():
            self._board.set(change)
        self._write_status()
        known = self._status.known_defects
        record = self._writes.read(lambda db: read_record(db, known)) or Record(defects=known)
        condition = condition_of(replace(record, trouble=self._writes.trouble))
        log_heartbeat(self._log, self._status, condition, self._pipeline.operations)

    def _log_actions(self) -> None:
        """Log the audit trail's new entries, with any from while the daemon was down."""
        logged_id = self._status.logged_audit_id
        if logged_id is not None and (entries := self._writes.read(lambda db: audit.entries(db, logged_id))):
            log_actions(self._log, entries)
            self._status.logged_audit_id = entries[-1].id
            if any(entry.action in CHANGE_THE_CONDITION for entry in entries):
                self._heartbeat_due_s = 0.0
        elif (last_id := self._writes.read(audit.last_id)) is not None:
            # A first run tells of nothing earlier, and a restored archive may have fewer entries.
            self._status.logged_audit_id = last_id if logged_id is None else min(logged_id, last_id)

    def _write_status(self) -> None:
        self._status.model_status = self._model.status
        self._status.sensors = [watch.levels for watch in self._stream.watches]
        self._status.live = self._stream.meter.levels
        self._status.cable_faults = self._stream.cable_faults
        self._status.alarms = self._board.open
        self._continuity.copy_to(self._status)
        self._status_writer.write(self._status)

    def _shut_down(self, ended: Ended) -> None:
        notify("STOPPING=1")
        self._pipeline.watched(self._stream.samples_read)
        self._pipeline.finish()
        self._board.stop(ended.time_s)
        for _ in range(_LAST_ATTEMPTS):
            self._check_archive()
        self._watched(ended.time_s)
        self._status.armed, self._status.stopped = False, True
        self._write_status()
        error = ended.error
        if self._writes.trouble and not error:
            lost = self._store.only_in_memory
            fate = f"{lost} capture(s) could not be saved" if lost else "any captures wait in the rescue folder"
            error = DaqmonError(f"{self._writes.trouble}; {fate}")
        log = self._log.error if error else self._log.info
        log("shutdown", operations=self._pipeline.operations, reason=error and str(error))
        if error:
            raise error
