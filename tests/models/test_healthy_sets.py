"""Healthy records of a kind of breaker that no generator here makes, and real short blows, get true verdicts."""

import numpy as np
import pytest

from daqmon_models import BreakerClassifier
from tests.support import outside_data

FOLDER = outside_data.FOLDER / "healthy-sets"
TRAINING, JUDGED = slice(10, 30), range(30, 50)


@outside_data.needs(FOLDER, "sets of healthy records")
@pytest.mark.parametrize("name", ["early-dip-refused", "early-dip", "late-click", "shallow-dip", "short-blows"])
def test_a_healthy_set_is_learned_and_given_no_false_evidence(name):
    with np.load(FOLDER / f"{name}.npz") as file:
        stored = {key: values.astype(float) for key, values in file.items()}

    def extras(rows):
        if "coil_a" not in stored:
            return {}
        conditions = {key: stored[key][rows] for key in ("temperature_c", "idle_h")}
        return {"conditions": conditions, "coil_a": stored["coil_a"][rows]}

    model = BreakerClassifier().fit(stored["vibration_g"][TRAINING], **extras(TRAINING))
    found = [model.explain(stored["vibration_g"][row], **extras(row)) for row in JUDGED]
    assert sum(one.verdict != "normal" for one in found) <= 3
    untrue = ("no dip", "resistance") if "coil_a" in stored else ("spike",)
    assert not [one.details for one in found if any(words in one.details for words in untrue)]
