"""A model file opens in every later release."""

import base64
import hashlib
import json
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from daqmon.archive import database, events, model_versions
from daqmon.base.errors import DaqmonError
from daqmon.files.model_file import model_document, parse_model, read_model
from daqmon_drivers.sim.mechanism import Mechanism
from daqmon_models import BreakerClassifier
from daqmon_models.training.fitting import train_sensor
from daqmon_models.waveform import Row, Waveform
from tests.support.processes import json_lines
from tests.support.signals import KNOWN, made
from tests.support.stored import unpack

OWN_BREAKER = Mechanism.healthy(21, sister=2)  # that of `sister-2`


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return unpack("models-1", tmp_path_factory.mktemp("stored"))


@pytest.mark.parametrize("method", ["aligned-mlc", "vmd-mlc", "segment-oro"])
def test_a_format_1_model_judges_by_what_carries_over(folder, method):
    before = json.loads((folder / "verdicts.json").read_text())["aligned-mlc"]
    now = json_lines("diagnose", "--model", f"{method}.json", "recordings", cwd=folder)
    assert len(now) == 12
    for was, found in zip(before, now, strict=True):
        # The stored envelope is too smooth to time one weak impact by, and the first loose base is at distance 0.94.
        if was["verdict"] == "normal" or "late_impact" in found["file"] or "loose_base-0" in found["file"]:
            assert found["verdict"] == "unassessed", found
            assert "train it again" in found["reason"]
        else:
            assert found["verdict"] == "new_fault", found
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
    assert model.part(1).diagnose(healthy.waveforms[1]).verdict == "unassessed"
    found = model.part(1).diagnose(jam.waveforms[1])
    assert (found.fault, found.advice.endswith("cleaned its bore")) == ("core_jam", True)
    document = model_document(model)
    assert model_document(parse_model(document, "it")) == document


@pytest.fixture(scope="module")
def with_sisters_faults(tmp_path_factory):
    return read_model(unpack("sister-2", tmp_path_factory.mktemp("stored")) / "model.json").part(0)


def diagnosed(part, condition):
    return part.diagnose(Waveform(made(condition, 1, seed=3, breaker=OWN_BREAKER)[0]))


@pytest.mark.parametrize("condition", ["extra_bounce", "late_impact", "missing_impact", "failed_buffer"])
def test_a_converted_model_calls_nothing_normal_that_it_cannot_judge(with_sisters_faults, condition):
    found = diagnosed(with_sisters_faults, condition)
    assert (found.verdict, found.reason.endswith("train it again")) == ("unassessed", True)
    assert not with_sisters_faults.waveforms["normal"]


def test_faults_that_came_from_a_sister_are_still_named_after_an_upgrade(with_sisters_faults):
    old = with_sisters_faults
    assert [diagnosed(old, fault).fault for fault in ("core_jam", "cracked_frame")] == ["core_jam", "cracked_frame"]
    rows = [Row("normal", "", [Waveform(one)]) for one in made("normal", 20, seed=1, breaker=OWN_BREAKER)]
    refitted, _ = train_sensor(rows, old.settings, old.examples)
    faults = ["core_jam", "extra_bounce", "loose_base", "missing_impact", "poor_lubrication"]
    assert [diagnosed(refitted, fault).fault for fault in faults] == faults


def test_a_model_that_the_third_release_converted_and_saved_calls_nothing_normal(tmp_path):
    file = json.loads((unpack("model-3", tmp_path) / "model.json").read_text())
    file["model"]["openings"][0]["reference"]["approximate"] = True
    part = parse_model(with_checksum(file), "it").part(0)
    found = [part.diagnose(Waveform(made(label, 1, seed=4)[0])).answer for label in ("normal", "core_jam")]
    assert found == ["unassessed", "core_jam"]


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


def test_format_4_has_not_changed(model_file, tmp_path):
    """A change here needs a new format version, with a reader for this one."""
    frozen = unpack("model-4", tmp_path) / "model.json"
    assert keys(json.loads(model_file.read_text())) == keys(json.loads(frozen.read_text()))


@pytest.mark.parametrize("version", [3, 4])
def test_a_model_with_waveforms_opens_whole(tmp_path, version):
    frozen = unpack(f"model-{version}", tmp_path) / "model.json"
    later = np.concatenate([made(label, 1, seed=4) for label in KNOWN])
    assert BreakerClassifier.load(frozen).predict(later).tolist() == ["normal", "core_jam", "new_fault"]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [('"version":4', '"version":99', "newer daqmon"), ('"peak_g":', '"peak_g":1', "checksum"), ("}}", "", "damaged")],
)
def test_a_model_that_cannot_be_trusted_is_refused(model_file, old, new, cause):
    with pytest.raises(DaqmonError, match=cause):
        parse_model(model_file.read_text().replace(old, new), "it")


def test_arrays_that_do_not_fit_together_are_refused_on_reading(model_file):
    model = read_model(model_file)
    part = model.openings[0]
    short_rows = replace(part.reference, rows=part.reference.rows[:, :-1])
    short_example = replace(part.examples[0], signature=part.examples[0].signature[:-1])
    for broken in (replace(part, reference=short_rows), replace(part, examples=(short_example,))):
        with pytest.raises(DaqmonError, match="damaged"):
            parse_model(model_document(replace(model, openings=(broken,))), "it")


def with_checksum(file):
    body = json.dumps(file["model"], separators=(",", ":"))
    return json.dumps(file | {"sha256": hashlib.sha256(body.encode()).hexdigest()})


def float_arrays(value, path=()):
    """Each stored array of floats by its path, from only the first item of any list."""
    if isinstance(value, list) and value:
        yield from float_arrays(value[0], path)
    elif isinstance(value, dict) and value.get("dtype", "").startswith("<f"):
        yield path, value
    elif isinstance(value, dict):
        for key, one in value.items():
            yield from float_arrays(one, (*path, key))


@pytest.mark.parametrize("version", [3, 4])
@pytest.mark.parametrize("number", [np.nan, np.inf])
def test_any_array_with_a_number_that_is_not_finite_is_refused(tmp_path, version, number):
    file = json.loads((unpack(f"model-{version}", tmp_path) / "model.json").read_text())
    arrays = [(path, array) for path, array in float_arrays(file) if path[-1] != "signature" or number == np.inf]
    assert len(arrays) > 15
    for _, array in arrays:
        intact = array["base64"]
        values = np.frombuffer(base64.b64decode(intact), array["dtype"]).copy()
        values[0] = number
        array["base64"] = base64.b64encode(values.tobytes()).decode()
        with pytest.raises(DaqmonError, match=r"it is damaged: .* NaN or infinity"):
            parse_model(with_checksum(file), "it")
        array["base64"] = intact


def test_an_old_file_with_nan_is_refused(folder):
    file = json.loads((folder / "aligned-mlc.json").read_text())
    file["model"]["channels"][0]["baseline"]["profile"]["scalars"]["delay"]["spread"] = [np.nan]
    with pytest.raises(DaqmonError, match="NaN"):
        parse_model(with_checksum(file), "it")


def test_a_file_of_millions_of_values_is_refused_before_it_is_parsed(tmp_path):
    path = tmp_path / "huge.json"
    path.write_text('{"format":"daqmon-model","version":4,"sha256":"","model":[' + "[]," * 3_000_000 + "[]]}")
    tracemalloc.start()
    with pytest.raises(DaqmonError, match="million values"):
        read_model(path)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 4 * path.stat().st_size


@pytest.mark.parametrize(("count", "cause"), [(3_000_000, "array of more than"), (2_000, "features")])
def test_a_model_larger_than_training_can_give_is_refused(model_file, count, cause):
    file = json.loads(model_file.read_text())
    frames = file["model"]["openings"][0]["reference"]["extractor"]["template"]["impact_frames"]
    frames |= {"shape": [count], "base64": base64.b64encode(np.zeros(count, "<i8").tobytes()).decode()}
    with pytest.raises(DaqmonError, match=cause):
        parse_model(with_checksum(file), "it")
