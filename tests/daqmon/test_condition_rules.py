"""Whatever is done to a station, its condition is the one that the manual's rules give."""

import copy
import itertools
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
from daqmon.condition.labelling import label_events
from daqmon.condition.maintenance import end_maintenance, start_maintenance
from daqmon.condition.record import defective_operations
from daqmon.condition.repair import record_repair
from daqmon.domain.alarm_rules import alarms_of
from daqmon.domain.assessment import Assessment
from daqmon.domain.capture import Capture, Context
from daqmon.domain.channel import Channel
from daqmon.monitor.continuity import Continuity
from daqmon.status.health import check
from daqmon.status.status_file import FILE_NAME, DaemonStatus, read_status
from daqmon_models.diagnosis import Diagnosis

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
class Manual:
    """The section "Condition" of docs/operating.md. It shares no code with the product."""

    operations: dict = field(default_factory=dict)  # by id: the kind, and what each pole showed
    labels: dict = field(default_factory=dict)  # by event and pole
    defects: list = field(default_factory=list)  # each an event, a pole, a kind and a serial number
    repaired_after: dict = field(default_factory=dict)  # by pole: the last event before its repair
    to_confirm: dict = field(default_factory=dict)  # by pole: kinds of operation

    def operate(self, event, kind, shown, serial):
        self.operations[event] = kind, shown
        for pole, what in shown.items():
            if what in ("fault", "stuck"):
                self.defects.append((event, pole, kind, serial))
            if what in ("normal", "ungraded", "changed"):
                self.to_confirm[pole] = self.to_confirm.get(pole, set()) - {kind}

    def label(self, event, pole, label, serial):
        was_ended = self.labels.get((event, pole)) in NOT_AT_FAULT and any(d[:2] == (event, pole) for d in self.defects)
        if event > self.repaired_after.get(pole, 0) and (label == "jam" or (label == "undetermined" and was_ended)):
            self.defects.append((event, pole, self.operations[event][0], serial))
        self.labels[event, pole] = label

    def repair(self, poles, last_event):
        kinds = {kind for _, pole, kind, _ in self.open_defects() if pole in poles}
        kinds = kinds.union(*(self.watched(pole) for pole in poles if pole in self.monitored()))
        self.defects = [defect for defect in self.defects if defect[1] not in poles]
        self.repaired_after |= dict.fromkeys(poles, last_event)
        self.to_confirm |= dict.fromkeys(poles, kinds) if kinds else {}

    def restored(self, backup):
        older = copy.deepcopy(backup)
        older.defects += [(None, *defect[1:]) for defect in self.open_defects() if not older.has(defect)]
        return older

    def has(self, defect):
        return any(other[1:] == defect[1:] for other in self.defects)

    def open_defects(self):
        return [defect for defect in self.defects if self.labels.get(defect[:2]) not in NOT_AT_FAULT]

    def monitored(self):
        return list(self.operations[max(self.operations)][1]) if self.operations else []

    def watched(self, pole):
        graded = ("normal", "changed", "marginal", "fault")
        last = {kind: event for event, (kind, shown) in self.operations.items() if shown.get(pole) in graded}
        kinds = list(self.to_confirm.get(pole, ()))
        for kind, event in last.items():
            is_ended = event <= self.repaired_after.get(pole, 0) or self.labels.get((event, pole)) in NOT_AT_FAULT
            if self.operations[event][1][pole] in ("changed", "marginal") and not is_ended:
                kinds.append(kind)
        return kinds

    def is_unknown(self, pole):
        last = {kind: (event, shown.get(pole)) for event, (kind, shown) in self.operations.items()}
        spoilt = [
            what == "unassessed" or self.labels.get((id_, pole)) == "sensor_problem" for id_, what in last.values()
        ]
        return last.get("opening", (0, None))[1] is None or any(spoilt)

    def grades(self):
        grades = {pole: "unknown" if self.is_unknown(pole) else "good" for pole in self.monitored()}
        grades |= {pole: "watch" for pole in self.monitored() if self.watched(pole)}
        return grades | {pole: "defective" for _, pole, _, _ in self.open_defects()}


class Station(RuleBasedStateMachine):
    """A real archive and status file, kept by the daemon's own parts, beside the manual's account of them."""

    def __init__(self):
        super().__init__()
        self.state = Path(tempfile.mkdtemp())
        self.manual, self.backup, self.sensors = Manual(), None, "ABC"
        self.continuity, self.serials = Continuity(remembers=True), itertools.count(1)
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
        serial, shown = next(self.serials), dict(zip(self.sensors, shown, strict=True))
        poles = {pole: DIAGNOSES[what] for pole, what in shown.items()}
        assessment = Assessment(**dict(max(poles.values(), key=lambda pole: pole.severity)), channels=poles)
        where = {"channels": tuple(Channel(name=pole) for pole in poles), "rest_noise_g": (0.0,) * len(poles)}
        context = Context(time_s=time.time(), source="ni9234", simulated=False, command=kind, **where)
        event = events.add(self.db, Capture(context, np.zeros((len(poles), 8), np.float32)))
        verdicts.add(self.db, event, assessment, None)
        for alarm in alarms_of(assessment, event.time_s, event.id):
            alarms.latch(self.db, alarm)
        self.manual.operate(event.id, kind, shown, serial)

    @rule(choose=RANDOM)
    def label(self, choose):
        event = choose.choice(list(self.manual.operations)[-2:])
        label, poles = choose.choice([*NOT_AT_FAULT, "jam", "undetermined"]), list(self.manual.operations[event][1])
        poles = choose.sample(poles, choose.choice([1, 1, len(poles)]))
        label_events(self.db, [event], label, "engineer", "", poles)
        serial = next(self.serials)
        for pole in poles:
            self.manual.label(event, pole, label, serial)

    @rule(choose=RANDOM)
    def repair(self, choose):
        poles = choose.sample(list(self.manual.grades()), choose.choice([0, 1, 1]))
        record_repair(self.db, "fitter", "mended", poles)
        self.manual.repair(poles or "ABC", max(self.manual.operations))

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
        self.backup = self.db.serialize(), copy.deepcopy(self.manual)

    @rule()
    def restore(self):
        self.db.close()
        (self.state / database.FILE_NAME).write_bytes(self.backup[0])
        self.db = database.connect(self.state)
        self.db.execute("PRAGMA synchronous = OFF")
        self.manual = self.manual.restored(self.backup[1])
        self.assert_condition()  # before the daemon has started again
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

    def assert_condition(self):
        condition, expected = check(self.state).condition, self.manual.grades()
        assert {pole.name: pole.grade for pole in condition.poles} == expected
        assert condition.grade == min(expected.values(), key=["defective", "watch", "unknown", "good"].index)
        # One defect would hide a mistake about another, so the reasons are compared too.
        assert defective_operations(self.db) == {defect[:2] for defect in self.manual.open_defects() if defect[0]}
        for pole in self.manual.monitored():
            watched = [one for one in condition.reasons if one.pole == pole and one.cause.grade == "watch"]
            assert sorted(kind for one in watched for kind in one.kinds) == sorted(self.manual.watched(pole))


TestStation = Station.TestCase
TestStation.settings = settings(
    max_examples=30, stateful_step_count=20, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)
