"""pytest's options and hooks. The fixtures that every folder shares are in `support/fixtures.py`."""

import gc
import os
from collections import Counter
from pathlib import Path

from tests.support import outside_data

# Before NumPy loads: two test workers, each with spinning BLAS threads, would starve one another.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# The test workers keep the cores busy already, so a batch gains nothing from processes of its own.
os.environ.setdefault("LOKY_MAX_CPU_COUNT", "1")
# No test reaches a public server, and loading the host's certificates is most of the cost of sending a mail.
os.environ["SSL_CERT_FILE"] = os.devnull


def pytest_configure(config):
    if config.getoption("numprocesses", None):
        return  # this process only hands tests out, and its workers would wait for its imports
    gc.disable()  # importing leaves little garbage, and much to search
    config.pluginmanager.import_plugin("tests.support.fixtures")


def pytest_collection_finish():
    gc.freeze()  # or every full collection would search all the libraries' modules again
    gc.enable()


def pytest_addoption(parser):
    parser.addoption("--hardware", type=Path, metavar="CONFIG", help="run the device contract on this real rig")
    parser.addoption("--require-programs", action="store_true", help="fail, not skip, where a program is missing")


def pytest_terminal_summary(terminalreporter):
    """Name the tests that lacked their data, so that a run without it does not pass for a whole one."""
    skipped = terminalreporter.stats.get("skipped", [])
    cases = Counter((report.nodeid.partition("[")[0], report.longrepr[2]) for report in skipped)
    lacking = {(test, why): count for (test, why), count in cases.items() if outside_data.ABSENT in why}
    if lacking:
        terminalreporter.section(f"{sum(lacking.values())} tests on outside data were NOT run", yellow=True, bold=True)
    for (test, why), count in sorted(lacking.items()):
        terminalreporter.line(f"{test} ({count}) needs {why.removeprefix('Skipped: ')}")
