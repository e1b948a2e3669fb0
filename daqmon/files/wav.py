"""WAV files. Float samples are in g. daqmon's own exports describe their channels in the comment."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile
from pydantic import BaseModel, ValidationError

from daqmon.files.recording import SIMULATED_MARK, Recording, Track, refuse_if_too_many
from daqmon_models.arrays import RATE_HZ, Floats

_FULL_SCALE_COUNTS = {"PCM_U8": 2**7, "PCM_S8": 2**7, "PCM_16": 2**15, "PCM_24": 2**23, "PCM_32": 2**31}
_FLOATS = ("FLOAT", "DOUBLE")


class _Comment(BaseModel):
    description: str
    channels: list[tuple[str, str | None]]  # name and unit
    start_s: float


def read_wav(path: Path) -> Recording:
    with soundfile.SoundFile(path) as file:
        refuse_if_too_many(file.frames * file.channels, file.channels)
        rows = file.read(always_2d=True).T * _FULL_SCALE_COUNTS.get(file.subtype, 1)
        try:
            comment = _Comment.model_validate_json(file.comment)
        except ValidationError:
            comment = _Comment(description="", channels=[], start_s=0)
        if len(comment.channels) != len(rows):
            comment.channels = [(str(n + 1), "g" if file.subtype in _FLOATS else None) for n in range(len(rows))]
        channels = [
            Track(name, row, unit, file.samplerate, comment.start_s)
            for (name, unit), row in zip(comment.channels, rows, strict=True)
        ]
    return Recording(channels, simulated=SIMULATED_MARK in comment.description)


def write_wav(path: Path, channels: list[Track], description: str) -> None:
    comment = _Comment(
        description=description, channels=[(c.name, c.unit) for c in channels], start_s=channels[0].start_s
    )
    with soundfile.SoundFile(path, "w", RATE_HZ, len(channels), "FLOAT", format="WAV") as file:
        file.comment = comment.model_dump_json()
        file.write(np.array([channel.samples for channel in channels]).T)


def streamable_channels(path: Path) -> int:
    """How many channels it has, if it is a plain float WAV that can be replayed as it is read; else 0."""
    with soundfile.SoundFile(path) as file:
        return int(file.channels) if file.samplerate == RATE_HZ and file.subtype in _FLOATS and not file.comment else 0


def stream_wav(path: Path) -> Iterator[Floats]:
    return (block.T for block in soundfile.blocks(path, RATE_HZ, always_2d=True))
