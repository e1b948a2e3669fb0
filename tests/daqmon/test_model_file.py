"""A model file opens in every later release, and gives the verdicts that it gave."""

import json

import pytest

from daqmon.base.errors import DaqmonError
from daqmon.files import model_layout
from daqmon.files.model_file import model_document, parse_model, read_model
from tests.support.processes import json_lines
from tests.support.stored import unpack


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return unpack("models-1", tmp_path_factory.mktemp("stored"))


@pytest.mark.parametrize("method", ["aligned-mlc", "vmd-mlc", "segment-oro"])
def test_a_format_1_model_gives_the_verdicts_that_it_gave(folder, method):
    before = json.loads((folder / "verdicts.json").read_text())[method]
    now = json_lines("diagnose", "--model", f"{method}.json", "recordings", cwd=folder)
    assert len(now) == 12
    for was, found in zip(before, now, strict=True):
        assert [found[key] for key in ("file", "verdict", "fault")] == [
            was[key] for key in ("file", "verdict", "fault")
        ]
        assert {key: found["measures"][key] for key in was["measures"]} == pytest.approx(was["measures"], abs=0.01)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [('"version":1', '"version":99', "newer daqmon"), ('"peak_g":', '"peak_g":1', "checksum"), ("}}", "", "damaged")],
)
def test_a_model_that_cannot_be_trusted_is_refused(folder, old, new, cause):
    with pytest.raises(DaqmonError, match=cause):
        parse_model((folder / "aligned-mlc.json").read_text().replace(old, new), "it")


@pytest.mark.parametrize("method", ["aligned-mlc", "vmd-mlc", "segment-oro"])
def test_a_migrated_model_is_written_as_format_2_and_reads_back_the_same(folder, method):
    document = model_document(read_model(folder / f"{method}.json"))
    assert json.loads(document)["version"] == 2
    assert model_document(parse_model(document, "it")) == document


def test_every_field_of_a_model_has_its_place_in_the_file():
    for live, keys in model_layout._KEYS.items():
        # A model's channels are all sensors, so their role is not stored.
        assert set(keys.values()) == live.model_fields.keys() - {"role"}, live
