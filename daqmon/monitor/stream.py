"""Turn blocks into captures and conditions. It runs on the reading thread, so it touches no disk."""

import time

import numpy as np

from daqmon.config import Config
from daqmon.domain.capture import Capture, Context, Kind
from daqmon.domain.channel import COMMAND_CHANNEL
from daqmon.monitor.inbox import Inbox
from daqmon.monitor.limiter import Limiter
from daqmon.monitor.messages import Armed, Cause, Condition, Gap, Watched
from daqmon.rig.description import Rig
from daqmon.rig.sensor_watch import SensorWatch
from daqmon_drivers.device import RATE_HZ, WINDOW_SAMPLES, Block, Floats, to_samples
from daqmon_drivers.trigger.cutter import Cutter, Window
from daqmon_drivers.trigger.detectors import LONGEST_BOUNCE
from daqmon_models.signal.screening import rest_noise_g

_CALM_SAMPLES = to_samples(60)  # a storm or an overload is over after this long without a loss
_MARGIN_S = LONGEST_BOUNCE / RATE_HZ  # a blind interval starts early enough to hold an edge still being debounced

STORM = Cause(
    "trigger storm",
    "trigger storm: commands come faster than a breaker can operate, and some are not archived; check the wiring",
)
SHAKING = Cause(
    "vibration storm",
    "vibration without commands keeps coming, and some is not archived; check the sensors and the trigger wire",
    blinding=False,
    critical=False,
)
OVERLOAD = Cause("overload", "analysis cannot keep up, and captures are being lost; check the host's load and disk")
STUCK = Cause(
    "stuck command", "the command line is stuck on, so no opening can trigger; check the isolator and its wiring"
)


class Stream:
    def __init__(self, rig: Rig, config: Config, inbox: Inbox, most_operations: int | None) -> None:
        self.watches = [SensorWatch(sensor, config.limits) for sensor in config.sensor]
        self.samples_read = 0
        self.end_s = time.time()  # of the latest sample
        self._rig, self._config, self._inbox = rig, config, inbox
        self._most_operations, self._operations = most_operations, 0
        self._limiter = Limiter(config.limits.operations_a_day if rig.in_field else None)
        self._conditions: set[str] = set()
        self._last_loss: dict[Cause, tuple[int, float]] = {}
        self._second = np.empty((len(rig.sensors), RATE_HZ))
        self._second_filled = 0
        self._last_cut_s = 0.0
        self.restart("")

    @property
    def has_enough(self) -> bool:
        return self._operations == self._most_operations

    @property
    def mid_capture(self) -> bool:
        return self._cutter.is_cutting

    @property
    def blind_from_s(self) -> float:
        return self.end_s - _MARGIN_S

    def restart(self, device: str) -> None:
        """The device has been opened. Commands are captured at once, and judged once the sensors have settled."""
        self._device, self._armed = device, False
        self._settled_at = self.samples_read + self._rig.device.settle_samples
        self._second_filled = 0
        self._cutter = Cutter(len(self._rig.sensors), self._config.trigger, self.samples_read)

    def feed(self, block: Block) -> None:
        # Dated afresh by each block, so the sample clock's drift never adds up.
        end_s = time.time() - block.age_samples / RATE_HZ
        count = block.length
        if block.gap:
            self.cut_off()
            self._inbox.put(Gap(block.gap, self.end_s, end_s - count / RATE_HZ))
        self.samples_read += count
        self.end_s = end_s
        if not self._armed and self.samples_read >= self._settled_at:
            self._armed = True
            self._inbox.put(Armed(end_s, self._device))
        for window in self._cutter.feed(block):
            self._deliver(window)
        stuck_since = self._cutter.commands.stuck_since
        if stuck_since is not None:
            self._report(STUCK.begins(self._time_s(stuck_since)))
        elif self._cutter.commands.is_at_rest:
            self._report(STUCK.ends(end_s))
        if self._armed:
            self._collect(block.sensors_g)

    def cut_off(self) -> None:
        """Pass on what there is of any unfinished capture. Samples are never joined across a gap."""
        for window in self._cutter.finish():
            self._deliver(window)
        self._cutter = Cutter(len(self._rig.sensors), self._config.trigger, self.samples_read)

    def _report(self, condition: Condition) -> None:
        """Only a change is passed on."""
        if bool(condition.problem) != (condition.key in self._conditions):
            self._conditions ^= {condition.key}
            self._inbox.put(condition)

    def _time_s(self, sample: int) -> float:
        return self.end_s - (self.samples_read - sample) / RATE_HZ

    def _deliver(self, window: Window) -> None:
        settling = window.trigger_sample < self._settled_at
        if self.has_enough or (settling and not window.commanded):
            return
        length = len(window.command_v) - window.pre_samples
        gap = (
            f"gap: the samples stop {1e3 * length / RATE_HZ:.0f} ms after the command"
            if length < WINDOW_SAMPLES
            else None
        )
        time_s = self._time_s(window.trigger_sample)
        # Blocks that come faster than real time would date a capture just before the last. A clock step is far larger.
        self._last_cut_s = self._last_cut_s + 1e-3 if 0 <= self._last_cut_s - time_s < 1 else time_s
        context = Context(
            time_s=self._last_cut_s,
            source=self._rig.device.source,
            simulated=self._rig.simulated,
            channels=(*self._rig.sensors, COMMAND_CHANNEL),
            breaker=self._config.breaker,
            command=Kind.OPENING if window.commanded else None,
            trigger_sample=window.trigger_sample,
            pre_samples=window.pre_samples,
            rest_noise_g=tuple(rest_noise_g(row) for row in window.history.astype(np.float64)),
            flaw=gap or ("the sensors were still settling" if settling else None),
        )
        capture = Capture(context, np.vstack([window.sensors_g, window.command_v]))
        if not self._limiter.allows(capture):
            self._lose(STORM if window.commanded else SHAKING, context)
        elif not self._inbox.put(capture):
            self._lose(OVERLOAD, context)
        else:
            self._operations += window.commanded

    def _lose(self, cause: Cause, context: Context) -> None:
        self._last_loss[cause] = (self.samples_read, self.end_s)
        self._report(cause.begins(context.time_s - _MARGIN_S))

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
            watch.feed(second_g)
            name = watch.levels.name
            self._report(Condition(f"sensor {name}", watch.problem and f"sensor {name}: {watch.problem}", self.end_s))
        for cause, (sample, time_s) in self._last_loss.items():
            if self.samples_read - sample > _CALM_SAMPLES:
                self._report(cause.ends(time_s))
        if self._inbox.is_empty():
            sample = self.samples_read - WINDOW_SAMPLES
            self._inbox.put(Watched(self._time_s(sample), sample))
