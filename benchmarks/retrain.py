"""The whole `daqmon retrain` command, with 100 and with 1,000 labelled faults of five kinds."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.common import table
from daqmon.archive import database, events, labels, verdicts
from daqmon.commissioning.stored_models import load_model
from daqmon.domain.assessing import assess
from tests.support.processes import daqmon
from tests.support.signals import capture, made

FAULTS = ("core_jam", "loose_base", "poor_lubrication", "failed_buffer", "cracked_frame")


def archive(state, signals, label=None):
    with database.opened(state, "rwc") as db, database.transaction(db):
        model = label and load_model(db, 1)
        for signal in signals:
            one = capture(signal, time_s=time.time())
            event = events.add(db, one)
            verdicts.add(db, event, assess(one, model), model and 1)
            if label:
                labels.add(db, event.id, label, "benchmark", "")


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        state, rows, labelled = Path(folder), [], 0
        archive(state, made("normal"))
        daqmon("baseline", "build", "--state-dir", state)
        daqmon("model", "approve", 1, "--by", "benchmark", "--state-dir", state)
        for count in (100, 1_000):
            for fault in FAULTS:
                archive(state, made(fault, (count - labelled) // len(FAULTS), seed=count, all_year=True), fault)
            labelled, began_s = count, time.perf_counter()
            daqmon("retrain", "--state-dir", state, apart=True)
            rows.append([count, time.perf_counter() - began_s])
    table("`daqmon retrain` (synthetic)", ["Labels", "Seconds"], rows)
