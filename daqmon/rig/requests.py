"""How `daqmon simulate` asks a running simulator for operations. No other device looks here."""

from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from daqmon.base.durable import write_text
from daqmon_drivers.settings import Step

_FILE_NAME = "simulate.json"


def request(state_dir: Path, step: Step) -> None:
    write_text(state_dir / _FILE_NAME, step.model_dump_json())


def take_request(state_dir: Path) -> Step | None:
    with suppress(OSError, ValidationError):
        text = (state_dir / _FILE_NAME).read_bytes()
        (state_dir / _FILE_NAME).unlink()
        return Step.model_validate_json(text)
    return None
