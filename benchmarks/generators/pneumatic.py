"""Openings of one pole of a live-tank SF6 breaker with a pneumatic drive, from simulated physics.

The trip coil opens a pilot valve, whose air lifts the main valve. Air from a receiver then drives a piston against the
closing spring and the puffer, into an air cushion. Once the coil is cut, the cylinder exhausts through a silencer and
the piston settles on a holding pawl. The sound is that of waves in rods and tubes that meet at the drive's base.

Every figure is an assumption; none is fitted to a real record. Units are SI unless a name says otherwise.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import fft

from . import common
from .common import GRAVITY, LEAD, RATE_HZ, STEPS, TIME_S, Conditions, any_day, scaling_fault, slide

__all__ = ["FAULTS", "RATE_HZ", "TIME_S", "Breaker", "Conditions", "any_day", "build", "operate"]

_DT = 1 / RATE_HZ
_SOURCES, _MEMBERS = 5, 9  # each source is at the far end of one member; the other members are legs and pipes
_VALVES, _CYLINDER, _FRAME, _COLUMN, _SILENCER = range(_SOURCES)
_FFT_SIZE = 8_192
_HZ = fft.rfftfreq(_FFT_SIZE, _DT)
_PASSBAND = 1 / np.sqrt(1 + (_HZ / 11_000) ** 40)  # the anti-alias filter
_AIR_PA, _NOMINAL_PA = 1e5, 16e5  # absolute, like every pressure here
_ARMATURE_M, _MAGNET_GAP_M, _POPPET_M, _OVERTRAVEL_M = 3e-3, 5.5e-3, 6e-3, 2.5e-3
_POPPET_KG, _RECEIVER_VOLUMES = 0.45, 30  # the receiver's size is in swept volumes of the cylinder


@dataclass(frozen=True)
class Breaker:
    """Physical parameters at 20 °C. A port's size is its choked flow, in volumes of its chamber per second."""

    structure: tuple[int, int]  # design and unit, which seed the members
    rated_v: float
    mains_hz: float
    heater_rise_c: float
    coil_ohm: float
    coil_h: float  # with the armature out
    armature_kg: float
    armature_friction_n: float
    armature_drag: float  # N s/m
    lash_m: float  # the armature's travel until it meets the pilot valve's stem
    pilot_port: float
    poppet_seal_n: float  # of the main valve
    receiver_pa: float  # in the middle of the compressor's switching band
    inlet_port: float
    exhaust_port: float
    blow_by_port: float  # the leak past the piston's rings
    piston_m2: float
    mass_kg: float
    stroke_m: float
    overlap_m: float  # travel until the arcing contacts part
    spring_n: float  # the closing spring's preload
    guide_friction_n: float
    puffer_drag: float  # N s²/m²
    cushion_m: float
    cushion_port: float
    auxiliary_m: float  # travel until the auxiliary switch starts to cut the coil
    bolt_preload: float = 1.0  # of the joints at the drive's base


class Stroke(NamedTuple):
    """The ground truth of one opening. A time is NaN if its event never happened."""

    parting_s: float
    structure_c: float
    coil_a: np.ndarray
    travel_m: np.ndarray
    steady_n: np.ndarray  # (sources, steps): smooth forces
    noise_n: np.ndarray  # likewise: the RMS force of jets and rubbing
    impacts: list[tuple[int, float, float, float]]  # source, time, impulse, duration


def build(design: int, unit: int = 0, kind: str = "opening") -> Breaker:
    """Return a healthy unit: the design's nominal values, with manufacturing tolerance."""
    if kind != "opening":
        raise ValueError("only openings are modelled")
    maker, works = common.design_and_unit_rngs(31, design, unit)
    draw = partial(common.draw, maker, works)

    volts, mass, stroke = float(maker.choice([110, 125, 220])), draw(35, 60, 0.01), draw(0.11, 0.145, 0.005)
    ohm, force = volts**2 / draw(260, 400, 0.04), mass * draw(600, 740, 0.01)
    return Breaker(
        structure=(design, unit),
        rated_v=volts,
        mains_hz=float(maker.choice([50, 60])),
        heater_rise_c=draw(8, 20, 0.1),
        coil_ohm=ohm,
        coil_h=ohm * draw(4e-3, 6e-3, 0.04),
        armature_kg=draw(0.1, 0.18, 0.01),
        armature_friction_n=draw(3, 4.5, 0.15),
        armature_drag=draw(4, 6, 0.1),
        lash_m=draw(0.9e-3, 1.2e-3, 0.08),
        pilot_port=draw(75, 110, 0.05),
        poppet_seal_n=draw(55, 80, 0.12),
        receiver_pa=_NOMINAL_PA * draw(0.96, 1.06, 0.015),
        inlet_port=draw(23, 28, 0.03),
        exhaust_port=draw(85, 115, 0.06),
        blow_by_port=draw(0.5, 0.9, 0.25),
        piston_m2=force / _NOMINAL_PA,
        mass_kg=mass,
        stroke_m=stroke,
        overlap_m=stroke * draw(0.22, 0.3, 0.025),
        spring_n=force * draw(0.15, 0.18, 0.03),
        guide_friction_n=force * draw(0.025, 0.04, 0.12),
        puffer_drag=force * draw(4e-3, 6e-3, 0.04),
        cushion_m=stroke * draw(0.22, 0.26, 0.015),
        cushion_port=draw(88, 96, 0.03),
        auxiliary_m=stroke * draw(0.6, 0.72, 0.03),
    )


def _flow(upstream_pa: float, downstream_pa: float) -> float:
    """Return the pressure per second that a port of unit size passes: choked, or else on a quarter ellipse."""
    unchoked = 2 * downstream_pa / upstream_pa - 1
    return upstream_pa if unchoked <= 0 else upstream_pa * math.sqrt(max(0.0, 1 - unchoked * unchoked))


def _stopped(was: float, speed: float, low: float, high: float) -> tuple[float, float, float]:
    """Move a part between two stops for one sample. Return its position, its speed, and the speed of any blow."""
    position = was + _DT * speed
    if low <= position <= high:
        return position, speed, 0.0
    blow = speed if low < was < high and abs(speed) > 0.05 else 0.0
    return (low if position < low else high), -0.25 * blow, blow


def simulate(b: Breaker, c: Conditions, rng: np.random.Generator) -> Stroke:
    """Step the coil, both valves, the cylinder and the cushion through one opening."""
    scatter = partial(common.scatter, rng)

    # No thermometer shows the sun, the receiver's lag behind the air, the load, or how damp the stored air is.
    hidden = max(0.0, rng.uniform(-16, 16)), rng.normal(0, 2.5), rng.uniform(0.05, 1), rng.random()
    sun_c, lag_c, load, damp = hidden if c.in_service else (0.0, 0.0, 0.0, 0.0)
    drive_c = float(c.temperature_c) + lag_c + 0.3 * sun_c
    cabinet_c = max(drive_c, min(rng.uniform(4, 10), drive_c + b.heater_rise_c))
    sound = math.sqrt((drive_c + 273) / 293)  # every port's flow follows the speed of sound
    settled = -math.expm1(-math.sqrt(c.idle_h / 60))  # rubber seals squeeze out their grease during a rest
    rime = damp * settled / (1 + math.exp(cabinet_c / 2))
    hardening = 1 + 0.25 * math.exp(-(drive_c + 10) / 22)
    ohm, volts = b.coil_ohm * (1 + 0.00393 * (cabinet_c - 20)), b.rated_v * float(c.supply)
    armature_n, lash_m = scatter(b.armature_friction_n * (1 + 0.3 * settled), 0.1), scatter(b.lash_m, 0.025)
    grease = scatter(math.exp((20 - cabinet_c) / 35), 0.06)  # its viscosity, relative to that at 20 °C
    poppet_n, stiction = scatter(b.poppet_seal_n * hardening, 0.07), 1 + scatter(0.6, 0.25) * settled
    guide_n, guide_drag = scatter(b.guide_friction_n * hardening, 0.06), 1.5 * b.mass_kg * math.exp((20 - drive_c) / 26)
    pilot_port = scatter(b.pilot_port * sound * (1 - 0.12 * rime), 0.02)
    exhaust_port = scatter(b.exhaust_port * sound * (1 - 0.15 * rime), 0.03)
    inlet_port, cushion_port = scatter(b.inlet_port * sound, 0.01), scatter(b.cushion_port * sound, 0.02)
    blow_by_port = scatter(b.blow_by_port * sound * hardening, 0.12)
    puffer_drag, arc_n = scatter(b.puffer_drag, 0.02), scatter(0.15 * b.spring_n * load, 0.3)
    arc_s, overlap_m = rng.uniform(0.004, 0.014), scatter(b.overlap_m, 0.008)
    receiver = cushion = b.receiver_pa * (1 + rng.uniform(-0.035, 0.035))  # the receiver keeps the cushion charged
    entry_m, pawl_m = b.stroke_m - b.cushion_m, b.stroke_m - scatter(_OVERTRAVEL_M, 0.04)

    control = cylinder = _AIR_PA
    flux = armature = armature_speed = poppet = poppet_speed = travel = speed = floor_m = puffer_n = 0.0
    parting_s, cut_s = math.nan, math.inf
    impacts, rows = [], []
    for step in range(STEPS):
        time_s, amps = step * _DT, flux * (1 - armature / _MAGNET_GAP_M) / b.coil_h
        if time_s < cut_s or flux or armature:  # flux linkage is the state, which gives the back-EMF
            flux = max(0.0, flux + _DT * ((volts if time_s < cut_s else -b.rated_v) - ohm * amps))
            pull = flux * flux / (2 * b.coil_h * _MAGNET_GAP_M) - 12 - 2_500 * armature
            pull -= 1.2e-5 * (receiver - control) + 6 if armature > lash_m else 0.0
            was, armature_speed = (
                armature,
                slide(armature_speed, pull, armature_n, grease * b.armature_drag, b.armature_kg),
            )
            armature, armature_speed, blow = _stopped(was, armature_speed, 0.0, _ARMATURE_M)
            if was <= lash_m < armature:
                blow, armature_speed = 0.4 * armature_speed, 0.7 * armature_speed
            if blow:
                impacts.append((_VALVES, time_s, 1.2 * b.armature_kg * blow, 9e-5))

        # The pilot valve fills the main valve's control chamber, and vents it when shut.
        lift = min(1.0, (armature - lash_m) / 1.2e-3)
        pilot = pilot_port * (lift * _flow(receiver, control) if lift > 0 else -1.6 * _flow(control, _AIR_PA))
        control += _DT * (pilot - control * poppet_speed / (poppet + 4 * _POPPET_M))
        push = 1.2e-3 * (control - _AIR_PA) - 4e-4 * (receiver - cylinder) - 300 - 2e4 * poppet
        if poppet or push > 0:
            seal_n = poppet_n * (1.0 if poppet > 3e-4 else stiction)
            poppet_speed = slide(poppet_speed, push, seal_n, 1.2 * grease * poppet_n, _POPPET_KG)
            poppet, poppet_speed, blow = _stopped(poppet, poppet_speed, 0.0, _POPPET_M)
            if blow:
                impacts.append((_VALVES, time_s, 0.6 * _POPPET_KG * blow, 1.4e-4))

        # The main valve covers the exhaust as it uncovers the inlet. The air in each chamber is adiabatic.
        opening, escape = poppet / _POPPET_M, _flow(cylinder, _AIR_PA)
        inlet = inlet_port * opening * _flow(receiver, cylinder) if opening else 0.0
        exhaust = exhaust_port * (1 - 3 * opening) * escape if opening < 1 / 3 else 0.0
        blow_by, bleed, cushion_n = blow_by_port * escape, 0.0, 0.0
        receiver -= _DT * 1.4 * inlet / _RECEIVER_VOLUMES
        gain = (inlet - exhaust - blow_by) * b.stroke_m - cylinder * speed
        cylinder += _DT * 1.4 * gain / (travel + 0.2 * b.stroke_m)
        if travel > entry_m:  # the cushion's plunger uncovers its bleed port
            bleed = cushion_port * _flow(cushion, _AIR_PA)
            cushion += _DT * 1.4 * (cushion * speed - bleed * b.cushion_m) / (b.stroke_m - travel + 0.25 * b.cushion_m)
            cushion_n = 0.8 * b.piston_m2 * (cushion - _AIR_PA)

        puffer_n += _DT * (puffer_drag * speed * abs(speed) - puffer_n) / 6e-3
        drive_n = b.piston_m2 * (cylinder - _AIR_PA)
        force = drive_n - b.spring_n * (1 + 0.7 * travel / b.stroke_m) - puffer_n - cushion_n
        force -= arc_n if time_s - parting_s < arc_s else 0.0
        dry_n = guide_n * (1.0 if travel > 2e-3 else stiction) + (400 if travel < overlap_m else 0)
        was = travel
        travel, speed, blow = _stopped(was, slide(speed, force, dry_n, guide_drag, b.mass_kg), floor_m, b.stroke_m)
        if blow:  # on the end stop, or back on the pawl
            impacts.append((_FRAME, time_s, 0.07 * b.mass_kg * blow, 2e-4))
        if was <= 1e-3 < travel:  # the insulating rod's pins take up their play
            impacts.append((_COLUMN, time_s, 0.04 * b.mass_kg * speed, 2.2e-4))
        if was <= overlap_m < travel:
            parting_s = time_s
            impacts.append((_COLUMN, time_s, 0.12 * speed, 1.2e-4))
        if was <= b.auxiliary_m < travel:
            cut_s = time_s + scatter(6e-3, 0.1)
        if was <= entry_m < travel:
            impacts.append((_CYLINDER, time_s, 0.01 * b.mass_kg * speed, 2e-4))
        if travel > pawl_m > floor_m:
            floor_m = pawl_m
            impacts.append((_FRAME, time_s + scatter(2e-3, 0.1), scatter(0.25, 0.1), 1e-4))
        rows.append((amps, travel, speed, pilot, inlet, exhaust, blow_by + 0.07 * bleed, drive_n - cushion_n, puffer_n))

    coil_a, travel_m, speeds, *flows, thrust_n, blast_n = np.array(rows).T
    pilot_jet, inlet_jet, exhaust_jet, leak_jet = sound * np.abs(flows) / _NOMINAL_PA
    steady_n, noise_n = np.zeros((2, _SOURCES, STEPS))
    steady_n[_CYLINDER], steady_n[_COLUMN] = 0.04 * thrust_n, 0.1 * blast_n
    noise_n[_VALVES], noise_n[_CYLINDER] = 0.6 * pilot_jet + 8 * inlet_jet, 45 * leak_jet
    noise_n[_FRAME], noise_n[_COLUMN] = 0.02 * guide_n * np.abs(speeds), 0.01 * blast_n
    noise_n[_SILENCER] = 2.5 * exhaust_jet * np.sqrt(exhaust_jet)
    return Stroke(parting_s, drive_c + 0.5 * sun_c, coil_a, travel_m, steady_n, noise_n, impacts)


def _accelerances(b: Breaker, structure_c: float, rng: np.random.Generator) -> np.ndarray:
    """Return the base's acceleration per newton, by source and frequency. Each member is a lossy transmission line."""
    maker, works = common.design_and_unit_rngs(33, *b.structure)
    draw = partial(common.draw, maker, works)

    transit_s = np.array([draw(0.75, 1.25, 0.025) * ms / 1e3 for ms in (0.2, 0.35, 0.5, 1.3, 0.6, 0.8, 1, 1.5, 2.1)])
    impedance = np.array([draw(0.6, 1.4, 0.15) * (3 if member == _COLUMN else 1) for member in range(_MEMBERS)])
    reflection = np.array([draw(0.9, 0.95, 0.02) for _ in range(_MEMBERS)])
    per_kelvin = np.array([draw(1.1e-4, 2.6e-4, 0.15) for _ in range(_MEMBERS)])
    per_kelvin[[_COLUMN, _SILENCER]] = 5e-5, -0.5 / 293  # porcelain, and air
    transit_s *= 1 + per_kelvin * (structure_c - 20) + rng.normal(0, 4e-4, _MEMBERS)
    loss = draw(0.006, 0.011, 0.1) * math.exp((structure_c - 20) / 160) * rng.lognormal(0, 0.04)

    slack = 1 / b.bolt_preload - 1  # a slack joint is softer, and it rubs
    transit_s *= 1 + slack * works.uniform(0.005, 0.04, _MEMBERS) * rng.lognormal(0, 0.1)
    reflection *= 0.94**slack
    radians = 2 * np.pi * _HZ * (1 + _HZ / draw(2e3, 5e3, 0.03)) ** -0.2  # short waves bend, and travel faster
    one_way = np.exp(-np.outer(transit_s, radians) * (loss + 1j))
    echo = reflection[:, None] * one_way**2
    base = (impedance[:, None] * (1 - echo) / (1 + echo)).sum(axis=0) + 1j * _HZ / draw(300, 600, 0.05)
    mounting = (1j * _HZ / (1j * _HZ + 250)) ** 2 / (draw(750, 1_050, 0.1) * b.mass_kg)
    return np.asarray(2j * np.pi * _HZ * mounting / base * one_way[:_SOURCES] / (1 + echo[:_SOURCES]))


def _forces(stroke: Stroke, rng: np.random.Generator) -> np.ndarray:
    """Return the force at each source, from the record's start, and padded so that the ringing does not wrap."""
    flutter = np.interp(np.arange(STEPS), np.linspace(0, STEPS, 120), rng.lognormal(0, 0.2, 120))  # jets are unsteady
    running = stroke.steady_n + stroke.noise_n * flutter * rng.standard_normal(stroke.noise_n.shape)
    forces = np.pad(np.pad(running, ((0, 0), (LEAD, 0))), ((0, 0), (0, _FFT_SIZE - TIME_S.size)), mode="linear_ramp")
    for source, time_s, impulse_ns, duration_s in stroke.impacts:  # each rises quickly and decays slowly
        start, age = LEAD + round(time_s * RATE_HZ), np.arange(1, 33) - rng.random()
        pulse = age * np.exp(-4 * age / common.scatter(rng, duration_s * RATE_HZ, 0.1))
        forces[source, start : start + age.size] += common.scatter(rng, impulse_ns, 0.08) * RATE_HZ * pulse / sum(pulse)
    return forces


def operate(b: Breaker, c: Conditions, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return the vibration in g and the coil current in A of one opening, sampled at `TIME_S`."""
    stroke = simulate(b, c, rng)
    noise = rng.normal(0, 0.02, TIME_S.size)
    coil = np.pad(stroke.coil_a, (LEAD, 0)) + rng.normal(rng.normal(0, 0.008), 0.008, TIME_S.size)
    if c.in_service:
        phase = 2 * np.pi * (b.mains_hz * TIME_S + rng.random())
        pickup = rng.uniform(0, 0.15) * np.sin(phase) + rng.uniform(0, 0.08) * np.sin(3 * phase + rng.uniform(0, 7))
        spikes_s = list(rng.uniform(TIME_S[0], TIME_S[-1], rng.poisson(0.2)))
        if math.isfinite(stroke.parting_s):  # the arc reignites
            spikes_s += list(stroke.parting_s + rng.uniform(0, 0.012, rng.poisson(0.5)))
        for at_s in spikes_s:
            pickup[np.abs(TIME_S - at_s).argmin()] += rng.choice([-1, 1]) * rng.uniform(4, 40)
        corona = rng.lognormal(math.log(0.05), 0.7) * (0.5 + np.maximum(0, np.sin(phase)) ** 2)
        compressor = (rng.random() < 0.1) * rng.uniform(0.15, 0.5) * np.cos(0.24 * phase + rng.uniform(0, 7)) ** 6
        noise += pickup + (corona + compressor) * rng.standard_normal(TIME_S.size)
        coil += 0.015 * pickup
    spectrum = (fft.rfft(_forces(stroke, rng)) * _accelerances(b, stroke.structure_c, rng)).sum(axis=0) / GRAVITY
    vibration = fft.irfft((spectrum + fft.rfft(noise, _FFT_SIZE)) * _PASSBAND)[: TIME_S.size]
    return vibration.astype(np.float32), coil.astype(np.float32)


FAULTS: dict[str, Callable[[Breaker, float], Breaker]] = {
    "shorted_coil_turns": scaling_fault(coil_ohm=0.78, coil_h=0.78**2),
    "gummed_armature": scaling_fault(armature_friction_n=1.8, armature_drag=4.0),
    "blocked_pilot_port": scaling_fault(pilot_port=0.65),
    "swollen_main_valve_seal": scaling_fault(poppet_seal_n=2.2),
    "low_air_pressure": scaling_fault(receiver_pa=0.84),
    "worn_piston_rings": scaling_fault(blow_by_port=4.2),
    "scored_piston_guide": scaling_fault(guide_friction_n=2.2),
    "leaking_air_cushion": scaling_fault(cushion_port=1.4),
    "clogged_silencer": scaling_fault(exhaust_port=0.62),
    "loose_base_bolts": scaling_fault(bolt_preload=0.4),
}
