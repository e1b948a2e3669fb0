"""A file that was written in parts is read rightly, or refused."""

from datetime import timedelta

import numpy as np
import pytest
from nptdms import ChannelObject, GroupObject, RootObject, TdmsWriter

from daqmon.base.errors import DaqmonError
from daqmon.files.captures import read_capture
from daqmon.files.dataset import read_and_assess
from daqmon.files.formats import read_recording
from daqmon.files.read_options import ReadOptions
from tests.support import instruments
from tests.support.instruments import BEGAN, RATE_HZ, comtrade_pair, comtrade_parts, lvm_text, tdms_channel
from tests.support.signals import made, write_wavs

[HEALTHY], [JAM] = (np.round(made(condition, 1, seed=9), 2) for condition in ("normal", "core_jam"))
QUIET = np.round(np.random.default_rng(0).normal(0, 0.02, len(JAM)), 2)
HEAD, TAIL = JAM[:512], JAM[512:]  # the first is 20 ms long


def samples(path, **options):
    return read_capture(path, ReadOptions(**options)).waveforms[0].samples_g


def tdms(folder, *segments):
    with TdmsWriter(str(folder / "a.tdms")) as writer:
        for channel in segments:
            writer.write_segment([channel])
    return folder / "a.tdms"


def began(after_ms):
    return BEGAN + timedelta(milliseconds=after_ms)


def bare(values):
    return ChannelObject("rig", "A", values)


def timing(after_ms):
    """A segment of properties alone, as LabVIEW may write after the samples."""
    return tdms_channel("A", np.empty(0), began=began(after_ms))


TDMS_THAT_JOINS = {
    "its own start": [tdms_channel("A", HEAD), tdms_channel("A", TAIL, began=began(20))],
    "its own offset": [tdms_channel("A", HEAD), tdms_channel("A", TAIL, start_s=0.02)],
    "the start repeated": [tdms_channel("A", HEAD), tdms_channel("A", TAIL)],
    "no properties": [tdms_channel("A", HEAD), bare(TAIL)],
    "properties afterwards": [bare(HEAD), timing(0), bare(TAIL), timing(20)],
    "a corrected start": [tdms_channel("A", JAM, began=began(-9_000)), timing(0)],
}


@pytest.mark.parametrize("form", TDMS_THAT_JOINS)
def test_tdms_segments_that_follow_on_are_joined_and_timed_by_the_first(tmp_path, form):
    capture = read_capture(tdms(tmp_path, *TDMS_THAT_JOINS[form]), ReadOptions())
    assert capture.waveforms[0].samples_g == pytest.approx(JAM, abs=1e-4)
    assert capture.context.time_s == BEGAN.timestamp()


@pytest.mark.parametrize(
    ("segments", "cause"),
    [
        ([tdms_channel("A", HEAD), tdms_channel("A", TAIL, began=began(34))], r"512 that starts 14\.0 ms late"),
        ([tdms_channel("A", HEAD), tdms_channel("A", TAIL, start_s=0.006)], r"14\.0 ms early"),
        ([bare(HEAD), timing(0), bare(TAIL), timing(34)], r"512 that starts 14\.0 ms late"),
        ([tdms_channel("A", HEAD), tdms_channel("A", TAIL, wf_increment=1 / 51_200)], "changes its wf_increment"),
        ([tdms_channel("A", HEAD), tdms_channel("A", TAIL, "m/s^2")], "changes its unit_string"),
    ],
)
def test_tdms_segments_that_do_not_join_are_refused(tmp_path, segments, cause):
    with pytest.raises(DaqmonError, match=cause):
        samples(tdms(tmp_path, *segments), command_at_ms=0)


def tdms_timed_from_above(folder, owner, first, second):
    """Two segments whose channel states nothing, so that its group's or its file's properties apply."""
    with TdmsWriter(str(folder / "a.tdms")) as writer:
        writer.write_segment([owner({"unit_string": "g", **first}), bare(HEAD)])
        writer.write_segment([owner(second), bare(TAIL)])
    return folder / "a.tdms"


@pytest.mark.parametrize("owner", [lambda stated: GroupObject("rig", stated), RootObject], ids=["group", "file"])
def test_tdms_properties_that_a_channel_inherits_must_join_too(tmp_path, owner):
    step = {"wf_increment": 1 / RATE_HZ, "wf_start_offset": 0.0}
    joined = tdms_timed_from_above(tmp_path, owner, step, step | {"wf_start_offset": 0.02})
    assert samples(joined) == pytest.approx(JAM, abs=1e-4)
    for first, second, cause in [
        (step, {"wf_increment": 1 / 51_200}, "changes its wf_increment after sample 512"),
        ({"Sample Rate": RATE_HZ}, {"Sample Rate": 51_200}, "changes its Sample Rate after sample 512"),
        (step, {"unit_string": "m/s^2"}, "changes its unit_string"),
        (step, {"wf_start_offset": 0.034}, r"starts 14\.0 ms late"),
    ]:
        with pytest.raises(DaqmonError, match=cause):
            samples(tdms_timed_from_above(tmp_path, owner, first, second))


def test_a_tdms_channels_own_step_outranks_one_that_changes_on_its_group(tmp_path):
    with TdmsWriter(str(tmp_path / "a.tdms")) as writer:
        writer.write_segment([GroupObject("rig", {"wf_increment": 1.0}), tdms_channel("A", HEAD)])
        writer.write_segment([GroupObject("rig", {"wf_increment": 2.0}), bare(TAIL)])
    assert samples(tmp_path / "a.tdms") == pytest.approx(JAM, abs=1e-4)


def test_a_second_test_that_nothing_marks_is_told_of_in_the_evidence(tmp_path):
    spike = QUIET + 100 * (np.arange(len(QUIET)) == 900)
    pairs = [(HEALTHY, JAM), (QUIET, JAM), (HEALTHY, QUIET), (QUIET, QUIET), (HEALTHY, spike)]
    paths = write_wavs(tmp_path, [np.concatenate(pair) for pair in pairs])

    def told(**options):
        results = read_and_assess(paths, ReadOptions(**options), None)
        return ["another stroke about" in assessment.summary for _, assessment in results]

    assert told() == [True, True, False, False, False]
    assert not any(told(command_at_ms=0))


def lvm_under_one_header(folder, first, second):
    text = lvm_text([(0, np.concatenate([first, second]))])
    return instruments.written(
        folder / "a", ".lvm", text.replace(f"Samples\t{2 * len(first)}", f"Samples\t{len(first)}")
    )


def lvm_with_a_header_each(folder, first, second):
    return instruments.written(folder / "a", ".lvm", lvm_text([(0, first), (len(first) / RATE_HZ, second)]))


def tdms_added_to(folder, first, second):
    return tdms(folder, tdms_channel("A", first), bare(second))


def table_with_its_heading_repeated(folder, first, second):
    rows = [f"{number / RATE_HZ:.7f},{g}" for number, g in enumerate([*first, *second])]
    lines = ["t (s),A (g)", *rows[: len(first)], "t (s),A (g)", *rows[len(first) :]]
    return instruments.written(folder / "a", ".csv", "\n".join(lines))


@pytest.mark.parametrize(
    "save", [lvm_under_one_header, lvm_with_a_header_each, tdms_added_to, table_with_its_heading_repeated]
)
def test_a_second_test_is_never_passed_over_and_a_quiet_block_is_none(tmp_path, save):
    path = save(tmp_path, HEALTHY, JAM)
    with pytest.raises(DaqmonError, match=r"a second test.*--command-at 150\.00"):
        samples(path)
    assert samples(path, command_at_ms=150) == pytest.approx(JAM, abs=1e-4)
    assert samples(save(tmp_path, JAM, QUIET)) == pytest.approx(JAM, abs=1e-4)


def test_an_lvm_segment_at_another_rate_is_not_joined_on(tmp_path):
    before, _, after = lvm_text([(0, HEAD), (0.02, TAIL)], "No").rpartition("3.906250E-5")
    found = read_recording(instruments.written(tmp_path / "a", ".lvm", f"{before}1.953125E-5{after}")).channels
    assert [(track.rate_hz, len(track.samples)) for track in found] == [(25_600, len(HEAD)), (51_200, len(TAIL))]


def test_two_lvm_tests_that_each_start_at_zero_are_not_two_poles(tmp_path):
    path = instruments.written(tmp_path / "a", ".lvm", lvm_text([(0, HEALTHY), (0, JAM)]))
    with pytest.raises(DaqmonError, match=r"several tests.*--channel from A, A \(segment 2\)"):
        samples(path)
    assert samples(path, channels=("A (segment 2)",)) == pytest.approx(JAM, abs=1e-4)


def test_a_second_array_in_a_numpy_file_is_not_passed_over(tmp_path):
    with (tmp_path / "a.npy").open("wb") as file:
        np.save(file, HEALTHY)
        np.save(file, JAM)
    with pytest.raises(DaqmonError, match="more follows its first array"):
        read_recording(tmp_path / "a.npy")


@pytest.mark.parametrize("jump_us", [14_000, -14_000])
def test_a_jump_in_comtrades_ticks_is_found_though_they_wrap(tmp_path, jump_us):
    configuration, data = comtrade_parts(JAM, -0.001)
    rows = np.frombuffer(data, "<u4,<u4,<i2").copy()
    rows["f1"] %= 2**16
    assert len(samples(comtrade_pair(tmp_path / "a", configuration, rows.tobytes()))) > 3_800
    rows["f1"][512:1_000] = rows["f1"][512:1_000].astype(int) + jump_us
    with pytest.raises(DaqmonError, match="gap after sample 512"):
        samples(comtrade_pair(tmp_path / "a", configuration, rows.tobytes()))


@pytest.mark.parametrize("first_stamp", ["12", "12.000000", "11.000000"])
def test_comtrade_stamps_in_whole_seconds_do_not_place_the_command(tmp_path, first_stamp):
    configuration, data = comtrade_parts(np.pad(JAM, (256, 0)), -0.01)
    path = comtrade_pair(tmp_path / "a", configuration.replace("11.990000", first_stamp), data)
    with pytest.raises(DaqmonError, match=r"whole seconds.*--command-at"):
        samples(path)
    assert samples(path, command_at_ms=10) == pytest.approx(JAM, abs=1e-4)


def test_equal_comtrade_stamps_with_a_fraction_put_the_command_at_the_first_sample(tmp_path):
    assert samples(instruments.comtrade(tmp_path / "a", JAM, 0)) == pytest.approx(JAM, abs=1e-4)
