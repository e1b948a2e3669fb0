"""Whatever is done to a station, its condition is the one that the manual's rules give."""

import copy
import shutil
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from daqmon.archive import alarms, baselines, database, events, maintenance, verdicts
from daqmon.condition.actions import end_maintenance, label_events, record_repair, start_maintenance
from daqmon.domain.assessment import Assessment, alarms_of
from daqmon.domain.capture import Capture, Channel, Context
from daqmon.monitor.continuity import Continuity
from daqmon.status.health import check
from daqmon.status.status_file import FILE_NAME, DaemonStatus, read_status
from daqmon_models.diagnosis import Diagnosis
from tests.support.defects import defective_operations

DIAGNOSES = {
    "normal": Diagnosis(verdict="normal", grade="good"),
    "ungraded": Diagnosis(verdict="normal"),
    "changed": Diagnosis(verdict="normal", grade="watch", grade_reason="it has grown slower"),
    "marginal": Diagnosis(verdict="new_fault", grade="watch"),
    "fault": Diagnosis(verdict="new_fault", grade="defective"),
    "stuck": Diagnosis(verdict="known_fault", fault="no_movement"),
    "unassessed": Diagnosis(verdict="unassessed"),
}
NOT_AT_FAULT = ("normal", "sensor_problem", "test")  # `healthy` is stored as normal
RANDOM = st.randoms(use_true_random=True)  # seeded, and even: drawn values would mostly be the simplest


@dataclass
class Operation:
    """One pole's part in one event."""

    event: int
    kind: str
    shown: str | None  # None if the pole had no sensor
    label: str | None = None
    is_repaired: bool = False
    is_defect: bool = False
    was_cleared: bool = False  # a label has ended its defect
    is_backed_up: bool = False  # whether the backup has its defect, as it now stands


@dataclass
class Pole:
    """The section "Condition" of docs/operating.md, step by step. It shares no code with the product."""

    operations: list = field(default_factory=list)
    lost_defects: list = field(default_factory=list)  # that a restored backup lacks
    to_confirm: set = field(default_factory=set)  # kinds of operation
    lacks_operations: bool = False

    def operate(self, event, kind, shown):
        self.operations.append(Operation(event, kind, shown, is_defect=shown in ("fault", "stuck")))
        if shown in ("normal", "ungraded", "changed"):
            self.to_confirm.discard(kind)
        if kind == "opening":
            self.lacks_operations = False

    def label(self, event, label):
        [operation] = [one for one in self.operations if one.event == event]
        operation.label = label
        if label in NOT_AT_FAULT:
            operation.was_cleared |= operation.is_defect
            operation.is_defect = False
        elif not operation.is_repaired and (label != "undetermined" or operation.was_cleared):
            operation.is_defect, operation.was_cleared, operation.is_backed_up = True, False, False

    def repair(self, affected_kinds):
        self.to_confirm, self.lost_defects = set(affected_kinds or self.to_confirm), []
        for operation in self.operations:
            operation.is_repaired, operation.is_defect = True, False

    def defects(self):
        return [one for one in self.operations if one.is_defect] + self.lost_defects

    def watched_kinds(self):
        graded = {one.kind: one for one in self.operations if one.shown in ("normal", "changed", "marginal", "fault")}
        standing = [one for one in graded.values() if not one.is_repaired and one.label not in NOT_AT_FAULT]
        return [*self.to_confirm, *(one.kind for one in standing if one.shown in ("changed", "marginal"))]

    def grade(self):
        if self.defects():
            return "defective"
        if self.watched_kinds():
            return "watch"
        last = {one.kind: one for one in self.operations}
        is_spoilt = any(one.shown == "unassessed" or one.label == "sensor_problem" for one in last.values())
        is_spoilt |= any(one.shown == "stuck" and one.label == "test" for one in last.values())
        return "unknown" if is_spoilt or last["opening"].shown is None or self.lacks_operations else "good"


class Station(RuleBasedStateMachine):
    """A real archive and status file, kept by the daemon's own parts, beside the manual's account of them."""

    def __init__(self):
        super().__init__()
        self.state = Path(tempfile.mkdtemp())
        self.poles = {name: Pole() for name in "ABC"}
        self.events, self.backup, self.sensors = {}, None, "ABC"  # each event's poles, by its id
        self.continuity = Continuity(remembers=True)
        self.db = database.connect(self.state, "rwc")
        self.db.execute("PRAGMA synchronous = OFF")

    def teardown(self):
        self.db.close()
        shutil.rmtree(self.state)

    @initialize(choose=RANDOM)
    def commission(self, choose):
        self.archive("opening", ["normal"] * 3)
        self.back_up()
        self.operate(choose)

    @rule(choose=RANDOM)
    def operate(self, choose):
        shown = [choose.choice([*DIAGNOSES, "normal", "changed"]) for _ in self.sensors]
        self.archive(choose.choice(["opening", "opening", "closing"]), shown)

    def archive(self, kind, shown):
        shown = dict(zip(self.sensors, shown, strict=True))
        poles = {pole: DIAGNOSES[what] for pole, what in shown.items()}
        assessment = Assessment(**dict(max(poles.values(), key=lambda pole: pole.severity)), channels=poles)
        where = {"channels": tuple(Channel(name=pole) for pole in poles), "rest_noise_g": (0.0,) * len(poles)}
        context = Context(time_s=time.time(), source="ni9234", simulated=False, command=kind, **where)
        event = events.add(self.db, Capture(context, np.zeros((len(poles), 8), np.float32)))
        verdicts.add(self.db, event, assessment, None)
        for alarm in alarms_of(assessment, event.time_s, event.id):
            alarms.latch(self.db, alarm)
        self.events[event.id] = list(shown)
        for name, pole in self.poles.items():
            pole.operate(event.id, kind, shown.get(name))

    @rule(choose=RANDOM)
    def label(self, choose):
        event = choose.choice(list(self.events)[-2:])
        poles = choose.sample(self.events[event], choose.choice([1, 1, len(self.events[event])]))
        self.give_label(event, choose.choice([*NOT_AT_FAULT, "jam", "undetermined"]), poles)

    @rule(choose=RANDOM)
    def label_and_think_again(self, choose):
        """Two labels seldom fall on one event and pole by chance, and hardly ever with a backup between them."""
        event = choose.choice(list(self.events)[-2:])
        self.give_label(event, choose.choice(NOT_AT_FAULT), self.events[event])
        self.the_daemon_looks_and_the_condition_is_the_manuals()
        if is_restored := choose.random() < 0.5:
            self.back_up()
        self.give_label(event, choose.choice(["undetermined", "undetermined", "jam"]), self.events[event])
        if is_restored:
            self.the_daemon_looks_and_the_condition_is_the_manuals()
            self.restore()

    def give_label(self, event, label, poles):
        label_events(self.db, [event], label, "engineer", "", poles)
        for pole in poles:
            self.poles[pole].label(event, label)

    @rule(choose=RANDOM)
    def repair(self, choose):
        poles = choose.sample(list(self.listed()), choose.choice([0, 1, 1]))
        record_repair(self.db, "fitter", "mended", poles)
        covered = poles or list(self.poles)
        kinds = {one.kind for name in covered for one in self.poles[name].defects()}
        kinds |= {kind for name in covered if name in self.monitored() for kind in self.poles[name].watched_kinds()}
        for name in covered:
            self.poles[name].repair(kinds)

    @rule(chore=st.sampled_from(["ack", "maintenance", "baseline", "restart"]))
    def do_what_changes_nothing(self, chore):
        if chore == "ack":
            alarms.acknowledge(self.db, [], "engineer", "", [one.id for one in alarms.list_open(self.db, "breaker")])
        elif chore == "baseline":
            baselines.start(self.db, "a new sensor")
        elif chore == "restart":
            self.continuity = Continuity.after(read_status(self.state), is_original=True)
        elif maintenance.is_on(self.db):
            end_maintenance(self.db)
        else:
            start_maintenance(self.db, 1, "fitter", "")

    @rule(sensors=st.sampled_from(["ABC", "BC", "CA", "B"]))
    def edit_the_configuration(self, sensors):
        self.sensors = sensors

    @rule()
    def back_up(self):
        for pole in self.poles.values():
            for defect in pole.defects():
                defect.is_backed_up = True
        self.backup = self.db.serialize(), copy.deepcopy(self.poles), dict(self.events)

    @rule()
    def restore(self):
        self.db.close()
        (self.state / database.FILE_NAME).write_bytes(self.backup[0])
        self.db = database.connect(self.state)
        self.db.execute("PRAGMA synchronous = OFF")
        before, last_event = self.poles, max(self.events)
        self.poles, self.events = copy.deepcopy(self.backup[1]), dict(self.backup[2])
        for name, pole in before.items():
            self.poles[name].lost_defects += [one for one in pole.defects() if not one.is_backed_up]
        self.assert_condition()  # before the daemon has started again
        for pole in self.poles.values():
            pole.lacks_operations |= last_event not in self.events
        self.continuity = Continuity.after(read_status(self.state), is_original=True)

    @invariant()
    def the_daemon_looks_and_the_condition_is_the_manuals(self):
        if self.continuity.is_broken(self.db):
            self.continuity.record_break(self.db)
        self.continuity.follow(self.db, 10)
        status = DaemonStatus(breaker="CB7", source="ni9234", simulated=False, alarms=self.continuity.breaker_alarms)
        self.continuity.copy_to(status)
        (self.state / FILE_NAME).write_text(status.model_dump_json())
        self.assert_condition()

    def monitored(self):
        return self.events[max(self.events)]

    def listed(self):
        return {name: pole for name, pole in self.poles.items() if name in self.monitored() or pole.defects()}

    def assert_condition(self):
        condition = check(self.state).condition
        expected = {name: pole.grade() for name, pole in self.listed().items()}
        assert {pole.name: pole.grade for pole in condition.poles} == expected
        assert condition.grade == min(expected.values(), key=["defective", "watch", "unknown", "good"].index)
        # One defect would hide a mistake about another, so the reasons are compared too.
        defects = {(one.event, name) for name, pole in self.poles.items() for one in pole.operations if one.is_defect}
        assert defective_operations(self.db) == defects
        for name in self.monitored():
            watched = [one for one in condition.reasons if one.pole == name and one.cause.grade == "watch"]
            assert sorted(kind for one in watched for kind in one.kinds) == sorted(self.poles[name].watched_kinds())


TestStation = Station.TestCase
TestStation.settings = settings(
    max_examples=25, stateful_step_count=20, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)
