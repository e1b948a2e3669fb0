"""What `doctor` has found: whether the device's sensors show a bias step when it is opened again at once.

An input's coupling may stay charged for minutes, and a healthy sensor then shows none. So the lack of a step is a fault
only on the device that the file names.
"""

from pathlib import Path

from daqmon.base.durable import write_text

_FILE_NAME = "warm-start.txt"


def stepping_device(state_dir: Path) -> str | None:
    """The description of the device that steps on a warm start; None if none is known to."""
    try:
        return (state_dir / _FILE_NAME).read_text(encoding="utf-8", errors="replace").strip()
    except OSError:
        return None


def remember(state_dir: Path, device: str, steps: bool) -> None:
    """Keep the result for the device of this description."""
    if steps:
        state_dir.mkdir(parents=True, exist_ok=True)
        write_text(state_dir / _FILE_NAME, f"{device}\n")
    else:
        (state_dir / _FILE_NAME).unlink(missing_ok=True)
