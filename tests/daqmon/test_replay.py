"""Which track of a recording is what, in a replay."""

import numpy as np
import pytest
from scipy.io import wavfile

from daqmon.base.errors import DaqmonError
from daqmon.config import Config
from daqmon.files.read_options import ReadOptions
from daqmon.rig.configured import replay_rig

POLES = [{"name": "L1"}, {"name": "Trigger", "input": 1}]


def replayed(path, **tables):
    """The sensors' names, each row's level, and the trigger. The tracks of a file hold 1, 2, 3 and so on."""
    rig, config = replay_rig(path, ReadOptions(), Config(**tables), paced=False)
    rig.device.open()
    block = rig.device.read()
    assert [sensor.name for sensor in config.sensor] == [sensor.name for sensor in rig.sensors]
    sensors = {sensor.name: row[0] for sensor, row in zip(rig.sensors, block.sensors_g, strict=True)}
    return sensors, block.commands_v[:, 0].tolist(), config.trigger


def wav(folder, tracks):
    wavfile.write(folder / "tape.wav", 25_600, np.tile(np.arange(1, tracks + 1, dtype=np.float32), (2_000, 1)))
    return folder / "tape.wav"


def table(folder, *headings):
    rows = np.column_stack([np.arange(2_000) / 25_600, np.tile(np.arange(1, len(headings) + 1), (2_000, 1))])
    np.savetxt(folder / "tape.csv", rows, delimiter=",", header=",".join(["time (s)", *headings]), comments="")
    return folder / "tape.csv"


def test_the_configurations_names_are_used_where_it_lists_as_many_sensors(tmp_path):
    assert replayed(wav(tmp_path, 3), sensor=POLES)[:2] == ({"L1": 1, "Trigger": 2}, [3])
    assert replayed(wav(tmp_path, 2), sensor=POLES)[:2] == replayed(wav(tmp_path, 2))[:2] == ({"1": 1}, [2])


def test_tracks_are_matched_by_name_and_a_sensor_is_never_the_command(tmp_path):
    sensors, commands_v, _ = replayed(table(tmp_path, "trigger (g)", "trip (V)", "l1 (g)"), sensor=POLES)
    assert (list(sensors.items()), commands_v) == ([("L1", 3), ("Trigger", 1)], [2])
    assert replayed(table(tmp_path, "Trigger (g)", "trip (V)"))[:2] == ({"Trigger": 1}, [2])
    with pytest.raises(DaqmonError, match="no channel but the sensors'"):
        replayed(table(tmp_path, "L1 (g)", "Trigger (g)"), sensor=POLES)


def test_a_closing_input_of_its_own_is_a_second_last_track_in_the_order_of_the_inputs(tmp_path):
    for path in (wav(tmp_path, 3), table(tmp_path, "a (g)", "b (V)", "c (V)")):
        assert replayed(path, trigger={"closing_input": 2})[1] == [3, 2]
        assert replayed(path, trigger={"input": 2, "closing_input": 3})[1] == [2, 3]
    assert replayed(wav(tmp_path, 2), trigger={"closing_input": 2})[2].closing_input is None
    assert replayed(wav(tmp_path, 3), trigger={"closing_input": 3})[:2] == ({"1": 1, "2": 2}, [3])


@pytest.mark.parametrize("trigger", [{}, {"closing_input": 3}, {"amperes_per_volt": 10}])
def test_a_track_named_coil_is_a_probe_with_or_without_one_in_the_configuration(tmp_path, trigger):
    sensors, [volts], found = replayed(table(tmp_path, "coil (A)", "a (g)"), trigger=trigger)
    assert (sensors, found.closing_input) == ({"a": 2}, trigger.get("closing_input"))
    assert (volts * found.amperes_per_volt, found.on_v * found.amperes_per_volt) == pytest.approx((1, 0.3))
