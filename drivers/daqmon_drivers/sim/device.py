"""A device that streams a made-up breaker, following a script or on request."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from daqmon_drivers.device import BLOCK_SAMPLES, Block, DeviceError, Floats, to_samples
from daqmon_drivers.pacing import Pacer
from daqmon_drivers.settings import Scenario, Sensor, Step, Trigger
from daqmon_drivers.sim.mechanism import CONDITIONS, NOISE_G, Mechanism

_COMMAND_SAMPLES = to_samples(0.040)
_LEAD_SAMPLES = to_samples(0.1)
# O–0.3 s–CO: the closing starts 0.3 s after the contacts part, and trips again while it still rings.
_SEQUENCES = {
    "open": [(0.0, True)],
    "close": [(0.0, False)],
    "reclose": [(0.0, True), (0.34, False), (0.42, True)],
}


class SimulatedDevice:
    source = "simulated"
    settle_samples = 0

    def __init__(
        self,
        sensors: Sequence[Sensor],
        trigger: Trigger,
        scenario: Scenario,
        paced: bool,
        requests: Callable[[], Step | None] = lambda: None,
    ) -> None:
        """`requests` is asked for a step whenever the breaker is at rest; it goes before the script."""
        self._sensors, self._scenario, self._paced, self._requests = sensors, scenario, paced, requests
        self._poles = [Mechanism.healthy(scenario.seed, pole) for pole in range(len(sensors))]
        self._command_row = len(sensors)
        line = trigger.as_streamed
        swing_v = (line.hysteresis_v + 1) * (1 if line.edge == "rising" else -1)
        self._rest_v, self._command_v = line.threshold_v - swing_v, line.threshold_v + swing_v
        self._rng = np.random.default_rng([scenario.seed, 2])
        self._script = iter(itertools.cycle(scenario.step) if scenario.repeat else scenario.step)
        self._operations = 0
        self._pacer = Pacer()
        self._blocks: Iterator[Floats] | None = None

    def open(self) -> str:
        self._blocks, self._pacer = self._stream(), Pacer()
        return f"simulated breaker, seed {self._scenario.seed}"

    def read(self) -> Block:
        if self._blocks is None:
            raise DeviceError("the simulated device is not open")
        samples = next(self._blocks)
        samples += self._rng.normal(0, NOISE_G, samples.shape)
        block = Block(samples[: self._command_row], samples[self._command_row :] + self._rest_v)
        for row, sensor in zip(block.sensors_g, self._sensors, strict=True):
            row.clip(-sensor.limit_g, sensor.limit_g, out=row)
        if self._paced:
            self._pacer.wait(samples.shape[1])
        return block

    def close(self) -> None:
        self._blocks = None

    def _stream(self) -> Iterator[Floats]:
        while True:
            step = self._requests() or next(self._script, None)
            if step is None:
                if not self._paced:
                    self._pacer.wait(BLOCK_SAMPLES)  # with nothing to do, there is nothing to hurry to
                yield from self._rest(BLOCK_SAMPLES)
                continue
            last = step.severity if step.final_severity is None else step.final_severity
            for severity in np.linspace(step.severity, last, step.count):
                signal = self._operate(step, float(severity))
                yield from np.array_split(signal, -(-signal.shape[1] // BLOCK_SAMPLES), axis=1)
                yield from self._rest(to_samples(self._scenario.interval_s) - signal.shape[1])

    def _rest(self, samples: int) -> Iterable[Floats]:
        for start in range(0, samples, BLOCK_SAMPLES):
            yield np.zeros((len(self._sensors) + 1, min(BLOCK_SAMPLES, samples - start)))

    def _operate(self, step: Step, severity: float) -> Floats:
        year = self._scenario.operations_a_year
        cold = np.sin(2 * np.pi * self._operations / year) if year else 0.0
        self._operations += 1
        # So that an operation is the same however long the breaker rested before it.
        self._rng = np.random.default_rng([self._scenario.seed, 4, self._operations])
        pieces: list[tuple[int, int, Floats]] = []
        for at_s, opening in _SEQUENCES[step.action]:
            start = _LEAD_SAMPLES + to_samples(at_s)
            for row, (sensor, pole) in enumerate(zip(self._sensors, self._poles, strict=True)):
                if not opening:
                    pole = Mechanism.healthy(self._scenario.seed + 1, row)
                elif step.sensor in (None, sensor.name):
                    pole = CONDITIONS[step.condition](pole, severity)
                pieces.append((row, start, pole.in_weather(cold).vibration(self._rng)))
            if opening:
                pieces.append((self._command_row, start, np.full(_COMMAND_SAMPLES, self._command_v - self._rest_v)))
        signal = np.zeros((len(self._sensors) + 1, max(start + len(piece) for _, start, piece in pieces)))
        for row, start, piece in pieces:
            signal[row, start : start + len(piece)] += piece
        return signal
