"""Read any supported file, by its name's ending."""

import sys
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from daqmon.base.errors import DaqmonError
from daqmon.files.conditions import is_conditions_table
from daqmon.files.event_list import is_event_list
from daqmon.files.formats import comtrade, lvm, matlab, table, tdms, uff, variables, wav, workbook
from daqmon.files.formats.delimited import text_of
from daqmon.files.recording import MOST_BYTES, MOST_TEXT_BYTES, Recording, check_bytes

_READERS = {
    ".wav": wav.read_wav,
    ".tdms": tdms.read_tdms,
    ".mat": matlab.read_mat,
    ".npy": variables.read_npy,
    ".npz": variables.read_npz,
    ".cfg": comtrade.read_pair,
    ".cff": comtrade.read_combined,
    ".zip": comtrade.read_zip,
} | dict.fromkeys(uff.SUFFIXES, uff.read_uff)
_TEXT = (".csv", ".tsv", ".txt", ".lvm", ".dat")
_WORKBOOK = ".xlsx"
SUFFIXES = (*_READERS, *_TEXT, _WORKBOOK)
_LONGEST_AXIS_S = 1e11
_FORMATS_EXTRA = ("h5py", "matio", "python_calamine", "pyuff")
_HIDDEN = (".", "__MACOSX", "~$")  # the last is Excel's lock on an open workbook


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever a format's library raises at a bad file into one plain message."""
    try:
        if not path.is_file():
            raise DaqmonError("it is not a file" if path.exists() else "no such file")
        with np.errstate(all="ignore"):  # a file may hold any number, and what is not finite is dealt with later
            yield
    except DaqmonError:
        raise
    except OSError as error:
        raise DaqmonError(error.strerror or f"it is damaged: {error}") from error
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and error.name in _FORMATS_EXTRA:
            raise DaqmonError(
                "its format needs the extra daqmon[formats]; in daqmon's source folder, run"
                f" `{sys.executable} -m pip install '.[formats]'`"
            ) from error
        cause = str(error)[:200] or type(error).__name__
        raise DaqmonError(f"it is damaged, or is not a {path.suffix} file: {cause}") from error


def read_recording(path: Path, decimal: str | None = None) -> Recording:
    """A file's channels as it stores them. Errors do not repeat the file's name."""
    with reading(path):
        if path.suffix.lower() == ".dat":
            path = comtrade.partner(path, ".cfg") or path
        suffix, size = path.suffix.lower(), path.stat().st_size
        if suffix not in SUFFIXES:
            raise DaqmonError(f"unknown format; the name must end in one of {' '.join(SUFFIXES)}")
        if not size:
            raise DaqmonError("it is empty")
        check_bytes(size, MOST_TEXT_BYTES if suffix in (*_TEXT, _WORKBOOK, *uff.SUFFIXES) else MOST_BYTES)
        if suffix in _TEXT:
            text = text_of(path.read_bytes())
            recording = lvm.read_lvm(text) if lvm.MARK.match(text) else table.read_table(text, decimal)
        else:
            recording = workbook.read_workbook(path, decimal) if suffix == _WORKBOOK else _READERS[suffix](path)
    if not recording.channels:
        raise DaqmonError("it holds no channel of samples")
    if not all(abs(track.start_s or 0) < _LONGEST_AXIS_S for track in recording.channels):
        raise DaqmonError("its time is absurd: a channel's start is no number, or is thousands of years from time zero")
    return recording


def describes_recordings(path: Path) -> bool:
    """Whether a file is an export's event list, or a table of conditions."""
    return path.suffix.lower() in _TEXT and path.is_file() and (is_event_list(path) or is_conditions_table(path))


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
    return suffix in SUFFIXES and not describes_recordings(path)
