"""A state directory that is kept as the daemon keeps it, by a test that decides exactly what happens and when."""

import shutil
import threading
import time
from dataclasses import replace
from functools import cache

from daqmon.archive import alarms, database, events, facts, model_versions, verdicts
from daqmon.domain.alarm import FAULT, NO_MOVEMENT, Alarm
from daqmon.domain.assessment import Assessment
from daqmon.domain.capture import Kind
from daqmon.status.archive_reader import ArchiveReader
from daqmon.status.status_file import DaemonStatus, ModelState, ModelStatus, StatusFileWriter
from daqmon_models.diagnosis import Diagnosis, Verdict
from daqmon_models.history import Experience
from daqmon_models.measures import Measures
from tests.support.signals import capture, made

_BEAT_S = 0.5


@cache
def _capture(pole_count=1):
    return capture(*[made("normal", 1)[0]] * pole_count)


def _diagnosis(fault, delay_ms):
    return Diagnosis(
        verdict=Verdict.KNOWN_FAULT if fault else Verdict.NORMAL,
        fault=fault,
        advice=fault and f"Look for {fault}.",
        evidence=(f"starts {delay_ms:+.1f} ms late",),
        measures=Measures(delay_ms=delay_ms, duration_ms=0.5, level_db=-1.0, distance=0.4),
    )


def _assessment(fault, delay_ms, poles, pole):
    diagnosis = _diagnosis(fault, delay_ms)
    channels = {name: diagnosis if name == pole else _diagnosis(None, 0.0) for name in poles}
    return Assessment(**dict(diagnosis), channels=channels)


class ScriptedDaemon:
    """Writes the archive and the status file as the daemon would, one call at a time."""

    def __init__(self, state, breaker="CB7", **daemon_status):
        self.state, self.archive, self.source = state, state / database.FILE_NAME, ArchiveReader(state)
        judging = ModelStatus(state=ModelState.IN_FORCE, version=1, method="aligned-mlc")
        usual = {"source": "ni9234", "simulated": False, "armed": True, "model_status": judging}
        self.daemon_status = DaemonStatus(breaker=breaker, **usual | daemon_status)
        self._writer, self._turn = None, threading.Lock()
        database.connect(state, "rwc").close()

    def start(self):
        self._writer, self._stopping = StatusFileWriter(self.state), threading.Event()
        self.beat()
        self._thread = threading.Thread(target=self._keep_beating, daemon=True)
        self._thread.start()
        return self

    def _keep_beating(self):
        while not self._stopping.wait(_BEAT_S):
            self.beat()

    def beat(self, **changes):
        with self._turn:
            self.daemon_status = self.daemon_status.model_copy(update=changes)
            self._writer.write(self.daemon_status)

    def hold_status(self):
        """Stop refreshing the status file, which then stays as it is until the next `beat`."""
        self._stopping.set()
        self._thread.join()

    def die(self):
        if self._writer:
            self.hold_status()
            self._writer.close()
            self._writer = None

    __enter__ = start

    def __exit__(self, *_):
        self.die()

    def write(self, change):
        with database.opened(self.state) as db:
            db.execute("PRAGMA synchronous = OFF")
            with database.transaction(db):
                return change(db)

    def operate(self, fault=None, delay_ms=0.0, time_s=None, poles="A", pole="A"):
        """Archive an operation, and latch any fault.

        The fault and delay are on `pole`; the other `poles` are normal.
        """
        context = _capture(len(poles)).context.model_copy(update={"time_s": time_s or time.time()})
        assessment = _assessment(fault, delay_ms, poles, pole)

        def store(db):
            event = events.add(db, replace(_capture(len(poles)), context=context))
            verdicts.add(db, event, assessment, None)
            if fault:
                key = NO_MOVEMENT if fault == NO_MOVEMENT else FAULT
                alarms.add(
                    db, breaker_alarm(key, assessment.summary, raised_s=event.time_s, event_id=event.id, poles=[pole])
                )
            return events.get(db, event.id)

        return self.write(store)

    def approve_model(self, pole="A"):
        """Put a model in force, of which only the limits can be read. That is all that the trend and the drift need."""
        limits = Measures(delay_ms=10, duration_ms=10, level_db=10, distance=1)
        learned = Experience(operations=0, months=0, borrowed=0, limits=limits, scatter=limits)

        def store(db):
            version = model_versions.add(db, "{}", model_versions.Review(summary="scripted"), "someone")
            model_versions.approve(db, version, "someone", "")
            facts.put_experience(db, version, [(pole, kind, learned) for kind in (Kind.OPENING, Kind.CLOSING)])

        self.write(store)

    def latch(self, alarm):
        self.write(lambda db: alarms.add(db, alarm))

    def acknowledge(self):
        closing = "UPDATE alarms SET closed_s = ?, closed_by = 'someone' WHERE kind = 'breaker' AND closed_s IS NULL"
        self.write(lambda db: db.execute(closing, (time.time(),)))

    def fail(self, key, message="the chassis is unplugged", critical=True, archived=True, shown=True):
        """Raise a monitor alarm: in the archive if `archived`, and in the status file if `shown`."""
        alarm = Alarm(kind="monitor", key=key, critical=critical, message=message, raised_s=time.time())
        if archived:
            self.latch(alarm)
        if shown:
            self.beat(alarms=[*self.daemon_status.alarms, alarm])
        return alarm

    def recover(self, key, archived=True):
        if archived:
            self.write(lambda db: alarms.clear(db, key, time.time()))
        self.beat(alarms=[alarm for alarm in self.daemon_status.alarms if alarm.key != key])

    def back_up(self):
        """Back the archive up, and return the function that restores it."""
        backup = shutil.copy(self.archive, self.state / "backup")
        return lambda: backup.replace(self.archive)

    def spoil_archive(self):
        """Make the archive unreadable, and return the function that repairs it."""
        mend, spoilt = self.back_up(), self.state / "spoilt"
        spoilt.write_bytes(b"not a database" * 100)
        spoilt.replace(self.archive)
        return mend


def breaker_alarm(key=FAULT, message="new_fault: starts late", critical=True, **fields):
    return Alarm(kind="breaker", key=key, critical=critical, message=message, **{"raised_s": time.time()} | fields)
