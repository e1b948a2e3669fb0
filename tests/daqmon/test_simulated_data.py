"""Simulated data never enters a field model, and a simulated model never judges a real breaker."""

import pytest

from daqmon.archive import database, events, verdicts
from daqmon.base.errors import DaqmonError
from daqmon.commissioning.training import train_model
from daqmon.domain.assessing import assess
from daqmon.files.dataset import CaptureRow
from daqmon.files.model_file import model_document
from daqmon_models.settings import Settings
from tests.support.processes import daqmon
from tests.support.signals import capture, made

SIMULATED = {"source": "simulated", "simulated": True}
[FIELD_CAPTURE] = (capture(signal) for signal in made("normal", 1, seed=4))


def healthy_rows(**context):
    return [CaptureRow.of("normal", "a record", capture(signal, **context)) for signal in made("normal", 10)]


@pytest.fixture(scope="module")
def simulated_model():
    return train_model(healthy_rows(**SIMULATED), Settings())[0]


@pytest.fixture
def field_archive(tmp_path):
    with database.opened(tmp_path / "field", "rwc") as db:
        verdicts.add(db, events.add(db, FIELD_CAPTURE), assess(FIELD_CAPTURE, None), None)
    return "--state-dir", tmp_path / "field"


def test_one_simulated_record_among_real_ones_stops_the_training():
    with pytest.raises(DaqmonError, match="simulated data never enters a field model"):
        train_model(
            [*healthy_rows(), CaptureRow.of("jam", "bench", capture(*made("core_jam", 1), **SIMULATED))], Settings()
        )


def test_a_simulated_model_judges_no_field_capture(simulated_model):
    found = assess(FIELD_CAPTURE, simulated_model)
    assert (found.verdict, found.reason) == ("unassessed", "the model was trained on simulated data")


def test_a_field_archive_takes_no_simulated_model(simulated_model, field_archive, tmp_path):
    (tmp_path / "model.json").write_text(model_document(simulated_model))
    assert "simulated" in daqmon("model", "add", tmp_path / "model.json", *field_archive, code=1).stderr


def test_a_field_archive_takes_no_simulated_export(field_archive, tmp_path):
    with database.opened(tmp_path / "bench", "rwc") as db:
        events.add(db, capture(*made("normal", 1), **SIMULATED))
    daqmon("export", 1, "--out", tmp_path / "out", "--state-dir", tmp_path / "bench")
    assert "it is simulated" in daqmon("import", tmp_path / "out", *field_archive, code=1).stderr
