"""Tell openings from closings on the command inputs, and notice what is wrong with their wiring."""

from dataclasses import dataclass
from enum import Enum

import numpy as np

from daqmon_drivers.device import Command, Floats, to_samples
from daqmon_drivers.settings import Trigger
from daqmon_drivers.trigger.detectors import CommandDetector, ProbeZero, Span

_LONGEST_HOLE = to_samples(0.100)  # an opening command that the auxiliary contact ends is shorter


class WiringFault(Enum):
    """A fault in a command's wiring."""

    CHATTER = "chatter"
    REVERSED = "reversed"


@dataclass(frozen=True)
class Miswiring:
    """A wiring fault, with the command and the sample at which it showed."""

    trouble: WiringFault
    command: Command
    sample: int


@dataclass(frozen=True)
class DetectedCommand:
    """An opening or closing command that was found on the inputs."""

    command: Command
    span: Span
    is_masked: bool = False  # known only by the hole that it made in a closing command


class _Input:
    """One input of the module, watched in both polarities."""

    def __init__(self, trigger: Trigger) -> None:
        self.forward, self.backward = CommandDetector(trigger), CommandDetector(trigger)
        self._zero = ProbeZero(trigger) if trigger.amperes_per_volt else None
        self._has_polarity = trigger.rests_at_zero

    def feed(self, volts: Floats, first_sample: int) -> tuple[Floats, list[Span], list[Span]]:
        """Return the samples less a current probe's zero offset, and the new commands of each polarity."""
        if self._zero:
            volts = self._zero.feed(volts)
        forward = self.forward.feed(volts, first_sample)
        backward = self.backward.feed(-volts, first_sample) if self._has_polarity else []
        # What follows a command at once is its coil kicking back, or a held closing command showing again.
        apart = [span for span in backward if not any(own.reaches(span.began) for own in self.forward.recent)]
        return volts, forward, apart


class CommandLines:
    """Detects the commands and wiring faults on all command inputs."""

    def __init__(self, trigger: Trigger) -> None:
        self._trigger = trigger
        self._inputs = [_Input(trigger) for _ in trigger.inputs]
        self._miswirings: list[Miswiring] = []
        self.detectors = {Command.OPEN: self._inputs[0].forward}
        if trigger.is_shared:
            self.detectors[Command.CLOSE] = self._inputs[0].backward
        elif trigger.closing_input is not None:
            self.detectors[Command.CLOSE] = self._inputs[1].forward

    def feed(self, commands_v: Floats, first_sample: int) -> tuple[list[Floats], list[DetectedCommand]]:
        """Take the next block of the command inputs, and return their samples and any newly detected commands.

        A current probe's samples are returned with its zero offset subtracted.
        """
        rows, orders = [], []
        for command, line, volts in zip(Command, self._inputs, commands_v, strict=False):
            row, forward, backward = line.feed(volts, first_sample)
            rows.append(row)
            orders += [DetectedCommand(command, span) for span in forward]
            if self._trigger.is_shared:
                orders += map(self._on_shared_line, backward)
            else:
                self._miswirings += [Miswiring(WiringFault.REVERSED, command, span.began) for span in backward]
                line.backward.take_chatter()  # which, if it could operate a coil, has just been called reversed
        for command, detector in self.detectors.items():
            self._miswirings += [Miswiring(WiringFault.CHATTER, command, sample) for sample in detector.take_chatter()]
        return rows, orders

    def take_miswirings(self) -> list[Miswiring]:
        found, self._miswirings = self._miswirings, []
        return found

    def own_line(self, command: Command, rows: Floats) -> Floats:
        """One command's samples from those of the inputs, as if it had an input to itself."""
        if not self._trigger.is_shared:
            return np.asarray(rows[0] if command is Command.OPEN else rows[1])
        volts = rows[0] if command is Command.OPEN else -rows[0]
        is_other = -self._trigger.sign * volts > self._trigger.off_v
        return np.where(is_other, 0, volts)

    def _on_shared_line(self, closing: Span) -> DetectedCommand:
        """Decide which command a new closing pulse means, on an input that carries both commands.

        It is normally a closing. But an opening command of equal size cancels a closing one, so a brief gap in the
        closing level is reported as a masked opening, unless an opening was detected there already.
        """
        earlier = [span for span in self.detectors[Command.CLOSE].recent if span.began < closing.began]
        if earlier and (hole := earlier[-1].ended) is not None and closing.began - hole < _LONGEST_HOLE:
            openings = self.detectors[Command.OPEN].recent
            if not any(earlier[-1].began < span.began < closing.began for span in openings):
                return DetectedCommand(Command.OPEN, Span(hole, closing.began), is_masked=True)
        return DetectedCommand(Command.CLOSE, closing)
