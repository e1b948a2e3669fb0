"""Read any supported file, by its name's ending."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from daqmon.base.decoding import decode
from daqmon.base.errors import DaqmonError
from daqmon.files import arrays, comtrade_file, event_list, labview, table, wav
from daqmon.files.conditions import is_conditions_table
from daqmon.files.recording import MOST_BYTES, MOST_TEXT_BYTES, Recording

_BINARY: dict[str, Callable[[Path], Recording]] = {
    ".wav": wav.read_wav,
    ".tdms": labview.read_tdms,
    ".mat": arrays.read_mat,
    ".npy": arrays.read_npy,
    ".npz": arrays.read_npz,
    ".cfg": comtrade_file.read_comtrade,
    ".cff": comtrade_file.read_comtrade,
}
_TEXT = (".csv", ".tsv", ".txt", ".lvm", ".dat")
SUFFIXES = (*_BINARY, *_TEXT)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Each format's library fails on a bad file in its own ways; all become one plain message."""
    try:
        if not path.is_file():
            raise DaqmonError("it is not a file" if path.exists() else "no such file")
        yield
    except DaqmonError:
        raise
    except OSError as error:
        raise DaqmonError(error.strerror or f"it is damaged: {error}") from error
    except Exception as error:
        raise DaqmonError(
            f"it is damaged, or is not a {path.suffix} file: {str(error)[:200] or type(error).__name__}"
        ) from error


def read_recording(path: Path, decimal: str | None = None) -> Recording:
    """Errors do not repeat the file's name."""
    with reading(path):
        path = (path.suffix.lower() == ".dat" and comtrade_file.partner(path, ".cfg")) or path
        suffix = path.suffix.lower()
        if suffix not in SUFFIXES:
            raise DaqmonError(f"unknown format; the name must end in one of {' '.join(SUFFIXES)}")
        size = ((suffix == ".cfg" and comtrade_file.partner(path, ".dat")) or path).stat().st_size
        limit = MOST_TEXT_BYTES if suffix in _TEXT else MOST_BYTES
        if not 0 < size <= limit:
            raise DaqmonError(f"larger than the limit of {limit // 10**6} MB; cut it down" if size else "it is empty")
        if suffix in _BINARY:
            recording = _BINARY[suffix](path)
        else:
            text = decode(path.read_bytes())
            recording = labview.read_lvm(text) if labview.is_lvm(text) else table.read_table(text, decimal)
    if not recording.channels:
        raise DaqmonError("it holds no channel of samples")
    return recording


def describes_recordings(path: Path) -> bool:
    """An export's event list, or a table of conditions."""
    is_text = path.suffix.lower() in _TEXT and path.is_file()
    return is_text and (event_list.is_event_list(path) or is_conditions_table(path))


def recordings_in(folder: Path) -> list[Path]:
    """At any depth, without hidden files or tables about recordings, and with each COMTRADE pair once."""
    return sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in SUFFIXES
        and not describes_recordings(path)
        and not any(part.startswith((".", "__MACOSX")) for part in path.relative_to(folder).parts)
        and not (path.suffix.lower() == ".dat" and comtrade_file.partner(path, ".cfg"))
    )
