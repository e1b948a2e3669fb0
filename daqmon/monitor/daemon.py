"""Start-up, the main loop and shutdown."""

import shutil
import signal
import threading
import time
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path

from daqmon import __version__
from daqmon.archive import events
from daqmon.base.errors import DaqmonError
from daqmon.base.text import printable
from daqmon.config import Config
from daqmon.domain.capture import FIELD_SOURCE, Capture
from daqmon.monitor.acquisition import Acquisition
from daqmon.monitor.alarm_board import AlarmBoard
from daqmon.monitor.inbox import Inbox
from daqmon.monitor.judge import Judge
from daqmon.monitor.ledger import Ledger
from daqmon.monitor.log import LogOutput
from daqmon.monitor.messages import DEVICE, Armed, Condition, Ended, Gap, Message, Retrying, Watched
from daqmon.monitor.pipeline import LOST, Pipeline
from daqmon.monitor.stream import Stream
from daqmon.monitor.systemd import notify
from daqmon.rig.description import Rig
from daqmon.status.pulse import Pulse, PulseWriter, last_source, read_pulse

_CHORES_S = 0.5
_STOP_WAIT_S = 10.0  # for a read that is stuck inside the driver
_CLOCK_STEP_S = 2.0
_HUNG_S = 5.0


@dataclass(frozen=True)
class Options:
    state_dir: Path
    model_file: Path | None = None
    bench_model: bool = False
    operations: int | None = None
    fast: bool = False


def run(rig: Rig, config: Config, options: Options) -> None:
    with ExitStack() as stack:
        pulse_writer = stack.enter_context(closing(PulseWriter(options.state_dir)))
        ledger = stack.enter_context(closing(Ledger(options.state_dir)))
        archived = ledger.read(events.latest_source)
        if not archived and last_source(options.state_dir) == FIELD_SOURCE:
            archived = FIELD_SOURCE  # a breaker may wait months for its first operation
        if archived and (archived == FIELD_SOURCE) != rig.in_field:
            raise DaqmonError(
                f"{options.state_dir} is for {archived} captures, and field and bench data are never mixed;"
                " give another --state-dir"
            )
        output = stack.enter_context(closing(LogOutput(config.log)))
        _Daemon(rig, config, options, ledger, pulse_writer, output).run()


class _Daemon:
    def __init__(
        self, rig: Rig, config: Config, options: Options, ledger: Ledger, pulse_writer: PulseWriter, output: LogOutput
    ) -> None:
        self._config, self._options, self._ledger = config, options, ledger
        self._pulse_writer, self._output = pulse_writer, output
        self._log = output.bind(config.breaker, rig.device.source, rig.simulated)
        self._pulse = Pulse(
            breaker=config.breaker, design=config.design, source=rig.device.source, simulated=rig.simulated
        )
        self._inbox = Inbox(wait_for_room=options.fast)
        self._stream = Stream(rig, config, self._inbox, options.operations)
        self._acquisition = Acquisition(rig.device, self._stream, self._inbox, config.device.retry_s)
        self._board = AlarmBoard(ledger, self._log)
        self._judge = Judge(rig, ledger, self._board, self._log)
        self._pipeline = Pipeline(options.state_dir, ledger, self._judge, self._board, self._log)
        self._heartbeat_due_s = time.monotonic() + config.log.heartbeat_s
        self._clock_offset_s = time.time() - time.monotonic()
        self._samples_at_last_feed = self._lines_dropped = 0
        self._last_feed_s = time.monotonic()

    def run(self) -> None:
        stopping = self._acquisition.stopping
        for number in (signal.SIGTERM, signal.SIGINT):
            # From another thread, since a second signal inside Event.set would deadlock on its lock.
            signal.signal(number, lambda *_: threading.Thread(target=stopping.set).start())
        self._log.info("starting", version=__version__, state_dir=str(self._options.state_dir))
        before = read_pulse(self._options.state_dir)
        self._board.start(before)
        self._pulse.watched_until_s = before.watched_until_s if before else None
        self._write_pulse()
        if self._options.bench_model:
            self._judge.start(self._options.model_file, self._config)
            self._acquisition.start()
        else:
            # A real breaker does not wait, so listening comes first, and captures queue while the model loads.
            self._acquisition.start()
            self._judge.start(self._options.model_file, None)
        self._pipeline.recover()
        self._shut_down(self._loop())

    def _loop(self) -> Ended:
        chores_due_s, give_up_s = 0.0, float("inf")
        while time.monotonic() < give_up_s or not self._inbox.is_empty():
            message = self._inbox.get(_CHORES_S)
            if isinstance(message, Ended):
                return message
            if message:
                self._handle(message)
            if time.monotonic() >= chores_due_s:
                self._chores()
                chores_due_s = time.monotonic() + _CHORES_S * 0.9
            if self._acquisition.stopping.is_set():
                give_up_s = min(give_up_s, time.monotonic() + _STOP_WAIT_S)
        return Ended(self._stream.blind_from_s, None)

    def _handle(self, message: Message) -> None:
        match message:
            case Capture():
                self._pipeline.record(message)
                self._watched(message.context.time_s)
            case Watched(time_s):
                self._watched(time_s)
            case Armed(time_s, device):
                self._board.armed(time_s)
                self._watched(time_s)
                self._pulse.armed = True
                self._write_pulse()
                self._log.info("armed", device=device, model=str(self._judge.status))
                notify("READY=1\nSTATUS=armed")
            case Condition():
                self._board.set(message)
                if message.key == DEVICE:
                    self._pulse.armed = False
                    notify(f"STATUS={printable(str(message.problem))}")
            case Retrying(problem, wait_s):
                self._log.warning("retrying", wait_s=wait_s, reason=problem)
            case Gap():
                self._board.gap(message)

    def _watched(self, time_s: float) -> None:
        # What waits for the archive would die with the process, so that time does not count as watched yet.
        if not self._ledger.trouble:
            self._pulse.watched_until_s = time_s

    def _chores(self) -> None:
        self._watch_samples()
        self._tend_archive()
        self._judge.refresh()
        self._board.refresh()
        if self._judge.model:
            for watch, noise_g in zip(self._stream.watches, self._judge.model.rest_noise_g, strict=True):
                watch.usual_noise_g = noise_g or watch.usual_noise_g
        self._check_host()
        self._write_pulse()
        if time.monotonic() >= self._heartbeat_due_s:
            self._heartbeat()

    def _watch_samples(self) -> None:
        """A read can hang inside the driver, past its own timeout. Only systemd's watchdog can end that."""
        if self._stream.samples_read > self._samples_at_last_feed:
            self._samples_at_last_feed, self._last_feed_s = self._stream.samples_read, time.monotonic()
            notify("WATCHDOG=1")
        hung = self._pulse.armed and self._inbox.is_empty() and time.monotonic() - self._last_feed_s > _HUNG_S
        problem = "the driver has stopped answering; restart the daemon, and power-cycle the chassis if this recurs"
        time_s = self._stream.blind_from_s if hung else time.time()
        self._board.set(Condition("hang", problem if hung else None, time_s, blinding=True))

    def _tend_archive(self) -> None:
        if self._ledger.migration_backup:
            self._log.info("migrated", backup=str(self._ledger.migration_backup))
            self._ledger.migration_backup = None
        self._ledger.check_file()
        if self._ledger.trouble:
            self._board.set(Condition("archive", f"{self._ledger.trouble}; captures are held", time.time()))
            if self._ledger.retry():
                self._board.set(Condition("archive", None, time.time()))
                self._board.set(Condition(LOST, None, time.time()))
                self._pipeline.recover()

    def _check_host(self) -> None:
        with suppress(OSError):
            free_mb = shutil.disk_usage(self._options.state_dir).free / 1e6
            low = f"only {free_mb:.0f} MB of disk is free" if free_mb < self._config.limits.free_disk_mb else None
            self._board.set(Condition("disk", low, time.time(), critical=False))
        offset_s = time.time() - time.monotonic()
        if abs(offset_s - self._clock_offset_s) > _CLOCK_STEP_S:
            self._log.warning("clock stepped", by_s=round(offset_s - self._clock_offset_s))
        self._clock_offset_s = offset_s
        if self._output.dropped > self._lines_dropped:
            problem = "log lines are being dropped: the reader is blocked or the log file cannot be written"
            self._board.set(Condition("log", problem, time.time(), critical=False))

    def _heartbeat(self) -> None:
        self._heartbeat_due_s = time.monotonic() + self._config.log.heartbeat_s
        if self._output.dropped == self._lines_dropped:
            self._board.set(Condition("log", None, time.time()))
        self._lines_dropped = self._output.dropped
        alarms = self._board.open
        (self._log.warning if alarms or not self._pulse.armed else self._log.info)(
            "heartbeat",
            armed=self._pulse.armed,
            operations=self._pipeline.operations,
            model=str(self._judge.status),
            alarms=[f"{alarm.subject}: {alarm.message}" for alarm in alarms],
        )

    def _write_pulse(self) -> None:
        self._pulse.model_status = self._judge.status
        self._pulse.sensors = [watch.levels for watch in self._stream.watches]
        self._pulse.alarms, self._pulse.last_event_s = self._board.open, self._board.last_event_s
        self._pulse_writer.write(self._pulse)

    def _shut_down(self, ended: Ended) -> None:
        notify("STOPPING=1")
        self._board.stop(ended.time_s)
        for _ in range(5):
            self._tend_archive()
        self._board.refresh()
        self._watched(ended.time_s)
        self._pulse.armed, self._pulse.stopped = False, True
        self._write_pulse()
        error = ended.error
        if self._ledger.trouble and not error:
            lost = self._pipeline.only_in_memory
            fate = f"{lost} capture(s) could not be saved" if lost else "any captures wait in the rescue folder"
            error = DaqmonError(f"{self._ledger.trouble}; {fate}")
        log = self._log.error if error else self._log.info
        log("shutdown", operations=self._pipeline.operations, reason=error and str(error))
        if error:
            raise error
