import numpy as np
import pytest

from daqmon_models.judging.portrait import portrait
from daqmon_models.settings import method_names
from daqmon_models.waveform import Waveform
from tests.support.signals import made, trained

JAM = Waveform(made("core_jam", 1, seed=6)[0])


@pytest.mark.parametrize("method", method_names())
def test_the_gate_that_is_shown_is_the_one_that_decided(method):
    drawn = portrait(JAM, trained(method))
    assert drawn.deciding.distance == trained(method).diagnose(JAM).measures.distance
    assert drawn.checks_decided == (method == "aligned-mlc") == (drawn.deciding.name == "delay")


def test_a_figure_lies_outside_its_range_just_when_its_distance_passes_one():
    drawn = portrait(JAM, trained())
    figures = [check for check in drawn.checks if check.value is not None]
    assert [not check.low <= check.value <= check.high for check in figures] == [c.distance > 1 for c in figures]
    assert (drawn.impacts.shift_ms > drawn.impacts.high_ms).all()


def test_a_record_is_drawn_with_no_model_unless_it_is_spoilt():
    drawn = portrait(JAM, None)
    assert (drawn.modes.shape, drawn.envelope.low, drawn.checks) == ((10, 3_840), None, [])
    assert portrait(Waveform(np.zeros(3_840)), trained()) is None
