import numpy as np

from daqmon_drivers.settings import Scenario, Sensor, Step, Trigger
from daqmon_drivers.sim.device import SimulatedDevice
from daqmon_drivers.trigger.cutter import Cutter


def cuts(count, **scenario):
    device = SimulatedDevice([Sensor()], Trigger(), Scenario(**scenario), paced=False)
    device.open()
    cutter, found = Cutter(1, Trigger()), []
    while len(found) < count:
        found += cutter.feed(device.read())
    return found


def onset_ms(cut):
    return np.argmax(np.abs(cut.sensors_g[0, cut.pre_samples :]) > 1) / 25.6


def test_a_seed_fixes_the_stream_and_operations_still_scatter():
    steps = [Step(count=2)]
    first, second = cuts(2, step=steps)
    assert np.array_equal(first.sensors_g, cuts(1, step=steps)[0].sensors_g)
    assert not np.allclose(first.sensors_g, second.sensors_g, atol=1)
    assert not np.allclose(first.sensors_g, cuts(1, step=steps, seed=2)[0].sensors_g, atol=1)


def test_a_script_is_followed_at_its_interval():
    found = cuts(3, interval_s=1, step=[Step(condition="core_jam", severity=0, final_severity=2, count=3)])
    assert np.diff([cut.trigger_sample for cut in found]).tolist() == [25_600, 25_600]
    assert np.allclose(np.diff([onset_ms(cut) for cut in found]), 12, atol=1.5)


def test_a_reclose_has_two_commands_and_a_closing_between():
    assert [cut.commanded for cut in cuts(3, step=[Step(action="reclose")])] == [True, False, True]
