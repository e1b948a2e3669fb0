"""A breaker's history, judged by a real model and written beside a scripted daemon."""

from contextlib import contextmanager
from functools import lru_cache

from daqmon.archive import alarms, database, events, model_versions, verdicts
from daqmon.domain.alarm import breaker_alarm
from daqmon.domain.assessing import assess
from daqmon.domain.assessment import NOTHING_KNOWN, alarms_of
from daqmon.files.model_file import model_document
from daqmon.status.status_file import ModelState, ModelStatus
from daqmon_models.waveform import Conditions
from tests.support.processes import daqmon
from tests.support.scripted import ScriptedDaemon
from tests.support.signals import capture, made

DAY_S = 86_400
NEW_YEAR_S = 1_577_836_800  # 2020-01-01

_document = lru_cache(maxsize=8)(model_document)  # most tests store the same model


class Logbook:
    """A breaker's archived history. Its events come at noon, one a day from 1 January 2020."""

    def __init__(self, state):
        self.daemon = ScriptedDaemon(state, model_status=ModelStatus(state=ModelState.LEARNING), exercise_days=0)
        self.state, self.archive = state, self.daemon.archive
        self.model = self.version = None
        self.count = 0

    @contextmanager
    def writing(self):
        with database.opened(self.state) as db:
            db.execute("PRAGMA synchronous = OFF")
            with database.transaction(db):
                yield db

    def daqmon(self, *words, **options):
        return daqmon(*words, "--state-dir", self.state, **options)

    def offer(self, model):
        with self.writing() as db:
            return model_versions.add(db, _document(model), model_versions.Review(summary="test"), "test")

    def use(self, model):
        self.model, self.version = model, self.offer(model)
        with self.writing() as db:
            model_versions.approve(db, self.version, "test", "")
        status = ModelStatus(state=ModelState.IN_FORCE, version=self.version, method=model.settings.method)
        self.daemon.beat(model_status=status)

    @property
    def now_s(self):
        """The time of the latest event."""
        return NEW_YEAR_S + (self.count - 0.5) * DAY_S

    def add_unjudged(self, *poles, temperature_c=None, **context):
        """Archive an event, and leave it unjudged. Each pole is a condition's name, or samples."""
        self.count += 1
        signals = [made(one, 1, 100 + self.count)[0] if isinstance(one, str) else one for one in poles]
        captured = capture(*signals, time_s=self.now_s, conditions=Conditions(temperature_c=temperature_c), **context)
        with self.writing() as db:
            return events.add(db, captured)

    def judge(self, event, expectation=NOTHING_KNOWN, found=None):
        with self.writing() as db:
            found = found or assess(events.capture(db, event), self.model, expectation=expectation)
            verdicts.add(db, event, found, self.version)
            for alarm in alarms_of(found, event.time_s, event.id):
                alarms.add(db, alarm)
        return found

    def operate(self, *poles, expectation=NOTHING_KNOWN, **context):
        return self.judge(self.add_unjudged(*poles, **context), expectation)

    def repeat(self, count, condition, **context):
        """Archive the same operation several times. It is judged only once, to save time."""
        samples = made(condition, 1, 100)[0]
        found = self.operate(samples, **context)
        for _ in range(count - 1):
            self.judge(self.add_unjudged(samples, **context), found=found)

    def latch(self, key, message):
        with self.writing() as db:
            alarms.add(db, breaker_alarm(key, message, self.now_s, self.count))

    def new_baseline(self, reason):
        """Begin a baseline by the real command, and date it just after the latest event."""
        self.daqmon("baseline", "new", "--reason", reason)
        with self.writing() as db:
            db.execute("UPDATE baselines SET time_s = ? WHERE reason = ?", (self.now_s + DAY_S / 4, reason))
