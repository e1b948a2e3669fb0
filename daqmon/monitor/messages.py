"""The messages that the acquisition thread sends to the main thread, besides its captures."""

from dataclasses import dataclass

from daqmon.domain.capture import Capture
from daqmon_drivers.trigger.recharge import Recharge

DEVICE = "device"


@dataclass(frozen=True)
class AlarmChange:
    """The start of a monitor alarm or, with no problem, its end."""

    key: str
    problem: str | None
    time_s: float
    blinding: bool = False  # whether commands go unrecorded while it lasts
    critical: bool = True
    latched: bool = False  # it is never ended, and waits for a person's acknowledgement


@dataclass(frozen=True)
class FixedAlarm:
    """A monitor alarm that always has the same words."""

    key: str
    problem: str
    blinding: bool = True
    critical: bool = True
    latched: bool = False

    def begins(self, time_s: float) -> AlarmChange:
        return AlarmChange(self.key, self.problem, time_s, self.blinding, self.critical, self.latched)

    def ends(self, time_s: float) -> AlarmChange:
        return AlarmChange(self.key, None, time_s)


@dataclass(frozen=True)
class Armed:
    """The sensors have settled, so operations can be judged."""

    time_s: float
    device: str
    notes: tuple[str, ...] = ()  # doubts about the sensors that are no reason for an alarm


@dataclass(frozen=True)
class Retrying:
    """The device failed, and is opened again after `wait_s`."""

    problem: str
    wait_s: float


@dataclass(frozen=True)
class Gap:
    """An expected pause in the samples, such as the re-arming of a digital trigger."""

    cause: str
    start_s: float
    end_s: float


@dataclass(frozen=True)
class Watched:
    """A notice that every command before this time has been passed on."""

    time_s: float
    sample: int  # the same moment, counted as a capture's `trigger_sample` is


@dataclass(frozen=True)
class Ended:
    """Acquisition has ended, with its error if it failed."""

    time_s: float
    error: Exception | None


Message = Capture | AlarmChange | Armed | Retrying | Gap | Watched | Recharge | Ended
