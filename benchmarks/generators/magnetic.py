"""Openings of an outdoor three-pole vacuum breaker with a magnetic actuator, from simulated physics.

A capacitor discharges into the coil, whose field, delayed by eddy currents, weakens the permanent magnet's hold. The
wipe springs throw the armature, which picks up each moving contact with a bounce, and rebounds from rubber buffers and
a stop. The sound has no modes: it is bending waves that disperse and echo in a sheet-steel housing.

Every figure is an assumption; none is fitted to a real record. Units are SI unless a name says otherwise.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
from scipy import fft

from . import common
from .common import GRAVITY, LEAD, RATE_HZ, STEPS, TIME_S, Conditions, any_day, scaling_fault, slide

__all__ = ["FAULTS", "RATE_HZ", "TIME_S", "Breaker", "Conditions", "any_day", "build", "operate"]

_DT = 1 / RATE_HZ
_SOURCES = 6
_ACTUATOR, _BUFFER, _PANEL, _FIRST_POLE = range(4)
_FFT_SIZE = 8_192
_HZ = fft.rfftfreq(_FFT_SIZE, _DT)
_PASSBAND = 1 / np.sqrt(1 + (_HZ / 11_000) ** 40)  # the anti-alias filter
_PATH_M = np.arange(2_048) * 0.02  # the lengths that an echo's path can have
_WAVENUMBERS = 2 * np.pi * fft.rfftfreq(_FFT_SIZE, 0.02)
_RESTING_SPEED = 0.12  # a slower collision ends without a rebound
_CONTACT_KG, _BELLOWS_N = 2.2, 130.0  # of one pole; the atmosphere pushes its contact shut


@dataclass(frozen=True)
class Breaker:
    """Physical parameters at 20 °C. Travel is the armature's, from the closed position."""

    housing: tuple[int, int]  # design and unit, which seed the echoes
    mains_hz: float
    charge_v: float
    capacitor_f: float
    capacitor_ohm: float
    pulse_s: float  # how long the controller drives the coil
    coil_ohm: float
    leakage_h: float
    magnetising_h: float
    cancelling_a: float  # the current that would cancel a new magnet's flux
    eddy_s: float
    holding_n: float
    armature_kg: float
    wipe_m: float
    pole_offsets_m: tuple[float, ...]  # each pole's departure from that wipe
    wipe_spring_n: float  # of one pole, as its contact parts
    opening_spring_n: float
    friction_n: float
    stroke_m: float
    buffer_m: float  # how far the rubber stands proud of the stop
    buffer_stiffness: float  # N/m^1.5
    buffer_loss: float  # s/m, in the Hunt-Crossley law
    magnet: float = 1.0  # remanence, as a share of a new magnet's
    panel_grip: float = 1.0  # the preload of the access panel's screws, as a share of the design's


class Impact(NamedTuple):
    """One collision."""

    source: int
    time_s: float
    impulse_ns: float
    duration_s: float


class Stroke(NamedTuple):
    """The ground truth of one opening. A time is NaN if its event never happened."""

    parting_s: float  # of the first pole
    stop_s: float  # when the armature first meets the buffers
    housing_c: float
    coil_a: np.ndarray
    forces_n: np.ndarray  # (2, steps): on the actuator and on the buffers, without the impacts
    impacts: list[Impact]


def build(design: int, unit: int = 0, kind: str = "opening") -> Breaker:
    """Return a healthy unit: the design's nominal values, with manufacturing tolerance."""
    if kind != "opening":
        raise ValueError("only openings are modelled")
    maker, works = common.design_and_unit_rngs(21, design, unit)
    draw = partial(common.draw, maker, works)

    volts, ohm = float(maker.choice([80, 100, 160])), draw(6, 11, 0.04)
    wipe_spring_n, opening_spring_n = draw(1_300, 1_900, 0.04), draw(1_300, 1_600, 0.04)
    return Breaker(
        housing=(design, unit),
        mains_hz=float(maker.choice([50, 60])),
        charge_v=volts,
        capacitor_f=draw(0.08, 0.12, 0.1) / ohm,
        capacitor_ohm=ohm * draw(0.015, 0.025, 0.15),
        pulse_s=draw(0.05, 0.065, 0),
        coil_ohm=ohm,
        leakage_h=ohm * draw(6e-3, 9e-3, 0.04),
        magnetising_h=ohm * draw(4e-3, 6e-3, 0.04),
        cancelling_a=volts / ohm * draw(1.5, 1.8, 0.03),
        eddy_s=draw(2.5e-3, 4.5e-3, 0.06),
        holding_n=(3.6 * wipe_spring_n + opening_spring_n) * draw(1.7, 1.95, 0.03),
        armature_kg=draw(8, 13, 0.01),
        wipe_m=draw(3.2e-3, 4.5e-3, 0.04),
        pole_offsets_m=tuple(works.normal(0, 1.5e-4, 3).tolist()),
        wipe_spring_n=wipe_spring_n,
        opening_spring_n=opening_spring_n,
        friction_n=draw(70, 110, 0.15),
        stroke_m=draw(0.019, 0.027, 0.01),
        buffer_m=draw(2.6e-3, 3.2e-3, 0.05),
        buffer_stiffness=draw(2e7, 3e7, 0.12),
        buffer_loss=draw(1.2, 1.6, 0.1),
    )


class _Actuator:
    """The capacitor, coil and magnetic circuit. Flux is a share of that with which a new magnet holds at 20 °C."""

    def __init__(self, b: Breaker, supply: float, temperature_c: float, rng: np.random.Generator):
        warming = temperature_c - 20
        self.b, self.amps = b, 0.0
        # The charger regulates until its supply is low. The capacitor's electrolyte thickens in the cold.
        self.volts = b.charge_v * min(1 + 0.05 * (supply - 1), supply / 0.84) * rng.normal(1, 0.005)
        self.farads = b.capacitor_f * (1.03 - 0.03 * math.exp(-warming / 26))
        self.ohm = b.coil_ohm * (1 + 0.00393 * warming) + b.capacitor_ohm * math.exp(-warming / 24)
        self.eddy_s = b.eddy_s / (1 + 0.004 * warming)
        self.magnet = b.magnet * (1 - 1.1e-3 * warming - 4e-6 * warming**2)
        self.seating = rng.normal(1, 0.007)  # the pole faces never meet quite alike
        self.flux = self.magnet / self.seating

    def step(self, driven: bool, travel_m: float) -> float:
        """Advance one sample and return the force that holds the armature closed."""
        b = self.b
        reluctance = self.seating + travel_m / 1.2e-3
        change = (self.magnet - self.amps / b.cancelling_a - self.flux * reluctance) / self.eddy_s
        self.flux += _DT * change
        if driven or self.amps:  # after the pulse, diodes return the current to the capacitor
            polarity = 1 if driven else -1
            volts = polarity * self.volts - self.ohm * self.amps + b.magnetising_h * b.cancelling_a * change
            self.amps = max(0.0, self.amps + _DT * volts / b.leakage_h)
            self.volts -= _DT * polarity * self.amps / self.farads
        return b.holding_n * self.flux**2


def simulate(b: Breaker, c: Conditions, rng: np.random.Generator) -> Stroke:
    """Step the actuator, the three contacts and the buffers through one opening."""
    scatter = partial(common.scatter, rng)

    # No thermometer shows the sun on the housing, the iron's lag behind the air, or the load.
    hidden = max(0.0, rng.uniform(-18, 18)), rng.normal(0, 2), rng.uniform(0.05, 1)
    sun_c, lag_c, load = hidden if c.in_service else (0.0, 0.0, 0.0)
    inside_c = float(c.temperature_c) + lag_c + 0.4 * sun_c + 5 * load**2
    actuator = _Actuator(b, float(c.supply), inside_c, rng)
    rest = math.log1p(c.idle_h / 5)
    friction_n, stiction_n = scatter(b.friction_n, 0.08), scatter(35 * rest, 0.3)
    drag = scatter(22 * math.exp((20 - inside_c) / 21), 0.06) * b.friction_n / 90
    glassy = 1 / (1 + math.exp((inside_c + 20) / 7))  # the rubber nears its glass transition
    rubber = scatter(b.buffer_stiffness, 0.04) * (1 + 2.5 * glassy) * (1 + 0.012 * rest)
    loss = scatter(b.buffer_loss, 0.05) * (1 + 0.8 * glassy - 0.004 * (inside_c - 20))
    wipes = [b.wipe_m + offset + 1.2e-4 * load**2 + rng.normal(0, 3e-5) for offset in b.pole_offsets_m]
    welds = (rng.exponential(0.015 * rest + 0.12 * load, 3)).tolist()  # impulses that break the contacts' microwelds
    spring_n, rebound = scatter(b.wipe_spring_n, 0.006) * (1 - 3e-4 * (inside_c - 20)), scatter(0.45, 0.06)
    start_s, buffer_at = rng.uniform(2e-3, 2.6e-3), b.stroke_m - b.buffer_m  # the controller polls its input
    reduced_kg = 1 / (1 / _CONTACT_KG + 1 / b.armature_kg)

    travel = speed = 0.0
    gaps, speeds = [0.0] * 3, [0.0] * 3
    parting_s = stop_s = math.nan
    impacts: list[Impact] = []
    rows, first = [], round(start_s * RATE_HZ)
    carried = [False] * 3  # whether each contact rests on the shoulder that pulls it open
    for step in range(first, STEPS):
        time_s = step * _DT
        magnet_n = actuator.step(time_s < start_s + b.pulse_s, travel)
        force, mass = b.opening_spring_n * (1 - 0.25 * travel / b.stroke_m) - magnet_n, b.armature_kg
        for pole in range(3):
            if carried[pole]:
                force, mass = force - _BELLOWS_N, mass + _CONTACT_KG
                continue
            push = spring_n * (1 + (gaps[pole] + wipes[pole] - travel) / 0.018)
            force += push
            if gaps[pole] or speeds[pole]:
                speeds[pole] -= _DT * (push + _BELLOWS_N) / _CONTACT_KG
                gaps[pole] += _DT * speeds[pole]
                if gaps[pole] <= 0:
                    gaps[pole] = speeds[pole] = 0.0
        buffer_n = 0.0
        if travel > buffer_at:
            buffer_n = max(0.0, rubber * (travel - buffer_at) ** 1.5 * (1 + loss * speed))
            if math.isnan(stop_s):
                stop_s = time_s
        was = travel
        speed = slide(speed, force - buffer_n, friction_n + (stiction_n if travel < 3e-4 else 0.0), drag, mass)
        travel += _DT * speed
        if was <= buffer_at < travel:  # the buffers' steel washers slap
            impacts.append(Impact(_BUFFER, time_s, 1.3 * speed, 2.4e-4 * (2.5e7 / rubber) ** 0.4))
        if travel < 0:
            travel = speed = 0.0
        elif travel > b.stroke_m:
            impacts.append(Impact(_ACTUATOR, time_s, 0.3 * b.armature_kg * speed, 1.6e-4))
            travel, speed = b.stroke_m, -0.35 * speed
        for pole in range(3):
            if carried[pole] or travel - wipes[pole] <= gaps[pole]:
                continue
            gaps[pole], closing = travel - wipes[pole], speed - speeds[pole]
            if closing > 0:
                carried[pole] = closing < _RESTING_SPEED
                impulse = reduced_kg * closing * (1.0 if carried[pole] else 1 + rebound)
                speeds[pole] += (impulse - min(welds[pole], impulse / 2)) / _CONTACT_KG
                speed, welds[pole] = speed - impulse / mass, 0.0
                impacts.append(Impact(_FIRST_POLE + pole, time_s, 0.4 * impulse, 1.5e-4 / closing**0.2))
                parting_s = time_s if math.isnan(parting_s) else parting_s
        rows.append((actuator.amps, magnet_n, speed, buffer_n))

    coil_a, magnet, velocity, buffer = np.pad(np.array(rows).T, ((0, 0), (first, 0)), mode="edge")
    coil_a[:first] = 0.0
    rubbing = 0.5 * friction_n * np.sqrt(np.abs(velocity)) * rng.standard_normal(STEPS)
    forces_n = np.array([0.3 * (magnet[0] - magnet) + rubbing, 0.5 * buffer])
    impacts += _panel_rattle(b, impacts, rng)
    return Stroke(parting_s, stop_s, float(c.temperature_c) + sun_c, coil_a, forces_n, impacts)


def _panel_rattle(b: Breaker, impacts: list[Impact], rng: np.random.Generator) -> list[Impact]:
    """Return the slaps of the access panel, which each blow lifts if it is stronger than the screws' grip."""
    slaps = []
    for impact in impacts:
        time_s, impulse_ns = impact.time_s, 0.45 * (impact.impulse_ns - 3 * b.panel_grip)
        while impulse_ns > 0.03:
            time_s += rng.uniform(3e-3, 7e-3)
            slaps.append(Impact(_PANEL, time_s, impulse_ns, 1.1e-4))
            impulse_ns *= rng.uniform(0.5, 0.8)
    return slaps


class _Housing(NamedTuple):
    dispersion: float  # a bending wave's wavenumber is this times the root of its frequency
    reach_m: float  # the path over which an echo fades by a factor of e
    echoes: np.ndarray  # (sources, path lengths)
    seals: np.ndarray  # likewise: how each echo changes as the rubber seals on its path stiffen
    colour: np.ndarray  # the response of the sensor's bracket, by frequency


@lru_cache(maxsize=32)
def _housing(design: int, unit: int) -> _Housing:
    """Return a unit's echoes. Sisters share the short paths; on long ones, their tolerances add up."""
    maker, works = common.design_and_unit_rngs(23, design, unit)
    shape = (_SOURCES, _PATH_M.size)
    direct_m = maker.uniform(0.8, 1.2, (_SOURCES, 1)) * np.array([[0.3], [0.35], [0.5], [0.7], [0.55], [0.9]])
    own = -np.expm1(-_PATH_M / 3)
    arrivals = (maker.random(shape) < 0.15 + _PATH_M / 6) & (direct_m < _PATH_M)  # echoes crowd with distance
    echoes = arrivals * (np.sqrt(1 - own**2) * maker.normal(size=shape) + own * works.normal(size=shape))
    spreading = 1 / np.sqrt(0.3 + _PATH_M)
    colour = (1j * _HZ / 500 / (1 + 1j * _HZ / 500)) ** 2
    for hz in maker.uniform([700, 2_200, 5_500], [1_600, 4_500, 9_000]) * works.normal(1, 0.03, 3):
        colour = colour * (1 + maker.uniform(0.5, 2) / (1 + 9j * (_HZ / hz - hz / (_HZ + 1))))
    return _Housing(
        dispersion=maker.uniform(0.85, 1.15) * works.normal(1, 0.01),
        reach_m=maker.uniform(4.5, 8) * works.normal(1, 0.06),
        echoes=echoes * spreading,
        seals=arrivals * own * spreading * works.normal(size=shape),
        colour=colour,
    )


def _spectrum(b: Breaker, stroke: Stroke, wet: bool, rng: np.random.Generator) -> np.ndarray:
    """Return the spectrum of the acceleration in g: each force, through the sum of its dispersed echoes."""
    housing = _housing(*b.housing)
    forces = np.zeros((_SOURCES, _FFT_SIZE), np.float32)
    forces[[_ACTUATOR, _BUFFER], LEAD : TIME_S.size] = stroke.forces_n
    after = np.arange(_FFT_SIZE - TIME_S.size)
    forces[:2, TIME_S.size :] = (
        stroke.forces_n[:, -1:] * (1 + np.cos(np.pi * after / after.size)) / 2
    )  # no step to wrap
    for source, time_s, impulse_ns, duration_s in stroke.impacts:  # each is a Gaussian pulse
        centre, width = LEAD + time_s * RATE_HZ + rng.random(), duration_s * RATE_HZ / 4 * rng.lognormal(0, 0.08)
        near = np.arange(round(centre) - 16, round(centre) + 17)
        pulse = np.exp(-0.5 * ((near - centre) / width) ** 2)
        forces[source, near] += impulse_ns * RATE_HZ * rng.lognormal(0, 0.06) * pulse / pulse.sum()

    warming = stroke.housing_c - 20
    stiffening = math.exp(-warming / 45) - 1
    echoes = housing.echoes * rng.normal(1, 0.15, housing.echoes.shape) + 0.25 * stiffening * housing.seals
    reach_m = housing.reach_m * (1 - 0.08 * stiffening) * (rng.uniform(0.8, 0.95) if wet else 1.0)
    by_wavenumber = fft.rfft((echoes * np.exp(-_PATH_M / reach_m)).astype(np.float32), _FFT_SIZE)
    wavenumber = housing.dispersion * (1 + 8e-5 * warming + rng.normal(0, 2e-4)) * np.sqrt(_HZ)
    paths = np.array([np.interp(wavenumber, _WAVENUMBERS, row) for row in by_wavenumber])
    return np.asarray((fft.rfft(forces) * paths).sum(axis=0) * housing.colour / (80 * GRAVITY))


def operate(b: Breaker, c: Conditions, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return the vibration in g and the coil current in A of one opening, sampled at `TIME_S`."""
    stroke = simulate(b, c, rng)
    wet = c.in_service and rng.random() < 0.15  # rain or rime lies on the housing
    noise = rng.normal(0, 0.025, TIME_S.size)
    coil = np.pad(stroke.coil_a, (LEAD, 0))
    noise += 0.4 * np.diff(coil, prepend=0)  # the coil's changing current couples into the sensor's cable
    coil += rng.normal(rng.normal(0, 0.02), 0.025, TIME_S.size)
    if c.in_service:
        phase = 2 * np.pi * (b.mains_hz * TIME_S + rng.random())
        hum = rng.uniform(0, 0.1) * np.sin(phase) + rng.uniform(0, 0.25) * (np.abs(np.sin(phase + 1)) - 2 / np.pi)
        noise += hum + rng.normal(0, rng.lognormal(math.log(0.15 if wet else 0.04), 0.5), TIME_S.size)
        coil += 0.1 * hum
        spikes_s = list(rng.uniform(TIME_S[0], TIME_S[-1], rng.poisson(0.15)))
        if math.isfinite(stroke.parting_s):  # the vacuum arc chops its current
            spikes_s += list(stroke.parting_s + rng.uniform(1e-3, 0.011, rng.poisson(0.6)))
        for at_s in spikes_s:
            at, height = np.abs(TIME_S - at_s).argmin(), rng.choice([-1, 1]) * rng.uniform(4, 35)
            noise[at] += height
            coil[at] += 0.02 * height
    spectrum = (_spectrum(b, stroke, wet, rng) + fft.rfft(noise, _FFT_SIZE)) * _PASSBAND
    return fft.irfft(spectrum, _FFT_SIZE)[: TIME_S.size].astype(np.float32), coil.astype(np.float32)


def _slipped_pole_rod(b: Breaker, severity: float) -> Breaker:
    first, *others = b.pole_offsets_m
    return replace(b, pole_offsets_m=(first - b.wipe_m * (1 - 0.55**severity), *others))


FAULTS: dict[str, Callable[[Breaker, float], Breaker]] = {
    "aged_capacitor": scaling_fault(capacitor_f=0.7, capacitor_ohm=2.0),
    "shorted_coil_turns": scaling_fault(
        coil_ohm=0.8, leakage_h=0.8**2, magnetising_h=0.8**2, cancelling_a=1 / 0.8, eddy_s=1.4
    ),
    "weakened_magnet": scaling_fault(magnet=0.92),
    "eroded_contacts": scaling_fault(wipe_m=0.7),
    "slipped_pole_rod": _slipped_pole_rod,
    "relaxed_wipe_springs": scaling_fault(wipe_spring_n=0.8),
    "weak_opening_spring": scaling_fault(opening_spring_n=0.7),
    "dry_guide_bearings": scaling_fault(friction_n=2.4),
    "perished_buffers": scaling_fault(buffer_m=0.7, buffer_loss=0.6),
    "loose_access_panel": scaling_fault(panel_grip=0.2),
}
