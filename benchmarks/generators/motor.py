"""Openings of one pole of an SF6 breaker with a motor-charged torsion-bar drive, from simulated physics.

The trip coil's plunger knocks a trigger away, which frees the main pawl. The torsion bar then turns a shaft, whose
crank pulls the contacts and the puffer through a linkage with backlash. A rotary oil damper brakes the shaft before
a padded stop. The motor recharges the drive only after a closing, so it is silent here. The sound is that of the
housing's modes, which each source reaches by its own dispersive path.

This generator is kept aside: score the product on it once, and never tune to it.
Every figure is an assumption; none is fitted to a real record. Units are SI unless a name says otherwise.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import signal

from . import common
from .common import GRAVITY, LEAD, RATE_HZ, STEPS, TIME_S, Conditions, any_day, scaling_fault, slide

__all__ = ["FAULTS", "RATE_HZ", "TIME_S", "Breaker", "Conditions", "any_day", "build", "operate"]

_DT = 1 / RATE_HZ
_SOURCES, _MODES = 6, 72
_COIL, _LATCH, _SHAFT, _LINKAGE, _DAMPER, _POLE = range(_SOURCES)
_FINE_HZ = 2 * RATE_HZ  # the sound is made at this rate, then filtered and decimated
_ANTI_ALIAS = signal.ellip(8, 0.1, 70, 10_500, fs=_FINE_HZ, output="sos")
_TOUCH, _FREE = 0.4, 0.8  # shares of the plunger's travel at which it meets the trigger, and frees the pawl
_GAMMA = 1.09  # SF6's ratio of specific heats


@dataclass(frozen=True, eq=False)
class Housing:
    """The structure between the sources and the accelerometer, and the accelerometer itself."""

    modes_hz: np.ndarray
    damping: np.ndarray  # each mode's share of critical
    coupling_per_kg: np.ndarray  # by mode and source
    delays_s: np.ndarray  # by source
    sensor_hz: float  # the resonance of its mounting
    noise_g: float


@dataclass(frozen=True)
class Breaker:
    """One pole and its drive, at 20 °C."""

    supply_v: float
    coil_ohm: float
    wiring_ohm: float
    coil_h: float  # with the plunger out
    plunger_kg: float
    plunger_m: float
    plunger_spring_n: float
    trigger_n: float  # friction
    pawl_s: float  # the time that the main pawl would take to swing clear without grease
    pawl_grease: float  # its drag over its inertia, times `pawl_s`
    pawl_gum: float  # likewise, of dried grease
    torque_nm: float  # of the bar, with the breaker closed
    bar_nm_per_rad: float
    shaft_kg_m2: float
    swing_rad: float
    bearing_nm: float
    backlash_m: float
    linkage_n_per_m: float
    rod_kg: float
    stroke_m: float
    wipe_m: float  # the travel at which the arcing contacts part
    fingers_n: float  # the contacts' friction
    gas_pa: float
    piston_m2: float
    nozzle_m2: float
    damper_rad: float  # the last part of the swing, in which the vane works
    damper_nm_s2: float  # torque per squared speed, with the ports at their narrowest
    pad_nm_per_rad: float
    pad_loss_s: float  # the pad's damping over its stiffness
    cutoff: float  # the share of the swing at which the auxiliary switch cuts the coil
    heater_k: float  # how much the cabinet's heater adds in a hard frost
    housing: Housing


class _Day(NamedTuple):
    """What the conditions and chance make of one operation."""

    cabinet_c: float
    volts: float
    grease: float  # drag, relative to that at 20 °C just after an operation
    stiction: float  # likewise
    oil: float  # viscosity, likewise
    gas: float  # absolute temperature, likewise
    arc: float  # the current broken, as a share of the rated load


class _Knock(NamedTuple):
    time_s: float
    source: int
    impulse_n_s: float
    length_s: float


class _Stroke(NamedTuple):
    """The drive's motion. The arrays start at the command."""

    angle_rad: np.ndarray
    travel_m: np.ndarray
    loads_n: np.ndarray  # by source: the slow forces on the housing, less those at rest
    hiss_n: np.ndarray  # by source: the RMS forces of rubbing and of flow
    knocks: list[_Knock]


def _build_housing(maker: np.random.Generator, works: np.random.Generator) -> Housing:
    """Draw a housing: a few modes of the frame, then a plate's evenly dense ones."""
    frame_hz = np.geomspace(maker.uniform(70, 160), 800, 12) * maker.lognormal(0, 0.08, 12)
    modes_hz = np.concatenate([frame_hz, maker.uniform(800, 12_000, _MODES - 12)])
    damping = maker.uniform(0.01, 0.028) * (modes_hz / 1_000) ** -0.4 * maker.lognormal(0, 0.35, _MODES)
    corners_hz = maker.uniform(3_000, 12_000, _SOURCES)  # the joints on each path pass less above these
    corners_hz[_POLE] /= 3
    coupling = maker.normal(size=(_MODES, _SOURCES)) + works.normal(0, 0.2, (_MODES, _SOURCES))
    coupling *= maker.lognormal(0, 0.4, _SOURCES) / np.hypot(1, modes_hz[:, None] / corners_hz)
    paths_m = maker.uniform(0.15, 0.7, _SOURCES)
    paths_m[_POLE] += maker.uniform(2, 4)
    return Housing(
        modes_hz=modes_hz * works.lognormal(0, 0.012, _MODES),
        damping=damping * works.lognormal(0, 0.1, _MODES),
        coupling_per_kg=coupling * works.lognormal(0, 0.06) / maker.uniform(60, 160),
        delays_s=paths_m / 2_500,
        sensor_hz=common.draw(maker, works, 14_000, 22_000, 0.06),
        noise_g=maker.uniform(0.01, 0.04),
    )


def build(design: int, unit: int = 0, kind: str = "opening") -> Breaker:
    """Build a healthy breaker. Units of one design differ by manufacturing tolerances."""
    if kind != "opening":
        raise ValueError(f"this generator makes only openings, not {kind!r}")
    maker, works = common.design_and_unit_rngs(73_100, design, unit)
    draw = partial(common.draw, maker, works)
    supply_v = float(maker.choice([110, 125, 220]))
    coil_w = maker.uniform(250, 500)
    coil_ohm = supply_v**2 / coil_w
    rise_s = maker.uniform(0.003, 0.006)
    plunger_m = maker.uniform(0.004, 0.006)
    pull_n = 0.35 * coil_w * rise_s / plunger_m  # roughly, with the plunger out and the full current
    stroke_m = maker.uniform(0.11, 0.17)
    swing_rad = maker.uniform(0.9, 1.3)
    rod_kg = maker.uniform(6, 14)
    shaft_kg_m2 = rod_kg * maker.uniform(0.5, 0.9) * (stroke_m / swing_rad) ** 2
    inertia_kg_m2 = shaft_kg_m2 + rod_kg * (stroke_m / swing_rad) ** 2
    torque_nm = inertia_kg_m2 * swing_rad * maker.uniform(37, 50) ** 2
    force_n = torque_nm * swing_rad / stroke_m
    gas_pa = maker.uniform(0.5e6, 0.7e6)
    piston_m2 = maker.uniform(0.8, 1.2) * force_n / gas_pa
    damper_rad = swing_rad * maker.uniform(0.22, 0.3)
    return Breaker(
        supply_v=supply_v,
        coil_ohm=coil_ohm * draw(1, 1, 0.04),
        wiring_ohm=coil_ohm * draw(0.04, 0.06, 0.2),
        coil_h=coil_ohm * rise_s * draw(1, 1, 0.04),
        plunger_kg=draw(0.12, 0.25, 0.02),
        plunger_m=plunger_m * draw(1, 1, 0.04),
        plunger_spring_n=pull_n * draw(0.05, 0.08, 0.06),
        trigger_n=pull_n * draw(0.1, 0.14, 0.1),
        pawl_s=draw(0.003, 0.006, 0.04),
        pawl_grease=draw(0.4, 0.9, 0.15),
        pawl_gum=0.0,
        torque_nm=torque_nm * draw(1, 1, 0.025),
        bar_nm_per_rad=torque_nm / swing_rad * draw(0.3, 0.42, 0.02),
        shaft_kg_m2=shaft_kg_m2 * draw(1, 1, 0.01),
        swing_rad=swing_rad,
        bearing_nm=torque_nm * draw(0.03, 0.05, 0.15),
        backlash_m=draw(0.0003, 0.0007, 0.2),
        linkage_n_per_m=rod_kg * draw(1.5e6, 3.5e6, 0.05),
        rod_kg=rod_kg * draw(1, 1, 0.015),
        stroke_m=stroke_m * draw(1, 1, 0.008),
        wipe_m=stroke_m * draw(0.25, 0.33, 0.025),
        fingers_n=force_n * draw(0.06, 0.1, 0.12),
        gas_pa=gas_pa * draw(1, 1, 0.02),
        piston_m2=piston_m2,
        nozzle_m2=piston_m2 * stroke_m * draw(0.21, 0.3, 0.04),
        damper_rad=damper_rad * draw(1, 1, 0.025),
        damper_nm_s2=inertia_kg_m2 / damper_rad * draw(3.8, 5.6, 0.08),
        pad_nm_per_rad=inertia_kg_m2 * draw(900, 1_500, 0.05) ** 2,
        pad_loss_s=draw(0.0003, 0.0005, 0.1),
        cutoff=draw(0.35, 0.6, 0.04),
        heater_k=draw(4, 14, 0.15),
        housing=_build_housing(maker, works),
    )


def _draw_day(breaker: Breaker, conditions: Conditions, rng: np.random.Generator) -> _Day:
    """Work out the state of the lubricants, the gas and the supply."""
    vary = partial(common.scatter, rng)
    air_c = conditions.temperature_c
    cabinet_c = air_c + breaker.heater_k * min(max((10 - air_c) / 25, 0), 1) + rng.normal(0, 1)
    settled = math.log1p(conditions.idle_h / 4) / math.log1p(5_000 / 4)
    arc = rng.uniform(0.1, 1) if conditions.in_service else 0.0
    return _Day(
        cabinet_c=cabinet_c,
        volts=vary(breaker.supply_v * conditions.supply, 0.003),
        grease=vary(math.exp((20 - cabinet_c) / 32) * (1 + 0.4 * settled), 0.05),
        stiction=vary((1 + 0.003 * (20 - cabinet_c)) * (1 + 0.2 * settled), 0.03),
        oil=vary(math.exp(2_900 * (1 / (cabinet_c + 273) - 1 / 293)), 0.03),
        gas=(air_c + 273 + 15 * arc**2) / 293,  # the load has warmed the interrupter
        arc=arc,
    )


def _trip(breaker: Breaker, day: _Day) -> tuple[np.ndarray, float, list[_Knock]]:
    """Return the coil's current if never cut, the time at which the shaft is freed (or infinity), and the knocks."""
    ohm = breaker.coil_ohm * (1 + 0.0039 * (day.cabinet_c - 20)) + breaker.wiring_ohm
    knee_wb = 1.7 * breaker.coil_h * breaker.supply_v / breaker.coil_ohm
    drag = 25 * breaker.plunger_kg * day.grease
    current_a = np.full(STEPS, day.volts / ohm)
    knocks = []
    flux_wb = place_m = speed = pawl = pawl_speed = 0.0
    freed_s = math.inf
    for step in range(STEPS):
        share = place_m / breaker.plunger_m
        amps = flux_wb / breaker.coil_h * (1 - 0.65 * share + 0.2 * (flux_wb / knee_wb) ** 6)
        current_a[step] = amps
        flux_wb += (day.volts - ohm * amps) * _DT
        if share < 1:
            pull_n = 0.325 * flux_wb**2 / (breaker.coil_h * breaker.plunger_m)
            dry_n = breaker.trigger_n * day.stiction * (1 if _TOUCH <= share < _FREE else 0.1)
            speed = slide(speed, pull_n - breaker.plunger_spring_n * (1 + share), dry_n, drag, breaker.plunger_kg)
            speed = max(speed, 0.0)
            place_m += speed * _DT
            if share < _TOUCH <= place_m / breaker.plunger_m:
                knocks.append(_Knock(step * _DT, _LATCH, 0.3 * breaker.plunger_kg * speed, 9e-5))
                speed *= 0.7
            if place_m >= breaker.plunger_m:
                knocks.append(_Knock(step * _DT, _COIL, breaker.plunger_kg * speed, 1.2e-4))
                place_m = breaker.plunger_m
        if share >= _FREE and pawl < 1:  # the shaft's roller pushes the pawl aside
            drag_per_s = (breaker.pawl_grease * day.grease + breaker.pawl_gum * day.grease**0.5) / breaker.pawl_s
            pawl_speed = slide(pawl_speed, 2 / breaker.pawl_s**2, 0, drag_per_s, 1)
            pawl += pawl_speed * _DT
            if pawl >= 1:
                freed_s = step * _DT
                knocks.append(_Knock(freed_s, _SHAFT, 4e-4 * breaker.torque_nm, 2e-4))
                knocks.append(_Knock(freed_s + 0.4 / pawl_speed, _LATCH, 8e-4 * pawl_speed, 1e-4))
        if pawl >= 1 and abs(day.volts - ohm * amps) < 1e-4 * day.volts:
            break
    return current_a, freed_s, knocks


def _open(breaker: Breaker, day: _Day, freed_s: float, rng: np.random.Generator) -> _Stroke:
    """Move the shaft and the rod, from the pawl's release on."""
    vary = partial(common.scatter, rng)
    swing_rad, stroke_m, wipe_m = breaker.swing_rad, breaker.stroke_m, breaker.wipe_m
    crank_m = stroke_m / (2 * math.sin(swing_rad / 2))
    torque_nm = vary(breaker.torque_nm * (1 - 2.6e-4 * (day.cabinet_c - 20)), 0.003)
    bearing_nm = vary(breaker.bearing_nm * day.stiction, 0.03)
    bearing_nm_s = 1.2 * breaker.shaft_kg_m2 * day.grease
    fingers_n = vary(breaker.fingers_n, 0.05)
    seal_n = 6 * breaker.rod_kg * day.stiction / day.gas**3
    slack_m = breaker.backlash_m * rng.uniform(0.75, 1)  # where the last closing left the pins
    link_n_s_per_m = 0.25 * math.sqrt(breaker.linkage_n_per_m * breaker.rod_kg)
    damper_rad = vary(breaker.damper_rad * (1 + 8e-4 * (day.cabinet_c - 20)), 0.004)
    ports_nm_s2 = vary(breaker.damper_nm_s2, 0.015) / (0.85 + 0.15 / math.sqrt(day.oil)) ** 2  # thin oil leaks by
    film_nm_s = 0.35 * breaker.damper_nm_s2 * day.oil
    pad_nm_per_rad = breaker.pad_nm_per_rad * math.exp((20 - day.cabinet_c) / 90)
    gas_pa = breaker.gas_pa * day.gas
    sound_m_per_s = 135 * math.sqrt(day.gas)
    zero_s = rng.uniform(0, 0.01)  # a zero of the 50 Hz current
    angle = spin = travel = speed = arc_end_s = 0.0
    gas_m = 1.25 * stroke_m  # the length that the puffer's gas would fill at the filling density
    was_linked = was_damped = was_stopped = parted = False
    rows = [0.0] * 11  # the state at rest, then that after each step
    knocks = []
    first = round(min(freed_s * RATE_HZ, STEPS))
    for step in range(first, STEPS):
        now_s = step * _DT
        arm_m = crank_m * math.cos(angle - swing_rad / 2)
        lead_m = stroke_m / 2 + crank_m * math.sin(angle - swing_rad / 2) - travel - slack_m
        strain_m = lead_m if lead_m > 0 else min(lead_m + breaker.backlash_m, 0.0)
        closing = arm_m * spin - speed
        link_n = breaker.linkage_n_per_m * strain_m + link_n_s_per_m * closing
        link_n = link_n if link_n * strain_m > 0 else 0.0
        if strain_m and not was_linked:
            knocks.append(_Knock(now_s, _LINKAGE, 0.08 * breaker.rod_kg * closing, 1.6e-4))
        was_linked = strain_m != 0

        density = gas_m / (1.25 * stroke_m - travel)
        excess_pa = gas_pa * (density**_GAMMA - 1)
        arc = day.arc * abs(math.sin(100 * math.pi * (now_s - zero_s))) if now_s < arc_end_s else 0.0
        throat = min(max((travel - wipe_m) / (0.15 * stroke_m), 0.08), 1) * (1 - 0.25 * arc)
        jet = math.copysign(min(math.sqrt(abs(excess_pa) / (gas_pa + excess_pa)), 0.6), excess_pa)
        gas_m -= density * jet * sound_m_per_s * throat * breaker.nozzle_m2 / breaker.piston_m2 * _DT
        puffer_n = excess_pa * breaker.piston_m2
        if travel >= wipe_m and not parted:
            parted = True
            arc_end_s = zero_s + 0.01 * math.ceil((now_s + 0.005 - zero_s) / 0.01)
            knocks.append(_Knock(now_s, _POLE, 2e-4 * fingers_n * speed + 0.1 * day.arc, 1.5e-4))
        rub_n = seal_n + (fingers_n if travel < 0.65 * wipe_m else 0.0 if parted else 0.4 * fingers_n)

        depth = min(1 - (swing_rad - angle) / damper_rad, 1)
        vane_nm_s = 0.0
        if depth > 0:  # the vane covers its ports one by one, and a check valve eases its return
            vane_nm_s = (ports_nm_s2 * abs(spin) * (0.12 + 0.88 * depth**2) + film_nm_s) * (1 if spin > 0 else 0.2)
            if not was_damped:
                knocks.append(_Knock(now_s, _DAMPER, 0.015 * breaker.shaft_kg_m2 * spin / arm_m, 4e-4))
        was_damped = depth > 0
        stopped = angle > swing_rad
        pad_nm = max(pad_nm_per_rad * (angle - swing_rad + breaker.pad_loss_s * spin), 0.0) if stopped else 0.0
        if stopped and not was_stopped:
            knocks.append(_Knock(now_s, _SHAFT, 0.25 * breaker.shaft_kg_m2 * spin / arm_m, 2.2e-4))
        was_stopped = stopped

        drive_nm = torque_nm - breaker.bar_nm_per_rad * angle - pad_nm
        spin = slide(spin, drive_nm - link_n * arm_m, bearing_nm, bearing_nm_s + vane_nm_s, breaker.shaft_kg_m2)
        speed = slide(speed, link_n - puffer_n, rub_n, 0, breaker.rod_kg)
        angle += spin * _DT
        travel += speed * _DT
        vane_nm = vane_nm_s * spin
        rows.extend((angle, travel, spin, speed, link_n, puffer_n, rub_n, vane_nm, pad_nm, jet * throat, arc))
        if stopped and spin == speed == 0 and abs(puffer_n) < rub_n:  # at rest for good
            break

    history = np.array(rows).reshape(-1, 11).T
    history = np.pad(history, ((0, 0), (first, STEPS)), mode="edge")[:, :STEPS]
    angles, travels, spins, speeds, links, puffers, rubs, vanes, pads, jets, arcs = history
    loads_n = np.zeros((_SOURCES, STEPS))
    loads_n[_SHAFT] = (pads + breaker.bar_nm_per_rad * angles) / crank_m
    loads_n[_LINKAGE] = links
    loads_n[_DAMPER] = vanes / crank_m
    loads_n[_POLE] = puffers + rubs * np.tanh(speeds / 0.05)
    hiss_n = np.zeros((_SOURCES, STEPS))
    hiss_n[_SHAFT] = 0.06 * bearing_nm / crank_m * np.sqrt(np.abs(spins) * crank_m)
    hiss_n[_DAMPER] = 0.004 * np.abs(vanes) / crank_m * np.sqrt(np.abs(spins) * crank_m) / day.oil**0.2
    hiss_n[_POLE] = 0.05 * rubs * np.sqrt(np.abs(speeds)) + 0.05 * np.abs(puffers * jets) + 50 * arcs
    return _Stroke(angles, travels, loads_n, hiss_n, knocks)


def _ring(housing: Housing, day: _Day, stroke: _Stroke, knocks: list[_Knock], rng: np.random.Generator) -> np.ndarray:
    """Return the housing's acceleration in g, as the sensor and its filter pass it."""
    forces_n = np.repeat(0.3 * stroke.loads_n, 2, axis=1)  # the frame takes the rest straight to the ground
    forces_n += np.repeat(stroke.hiss_n, 2, axis=1) * rng.standard_normal(forces_n.shape)
    for knock in knocks:
        start = (knock.time_s + rng.uniform(0, _DT)) * _FINE_HZ
        length = common.scatter(rng, knock.length_s, 0.06) * _FINE_HZ
        edges = np.arange(int(start), min(math.ceil(start + length), 2 * STEPS) + 1)
        given = (1 - np.cos(np.pi * np.clip((edges - start) / length, 0, 1))) / 2  # of a half sine's impulse
        forces_n[knock.source, edges[:-1]] += common.scatter(rng, knock.impulse_n_s, 0.06) * _FINE_HZ * np.diff(given)
    for source, delay_s in enumerate(housing.delays_s):
        sections = np.tile([-0.55, 1, 0, 1, -0.55, 0], (min(round(delay_s * 3e4), 8), 1))  # all-pass: low notes lag
        spread_n = signal.sosfilt(sections, forces_n[source])
        forces_n[source] = np.pad(spread_n, (round(delay_s * _FINE_HZ), 0))[: 2 * STEPS]

    warmth_k = day.cabinet_c - 20
    modes_hz = housing.modes_hz * (1 - 1.7e-4 * warmth_k) * rng.lognormal(0, 0.001, _MODES)
    damping = housing.damping * (1 + 0.003 * warmth_k) * rng.lognormal(0, 0.04, _MODES)
    poles = np.exp(2 * np.pi * modes_hz / _FINE_HZ * (1j - damping))
    coupling = housing.coupling_per_kg * rng.lognormal(0, 0.04, (_MODES, _SOURCES))  # joints never seat the same
    total = np.zeros(2 * STEPS)
    for pole, shape in zip(poles, coupling, strict=True):
        total += signal.lfilter([1, -2, 1], [1, -2 * pole.real, abs(pole) ** 2], shape @ forces_n)
    mount = np.exp(2 * np.pi * housing.sensor_hz / _FINE_HZ * (1j - 0.05))
    total = signal.lfilter([abs(1 - mount) ** 2], [1, -2 * mount.real, abs(mount) ** 2], total)
    total = signal.sosfilt(_ANTI_ALIAS, total)[::2]
    return np.pad(total, (LEAD, 0)) * (1 + 5e-4 * warmth_k) / GRAVITY


def _yard_noise_g(rng: np.random.Generator) -> np.ndarray:
    """Return what a live substation adds: transformers' hum, and the rumble of wind and fans."""
    hum_hz = rng.normal(100, 0.04) * np.arange(1, 5)
    phases = 2 * np.pi * (hum_hz[:, None] * TIME_S + rng.random((4, 1)))
    rumble = signal.lfilter([0.3], [1, -0.95], rng.standard_normal(TIME_S.size))
    return rng.lognormal(-4, 0.5, 4) @ np.sin(phases) + rng.lognormal(-3.2, 0.6) * rumble


def operate(breaker: Breaker, conditions: Conditions, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Open the breaker once. Return the vibration in g and the coil's current in A, at `TIME_S`."""
    day = _draw_day(breaker, conditions, rng)
    current_a, freed_s, knocks = _trip(breaker, day)
    stroke = _open(breaker, day, freed_s, rng)
    past_switch = np.flatnonzero(stroke.angle_rad > common.scatter(rng, breaker.cutoff, 0.01) * breaker.swing_rad)
    if past_switch.size:
        cut = past_switch[0]
        fall_s = common.scatter(rng, 0.6 * breaker.coil_h / breaker.coil_ohm, 0.1)
        current_a[cut:] *= np.maximum(1.5 * np.exp(-np.arange(STEPS - cut) * _DT / fall_s) - 0.5, 0)  # the switch arcs
        back_s = math.sqrt(breaker.plunger_m * breaker.plunger_kg / breaker.plunger_spring_n) * (1.2 + 0.1 * day.grease)
        back_n_s = breaker.plunger_kg * breaker.plunger_m / back_s
        knocks.append(_Knock(cut * _DT, _LATCH, 0.01, 1.5e-4))
        knocks.append(_Knock(cut * _DT + fall_s + back_s, _COIL, -back_n_s, 2e-4))

    vibration_g = _ring(breaker.housing, day, stroke, knocks + stroke.knocks, rng)
    vibration_g += rng.normal(0, breaker.housing.noise_g, TIME_S.size)
    if conditions.in_service:
        vibration_g += _yard_noise_g(rng)
    noise_a = (0.004 if conditions.in_service else 0.002) * breaker.supply_v / breaker.coil_ohm
    current_a = np.pad(current_a, (LEAD, 0)) + rng.normal(0, noise_a, TIME_S.size)
    return vibration_g.astype(np.float32), current_a.astype(np.float32)


def _adding_fault(name: str, step: Callable[[Breaker], float]) -> Callable[[Breaker, float], Breaker]:
    """Make a fault that adds a step to one field of a breaker for each unit of severity."""

    def fault(breaker: Breaker, severity: float) -> Breaker:
        return replace(breaker, **{name: getattr(breaker, name) + severity * step(breaker)})

    return fault


FAULTS: dict[str, Callable[[Breaker, float], Breaker]] = {
    "corroded trip circuit": _adding_fault("wiring_ohm", lambda breaker: 0.4 * breaker.coil_ohm),
    "gummed main pawl": _adding_fault("pawl_gum", lambda breaker: 0.009 / breaker.pawl_s),
    "relaxed torsion bar": scaling_fault(torque_nm=0.88),
    "dry shaft bearings": _adding_fault("bearing_nm", lambda breaker: 0.09 * breaker.torque_nm),
    "worn linkage pins": _adding_fault("backlash_m", lambda breaker: 0.0015),
    "binding contacts": _adding_fault("fingers_n", lambda b: 0.17 * b.torque_nm * b.swing_rad / b.stroke_m),
    "eroded arcing contacts": scaling_fault(wipe_m=0.86),
    "eroded nozzle": scaling_fault(nozzle_m2=1.6),
    "low damper oil": scaling_fault(damper_rad=0.6, damper_nm_s2=0.75),
    "clogged damper ports": scaling_fault(damper_nm_s2=1.7),
}
