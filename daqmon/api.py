"""Recordings and archived operations as NumPy arrays, for use from Python. `daqmon` exports these names."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from sqlite3 import Error as SqliteError
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from daqmon.archive import database, events
from daqmon.base.errors import DaqmonError
from daqmon.domain.capture import Capture, Kind, Role
from daqmon.files.captures import read_capture
from daqmon.files.conditions import read_conditions
from daqmon.files.dataset import read_dataset
from daqmon.files.read_options import DEFAULT_WINDOW_MS, OPTIONS, ReadOptions
from daqmon_models.arrays import RATE_HZ, Floats, samples_in
from daqmon_models.waveform import Conditions

StrPath = str | os.PathLike[str]


@dataclass(frozen=True, eq=False)
class Record:
    """One operation's samples, cut at its command.

    Attributes:
        vibration_g: Acceleration in g from the command on, of shape (sensors, samples). A missing sample is NaN.
        before_g: Acceleration in g up to the command, of shape (sensors, samples): 50 ms at most, and perhaps none.
        rate_hz: The sample rate of every array here, which is 25,600 S/s.
        channels: The name of each sensor.
        coil_a: The coil current in amperes from the command on, of shape (samples,); None if it was not recorded.
        conditions: `temperature_c`, `idle_h` and `command_v`, each None where it is not known.
        time: When the command came, in UTC.
        kind: `opening`, `close_open`, `closing` or `vibration`.
        simulated: Whether it came from daqmon's simulator.
    """

    vibration_g: Floats
    before_g: Floats
    rate_hz: float
    channels: tuple[str, ...]
    coil_a: Floats | None
    conditions: Conditions
    time: datetime
    kind: str
    simulated: bool


@dataclass(frozen=True, eq=False)
class Operation(Record):
    """An archived operation: a `Record`, and what was concluded of it.

    Attributes:
        id: Its event number.
        verdict: As `daqmon events` gives it, such as `normal` or `known_fault`.
        fault: The fault that the verdict names, if any.
        label: What a person last found it to be, if anyone has.
        measures: Its measures by name. Each name ends in its unit, as `delay_ms` does.
    """

    id: int
    verdict: str
    fault: str | None
    label: str | None
    measures: dict[str, float | None]


class LabelledRecords(NamedTuple):
    """A folder's records, which unpack as `X, y, files`.

    Attributes:
        X: Acceleration in g at 25.6 kS/s from the command on, of shape (records, samples).
        y: Each record's label, of shape (records,). Healthy ones are `normal`.
        files: Each record's path within the folder.
    """

    X: Floats
    y: NDArray[np.str_]
    files: list[str]


def read_recording(path: StrPath, *, conditions: StrPath | None = None, **options: Any) -> Record:
    """Read any supported recording into arrays in g at 25.6 kS/s, cut at the command.

    The options are those of `daqmon diagnose`, and are needed only for what the file does not say.

    Args:
        path: The recording.
        conditions: A table of `file`, `temperature_c` and `idle_h`.
        channels: The accelerometers, by name or by number from 1.
        rate_hz: The file's sample rate, in S/s.
        unit: The file's unit: `g`, `m/s2`, `V` or `mV`.
        sensitivity_mv_per_g: The sensor's sensitivity, for a file in volts.
        scale_g: The g in each count, for a file in counts.
        command: The channel whose edge is the command.
        command_at_ms: The command's time, in ms from the first sample.
        onset: Whether to place the command 5 ms before the vibration's onset, which hides any delay.
        decimal: `point` or `comma`.
        date_order: `dmy`, `mdy` or `ymd`. Without it, a date such as `03/04/2026` gives way to when the file was saved.
        window_ms: How much to keep after the command: 150 ms, or up to 500. A shorter file gives shorter arrays.

    Raises:
        ValueError: If the file cannot be read or is ambiguous, or an option is out of range.
    """
    read = _read_options(options)
    with _as_value_error():
        table = read_conditions(Path(conditions)) if conditions else None
    with _as_value_error(f"{os.fspath(path)}: "):
        return Record(**_record_fields(read_capture(Path(path), read, conditions=table)))


def read_folder(path: StrPath, *, kind: str = "opening", **options: Any) -> LabelledRecords:
    """Read a folder that has a subfolder of recordings for each label, as `daqmon train` does.

    `normal/` holds the healthy ones. The result is `X, y, files`, where `X` is in g at 25.6 kS/s and has the shape
    (records, samples): 3,840 samples for the usual window of 150 ms. The options are those of `read_recording`.
    For files with several sensors, choose one with `channels`.

    Only records of one `kind` are given: `opening`, `closing`, `close_open`, or `vibration`, which is how
    `daqmon record` saves a stroke that had no command. A file that does not state its kind counts as this one.

    Raises:
        ValueError: If any recording cannot be read, is too short, or has missing samples. None is left out in silence.
    """
    read = _read_options(options)
    if kind not in list(Kind):
        raise ValueError(f"kind must be one of {', '.join(Kind)}, not {kind!r}")
    with _as_value_error():
        dataset = read_dataset(Path(path), read)
    window_ms = read.window_ms or DEFAULT_WINDOW_MS
    problems, length = dict(dataset.unreadable), samples_in(window_ms)
    rows, labels, files = [], [], []
    for label, captures in dataset.captures.items():
        for name, capture in captures.items():
            if capture.context.recognised not in (None, kind):
                continue
            row, *others = (row[capture.context.pre_samples :][:length] for row in capture.rows(Role.VIBRATION))
            if others:
                problems[name] = f"it has {1 + len(others)} sensors; choose one with channels="
            elif len(row) < length:
                problems[name] = f"it holds {1e3 * len(row) / RATE_HZ:.1f} ms of the {window_ms:g} ms window"
            elif not np.isfinite(row).all():
                problems[name] = "some of its samples are missing or over-range"
            rows.append(row)
            labels.append(label)
            files.append(name)
    if problems:
        name, problem = min(problems.items())
        raise ValueError(f"{len(problems)} recording(s) in {path} cannot be used; {name}: {_in_keywords(problem)}")
    if not rows:
        raise ValueError(f"no recording in {path} is of the kind {kind!r}; give another kind=")
    return LabelledRecords(np.array(rows), np.array(labels), files)


def read_operations(state_dir: StrPath) -> Iterator[Operation]:
    """Yield each opening and closing, commanded or not, oldest first, with its arrays, verdict and label.

    `vibration_g` is in g at 25.6 kS/s, and has the shape (sensors, samples). The archive is only read, so the
    daemon may be running.

    Raises:
        ValueError: At once, if `state_dir` has no archive; during iteration, at a waveform that is damaged.
    """
    with _as_value_error():
        database.connect_unmigrated(Path(state_dir), "ro").close()
    return _operations(Path(state_dir))


def _operations(state_dir: Path) -> Iterator[Operation]:
    with _as_value_error(), database.opened(state_dir, "ro") as db:
        for event in events.every(db, events.OPERATIONS):
            shown = event.public()
            yield Operation(
                **_record_fields(events.capture(db, event)) | {"kind": shown["kind"]},
                **{name: shown[name] for name in ("id", "verdict", "fault", "label")},
                measures=shown["measures"] or {},
            )


def _record_fields(capture: Capture) -> dict[str, Any]:
    context, vibration_g = capture.context, np.array(capture.rows(Role.VIBRATION))
    return {
        "vibration_g": vibration_g[:, context.pre_samples :],
        "before_g": vibration_g[:, : context.pre_samples],
        "rate_hz": float(RATE_HZ),
        "channels": tuple(sensor.name for sensor in context.sensors),
        "coil_a": capture.from_trigger(Role.COIL),
        "conditions": context.conditions,
        "time": datetime.fromtimestamp(context.time_s, UTC),
        "kind": capture.kind.value,
        "simulated": context.simulated,
    }


def _read_options(options: dict[str, Any]) -> ReadOptions:
    given = {name: _checked(name, value) for name, value in options.items() if value is not None}
    if given.get("onset") and "command_at_ms" in given:
        raise ValueError("give onset or command_at_ms, not both")
    return ReadOptions(**given)


def _checked(name: str, value: Any) -> Any:
    """A keyword's value, as its field of `ReadOptions` holds it."""
    if name not in OPTIONS:
        raise ValueError(f"there is no option {name}; the options are {', '.join(OPTIONS)}")
    option, default = OPTIONS[name], getattr(ReadOptions(), name)
    if option.limits:
        least, most = option.limits
        if not isinstance(value, int | float | np.number) or not least <= float(value) <= most:
            raise ValueError(f"{name} must be a number from {least:g} to {most:g}, not {value!r}")
        return float(value)
    if option.choices and value not in option.choices:
        raise ValueError(f"{name} must be one of {', '.join(option.choices)}, not {value!r}")
    if isinstance(default, tuple):
        return tuple(map(str, np.atleast_1d(value)))
    return bool(value) if isinstance(default, bool) else str(value)


def _in_keywords(message: str) -> str:
    """A message that names keyword arguments in place of the command line's options."""
    for name, option in OPTIONS.items():
        keyword = f"{name}=True" if name == "onset" else f"{name}="
        message = re.sub(rf"{option.flag}( {option.metavar})?(?![\w-])", keyword, message)
    return message.replace("--state-dir", "another state_dir")


@contextmanager
def _as_value_error(prefix: str = "") -> Iterator[None]:
    try:
        yield
    except (DaqmonError, SqliteError) as error:
        raise ValueError(prefix + _in_keywords(str(error))) from error
