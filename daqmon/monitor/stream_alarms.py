"""The alarms with a fixed message that the acquisition thread raises."""

from daqmon.domain import alarm
from daqmon.monitor.messages import FixedAlarm
from daqmon_drivers.device import Command
from daqmon_drivers.trigger.lines import Miswiring, WiringFault

STORM = FixedAlarm(
    "trigger storm",
    "trigger storm: commands come faster than a breaker can operate, and some are not archived; check the wiring",
)
VIBRATION_STORM = FixedAlarm(
    "vibration storm",
    "vibration without commands keeps coming, and some is not archived; check the sensors and the trigger wire",
    blinding=False,
    critical=False,
)
OVERLOAD = FixedAlarm(
    "overload", "analysis cannot keep up, and captures are being lost; check the host's load and disk"
)
DROPPED = FixedAlarm(
    alarm.DROPPED,
    "a command was dropped unjudged in a storm or an overload; check the breaker's position and the relay's record",
    blinding=False,
    latched=True,
)
_STUCK = FixedAlarm(
    "stuck command", "the command line is stuck on, so no opening can trigger; check the isolator and its wiring"
)
_STUCK_CLOSING = "stuck closing command"


def stuck(command: Command, is_shared: bool) -> FixedAlarm:
    """The alarm for a command line that stays on."""
    if command is Command.OPEN:
        return _STUCK
    if is_shared:
        problem = "the closing command is stuck on, and may hide an opening on the same input; check its wiring"
        return FixedAlarm(_STUCK_CLOSING, problem)
    problem = "the closing command is stuck on, so no closing can be timed; check its isolator and wiring"
    return FixedAlarm(_STUCK_CLOSING, problem, blinding=False, critical=False)


def miswired(found: Miswiring) -> FixedAlarm:
    """The alarm for a chattering or reversed command. It latches, since the next command may fail the same way."""
    name = f"the {found.command.value} command"
    if found.trouble is WiringFault.CHATTER:
        return FixedAlarm(alarm.CHATTER, f"{name} chattered", blinding=False, latched=True)
    problem = f"{name}'s input went the wrong way, so a command may have gone unjudged; check the breaker's position"
    return FixedAlarm(alarm.REVERSED, problem, blinding=False, latched=True)
