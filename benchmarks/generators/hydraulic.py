"""Openings of one pole of a 245 to 420 kV SF6 puffer breaker with a hydraulic drive, from simulated physics.

The trip coil lifts a pilot valve, which lets oil shift the main valve. That vents one side of a differential piston,
and a nitrogen accumulator drives the piston against the puffer's gas into a tapered cushion. Impacts, oil flow and
pressure waves excite a structure whose modes each answer temperature in their own way.

Every figure is an assumption; none is fitted to a real record. Units are SI unless a name says otherwise.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
from scipy import signal

from . import common
from .common import GRAVITY, LEAD, RATE_HZ, STEPS, TIME_S, Conditions, any_day, scaling_fault, slide

__all__ = ["FAULTS", "RATE_HZ", "TIME_S", "Breaker", "Conditions", "any_day", "build", "operate"]

_DT = 1 / RATE_HZ
_SOURCES = 7
_PILOT, _VALVE, _PIPE, _COUPLING, _CONTACTS, _CUSHION, _STOP = range(_SOURCES)
_NOMINAL_PA = 32e6
_PILOT_FREE_M, _PILOT_TRAVEL_M, _PILOT_GAP_M = 0.9e-3, 2.2e-3, 4e-3
_SPOOL_TRAVEL_M = 8e-3
_ANTI_ALIAS = signal.butter(8, 11_000, fs=RATE_HZ, output="sos")


@dataclass(frozen=True)
class Breaker:
    """Physical parameters at 20 °C. Those of the stroke are referred to the contacts' travel."""

    structure: tuple[int, int]  # design and unit, which seed the modes
    rated_v: float
    mains_hz: float
    heater_rise_c: float  # the most that the cabinet's heater adds
    coil_ohm: float
    coil_h: float  # with the armature out
    pilot_kg: float
    pilot_seat_n: float  # the oil's load on the shut pilot valve
    pilot_friction_n: float
    pilot_drag: float  # N s/m
    spool_speed: float  # of the main valve, at nominal pressure
    valve_opening: float  # the main valve's flow area, as a share of the design's
    pressure_pa: float  # in the middle of the pump's switching band
    nitrogen_m3: float
    piston_m2: float
    throttle_drag: float  # N s²/m²
    pipe_drag: float  # N s/m
    pipe_hz: float  # the supply pipe's quarter-wave resonance
    viscosity_slope: float  # the constant of the oil's Vogel equation, in K
    mass_kg: float
    stroke_m: float
    overlap_m: float  # travel until the arcing contacts part
    seal_n: float
    play_m: float  # in the coupling between the piston and the insulating rod
    puffer_m2: float
    gas_pa: float
    nozzle_per_s: float  # the share of the puffer's full volume that the open nozzle passes
    cushion_m: float
    cushion_gap: float  # the flow area left at full depth, as a share of that at the entry
    auxiliary_travel: float  # the share of the stroke at which the auxiliary switch starts to cut the coil
    air_share: float = 0.002  # undissolved air in the oil
    bolt_preload: float = 1.0


class Impact(NamedTuple):
    """One collision."""

    source: int
    time_s: float
    impulse_ns: float
    duration_s: float


class Stroke(NamedTuple):
    """The ground truth of one opening. A time is NaN if its event never happened."""

    parting_s: float
    stop_s: float
    structure_c: float
    coil_a: np.ndarray
    forces_n: np.ndarray  # (sources, steps), without the impacts
    impacts: list[Impact]


def build(design: int, unit: int = 0, kind: str = "opening") -> Breaker:
    """Return a healthy unit: the design's nominal values, with manufacturing tolerance."""
    if kind != "opening":
        raise ValueError("only openings are modelled")
    maker, works = common.design_and_unit_rngs(11, design, unit)
    draw = partial(common.draw, maker, works)

    volts, mains_hz = float(maker.choice([110, 125, 220])), float(maker.choice([50, 60]))
    ohm, mass, stroke = volts**2 / draw(280, 420, 0.04), draw(55, 95, 0.01), draw(0.17, 0.23, 0.004)
    force = mass * draw(620, 820, 0.01)
    return Breaker(
        structure=(design, unit),
        rated_v=volts,
        mains_hz=mains_hz,
        heater_rise_c=draw(4, 16, 0.1),
        coil_ohm=ohm,
        coil_h=ohm * draw(3.5e-3, 5e-3, 0.04),
        pilot_kg=draw(0.09, 0.16, 0.01),
        pilot_seat_n=draw(30, 38, 0.05),
        pilot_friction_n=draw(4, 6, 0.15),
        pilot_drag=draw(7, 11, 0.1),
        spool_speed=draw(1.1, 1.7, 0.05),
        valve_opening=draw(1, 1, 0.02),
        pressure_pa=_NOMINAL_PA * draw(0.97, 1.03, 0.01),
        nitrogen_m3=force / _NOMINAL_PA * stroke * draw(8, 12, 0.05),
        piston_m2=force / _NOMINAL_PA,
        throttle_drag=force / draw(9, 11.5, 0.02) ** 2,
        pipe_drag=force * draw(1.6e-3, 2.6e-3, 0.06),
        pipe_hz=draw(170, 340, 0.02),
        viscosity_slope=draw(750, 900, 0.02),
        mass_kg=mass,
        stroke_m=stroke,
        overlap_m=stroke * draw(0.2, 0.26, 0.025),
        seal_n=force * draw(0.035, 0.055, 0.12),
        play_m=draw(1.5e-4, 3e-4, 0.2),
        puffer_m2=force * draw(3.5e-7, 4.5e-7, 0.005),
        gas_pa=draw(6.5e5, 7.5e5, 0.015),
        nozzle_per_s=draw(24, 32, 0.03),
        cushion_m=stroke * draw(0.17, 0.22, 0.01),
        cushion_gap=draw(0.1, 0.14, 0.05),
        auxiliary_travel=draw(0.5, 0.7, 0.04),
    )


def _viscosity(b: Breaker, oil_c: float) -> float:
    """Return the oil's viscosity relative to that at 20 °C."""
    return math.exp(b.viscosity_slope * (1 / (oil_c + 125) - 1 / 145))


class _Pilot:
    """The trip coil, and its armature with the pilot valve."""

    def __init__(self, b: Breaker, volts: float, coil_c: float, pressure_pa: float, friction_n: float, drag: float):
        self.b, self.volts, self.friction_n, self.drag = b, volts, friction_n, drag
        self.ohm = b.coil_ohm * (1 + 0.00393 * (coil_c - 20))
        self.seat_n = b.pilot_seat_n * pressure_pa / _NOMINAL_PA
        self.flux = self.position = self.speed = 0.0

    def step(self, time_s: float, cut: bool, impacts: list[Impact]) -> float:
        """Advance one sample and return the current. The state is flux linkage, which gives the back-EMF."""
        b, was = self.b, self.position
        if cut and not self.flux and not was:
            return 0.0
        amps = self.flux * (1 - was / _PILOT_GAP_M) / b.coil_h
        self.flux = max(0.0, self.flux + _DT * ((-0.8 * b.rated_v if cut else self.volts) - self.ohm * amps))
        force = self.flux**2 / (2 * b.coil_h * _PILOT_GAP_M) - 14 - 5e3 * was
        if was > _PILOT_FREE_M:  # the oil's load falls as the valve lifts
            force -= self.seat_n * (_PILOT_TRAVEL_M - was) / (_PILOT_TRAVEL_M - _PILOT_FREE_M)
        self.speed = slide(self.speed, force, self.friction_n, self.drag, b.pilot_kg)
        self.position += _DT * self.speed
        if was <= _PILOT_FREE_M < self.position:
            impacts.append(Impact(_PILOT, time_s, 0.4 * b.pilot_kg * self.speed, 9e-5))
            self.speed *= 0.6
        if not 0 <= self.position <= _PILOT_TRAVEL_M:
            flying = 0 < was < _PILOT_TRAVEL_M
            if flying:
                impacts.append(Impact(_PILOT, time_s, 1.2 * b.pilot_kg * self.speed, 9e-5))
            self.position, self.speed = min(max(self.position, 0.0), _PILOT_TRAVEL_M), -0.2 * self.speed * flying
        return amps


def simulate(b: Breaker, c: Conditions, rng: np.random.Generator) -> Stroke:
    """Step the valves, piston, rod, puffer and cushion through one opening."""
    scatter = partial(common.scatter, rng)

    # No thermometer shows the sun, the oil's lag behind the air, the load or the point in the pump's cycle.
    hidden = max(0.0, rng.uniform(-14, 14)), rng.normal(0, 2), rng.uniform(0.05, 1)
    sun_c, lag_c, load = hidden if c.in_service else (0.0, 0.0, 0.0)
    outside_c = float(c.temperature_c) + lag_c + 0.25 * sun_c
    cabinet_c = max(outside_c, min(rng.uniform(5, 11), outside_c + b.heater_rise_c))
    valve_oil, pipe_oil = _viscosity(b, cabinet_c), _viscosity(b, (outside_c + cabinet_c) / 2)
    charged_pa = b.pressure_pa * (1 + rng.uniform(-0.03, 0.03) + 1.2e-3 * max(0.0, outside_c - 25))
    nitrogen_m3 = b.nitrogen_m3 * (cabinet_c + 273) / 293 * _NOMINAL_PA / charged_pa
    stiction = 1 + scatter(0.07, 0.25) * math.log1p(c.idle_h / 2)
    seal_n = scatter(b.seal_n, 0.06) * (1 + 0.9 / (1 + math.exp((outside_c + 15) / 5)))  # cold seals harden
    pilot_n = scatter(b.pilot_friction_n * stiction, 0.1)
    pilot_drag = scatter(b.pilot_drag * valve_oil**0.7, 0.05)
    pilot = _Pilot(b, b.rated_v * float(c.supply), cabinet_c, charged_pa, pilot_n, pilot_drag)
    spool_speed = scatter(b.spool_speed, 0.025) * math.sqrt(charged_pa / _NOMINAL_PA) / (0.9 + 0.1 * valve_oil**0.8)
    air = scatter(b.air_share * stiction, 0.15)  # air comes out of the oil during a rest
    venting_m = _SPOOL_TRAVEL_M * (0.15 + 16 * air + 0.2 * (stiction - 1))  # pilot flow spent before the spool moves
    throttle, viscous = scatter(b.throttle_drag, 0.012) / b.valve_opening**2, scatter(b.pipe_drag * pipe_oil, 0.03)
    cushion_gap = scatter(b.cushion_gap, 0.04) * (0.75 + 0.25 * pipe_oil**-0.5) * (1 + 8 * air)
    fill_pa = b.gas_pa * (outside_c + 273 + 15 * load**2 + 0.4 * sun_c) / 293
    arc_pa, arc_s = scatter(6e4 * load, 0.3), rng.uniform(0.004, 0.014)
    partings = [scatter(b.overlap_m, 0.006) * share for share in (1.03, 1.0, 0.62, 0.6)]  # two breaks; main ones first
    piston_kg, rod_kg, play = 0.4 * b.mass_kg, 0.6 * b.mass_kg, scatter(b.play_m, 0.1)
    rod_stiffness, rod_damping = 7e5 * b.mass_kg * (1 - 8e-4 * (outside_c - 20)), 110 * b.mass_kg
    entry_m, dead_m = b.stroke_m - b.cushion_m, 0.22 * b.stroke_m

    spool, rod, gas = -venting_m, rng.uniform(-0.5, 0.5) * play, 1.0
    piston = piston_speed = rod_speed = 0.0
    parting_s = stop_s = math.nan
    cut_s, engaged = math.inf, False
    impacts: list[Impact] = []
    currents, rows = [], []
    for step in range(STEPS):
        time_s = step * _DT
        currents.append(pilot.step(time_s, time_s > cut_s, impacts))
        pilot_flow = 0.0
        if spool < _SPOOL_TRAVEL_M and pilot.position > _PILOT_FREE_M:
            pilot_flow = spool_speed * (pilot.position - _PILOT_FREE_M) / (_PILOT_TRAVEL_M - _PILOT_FREE_M)
            spool += _DT * pilot_flow
            if spool >= _SPOOL_TRAVEL_M:
                impacts.append(Impact(_VALVE, time_s, 0.35 * pilot_flow, 1.2e-4))
        opening = (spool / _SPOOL_TRAVEL_M - 0.25) / 0.75  # the spool's land covers the port at first
        if opening <= 0:
            rows.append((pilot_flow, 0.0, 0.0, 0.0, 0.0, 0.0))
            continue

        # The coupling carries load only once its play is taken up, on either flank.
        stretch, closing_speed, link_n = piston - rod, piston_speed - rod_speed, 0.0
        was_engaged, engaged = engaged, abs(stretch) > play / 2
        if engaged:
            link_n = rod_stiffness * (stretch - math.copysign(play / 2, stretch)) + rod_damping * closing_speed
            link_n = link_n if link_n * stretch > 0 else 0.0
            if not was_engaged:
                impacts.append(Impact(_COUPLING, time_s, 0.03 * b.mass_kg * closing_speed, 1.8e-4))
        if partings and rod > partings[-1]:
            partings.pop()
            impacts.append(Impact(_CONTACTS, time_s, 0.06 * rod_speed, 1.3e-4))
            parting_s = time_s if len(partings) == 1 else parting_s

        density = gas * (b.stroke_m + dead_m) / (b.stroke_m + dead_m - rod)  # in the puffer, relative to the fill
        excess = max(0.0, density**1.09 - 1)
        blast = b.nozzle_per_s * (0.08 if partings else 1.0) * math.sqrt(density * excess)
        gas -= _DT * blast
        puffer_n = b.puffer_m2 * (fill_pa * excess + (arc_pa if time_s - parting_s < arc_s else 0.0))

        drive_n = b.piston_m2 * charged_pa * (1 + b.piston_m2 * piston / nitrogen_m3) ** -1.4
        valve_drag, cushion_drag = throttle * abs(piston_speed) / opening**2, 0.0
        if piston > entry_m and piston_speed > 0:
            area = cushion_gap + (1 - cushion_gap) * math.sqrt((b.stroke_m - piston) / b.cushion_m)
            cushion_drag = 1.6 * b.throttle_drag * piston_speed / area**2
        seals_n = seal_n * (stiction if piston < 4e-3 else 1.0)
        piston_speed = slide(piston_speed, drive_n - link_n, seals_n, valve_drag + viscous + cushion_drag, piston_kg)
        rod_speed = slide(rod_speed, link_n - puffer_n, 8 * b.mass_kg + 120 * len(partings), 40, rod_kg)
        was, piston, rod = piston, piston + _DT * piston_speed, rod + _DT * rod_speed
        if was <= entry_m < piston:
            impacts.append(Impact(_CUSHION, time_s, 0.003 * b.mass_kg * piston_speed, 3.5e-4))
        if cut_s == math.inf and piston > b.auxiliary_travel * b.stroke_m:
            cut_s = time_s + scatter(5e-3, 0.12)
        if piston > b.stroke_m:
            flying = was < b.stroke_m
            if flying:
                impacts.append(Impact(_STOP, time_s, 0.1 * piston_kg * piston_speed, 2.2e-4))
                stop_s = time_s if math.isnan(stop_s) else stop_s
            piston, piston_speed = b.stroke_m, -0.25 * piston_speed * flying
        rows.append((pilot_flow, piston_speed, valve_drag, cushion_drag, blast * excess, link_n))
        if piston == b.stroke_m and not (piston_speed or rod_speed or link_n or pilot.flux or pilot.position):
            break  # everything is at rest

    coil_a, history = np.zeros(STEPS), np.zeros((STEPS, 6))
    coil_a[: len(currents)], history[: len(rows)] = currents, rows
    forces_n = _running_forces(b, history, pipe_oil, air, seal_n, rng)
    return Stroke(parting_s, stop_s, outside_c + 0.6 * sun_c, coil_a, forces_n, impacts)


def _running_forces(
    b: Breaker, history: np.ndarray, viscosity: float, air: float, seal_n: float, rng: np.random.Generator
) -> np.ndarray:
    """Return the forces of flow, rubbing and pressure waves, by source and step."""
    pilot_flow, speed, valve_drag, cushion_drag, blast, link_n = history.T
    turbulence = viscosity**-0.2 * (1 + 25 * air)  # thick oil flows quietly, and bubbles collapse loudly
    level = np.zeros((_SOURCES, STEPS))
    level[_PILOT] = 12 * turbulence * pilot_flow
    level[_VALVE] = 7e-4 * turbulence * valve_drag * speed**2
    level[_COUPLING] = 3e-3 * seal_n * np.abs(speed)
    level[_CONTACTS] = 6 * blast
    level[_CUSHION] = 7e-4 * turbulence * cushion_drag * speed**2
    gusts = signal.lfilter([0.2], [1, -0.98], rng.standard_normal(STEPS))  # turbulence comes in bursts
    forces = level * np.exp(0.25 * gusts) * rng.standard_normal(level.shape)
    forces[_COUPLING] += 0.03 * link_n
    forces[_CUSHION] += 0.03 * cushion_drag * speed

    # Each change of flow sends a pressure wave along the pipe, which returns inverted. Air slows it.
    round_trip = round(RATE_HZ / (2 * b.pipe_hz) * math.sqrt(1 + 30 * air) * viscosity**-0.03)
    wave = 9e3 * np.diff(speed, prepend=0).clip(-0.05, 0.05)
    for start in range(round_trip, STEPS, round_trip):
        echo = wave[start : start + round_trip]
        echo -= 0.8 * viscosity**-0.08 * wave[start - round_trip : start - round_trip + echo.size]
    forces[_PIPE] = wave
    return np.asarray(forces)


class _Modes(NamedTuple):
    hz: np.ndarray
    damping: np.ndarray
    per_kelvin: np.ndarray  # relative change of frequency
    frost: np.ndarray  # relative rise of frequency as gaskets and cement stiffen in the cold
    bolted: np.ndarray  # the share of the mode's flexibility that lies in bolted joints
    gains: np.ndarray  # (modes, sources), in 1/kg
    delays: np.ndarray  # samples from each source to the sensor


@lru_cache(maxsize=32)
def _modes(design: int, unit: int) -> _Modes:
    """Return a unit's modes. Sisters are alike in their low modes, and differ in their high ones."""
    maker, works = common.design_and_unit_rngs(13, design, unit)
    count = int(maker.integers(56, 81))
    edges = np.linspace(140**0.5, 10_400**0.5, count + 1)
    hz = maker.uniform(edges[:-1], edges[1:]) ** 2 * works.lognormal(0, 0.02, count)
    own = np.clip(hz / 5e3, 0.15, 0.95)[:, None]
    shapes = np.sqrt(1 - own**2) * maker.normal(size=(count, _SOURCES)) + own * works.normal(size=(count, _SOURCES))
    metres = maker.uniform(0.8, 1.2, _SOURCES) * [0.3, 0.25, 0.5, 1.0, 4.5, 0.3, 0.35]
    gains = shapes * np.exp(-np.outer(hz, metres) / 16e3) * [2.5, 1.5, 1, 1, 1.5, 1, 1] / (105 * math.sqrt(count))
    return _Modes(
        hz=hz,
        damping=maker.uniform(0.012, 0.022) * (hz / 1e3) ** -0.45 * works.lognormal(0, 0.35, count),
        per_kelvin=-works.lognormal(math.log(2.2e-4), 0.5, count),
        frost=works.exponential(0.006, count),
        bolted=works.beta(1.3, 6, count),
        gains=gains,
        delays=np.round(metres / 2_800 * RATE_HZ).astype(int),
    )


def _vibration(b: Breaker, stroke: Stroke, rng: np.random.Generator) -> np.ndarray:
    """Return the acceleration in g from the command on, with one recursive filter for each mode."""
    modes = _modes(*b.structure)
    forces = np.zeros((_SOURCES, STEPS + 128))
    for source, delay in enumerate(modes.delays):
        forces[source, delay : delay + STEPS] = stroke.forces_n[source]
    for source, time_s, impulse_ns, duration_s in stroke.impacts:  # each is a half sine
        width, start = duration_s * RATE_HZ * rng.lognormal(0, 0.1), round(time_s * RATE_HZ) + modes.delays[source]
        phase = np.pi * np.clip((np.arange(int(width) + 3) - rng.random()) / width, 0, 1)
        pulse = -np.diff(np.cos(phase)) / 2 * impulse_ns * RATE_HZ * rng.lognormal(0, 0.07)
        forces[source, start : start + pulse.size] += pulse

    warming, frost = stroke.structure_c - 20, 1 / (1 + math.exp((stroke.structure_c + 8) / 6))
    slack = modes.bolted * (b.bolt_preload ** (-1 / 3) - 1)
    reseating = rng.normal(0, 0.006 / math.sqrt(b.bolt_preload), modes.hz.size) * modes.bolted
    hz = modes.hz * (1 + modes.per_kelvin * warming + modes.frost * frost + reseating) / np.sqrt(1 + slack)
    damping = modes.damping * (1 + 3 * slack + 25 * modes.frost * frost + 2e-3 * warming)
    gains = modes.gains * rng.normal(1, 0.12, modes.gains.shape) * 75 / b.mass_kg
    radii, cosines = np.exp(-2 * np.pi * hz * damping * _DT), np.cos(2 * np.pi * hz * _DT)
    total = np.zeros(STEPS)
    drives = np.einsum("ms,st->mt", gains.astype(np.float32), forces[:, :STEPS].astype(np.float32))
    for drive, radius, cosine in zip(drives, radii, cosines, strict=True):
        # The double zero at 0 Hz gives acceleration. Its scale offsets the gain of poles near the Nyquist frequency.
        total += signal.lfilter(
            np.array([1, -2, 1]) * (1.3 + cosine) / 2.3, [1, -2 * radius * cosine, radius**2], drive
        )
    return np.asarray(total / GRAVITY)


def operate(b: Breaker, c: Conditions, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return the vibration in g and the coil current in A of one opening, sampled at `TIME_S`."""
    stroke = simulate(b, c, rng)
    vibration = np.pad(_vibration(b, stroke, rng), (LEAD, 0)) + rng.normal(0, 0.02, TIME_S.size)
    coil = np.pad(stroke.coil_a, (LEAD, 0)) + rng.normal(rng.normal(0, 0.006), 0.008, TIME_S.size)
    if c.in_service:
        wind = signal.lfilter([0.1], [1, -0.97], rng.normal(0, rng.exponential(0.25), TIME_S.size))
        corona = rng.normal(0, rng.lognormal(math.log(0.04), 0.7), TIME_S.size)
        pickup = np.zeros(TIME_S.size)
        for harmonic in (1, 2, 3, 4):
            pickup += rng.uniform(0, 0.2 / harmonic) * np.sin(
                2 * np.pi * (harmonic * b.mains_hz * TIME_S + rng.random())
            )
        spikes_s = list(rng.uniform(TIME_S[0], TIME_S[-1], rng.poisson(0.2)))
        if math.isfinite(stroke.parting_s):  # the arc reignites
            spikes_s += list(stroke.parting_s + rng.uniform(0, 0.012, rng.poisson(0.4)))
        for at_s in spikes_s:
            pickup[np.abs(TIME_S - at_s).argmin()] += rng.choice([-1, 1]) * rng.uniform(5, 45)
        if rng.random() < 0.08:  # the oil pump happens to be running
            strokes = np.sin(np.pi * (1.45 * b.mains_hz * TIME_S + rng.random())) ** 8
            vibration += rng.normal(0, rng.uniform(0.2, 0.6), TIME_S.size) * strokes
        vibration += wind + corona + pickup
        coil += 0.015 * pickup
    vibration, coil = signal.sosfilt(_ANTI_ALIAS, [vibration, coil]).astype(np.float32)
    return vibration, coil


def _air_in_oil(b: Breaker, severity: float) -> Breaker:
    return replace(b, air_share=b.air_share + 0.018 * severity)


FAULTS: dict[str, Callable[[Breaker, float], Breaker]] = {
    "shorted_coil_turns": scaling_fault(coil_ohm=0.75, coil_h=0.75**2),
    "sticking_pilot_valve": scaling_fault(pilot_friction_n=2.2, pilot_drag=6.0),
    "clogged_pilot_orifice": scaling_fault(spool_speed=0.65),
    "low_oil_pressure": scaling_fault(pressure_pa=0.84),
    "nitrogen_loss": scaling_fault(nitrogen_m3=0.3),
    "air_in_oil": _air_in_oil,
    "worn_cushion": scaling_fault(cushion_gap=1.9),
    "worn_rod_coupling": scaling_fault(play_m=3.5),
    "binding_piston_seals": scaling_fault(seal_n=2.8),
    "loose_drive_bolts": scaling_fault(bolt_preload=0.35),
}
