"""Locate the command in a recording, and check its position against the signals.

A misplaced command makes a late opening look healthy, so any ambiguity is refused, with the option that settles it.
"""

import numpy as np

from daqmon.base.errors import DaqmonError
from daqmon.base.system import shell_word
from daqmon.domain.breaker_model import BreakerModel
from daqmon.domain.capture import Kind
from daqmon.files import convert, edges
from daqmon.files.read_options import ReadOptions
from daqmon.files.recording import Recording, Samples, Track
from daqmon_models.arrays import RECORD_MS
from daqmon_models.features.record import envelope_db, onset_ms
from daqmon_models.signal.cleaning import without_hum

_RECORD_S = RECORD_MS / 1e3
_ONSET_LEAD_MS = 5.0
_ONSET_REACH_S = 1.0  # from the strongest impact
_SEARCHED_SAMPLES = 1_000_000  # at a time
_EDGE_SLACK_S = 0.001
_COIL_SLACK_S = 0.002  # a recorder that triggers on the current does so part of the way up
_SKEW_S = 0.0002  # between channels that share one converter
_FIRST_SAMPLES = 1.5  # an axis may start at one step instead of zero
_SHORTEST_TEST_S = 0.14
_SECOND_STROKE_SHARE = 0.1  # of the first stroke's swing; its ringing is fainter by then
_LATER_STROKE_SHARE = 0.3  # of the sharpest step up to the window's end; a drive's motor is fainter
_POSITION_ADVICE = "give --command NAME, --command-at MS from the first sample, or --onset"


class CommandLocator:
    """Chooses a recording's channels, and finds the command. Times are in seconds from the first sensor's start."""

    def __init__(self, recording: Recording, options: ReadOptions, model: BreakerModel | None = None) -> None:
        self.recording, self.options, self.model = recording, options, model
        self.command, self.coil = convert.command_channel(recording, options), convert.coil_channel(recording)
        names = [sensor.name for sensor in model.sensors] if model else []
        self.sensors = convert.sensor_channels(recording, options, self.command, len(names) or None)
        if not options.channels and sorted(names) == sorted(sensor.name for sensor in self.sensors):
            self.sensors.sort(key=lambda sensor: names.index(sensor.name))
        for sensor in self.sensors:
            convert.g_per_value(sensor, options)  # so that a wrong unit is reported before any problem with timing

    def locate(self) -> tuple[float, str]:
        """The command's time, and its source in words."""
        options = self.options
        if options.command_at_ms is not None:
            return options.command_at_ms / 1e3, "the time given"
        if options.onset:
            return self._before_onset_s(), "just before the vibration's onset"
        if self.command and options.command:
            return self._only_edge_s(self.command), f"the edge of channel {self.command.name}"
        zero_s = self._zero_s()
        if zero_s or not (self.command or self.coil):  # or else their edges are counted
            self._check_for_a_second_test(zero_s or 0.0)
        is_export = self.recording.note and (zero_s or self.sensors[0].start_s == 0)
        known = self.command or self.coil  # its edge confirms time zero, but a `trigger` may be the recorder's own
        if is_export or (zero_s and known and known.name.casefold() != "trigger" and self._has_edge_at(known, zero_s)):
            return zero_s or 0.0, "its time zero"

        if zero_s is not None:
            self._check_channels_agree(zero_s)
            command_s, source = zero_s, "its time zero"
        elif self.command:
            command_s, source = self._only_edge_s(self.command), f"the edge of channel {self.command.name}"
        elif self.coil and self._edges_s(self.coil):
            command_s, source = self._only_edge_s(self.coil), "the rise of the coil current"
        else:
            self._check_first_sample_is_command()
            command_s, source = 0.0, "its first sample"
            if self.sensors[0].start_s is None:
                return command_s, source
        if any(onset.is_too_early for onset in self._onsets(command_s)):
            raise DaqmonError(
                f"the vibration starts at or before {source}, {1e3 * command_s:.1f} ms in, so that is not the"
                f" command; {_POSITION_ADVICE}"
            )
        return command_s, source

    def later_stroke_s(self, command_s: float, window_s: float) -> float | None:
        """When a stroke comes after the window, if no command channel or option has chosen among the strokes.

        It may be a second test that was pasted on, or the next operation of a continuous recording.
        """
        if self.command or self.coil or self.options.onset or self.options.command_at_ms is not None:
            return None
        for sensor in self.sensors:
            rate = self._rate_hz(sensor)
            end = max(round((command_s - self._lag_s(sensor) + window_s) * rate), 0)
            later_step, at = _sharpest_step(sensor.samples[end:])
            if later_step and later_step > _LATER_STROKE_SHARE * _sharpest_step(sensor.samples[:end])[0]:
                samples_g, _ = convert.excerpt_g(sensor, self.options, end + at, 0, _RECORD_S)
                if edges.find_onset(np.nan_to_num(samples_g), 0):  # so it is no mere spike
                    return self._lag_s(sensor) + (end + at) / rate
        return None

    def _rate_hz(self, track: Track) -> float:
        return convert.rate_hz(track, self.options)

    def _lag_s(self, track: Track) -> float:
        return convert.lag_s(self.sensors[0], track)

    def _zero_s(self) -> float | None:
        """Time zero, on an axis that starts before it."""
        sensor = self.sensors[0]
        if sensor.lead_samples:
            return sensor.lead_samples / self._rate_hz(sensor)
        if sensor.start_s is None or not sensor.start_s < 0:
            return None
        # Counted in samples, in case --rate has corrected the axis.
        samples = -sensor.start_s * (sensor.rate_hz or self._rate_hz(sensor))
        return samples / self._rate_hz(sensor) if samples >= _FIRST_SAMPLES / 2 else None

    def _edges_s(self, track: Track) -> list[float]:
        rate = self._rate_hz(track)
        found = (edges.coil_rises if track is self.coil else edges.command_edges)(track.samples, rate)
        return [self._lag_s(track) + edge / rate for edge in found]

    def _only_edge_s(self, track: Track) -> float:
        convert.check_usable(track)
        edges_s = self._edges_s(track)
        if len(edges_s) != 1:
            raise DaqmonError(
                f"channel {track.name} holds {len(edges_s)} commands instead of one; give --command-at MS or --onset,"
                " or use `daqmon run --replay`"
            )
        [edge_s], first_s = edges_s, self._lag_s(track)
        if track is not self.coil and self._was_already_on(track, edge_s):
            edge_s = first_s
        if edge_s < -_EDGE_SLACK_S:
            raise DaqmonError(
                f"channel {self.sensors[0].name} starts {-1e3 * edge_s:.1f} ms after the command in channel"
                f" {track.name}, so the operation's start is missing; give --onset to judge the rest"
            )
        if edge_s == first_s and not self.options.command:
            self._check_the_start(track)  # it was on from its first sample, so it may have begun before
        return edge_s

    def _was_already_on(self, track: Track, edge_s: float) -> bool:
        """Whether the edge is the command's end. That is so if the line drops once the mechanism has moved."""
        if not edges.ends_switched_off(track.samples, self._rate_hz(track)):
            return False
        first_s = self._lag_s(track)
        vibrations = self._onsets(first_s)
        if any(first_s + vibration.impact_s < edge_s for vibration in vibrations):
            return True
        if vibrations and edge_s > 0:
            raise DaqmonError(
                f"channel {track.name} is live at first and drops before the vibration, so the command may be at"
                f" either; give --command-at {1e3 * max(first_s, 0):.1f} or --command-at {1e3 * edge_s:.1f}"
            )
        # Nothing moves after the first sample: either the breaker failed to, or the command is the later drop.
        return not vibrations and not self._onsets(edge_s)

    def _other_pulses(self) -> list[Track]:
        """Channels that look like a command, though nothing says that they are one."""
        if len(self.recording.channels) == 1:
            return []
        others = (track for track in self.recording.channels if track not in (self.command, self.coil))
        timed = (track for track in others if convert.has_usable_rate(track, self.options))
        return [track for track in timed if edges.is_pulse(track.samples, self._rate_hz(track))]

    def _has_edge_at(self, track: Track, time_s: float) -> bool:
        slack_s = max(_COIL_SLACK_S if track is self.coil else _EDGE_SLACK_S, 1 / self._rate_hz(track))
        return any(abs(edge_s - time_s) <= slack_s for edge_s in self._edges_s(track))

    def _check_channels_agree(self, zero_s: float) -> None:
        """Raise if a command channel or the coil has an edge elsewhere than at time zero."""
        _check_start_alike([sensor.zero_time_s or 0 for sensor in self.sensors])
        known = self.command or self.coil
        tracks = [known] if known else self._other_pulses()
        if any(self._has_edge_at(track, zero_s) for track in tracks):
            return
        other_edges = [(edge_s, track) for track in tracks for edge_s in self._edges_s(track)]
        if other_edges and not known:
            # An auxiliary contact changes while the mechanism moves. Only what comes before that can be a command.
            moves_s = zero_s + min((vibration.loud_s for vibration in self._onsets(zero_s)), default=_RECORD_S)
            other_edges = [(edge_s, track) for edge_s, track in other_edges if zero_s - _RECORD_S < edge_s < moves_s]
        if other_edges:
            edge_s, track = min(other_edges, key=lambda edge: abs(edge[0] - zero_s))
            by_edge = f"--command {shell_word(track.name)}"
            if track is self.coil:
                by_edge = f"--command-at {1e3 * edge_s:.1f}"
            raise DaqmonError(
                f"its time zero is {1e3 * zero_s:.1f} ms in, but {track.name} has an edge at {1e3 * edge_s:.1f} ms;"
                f" give {by_edge} or --command-at {1e3 * zero_s:.1f}"
            )

    def _check_for_a_second_test(self, command_s: float) -> None:
        """Raise if a later block or segment of the file is long enough for an operation, and holds a stroke.

        Tests that are added to one file look like the blocks of a continuous recording, but for their strokes.
        """
        for sensor in self.sensors:
            rate = self._rate_hz(sensor)
            if not sensor.part_starts or sensor.part_starts[0] / rate < command_s + _SHORTEST_TEST_S:
                continue
            first, *later = np.split(sensor.samples, sensor.part_starts)
            least_swing = _SECOND_STROKE_SHARE * _swing(first)
            for start, part in zip(sensor.part_starts, later, strict=True):
                if len(part) / rate < _SHORTEST_TEST_S or _swing(part) < least_swing:
                    continue
                samples_g, _ = convert.excerpt_g(sensor, self.options, start, 0, command_s + _RECORD_S)
                if edges.find_onset(np.nan_to_num(samples_g), 0):
                    raise DaqmonError(
                        f"it holds a second test, in the block that starts {1e3 * start / rate:.1f} ms in; choose one"
                        f" with --command-at {1e3 * command_s:.1f} or --command-at"
                        f" {1e3 * (start / rate + command_s):.2f}, or save each in a file of its own"
                    )

    def _check_first_sample_is_command(self) -> None:
        if pulse := next(iter(self._other_pulses()), None):
            raise DaqmonError(
                f"channel {pulse.name} looks like the command; "
                f"give --command {shell_word(pulse.name)}, or --command-at MS"
            )
        self._check_the_start(self.sensors[0])
        _check_start_alike([self._lag_s(sensor) for sensor in self.sensors])
        for track in self.recording.channels:
            lead_s = -self._lag_s(track)
            if _EDGE_SLACK_S < lead_s < _RECORD_S and convert.has_usable_rate(track, self.options):
                raise DaqmonError(
                    f"channel {self.sensors[0].name} starts {1e3 * lead_s:.1f} ms after channel {track.name},"
                    f" so its first sample may not be the command; {_POSITION_ADVICE}"
                )

    def _check_the_start(self, track: Track) -> None:
        """Raise if the track's header or axis suggests that the command is not at its first sample."""
        if track.start_problem:
            raise DaqmonError(f"{track.start_problem}; {_POSITION_ADVICE}")
        # An axis that starts much later counts from something else, such as midnight.
        slack_s = max(_FIRST_SAMPLES / (track.rate_hz or self._rate_hz(track)), _SKEW_S)
        if track.start_s and slack_s < track.start_s < _RECORD_S:
            raise DaqmonError(
                f"it starts {1e3 * track.start_s:.1f} ms after its time zero, which may be the command;"
                " give --command-at 0 if it starts at the command, or --onset"
            )

    def _onsets(self, command_s: float) -> list[edges.VibrationOnset]:
        """The onset of each sensor that moves."""
        found = []
        for sensor in self.sensors:
            at = round((command_s - self._lag_s(sensor)) * self._rate_hz(sensor))
            found.append(edges.find_onset(*convert.excerpt_g(sensor, self.options, at, _RECORD_S, _RECORD_S)))
        return list(filter(None, found))

    def _before_onset_s(self) -> float:
        """The command's time under `--onset`: the vibration's onset, less the delay that the model has."""
        sensor = self.sensors[0]
        rate = self._rate_hz(sensor)
        first = max(_sharpest_step(sensor.samples)[1] - round(_ONSET_REACH_S * rate), 0)
        samples_g, _ = convert.excerpt_g(sensor, self.options, first, 0, 2 * _ONSET_REACH_S)
        vibration = without_hum(np.nan_to_num(samples_g))
        usual = self.model and self.model.part(0, Kind(self.options.kind or Kind.OPENING))
        lead_ms = onset_ms(usual.reference.envelope.mean_db) if usual else _ONSET_LEAD_MS
        return first / rate + (onset_ms(envelope_db(vibration)) - lead_ms) / 1e3


def _check_start_alike(starts_s: list[float]) -> None:
    if (apart_s := max(starts_s) - min(starts_s)) > _EDGE_SLACK_S:
        raise DaqmonError(f"its sensors' start times are {1e3 * apart_s:.1f} ms apart; {_POSITION_ADVICE}")


def _swing(samples: Samples) -> float:
    finite = samples[np.isfinite(samples)]
    return float(np.ptp(finite)) if finite.size else 0.0


def _sharpest_step(samples: Samples) -> tuple[float, int]:
    """The largest step between two samples, and the index of the first."""
    best, at = 0.0, 0
    for first in range(0, len(samples) - 1, _SEARCHED_SAMPLES):
        steps = np.nan_to_num(np.abs(np.diff(samples[first : first + _SEARCHED_SAMPLES + 1])), posinf=0)
        if steps.max() > best:
            best, at = float(steps.max()), first + int(steps.argmax())
    return best, at
