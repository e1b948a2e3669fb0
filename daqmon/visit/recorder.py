"""Record operations or the raw stream to files, with the daemon's acquisition and no archive."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import numpy as np
import soundfile

from daqmon.base.disk import UnconfirmedWriteError
from daqmon.base.errors import DaqmonError
from daqmon.config import Config
from daqmon.domain.assessing import assess
from daqmon.domain.assessment import Assessment, not_assessed
from daqmon.domain.capture import Capture
from daqmon.domain.event import Event
from daqmon.files.export import export_capture
from daqmon.monitor.acquisition import Acquisition, Stream
from daqmon.monitor.capture_builder import CaptureCategory, category_of
from daqmon.monitor.messages import AlarmChange, Armed, Ended, Inbox, Retrying
from daqmon.rig.configured import Rig
from daqmon_drivers.device import RATE_HZ, DeviceError, to_samples

_POLL_S = 0.1
_STOP_POLLS = 100  # for a read that is stuck inside the driver
_NUMBERED = re.compile(r"event-(\d+)")

Say = Callable[[str], None]
IsStopped = Callable[[], bool]


@dataclass(frozen=True)
class Recorded:
    """One recorded operation, and the file that holds it."""

    path: Path
    capture: Capture
    assessment: Assessment  # which has details only if something is wrong


def record_operations(
    rig: Rig, config: Config, folder: Path, operations: int, temperature_c: float | None, say: Say, stop: IsStopped
) -> Iterator[Recorded]:
    """Write one TDMS file for each command, until there are `operations` of them.

    A stroke with no command, such as a closing that is not wired, is written too, and not counted. Files are numbered
    after those that the folder has already.
    """
    folder.mkdir(parents=True, exist_ok=True)
    probe = folder / ".daqmon-write-test"  # a folder that cannot be written must not cost an operation
    probe.touch()
    probe.unlink()
    taken = [int(found[1]) for path in folder.iterdir() if (found := _NUMBERED.match(path.name))]
    numbers = count(max(taken, default=0) + 1)
    for capture in _captures(rig, config, operations, say, stop):
        if not capture.context.commanded and category_of(capture, 0) is not CaptureCategory.STROKE:
            continue
        if temperature_c is not None:
            conditions = capture.context.conditions.model_copy(update={"temperature_c": temperature_c})
            capture = capture.with_context(conditions=conditions)
        # The file comes first, so that no failure of the analysis can lose it.
        event = Event(next(numbers), capture.kind, capture.context, 0, False, not_assessed("no model"), None, None)
        try:
            (path,) = export_capture(event, capture, "tdms", folder)
        except UnconfirmedWriteError as error:
            path = Path(error.filename)
            say(f"warning: {path}: {error.strerror}")
        yield Recorded(path, capture, assess(capture, None, without_model=""))


def _captures(rig: Rig, config: Config, operations: int, say: Say, stop: IsStopped) -> Iterator[Capture]:
    inbox = Inbox(wait_for_room=False)
    acquisition = Acquisition(rig.device, Stream(rig, config, inbox, operations), inbox, config.device.retry_s)
    acquisition.start()
    polls_left = _STOP_POLLS
    try:
        while polls_left:
            if stop():
                acquisition.stopping.set()
                polls_left -= inbox.is_empty()
            match message := inbox.get(_POLL_S):
                case Capture():
                    yield message
                case Armed(device=device, notes=notes):
                    for note in notes:
                        say(f"note: {note}")
                    say(f"armed: {device}; operate the breaker, or press Ctrl-C to stop")
                case Retrying(wait_s=wait_s):
                    say(f"not armed: trying again in {wait_s:g} s")
                case AlarmChange(problem=str(problem)):
                    say(f"warning: {problem}")
                case Ended(error=error):
                    if error:
                        raise error
                    return
    finally:
        acquisition.stopping.set()
        acquisition.join(_POLL_S * polls_left)


def record_stream(rig: Rig, config: Config, path: Path, seconds: float, say: Say, stop: IsStopped) -> float:
    """Write a float WAV of the sensors in g, and then of the command inputs in volts. Returns its length in seconds.

    If the device fails, what came before is kept.
    """
    if path.suffix.lower() != ".wav":
        raise DaqmonError(f"cannot write {path}: the name of a raw recording ends in .wav")
    if path.exists():
        raise DaqmonError(f"will not write over {path}; give another name")
    path.parent.mkdir(parents=True, exist_ok=True)
    device, wanted, written = rig.device, max(to_samples(seconds), 1), 0
    lines = np.argsort(config.trigger.inputs)  # a replay takes them in the order of their inputs
    path.touch()  # for a plain error, where libsndfile would say "System error"
    try:
        with soundfile.SoundFile(path, "w", RATE_HZ, len(config.sensor) + len(lines), "FLOAT", format="WAV") as file:
            description, unsettled = device.open(), device.settle_samples
            while unsettled > 0 and not stop():
                unsettled -= device.read().length
            say(f"armed: {description}; recording for {seconds:g} s, or until Ctrl-C")
            while written < wanted and not stop():
                block = device.read()
                if block.gap:
                    say(f"warning: samples are missing at {written / RATE_HZ:.2f} s: {block.gap}")
                file.write(np.vstack([block.sensors_g, block.commands_v[lines]]).T[: wanted - written])
                written = file.frames
    except (DeviceError, soundfile.SoundFileError) as error:
        kept = f"; {path} has the first {written / RATE_HZ:.1f} s" if written else ""
        raise DaqmonError(f"{error}{kept}") from error
    finally:
        device.close()
        if not written:
            path.unlink()
    return written / RATE_HZ
