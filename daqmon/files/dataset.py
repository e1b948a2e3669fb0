"""Read batches of recordings, and datasets that have a folder for each label."""

import csv
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from daqmon.base.batches import parallel_map
from daqmon.base.errors import DaqmonError
from daqmon.domain.assessment import Assessment
from daqmon.domain.breaker_model import BreakerModel
from daqmon.domain.capture import Capture
from daqmon.domain.event import Event
from daqmon.domain.label import NOT_LEARNED, canonical
from daqmon.files.captures import read_capture
from daqmon.files.conditions import find_heading
from daqmon.files.export import EVENT_LIST
from daqmon.files.formats import SUFFIXES, TEXT_SUFFIXES, comtrade
from daqmon.files.read_options import ReadOptions
from daqmon.files.recording import unit_hint
from daqmon_models.arrays import LONGEST_RECORD_MS, spaced
from daqmon_models.measures import Measures
from daqmon_models.settings import HEALTHY, MOST_RECORDS_A_CLASS
from daqmon_models.waveform import Row

_BATCH = 500  # files in memory at once
_HIDDEN = (".", "__MACOSX", "~$")  # the last is Excel's lock on an open workbook
_HEAD_BYTES = 4_096
_MOST_READ_AGAIN = 5


def recordings_in(folder: Path) -> list[Path]:
    """The recordings at any depth, without hidden files, and with each COMTRADE pair once."""
    paths = (p for p in folder.rglob("*") if not any(part.startswith(_HIDDEN) for part in p.relative_to(folder).parts))
    return sorted(filter(_is_recording, paths))


def _is_recording(path: Path) -> bool:
    suffix = path.suffix.lower()
    if suffix == ".zip":
        with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
            return bool(comtrade.zipped_records(archive))
    if suffix == ".dat" and comtrade.partner(path, ".cfg"):
        return False
    return suffix in SUFFIXES and not _describes_recordings(path)


def _describes_recordings(path: Path) -> bool:
    """Whether a file is an event list, or a table of features or conditions. These often lie among recordings."""
    if path.suffix.lower() in TEXT_SUFFIXES and path.is_file():
        with suppress(OSError, csv.Error), path.open("rb") as file:
            # Their headings are ASCII, so they show in any encoding once the other bytes are gone.
            head = file.read(_HEAD_BYTES).replace(b"\0", b"").decode("ascii", "ignore").lower()
            is_event_list = path.name == EVENT_LIST and "verdict" in head.partition("\n")[0]
            is_feature_table = head.startswith("file,label,")
            return is_event_list or is_feature_table or ("file" in head and find_heading(head.splitlines()) is not None)
    return False


def expand_folders(paths: Sequence[Path]) -> list[Path]:
    """The paths, with each folder replaced by the recordings in it."""
    named = [path for path in paths if not _describes_recordings(path)] or paths
    found = []
    for path in named:
        inside = recordings_in(path) if path.is_dir() else []
        found += inside or [path]  # an empty folder stays, and is reported when it is read
    return found


def _try_capture(path: Path, options: ReadOptions, model: BreakerModel | None = None) -> Capture | str:
    """The capture, or why there is none, so that one bad file does not stop a batch."""
    try:
        return read_capture(path, options, model)
    except DaqmonError as error:
        return str(error)


def read_and_assess(
    paths: Sequence[Path], options: ReadOptions, model: BreakerModel | None
) -> Iterator[tuple[Capture, Assessment] | str]:
    """Read and judge files in parallel. Yields each one's capture and assessment, or why it could not be read."""
    from daqmon.domain.assessing import assess  # here, so that reading alone does not load the classifier

    def work(path: Path) -> tuple[Capture, Assessment] | str:
        capture = _try_capture(path, options, model)
        if isinstance(capture, str):
            return capture
        return capture, assess(capture, model, caveats=partial(_caveats, capture, options))

    for start in range(0, len(paths), _BATCH):
        part = f" from file {start + 1} of {len(paths)}" if len(paths) > _BATCH else ""
        yield from parallel_map(work, paths[start : start + _BATCH], f"judging{part}")


def _caveats(capture: Capture, options: ReadOptions, measures: Measures) -> list[str]:
    """What a verdict's reader should know of how its file was read."""
    lines = ["placed by its onset, so a delay would not show"] if options.onset else []
    if later_s := capture.context.later_stroke_s:
        lines.append(
            f"the file holds another stroke about {1e3 * later_s:.0f} ms in, which was not judged;"
            " if that is a second test, choose it with --command-at"
        )
    if hint := unit_hint(measures.level_db):
        lines.append(hint)
    return lines


@dataclass(frozen=True, eq=False, kw_only=True)
class CaptureRow(Row):
    """A labelled row with the capture that it holds and, if that is archived, its event."""

    capture: Capture
    event: Event | None = None

    @classmethod
    def of(cls, label: str, name: str, capture: Capture, **others: Any) -> Self:
        """The row of a capture. `others` are any further fields."""
        context = capture.context
        waveforms = [replace(waveform, timed=context.commanded) for waveform in capture.waveforms]
        return cls(label, name, waveforms, breaker=context.breaker, digest=capture.digest, capture=capture, **others)


def read_dataset(folder: Path, options: ReadOptions) -> tuple[list[CaptureRow], dict[str, str]]:
    """Read a folder that has a subfolder for each label. At least one healthy recording must be readable.

    It returns the rows, each named by its path within the folder, and why any other file could not be read.
    """
    if not folder.is_dir():
        raise DaqmonError(f"{folder} is not a folder; a dataset has one subfolder for each label")
    labels: dict[Path, str] = {}
    for label_folder in sorted(path for path in folder.iterdir() if path.is_dir() and path.name[0] not in "._"):
        label, paths = canonical(label_folder.name, dict.fromkeys(labels.values())), recordings_in(label_folder)
        if len(paths) > MOST_RECORDS_A_CLASS:
            raise DaqmonError(
                f"{label_folder} has {len(paths)} recordings; the limit is {MOST_RECORDS_A_CLASS} a label"
            )
        if label not in NOT_LEARNED:
            labels |= dict.fromkeys(paths, label)
    if HEALTHY not in labels.values():
        raise DaqmonError(f"{folder} has no recordings in a subfolder named {HEALTHY}; the healthy ones go there")

    rows, unreadable = [], {}
    results = parallel_map(lambda path: _try_capture(path, options), list(labels), "reading")
    for (path, label), result in zip(labels.items(), results, strict=True):
        name = str(path.relative_to(folder))
        if isinstance(result, str):
            unreadable[name] = result
        elif options.kind and result.context.command not in (options.kind, None):
            unreadable[name] = f"it was exported as {result.context.command}, not {options.kind}"
        else:
            rows.append(CaptureRow.of(label, name, result))
    if not any(row.label == HEALTHY for row in rows):
        name, why = next(iter(unreadable.items()))
        raise DaqmonError(f"no healthy recording could be read; {name}: {why}")
    return rows, unreadable


def with_later_samples(rows: Sequence[CaptureRow], folder: Path, options: ReadOptions) -> list[CaptureRow]:
    """A dataset's rows, of which a few healthy ones have whatever their files hold after the window.

    Training then sees for itself whether the stroke's impacts run past the window's end.
    """
    longer = {}
    for row in spaced([row for row in rows if row.label == HEALTHY], _MOST_READ_AGAIN):
        with suppress(DaqmonError):  # such as a gap, which does no harm after the window
            whole = read_capture(folder / row.name, replace(options, window_ms=LONGEST_RECORD_MS)).samples
            if np.array_equal(whole[:, : row.capture.samples.shape[1]], row.capture.samples):
                longer[row] = CaptureRow.of(HEALTHY, row.name, Capture(row.capture.context, whole))
    return [longer.get(row, row) for row in rows]
