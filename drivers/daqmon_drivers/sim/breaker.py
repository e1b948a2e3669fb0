"""A simulated breaker with its coils and recharging motor, which gives the signals of one step of a script."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from daqmon_drivers.device import RATE_HZ, Command, Floats, to_samples
from daqmon_drivers.settings import Step, Trigger
from daqmon_drivers.sim.mechanism import FAULTS, Mechanism

USUAL_C = 20.0

_COPPER_PER_C = 0.0039
_RESISTANCE_EXPONENT = 0.5  # 40% more resistance made the real armature 20% slower
_RISE_MS = 1.6  # inductance over resistance
_DIP = 0.42  # the share of the current that the armature's speed takes away, just before it stops
_CUT_MS = 0.3  # the arc across the auxiliary contact
_TAIL_MS = 5.0

_TAP_G = 2.0  # at severity 1: far above the noise, and below the default level at which vibration is archived
_TAP_SAMPLES = to_samples(0.05)
_RING_HZ, _DECAY_PER_S = 2_000.0, 200.0
_MOTOR_G = 0.6  # rms
_PAWL_G, _PAWL_PERIOD_S = 7.0, 0.25

_ARMATURE, _CONTACTS, _BUFFER = 0, 3, 4  # among a mechanism's impacts
_DEAD_TIME_MS = 300.0  # from the contacts' parting to the closing command
_RELAY_MS = 25.0  # from closing onto a fault to the next opening command
_BACKUP_MS = 300.0  # a command that moves nothing lasts until backup protection clears it
_COIL_A = {Command.OPEN: 2.5, Command.CLOSE: 2.0}
_MOST_PROBE_V = 3.0  # a fitter would choose a probe that the coil does not overload
_DEGREES_OF_WINTER = 25.0  # from a usual day to deep winter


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


def recharge_g(first_sample: int, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
    """A block of a motor's noise and its ratchet's clicks, this many samples after the motor started."""
    time_s = (first_sample + np.arange(shape[1])) / RATE_HZ
    return rng.normal(0, _MOTOR_G, shape) + _PAWL_G * _ringing(time_s % _PAWL_PERIOD_S)


def _ringing(age_s: Floats) -> Floats:
    return np.exp(-_DECAY_PER_S * age_s) * np.sin(2 * np.pi * _RING_HZ * age_s)


@dataclass(frozen=True)
class _Operation:
    """One simulated opening or closing."""

    command: Command
    start: int  # in samples from the first command
    vibration_g: list[Floats]  # for each pole
    command_v: Floats | None  # None if its command does not reach the monitor
    contacts_ms: float | None  # None if nothing moved
    cut_ms: float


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
        if step.action == "tap":
            ringing_g = _TAP_G * step.severity * _ringing(np.arange(_TAP_SAMPLES) / RATE_HZ)
            sensors_g = np.outer([step.sensor in (None, name) for name in self._names], ringing_g)
            return Signals(sensors_g, np.zeros((len(self._trigger.inputs), _TAP_SAMPLES)), None)
        if step.temperature_c is not None:
            cold = (USUAL_C - step.temperature_c) / _DEGREES_OF_WINTER
        operate = partial(self._operate, step, cold, rng)
        done = [first := operate("closing" if step.action == "close" else "opening", 0)]
        # O–0.3 s–CO goes on only as far as the breaker does.
        if step.action == "reclose" and first.contacts_ms is not None:
            closing = operate("closing", to_samples((first.contacts_ms + _DEAD_TIME_MS) / 1e3))
            done.append(closing)
            if closing.contacts_ms is not None:
                done.append(operate("close_open", closing.start + to_samples((closing.cut_ms + _RELAY_MS) / 1e3)))
        return self._wired(done)

    def _operate(self, step: Step, cold: float, rng: np.random.Generator, stage: str, start: int) -> _Operation:
        command = Command.CLOSE if stage == "closing" else Command.OPEN
        slowing = armature_slowing(step.supply, _temperature_c(step))
        # A pole that recloses onto a fault is followed by a trip of all three.
        commanded = self._names if step.pole is None or stage == "close_open" else [step.pole]
        vibration_g, impacts_ms = [], []
        for name, healthy in zip(self._names, self._mechanisms[command], strict=True):
            pole = healthy
            if name not in commanded:
                pole = FAULTS["no_movement"](pole, 1)
            elif step.affects(stage) and step.sensor in (None, name):
                pole = FAULTS[step.condition](pole, step.severity)
            pole = pole.slowed(pole.start_ms[_ARMATURE] * (slowing - 1)).in_weather(cold)
            signal, times_ms = pole.operation(rng)
            vibration_g.append(signal)
            if pole.amplitude_g.any():
                impacts_ms.append(times_ms)

        armature_ms, contacts_ms, cut_ms = None, None, _BACKUP_MS
        if impacts_ms:
            # The one coil that is wired is the first moving pole's, and the slowest pole ends the command.
            last_ms = max(impacts_ms, key=lambda times_ms: times_ms[_CONTACTS])
            armature_ms, contacts_ms = impacts_ms[0][_ARMATURE], last_ms[_CONTACTS]
            # With single-pole tripping each has its own auxiliary contact, so one that sticks holds the command.
            if not self._trigger.single_pole or len(impacts_ms) == len(commanded):
                cut_ms = float(last_ms[_CONTACTS] + last_ms[_BUFFER]) / 2
        is_wired = not step.second_coil if command is Command.OPEN else self._trigger.closing_input is not None
        command_v = self._command_v(command, step, armature_ms, cut_ms) if is_wired else None
        return _Operation(command, start, vibration_g, command_v, contacts_ms, cut_ms)

    def _wired(self, operations: list[_Operation]) -> Signals:
        poles, inputs = len(self._names), len(self._trigger.inputs)
        pieces: list[tuple[int, int, Floats]] = []  # row, start and samples
        last_trigger = closed_at = None
        for one in operations:
            pieces += [(row, one.start, signal) for row, signal in enumerate(one.vibration_g)]
            if one.command_v is not None:
                line = 0 if one.command is Command.OPEN else inputs - 1
                pieces.append((poles + line, one.start, one.command_v))
            if one.command_v is not None or one.contacts_ms is not None:
                last_trigger = one.start
            if one.command is Command.CLOSE and one.contacts_ms is not None:
                closed_at = one.start
        rows = np.zeros((poles + inputs, max(start + len(piece) for _, start, piece in pieces)))
        for row, start, piece in pieces:
            rows[row, start : start + len(piece)] += piece
        return Signals(rows[:poles], rows[poles:], last_trigger, closed_at)

    def _command_v(self, command: Command, step: Step, armature_ms: float | None, cut_ms: float) -> Floats:
        trigger = self._trigger
        polarity = -1 if command is Command.CLOSE and trigger.is_shared else 1
        if not trigger.amperes_per_volt:
            # An isolator that rests at zero is taken to be linear, and any other to be a switch.
            share = step.supply if trigger.rests_at_zero else 1.0
            return np.full(to_samples(cut_ms / 1e3), polarity * share * swing_v(trigger))
        steady_v = min(_COIL_A[command] / trigger.amperes_per_volt, _MOST_PROBE_V)
        return polarity * trigger.sign * steady_v * current(step.supply, _temperature_c(step), armature_ms, cut_ms)


def _temperature_c(step: Step) -> float:
    return USUAL_C if step.temperature_c is None else step.temperature_c
