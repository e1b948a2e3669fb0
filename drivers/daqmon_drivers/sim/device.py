"""A device that streams a simulated breaker, following a script or on request."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np

from daqmon_drivers.device import BLOCK_SAMPLES, Block, DeviceError, Floats, Pacer, to_samples
from daqmon_drivers.settings import Scenario, Sensor, Step, Trigger
from daqmon_drivers.sim.breaker import SimulatedBreaker, recharge_g, rest_v
from daqmon_drivers.sim.mechanism import NOISE_G

_LEAD_SAMPLES = to_samples(0.1)
_MOTOR_DELAY = to_samples(0.4)  # from a closing command until the motor is heard
_ISOLATOR_NOISE_V = 0.02
_PROBE_NOISE_A, _PROBE_ZERO_A = 0.015, 0.05


class Requests(Protocol):
    """A source of steps that are asked for while the simulator runs."""

    def take(self) -> Step | None:
        """A requested step, which goes before the script. The device asks whenever the breaker is at rest."""

    def answer(self, last_trigger: int | None) -> None:
        """Report the sample at which the last operation that a monitor could notice will begin, if there is one."""


class SimulatedDevice:
    """A `Device` that streams a simulated breaker, with sensor noise."""

    source = "simulated"
    settle_samples = 0

    def __init__(
        self,
        sensors: Sequence[Sensor],
        trigger: Trigger,
        scenario: Scenario,
        paced: bool,
        requests: Requests | None = None,
    ) -> None:
        self.temperature_c: float | None = None  # of the latest step
        self._sensors, self._scenario, self._paced, self._requests = sensors, scenario, paced, requests
        line = trigger.as_streamed
        self._breaker = SimulatedBreaker(scenario.seed, [sensor.name for sensor in sensors], line, scenario.sister)
        self._rest_v, noise_v = rest_v(line), _ISOLATOR_NOISE_V
        if line.amperes_per_volt:
            self._rest_v, noise_v = _PROBE_ZERO_A / line.amperes_per_volt, _PROBE_NOISE_A / line.amperes_per_volt
        self._noise = np.repeat([NOISE_G, noise_v], [len(sensors), len(line.inputs)])[:, None]
        self._rng = np.random.default_rng([scenario.seed, 2])
        self._script = iter(itertools.cycle(scenario.step) if scenario.repeat else scenario.step)
        self._operations = self._samples_read = 0
        self._recharging = range(0)  # the samples in which the spring is wound
        self._pacer = Pacer()
        self._blocks: Iterator[Floats] | None = None

    def open(self) -> str:
        self._blocks, self._pacer = self._stream(), Pacer()
        return f"simulated breaker, seed {self._scenario.seed}"

    def read(self, enough_samples: int = BLOCK_SAMPLES) -> Block:
        if self._blocks is None:
            raise DeviceError("the simulated device is not open")
        clean = next(self._blocks)
        sensors_g, commands_v = np.split(clean + self._noise * self._rng.normal(size=clean.shape), [len(self._sensors)])
        if self._samples_read in self._recharging:
            sensors_g += recharge_g(self._samples_read - self._recharging.start, sensors_g.shape, self._rng)
        for row, sensor in zip(sensors_g, self._sensors, strict=True):
            row.clip(-sensor.limit_g, sensor.limit_g, out=row)
        self._samples_read += clean.shape[1]
        if self._paced:
            self._pacer.wait(clean.shape[1])
        return Block(sensors_g, commands_v + self._rest_v)

    def close(self) -> None:
        self._blocks = None

    def _stream(self) -> Iterator[Floats]:
        while True:
            if self._requests and (asked := self._requests.take()):
                for step in asked.one_by_one():
                    yield from self._operate(step, self._requests)
            elif scripted := next(self._script, None):
                for step in scripted.one_by_one():
                    yield from self._operate(step, None)
            else:
                if not self._paced:
                    self._pacer.wait(BLOCK_SAMPLES)  # with nothing to do, there is nothing to hurry to
                yield from self._rest(BLOCK_SAMPLES)

    def _rest(self, samples: int) -> Iterator[Floats]:
        for start in range(0, samples, BLOCK_SAMPLES):
            yield np.zeros((len(self._noise), min(BLOCK_SAMPLES, samples - start)))

    def _operate(self, step: Step, asker: Requests | None) -> Iterator[Floats]:
        year = self._scenario.operations_a_year
        cold = np.sin(2 * np.pi * self._operations / year) if year else 0.0
        self._operations += 1
        # So that an operation is the same however long the breaker rested before it.
        self._rng = np.random.default_rng([self._scenario.seed, 4, self._operations])
        self.temperature_c = step.temperature_c
        signals = self._breaker.play(step, self._rng, cold)
        start = self._samples_read + _LEAD_SAMPLES
        if signals.closed_at is not None:
            motor_start = start + signals.closed_at + _MOTOR_DELAY
            self._recharging = range(motor_start, motor_start + to_samples(step.recharge_s))
        if asker:
            asker.answer(None if signals.last_trigger is None else start + signals.last_trigger)
        rows = np.pad(np.vstack([signals.sensors_g, signals.commands_v]), ((0, 0), (_LEAD_SAMPLES, 0)))
        yield from np.array_split(rows, -(-rows.shape[1] // BLOCK_SAMPLES), axis=1)
        yield from self._rest(to_samples(self._scenario.interval_s) - rows.shape[1])
