import numpy as np

from daqmon.archive import database, events, labels, verdicts
from daqmon.commissioning.similarity import most_similar, new_fault_groups
from daqmon.domain.assessing import assess
from daqmon.domain.assessment import Expectation
from daqmon.domain.capture import Kind
from daqmon.files.model_file import read_model
from daqmon_models.classifier.known_faults import ALIKE, separation
from daqmon_models.training.old_formats import current_signature
from tests.support.signals import capture, made


def test_older_faults_are_grouped_however_many_later_ones_are_labelled(model_file, tmp_path):
    model = read_model(model_file)
    faults = ["failed_buffer", "cracked_frame", "failed_buffer", "cracked_frame", "cracked_frame", "late_impact"]
    captures = [capture(made(fault, 1, seed, severity=1 + seed / 10)[0]) for seed, fault in enumerate(faults)]
    judged = [(one, assess(one, model)) for one in captures]
    with database.opened(tmp_path, "rwc") as db, database.transaction(db):
        for second, (one, found) in enumerate(judged[:5] + judged[5:] * 510):
            event = events.add(db, one.with_context(time_s=1.8e9 + second))
            verdicts.add(db, event, found, None)
            if event.id > 5:
                labels.add(db, event.id, "worn_pin", "test", "")
        assert event.id == 515
        assert [[event.id for event in group] for group in new_fault_groups(db)] == [[2, 4, 5], [1, 3]]


def test_a_closing_is_not_grouped_with_openings(model_file, tmp_path):
    one = capture(made("cracked_frame", 1)[0])
    found = assess(one, read_model(model_file))
    with database.opened(tmp_path, "rwc") as db, database.transaction(db):
        for second, command in enumerate([Kind.OPENING, Kind.CLOSING, Kind.OPENING]):
            verdicts.add(db, events.add(db, one.with_context(command=command, time_s=1.8e9 + second)), found, None)
        assert [[event.id for event in group] for group in new_fault_groups(db)] == [[1, 3], [2]]


def test_an_opening_within_its_limits_is_alike_to_no_fault(model_file, tmp_path):
    model = read_model(model_file)
    jam, slightly_late = (capture(made("core_jam", 1, severity=severity)[0]) for severity in (1, 0.1))
    makers_limit = {"expectation": Expectation(latest_start_ms=1)}
    history = [
        (jam, {}),
        (capture(made("cracked_frame", 1)[0]), {}),
        (slightly_late, {}),
        (slightly_late, makers_limit),
        (jam, {}),
    ]
    with database.opened(tmp_path, "rwc") as db, database.transaction(db):
        for second, (one, options) in enumerate(history):
            event = events.add(db, one.with_context(time_s=1.8e9 + second))
            verdicts.add(db, event, assess(one, model, **options), None)
        found = events.several(db, range(1, 6))
        assert [event.assessment.verdict.is_fault for event in found] == [True, True, False, True, True]
        assert separation(*(np.array(assess(one, model).signature) for one in (jam, slightly_late))) < ALIKE
        assert [[other.id for other, _ in most_similar(db, event)] for event in found] == [[], [], [], [], [1]]


def test_a_signature_of_format_1_is_still_like_todays(model_file):
    twelve_ms_late = np.append(6.0, np.zeros(154))
    today = assess(capture(made("core_jam", 1, 1)[0]), read_model(model_file)).signature
    assert separation(current_signature(twelve_ms_late), np.array(today)) < ALIKE
