"""The time of `daqmon retrain`, with 100 and with 1,000 labelled faults."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.common import table
from daqmon.archive import database, events, labels, verdicts
from daqmon.domain.assessing import assess
from daqmon.workflows.recompute import latest_model
from tests.support.processes import daqmon
from tests.support.signals import capture, made

FAULTS = ("core_jam", "loose_base", "poor_lubrication", "failed_buffer", "cracked_frame")


def archive(state, signals, label=None):
    with database.opened(state, "rwc") as db, database.transaction(db):
        model = latest_model(db)
        for one in map(capture, signals):
            event = events.add(db, one)
            verdicts.add(db, event, assess(one, model), None)
            if label:
                labels.add(db, event.id, label, "benchmark", "")


def retrain_s(count):
    with TemporaryDirectory() as name:
        state = Path(name)
        archive(state, made("normal"))
        daqmon("baseline", "build", "--state-dir", state)
        daqmon("model", "approve", 1, "--state-dir", state)
        for fault in FAULTS:
            archive(state, made(fault, count // len(FAULTS), all_year=True), fault)
        began_s = time.perf_counter()
        daqmon("retrain", "--state-dir", state, apart=True, timeout_s=600)
        return time.perf_counter() - began_s


if __name__ == "__main__":
    rows = [[count, retrain_s(count)] for count in (100, 1_000)]
    table("`daqmon retrain` on one sensor, with its review (synthetic)", ["Labels", "Seconds"], rows)
