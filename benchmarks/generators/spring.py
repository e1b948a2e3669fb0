"""Openings of an outdoor 72 to 145 kV SF6 breaker with a spring drive, from simulated mechanics.

A solenoid frees a latch and pawl. The spring then pulls the crank, rod and interrupters, which shakes a frame.

Every figure is an assumption, but for the usual material constants of copper, steel, oil and SF6; none is fitted to a
real record. Units are SI unless a name says otherwise.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
from scipy import fft

from . import common
from .common import GRAVITY, LEAD, RATE_HZ, STEPS, TIME_S, Conditions, scaling_fault, slide

__all__ = ["FAULTS", "RATE_HZ", "TIME_S", "Breaker", "Conditions", "any_day", "build", "operate"]

_FFT_SIZE = 10_240
_FREQ_HZ = np.arange(0, 11_500, RATE_HZ / _FFT_SIZE, dtype="f4")  # brick-wall anti-alias filter
_TRIP, _PAWL, _LOWER_JOINT, _UPPER_JOINT, _CONTACTS, _DASHPOT, _STOP, _FOOT = range(8)


@dataclass(frozen=True)
class Breaker:
    """Physical parameters at 20 C; stroke quantities are referred to contact travel."""

    frame: tuple[int, int]  # design and unit, which seed the modes
    rated_v: float
    heater_rise_c: float  # zero without a cabinet heater
    mains_hz: float
    coil_ohm: float
    coil_h: float  # with the armature out
    armature_kg: float
    latch_friction_n: float
    stroke_m: float
    wipe_m: float
    mass_kg: float
    spring_n: float  # when closed
    spring_rate: float
    friction: float  # Coulomb force per unit of linkage load
    grease_drag: float  # N s/m
    grease_scale_c: float  # cooling that multiplies the viscosity by e
    clearance_m: float
    piston_m2: float
    gas_density: float
    dashpot_m: float  # working length
    dashpot_drag: float  # N s2/m2 at full depth
    aux_travel: float  # share of the stroke at which the coil is cut
    stop_stiffness: float  # Hertz constant, N/m^1.5
    restitution: float
    oil_loss: float = 0.0  # share of the working length that is dry
    roughness: float = 1.0
    bolt_preload: float = 1.0


class Stroke(NamedTuple):
    """Ground truth of one operation; a figure is NaN if its event never happened."""

    parting_s: float
    travel_s: float  # from contact parting to the first end-stop hit
    stop_speed: float
    frame_c: float
    current: np.ndarray
    forces: np.ndarray  # source by time step
    impacts: list[tuple[int, float, float, float, float]]  # source, time, mass, speed, stiffness


def build(design: int, unit: int = 0, kind: str = "opening") -> Breaker:
    """A healthy unit: the design's nominal values with manufacturing tolerance."""
    if kind != "opening":
        raise ValueError("only openings are modelled")
    maker, works = common.design_and_unit_rngs(1, design, unit)
    draw = partial(common.draw, maker, works)

    volts, mains = float(maker.choice([110, 220])), float(maker.choice([50, 60]))
    ohm, stroke, mass = volts**2 / draw(240, 340, 0.04), draw(0.1, 0.15, 0.005), draw(24, 38, 0.01)
    spring, dashpot = mass * draw(220, 300, 0.025), stroke * draw(0.27, 0.33, 0.02)
    return Breaker(
        (design, unit),
        volts,
        heater_rise_c=draw(15, 25, 0.1) * (design % 2),
        mains_hz=mains,
        coil_ohm=ohm,
        coil_h=ohm * draw(6e-3, 8e-3, 0.04),
        armature_kg=draw(0.07, 0.12, 0.01),
        latch_friction_n=draw(17, 23, 0.08),
        stroke_m=stroke,
        mass_kg=mass,
        spring_n=spring,
        wipe_m=stroke * draw(0.2, 0.26, 0.025),
        spring_rate=spring / stroke * draw(0.5, 0.62, 0.02),
        friction=draw(0.05, 0.08, 0.1),
        grease_drag=mass * draw(0.6, 1.0, 0.1),
        grease_scale_c=draw(15, 18, 0.02),
        clearance_m=draw(1.5e-4, 3e-4, 0.2),
        piston_m2=spring * draw(1.5e-6, 2e-6, 0.005),
        gas_density=draw(33, 38, 0.02),
        dashpot_m=dashpot,
        dashpot_drag=mass / dashpot * draw(11, 13, 0.05),
        aux_travel=draw(0.45, 0.65, 0.04),
        stop_stiffness=draw(2e10, 5e10, 0.1),
        restitution=draw(0.25, 0.4, 0.08),
    )


def any_day(rng: np.random.Generator, weak_battery: bool) -> Conditions:
    """Draw the conditions of an operation in service, down to -30 °C."""
    return common.any_day(rng, weak_battery, coldest_c=-30)


def simulate(b: Breaker, c: Conditions, rng: np.random.Generator) -> Stroke:
    """Step the coil, latch, linkage, puffer and dashpot through one opening."""
    scatter = partial(common.scatter, rng)

    hidden = max(0.0, rng.uniform(-15, 15)), rng.uniform(0.05, 1), rng.normal(0, 1.5)
    sun, load, lag = hidden if c.in_service else (0.0, 0.0, 0.0)
    mechanism_c = float(c.temperature_c) + lag + 0.2 * sun
    cabinet_c = max(mechanism_c, min(rng.uniform(6, 12), mechanism_c + b.heater_rise_c))
    grease, latch_grease = (math.exp((20 - t) / b.grease_scale_c) for t in (mechanism_c, cabinet_c))
    oil, stiction = math.exp((20 - mechanism_c) / 22), 1 + 0.05 * math.log1p(c.idle_h)
    volts, ohm = b.rated_v * float(c.supply), b.coil_ohm * (1 + 0.00393 * (cabinet_c - 20))
    modulus = scatter(1 - 2.7e-4 * (mechanism_c - 20), 0.003)
    latch_n = scatter(b.latch_friction_n * stiction * b.spring_n / (265 * b.mass_kg), 0.08)
    latch_drag, drag = scatter(1.8 * latch_grease, 0.05), scatter(b.grease_drag * grease, 0.04) / 3
    free_m, pawl_m = scatter(2.5e-3, 0.06), scatter(4e-3, 0.08)  # the trip parts reseat unevenly
    friction, grip, seal = scatter(b.friction, 0.05), scatter(0.02, 0.06), 0.015 * grease**0.25
    # The pole is sealed: pressure follows temperature; uneven heating thins the gas in the chamber.
    pole_k, heating = mechanism_c + 273.15, 18 * load**2 + 0.5 * sun
    density = b.gas_density * (1 - 0.4 * heating / pole_k)
    fill_pa, arc_pa = density * 56.9 * (pole_k + heating), scatter(12e3 * load, 0.3)
    arc_s, gas = rng.uniform(0.003, 0.012), density * 1.25 * b.stroke_m  # gas: kg per m2 of piston
    dry_share = min(0.98, max(0.0, b.oil_loss + 0.06 + 1.5 * 8e-4 * (20 - mechanism_c)))
    entry, dashpot = b.stroke_m - b.dashpot_m * (1 - dry_share), scatter(b.dashpot_drag, 0.025)
    wipes = sorted((b.wipe_m + rng.normal([0, 8e-4, 1.6e-3], 2e-4)).tolist(), reverse=True)
    m1, m2, m3 = 0.35 * b.mass_kg, 0.2 * b.mass_kg, 0.45 * b.mass_kg
    play1, play2 = scatter(b.clearance_m, 0.08) / 2, scatter(b.clearance_m, 0.08) / 2
    x2, x3 = np.cumsum(rng.uniform(-1, 1, 2) * [play1, play2]).tolist()
    k_rod, c_rod, k_frame = 1.2e6 * b.mass_kg * modulus, 90 * b.mass_kg, 5e7
    flux = xa = va = xp = vp = x1 = v1 = v2 = v3 = sway = sway_v = f1 = f2 = 0.0
    latched, caught, cut, lifted, dt = True, False, False, False, 1 / RATE_HZ
    parting, stop_s, stop_speed, impacts, current, rows = math.nan, math.nan, math.nan, [], [], []
    for step in range(STEPS):
        # Solenoid: the state is flux linkage, so back-EMF follows from the closing air gap.
        t, trip_rub, amps = step * dt, 0.0, flux * (1 - xa / 9e-3) / b.coil_h
        current.append(amps)
        if not cut or flux or xa:
            flux = max(0.0, flux + dt * ((-1.5 * b.rated_v if cut else volts) - ohm * amps))
            pull = flux * flux / (2 * b.coil_h * 9e-3) - 7 - 900 * xa
            pressing = latched and xa >= free_m
            if pressing and not caught:
                impacts.append((_TRIP, t, 0.04, va, 4e9))
                va, caught = va * b.armature_kg / (b.armature_kg + 0.08), True
            dry, mass = 1 + latch_n * pressing, b.armature_kg + 0.08 * pressing
            va = slide(va, pull, dry, latch_drag * (1 if pressing else 0.3), mass)
            flying, xa, trip_rub = 0 < xa < 6e-3, xa + dt * va, dry * va
            latched = latched and xa < free_m + 2e-3
            if not 0 <= xa <= 6e-3:
                if flying:
                    impacts.append((_TRIP, t, b.armature_kg, abs(va), 4e9))
                xa, va = 6e-3 if xa > 0 else 0.0, -0.25 * va * flying
        if xp < pawl_m:  # the pawl holds the crank until the spring load has swung it clear
            push = 0.0 if latched else 0.025 * b.spring_n
            vp = slide(vp, push, latch_n, 3 * latch_drag, 0.012 * b.mass_kg)
            xp += dt * vp
            if xp >= pawl_m:
                impacts.append((_PAWL, t, 0.012 * b.mass_kg, vp, 1e10))
            rows.append((trip_rub, latch_n * vp, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0))
            continue
        # Joints carry load only once their clearance is taken up, on either flank.
        d1, d2, was1, was2 = x1 - x2, x2 - x3, f1, f2
        f1 = k_rod * (d1 - math.copysign(play1, d1)) + c_rod * (v1 - v2) if abs(d1) > play1 else 0.0
        f2 = k_rod * (d2 - math.copysign(play2, d2)) + c_rod * (v2 - v3) if abs(d2) > play2 else 0.0
        if f1 and not was1:
            impacts.append((_LOWER_JOINT, t, 0.2 * m2, abs(v1 - v2), 3e10))
        if f2 and not was2:
            impacts.append((_UPPER_JOINT, t, 0.2 * m2, abs(v2 - v3), 3e10))
        f1, f2 = f1 if f1 * d1 >= 0 else 1e-9, f2 if f2 * d2 >= 0 else 1e-9  # pins cannot pull
        if wipes and x3 >= wipes[-1]:  # the fingers of one pole snap off their pin
            impacts.append((_CONTACTS, t, 0.3, 0.25 * v3, 1e10))
            parting = t if len(wipes) == 3 else parting
            wipes.pop()
        rho = gas / (1.25 * b.stroke_m - x3)
        excess_pa = fill_pa * ((rho / density) ** 1.09 - 1)
        nozzle = 0.004 + 0.04 * min(1.0, max(0.0, (x3 - b.wipe_m) / (0.25 * b.stroke_m)))
        outflow = math.copysign(nozzle * math.sqrt(2 * rho * abs(excess_pa)), excess_pa)
        gas -= dt * outflow
        puffer = b.piston_m2 * (excess_pa + (arc_pa if t - parting < arc_s else 0.0))
        orifice = 1 + 5 * (b.stroke_m - x1) / b.dashpot_m  # narrows with depth
        damper = dashpot * (v1 / orifice + 0.035 * oil) / orifice if x1 > entry and v1 > 0 else 0.0
        spring = modulus * (b.spring_n - b.spring_rate * x1)
        breakaway = 1 + (stiction - 1) * math.exp(-abs(x1) / 3e-3)
        dry1, dry2 = friction * spring * breakaway, friction * (abs(f1) + abs(f2)) / 2 + 10
        dry3 = (seal + grip * len(wipes)) * b.spring_n * breakaway
        v1 = slide(v1, spring - f1, dry1, drag + damper, m1)
        v2 = slide(v2, f1 - f2, dry2, drag, m2)
        v3 = slide(v3, f2 - puffer, dry3, drag, m3)
        if x1 <= entry < x1 + dt * v1:
            impacts.append((_DASHPOT, t, 0.3, v1, 2e9))
        flying, x1, x2, x3 = x1 < b.stroke_m, x1 + dt * v1, x2 + dt * v2, x3 + dt * v3
        cut, reaction = cut or x1 > b.aux_travel * b.stroke_m, damper * v1 + puffer - spring
        if x1 > b.stroke_m:
            stop_s, stop_speed = (t, v1) if math.isnan(stop_s) else (stop_s, stop_speed)
            if flying:
                impacts.append((_STOP, t, m1, v1, b.stop_stiffness))
            rebound = -b.restitution * v1 * flying
            x1, v1, reaction = b.stroke_m, rebound, reaction + m1 * (v1 - rebound) / dt
        # The frame sways under the reaction; a foot lifts beyond its bolts' preload, then slaps.
        sway_v += dt * (reaction - k_frame * sway - 1.5e4 * sway_v) / 400
        sway += dt * sway_v
        was_lifted, lifted = lifted, k_frame * abs(sway) > 8 * b.spring_n * b.bolt_preload**2
        if was_lifted and not lifted:
            impacts.append((_FOOT, t, 4.0, abs(sway_v), 1e11))
        rows.append(
            (
                trip_rub,
                0.0,
                dry1 * v1,
                dry2 * v2,
                dry3 * v3 + puffer * outflow / 600,
                0.1 * damper * v1 * v1,
                damper * v1,
                f1,
            )
        )
    history = np.array(rows).T  # rubbing and flow noise follow force times speed
    forces = 0.05 * history[:6] * rng.standard_normal((6, STEPS))
    forces[[_LOWER_JOINT, _UPPER_JOINT]] *= b.roughness
    forces[[_DASHPOT, _LOWER_JOINT]] += 0.2 * history[6:]  # bearing reactions
    return Stroke(parting, stop_s - parting, stop_speed, mechanism_c + sun, np.array(current), forces, impacts)


@lru_cache(maxsize=32)
def _frame(design: int, unit: int) -> tuple[np.ndarray, ...]:
    """Mode frequencies, damping, bolted share, joint slope per K, path gains and path filters."""
    maker, rng = common.design_and_unit_rngs(3, design, unit)
    count = int(maker.integers(60, 151))
    hz = np.linspace(300**0.6, 12_000**0.6, count + 1)
    hz = rng.uniform(hz[:-1], hz[1:]) ** (1 / 0.6)
    damping = maker.uniform(0.015, 0.025) * (hz / 1e3) ** -0.4 * rng.lognormal(0, 0.3, count)
    gains, band = rng.standard_normal((8, count)), (hz / 1e3) ** 2 * np.exp(-hz / 1e3)
    level = maker.uniform(0.9, 1.1, 8) * [5, 3, 3, 3, 3, 3, 2, 3] / 235  # inverse modal mass
    gains *= (level / np.sqrt(gains**2 @ band))[:, None]
    metres = maker.uniform(0.8, 1.2, 8) * [0.3, 0.3, 0.8, 2, 3, 0.6, 0.5, 1.5]
    mount = _FREQ_HZ / rng.uniform(14e3, 22e3)  # the sensor's mounting resonance
    paths = np.exp(-metres[:, None] * _FREQ_HZ * (1 / 25e3 + 2j * np.pi / 2_500))  # loss, delay
    paths /= 1 - mount**2 + 0.1j * mount
    return hz, damping, rng.beta(1.5, 5, count), rng.normal(-1.2e-3, 8e-4, count), gains, paths


def operate(b: Breaker, c: Conditions, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Vibration in g and coil current in A of one opening, sampled at TIME_S."""
    stroke = simulate(b, c, rng)
    hz, damping, bolted, slope, gains, paths = _frame(*b.frame)
    force = np.zeros((8, 2 * _FFT_SIZE), np.float32)  # oversampled by two, for the short pulses
    force[:6, 2 * LEAD : 2 * TIME_S.size] = stroke.forces.repeat(2, axis=1)
    for source, time, mass, speed, stiffness in stroke.impacts:
        if speed > 0.02:  # a half sine as long as the Hertz contact time, in samples
            width = 6.42 * RATE_HZ * (mass / stiffness) ** 0.4 / speed**0.2 * rng.lognormal(0, 0.08)
            start, count = 2 * (LEAD + round(time * RATE_HZ)), int(width) + 3
            phase = np.pi * np.clip((np.arange(count + 1) - 2 * rng.random()) / width, 0, 1)
            impulse = mass * speed * (1 + (b.restitution if source == _STOP else 0.3))
            force[source, start : start + count] -= impulse * RATE_HZ * np.diff(np.cos(phase))
    warming = stroke.frame_c - 20  # steel and joints act in series; joints reseat at every stroke
    joints = b.bolt_preload ** (1 / 3) * np.exp(slope * warming + rng.normal(0, 0.01, hz.size))
    hz = hz / np.sqrt((1 - bolted) / (1 - 2.7e-4 * warming) + bolted / joints)
    damping = damping * (1 + bolted * (b.bolt_preload**-0.5 * math.exp(-warming / 90) - 1))
    gains = gains + 0.2 * gains.std(axis=1, keepdims=True) * rng.standard_normal(gains.shape)
    ratio = _FREQ_HZ / hz[:, None].astype(np.float32)
    real, imag = 1 - ratio**2, 2 * damping[:, None].astype(np.float32) * ratio
    size = ratio**2 / (real**2 + imag**2)
    gains = (gains * 30 / b.mass_kg).astype(np.float32)  # a heavier drive has a heavier frame
    real, imag = (np.einsum("sm,mf->sf", gains, part * size) for part in (real, imag))
    spectrum = (fft.rfft(force)[:, : _FREQ_HZ.size] / 2 * (1j * imag - real) * paths).sum(0) / GRAVITY
    noise_g = 0.02 + c.in_service * 0.6 * rng.exponential() / (1 + (_FREQ_HZ / 60) ** 2)  # wind
    spectrum += noise_g * fft.rfft(rng.standard_normal(_FFT_SIZE))[: _FREQ_HZ.size]
    current = np.pad(stroke.current, (LEAD, 0)) + rng.normal(0, 0.003, TIME_S.size)
    if c.in_service:  # hum and spikes are picked up by both cables
        pickup = np.zeros(TIME_S.size)
        for k in (1, 2, 3):
            pickup += rng.uniform(0, 0.08) / k * np.sin(2 * np.pi * (k * b.mains_hz * TIME_S + rng.random()))
        for at in rng.integers(0, TIME_S.size - 4, rng.poisson(0.3)):
            pickup[at : at + 4] += rng.choice([-1, 1]) * rng.uniform(3, 30) * (-0.4) ** np.arange(4)
        spectrum += fft.rfft(pickup, _FFT_SIZE)[: _FREQ_HZ.size]
        current += 0.02 * pickup
    return fft.irfft(spectrum, _FFT_SIZE)[: TIME_S.size].astype("f4"), current.astype("f4")


FAULTS: dict[str, Callable[[Breaker, float], Breaker]] = {
    "shorted_coil_turns": scaling_fault(coil_ohm=0.7, coil_h=0.7**2),
    "stiff_latch": scaling_fault(latch_friction_n=2.3),
    "weak_opening_spring": scaling_fault(spring_n=0.82, spring_rate=0.82),
    "dry_linkage": scaling_fault(friction=2.2, grease_drag=1.5, roughness=1.5),
    "dashpot_oil_loss": lambda b, s: replace(b, oil_loss=b.oil_loss + 0.7 * s),
    "worn_joints": scaling_fault(clearance_m=4.0),
    "eroded_contacts": scaling_fault(wipe_m=0.78),
    "gas_leak": scaling_fault(gas_density=0.8),
    "loose_frame_bolts": scaling_fault(bolt_preload=0.25),
    "hardened_stop_buffer": scaling_fault(stop_stiffness=5.0, restitution=1.5),
}
