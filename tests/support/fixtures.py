"""The fixtures and settings that every folder of tests shares."""

import fcntl
import os
import shutil
from contextlib import closing
from unittest import mock

import joblib
import pytest
from hypothesis import settings
from hypothesis.internal.conjecture import providers

from daqmon_models.classifier.reference import Reference
from daqmon_models.training.model_file import loads
from tests.support import processes, signals, standin
from tests.support.fork_server import ForkServer
from tests.support.processes import daqmon
from tests.support.station import Station

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
# Hypothesis would also draw the literals of each module that is loaded, so its examples would follow the tests' order.
providers._get_local_constants = providers.Constants


@pytest.fixture(scope="session", autouse=True)
def _surroundings(tmp_path_factory):
    """The fork server, and a folder in place of the user's, where `serve` would find an earlier run's state."""
    with (
        mock.patch.dict(os.environ, XDG_STATE_HOME=str(tmp_path_factory.mktemp("user-state"))),
        closing(ForkServer(processes.environment())) as processes.fork_server,
    ):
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
