"""Captures that the archive would not take, kept as files so that they outlive the process."""

import json
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from daqmon.archive import events
from daqmon.archive.migrations import SCHEMA_VERSION, to_2
from daqmon.base.disk import UnconfirmedWriteError, atomic_write
from daqmon.domain.assessment import Assessment
from daqmon.domain.capture import Capture, Context

_RESERVE_BYTES = 4_000_000  # room for about twenty rescue files of four channels, on a full disk
_FILE_OVERHEAD_BYTES = 65_536  # a rescue file's texts, and its folder


@dataclass(frozen=True)
class Rescued:
    """A capture from a rescue file, with its verdict if it had one."""

    capture: Capture
    assessment: Assessment | None
    model_digest: str


class Rescue:
    """The folder of rescue files, and the disk space that is reserved for them."""

    def __init__(self, state_dir: Path) -> None:
        self._folder = state_dir / "rescue"
        self._reserve = state_dir / "rescue.reserve"

    def reserve_space(self) -> None:
        """Set disk space aside in a file, which `save` shortens when the disk is full."""
        with suppress(OSError), self._reserve.open("ab") as file:
            missing_bytes = max(_RESERVE_BYTES - file.tell(), 0)
            file.write(os.urandom(missing_bytes))  # zeros would take no room on a disk that compresses

    def save(
        self, capture: Capture, path: Path | None = None, assessment: Assessment | None = None, model_digest: str = ""
    ) -> Path | None:
        """Write a capture to a file, and return its path; None if even the reserved space cannot take it.

        Call it again with that path to add the verdict, whose model may be lost with the archive.
        """

        def write() -> Path:
            self._folder.mkdir(parents=True, exist_ok=True)
            target = path or self._folder / f"{max((int(old.stem) for old in self.paths()), default=0) + 1:09}.npz"
            with suppress(UnconfirmedWriteError), atomic_write(target) as draft:
                np.savez(
                    draft,
                    schema=SCHEMA_VERSION,
                    samples=capture.samples,
                    context=events.context_json(capture.context),
                    verdict=events.assessment_json(assessment, signatures=True) if assessment else "",
                    model=model_digest,
                )
            target.stat()  # a draft that did not get its name would not be restored
            return target

        with suppress(OSError):
            return write()
        with suppress(OSError):
            # Only as much as is needed, since whatever filled the disk will take the rest.
            needed = capture.samples.nbytes + _FILE_OVERHEAD_BYTES
            os.truncate(self._reserve, max(self._reserve.stat().st_size - needed, 0))
            return write()
        return path

    @staticmethod
    def discard(path: Path | None) -> None:
        with suppress(OSError):  # if it stays, the archive recognises it by its digest
            if path:
                path.unlink()

    def paths(self) -> list[Path]:
        """The rescue files, in the order of saving."""
        return sorted(self._folder.glob(f"{'[0-9]' * 9}.npz"))


def read_rescued(path: Path) -> Rescued | None:
    """The contents of a rescue file of any release; None if it is damaged."""
    try:
        with path.open("rb") as stream, np.load(stream) as file:
            samples, context, verdict = file["samples"], json.loads(str(file["context"])), str(file["verdict"])
            if "schema" not in file:  # the first release wrote none
                context = to_2.context(context, len(samples))
            assessment = Assessment.model_validate(json.loads(verdict)) if verdict else None
            return Rescued(Capture(Context.model_validate(context), samples), assessment, str(file["model"]))
    except Exception:  # noqa: BLE001 (zipfile, NumPy and JSON each fail on a damaged file in several ways)
        return None
