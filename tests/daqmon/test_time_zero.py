"""Where the command is: read right, or refused."""

import re
from datetime import timedelta

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from nptdms import ChannelObject
from scipy import signal

from daqmon.base.errors import DaqmonError
from daqmon.domain.capture import Kind
from daqmon.files.captures import read_capture
from daqmon.files.read_options import ReadOptions
from tests.support import instruments
from tests.support.instruments import RATE_HZ
from tests.support.signals import made, trained, write_wavs

[JAMMED], [HEALTHY] = made("core_jam", 1, seed=9), made("normal", 1, seed=9)
FIRST_IMPACT = int(np.argmax(np.abs(JAMMED) > 0.5))


def padded(samples, before, after=0):
    noise = np.random.default_rng(0).normal(0, 0.02, before + after)
    return np.concatenate([noise[:before], samples, noise[before:]])


def read(path, **options):
    return read_capture(path, ReadOptions(**options))


def delay_ms(path, **options):
    return trained().diagnose(read(path, **options).waveforms[0]).measures.delay_ms


def pulse(length, at, samples=900, level=4.0):
    return level * ((np.arange(length) >= at) & (np.arange(length) < at + samples))


def table(tmp_path, zero_at, **columns):
    columns = {"t_s": (np.arange(len(columns["A_g"])) - zero_at) / RATE_HZ} | columns
    return instruments.mat_file(tmp_path / "a", **columns)


@pytest.fixture(scope="module")
def true_delay_ms(tmp_path_factory):
    return delay_ms(*write_wavs(tmp_path_factory.mktemp("plain"), [JAMMED]))


@pytest.mark.parametrize("save", instruments.SAVERS, ids=lambda save: save.__name__)
@settings(max_examples=6)
@given(shift=st.integers(-400, 3_000), padding=st.integers(0, 600), triggered=st.booleans())
@example(shift=-307, padding=0, triggered=False)
@example(shift=256, padding=0, triggered=True)
@example(shift=1_281, padding=77, triggered=False)
def test_any_format_gives_the_same_delay_or_a_refusal(tmp_path_factory, true_delay_ms, save, shift, padding, triggered):
    """It starts `shift` samples before the command. If `triggered`, time zero is the first impact instead."""
    samples = padded(JAMMED, max(shift, 0), padding + 10)[max(-shift, 0) :]
    zero_at = shift + FIRST_IMPACT if triggered and shift >= 0 else shift
    path = save(tmp_path_factory.mktemp("saved") / "a", samples, -zero_at / RATE_HZ)
    if zero_at == shift and shift >= -5:
        assert delay_ms(path) == pytest.approx(true_delay_ms, abs=0.25)
    else:
        with pytest.raises(DaqmonError, match="--command-at"):
            read(path)


@given(shift=st.integers(1, 3_000), rate_hz=st.sampled_from([25_600, 48_000]))
@settings(max_examples=6)
def test_a_wav_gives_the_same_delay_by_its_command_channel(tmp_path_factory, true_delay_ms, shift, rate_hz):
    count = (shift + 4_000) // 8 * 8
    samples = signal.resample(padded(JAMMED, shift, 160)[:count], count * rate_hz // RATE_HZ)
    command = pulse(len(samples), shift * rate_hz / RATE_HZ)
    [path] = write_wavs(tmp_path_factory.mktemp("saved"), [np.transpose([samples, command])], rate_hz)
    with pytest.raises(DaqmonError, match="looks like the command; give --command 2"):
        read(path, channels=("1",))
    assert delay_ms(path, command="2") == pytest.approx(true_delay_ms, abs=0.1)


@pytest.mark.parametrize("late_ms", [0, 4, 11, 17])
@pytest.mark.parametrize("named", [False, True])
def test_a_command_at_or_after_the_vibration_is_refused(tmp_path, true_delay_ms, late_ms, named):
    samples, at = padded(JAMMED, 500, 1_500), 500 + FIRST_IMPACT + round(25.6 * late_ms)
    path = (
        table(tmp_path, 0, A_g=samples, trigger=pulse(len(samples), at)) if named else table(tmp_path, at, A_g=samples)
    )
    with pytest.raises(DaqmonError, match=r"vibration starts at or before.*--command-at"):
        read(path)
    assert delay_ms(path, command_at_ms=500 / 25.6) == pytest.approx(true_delay_ms, abs=0.05)


def test_a_command_channel_confirms_time_zero_but_a_recorders_trigger_does_not(tmp_path):
    samples, at = padded(JAMMED, 500, 1_500), 500 + FIRST_IMPACT
    assert read(table(tmp_path, at, A_g=samples, command=pulse(len(samples), at))).context.trigger_sample == at
    with pytest.raises(DaqmonError, match="vibration starts at or before"):
        read(table(tmp_path, at, A_g=samples, trigger=pulse(len(samples), at)))


def test_a_recording_with_no_timing_starts_at_the_command_whatever_it_holds(tmp_path):
    [path] = write_wavs(tmp_path, [padded(JAMMED[FIRST_IMPACT:], 0, 1_000)])
    assert read(path).context.trigger_sample == 0


@pytest.mark.parametrize("history", [256, 1_280, 6_000])
@pytest.mark.parametrize(("size", "earlier_ms"), [(1, 45), (1, 60), (1, 90), (0.03, 6), (0.03, 20), (0.03, 60)])
def test_a_close_open_or_a_neighbour_is_not_refused(tmp_path, history, size, earlier_ms):
    samples, began = padded(HEALTHY, 6_000), 6_000 - round(25.6 * earlier_ms)
    samples[began : began + 3_840] += size * made("normal", 1, seed=3)[0]
    samples = samples[6_000 - history :]
    assert read(table(tmp_path, history, A_g=samples)).context.trigger_sample == history
    by_edge = read(table(tmp_path, 0, A_g=samples, cmd=pulse(len(samples), history)))
    assert by_edge.context.trigger_sample == history
    assert by_edge.context.command is Kind.OPENING


@pytest.mark.parametrize("moves", [True, False])
def test_an_electrical_spike_at_the_command_is_no_vibration(tmp_path, moves):
    samples = padded(HEALTHY, 500) if moves else padded([], 4_340)
    samples += 30 * np.sinc(0.9 * (np.arange(len(samples)) - 500.3))
    assert read(table(tmp_path, 500, A_g=samples)).context.trigger_sample == 500


def test_only_a_pulse_before_the_vibration_can_contradict_time_zero(tmp_path):
    samples = padded(JAMMED, 500)
    contact = pulse(len(samples), 1_800, 9_999)
    assert read(table(tmp_path, 500, A_g=samples, contact=contact)).context.trigger_sample == 500
    with pytest.raises(DaqmonError, match=r"CH2 has an edge at 7\.8 ms; give --command CH2"):
        read(table(tmp_path, 500, A_g=samples, contact=contact, CH2=pulse(len(samples), 200, level=-110)))


def test_a_coil_current_can_contradict_time_zero(tmp_path):
    samples = padded(JAMMED, 500)
    coil_a = -3 * np.expm1(-np.maximum(np.arange(len(samples)) - 200, 0) / 50)
    with pytest.raises(DaqmonError, match=r"coil has an edge at 7\.\d ms"):
        read(table(tmp_path, 500, A_g=samples, coil_A=coil_a))


def test_a_bouncing_command_keeps_its_first_edge_and_a_spike_is_none(tmp_path):
    samples = padded(JAMMED, 500)
    command = sum(pulse(len(samples), at, length) for at, length in [(500, 9), (530, 9), (560, 800)])
    command[[100, 1_360]] = 40, -90
    assert read(table(tmp_path, 0, A_g=samples, command=command)).context.trigger_sample == 500


@pytest.mark.parametrize(
    ("heading", "options"), [("Trigger (g)", {}), ("cmd (g)", {}), ("coil (g)", {}), ("Trigger (V)", {"scale_g": 1})]
)
def test_a_sensor_with_a_commands_name_is_a_sensor(tmp_path, heading, options):
    path = instruments.csv(tmp_path / "a", JAMMED, 0)
    path.write_text(path.read_text().replace("A (g)", heading))
    assert read(path, **options).samples == pytest.approx(JAMMED[None], abs=1e-4)


def test_the_onset_is_found_far_into_a_long_recording(tmp_path):
    [path] = write_wavs(tmp_path, [padded(JAMMED, 1_100_000, 60_000)])
    assert read(path, onset=True).context.trigger_sample == pytest.approx(1_100_000 + FIRST_IMPACT - 128, abs=40)


def test_a_very_fast_recording_gives_the_same_delay(tmp_path, true_delay_ms):
    fast = signal.resample(padded(JAMMED, 256, 256), 4_352 * 100)
    path = instruments.mat_file(tmp_path / "a", fs=2_560_000, t0=-0.01, A_g=fast.astype(np.float32))
    assert delay_ms(path) == pytest.approx(true_delay_ms, abs=0.02)


def test_time_zero_at_a_much_later_impact_is_refused(tmp_path):
    samples, at = padded(JAMMED, 500, 3_000), int(np.abs(JAMMED).argmax())
    assert at > FIRST_IMPACT + 0.020 * RATE_HZ
    with pytest.raises(DaqmonError, match="vibration starts at or before its time zero"):
        read(table(tmp_path, 500 + at, A_g=samples))


def test_a_contact_that_opens_with_the_breaker_does_not_contradict_time_zero(tmp_path):
    samples = padded(JAMMED, 500)
    path = table(tmp_path, 500, A_g=samples, contact=pulse(len(samples), 0, 1_800))
    assert read(path).context.trigger_sample == 500


@pytest.mark.parametrize("level", [5, -110])
def test_a_line_that_drops_is_a_commands_end_or_its_start_by_the_vibration(tmp_path, level):
    def path(history, drops_at, zero_at=0):
        samples = padded(JAMMED, history)
        return table(tmp_path, zero_at, A_g=samples, cmd=pulse(len(samples), 0, drops_at, level))

    assert read(path(0, 1_000)).context.trigger_sample == 0
    assert read(path(256, 256, zero_at=256)).context.trigger_sample == 256
    assert read(path(8_000, 8_000)).context.trigger_sample == 8_000
    with pytest.raises(DaqmonError, match=r"give --command-at 0\.0 or --command-at 10\.0"):
        read(path(256, 256), command="cmd")


def text_table(tmp_path, head, *columns, foot=""):
    rows = "".join(",".join(map(str, row)) + "\n" for row in zip(*columns, strict=False))
    return instruments.written(tmp_path / "a", ".csv", f"{head}\n{rows}{foot}")


SAMPLES = padded(JAMMED, 256).round(3)
TIMES_S = instruments.times_s(SAMPLES, -0.01)
SAVED_WITH_256_BEFORE = {
    "a start in the footer": lambda at: text_table(at, "A (g)", SAMPLES, foot="\nt0,-0.01\n"),
    "a start in every row": lambda at: text_table(at, "t0,A (g)", [-0.01] * len(SAMPLES), SAMPLES),
    "times named as a setting is": lambda at: text_table(at, "ts,A (g)", TIMES_S, SAMPLES),
    "a lead and no rate": lambda at: text_table(at, "Pretrigger samples,256\nA (g)", SAMPLES),
    "rows numbered from the trigger": lambda at: text_table(at, "Sample,A (g)", range(-256, 9_999), SAMPLES),
    "Yokogawa's settings": lambda at: text_table(
        at, "VUnit,g\nHResolution,3.90625E-05\nHOffset,-0.01\nHUnit,s", [""] * len(SAMPLES), SAMPLES
    ),
    "Testlab's structs": lambda at: instruments.mat_file(
        at / "a", signal={"x_values": {"start_value": -0.01, "increment": 1 / RATE_HZ}, "y_values": {"A_g": SAMPLES}}
    ),
    "times in another struct": lambda at: instruments.mat_file(at / "a", axis={"t": TIMES_S}, data={"A_g": SAMPLES}),
    "times in another group": lambda at: instruments.tdms_file(
        at / "a", ChannelObject("x", "Time", TIMES_S), ChannelObject("y", "A", SAMPLES, {"unit_string": "g"})
    ),
    "a waveform in milliseconds": lambda at: instruments.tdms_file(
        at / "a", instruments.tdms_channel("A", SAMPLES, start_s=-10.0, wf_increment=1 / 25.6, wf_xunit_string="ms")
    ),
}


@pytest.mark.parametrize("form", SAVED_WITH_256_BEFORE)
def test_time_zero_is_found_wherever_it_is_kept(tmp_path, form):
    capture = read(SAVED_WITH_256_BEFORE[form](tmp_path), rate_hz=RATE_HZ)
    assert capture.context.trigger_sample == 256
    assert capture.waveforms[0].samples_g == pytest.approx(JAMMED, abs=1e-3)


@pytest.mark.parametrize(
    "setting",
    [
        "Offset,-10 ms",
        "Begin,-0.01",
        "PreSamples,256",
        "Trigger Address,256",
        "Start time,2026-03-04 10:11:11.990\nTrigger time,2026-03-04 10:11:12.000",
    ],
)
def test_a_setting_that_may_move_time_zero_is_refused(tmp_path, setting):
    with pytest.raises(DaqmonError, match="--command-at"):
        read(text_table(tmp_path, f"{setting}\nA (g)", SAMPLES), rate_hz=RATE_HZ)


def test_a_trigger_level_is_no_timing(tmp_path):
    assert read(text_table(tmp_path, "Trigger,2 V\nA (g)", JAMMED), rate_hz=RATE_HZ).context.trigger_sample == 0


@pytest.mark.parametrize("form", ["10:11:{:09.6f}", "10:11:{:09.6f} AM 3/4/2026"])
def test_a_trigger_time_within_a_column_of_clock_times_is_refused(tmp_path, form):
    clock = [form.format(12 + time_s) for time_s in TIMES_S]
    with pytest.raises(DaqmonError, match=r"trigger time is 10\.0 ms after its first sample"):
        read(text_table(tmp_path, "Trigger time,10:11:12.000\nTime,A (g)", clock, SAMPLES))


@pytest.mark.parametrize(("unit", "first"), [("ms", 0), ("s", 36_000)])
def test_each_channel_of_a_table_keeps_its_own_times(tmp_path, unit, first):
    times = first + (TIMES_S - TIMES_S[0]) * {"ms": 1e3, "s": 1}[unit]
    head = f"Time ({unit}),cmd (V),Time ({unit}),A (g)"
    path = text_table(tmp_path, head, times, pulse(len(times), 256), times[200:], SAMPLES[200:])
    assert read(path).context.trigger_sample == 56


def test_each_lvm_channel_keeps_its_own_start_under_one_clock_time(tmp_path):
    head = instruments.lvm_text([(1.005, [])], x_columns="No").replace("Channels\t1", "Channels\t2")
    head = re.sub(r"(?m)^(Date|Time|Delta_X)(\t.+)\t$", r"\1\2\2", head).replace("\tA\t", "\tA\tcmd\t")
    head = re.sub(r"(?m)^(X0\t.+)\t$", r"\1\t1.0", head)
    rows = (f"\t{g}\t{volts}\n" for g, volts in zip(SAMPLES, pulse(len(SAMPLES), 256 + 128), strict=True))
    assert read(instruments.written(tmp_path / "a", ".lvm", head + "".join(rows))).context.trigger_sample == 256


def test_a_sensor_that_starts_after_another_channel_may_not_start_at_the_command(tmp_path):
    later = instruments.tdms_channel("A", JAMMED, began=instruments.BEGAN + timedelta(milliseconds=5))
    path = instruments.tdms_file(tmp_path / "a", later, instruments.tdms_channel("B", JAMMED))
    with pytest.raises(DaqmonError, match=r"A starts 5\.0 ms after channel B"):
        read(path, channels=("A",))
    assert read(path, channels=("B",)).context.trigger_sample == 0
