"""WAV files. Float samples are in g. daqmon's own exports describe their channels in the comment."""

from collections.abc import Iterator
from pathlib import Path

import soundfile
from pydantic import BaseModel, ValidationError

from daqmon.base.errors import DaqmonError
from daqmon.domain.capture import Capture
from daqmon.files.export_note import ExportNote, find_note
from daqmon.files.recording import Recording, Track, check_shape
from daqmon_models.arrays import RATE_HZ, Floats

_FULL_SCALE_COUNTS = {"PCM_U8": 2**7, "PCM_S8": 2**7, "PCM_16": 2**15, "PCM_24": 2**23, "PCM_32": 2**31}
_FLOATS = ("FLOAT", "DOUBLE")
_WIDE = ("PCM_32", "DOUBLE")  # too many digits for a 32-bit float


class _Comment(BaseModel):
    """What an export keeps in the file's comment."""

    description: str = ""
    channels: list[tuple[str, str | None]] = []  # name and unit
    start_s: float | None = None


def read_wav(path: Path) -> Recording:
    """Read a WAV file. Integer samples stay in counts, with no unit."""
    with soundfile.SoundFile(path) as file:
        if not file.frames:
            raise DaqmonError(
                "its header counts no samples, as when the recorder did not close it; repair it in a sound editor"
            )
        check_shape(file.frames * file.channels, file.channels)
        rows = file.read(dtype="float64" if file.subtype in _WIDE else "float32", always_2d=True).T
        rows *= _FULL_SCALE_COUNTS.get(file.subtype, 1)
        try:
            comment = _Comment.model_validate_json(file.comment)
        except ValidationError:
            comment = _Comment()
        if len(comment.channels) != len(rows):
            comment.channels = [(str(n + 1), "g" if file.subtype in _FLOATS else None) for n in range(len(rows))]
        channels = [
            Track(name, row, unit, file.samplerate, comment.start_s)
            for (name, unit), row in zip(comment.channels, rows, strict=True)
        ]
    return Recording(channels, "WAV", find_note(comment.description))


def write_wav(path: Path, capture: Capture, note: ExportNote) -> None:
    """Write a capture as floats, with all else in the comment."""
    channels = [(channel.name, channel.unit) for channel in capture.context.channels]
    comment = _Comment(description=note.line, channels=channels, start_s=-capture.context.pre_samples / RATE_HZ)
    with soundfile.SoundFile(path, "w", RATE_HZ, len(channels), "FLOAT", format="WAV") as file:
        file.comment = comment.model_dump_json()
        file.write(capture.samples.T)


def streamable_channels(path: Path) -> int:
    """The number of channels of a plain float WAV that can be replayed as it is read; 0 for any other."""
    with soundfile.SoundFile(path) as file:
        return int(file.channels) if file.samplerate == RATE_HZ and file.subtype in _FLOATS and not file.comment else 0


def stream_wav(path: Path) -> Iterator[Floats]:
    """Yield a second at a time, with the shape (channels, samples)."""
    return (block.T for block in soundfile.blocks(path, RATE_HZ, always_2d=True))
