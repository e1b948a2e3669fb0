"""Find the command in a recording, and cut the capture that follows it."""

import math
import shlex
from pathlib import Path

import numpy as np
from scipy.ndimage import median_filter

from daqmon.base.errors import DaqmonError
from daqmon.domain.breaker_model import BreakerModel
from daqmon.domain.capture import IMPORT_SOURCE, Capture, Context, Kind
from daqmon.domain.channel import COIL_CHANNEL, COMMAND_CHANNEL
from daqmon.files import convert
from daqmon.files.conditions import ConditionsTable
from daqmon.files.read_options import ReadOptions
from daqmon.files.reader import read_recording
from daqmon.files.recording import Recording, Track
from daqmon_drivers.settings import Trigger
from daqmon_drivers.trigger.cutter import PRE_SAMPLES
from daqmon_drivers.trigger.detectors import CommandDetector
from daqmon_models.arrays import RATE_HZ, RECORD_SAMPLES, Floats
from daqmon_models.conditions import UNKNOWN_CONDITIONS
from daqmon_models.features.observation import envelope_db, onset_ms, without_hum
from daqmon_models.gates.reference import ENVELOPE_SMOOTHING_MS
from daqmon_models.signal.screening import pinned_level, rest_noise_g

_ONSET_LEAD_MS = 5.0
_EDGE_SLACK_S = 0.001


def read_capture(
    path: Path,
    options: ReadOptions,
    model: BreakerModel | None = None,
    *,
    conditions: ConditionsTable | None = None,
    kind: Kind | None = None,
) -> Capture:
    """`kind` is what the breaker was told to do; by default, an opening."""
    recording = read_recording(path, options.decimal)
    command = convert.command_channel(recording, options)
    sensors = convert.sensor_channels(recording, options, command, len(model.sensors) if model else None)
    usual = [sensor.name for sensor in model.sensors] if model and not options.channels else []
    if sorted(usual) == sorted(channel.name for channel in sensors):
        sensors.sort(key=lambda channel: usual.index(channel.name))
    rate = convert.rate_hz(sensors[0], options)
    length = min(len(channel.samples) for channel in sensors)
    rows = np.array([convert.in_g(channel, options)[:length] for channel in sensors])

    at = round(_command_s(recording, sensors[0], rows[0], command, options, model) * rate)
    if at >= length:
        raise DaqmonError(f"the command at {1e3 * at / rate:.1f} ms lies past its end, at {1e3 * length / rate:.1f} ms")
    if at < 0:  # an onset so early that the command came before the recording began
        rows, at = np.pad(rows, ((0, 0), (-at, 0)), mode="edge"), 0
    first = max(at - math.ceil(rate), 0)
    part = rows[:, first : at + math.ceil(0.16 * rate)]
    converted = [convert.resampled(row, rate, at - first) for row in part]
    anchor, whole = converted[0][1], [row for row, _ in converted]
    pre = min(anchor, PRE_SAMPLES)
    kept = [row[anchor - pre : anchor + RECORD_SAMPLES] for row in whole]
    if command is not None and command.samples.size and convert.rate_hz(command, options) == rate:
        kept.append(convert.resampled_command(command.samples, rate, at, pre, len(kept[0])))

    # Resampling would round off the flat tops that show clipping.
    ranges_g = [pinned_level(row[at - first :]) if rate != RATE_HZ else None for row in part]
    channels = [convert.setup(c, options, range_g) for c, range_g in zip(sensors, ranges_g, strict=True)]
    if len(kept) > len(sensors):
        channels.append(COMMAND_CHANNEL)
    if coil := convert.coil_channel(recording):
        coil_rate = convert.rate_hz(coil, options)
        kept.append(
            convert.resampled_command(
                convert.in_amperes(coil), coil_rate, round(at * coil_rate / rate), pre, len(kept[0])
            )
        )
        channels.append(COIL_CHANNEL)
    context = Context(
        time_s=recording.time_s or path.stat().st_mtime,
        source=IMPORT_SOURCE,
        simulated=recording.simulated,
        channels=tuple(channels),
        command=kind or Kind.OPENING,
        conditions=conditions.of(path) if conditions else UNKNOWN_CONDITIONS,
        trigger_sample=at,
        pre_samples=pre,
        rest_noise_g=tuple(_rest_noise_g(row, anchor) for row in whole),
        origin=path.name.encode(errors="replace").decode(),
    )
    with np.errstate(over="ignore"):
        return Capture(context, np.array(kept, dtype=np.float32))


def _rest_noise_g(row: Floats, anchor: int) -> float | None:
    """A short history may be all ringing, as before a close-open; the record's own tail is then the quieter."""
    before_g = rest_noise_g(row[:anchor])
    return before_g and min(before_g, rest_noise_g(row[anchor:]) or before_g)


def _command_s(
    recording: Recording,
    sensor: Track,
    sensor_g: Floats,
    command: Track | None,
    options: ReadOptions,
    model: BreakerModel | None,
) -> float:
    """From the first sample."""
    if options.command_at_ms is not None:
        return options.command_at_ms / 1e3
    if options.onset:
        vibration = without_hum(convert.resampled(np.nan_to_num(sensor_g), convert.rate_hz(sensor, options))[0])
        lead_ms = onset_ms(model.channels[0].usual_envelope_db) if model else _ONSET_LEAD_MS
        return (onset_ms(envelope_db(vibration, ENVELOPE_SMOOTHING_MS)) - lead_ms) / 1e3
    if sensor.start_s < 0 and not options.command:
        # Counted in samples, in case --rate has corrected the axis.
        zero_s = -sensor.start_s * (sensor.rate_hz / options.rate_hz if sensor.rate_hz and options.rate_hz else 1)
        edges_s = _edges_s(command, options) if command else []
        if command and edges_s and min(abs(edge_s - zero_s) for edge_s in edges_s) > _EDGE_SLACK_S:
            raise DaqmonError(
                f"its time zero is {1e3 * zero_s:.1f} ms in, but {command.name} rises at {1e3 * edges_s[0]:.1f} ms;"
                f" give --command {shlex.quote(command.name)} or --command-at {1e3 * zero_s:.1f}"
            )
        return zero_s
    if command is not None:
        edges_s = _edges_s(command, options)
        if len(edges_s) != 1:
            raise DaqmonError(
                f"channel {command.name} holds {len(edges_s)} commands instead of one; give --command-at MS or --onset,"
                " or use `daqmon run --replay`"
            )
        return edges_s[0]
    if coil := convert.coil_channel(recording):
        return _rise_s(coil, convert.rate_hz(coil, options))
    if len(recording.channels) > 1 and (pulse := next(filter(_is_pulse, recording.channels), None)):
        raise DaqmonError(
            f"channel {pulse.name} looks like the command; give --command {shlex.quote(pulse.name)}, or --command-at MS"
        )
    return 0.0


def _rise_s(coil: Track, rate: float) -> float:
    """Where the line through 10% and 30% of the current's rise meets its resting level."""
    current = median_filter(np.nan_to_num(coil.samples), 9, mode="mirror")
    swing = np.abs(current - current[0])
    high = int(np.argmax(swing >= 0.3 * swing.max()))
    low = high - int(np.argmax(swing[high::-1] <= 0.1 * swing.max()))
    return max(low - (high - low) / 2, 0) / rate


def _is_pulse(channel: Track) -> bool:
    if len(channel.samples) < 100 or not np.isfinite(channel.samples).all():
        return False
    volts = convert.as_pulse(channel.samples)
    on = volts > 2
    return bool(on.sum() > 25 and np.abs(volts - 4 * on).mean() < 0.2 and np.count_nonzero(np.diff(on)) < on.sum() / 10)


def _edges_s(command: Track, options: ReadOptions) -> list[float]:
    if not command.samples.size:
        return []
    rate, volts = convert.rate_hz(command, options), convert.as_pulse(command.samples)
    first, last = command.samples[[0, -1]]
    # A line that starts high and only falls was already on: the recording starts at the command.
    if volts[-1] > 2 and first > last and abs(last) < abs(first) / 4:
        return [0.0]
    length = max(int(len(volts) * RATE_HZ / rate), 1)
    edges = CommandDetector(Trigger()).feed(convert.resampled_command(volts, rate, 0, 0, length), 0)
    return [edge / RATE_HZ for edge in edges]
