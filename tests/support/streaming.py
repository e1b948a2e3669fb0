"""The acquisition thread's work, done in this process on synthetic samples."""

import numpy as np

from daqmon.config import Config
from daqmon.domain.alarm import Alarm
from daqmon.domain.capture import Capture
from daqmon.monitor.acquisition import Stream
from daqmon.monitor.messages import AlarmChange, Inbox
from daqmon.rig.configured import Rig, sensor_setups
from daqmon_drivers.device import BLOCK_SAMPLES, RATE_HZ, Block, to_samples
from daqmon_drivers.replay import ReplayDevice
from daqmon_drivers.sim.mechanism import NOISE_G
from tests.support.signals import BREAKER


class Wires:
    """One sensor and its command inputs. Times are seconds from the start."""

    def __init__(self, seconds, lines=1, seed=0, noise_g=NOISE_G):
        self.rng = np.random.default_rng(seed)
        self.time_s = np.arange(to_samples(seconds)) / RATE_HZ
        self.sensor_g = self.rng.normal(0, noise_g, self.time_s.size)
        self.lines_v = self.rng.normal(0, 0.002, (lines, self.time_s.size))

    def shake(self, at_s, gain=1.0):
        vibration_g = gain * BREAKER.vibration(self.rng)
        self.sensor_g[to_samples(at_s) :][: len(vibration_g)] += vibration_g

    def command(self, at_s, for_s=0.05, volts=4.0, line=0):
        self.lines_v[line, to_samples(at_s) : to_samples(at_s + for_s)] += volts

    def open(self, at_s, gain=1.0):
        self.shake(at_s, gain)
        self.command(at_s)

    def spike(self, at_s, peak_g):
        lag = np.arange(-30, 31)
        self.sensor_g[to_samples(at_s) + lag] += peak_g * np.sinc(0.9 * (lag - 0.3)) * np.exp(-((lag / 6) ** 2))

    def tap(self, at_s, peak_g=2.0, ring_hz=2_000, decay_s=0.005):
        after_s = self.time_s[: self.time_s.size - to_samples(at_s)]
        self.sensor_g[to_samples(at_s) :] += peak_g * np.exp(-after_s / decay_s) * np.sin(2 * np.pi * ring_hz * after_s)

    def step(self, at_s, volts):
        """A change of the bias, through the module's AC coupling, at 20 mV/g."""
        start = to_samples(at_s)
        self.sensor_g[start:] += 50 * volts * np.exp(-self.time_s[: self.time_s.size - start] / 0.32)

    def sever(self, at_s, volts):
        """Nothing that was put on the sensor before reaches it after this."""
        start = to_samples(at_s)
        self.sensor_g[start:] = self.rng.normal(0, NOISE_G, self.time_s.size - start)
        self.step(at_s, volts)

    def blocks(self, length=BLOCK_SAMPLES):
        whole = Block(self.sensor_g.clip(-250, 250)[None], self.lines_v)
        return [whole.part(start, start + length) for start in range(0, whole.length, length)]


class StreamRunner:
    """Feeds blocks to a `Stream`, and collects its captures and alarms."""

    def __init__(self, device=None, stepping_device=None, **tables):
        self.config = Config(**tables)
        self.inbox, self.messages = Inbox(wait_for_room=False), []
        device = device or ReplayDevice("wires", list, paced=False)
        rig = Rig(device, sensor_setups(self.config), simulated=False, stepping_device=stepping_device)
        self.stream = Stream(rig, self.config, self.inbox, None)

    def run_stream(self, *blocks):
        for block in blocks:
            self.stream.feed(block)
            self.drain()
        return self

    def drain(self):
        while not self.inbox.is_empty():
            self.messages.append(self.inbox.get(0))
        return self

    @property
    def captures(self):
        return [message for message in self.messages if isinstance(message, Capture)]

    @property
    def conditions(self):
        return [message for message in self.messages if isinstance(message, Alarm | AlarmChange)]

    @property
    def alarms(self):
        """Each alarm's key as it begins, and the key after a minus as it ends."""
        return [one.key if isinstance(one, Alarm) or one.problem else f"-{one.key}" for one in self.conditions]

    @property
    def triggers(self):
        """What each capture's command was, and when in ms."""
        return [(one.context.command, round(one.context.trigger_sample / 25.6)) for one in self.captures]


def run_stream(wires, **tables):
    return StreamRunner(**tables).run_stream(*wires.blocks())
