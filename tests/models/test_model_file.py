"""A model file opens in every later release."""

import json
from dataclasses import replace

import numpy as np
import pytest

from daqmon.archive import database, events, model_versions
from daqmon.base.errors import DaqmonError
from daqmon.files.model_file import model_document, parse_model, read_model
from daqmon_models import BreakerClassifier
from tests.support.processes import json_lines
from tests.support.signals import KNOWN, made
from tests.support.stored import unpack


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return unpack("models-1", tmp_path_factory.mktemp("stored"))


@pytest.mark.parametrize("method", ["aligned-mlc", "vmd-mlc", "segment-oro"])
def test_a_format_1_model_judges_by_what_carries_over(folder, method):
    before = json.loads((folder / "verdicts.json").read_text())["aligned-mlc"]
    now = json_lines("diagnose", "--model", f"{method}.json", "recordings", cwd=folder)
    assert len(now) == 12
    for was, found in zip(before, now, strict=True):
        # The stored envelope is too smooth to time one weak impact by.
        if "late_impact" not in found["file"]:
            assert (found["verdict"] == "normal") == (was["verdict"] == "normal"), found
        assert any("converted from an older file" in line for line in found["evidence"])
        assert found["measures"]["delay_ms"] == pytest.approx(was["measures"]["delay_ms"], abs=1.5)
        assert found["resembles"] in (was["fault"], None)
    assert {found["resembles"] for found in now if "core_jam" in found["file"]} == {"core_jam"}


def test_a_format_2_model_keeps_its_faults_names_and_notes(tmp_path):
    old = unpack("station-2", tmp_path)
    with database.opened(old / "state", "read") as db:
        model = parse_model(model_versions.document(db, 2), "it")
        healthy, jam = (events.capture(db, events.get(db, event_id)) for event_id in (1, 25))
    assert model.outdated
    assert model.part(1).diagnose(healthy.waveforms[1]).verdict == "normal"
    found = model.part(1).diagnose(jam.waveforms[1])
    assert (found.fault, found.advice.endswith("cleaned its bore")) == ("core_jam", True)
    document = model_document(model)
    assert model_document(parse_model(document, "it")) == document


def test_a_file_has_all_that_a_later_release_needs_to_refit_it(model_file):
    loaded = BreakerClassifier.load(model_file)
    labelled = [(one.samples_g, label) for label, some in loaded.model_.waveforms.items() for one in some]
    refitted = BreakerClassifier().fit(*zip(*labelled, strict=True))
    later = np.concatenate([made(label, 2, seed=4) for label in KNOWN])
    assert refitted.decision_function(later) == pytest.approx(loaded.decision_function(later), abs=1e-3)


def keys(value, path=""):
    if isinstance(value, list):
        return set().union(*(keys(one, path) for one in value))
    if not isinstance(value, dict) or "base64" in value:
        return {path}
    return set().union(*(keys(one, f"{path}.{'LABEL' if key in KNOWN else key}") for key, one in value.items()))


def test_format_3_has_not_changed(model_file, tmp_path):
    """A change here needs a new format version, with a reader for this one."""
    frozen = unpack("model-3", tmp_path) / "model.json"
    assert keys(json.loads(model_file.read_text())) == keys(json.loads(frozen.read_text()))
    later = np.concatenate([made(label, 1, seed=4) for label in KNOWN])
    assert BreakerClassifier.load(frozen).predict(later).tolist() == ["normal", "core_jam", "new_fault"]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [('"version":3', '"version":99', "newer daqmon"), ('"peak_g":', '"peak_g":1', "checksum"), ("}}", "", "damaged")],
)
def test_a_model_that_cannot_be_trusted_is_refused(model_file, old, new, cause):
    with pytest.raises(DaqmonError, match=cause):
        parse_model(model_file.read_text().replace(old, new), "it")


def test_arrays_that_do_not_fit_together_are_refused_on_reading(model_file):
    model = read_model(model_file)
    part = model.openings[0]
    broken = replace(part, reference=replace(part.reference, rows=part.reference.rows[:, :-1]))
    with pytest.raises(DaqmonError, match="damaged"):
        parse_model(model_document(replace(model, openings=(broken,))), "it")
