"""Read any supported recording. Each format is a module here, chosen by the suffix; the others hold shared parsing."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from pkgutil import resolve_name

import numpy as np

from daqmon.base.errors import DaqmonError
from daqmon.files.formats import comtrade
from daqmon.files.recording import MOST_BYTES, MOST_TEXT_BYTES, Recording, check_bytes

TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".asc", ".lvm", ".dat")
_UFF_SUFFIXES = (".uff", ".uff58", ".uff58b", ".ufa", ".ufb", ".unv", ".bunv")
# Each is a module here and its function. They go by name, so that only the file's own library is loaded.
_READERS = {
    ".wav": "wav:read_wav",
    ".tdms": "tdms:read_tdms",
    ".mat": "matlab:read_mat",
    ".npy": "matlab:read_npy",
    ".npz": "matlab:read_npz",
    ".cfg": "comtrade:read_pair",
    ".cff": "comtrade:read_cff",
    ".zip": "comtrade:read_zip",
} | dict.fromkeys(_UFF_SUFFIXES, "uff:read_uff")
# These take the decimal mark too.
_TABLE_READERS = dict.fromkeys(TEXT_SUFFIXES, "table:read_text") | {".xlsx": "table:read_workbook"}
SUFFIXES = (*_READERS, *_TABLE_READERS)
_LONGEST_AXIS_S = 1e11
_FORMATS_EXTRA = ("h5py", "matio", "python_calamine", "pyuff")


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
    """Read a file's channels as it stores them. Errors do not repeat the file's name."""
    with reading(path):
        if path.suffix.lower() == ".dat":
            path = comtrade.partner(path, ".cfg") or path
        suffix, size = path.suffix.lower(), path.stat().st_size
        if suffix not in SUFFIXES:
            raise DaqmonError(f"unknown format; the name must end in one of {' '.join(SUFFIXES)}")
        if not size:
            raise DaqmonError("it is empty")
        check_bytes(size, MOST_TEXT_BYTES if suffix in (*_TABLE_READERS, *_UFF_SUFFIXES) else MOST_BYTES)
        if suffix in _TABLE_READERS:
            recording: Recording = resolve_name(f"{__name__}.{_TABLE_READERS[suffix]}")(path, decimal)
        else:
            recording = resolve_name(f"{__name__}.{_READERS[suffix]}")(path)
    if not recording.channels:
        raise DaqmonError("it holds no channel of samples")
    if not all(abs(track.start_s or 0) < _LONGEST_AXIS_S for track in recording.channels):
        raise DaqmonError("its time is absurd: a channel's start is no number, or is thousands of years from time zero")
    return recording
