import numpy as np
import pytest
from scipy import io, signal

from daqmon.base.errors import DaqmonError
from daqmon.files.captures import read_capture
from daqmon.files.formats import SUFFIXES as READ_SUFFIXES
from daqmon.files.formats import read_recording
from daqmon.files.read_options import ReadOptions
from tests.support import outside_data
from tests.support.signals import capture, made, trained, write_wavs

[SIGNAL] = made("core_jam", 1, seed=9)
CAPTURE = capture(SIGNAL)
INSTRUMENT_FILES = outside_data.FOLDER / "formats"


def diagnosed(path, **options):
    return trained().diagnose(read_capture(path, ReadOptions(**options)).waveforms[0])


@pytest.mark.parametrize("rate_hz", [44_100, 51_200, 100_000])
def test_other_rates_are_resampled(tmp_path, rate_hz):
    [path] = write_wavs(tmp_path, [signal.resample(SIGNAL, rate_hz * 3 // 20)], rate_hz)
    assert diagnosed(path).fault == "core_jam"
    assert diagnosed(path).measures.delay_ms == pytest.approx(
        trained().diagnose(CAPTURE.waveforms[0]).measures.delay_ms, abs=0.05
    )


def test_matlab_and_numpy_files(tmp_path):
    io.savemat(tmp_path / "a.mat", {"rig": {"fs": 25_600, "accel": 9.80665 * SIGNAL, "unit": "m/s^2"}})
    np.savez(tmp_path / "a.npz", t=np.arange(3_840) / 25_600, accel_g=SIGNAL)
    np.save(tmp_path / "a.npy", SIGNAL)
    for name, options in [("a.mat", {}), ("a.npz", {}), ("a.npy", {"rate_hz": 25_600, "unit": "g"})]:
        assert read_capture(tmp_path / name, ReadOptions(**options)).samples[0] == pytest.approx(SIGNAL, rel=1e-6)


def test_the_command_is_located_by_a_channel_a_time_or_the_onset(tmp_path):
    whole = capture(SIGNAL).samples * [[1], [27]]
    [path] = write_wavs(tmp_path, [np.pad(whole, ((0, 0), (0, 2_000)), mode="edge").T])
    with pytest.raises(DaqmonError, match="--command 2"):
        diagnosed(path)
    assert diagnosed(path, command="2").fault == "core_jam"
    assert diagnosed(path, channels=("1",), command_at_ms=50).fault == "core_jam"
    by_onset = read_capture(path, ReadOptions(channels=("1",), onset=True)).waveforms[0]
    assert np.argmax(np.abs(by_onset.samples_g) > 0.5) / 25.6 == pytest.approx(5, abs=3)


def test_a_pickle_is_never_loaded(tmp_path):
    np.savez(tmp_path / "a.npz", accel_g=np.array([{}], dtype=object))
    with pytest.raises(DaqmonError, match="allow_pickle"):
        read_recording(tmp_path / "a.npz")


@pytest.mark.parametrize("suffix", READ_SUFFIXES)
def test_noise_in_any_format_is_a_plain_error(tmp_path, suffix):
    (tmp_path / f"noise{suffix}").write_bytes(np.random.default_rng(0).bytes(5_000))
    with pytest.raises(DaqmonError):
        read_capture(tmp_path / f"noise{suffix}", ReadOptions())


@outside_data.needs(INSTRUMENT_FILES, "files from real instruments")
@pytest.mark.parametrize(
    ("name", "channel", "unit", "rate_hz", "samples", "peak"),
    [
        ("cooling tower pump.tdms", "MIH", "g", 5_000, 10_000, 0.596425),
        ("raw1.tdms", "First  Channel", "Volts", 50_000, 2_000, 0.414747),
        ("Test_001.lvm", "Acceleration_0", "m/s^2", 51_200, 51_200, 39_306.6),
        ("headerless-drop.lvm", "1", None, 200_000, 20_000, 1_598.82),
        ("short.lvm", "Response (Trigger)", "m/s^2", 25_600, 10, 1.222088),
        ("multi_time_column.lvm", "Acceleration", "g", 51_200, 3, 0.532608),
        ("with_empty_fields.lvm", "Dev0/Ai0 1", None, 1_000, 7, 0.020074),
        ("sample_float32.cff", "test/out1", "none", 100, 301, 44.9314),
        ("3.cfg", "F1-IA", "A", 800, 1_360, 0.328104),
        ("scope_0.csv", "1", "Volt", 1e9, 2_000, 0.00603015),
        ("IR007_0.mat", "X105_DE_time", None, None, 121_265, 1.73903),
    ],
)
def test_files_from_real_instruments(name, channel, unit, rate_hz, samples, peak):
    [found] = [c for c in read_recording(INSTRUMENT_FILES / name).channels if c.name == channel]
    assert (found.unit, found.rate_hz, len(found.samples)) == (
        unit,
        rate_hz and pytest.approx(rate_hz, rel=0.01),
        samples,
    )
    assert found.peak == pytest.approx(peak, rel=1e-5)
