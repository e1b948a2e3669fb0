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

import click
import numpy as np
from numpy.typing import NDArray

from daqmon.archive import database, events
from daqmon.base.errors import DaqmonError, error_prefix
from daqmon.base.options import click_options
from daqmon.domain.capture import Capture, Kind, Role
from daqmon.files.captures import read_capture
from daqmon.files.dataset import read_dataset
from daqmon.files.read_options import DEFAULT_WINDOW_MS, ReadOptions
from daqmon_models.arrays import RATE_HZ, Floats, samples_in
from daqmon_models.waveform import Conditions

StrPath = str | os.PathLike[str]
_OPTIONS = click_options(ReadOptions)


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


def read_recording(path: StrPath, **options: Any) -> Record:
    """Read any supported recording into arrays in g at 25.6 kS/s, cut at the command.

    A file that is shorter than the window gives shorter arrays. Without `date_order`, a date such as `03/04/2026`
    gives way to when the file was saved.

    Raises:
        ValueError: If the file cannot be read or is ambiguous, or an option is out of range.

    The options are those of `daqmon diagnose`, and are needed only for what the file does not say:
    """
    with _as_value_error():
        read = _read_options(options)
        with error_prefix(os.fspath(path)):
            return Record(**_record_fields(read_capture(Path(path), read)))


if read_recording.__doc__:  # which `python -OO` removes
    read_recording.__doc__ += "".join(f"\n        {name}: {option.help}" for name, option in _OPTIONS.items())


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
    if kind not in list(Kind):
        raise ValueError(f"kind must be one of {', '.join(Kind)}, not {kind!r}")
    with _as_value_error():
        read = _read_options(options)
        rows, problems = read_dataset(Path(path), read)
    window_ms = read.window_ms or DEFAULT_WINDOW_MS
    rows = [row for row in rows if row.capture.context.recognised in (None, kind)]
    records = [row.waveforms[0].samples_g[: samples_in(window_ms)] for row in rows]
    for row, record in zip(rows, records, strict=True):
        if len(row.waveforms) > 1:
            problems[row.name] = f"it has {len(row.waveforms)} sensors; choose one with channels="
        elif len(record) < samples_in(window_ms):
            problems[row.name] = f"it holds {1e3 * len(record) / RATE_HZ:.1f} ms of the {window_ms:g} ms window"
        elif not np.isfinite(record).all():
            problems[row.name] = "some of its samples are missing or over-range"
    if problems:
        name, problem = min(problems.items())
        raise ValueError(f"{len(problems)} recording(s) in {path} cannot be used; {name}: {_in_keywords(problem)}")
    if not rows:
        raise ValueError(f"no recording in {path} is of the kind {kind!r}; give another kind=")
    return LabelledRecords(np.array(records), np.array([row.label for row in rows]), [row.name for row in rows])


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
    return ReadOptions(**{name: _checked(name, value) for name, value in options.items() if value is not None})


def _checked(name: str, value: Any) -> Any:
    """A keyword's value, checked and converted as that of its option on the command line would be."""
    if name not in _OPTIONS:
        raise ValueError(f"there is no option {name}; the options are {', '.join(_OPTIONS)}")
    option = _OPTIONS[name]
    if option.is_flag:
        return bool(value)
    try:
        return tuple(map(option.type, np.atleast_1d(value).tolist())) if option.multiple else option.type(value)
    except (click.BadParameter, TypeError) as error:
        raise ValueError(f"{name}: {error}") from error


def _in_keywords(message: str) -> str:
    """A message that names keyword arguments in place of the command line's options."""
    for name, option in _OPTIONS.items():
        keyword = f"{name}=True" if option.is_flag else f"{name}="
        message = re.sub(rf"{option.opts[0]}( {option.metavar})?(?![\w-])", keyword, message)
    return message.replace("--state-dir", "another state_dir")


@contextmanager
def _as_value_error() -> Iterator[None]:
    try:
        yield
    except (DaqmonError, SqliteError, click.UsageError) as error:
        raise ValueError(_in_keywords(str(error))) from error
