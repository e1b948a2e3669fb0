"""A simulated breaker with its coils and recharging motor, which gives the signals of one step of a script."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from daqmon_drivers.device import RATE_HZ, Command, Floats, to_samples
from daqmon_drivers.settings import Step, Trigger
from daqmon_drivers.sim.mechanism import CONDITIONS, Mechanism

USUAL_C = 20.0

_COPPER_PER_C = 0.0039
_RESISTANCE_EXPONENT = 0.5  # 40% more resistance made the real armature 20% slower
_RISE_MS = 1.6  # inductance over resistance
_DIP = 0.42  # the share of the current that the armature's speed takes away, just before it stops
_CUT_MS = 0.3  # the arc across the auxiliary contact
_TAIL_MS = 5.0


def resistance(temperature_c: float) -> float:
    """The coil's resistance, as a share of the usual."""
    return 1 + _COPPER_PER_C * (temperature_c - USUAL_C)


def armature_slowing(supply: float, temperature_c: float) -> float:
    """How many times longer than usual the armature takes. `supply` is a share of the usual voltage."""
    return float(resistance(temperature_c) ** _RESISTANCE_EXPONENT / supply)


def current(supply: float, temperature_c: float, armature_ms: float | None, cut_ms: float) -> Floats:
    """The coil current from the command on, as a share of its usual steady value. A jammed armature gives no dip."""
    ms = np.arange(round((cut_ms + _TAIL_MS) * RATE_HZ / 1e3)) * 1e3 / RATE_HZ
    rise_ms = _RISE_MS / resistance(temperature_c)
    shape = -np.expm1(-ms / rise_ms)
    if armature_ms is not None:
        gathering = (ms / armature_ms) ** 2
        recovering = np.exp(-np.maximum(ms - armature_ms, 0) / rise_ms)
        shape *= 1 - _DIP * np.where(ms < armature_ms, gathering, recovering)
    return np.asarray(shape * np.exp(-np.maximum(ms - cut_ms, 0) / _CUT_MS) * supply / resistance(temperature_c))


_PEAK_G = 2.0  # at severity 1: far above the noise, and below the default level at which vibration is archived
_RING_HZ, _DECAY_PER_S, _LENGTH_S = 2_000.0, 200.0, 0.05
_MOTOR_G = 0.6  # rms
_PAWL_G, _PAWL_PERIOD_S = 7.0, 0.25


def tap_g(sensors: Sequence[str], step: Step) -> Floats:
    """One row for each sensor. The step's sensor rings, or all of them if it names none."""
    ringing_g = _PEAK_G * step.severity * _ringing(np.arange(to_samples(_LENGTH_S)) / RATE_HZ)
    return np.outer([step.sensor in (None, name) for name in sensors], ringing_g)


def recharge_g(first_sample: int, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
    """A block of a motor's noise and its ratchet's clicks, this many samples after the motor started."""
    time_s = (first_sample + np.arange(shape[1])) / RATE_HZ
    return rng.normal(0, _MOTOR_G, shape) + _PAWL_G * _ringing(time_s % _PAWL_PERIOD_S)


def _ringing(age_s: Floats) -> Floats:
    return np.exp(-_DECAY_PER_S * age_s) * np.sin(2 * np.pi * _RING_HZ * age_s)


_ARMATURE, _CONTACTS, _BUFFER = 0, 3, 4  # among a mechanism's impacts
_DEAD_TIME_MS = 300.0  # from the contacts' parting to the closing command
_RELAY_MS = 25.0  # from closing onto a fault to the next opening command
_BACKUP_MS = 300.0  # a command that moves nothing lasts until backup protection clears it
_COIL_A = {Command.OPEN: 2.5, Command.CLOSE: 2.0}
_MOST_PROBE_V = 3.0  # a fitter would choose a probe that the coil does not overload
_DEGREES_OF_WINTER = 25.0  # from a usual day to deep winter


@dataclass(frozen=True)
class SimulatedOperation:
    """One simulated opening or closing."""

    command: Command
    start: int  # in samples from the first command
    vibration_g: list[Floats]  # for each pole
    contacts_ms: float | None  # None if nothing moved
    armature_ms: float | None
    cut_ms: float
    is_wired: bool  # whether its command reaches the monitor


@dataclass(frozen=True)
class Signals:
    """A step's signals, from the first command until all is still, without noise."""

    sensors_g: Floats
    commands_v: Floats  # from their resting level
    last_trigger: int | None  # where the last operation that a monitor could notice begins
    closed_at: int | None = None  # where a closing has discharged the spring, if one has


def swing_v(trigger: Trigger) -> float:
    """The voltage from an isolator's rest to its command, at the usual supply. The threshold lies half way."""
    return trigger.sign * 2 * (trigger.on_v if trigger.is_shared else trigger.hysteresis_v + 1)


def rest_v(trigger: Trigger) -> float:
    if trigger.amperes_per_volt:
        return 0.0
    return trigger.threshold_v - swing_v(trigger) / 2


class SimulatedBreaker:
    """A simulated breaker, with an opening and a closing mechanism for each pole."""

    def __init__(self, seed: int, poles: Sequence[str], trigger: Trigger, sister: int = 0) -> None:
        self._names, self._trigger = poles, trigger.as_streamed
        self._mechanisms = {
            Command.OPEN: [Mechanism.healthy(seed, pole, sister) for pole in range(len(poles))],
            Command.CLOSE: [Mechanism.healthy(seed + 1, pole, sister) for pole in range(len(poles))],
        }

    def play(self, step: Step, rng: np.random.Generator, cold: float = 0.0) -> Signals:
        """One opening, closing or reclosure. `cold` is the season, for a step that sets no temperature."""
        if step.temperature_c is not None:
            cold = (USUAL_C - step.temperature_c) / _DEGREES_OF_WINTER

        def operate(command: Command, stage: str, start: int = 0) -> SimulatedOperation:
            return self._operate(command, start, step, stage, cold, rng)

        if step.action == "tap":
            sensors_g = tap_g(self._names, step)
            return Signals(sensors_g, np.zeros((len(self._trigger.inputs), sensors_g.shape[1])), None)
        if step.action == "close":
            return self._wired([operate(Command.CLOSE, "closing")], step)
        done = [opening := operate(Command.OPEN, "opening")]
        # O–0.3 s–CO goes on only as far as the breaker does.
        if step.action == "reclose" and opening.contacts_ms is not None:
            closing = operate(Command.CLOSE, "closing", to_samples((opening.contacts_ms + _DEAD_TIME_MS) / 1e3))
            done.append(closing)
            if closing.contacts_ms is not None:
                tripped = closing.start + to_samples((closing.cut_ms + _RELAY_MS) / 1e3)
                done.append(operate(Command.OPEN, "close_open", tripped))
        return self._wired(done, step)

    def _operate(
        self, command: Command, start: int, step: Step, stage: str, cold: float, rng: np.random.Generator
    ) -> SimulatedOperation:
        slowing = armature_slowing(step.supply, _temperature_c(step))
        # A pole that recloses onto a fault is followed by a trip of all three.
        commanded = self._names if step.pole is None or stage == "close_open" else [step.pole]
        is_wired = not step.second_coil if command is Command.OPEN else self._trigger.closing_input is not None
        vibration_g, impacts_ms = [], []
        for name, healthy in zip(self._names, self._mechanisms[command], strict=True):
            pole = healthy
            if name not in commanded:
                pole = CONDITIONS["no_movement"](pole, 1)
            elif step.affects(stage) and step.sensor in (None, name):
                pole = CONDITIONS[step.condition](pole, step.severity)
            pole = pole.slowed(pole.start_ms[_ARMATURE] * (slowing - 1)).in_weather(cold)
            signal, times_ms = pole.operation(rng)
            vibration_g.append(signal)
            if pole.amplitude_g.any():
                impacts_ms.append(times_ms)
        if not impacts_ms:
            return SimulatedOperation(command, start, vibration_g, None, None, _BACKUP_MS, is_wired)
        # The one coil that is wired is the first moving pole's, and the slowest pole ends the command.
        last_ms = max(impacts_ms, key=lambda times_ms: times_ms[_CONTACTS])
        cut_ms = float(last_ms[_CONTACTS] + last_ms[_BUFFER]) / 2
        if self._trigger.single_pole and len(impacts_ms) < len(commanded):
            cut_ms = _BACKUP_MS  # each pole has its own auxiliary contact
        armature_ms = impacts_ms[0][_ARMATURE]
        return SimulatedOperation(command, start, vibration_g, last_ms[_CONTACTS], armature_ms, cut_ms, is_wired)

    def _wired(self, operations: list[SimulatedOperation], step: Step) -> Signals:
        poles, trigger = len(self._names), self._trigger
        pieces: list[tuple[int, int, Floats]] = []  # row, start and samples
        last_trigger = closed_at = None
        for one in operations:
            pieces += [(row, one.start, signal) for row, signal in enumerate(one.vibration_g)]
            if one.is_wired and one.command is Command.OPEN:
                pieces.append((poles, one.start, self._command_v(one, step)))
            elif one.is_wired and trigger.is_shared:
                pieces.append((poles, one.start, -self._command_v(one, step)))
            elif one.is_wired:
                pieces.append((poles + 1, one.start, self._command_v(one, step)))
            if one.is_wired or one.contacts_ms is not None:
                last_trigger = one.start
            if one.command is Command.CLOSE and one.contacts_ms is not None:
                closed_at = one.start
        rows = np.zeros((poles + len(trigger.inputs), max(start + len(piece) for _, start, piece in pieces)))
        for row, start, piece in pieces:
            rows[row, start : start + len(piece)] += piece
        return Signals(rows[:poles], rows[poles:], last_trigger, closed_at)

    def _command_v(self, operation: SimulatedOperation, step: Step) -> Floats:
        trigger = self._trigger
        if not trigger.amperes_per_volt:
            # An isolator that rests at zero is taken to be linear, and any other to be a switch.
            share = step.supply if trigger.rests_at_zero else 1.0
            return np.full(to_samples(operation.cut_ms / 1e3), share * swing_v(trigger))
        steady_v = min(_COIL_A[operation.command] / trigger.amperes_per_volt, _MOST_PROBE_V)
        shape = current(step.supply, _temperature_c(step), operation.armature_ms, operation.cut_ms)
        return trigger.sign * steady_v * shape


def _temperature_c(step: Step) -> float:
    return USUAL_C if step.temperature_c is None else step.temperature_c
