import os

# Before NumPy loads: two test workers, each with spinning BLAS threads, would starve one another.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# The test workers keep the cores busy already, so a batch gains nothing from processes of its own.
os.environ.setdefault("LOKY_MAX_CPU_COUNT", "1")

import fcntl
import gc
import shutil
from collections import Counter
from contextlib import closing
from pathlib import Path

import joblib
import pytest
from hypothesis import settings

from daqmon_models.classifier.reference import Reference
from daqmon_models.training.model_file import loads
from tests.support import outside_data, processes, signals, standin
from tests.support.fork_server import ForkServer
from tests.support.processes import daqmon
from tests.support.station import Station

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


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


def pytest_collection_finish():
    gc.freeze()  # or every full collection would search all the libraries' modules again


@pytest.fixture(scope="session", autouse=True)
def _fork_server():
    with closing(ForkServer(processes.environment())) as processes.fork_server:
        yield


@pytest.fixture(scope="session")
def program(pytestconfig):
    def find(*names):
        path = next(filter(None, (shutil.which(name) or shutil.which(name, path="/usr/sbin") for name in names)), None)
        if path is None:
            (pytest.fail if pytestconfig.getoption("--require-programs") else pytest.skip)(
                f"{names[0]} is not installed"
            )
        return path

    return find


@pytest.fixture(scope="session")
def library(tmp_path_factory):
    return standin.build(tmp_path_factory.mktemp("standin"))


@pytest.fixture
def _short_review(monkeypatch):
    """Shorten a build's review, whose trials take most of its time, for tests of what a model learns."""
    monkeypatch.setattr("daqmon.commissioning.review.held_out", lambda *_: ({}, False))
    monkeypatch.setattr("daqmon.commissioning.review.repeatability", lambda *_: [])


@pytest.fixture
def station(library, tmp_path):
    with Station(library, tmp_path) as made:
        yield made


@pytest.fixture(scope="session")
def dataset_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dataset")
    for label in signals.KNOWN:
        signals.write_wavs(folder / label, signals.made(label))
    return folder


@pytest.fixture(scope="session")
def run_folder(tmp_path_factory):
    """A folder that all workers share, and that is new for each run."""
    own = tmp_path_factory.getbasetemp()
    return own.parent if "PYTEST_XDIST_WORKER" in os.environ else own


_FITS = {}


@pytest.fixture
def _shared_fits(monkeypatch):
    """Fit each set of healthy records once, though each retraining and each read of an old model asks."""
    fit = Reference.fit

    def fit_once(*arguments):
        key = joblib.hash(arguments)
        if key not in _FITS:
            _FITS[key] = fit(*arguments)
        return _FITS[key]

    monkeypatch.setattr(Reference, "fit", fit_once)


_MODELS = {}


@pytest.fixture
def _shared_models(monkeypatch):
    """Parse each model's text once, though every start of the daemon reads it. A model is never changed."""

    def load_once(document, name):
        if document not in _MODELS:
            _MODELS[document] = loads(document, name)
        return _MODELS[document]

    monkeypatch.setattr("daqmon_models.training.model_file.loads", load_once)


@pytest.fixture(scope="session")
def model_file(dataset_folder, run_folder):
    """A model file, trained once for all workers."""
    path = run_folder / "model.json"
    with path.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.exists():
            daqmon("train", dataset_folder, "--out", path)
    return path
