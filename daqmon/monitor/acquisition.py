"""The acquisition thread, which owns the device and turns its blocks into captures and alarms. It touches no disk."""

import threading
import time

import numpy as np

from daqmon.base.errors import DaqmonError
from daqmon.base.system import uptime_s
from daqmon.config import Config
from daqmon.domain.alarm import CHATTER, DROPPED, REVERSED, Alarm, breaker_alarm
from daqmon.domain.capture import Capture
from daqmon.domain.measurement import is_stroke
from daqmon.monitor.capture_builder import OPERATIONS, CaptureCategory, Limiter, as_capture, category_of
from daqmon.monitor.messages import DEVICE, AlarmChange, Armed, Ended, Gap, Inbox, Retrying, Watched
from daqmon.rig.cable_watch import CableFault
from daqmon.rig.configured import Rig
from daqmon.rig.sensor_watch import LevelMeter, SensorWatch
from daqmon.rig.thermometer import Thermometer
from daqmon_drivers.device import RATE_HZ, Block, Command, Device, DeviceError, DriverMissingError, Floats, to_samples
from daqmon_drivers.trigger.cutter import Cutter, Window
from daqmon_drivers.trigger.detectors import RELEASE
from daqmon_drivers.trigger.lines import Miswiring, WiringFault
from daqmon_drivers.trigger.recharge import RechargeDetector

STORM = AlarmChange(
    "trigger storm",
    "trigger storm: commands come faster than a breaker can operate, and some are not archived; check the wiring",
    blinding=True,
)
VIBRATION_STORM = AlarmChange(
    "vibration storm",
    "vibration without commands keeps coming, and some is not archived; check the sensors and the trigger wire",
    critical=False,
)
OVERLOAD = AlarmChange(
    "overload", "analysis cannot keep up, and captures are being lost; check the host's load and disk", blinding=True
)
_DROPPED = (
    "a command was dropped unjudged in a storm or an overload; check the breaker's position and the relay's record"
)


def _stuck(command: Command, is_shared: bool) -> AlarmChange:
    """The alarm for a command line that stays on."""
    if command is Command.OPEN:
        problem = "the command line is stuck on, so no opening can trigger; check the isolator and its wiring"
        return AlarmChange("stuck command", problem, blinding=True)
    problem = "the closing command is stuck on, so no closing can be timed; check its isolator and wiring"
    if is_shared:
        problem = "the closing command is stuck on, and may hide an opening on the same input; check its wiring"
    return AlarmChange("stuck closing command", problem, blinding=is_shared, critical=is_shared)


def _miswired(found: Miswiring, time_s: float) -> Alarm:
    """The alarm for a chattering or reversed command. It latches, since the next command may fail the same way."""
    name = f"the {found.command.value} command"
    if found.trouble is WiringFault.CHATTER:
        return breaker_alarm(CHATTER, f"{name} chattered", time_s)
    problem = f"{name}'s input went the wrong way, so a command may have gone unjudged; check the breaker's position"
    return breaker_alarm(REVERSED, problem, time_s)


_CALM_SAMPLES = to_samples(60)  # a storm or an overload is over after this long without a loss
_MARGIN_S = RELEASE / RATE_HZ  # a blind interval starts early enough to hold an edge still being debounced
_CABLE_BOUNCE = to_samples(0.030)  # a connector may crackle for this long before it parts
_FIRST_READING_S = 0.2  # for a plain file; listening does not wait for a slow sensor
_LEAST_SPACING_S, _LEAST_CLOCK_STEP_S = 1e-3, 1.0


class Stream:
    """Cuts captures from the device's blocks, checks the sensors and commands, and sends the results to the inbox."""

    def __init__(self, rig: Rig, config: Config, inbox: Inbox, most_operations: int | None) -> None:
        self.watches = [SensorWatch(sensor, config.limits) for sensor in config.sensor]
        self.meter = LevelMeter(config)
        self.samples_read = 0
        self.window_samples = config.trigger.window_samples
        self.end_s = time.time()  # of the latest sample
        self._end_uptime_s = uptime_s()
        self._rig, self._config, self._inbox = rig, config, inbox
        self._most_operations, self._operations = most_operations, 0
        self._limiter = Limiter(config.limits.operations_a_day if rig.in_field else None)
        self._problems: dict[str, str | None] = {}
        self._latched_at: dict[str, int] = {}
        self._last_loss: dict[AlarmChange, tuple[int, float]] = {}
        self._second = np.empty((len(rig.sensors), RATE_HZ))
        self._second_filled = 0
        self._last_cut_s = 0.0
        self._stuck = {command: _stuck(command, config.trigger.is_shared) for command in Command}
        self._thermometer = None
        if config.conditions.temperature_file:
            self._thermometer = Thermometer(config.conditions.temperature_file)
            self._thermometer.start()
            self._thermometer.has_read.wait(_FIRST_READING_S)
        self.restart("")

    @property
    def has_enough(self) -> bool:
        return self._operations == self._most_operations

    @property
    def mid_capture(self) -> bool:
        return self._cutter.is_cutting

    @property
    def enough_samples(self) -> int:
        return self._cutter.enough_samples

    @property
    def blind_from_s(self) -> float:
        """The time of the latest sample, less a margin, by the clock as it is now. It may have stepped since."""
        return time.time() - (uptime_s() - self._end_uptime_s) - _MARGIN_S

    @property
    def cable_faults(self) -> dict[int, str]:
        """The name of each known cable fault, by the sensor's input."""
        pairs = zip(self._config.sensor, self.watches, strict=True)
        return {sensor.input: fault.name for sensor, watch in pairs if (fault := watch.cable.fault)}

    def restore_cable_faults(self, faults: dict[int, str]) -> None:
        for sensor, watch in zip(self._config.sensor, self.watches, strict=True):
            if fault := CableFault.__members__.get(faults.get(sensor.input, "")):
                watch.cable.restore(fault)

    def restart(self, device: str) -> None:
        """Begin a new run of samples. Commands are captured at once, and judged once the sensors have settled."""
        self._device, self._armed = device, False
        self._settled_at = self.samples_read + self._rig.device.settle_samples
        self._second_filled = 0
        self._start_detecting()
        switched_on, must_step = self._rig.device.settle_samples > 0, device == self._rig.stepping_device
        for watch in self.watches:
            watch.cable.restart(self.samples_read, switched_on, must_step)

    def feed(self, block: Block) -> None:
        """Process the device's next block."""
        # Dated afresh by each block, so the sample clock's drift never adds up.
        end_s = time.time() - block.age_samples / RATE_HZ
        if block.gap:
            self.cut_off()
            self._inbox.put(Gap(block.gap, self.end_s, end_s - block.length / RATE_HZ))
        for watch, row_g in zip(self.watches, block.sensors_g, strict=True):
            watch.cable.feed(row_g, self.samples_read)
        self.samples_read += block.length
        self.end_s = end_s
        self._end_uptime_s = uptime_s() - block.age_samples / RATE_HZ
        if not self._armed and self.samples_read >= self._settled_at:
            self._armed = True
            notes = [f"sensor {watch.levels.name}: {watch.cable.note}" for watch in self.watches if watch.cable.note]
            self._inbox.put(Armed(end_s, self._device, tuple(notes)))
        for window in self._cutter.feed(block):
            self._deliver(window)
        self._follow_recharge(block)
        self.meter.feed(block, self._cutter.lines)
        self._check_lines()
        if self._armed:
            self._collect(block.sensors_g)
        for watch in self.watches:
            key, problem = f"sensor {watch.levels.name}", watch.problem
            self._report(AlarmChange(key, problem and f"{key}: {problem}", end_s))
        if self._thermometer:
            self._report(AlarmChange("thermometer", self._thermometer.problem, end_s, critical=False))

    def cut_off(self) -> None:
        """Pass on what there is of any unfinished capture. Samples are never joined across a gap."""
        for window in self._cutter.finish():
            self._deliver(window)
        self._start_detecting()

    def close(self) -> None:
        if self._thermometer:
            self._thermometer.stopping.set()

    def _start_detecting(self) -> None:
        self._cutter = Cutter(len(self._rig.sensors), self._config.trigger, self.samples_read)
        self._recharge = RechargeDetector(len(self._rig.sensors))

    def _follow_recharge(self, block: Block) -> None:
        if recharge := self._recharge.feed(block.sensors_g, self.samples_read - block.length):
            self._inbox.put(recharge)
        # Later vibration may yet turn out to be an operation.
        self._cutter.ignore_below(self._recharge.trigger_level_g(self.samples_read - self._cutter.longest_wait))

    def _check_lines(self) -> None:
        for command, detector in self._cutter.lines.detectors.items():
            if detector.stuck_since is not None:
                self._report(self._stuck[command].begins(self._time_s(detector.stuck_since)))
            elif detector.is_at_rest:
                self._report(self._stuck[command].ends(self.end_s))
        for found in self._cutter.lines.take_miswirings():
            self._latch(_miswired(found, self._time_s(found.sample)))

    def _report(self, change: AlarmChange) -> None:
        """Pass an alarm on to the main thread, if it has changed."""
        if change.problem != self._problems.get(change.key):
            self._problems[change.key] = change.problem
            self._inbox.put(change)

    def _latch(self, alarm: Alarm) -> None:
        """Pass on a breaker alarm. One that recurs is passed on again, since it may have been acknowledged."""
        last = self._latched_at.get(alarm.key)
        if last is None or self.samples_read - last > _CALM_SAMPLES:
            self._latched_at[alarm.key] = self.samples_read
            self._inbox.put(alarm)

    def _time_s(self, sample: int) -> float:
        return self.end_s - (self.samples_read - sample) / RATE_HZ

    def _deliver(self, window: Window) -> None:
        settling = window.trigger_sample < self._settled_at
        if self.has_enough or (not window.commanded and (settling or self._is_cable_step(window))):
            return
        capture = as_capture(
            window,
            self._rig,
            self._config,
            time_s=self._capture_time_s(window),
            settling=settling,
            recharge_g=self._recharge.peak_g_during(window),
            temperature_c=self._temperature_c(),
        )
        if self._failed_sensors(window):
            for watch, waveform in zip(self.watches, capture.waveforms, strict=True):
                if is_stroke(waveform):
                    watch.cable.clear(window.trigger_sample)
            capture = capture.with_context(failed_sensors=self._failed_sensors(window))
        category = category_of(capture, window.held_samples)
        self._pass_on(capture, category)
        if category in OPERATIONS:
            self._recharge.operated(window)

    def _pass_on(self, capture: Capture, category: CaptureCategory) -> None:
        context = capture.context
        if not self._limiter.allows(category, context.trigger_sample):
            cause = STORM if context.commanded else VIBRATION_STORM
        elif not self._inbox.put(capture):
            cause = OVERLOAD
        else:
            self._operations += context.commanded
            return
        self._last_loss[cause] = (self.samples_read, self.end_s)
        self._report(cause.begins(context.time_s - _MARGIN_S))
        # The storm's own alarm will end, and this may have been a breaker that failed to trip.
        if context.commanded and category is not CaptureCategory.BLIP:
            self._latch(breaker_alarm(DROPPED, _DROPPED, context.time_s))

    def _capture_time_s(self, window: Window) -> float:
        """The wall-clock time of a window's trigger, kept in order when blocks come faster than real time."""
        time_s = self._time_s(window.trigger_sample)
        if 0 <= self._last_cut_s - time_s < _LEAST_CLOCK_STEP_S:
            time_s = self._last_cut_s + _LEAST_SPACING_S
        self._last_cut_s = time_s
        return time_s

    def _temperature_c(self) -> float | None:
        own_c = self._rig.own_temperature_c()
        return self._thermometer.temperature_c if own_c is None and self._thermometer else own_c

    def _failed_sensors(self, window: Window) -> tuple[int, ...]:
        start, stop = window.trigger_sample, window.trigger_sample + self.window_samples
        rows_g = window.sensors_g[:, window.pre_samples :]
        return tuple(
            index
            for index, (watch, row_g) in enumerate(zip(self.watches, rows_g, strict=True))
            if watch.cable.is_faulty_between(start, stop) or watch.stays_flat(row_g.astype(np.float64))
        )

    def _is_cable_step(self, window: Window) -> bool:
        """Whether a window holds nothing but the bias step of a cable that opened or shorted."""
        peaks_g = np.abs(window.sensors_g[:, window.pre_samples :]).max(axis=1)
        loud = [w for w, peak_g in zip(self.watches, peaks_g, strict=True) if peak_g > self._config.trigger.vibration_g]
        start = window.trigger_sample
        return bool(loud) and all(watch.cable.is_stepping(start, start + _CABLE_BOUNCE) for watch in loud)

    def _collect(self, sensors_g: Floats) -> None:
        while sensors_g.size:
            taken = sensors_g[:, : RATE_HZ - self._second_filled]
            self._second[:, self._second_filled : self._second_filled + taken.shape[1]] = taken
            self._second_filled = (self._second_filled + taken.shape[1]) % RATE_HZ
            sensors_g = sensors_g[:, taken.shape[1] :]
            if not self._second_filled:
                self._each_second()

    def _each_second(self) -> None:
        for watch, second_g in zip(self.watches, self._second, strict=True):
            is_stepping = watch.cable.is_stepping(self.samples_read - RATE_HZ, self.samples_read)
            if not is_stepping and not self._recharge.is_running:
                watch.feed(second_g)
        for cause, (sample, time_s) in self._last_loss.items():
            if self.samples_read - sample > _CALM_SAMPLES:
                self._report(cause.ends(time_s))
        if self._inbox.is_empty():
            sample = self.samples_read - self._cutter.longest_wait
            self._inbox.put(Watched(self._time_s(sample), sample))


# After replugging, the driver can stay broken within one process, so a new process gets the next try.
MOST_ATTEMPTS = 7
_RECOVERED_SAMPLES = to_samples(2.0)  # past settling; a device that fails sooner has not recovered


class Acquisition(threading.Thread):
    """The thread that reads the device into a `Stream`, and reopens it after a failure."""

    def __init__(self, device: Device, stream: Stream, inbox: Inbox, retry_s: float) -> None:
        super().__init__(name="acquisition", daemon=True)
        self.stopping = threading.Event()
        self._device, self._stream, self._inbox, self._retry_s = device, stream, inbox, retry_s

    def run(self) -> None:
        failure = None
        try:
            self._keep_reading()
        except Exception as error:  # noqa: BLE001 (the main thread must learn of any death, and raises it)
            failure = error
        self._stream.close()
        self._inbox.put(Ended(self._stream.blind_from_s, failure))

    def _keep_reading(self) -> None:
        failures = 0
        while True:
            opened_at = self._stream.samples_read
            try:
                self._read_until_stopped()
                return
            except DeviceError as error:
                ran_for = self._stream.samples_read - opened_at - self._device.settle_samples
                failures = 1 if ran_for >= _RECOVERED_SAMPLES else failures + 1
                self._inbox.put(AlarmChange(DEVICE, str(error), self._stream.blind_from_s, blinding=True))
                if isinstance(error, DriverMissingError):
                    raise DaqmonError(str(error)) from error
                if failures == MOST_ATTEMPTS:
                    raise DaqmonError(f"giving up after {failures} attempts: {error}") from error
                wait_s = self._retry_s * 2 ** (failures - 1)
                self._inbox.put(Retrying(str(error), wait_s))
            if self.stopping.wait(wait_s):
                return

    def _read_until_stopped(self) -> None:
        stream = self._stream
        try:
            stream.restart(self._device.open())
            while not (self.stopping.is_set() or stream.has_enough):
                stream.feed(self._device.read(stream.enough_samples))
            # A capture under way is finished first.
            deadline = stream.samples_read + stream.window_samples
            while stream.mid_capture and stream.samples_read < deadline and not stream.has_enough:
                stream.feed(self._device.read(stream.enough_samples))
        except EOFError:
            pass
        finally:
            stream.cut_off()
            self._device.close()
