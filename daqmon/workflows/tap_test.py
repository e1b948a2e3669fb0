"""The tap and trigger test: show live levels, and check that each tap and each command is detected."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from daqmon.domain.levels import LiveLevels, SensorLevels
from daqmon.status.status_file import is_running, read_status
from daqmon.workflows.check_result import CheckResult, check
from daqmon_drivers.device import Command
from daqmon_drivers.settings import FULL_SCALE_V, Trigger

STEP_S = 0.5  # between two lines of levels
SUBJECTS = {Command.OPEN: "command", Command.CLOSE: "closing command"}

_TAP_RATIO = 20  # over the resting noise
_HUM_PEAK = 2  # times the amplitude of its fundamental
_LOWEST_SUPPLY = 0.7  # of the usual; a trip coil must still work there
_DIP_SHARE = 0.5  # of the steady current, at the bottom of the armature's dip
_CLIPPED_V = 0.99 * FULL_SCALE_V


def published_levels(state_dir: Path, seconds: float) -> Iterator[LiveLevels]:
    """The running daemon's levels, every `STEP_S`. They end early if it stops listening."""
    for _ in range(max(round(seconds / STEP_S), 1)):
        time.sleep(STEP_S)
        daemon_status = read_status(state_dir)
        if not (daemon_status and daemon_status.armed and is_running(state_dir)):
            return
        yield daemon_status.live


def watch(readings: Iterable[LiveLevels], commands: int, show: Callable[[str], None]) -> list[LiveLevels]:
    """Prompt the user, show each reading as it comes, and return them all. `commands` is how many are wired."""
    wanted = "an opening and a closing command" if commands > 1 else "an opening command"
    show(f"Tap beside each sensor, and apply {wanted}.")
    seen = []
    for levels in readings:
        show(str(levels))
        seen.append(levels)
    return seen


def check_taps(seen: Sequence[LiveLevels], at_rest: Sequence[SensorLevels]) -> Iterator[CheckResult]:
    """Check that each sensor rose clear of its noise and hum."""
    for index, rest in enumerate(at_rest):
        peak_g = max(levels.sensors[index].peak_g for levels in seen)
        is_detected = bool(rest.noise_g) and peak_g > _TAP_RATIO * (rest.noise_g or 0) + _HUM_PEAK * (rest.hum_g or 0)
        advice = "felt no tap; check its input, cable and mounting"
        yield check(f"sensor {rest.name}", f"felt a tap, of {peak_g:.3g} g", None if is_detected else advice)


def check_commands(seen: Sequence[LiveLevels], start: LiveLevels, trigger: Trigger | None) -> Iterator[CheckResult]:
    """Check that each command came after the reading `start` and, where the wiring is known, at a good level."""
    counts_before, levels_v = {one.name: one.count for one in start.commands}, {}
    for states in zip(*(levels.commands for levels in seen), strict=True):
        command, count = Command(states[-1].name), states[-1].count - counts_before.get(states[-1].name, 0)
        subject = SUBJECTS[command]
        advice = f"no {subject} seen; check the isolator or probe, and [trigger]"
        yield check("trigger", f"{count} {subject}(s) seen", None if count > 0 else advice)
        if count > 0 and trigger and trigger.mode == "analog":
            levels_v[command] = max(trigger.sign * state.peak_v for state in states)
            yield _check_level(subject, levels_v[command], trigger)
    if trigger and trigger.is_shared and not trigger.amperes_per_volt and len(levels_v) == len(Command):
        both_v = levels_v[Command.OPEN] - levels_v[Command.CLOSE]
        advice = (
            f"the two commands at once would give {both_v:.2f} V, so an opening that overlaps a closing command"
            " cannot be timed; if they can overlap, make the opening's level exceed the closing's by threshold_v"
        )
        problem = None if both_v > trigger.on_v else advice
        yield check("shared input", "an opening shows through a closing", problem, "warn")


def _check_level(subject: str, level_v: float, trigger: Trigger) -> CheckResult:
    """Check a command's margins to the threshold and to full scale. `level_v` is positive in its direction."""
    if scale := trigger.amperes_per_volt:
        reaches, remedy = f"reaches {level_v * scale:.2f} A", "use another range of the probe, or set threshold_v"
        is_weak = _LOWEST_SUPPLY * _DIP_SHARE * level_v < trigger.on_v
    else:
        reaches, remedy = f"reaches {trigger.sign * level_v:.2f} V", "adjust the divider"
        is_weak = level_v - (1 - _LOWEST_SUPPLY) * abs(level_v) < trigger.on_v
    advice = f"{reaches}, close to the threshold or to the {FULL_SCALE_V:g} V limit; {remedy}"
    return check(subject, reaches, advice if is_weak or abs(level_v) > _CLIPPED_V else None, "warn")
